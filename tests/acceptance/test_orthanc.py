import io
import json

import numpy as np
from PIL import Image
from pydicom import dcmread, uid

from dicom_node.config.settings import Retention
from dicom_node.samples import public_chest
from dicom_node.workflow import retention
from tests.support.images import changed, numbers, radiograph
from tests.support.tools import LOOPBACK, free_port, run, validator_errors, wait_for


def test_routed_study_gains_one_valid_report_and_one_capture(orthanc, start_node, tmp_path):
    node = start_node("--pacs", orthanc.address)
    orthanc.start(node.port, routing=True)
    frontal = dcmread(public_chest())
    lateral = changed(
        frontal, ViewPosition="LL", SOPInstanceUID=uid.generate_uid(), SeriesInstanceUID=uid.generate_uid()
    )
    for image in (lateral, frontal):
        study = orthanc.add(image)["ParentStudy"]
    wait_for(lambda: len(node.jobs()) == 2)
    node.settle()

    assert (orthanc.call("/studies"), len(orthanc.call("/patients"))) == ([study], 1)
    ours = {}
    for instance in orthanc.call(f"/studies/{study}/instances"):
        (path := tmp_path / instance["ID"]).write_bytes(orthanc.call(f"/instances/{instance['ID']}/file"))
        ours.setdefault(dcmread(path).SOPClassUID, []).append(path)
    assert len(ours.pop(frontal.SOPClassUID)) == 2
    (report,), (capture,) = ours.pop(uid.ComprehensiveSRStorage), ours.pop(uid.SecondaryCaptureImageStorage)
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
    scores = {one["probability"] for one in listed[frontal.SOPInstanceUID]["findings"].values()}
    assert scores and scores <= set(numbers(dcmread(report)))
    assert node.stop() == 0 and "Traceback" not in node.log


def test_route_sends_what_the_node_missed_once_it_is_back(orthanc, start_node, light):
    orthanc.start(port := free_port(), routing=True)
    for _ in range(12):
        orthanc.add(radiograph())
    wait_for(lambda: orthanc.log.count("will be sent again") >= 12)
    node = start_node("--pacs", orthanc.address, *light, port=port)
    orthanc.add(radiograph())
    wait_for(lambda: len(orthanc.call("/instances")) == 3 * 13)
    assert len(node.jobs()) == 13


def test_route_remembers_what_the_node_missed_when_orthanc_is_killed(orthanc, start_node, light, tmp_path):
    orthanc.start(port := free_port(), routing=True)
    added = [orthanc.add(radiograph())["ID"] for _ in range(3)]
    wait_for(lambda: orthanc.log.count("will be sent again") >= 3)
    orthanc.call(f"/instances/{added[0]}", method="DELETE")
    orthanc.stop()
    start_node("--pacs", orthanc.address, *light, port=port)
    orthanc.start(port, routing=True)
    wait_for(lambda: len(orthanc.call("/instances")) == 3 * 2)
    wait_for(lambda: (tmp_path / "orthanc" / "dicom-node-unsent.txt").read_text() == "")


def test_dicomweb_both_ways(orthanc, start_node, light):
    token = "a-token-of-some-length"
    toml = f"""stow_token = "{token}"
    [[dicomweb]]
    url = "{orthanc.url}/dicom-web"
    user = "node"
    token = "wrong"
    [limits]
    retry_seconds = 0.3"""
    node = start_node(*light, toml=toml)
    server = {"Url": f"{node.url}/dicomweb/", "HttpHeaders": {"Authorization": f"Bearer {token}"}}
    orthanc.start(node.port, DicomWeb={"Servers": {"node": server}})
    frontal = radiograph()
    lateral = changed(frontal, ViewPosition="LL", SOPInstanceUID=uid.generate_uid())
    orthanc.add(frontal)
    study = orthanc.add(lateral)["ParentStudy"]
    orthanc.call("/dicom-web/servers/node/stow", json.dumps({"Resources": [study]}).encode())
    assert sorted((job["sender"], job["reason_code"] or "") for job in node.jobs()) == [
        ("STOW-RS", ""),
        ("STOW-RS", "view"),
    ]

    wait_for(lambda: "answered HTTP 401" in node.log)
    assert "Check its token" in node.cli("check", "--config", node.config, *light).stdout
    node.restart(toml.replace("wrong", "secret")).settle()
    held = orthanc.call(f"/studies/{study}/series")
    assert sorted(series["MainDicomTags"]["Modality"] for series in held) == ["CR", "DX", "SR"]
    assert {one["state"] for one in node.jobs(frontal)[0]["deliveries"]} == {"delivered"}
    assert node.client().post("/api/echo", json={"name": "dicomweb"}).json() == {"detail": "dicomweb answers a search."}


def test_storage_commitment(orthanc, start_node, light, archive):
    toml = f'[[pacs]]\naddress = "{orthanc.address}"\ncommitment = true\n[limits]\nretry_seconds = 0.5'
    node = start_node(*light, "--sender", f"PACS@{LOOPBACK}", toml=toml + "\n[retention]\ndelivered_days = 0")
    orthanc.start(free_port())  # its answers go astray
    node.take(image := radiograph(), deliveries=False)
    wait_for(lambda: [one["state"] for one in node.jobs()[0]["deliveries"]] == ["uncommitted"] * 2)
    retention.sweep(node.store, Retention(delivered_days=0))
    assert len(node.spool) == 3

    orthanc.call(f"/instances/{orthanc.call('/instances')[0]}", method="DELETE")
    orthanc.call("/modalities/dicom-node", json.dumps(["DICOM_NODE", LOOPBACK, node.port]).encode(), "PUT")
    node.settle()
    assert sorted(one["attempts"] for one in node.jobs(image)[0]["deliveries"]) == [1, 2]
    story = node.cli("jobs", "show", 1).stdout
    assert (story.count("committed by ORTHANC"), story.count("reason 0112")) == (2, 1)
    assert len(orthanc.call("/instances")) == 2

    node.config.write_text(f'{toml}\n[[pacs]]\naddress = "{archive.address}"\ncommitment = true')
    checked = node.cli("check", "--config", node.config, *light).stdout
    assert f"ok    {orthanc.address} offers storage commitment" in checked
    assert f"FAIL  {archive.address} refuses storage commitment" in checked
