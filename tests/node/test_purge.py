"""After a purge, no byte in the data folder or the cache names the patient."""

import base64
import random
import re
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from dicom_node.store.schema import patients
from dicom_node.workflow.purge import purge
from inference.cache import cache_folder
from tests.support.images import as_bytes, changed, radiograph, rejection_note
from tests.support.peers import RawSender, send
from tests.support.pipeline import Pipeline
from tests.support.tools import cli, wait_for

WHO = {"PatientID": "PURGE-ME", "PatientName": "Vanishing^Person", "AccessionNumber": "ACC-PURGED"}


def holders(folder, *texts):
    """Read by another process: closing a database file drops this one's locks on it."""
    texts = [one for text in texts or WHO.values() for one in (text, base64.b64encode(text.encode()).decode())]
    return subprocess.run(["grep", "-rlaF", *(f"-e{one}" for one in texts), folder], capture_output=True).stdout.split()


def test_nothing_is_left_of_one_patient_and_all_of_the_others(route):
    node, _ = route
    job = node.take(radiograph(**WHO, ViewPosition="LL"), kept := radiograph(), gone := radiograph(**WHO))
    assert node.client().put(f"/api/jobs/{job['id']}/reading", json={"lung_opacity": True}).is_success
    node.take(changed(gone, PatientSex="M"), rejection_note(gone))
    assert holders(node.data)
    assert node.cli("purge", "--patient-id", "PURGE-ME", "--yes").stdout == "Deleted 4 jobs and their files.\n"
    assert holders(node.data, *WHO.values(), gone.StudyInstanceUID) == holders(cache_folder("compiled")) == []
    assert node.jobs(kept)[0]["status"] == "analyzed"
    assert "No job has that patient ID" in node.cli("purge", "--patient-id", "PURGE-ME", "--yes").stderr


def test_nothing_is_left_after_a_crash_in_mid_write(start_node, light):
    node = start_node(*light)
    node.take(radiograph(**WHO))
    with RawSender(node.port) as sender:
        sender.fragment(sender.begin(radiograph(**WHO))[:200_000])
        wait_for(lambda: holders(node.data / "spool" / "partial"))
        node.kill()
    content = as_bytes(radiograph(**WHO))
    (node.data / "spool" / "0" / "0uncommitted.dcm").write_bytes(content)
    (node.data / "spool" / "partial" / "cut.dcm").write_bytes(content[: content.index(b"Person") + 6])
    assert node.cli("purge", "--patient-id", "PURGE-ME", "--yes").returncode == 0
    assert holders(node.data) == []


def test_purge_waits_for_a_worker_and_spares_what_arrives_for_another_patient(pipeline):
    pipeline.receive(radiograph(**WHO), bytes(300) + as_bytes(radiograph(**WHO))[140:])
    started = pipeline.start_job()
    (arriving := pipeline.store.spool.begin()).write(as_bytes(radiograph())[:50_000])
    with ThreadPoolExecutor() as pool:
        purging = pool.submit(purge, pipeline.store, "PURGE-ME", patience=60)
        wait_for((pipeline.store.folder / "purge-unfinished").exists)
        assert pipeline.finish_job(started)
    assert purging.result() == 2 and holders(pipeline.store.folder) == [] and arriving.path.exists()
    arriving.discard()


def test_reader_of_the_database_stalls_no_image_and_gets_no_false_success(start_node, light):
    node = start_node(*light)
    node.take(radiograph(**WHO))
    command = ("purge", "--patient-id", "PURGE-ME", "--yes")
    with closing(sqlite3.connect(node.data / "node.sqlite")) as reader, ThreadPoolExecutor() as pool:
        reader.executescript("BEGIN; SELECT * FROM analyses")
        purging = pool.submit(node.cli, *command)
        wait_for(lambda: not node.jobs())
        assert send(node.port, radiograph()) == [0] and not purging.done()
        assert purging.result().returncode == 1 and "another program is reading" in purging.result().stderr
    assert node.cli(*command).returncode == 0 and holders(node.data) == []


def test_no_copy_stays_behind_in_pages_that_sqlite_has_rearranged(pipeline):
    store, chance = pipeline.store, random.Random(0)
    names = [f"ID-{chance.randbytes(6).hex()}" for _ in range(30_000)]
    with store.writing() as connection:
        connection.execute(patients.insert(), [{"patient_id": name, "issuer": ""} for name in names])
        connection.execute(patients.delete().where(patients.c.id % 10 == 0))
    store.close()
    left = set(re.findall(r"ID-\w{12}", store.dialect.path.read_bytes().decode("latin-1"))) & set(names[9::10])
    assert left
    purge(store, name := min(left))
    assert holders(store.folder, name) == []


def test_issuer_narrows_a_purge_and_postgresql_says_what_remains(tmp_path, light_model, postgres):
    node = Pipeline(tmp_path / "data", light_model, url := postgres.create())
    with closing(node.store):
        node.take(*(radiograph(**WHO, IssuerOfPatientID=issuer) for issuer in ("EAST", "WEST")))
        purged = cli(
            "purge", "--patient-id", "PURGE-ME", "--issuer", "EAST", "--yes", "--data-dir", "data", "--database", url
        )
        assert "Deleted 1 jobs" in purged.stdout and "write-ahead log" in purged.stdout
        assert [job["issuer"] for job in node.jobs()] == ["WEST"] and len(holders("data")) == 3
