"""Someone else's ONNX classifier, wrapped and then used like any other model."""

import json
import re
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest

from inference.architectures import ModelError
from inference.bundle import Bundle, WrappedInput
from inference.ensemble import Ensemble
from inference.fusion import sigmoid
from inference.pose import Pose
from inference.radiograph import Radiograph
from inference.reading.rendering import render
from inference.wrapped.picture import RESIZERS, network_input
from tests.support.images import as_read, chest, radiograph, texts
from tests.support.networks import classifier
from tests.support.tools import cli, validator_errors
from training.table import DataError
from training.wrapping import wrap

DESCRIPTION = """name = "theirs"
version = "7"

[input]
range = [-1, 1]

[output]
kind = "logit"

[findings.pneumothorax]
index = 0
threshold = 0.01
"""


def wrapped(*changes, base=None, **graph):
    text = DESCRIPTION
    for old, new in changes:
        text = text.replace(old, new)
    Path("theirs.toml").write_text(text)
    return wrap(classifier(Path("theirs.onnx"), **graph), Path("theirs.toml"), Path("bundle"), base)


RANGE, KIND = "range = [-1, 1]", 'kind = "logit"'


@pytest.mark.parametrize(
    ("graph", "changes", "expected"),
    [
        ({}, [], lambda gray: sigmoid(2 * gray - 1)),
        ({"ending": "Sigmoid", "last": True}, [(KIND, 'kind = "probability"')], lambda gray: sigmoid(2 * gray - 1)),
        ({"side": "open"}, [(RANGE, "range = [1, 0]\nsize = 32")], lambda gray: sigmoid(1 - gray)),
        ({"channels": 3}, [(RANGE, "range = [0, 1]\nmean = [0.1, 0.2, 0.3]\nstd = 0.5")],
         lambda gray: sigmoid(2 * (gray - 0.1))),
        ({"channels": 3, "last": True}, [(RANGE, 'range = [0, 1]\nmean = [0.1, 0.2, 0.3]\nchannel_order = "bgr"')],
         lambda gray: sigmoid(gray - 0.3)),
        ({"kind": onnx.TensorProto.UINT8}, [(RANGE, "range = [3, 3.4]")], lambda gray: sigmoid(3)),
    ],
)  # fmt: skip
def test_network_gets_the_picture_that_it_was_trained_on(model, graph, changes, expected):
    served = Ensemble.load(wrapped(*changes, **graph))
    for pose in (Pose(), Pose(1, True)):
        score = served.predict(Radiograph(pose.apply(chest()))).scores["pneumothorax"]
        assert score.probability == pytest.approx(expected(chest().mean()), abs=0.002)


