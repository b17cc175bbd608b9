import gc
import json
import shutil

import numpy as np
import pytest

from dicom_node.samples import public_chest
from inference import runtimes
from inference.architectures import ARCHITECTURES, ModelError
from inference.bundle import DEFAULT, FORMAT, Backbone, Bundle
from inference.ensemble import Ensemble
from inference.phantom import phantom
from inference.preprocessing import prepare
from inference.radiograph import Radiograph
from inference.reading import read_radiograph
from tests.inference import publisher_reference
from tests.support.images import chest


@pytest.mark.parametrize("part", ["cut", "whole"])
@pytest.mark.parametrize("architecture", publisher_reference.TIMM)
def test_backbone_computes_what_its_publishers_does(architecture, part):
    from inference.networks.extractor import extractor

    backbone = Backbone(architecture=architecture, size=224, whole=part == "whole")
    network = extractor(backbone, 224, ARCHITECTURES[architecture].published.fetch())
    grid = np.asarray(network(publisher_reference.picture()[None, ..., None]))[0]
    expected = json.loads(publisher_reference.FILE.read_text())[architecture][part]
    assert publisher_reference.digest(grid) == pytest.approx(expected, abs=2e-4 * np.abs(expected).max())


@pytest.mark.parametrize(("architecture", "blocks"), [("densenet201", 16), ("inception_v3", 2), ("resnet50", 2)])
def test_backbone_that_ends_early_gives_what_the_longer_one_has_at_that_point(architecture, blocks):
    import keras

    from inference.networks.extractor import extractor

    weights, picture = ARCHITECTURES[architecture].published.fetch(), phantom(96)[None, ..., None]
    short, long = (
        extractor(Backbone(architecture=architecture, size=96, whole=False, blocks=count), 96, weights)
        for count in (blocks, blocks + 1)
    )
    ours, inner = np.asarray(short(picture)), long.layers[-1]
    if architecture == "densenet201":  # a block only adds channels
        expected = np.asarray(long(picture))[..., :-32]
    else:
        ends = [step.output for step in inner.operations if type(step) is type(inner.operations[-1])]
        before_the_last = [end for end in ends if end.shape == inner.output.shape][-2]
        expected = keras.Model(inner.input, before_the_last)(long.layers[-2](picture))
    assert ours.any() and np.allclose(ours, expected, atol=1e-4)


@pytest.mark.parametrize("architecture", ["resnet18", "resnet50", "densenet121"])
def test_folded_backbone_computes_what_the_published_network_does(architecture):
    from safetensors.numpy import load_file

    from inference.networks.backbones import load_published, torchvision_network
    from inference.networks.folded import DEVIATION, MEAN, folded_backbone

    weights, picture = load_file(ARCHITECTURES[architecture].published.fetch()), phantom(96)[None, ..., None]
    load_published(published := torchvision_network(architecture, 96, False, 2), weights)
    expected = np.asarray(published(np.repeat((picture - MEAN) / DEVIATION, 3, axis=-1)))
    fine, grid = folded_backbone(architecture, 96, 2, weights)(picture)
    assert fine.shape[1] == 12 and expected.any() and np.allclose(grid, expected, atol=1e-3)


def test_converted_network_has_its_own_copy_of_the_weights():
    import keras

    from inference.runtimes.on_openvino import OpenVinoRuntime
    from inference.runtimes.on_tensorflow import to_openvino

    picture, layer = keras.Input((4, 4, 1)), keras.layers.Dense(8, bias_initializer="ones")
    network = keras.Model(picture, {"out": layer(keras.ops.mean(picture, axis=(1, 2)))})
    converted = to_openvino(network)
    del network, layer
    gc.collect()
    litter = [keras.ops.full((8,), 9.0) + 0 for _ in range(20000)]
    assert litter and OpenVinoRuntime(converted)(np.zeros((1, 4, 4), np.float32))["out"].tolist() == [[1] * 8]


