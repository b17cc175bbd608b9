import json

import numpy as np
import pytest

from inference.bundle import Bundle
from inference.ensemble import Ensemble
from inference.reading import read_radiograph
from inference.runtimes import candidates
from tests.formats import bundle_1
from tests.training.conftest import picture
from training.data.manifest import read_manifest
from training.evaluation.int8 import LIMITS, try_int8


@pytest.mark.parametrize("fault", [None, "scores move", "self-test"])
def test_int8_is_allowed_only_within_its_limits_and_its_self_test(manifest, tmp_path, fault):
    path = bundle_1.write(tmp_path / "bundle", "spatial") / "model.json"
    description = json.loads(path.read_text())
    if fault == "scores move":
        usual = Ensemble.load(Bundle.open(path.parent), "openvino").predict_ungated(picture(0, False)).outputs["logits"]
        description["findings"][0]["calibration"] |= {"slope": 4, "intercept": -4 * usual.item()}
    if fault == "self-test":
        description["self_test"]["logits"][0] += 1
    path.write_text(json.dumps(description))
    _, figures = try_int8(path.parent, (cases := read_manifest(manifest))[12:24], cases[:12])
    assert (figures["mean_move"] > LIMITS["mean_move"]) == (fault == "scores move")
    assert Bundle.open(path.parent).description.int8 == (fault is None)


def test_node_serves_int8_with_the_ranges_that_were_measured_in_training(manifest, tmp_path):
    folder, cases = bundle_1.write(tmp_path / "bundle", "spatial"), read_manifest(manifest)
    _, figures = try_int8(folder, cases[12:24], cases[:12])
    bundle = Bundle.open(folder)
    fast, exact = (Ensemble(bundle, runtime) for runtime in candidates(bundle, "openvino"))
    name, pictures = bundle.description.learned[0], [read_radiograph(case.path).pixels for case in cases[:12]]
    served = [[model.predict_ungated(one).scores[name].probability for one in pictures] for model in (exact, fast)]
    assert figures["mean_move"] > 0
    assert np.abs(np.diff(served, axis=0)).mean() == pytest.approx(figures["mean_move"], rel=0.02)
