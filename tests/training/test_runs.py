"""Whole runs on small data. Whatever is trained must be served as it was measured."""

import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from inference.bundle import Backbone, Bundle
from inference.ensemble import Ensemble
from inference.radiograph import Radiograph
from inference.reading import read_radiograph
from tests.support.images import radiograph, texts
from tests.support.tools import cli, validator_errors
from tests.training.conftest import picture
from training.plan import Plan
from training.recipe import load_recipe

SMALL = """
name = "small"
members = ["mobilenet_v2"]
heads = [{}]
preprocessing = { size = 96 }
split = { test = 0.3, folds = 2, fitted = 1 }
calibrate = false
"""


@pytest.fixture(autouse=True)
def _after_the_default_model_is_compiled(model):
    pass


def train(manifest, *changes, without=()):
    from training.run import train

    Path("small.toml").write_text(SMALL)
    recipe, notes = load_recipe("small.toml", changes), []
    return train(recipe, Plan.make(recipe, [manifest], notes), Path("out"), without, notes)


def assert_served_as_measured(manifest, *runtimes):
    with Path("out/predictions.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))[:5]
    assert len(rows) == 5
    for runtime in runtimes:
        served = Ensemble.load(Bundle.open(Path("out")), runtime)
        for row in rows:
            score = served.predict_ungated(read_radiograph(manifest.parent / row["path"]).pixels).scores["pacemaker"]
            assert score.probability == pytest.approx(
                float(row["pacemaker_probability"]), abs=0.003 if served.runtime.precision == "f32" else 0.05
            )
    return served


def test_site_trains_a_new_finding_that_the_node_then_reports(manifest, start_node, archive):
    Path("mine.toml").write_text(
        'extends = "site"\nsplit.folds = 3\nfitting = { augmentations = 0, epochs = 2, batch = 16 }\n'
        '[findings.pacemaker]\ncode = { value = "14106009", scheme = "SCT", meaning = "Cardiac pacemaker" }'
    )
    trained = cli("train", "mine.toml", "--data", manifest, "--out", "out")
    assert trained.returncode == 0, trained.stderr
    figures = json.loads(Path("out/metrics.json").read_text())
    assert figures["findings"]["pacemaker"]["auc"] > 0.95
    assert figures["blacked_out"]["pacemaker"]["auc"] < 0.8
    assert not Path("out/gate").exists() and "The gate is that of" in figures["notes"][0]

    node = start_node("--pacs", archive.address, "--model", Path("out").resolve())
    clear, paced = (node.take(radiograph(picture(100, device)))["findings"] for device in (False, True))
    assert (list(paced), clear["pacemaker"]["result"], paced["pacemaker"]["result"]) == (
        ["pacemaker"],
        "negative",
        "positive",
    )
    report = archive.results(modality="SR")[-1]
    assert "Cardiac pacemaker Present" in texts(report) and validator_errors(report.filename) == []
    assert node.take(radiograph(np.random.default_rng(0).random((300, 300))))["status"] == "skipped"


def test_heads_are_compared_and_the_best_is_served_in_both_runtimes_then_recalibrated(manifest):
    figures = train(
        manifest,
        "members=['mobilenet_v2', 'mobilenet_v2@128', 'vgg19']",
        "stand_ins={vgg19=''}",
        "heads=[{}, {dropout=0.5, widths=[16, 8]}]",
        "fusion=vote",
        "split.fitted=2",
        "fitting={epochs=30, patience=2, batch=8}",
        without=["vgg19"],
    )
    served = assert_served_as_measured(manifest, "tensorflow", "openvino")
    assert served.predict(read_radiograph(manifest.parent / "1.png")).scores
    assert not hasattr(served.predict(Radiograph(np.random.default_rng(0).random((300, 300), np.float32))), "scores")
    assert figures["findings"]["pacemaker"]["auc"] > 0.9 and set(figures["findings"]["pacemaker"]["folds"]) == {
        "1",
        "2",
    }
    losses = [one["validation_loss"] for one in figures["heads"].values()]
    assert [str(member.head) for member in served.description.members] == [
        ("plain", "dropout + 16-8")[one > other] for one, other in (losses[:2], losses[2:])
    ]
    page = Path("out/report.html").read_text()
    assert "VGG19 were not available" in page and not re.search(r"(src|href)=\"(?!data:)", page)

    # A label turned round makes a worst error, whose file name is markup.
    Path("local.csv").write_text(
        re.sub(r"(?m)^(?=.*png)", f"{manifest.parent}/", manifest.read_text()).replace("30,0,", "30,1,")
    )
    evaluated = cli("evaluate", "--data", "local.csv", "--model", "out", "--out", "local", "--recalibrate", "ours")
    assert evaluated.returncode == 0, evaluated.stderr
    figures, page = json.loads(Path("local/metrics.json").read_text()), Path("local/report.html").read_text()
    assert "This page holds patient images" in page and "&lt;b&gt;0&amp;.png" in page and "<b>0" not in page
    recalibration = figures["recalibration"]
    assert recalibration["calibrated_on"] + recalibration["findings"]["pacemaker"]["after"]["images"] == 60
    ours = Bundle.open(Path("ours")).description
    assert ours.version == "1+site" and ours.findings[0].calibration != served.description.findings[0].calibration


def test_networks_without_reachable_weights_load_from_a_folder_and_are_served(manifest):
    from inference.networks.extractor import extractor

    Path("weights").mkdir()
    for name in ("vgg19", "xception", "resnet50v2"):
        network = extractor(Backbone(architecture=name, size=80, whole=True, layout="keras"), 80).layers[-1]
        network.save_weights(f"weights/{name}.weights.h5")
    train(
        manifest,
        "members=['vgg19', 'xception+resnet50v2']",
        "weights=weights",
        "preprocessing.size=80",
        "fusion=[1, 3]",
        "fitting.epochs=2",
    )
    Path("weights").rename("gone")
    served = assert_served_as_measured(manifest, "openvino")
    assert served.description.findings[0].member_weights == [0.25, 0.75]


@pytest.mark.parametrize("name", ["vgg16", "densenet201", "xception"])
def test_keras_weights_get_the_inputs_that_keras_gives_them(name):
    import keras

    from inference.architectures import ARCHITECTURES
    from inference.networks.extractor import INPUTS

    mean, deviation = np.array(INPUTS[ARCHITECTURES[name].keras_inputs])
    theirs = getattr(keras.applications, name.removesuffix("201")).preprocess_input(np.full((1, 1, 1, 3), 51.0))
    assert (0.2 - mean) / deviation == pytest.approx(np.ravel(theirs))


TUNE_ON_TWO_DEVICES = """
import os, sys, keras, tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from training.fitting import dense
from dicom_node.cli import main

def begin(self, epoch, logs=None):
    print("epoch", epoch, "on", self.model.distribute_strategy.num_replicas_in_sync, "devices", flush=True)
    if epoch == 2 and not os.path.exists("interrupted"):
        open("interrupted", "w").close()
        os._exit(9)

dense._Watch.on_epoch_begin = begin
main()
"""


def test_tuning_runs_on_two_devices_and_resumes_after_a_kill(manifest):
    from safetensors.numpy import load_file

    from training.data.weights import resolve_members

    Path("small.toml").write_text(
        SMALL + "fitting = { tune = 0.1, augmentations = 1, epochs = 4, patience = 4, batch = 8, rate = 1e-4 }"
    )
    command = [sys.executable, "-c", TUNE_ON_TWO_DEVICES, "train", "small.toml", "--data", manifest, "--out", "out"]
    killed, resumed = (subprocess.run(command, capture_output=True, text=True) for _ in range(2))
    assert (killed.returncode, resumed.returncode) == (9, 0), killed.stderr + resumed.stderr
    assert re.findall(r"epoch (\d) on (\d) devices", resumed.stdout) == [("2", "2"), ("3", "2")]
    (curve,) = json.loads(Path("out/metrics.json").read_text())["curves"]["MobileNetV2"]
    assert len(curve["loss"]) == 4 and curve["loss"][-1] < curve["loss"][0]

    (origin,) = resolve_members(load_recipe("small.toml"), (), [])["mobilenet_v2"]
    tuned = load_file("out/weights.safetensors")
    moved = [
        not np.array_equal(weight, tuned[f"member0.fold0.trunk0.{index}"])
        for index, weight in enumerate(origin.network(96).get_weights())
    ]
    assert any(moved) and not any(moved[: len(moved) // 2])
    assert_served_as_measured(manifest, "openvino")