def test_tensorflow_and_openvino_agree(model):
    pictures = np.stack([prepare(one, model.description.preprocessing)[0] for one in (chest(), phantom(), 1 - chest())])
    tensorflow = Ensemble.load(model.bundle, "tensorflow").runtime(pictures)
    candidates = list(runtimes.candidates(model.bundle, "openvino"))
    assert [runtime.precision for runtime in candidates] == ["int8", "f32"]
    for runtime in candidates:
        tolerance = {"f32": 2e-3, "int8": 0.3}[runtime.precision]
        for name, output in runtime(pictures).items():
            if runtime.precision == "int8" and name == "lungs":  # the node reads only their outline
                inside, expected = output > 0, tensorflow[name] > 0
                assert (inside != expected).sum() < 0.02 * expected.sum()
            else:
                np.testing.assert_allclose(output, tensorflow[name], tolerance, tolerance, err_msg=name)
    assert model.runtime.precision == "int8"
    assert set(tensorflow) == {"logits", "heat", "lungs", "mirrored", "view", "novelty", "measures"}


@pytest.mark.parametrize(
    ("driver", "tensorflow", "chosen"),
    [(True, True, "tensorflow"), (True, False, "openvino"), (False, True, "openvino")],
)
def test_tensorflow_is_chosen_only_when_it_sees_a_gpu(monkeypatch, driver, tensorflow, chosen):
    monkeypatch.setattr(runtimes, "_driver_sees_gpu", lambda: driver)
    monkeypatch.setattr(runtimes, "_tensorflow_sees_gpu", lambda: tensorflow)
    assert runtimes.choose("auto") == chosen


@pytest.mark.parametrize(("output", "error"), [("logits", 1), ("view", -0.25)])
def test_model_that_fails_its_self_test_is_not_served(model, output, error):
    first, *others = (expected := model.description.self_test)[output]
    drifted = model.description.model_copy(update={"self_test": expected | {output: [first + error, *others]}})
    with pytest.raises(ModelError, match="failed its self-test"):
        Ensemble.load(Bundle(model.bundle.folder, drifted, model.bundle.digest), "openvino")


def test_float32_fails_its_self_test_at_an_error_that_int8_is_allowed(model):
    first, *others = (expected := model.description.self_test)["logits"]
    drifted = model.description.model_copy(update={"self_test": expected | {"logits": [first + 0.03, *others]}})
    bundle = Bundle(model.bundle.folder, drifted, model.bundle.digest)
    faults = {one.precision: Ensemble(bundle, one).self_test() for one in runtimes.candidates(bundle, "openvino")}
    assert "logits came out as" in faults["f32"] and not faults["int8"]


@pytest.mark.parametrize("fault", ["overflow", "compiler"])
def test_next_precision_is_tried_when_float16_fails(monkeypatch, light, fault):
    import tensorflow as tf

    from inference.runtimes import on_tensorflow

    class Failing(on_tensorflow.TensorFlowRuntime):
        def __init__(self, network, precision, callers):
            if (precision, fault) == ("f16", "compiler"):
                raise tf.errors.InternalError(None, None, "XLA gave up")
            super().__init__(network, precision, callers)

        def __call__(self, pictures):
            overflow = np.inf if self.precision == "f16" else 0
            return {name: output + overflow for name, output in super().__call__(pictures).items()}

    monkeypatch.setattr(on_tensorflow, "precisions", lambda: ["f16", "f32"])
    monkeypatch.setattr(on_tensorflow, "TensorFlowRuntime", Failing)
    assert Ensemble.load(Bundle.open(light[1]), "tensorflow").runs_on == "tensorflow f32"
    assert not tf.config.experimental.tensor_float_32_execution_enabled()


def test_bundle_of_a_later_format_is_refused(tmp_path):
    description = shutil.copytree(DEFAULT, tmp_path / "model") / "model.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | {"format": FORMAT + 1}))
    with pytest.raises(ModelError, match="newer dicom-node"):
        Bundle.open(description.parent)


def test_default_bundle_is_three_fine_tuned_networks_in_under_45_mb_that_need_no_download():
    description = Bundle.open().description
    assert [member.title for member in description.members if member.neck] == ["DenseNet121", "ResNet18", "ResNet34"]
    assert sum(path.stat().st_size for path in DEFAULT.iterdir()) < 45e6 and not description.published


def test_demos_chest_comes_out_as_masses_outlined_in_both_lungs(model):
    prediction = model.predict(read_radiograph(public_chest()))
    assert prediction.scores["nodule_or_mass"].result == "positive"
    assert len(prediction.regions["nodule_or_mass"]) > 1 and prediction.locations["nodule_or_mass"].startswith("both")


def test_mirrored_chest_is_noticed_by_its_pixels(model):
    noticed = [model.predict(Radiograph(pixels)).mirrored for pixels in (chest(), chest()[:, ::-1].copy())]
    assert noticed == [False, True]
