"""Pinning, comparing, promoting and rolling back; and carrying a model to a machine with no internet."""

import json
import re
import zipfile

import pytest

from dicom_node import UserError
from dicom_node.models import archive as model_archive
from dicom_node.models.registry import ModelRegistry
from dicom_node.store import candidates
from inference.bundle import Bundle
from tests.formats import bundle_1
from tests.support.images import radiograph, texts
from tests.support.records import record
from tests.support.tools import LOOPBACK, cli, program, wait_for


def states():
    listed = cli("model", "list", "--json", "--data-dir", "data").stdout.splitlines()
    return {one["title"].split()[0]: one["state"] for one in map(json.loads, listed)}


def model(*arguments, **options):
    return cli("model", *arguments, "--data-dir", "data", **options)


def test_upgrades_default_waits_and_a_candidate_is_compared_promoted_and_rolled_back(
    tmp_path, start_node, archive, light
):
    assert "is the active model" in model("import", light[1]).stdout
    node = start_node("--pacs", archive.address)  # this program's default is new to the folder, as after an upgrade
    assert states() == {"spatial": "active", "chest": "candidate"}
    first = node.take(radiograph(AccessionNumber="FIRST"))
    assert first["model"].startswith("spatial 1 (")

    dense = Bundle.open(bundle_1.write(tmp_path / "dense", "dense"))
    assert "is a candidate" in model("import", dense.folder).stdout
    node.restart("shadow_candidate = true").take(radiograph(), radiograph(PatientAge="004Y"))
    wait_for(lambda: "disagrees on 2 of the 3 images" in model("compare").stdout)
    differing = [json.loads(line) for line in model("compare", "--json").stdout.splitlines()]
    results = [differing[0][who]["findings"]["lung_opacity"]["result"] for who in ("served", "candidate")]
    assert (differing[0]["accession"], results) == ("FIRST", ["positive", "negative"])
    assert len(archive.files()) == 6 and not any(dense.short_digest in texts(one) for one in archive.results())

    assert model("promote").returncode == 0
    job = node.restart("").take(image := radiograph())
    assert re.fullmatch(rf"dense 1 \({dense.short_digest}, openvino f32\)", job["model"])
    (report,), (capture,) = archive.results(image, "SR"), archive.results(image, "DX")
    versions = capture.ContributingEquipmentSequence[0].SoftwareVersions
    assert versions[1:3] == ["dense 1", f"digest={dense.short_digest}"] and "runtime=openvino" in versions[3]
    assert versions[2] in texts(report) and versions[3] in texts(report)

    assert model("rollback").returncode == 0
    assert states() == {"spatial": "active", "chest": "candidate", "dense": "candidate"}
    assert "nothing to roll back to" in model("rollback").stderr


def test_folder_that_pins_the_earlier_default_is_told_of_the_better_one_until_it_is_promoted(tmp_path, start_node):
    description = bundle_1.write(tmp_path / "earlier", "spatial") / "model.json"
    description.write_text(json.dumps(json.loads(description.read_text()) | {"name": "chest-opacity"}))
    assert model("import", description.parent).returncode == 0
    node = start_node()
    [digest] = re.findall(r"A better model waits: chest 2.0 also looks for pleural effusion.* promote (\w+)`", node.log)
    assert "A better model waits" in node.client().get("/").text
    assert model("promote", digest).returncode == 0
    assert node.restart().log.count("A better model waits") == 1
    assert node.client().get("/api/status").json()["upgrade_advice"] is None


def test_candidate_is_compared_on_postgresql(tmp_path, start_node, light, postgres):
    for folder in (light[1], bundle_1.write(tmp_path / "dense", "dense")):
        ModelRegistry(tmp_path / "data").add(Bundle.open(folder))
    node = start_node(*light, "--shadow-candidate", database=postgres.create())
    node.take(radiograph(), radiograph(PatientAge="004Y"))
    wait_for(lambda: "disagrees on 1 of the 2 images" in node.cli("model", "compare").stdout)


