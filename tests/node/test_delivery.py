import socket
import time
from datetime import date, timedelta

import numpy as np
from pydicom import dcmread, uid

from dicom_node.deliver.dicom_worker import DicomWorker
from dicom_node.deliver.worker import back_off
from tests.support.images import radiograph
from tests.support.peers import Archive, ScriptedPacs, send
from tests.support.tools import LOOPBACK, cli, free_port, run, validator_errors, wait_for

QUICK = "[limits]\nretry_seconds = 0.3\n"


def accepting_only(tmp_path, *classes):
    """Flags that make storescp negotiate these classes alone."""
    contexts = "\n".join(
        f"PresentationContext{number} = {one}\\Plain" for number, one in enumerate(("1.2.840.10008.1.1", *classes), 1)
    )
    profile = tmp_path / "profile.cfg"
    profile.write_text(
        "[[TransferSyntaxes]]\n[Plain]\nTransferSyntax1 = LittleEndianImplicit\n"
        f"[[PresentationContexts]]\n[Some]\n{contexts}\n[[Profiles]]\n[Picky]\nPresentationContexts = Some\n"
    )
    return "-xf", profile, "Picky"


def states(job):
    return [(one["kind"], one["state"]) for one in job["deliveries"]]


def test_pause_doubles_up_to_its_cap_and_stays_there():
    assert [back_off(failures, 60) for failures in (0, 1, 2, 6, 7, 10**6)] == [0.5, 1, 2, 32, 60, 60]


def test_pause_after_a_failure_ends_when_someone_asks_but_not_for_each_new_result(pipeline, monkeypatch):
    monkeypatch.setattr("dicom_node.deliver.worker.back_off", lambda *_: 3600)
    with ScriptedPacs() as pacs:
        pipeline.configure(pacs=[pacs.address])
        pipeline.receive(radiograph())
        pipeline.analyze_all()
    (worker := DicomWorker(pipeline.store, pipeline.settings, "PACS")).start()
    wait_for(lambda: "cannot be reached" in str(pipeline.jobs()[0]["deliveries"][0]["error"]))
    with pacs:
        worker.wake()
        worker.try_now(unless_within=3600)
        time.sleep(0.5)
        assert pacs.offered == []
        worker.try_now(unless_within=0)
        wait_for(lambda: len(pacs.stored) == 2)
        worker.stop()
        worker.join()


def test_destination_that_hangs_does_not_delay_the_other(start_node, archive):
    with socket.create_server((LOOPBACK, 0)) as mute:
        dead = f"DEAD@{LOOPBACK}:{mute.getsockname()[1]}"
        node = start_node("--pacs", dead, "--pacs", archive.address, toml="[limits]\nconnect_seconds = 500")
        node.take(*[radiograph() for _ in range(3)], deliveries=False)
        wait_for(lambda: len(archive.files()) == 6)
        assert 'dicom_node_undelivered{destination="DEAD",state="pending"} 6.0' in node.get("/metrics")[1]
        assert node.stop() == 0


def test_results_outlast_an_outage_and_a_restart_under_the_same_uids(start_node, tmp_path):
    archive = Archive(tmp_path / "archive")
    node = start_node("--pacs", archive.address, toml=QUICK)
    job = node.take(radiograph(), deliveries=False)
    wait_for(lambda: "Connection refused" in node.cli("jobs", "show", job["id"]).stdout)
    node.restart()
    with archive:
        node.settle()
    capture, report = (one["sop_instance_uid"] for one in job["deliveries"])
    assert {one.SOPInstanceUID for one in archive.results()} == {capture, report}
    assert "refused" not in node.cli("jobs", "show", job["id"]).stdout


def test_refused_classes_fall_back_then_show_the_remedy_and_resend_works(start_node, tmp_path):
    capture = uid.SecondaryCaptureImageStorage
    archive = Archive(tmp_path / "archive")
    node = start_node("--pacs", archive.address, toml=QUICK)
    for accepted in (uid.Comprehensive3DSRStorage, uid.EnhancedSRStorage):
        archive.start(*accepting_only(tmp_path, capture, accepted))
        job = node.take(image := radiograph())
        archive.stop()
        (report,) = archive.results(image, "SR")
        earlier = report.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence[0]
        assert report.SOPClassUID == accepted
        assert earlier.ReferencedSOPInstanceUID == job["deliveries"][1]["sop_instance_uid"] != report.SOPInstanceUID
        assert [validator_errors(path) for path in archive.files(image)] == [[], []]
        assert run("dsrdump", report.filename).returncode == 0

    archive.start(*accepting_only(tmp_path, capture))
    job = node.take(image := radiograph())
    checked = cli("check", "--pacs", archive.address, "--data-dir", node.data)
    archive.stop()
    assert states(job) == [("capture", "delivered"), ("report", "refused")]
    assert 'send = ["capture"]' in node.cli("jobs", "show", image.AccessionNumber).stdout
    assert checked.returncode == 1 and "refused Comprehensive SR" in checked.stdout
    with archive:
        assert "1 deliveries queued" in node.cli("jobs", "resend", "--refused").stdout
        node.settle()
    assert archive.results(image, "SR")[0].SOPInstanceUID == job["deliveries"][1]["sop_instance_uid"]