@pytest.mark.parametrize("ending", ["Softmax", "Identity"])
def test_softmax_is_taken_once_whether_or_not_the_graph_holds_it(model, ending):
    served = Ensemble.load(wrapped((KIND, 'kind = "softmax"'), ending=ending))
    half = len(chest()) // 2
    odds = np.exp([2 * chest().mean() - 1, 2 * chest()[:half, : chest().shape[1] // 2].mean() - 1, 0])
    assert served.predict(Radiograph(chest())).scores["pneumothorax"].probability == pytest.approx(
        odds[0] / odds.sum(), abs=0.003
    )


def test_stored_values_ignore_the_window():
    image = as_read(radiograph(chest(), WindowCenter=1500, WindowWidth=1000))
    shown = render(image)
    assert np.abs(shown.stored() - image.pixel_array / 4095).max() < 1e-6 < 0.1 < np.abs(shown.pixels - chest()).max()


@pytest.mark.parametrize("resize", RESIZERS)
@pytest.mark.parametrize(
    ("fit", "region", "white"),
    [("stretch", (0, 0, 1, 1), 1), ("crop", (0.25, 0, 0.75, 1), 1), ("pad", (0, -0.5, 1, 1.5), 0.5)],
)
def test_picture_is_fitted_to_the_network(fit, region, white, resize):
    picture, seen = network_input(
        np.ones((200, 400), np.float32), WrappedInput(range=(0, 1), fit=fit, resize=resize), (40, 40), 1
    )
    assert (seen.left, seen.top, seen.right, seen.bottom) == region
    assert picture.shape == (40, 40, 1) and picture.mean() == pytest.approx(white, abs=0.02)


def test_map_is_drawn_where_the_network_saw_it(model):
    pixels = np.pad(chest(400), ((0, 0), (100, 100)))
    rows, columns = pixels.shape
    [region] = (
        Ensemble.load(wrapped((RANGE, RANGE + '\nfit = "crop"'), maps=True))
        .predict(Radiograph(pixels))
        .regions["pneumothorax"]
    )
    centre = (region.min(axis=0) + region.max(axis=0)) / 2
    assert centre == pytest.approx([(columns - rows) / 2 + rows / 4, 3 * rows / 4], abs=8)


@pytest.mark.parametrize(
    ("graph", "change", "message"),
    [
        ({}, ("index = 0", "index = 3"), "findings.pneumothorax.index: the graph has 3 classes"),
        ({}, (KIND, 'kind = "probability"'), 'output.kind: .* Is it "logit"'),
        ({"ending": "Softmax"}, (KIND, KIND), 'output.kind: .* Is it "softmax"'),
        ({}, (KIND, KIND + '\nname = "out"'), "output.name: .* The graph has: scores"),
        ({}, (KIND, KIND + '\nmaps = "heat"'), "output.maps: .* none"),
        ({}, (RANGE, RANGE + "\nmean = [1, 2, 3]"), "input.mean: the graph has 1 channel"),
        ({}, (RANGE, RANGE + "\nsize = 224"), "input.size: the graph takes 32 x 32"),
        ({"side": "open"}, (RANGE, RANGE), "input.size: the graph leaves its size open"),
        ({"side": "open"}, (RANGE, RANGE + "\nsize = 224"), "input.size: the graph does not work"),
        ({}, (RANGE, "rnage = [0, 1]"), "input.rnage: Extra inputs"),
        ({}, ("threshold = 0.01", "negative_below = 0.9"), "findings.pneumothorax: .*negative_below is above"),
    ],
)
def test_description_that_does_not_fit_names_the_key_and_leaves_nothing(graph, change, message):
    with pytest.raises(DataError, match=message):
        wrapped(change, **graph)
    assert not Path("bundle").exists()


@pytest.mark.parametrize("in_an_attribute", [False, True])
def test_graph_that_names_outside_files_is_refused_when_wrapped_and_when_loaded(model, in_an_attribute):
    bundle, graph = wrapped(), onnx.load("theirs.onnx")
    if in_an_attribute:
        graph.graph.node.insert(
            0, onnx.helper.make_node("Constant", [], ["weights"], value=graph.graph.initializer.pop())
        )
    onnx.save(graph, "bundle/network1.onnx", save_as_external_data=True, location="outside", convert_attribute=True)
    with pytest.raises(ModelError, match="keeps weights in other files"):
        wrap(Path("bundle/network1.onnx"), Path("theirs.toml"), Path("other"), None)
    with pytest.raises(ModelError, match="keeps weights in other files"):
        Ensemble.load(Bundle.open(bundle.folder))
    with pytest.raises(ModelError, match="is not an ONNX file"):
        wrap(Path("theirs.toml"), Path("theirs.toml"), Path("other"), None)


def test_wrapped_model_is_measured_calibrated_carried_and_served(start_node, archive):
    Path("theirs.toml").write_text(DESCRIPTION.replace("index = 0", "index = 1"))
    made = cli("model", "wrap", classifier(Path("theirs.onnx")), "--describe", "theirs.toml", "--out", "theirs")
    assert made.returncode == 0 and "without regions" in made.stdout, made.stderr
    assert "a score, not a probability" in cli("model", "info", "--model", "theirs").stdout
    pacs = f'[[pacs]]\naddress = "{archive.address}"\nsend = ["capture", "report", "presentation"]'
    node = start_node("--model", Path("theirs").resolve(), toml=pacs)
    found = node.take(radiograph())["findings"]
    assert list(found) == ["pneumothorax"] and found["pneumothorax"]["calibrated"] is False
    node.settle()
    assert len(archive.results()) == 3
    [report] = archive.results(modality="SR")
    assert "Probability" not in texts(report) and "Score" in texts(report)
    assert [error for one in archive.results() for error in validator_errors(one.filename)] == []
    node.kill()

    random, rows = np.random.default_rng(0), ["path,pneumothorax"]
    for index in range(40):
        pixels = np.roll(chest(256), random.integers(-14, 14, 2), (0, 1)) ** (1.15 - 0.3 * (index % 2))
        cv2.imwrite(f"{index}.png", np.uint8(pixels * 255))
        rows.append(f"{index}.png,{index % 2}")
    Path("local.csv").write_text("\n".join(rows))
    done = cli("evaluate", "--model", "theirs", "--data", "local.csv", "--out", "local", "--recalibrate", "ours")
    assert done.returncode == 0, done.stderr
    assert re.search(r"\| all \| 40 \| (0\.9|1\.0)", Path("theirs/card.md").read_text())
    assert cli("model", "export", "ours.zip", "--model", "ours").returncode == 0
    assert "theirs 7+site is the active model" in cli("model", "import", "ours.zip", "--data-dir", "elsewhere").stdout
    line = json.loads(cli("analyze", "1.png", "--json", "--data-dir", "elsewhere").stdout)
    assert line["findings"]["pneumothorax"]["calibrated"] is True


def test_added_finding_joins_the_default_models_and_each_names_its_source(model):
    with pytest.raises(DataError, match=r"findings\.lung_opacity: .* has that finding"):
        wrapped(("pneumothorax", "lung_opacity"), base=model.bundle)
    bundle = wrapped(base=model.bundle, maps=True)
    ours, joined = (one.predict(Radiograph(chest())).scores for one in (model, Ensemble.load(bundle)))
    assert len(ours) == 6
    assert {name: joined[name].probability for name in ours} == {name: one.probability for name, one in ours.items()}
    assert "pneumothorax" not in bundle.description.not_assessed

    cv2.imwrite("chest.png", np.uint8(chest() * 255))
    found = json.loads(cli("analyze", "chest.png", "--json", "--model", bundle.folder).stdout)["findings"]
    assert {name: one["source"] for name, one in found.items()} == dict.fromkeys(ours, model.bundle.title) | {
        "pneumothorax": "theirs 7"
    }
    assert found["pneumothorax"]["regions"] and "theirs 7" in found["pneumothorax"]["statement"]
