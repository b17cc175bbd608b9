import resource
import signal

import psutil
from pydicom import uid

from tests.support.faults import survive
from tests.support.images import encoded, numbers, radiograph, texts
from tests.support.peers import send
from tests.support.tools import cli, free_port, wait_for

# Stands in for a bug in a native decoder, in the worker processes of one node.
BAD_DECODERS = """
import os, sys, time
if "--multiprocessing-fork" in sys.orig_argv:
    import imagecodecs
    imagecodecs.jpegls_decode = lambda *_, **__: os.kill(os.getpid(), 11)
    imagecodecs.jpeg2k_decode = lambda *_, **__: time.sleep(1000)
"""


def test_study_acknowledged_before_a_kill_is_reported_once_after_restart(tmp_path, model):
    survive(tmp_path, studies=40, kills=5, seed=1)


def test_image_that_crashes_or_hangs_a_decoder_fails_alone(start_node, archive, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(BAD_DECODERS)
    node = start_node(
        "--pacs", archive.address, toml="[limits]\nanalysis_seconds = 4", env={"PYTHONPATH": str(tmp_path)}
    )
    crashing, hanging = encoded(radiograph(), uid.JPEGLSLossless), encoded(radiograph(), uid.JPEG2000Lossless)
    node.take(radiograph(), crashing, radiograph(), hanging, radiograph())
    assert [job["status"] for job in node.jobs()] == ["analyzed", "failed", "analyzed", "failed", "analyzed"]
    for image, cause in [(crashing, "the worker crashed"), (hanging, "took more than 4 s")]:
        (report,) = archive.results(image, "SR")
        assert cause in node.jobs(image)[0]["reason"]
        assert "Not analyzed" in texts(report) and not numbers(report)

    node.kill()
    node = start_node("--pacs", archive.address)
    assert node.cli("jobs", "retry", "--failed").stdout.count("queued") == 2
    node.settle()
    assert {job["status"] for job in node.jobs()} == {"analyzed"}


def test_killing_the_node_never_counts_against_an_image_and_takes_the_worker_along(start_node):
    node = start_node()
    for _ in range(3):
        (worker := node.worker).suspend()
        assert send(node.port, radiograph()) == [0]
        node.process.send_signal(signal.SIGKILL)
        node.process.wait()
        worker.resume()
        wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
        node.start(wait=True)
    node.settle()
    assert [job["status"] for job in node.jobs()] == ["analyzed"] * 3
    assert "crashed" not in node.log


def test_failed_write_gets_a700_and_the_node_recovers_by_itself(start_node, archive):
    node, image = start_node("--pacs", archive.address), radiograph()
    unlimited = (resource.RLIM_INFINITY,) * 2

    # With this limit a write fails as on a full disk: first the image's, then only the 3 MB capture's.
    node.family[0].rlimit(resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))
    assert send(node.port, image) == [0xA700]
    assert node.spool == []
    node.family[0].rlimit(resource.RLIMIT_FSIZE, unlimited)

    node.worker.rlimit(resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))
    assert send(node.port, image) == [0]
    wait_for(lambda: node.log.count("it goes back in the queue") >= 3)
    node.worker.rlimit(resource.RLIMIT_FSIZE, unlimited)
    node.settle()
    assert [job["status"] for job in node.jobs()] == ["analyzed"]
    assert (len(archive.files()), len(node.spool)) == (2, 3)


def test_full_disk_is_warned_of_then_refused_then_recovered_from(start_node, archive, small_disk):
    node = start_node("--pacs", archive.address, toml="[limits]\nmin_free_mb = 6", data=small_disk / "data")
    image = radiograph()
    with (small_disk / "ballast").open("wb", 0) as ballast:
        ballast.write(bytes(psutil.disk_usage(small_disk).free - 12 * 2**20))
        wait_for(lambda: "the disk is filling up" in node.log)
        assert node.get("/readyz")[0] == 200
        ballast.write(bytes(12 * 2**20))
        assert send(node.port, image) == [0xA700]
        assert send(node.port, radiograph(Modality="CT")) == [0xA700]
        assert node.get("/readyz") == (503, "the disk is nearly full\n")
    (small_disk / "ballast").unlink()
    assert node.take(image)["status"] == "analyzed"
    assert len(archive.files()) == 2
    node.kill()


def test_second_node_on_the_same_folder_or_port_is_refused(route, tmp_path):
    node, _ = route
    ports = ("--port", free_port(), "--console-port", free_port())
    second = node.cli("start", *ports)
    assert (second.returncode, second.stderr) == (
        1,
        f"Another node is using {node.data}. Stop it, or give this one its own --data-dir.\n",
    )
    third = cli("start", "--data-dir", tmp_path / "other", "--port", node.port)
    assert third.returncode == 1 and "Choose another with --port" in third.stderr
