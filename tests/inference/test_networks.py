import json
import shutil

import numpy as np
import pytest

from inference import runtimes
from inference.architectures import ARCHITECTURES, ModelError
from inference.bundle import DEFAULT, Bundle, Trunk
from inference.ensemble import Ensemble
from inference.phantom import phantom
from inference.preprocessing import prepare
from tests.inference import publisher_reference
from tests.support.images import chest


@pytest.mark.parametrize("part", ["cut", "whole"])
@pytest.mark.parametrize("architecture", publisher_reference.TIMM)
def test_trunk_computes_what_its_publishers_does(architecture, part):
    from inference.networks.extractor import extractor

    trunk = Trunk(architecture=architecture, size=224, whole=part == "whole")
    network = extractor(trunk, 224, ARCHITECTURES[architecture].published.fetch())
    grid = np.asarray(network(publisher_reference.picture()[None, ..., None]))[0]
    expected = json.loads(publisher_reference.FILE.read_text())[architecture][part]
    assert publisher_reference.digest(grid) == pytest.approx(expected, abs=2e-4 * np.abs(expected).max())


def test_tensorflow_and_openvino_agree(model):
    pictures = np.stack([prepare(one, model.description.preprocessing)[0] for one in (chest(), phantom(), 1 - chest())])
    tensorflow = Ensemble.load(model.bundle, "tensorflow").runtime(pictures)
    for runtime in runtimes.candidates(model.bundle, "openvino"):
        tolerance = {"f32": 2e-3, "bf16": 0.15, "int8": 0.3}[runtime.precision]
        for name, output in runtime(pictures).items():
            np.testing.assert_allclose(output, tensorflow[name], rtol=tolerance, atol=tolerance, err_msg=name)
    assert model.runtime.precision == "int8"
    assert set(tensorflow) == {"logits", "heat", "view", "novelty", "measures"}


@pytest.mark.parametrize(
    ("driver", "tensorflow", "chosen"),
    [(True, True, "tensorflow"), (True, False, "openvino"), (False, True, "openvino")],
)
def test_tensorflow_is_chosen_only_when_it_sees_a_gpu(monkeypatch, driver, tensorflow, chosen):
    monkeypatch.setattr(runtimes, "_driver_sees_gpu", lambda: driver)
    monkeypatch.setattr(runtimes, "_tensorflow_sees_gpu", lambda: tensorflow)
    assert runtimes.choose("auto") == chosen


def test_model_that_fails_its_self_test_is_not_served(model, monkeypatch):
    expected = model.description.self_test
    drifted = model.description.model_copy(
        update={"self_test": expected | {"logits": [one + 1 for one in expected["logits"]]}}
    )
    with pytest.raises(ModelError, match="failed its self-test"):
        Ensemble.load(Bundle(model.bundle.folder, drifted, model.bundle.digest), "openvino")


def test_bundle_of_a_later_format_is_refused(tmp_path):
    description = shutil.copytree(DEFAULT, tmp_path / "model") / "model.json"
    description.write_text(description.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(ModelError, match="newer dicom-node"):
        Bundle.open(description.parent)


def test_default_bundle_is_the_three_networks_in_under_15_mb():
    assert [member.title for member in Bundle.open().description.members] == ["DenseNet201", "InceptionV3", "ResNet50"]
    assert sum(path.stat().st_size for path in DEFAULT.iterdir()) < 15e6