def test_each_status_is_taken_for_what_it_means(start_node, scripted):
    node = start_node("--pacs", scripted.address, toml=QUICK)

    def outcome(status):
        scripted.status, scripted.offered = status, []
        return node.take(radiograph())

    for stored in (0xB000, 0xB007, 0x0111):
        assert states(outcome(lambda _, status=stored: status)) == [("capture", "delivered"), ("report", "delivered")]
        assert len(scripted.offered) == 2

    passing = iter([0xA700, 0x0110, 0xA701])
    assert states(outcome(lambda _: next(passing, 0))) == [("capture", "delivered"), ("report", "delivered")]
    assert (len(scripted.offered), len({one.SOPInstanceUID for one in scripted.offered})) == (5, 2)

    outcome(lambda dataset: 0x0122 if dataset.SOPClassUID == uid.ComprehensiveSRStorage else 0)
    assert scripted.stored[-1].SOPClassUID == uid.Comprehensive3DSRStorage

    passing = iter([0xC000, 0xA900, 0xC211])
    assert states(outcome(lambda _: next(passing, 0))) == [("capture", "delivered"), ("report", "delivered")]

    job = outcome(lambda _: 0xC000)
    assert len(scripted.offered) == 4 * 4
    wait_for(lambda: "alert: Results for PACS were refused" in node.log)
    assert [state for _, state in states(job)] == ["refused", "cancelled", "cancelled", "refused"]
    assert "status C000" in job["deliveries"][0]["error"]

    scripted.status, scripted.ae.require_calling_aet = lambda _: 0, ["SOMEONE_ELSE"]
    wait_for(lambda: not scripted.ae.active_associations)
    node.take(image := radiograph(), deliveries=False)
    wait_for(lambda: "Add DICOM_NODE to it" in str(node.jobs(image)[0]["deliveries"][0]["error"]))
    scripted.ae.require_calling_aet = []
    node.settle()


def test_our_own_results_routed_back_are_dropped(route):
    node, archive = route
    node.take(image := radiograph())
    jobs, files = len(node.jobs()), len(node.spool)
    node.take(*archive.results(image))
    assert (len(node.jobs()), len(node.spool), len(archive.files(image))) == (jobs, files, 2)


def test_each_destination_gets_its_own_objects_syntax_and_series(start_node, tmp_path):
    wanted = {
        "explicit": uid.ExplicitVRLittleEndian,
        "implicit": uid.ImplicitVRLittleEndian,
        "rle": uid.RLELossless,
        "jpeg-lossless": uid.JPEGLosslessSV1,
        "jpeg-ls": uid.JPEGLSLossless,
        "jpeg-2000": uid.JPEG2000Lossless,
    }
    archives = {name: Archive(tmp_path / name).start() for name in wanted}
    plain = Archive(tmp_path / "plain", "+xi").start()
    blocks = [
        f'address = "{archives[name].address}"\ntransfer_syntax = "{name}"\nsend = ["capture"]' for name in wanted
    ]
    blocks.append(
        f'address = "{plain.address}"\ntransfer_syntax = "jpeg-ls"\ncapture_series_number = 7\n'
        'report_series_number = 8\nreport_series_description = "Research"'
    )
    try:
        start_node(toml="".join(f"[[pacs]]\n{block}\n" for block in blocks)).take(radiograph())
    finally:
        for archive in [*archives.values(), plain]:
            archive.stop()
    capture, report = plain.results()
    assert (capture.SeriesNumber, report.SeriesNumber, report.SeriesDescription) == (7, 8, "Research")
    readers = {"rle": "dcmdrle", "jpeg-lossless": "dcmdjpeg", "jpeg-ls": "dcmdjpls"}
    for name, archive in archives.items():
        (path,) = archive.files()
        assert dcmread(path).file_meta.TransferSyntaxUID == wanted[name]
        assert validator_errors(path) == []
        if name in readers:
            assert run(readers[name], path, path := tmp_path / "decoded.dcm").returncode == 0
        assert np.array_equal(dcmread(path).pixel_array, capture.pixel_array), name


def test_shadow_mode_sends_nothing_and_going_live_sends_nothing_earlier(start_node, archive, tmp_path):
    assert cli("init").returncode == 0
    template = (tmp_path / "dicom-node.toml").read_text()
    node = start_node("--pacs", archive.address, toml=template)
    job = node.take(earlier := radiograph())
    assert "SHADOW" in node.log
    assert (job["status"], job["held"], archive.files()) == ("analyzed", "shadow mode", [])

    node.worker.suspend()  # so that this one is still queued when the node goes live
    assert send(node.port, queued := radiograph()) == [0]
    node.restart(template.replace("shadow = true", "shadow = false"))
    node.take(live := radiograph())
    assert "live: results go to" in node.log
    assert node.jobs(queued)[0]["held"] == "shadow mode"
    assert {result.StudyInstanceUID for result in archive.results()} == {live.StudyInstanceUID}
    assert "were held (shadow mode)" in node.cli("jobs", "resend", job["id"]).stderr
    node.take(earlier)  # sent anew, it is a live study
    assert len(archive.files(earlier)) == 2


def test_results_for_old_studies_are_held_back(start_node, archive):
    node = start_node("--pacs", archive.address, toml="max_study_age_days = 7")
    recent, old = (radiograph(StudyDate=f"{date.today() - timedelta(days):%Y.%m.%d}") for days in (6, 9))
    assert "more than 7 days old" in node.take(recent, old)["held"]
    assert (len(archive.files(recent)), archive.files(old)) == (2, [])


def test_results_of_a_renamed_destination_are_pointed_out_and_can_be_moved(start_node, archive):
    node = start_node(toml=f'senders = ["PACS@127.0.0.1"]\npacs = ["TYPO@{LOOPBACK}:{free_port()}"]')
    node.take(radiograph(), deliveries=False)
    node.restart(f'pacs = ["{archive.address}"]')
    assert "2 results wait for 'TYPO'" in node.log
    assert node.cli("jobs", "move", "TYPO", "PACS").returncode == 0
    node.settle()
    assert len(archive.files()) == 2
