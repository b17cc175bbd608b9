"""Retention, purging, and the database itself."""

import os
import sqlite3
import subprocess
import time
from contextlib import closing

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import event, update

from dicom_node import UserError
from dicom_node.analyze.task import Outcome
from dicom_node.config.settings import Retention
from dicom_node.store import deliveries, history, jobs, retention, schema
from dicom_node.store.database import Store
from tests.support.images import radiograph
from tests.support.tools import wait_for

DAY = 86400


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path, create=True)) as made:
        made.spool.prepare()
        yield made


def test_migrations_make_the_schema_that_the_code_uses(store):
    with store.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_newer_database_is_refused(store, tmp_path):
    with store.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(UserError, match="newer dicom-node"):
        Store(tmp_path, create=True)


def test_commit_is_synced_and_a_failed_transaction_leaves_nothing(store):
    with pytest.raises(ZeroDivisionError), store.writing() as connection:
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2
        jobs.admit(connection, "1.2", "PACS", None, "a.dcm")
        raise ZeroDivisionError
    assert jobs.claim(store, 60, shadow=False) is None


def test_job_that_was_never_acknowledged_is_dropped_with_its_file_and_a_confirmed_one_stays(store):
    for uid, name in [("1.2", "a.dcm"), ("1.3", "b.dcm")]:
        store.spool.path(name).touch()
        with store.writing() as connection:
            job_id, _ = jobs.admit(connection, uid, "PACS", None, name)
    jobs.confirm(store, job_id)
    jobs.drop_unconfirmed(store)
    assert [entry.name for entry in store.spool.files()] == ["b.dcm"]
    assert jobs.claim(store, 60, shadow=False).job_id == job_id
    assert jobs.claim(store, 60, shadow=False) is None


def test_outcome_under_a_lease_that_ran_out_and_was_taken_is_not_committed(store):
    with store.writing() as connection:
        jobs.admit(connection, "1.2", "PACS", None, "a.dcm")
    first, second = jobs.claim(store, 0, shadow=False), jobs.claim(store, 60, shadow=False)
    assert jobs.claim(store, 60, shadow=False) is None
    outcome = Outcome({"status": "analyzed"})
    assert [jobs.finish(store, task, outcome, jobs.Route({})) for task in (first, second)] == [False, True]


def test_no_query_on_an_images_path_or_a_search_walks_a_table(store):
    """Counted in SQLite's own steps, so that it holds on a machine of any speed."""
    with closing(sqlite3.connect(store.path)) as raw, raw:
        raw.executescript(
            """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 30000)
            INSERT INTO jobs
            (id, received_at, sender, sop_instance_uid, study_uid, patient_id, accession, study_date,
            status, crashes, due_at, synced)
            SELECT i, 4e9, 'A', i, i, i, 'A' || i, '',
            iif(i > 25000, 'queued', 'analyzed'), 0, 0, 1 FROM n;
            INSERT INTO results
            SELECT id, id, 'report', NULL, id, id, id, id, 'current', NULL FROM jobs WHERE id <= 25000;
            INSERT INTO deliveries SELECT id, id, iif(id > 20000, 'DOWN', 'PACS'),
            iif(id > 20000, 'pending', 'delivered'), 0, 0, NULL, 0, NULL
            FROM results;"""
        )
    steps = []
    event.listen(store.engine, "checkout", lambda raw, *_: raw.set_progress_handler(lambda: steps.append(1), 100))
    with store.writing() as connection:
        jobs.admit(connection, "1.2", "PACS", None, "a.dcm")
    assert jobs.finish(store, jobs.claim(store, 60, shadow=False), Outcome({"status": "analyzed"}), jobs.Route({}))
    assert not deliveries.is_due(store, "PACS") and deliveries.is_due(store, "DOWN")
    retention.sweep(store, Retention())
    with store.reading() as connection:
        assert [job["id"] for job in history.find(connection, [schema.jobs.c.accession == "A77"], 50)] == [77]
        assert [job.id for job in history.named(connection, "A78")] == [78]
    assert 100 * len(steps) < 5000


def test_pixels_and_records_go_at_their_times_and_undelivered_results_never(start_node, scripted):
    node = start_node("--pacs", scripted.address, toml="max_study_age_days = 7")
    images = {
        "delivered": radiograph(),
        "failed": radiograph(np.zeros((300, 300))),
        "held": radiograph(StudyDate="20200101"),
        "refused": radiograph(PatientID="REFUSED"),
        "pending": radiograph(PatientID="PENDING"),
    }
    scripted.status = lambda result: {"REFUSED": 0xA900, "PENDING": 0xA700}.get(result.PatientID, 0)
    node.take(*list(images.values())[:-1])
    node.take(images["pending"], deliveries=False)
    node.kill()
    names = {image.SOPInstanceUID: name for name, image in images.items()}

    def after(days):
        with node.store.writing() as connection:
            columns = schema.jobs.c
            connection.execute(
                update(schema.jobs).values(
                    received_at=columns.received_at - days * DAY, pixels_since=columns.pixels_since - days * DAY
                )
            )
        retention.sweep(node.store, Retention())
        with node.store.reading() as connection:
            rows = connection.execute(schema.jobs.select()).all()
            kept = {row.file for table in (schema.jobs, schema.results) for row in connection.execute(table.select())}
        assert {path.name for path in node.spool} == kept - {None}
        return {names[row.sop_instance_uid] for row in rows if row.file}, len(rows)

    assert after(6) == (set(images), 5)
    assert after(2) == (set(images) - {"delivered"}, 5)
    assert after(83) == ({"refused", "pending"}, 5)
    assert after(275) == ({"refused", "pending"}, 2)


def test_running_node_sweeps_by_itself(start_node, archive):
    node = start_node("--pacs", archive.address, toml="[retention]\ndelivered_days = 0")
    node.take(radiograph())
    stray = node.data / "spool" / "0" / "0stray.dcm"
    stray.touch()
    os.utime(stray, (time.time() - 5,) * 2)
    node.restart()
    wait_for(lambda: node.spool == [])
    assert node.jobs()[0]["status"] == "analyzed"
    assert "past their retention" in node.cli("jobs", "resend", 1).stderr


def test_purge_leaves_no_byte_of_one_patient_and_all_of_the_others(route):
    node, _ = route
    gone, lateral, kept = (
        radiograph(PatientID="PURGE-ME"),
        radiograph(PatientID="PURGE-ME", ViewPosition="LL"),
        radiograph(),
    )
    node.take(gone, lateral, kept)
    assert node.cli("purge", "--patient-id", "PURGE-ME", "--yes").stdout == "Deleted 2 jobs and their files.\n"
    # Read by another process: closing a database file drops this one's locks on it.
    holders = subprocess.run(
        ["grep", "-rlF", "-e", "PURGE-ME", "-e", gone.AccessionNumber, node.data], capture_output=True
    )
    assert (holders.returncode, holders.stdout) == (1, b"")
    assert node.jobs(kept)[0]["status"] == "analyzed"
