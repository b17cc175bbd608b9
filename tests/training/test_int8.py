import json

import pytest

from inference.bundle import Bundle
from inference.ensemble import Ensemble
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
    _, figures = try_int8(path.parent, read_manifest(manifest)[:12])
    assert (figures["mean_move"] > LIMITS["mean_move"]) == (fault == "scores move")
    assert Bundle.open(path.parent).description.int8 == (fault is None)