def test_candidate_that_shares_no_finding_is_not_said_to_agree(tmp_path, pipeline, light):
    for folder in (light[1], bundle_1.write(tmp_path / "dense", "dense")):
        ModelRegistry(tmp_path / "data").add(bundle := Bundle.open(folder))

    def compared(found):
        pipeline.take(radiograph())
        _, job = candidates.claim(pipeline.store, bundle.short_digest, 0)
        candidates.write(pipeline.store, job, bundle.short_digest, found)
        return model("compare").stdout

    assert "has seen no image yet" in model("compare").stdout
    said = "cannot be compared on 1 images: it shares no finding with the model that scored them."
    assert compared(record(pneumothorax=0.9)) == f"dense 1 {said}\n"
    assert compared(record()).endswith(f"{said} It disagrees on 1 of the other 1.\n")
    assert [json.loads(line)["id"] for line in model("compare", "--json").stdout.splitlines()] == [2]


def test_bundle_that_fails_its_self_test_never_serves(tmp_path, start_node, light):
    description = (folder := bundle_1.write(tmp_path / "broken", "spatial")) / "model.json"
    description.write_text(description.read_text().replace('"logits": [', '"logits": [1, '))
    assert "failed its self-test" in model("import", folder).stderr and states() == {}

    registry = ModelRegistry(tmp_path / "data")
    for bundle in (light[1], folder):
        registry.add(Bundle.open(bundle))
    assert "failed its self-test" in model("promote").stderr
    assert registry.active().digest == Bundle.open(light[1]).digest
    node = start_node(*light, "--shadow-candidate")
    wait_for(lambda: "the candidate is not compared" in node.log)
    assert node.take(radiograph())["status"] == "analyzed"

    (registry.active().folder / "weights.safetensors").write_bytes(b"rot")
    assert "changed or damaged" in model("info").stderr


def test_imported_model_serves_with_no_connection_but_to_the_nodes_peers(tmp_path, start_node, archive, light):
    assert cli("model", "export", "model.zip", *light).returncode == 0
    bare = {
        "HF_HOME": str(tmp_path / "hub"),
        "DICOM_NODE_CACHE_DIR": str(tmp_path / "cache"),
        "HOME": str(tmp_path),
        "CI": "",
    }
    tracing = [
        program("strace"),
        "-f",
        "--seccomp-bpf",
        "-A",
        "-o",
        tmp_path / "calls",
        "-e",
        "connect,sendto,sendmsg,sendmmsg",
    ]
    imported = model("import", "model.zip", env=bare, wrapper=tracing)
    assert imported.returncode == 0, imported.stderr
    node = start_node("--pacs", archive.address, env=bare, wrapper=tracing)
    assert node.take(radiograph())["model"].startswith("spatial") and len(archive.files()) == 2
    node.stop()
    # Port 0 is the C library sorting the machine's own addresses, which sends nothing.
    reached = re.findall(r'sin6?_port=htons\(([1-9]\d*)\).*?"(.*?)"', (tmp_path / "calls").read_text())
    assert set(reached) == {(str(archive.port), LOOPBACK)}


def test_damaged_file_is_refused_and_writes_nothing_outside(tmp_path, light, monkeypatch):
    model_archive.pack(Bundle.open(light[1]), whole := tmp_path / "whole.zip")
    monkeypatch.setenv("DICOM_NODE_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "cut.zip").write_bytes(whole.read_bytes()[:-1000])
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(tmp_path / "forged.zip", "w") as forged:
        forged.writestr("../escaped", "")
        for name in source.namelist():
            forged.writestr(name, b"other weights" if name.startswith("trunks") else source.read(name))
    for name in ("cut.zip", "forged.zip"):
        with pytest.raises(UserError, match="is damaged"):
            model_archive.unpack(tmp_path / name, tmp_path / "out")
    assert not list(tmp_path.rglob("escaped")) and not list((tmp_path / "cache" / "trunks").iterdir())
