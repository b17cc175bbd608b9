import io
import json
import subprocess
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pydicom import dcmread, uid

from dicom_node.samples import public_chest
from tests.support.images import as_bytes, changed, numbers
from tests.support.tools import LOOPBACK, free_port, listens, program, run, validator_errors, wait_for


class Orthanc:
    def __init__(self, folder):
        self.folder, self.dicom_port, self.http_port = folder, free_port(), free_port()

    def start(self, node_port):
        config = {
            "StorageDirectory": str(self.folder),
            "IndexDirectory": str(self.folder),
            "DicomAet": "ORTHANC",
            "DicomPort": self.dicom_port,
            "HttpPort": self.http_port,
            "LuaScripts": [str(Path(__file__).parents[2] / "deploy" / "route.lua")],
            "DicomModalities": {"dicom-node": ["DICOM_NODE", LOOPBACK, node_port]},
        }
        self.folder.mkdir()
        (self.folder / "orthanc.json").write_text(json.dumps(config))
        self.process = subprocess.Popen([program("Orthanc"), self.folder / "orthanc.json"], stderr=subprocess.DEVNULL)
        wait_for(lambda: listens(self.http_port) and listens(self.dicom_port))

    def call(self, path, body=None):
        request = urllib.request.Request(
            f"http://{LOOPBACK}:{self.http_port}{path}", body, {"Content-Type": "application/dicom"}
        )
        with urllib.request.urlopen(request) as response:
            return json.load(response) if "json" in response.headers.get_content_type() else response.read()


@pytest.fixture
def orthanc(tmp_path):
    program("Orthanc")
    yield (server := Orthanc(tmp_path / "orthanc"))
    server.process.kill()
    server.process.wait()


def test_routed_study_gains_one_valid_report_and_one_capture(orthanc, start_node, tmp_path):
    node = start_node("--pacs", f"ORTHANC@{LOOPBACK}:{orthanc.dicom_port}")
    orthanc.start(node.port)
    frontal = dcmread(public_chest())
    lateral = changed(
        frontal, ViewPosition="LL", SOPInstanceUID=uid.generate_uid(), SeriesInstanceUID=uid.generate_uid()
    )
    for image in (lateral, frontal):
        study = orthanc.call("/instances", as_bytes(image))["ParentStudy"]
    wait_for(lambda: len(node.jobs()) == 2)
    node.settle()

    assert (orthanc.call("/studies"), len(orthanc.call("/patients"))) == ([study], 1)
    ours = {}
    for instance in orthanc.call(f"/studies/{study}/instances"):
        (path := tmp_path / instance["ID"]).write_bytes(orthanc.call(f"/instances/{instance['ID']}/file"))
        ours.setdefault(dcmread(path).SOPClassUID, []).append(path)
    assert len(ours.pop(frontal.SOPClassUID)) == 2
    (report,), (capture,) = ours.pop(uid.Comprehensive3DSRStorage), ours.pop(uid.SecondaryCaptureImageStorage)
    assert not ours
    assert (validator_errors(report), validator_errors(capture)) == ([], [])

    dump = run("dsrdump", "+Pt", "+Pl", report)
    assert dump.returncode == 0 and "E: " not in dump.stderr
    assert "TID 1500" in dump.stdout and "Research use only. Not a diagnosis." in dump.stdout
    rendered = np.asarray(Image.open(io.BytesIO(orthanc.call(f"/instances/{capture.name}/preview"))))
    assert max(rendered.shape) >= 1000 and np.array_equal(rendered, dcmread(capture).pixel_array)

    listed = {
        job["sop_instance_uid"]: job for job in map(json.loads, node.cli("jobs", "list", "--json").stdout.splitlines())
    }
    assert (listed[lateral.SOPInstanceUID]["status"], listed[lateral.SOPInstanceUID]["findings"]) == ("skipped", {})
    assert "lateral" in listed[lateral.SOPInstanceUID]["reason"]
    assert {one["probability"] for one in listed[frontal.SOPInstanceUID]["findings"].values()} <= set(
        numbers(dcmread(report))
    )
    assert node.stop() == 0 and "Traceback" not in node.log
