"""Retention, purging, and the database itself."""

import json
import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date
from unittest.mock import Mock

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import event, update

from dicom_node import UserError
from dicom_node.analyze import supervisor
from dicom_node.config.settings import Retention, Settings
from dicom_node.domain.identity import Identity
from dicom_node.domain.job import StoredResult
from dicom_node.domain.task import WorkerFailure
from dicom_node.domain.uids import Reference
from dicom_node.results.rejection import QUALITY
from dicom_node.store import analyses, deliveries, history, readings, reviews, schema, study_list
from dicom_node.store.database import Store
from dicom_node.store.study_list import Scope
from dicom_node.workflow import admission, jobs, retention, withdrawal
from dicom_node.workflow.purge import purge
from tests.support.images import as_read, radiograph
from tests.support.pipeline import finish, queue
from tests.support.tools import wait_for

DAY = 86400


def test_migrations_make_the_schema_that_the_code_uses(store):
    with store.reading() as connection:
        # The index for searching is each database's own kind of thing.
        context = MigrationContext.configure(
            connection, opts={"include_name": lambda name, *_: "study_search" not in str(name)}
        )
        assert compare_metadata(context, schema.metadata) == []


def test_newer_database_is_refused(store, tmp_path, database):
    with store.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(UserError, match="newer dicom-node"):
        Store(tmp_path, database, create=True)


def test_commit_is_synced_and_a_failed_transaction_leaves_nothing(store):
    with pytest.raises(ZeroDivisionError), store.writing() as connection:
        setting = "SHOW synchronous_commit" if store.is_shared else "PRAGMA synchronous"
        assert connection.exec_driver_sql(setting).scalar() in (2, "on")
        admission.admit(connection, admission.Received("1.2", "PACS", None), "a.dcm")
        raise ZeroDivisionError
    assert jobs.claim(store, 60, "digest") is None


def test_outcome_under_a_lease_that_ran_out_and_was_taken_is_not_committed(store):
    queue(store, "1.2")
    first, second = jobs.claim(store, 0, "digest"), jobs.claim(store, 60, "digest")
    assert jobs.claim(store, 60, "digest") is None
    assert [finish(store, task) for task in (first, second)] == [False, True]


def test_second_try_at_a_commit_that_did_happen_keeps_its_files(store):
    queue(store, "1.2")
    store.spool.path("b.dcm").touch()
    made = [StoredResult("report", Reference("1", "2", "3", "4"), "b.dcm")]
    task = jobs.claim(store, 60, "digest")
    assert [finish(store, task, results=made) for _ in range(2)] == [True, False]
    assert store.spool.path("b.dcm").exists()


def test_live_image_goes_before_a_backfills(store):
    past, live = queue(store, "1.2", backfill="table"), queue(store, "1.3")
    task = jobs.claim(store, 60, "digest")
    assert task.job.id == live
    assert jobs.claim(store, 60, "digest") is None
    finish(store, task)
    assert jobs.claim(store, 60, "digest").job.id == past


@pytest.mark.parametrize(
    ("backfill", "lull", "rest"), [("table", 600, supervisor.BACKFILL_POLL), ("table", 0, 1), (None, 600, 1)]
)
def test_queue_is_polled_often_only_while_a_backfills_images_are_coming(store, monkeypatch, backfill, lull, rest):
    monkeypatch.setattr(supervisor, "BACKFILL_LULL", lull)
    worker = Mock(slots=1, model_digest="digest", exchange=lambda *_: WorkerFailure("not loaded", counts=False))
    slot = supervisor.Supervisor(store, Settings(), worker, 0, Mock())
    queue(store, "1.2", backfill=backfill)
    assert slot.step()
    assert slot.rest == rest


def test_workers_and_deliveries_side_by_side_do_each_thing_once(store):
    identity = Identity.of(as_read(radiograph()))

    def work(number):
        for index in range(15):
            queue(store, f"1.{number}.{index}", identity)
        done = []
        while task := jobs.claim(store, 60, "digest"):
            made = [StoredResult("report", Reference("1", "2", "3", str(task.job.id)), "b.dcm")]
            assert finish(store, task, results=made)
        while delivery := deliveries.claim(store, "PACS", 60):
            deliveries.delivered(store, delivery)
            done.append(delivery.job.id)
        return done

    with ThreadPoolExecutor(4) as pool:
        assert sorted(job for done in pool.map(work, range(4)) for job in done) == list(range(1, 61))
    with store.reading() as connection:
        assert [row.images for row in connection.execute(schema.tallies.select())] == [60, 60]
        assert connection.execute(schema.studies.select()).one().result == "positive"


def test_claim_passes_over_a_row_that_another_node_has_locked(tmp_path, postgres):
    with closing(Store(tmp_path, postgres.create(), create=True)) as store:
        first, second = queue(store, "1.2"), queue(store, "1.3")
        with store.writing(about="1.2") as connection:
            connection.execute(schema.queue.select().where(schema.queue.c.job_id == first).with_for_update())
            assert jobs.claim(store, 60, "digest").job.id == second


def test_retraction_waits_for_the_message_that_is_on_its_way(store):
    identity = Identity.of(as_read(radiograph()))
    queue(store, "1.2", identity)
    settings = Settings(hl7=[{"name": "ris", "address": "RIS@192.0.2.1:1"}])
    finish(store, jobs.claim(store, 60, "digest"), settings, message={"findings": {}})
    on_its_way = deliveries.claim(store, "ris", 60)
    with store.writing() as connection:
        withdrawal.withdraw(store, connection, analyses.get(connection, 1), QUALITY, "on request")
    assert deliveries.claim(store, "ris", 60) is None
    deliveries.delivered(store, on_its_way)
    assert deliveries.claim(store, "ris", 60).payload["event"] == "withdrawn"


def test_header_with_a_nul_or_a_huge_id_is_stored_and_found(store):
    huge = np.random.default_rng(0).bytes(500).hex()
    queue(store, "1.\0002", Identity.of(as_read(radiograph(PatientID=huge))))
    with store.reading() as connection:
        assert len(history.named(connection, "1.\0002")) == 1
    assert purge(store, huge) == 1
    assert queue(store, np.random.default_rng(0).bytes(3000).hex())  # more than an index entry holds


def test_spool_opens_with_its_own_database_alone(tmp_path, postgres):
    ours, other = postgres.create(), postgres.create()
    with closing(Store(tmp_path / "shared", ours, create=True)) as store:
        queue(store, "1.2")
    Store(tmp_path / "single", create=True).close()
    for folder, database, complaint in [
        ("shared", None, "Give its --database"),
        ("shared", other, "do not belong together"),
        ("elsewhere", ours, "must share one --data-dir"),
        ("single", other, "database move"),
    ]:
        with pytest.raises(UserError, match=complaint):
            Store(tmp_path / folder, database, create=True)


@pytest.mark.parametrize("database", [None])
def test_no_query_on_an_images_path_or_a_search_walks_a_table(store):
    """Counted in SQLite's own steps, so that it holds on a machine of any speed."""
    with closing(sqlite3.connect(store.dialect.path)) as raw, raw:
        raw.execute(
            "CREATE TEMP TABLE one AS SELECT ? AS json", [json.dumps(Identity.of(as_read(radiograph())).as_json())]
        )
        raw.executescript(
            """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 30000)
            INSERT INTO patients SELECT i, i, '' FROM n;
            INSERT INTO studies SELECT id, id, id, id, '20200101', '', '', '', '', NULL, NULL, 0, 'DX', 'name' || id
            FROM patients;
            INSERT INTO instances SELECT id, id, id FROM patients;
            INSERT INTO analyses (id, instance_id, received_at, sender, accession, status, misfiled)
            SELECT id, id, 4e9, 'A', 'A' || id, iif(id > 25000, 'queued', 'analyzed'), 0 FROM patients;
            INSERT INTO queue (job_id, sop_instance_uid, is_backfill, is_retry, crashes, queued_at, due_at)
            SELECT id, id, 0, 0, 0, 0, 0 FROM patients WHERE id > 25000;
            UPDATE analyses SET identity = (SELECT json FROM one) WHERE id = 25001;
            INSERT INTO results (id, job_id, kind, study_uid, series_uid, sop_class_uid, sop_instance_uid, standing)
            SELECT id, id, 'report', id, id, id, id, 'current' FROM patients WHERE id <= 25000;
            INSERT INTO deliveries SELECT id, id, iif(id > 20000, 'DOWN', 'PACS'),
            iif(id > 20000, 'pending', 'delivered'), 0, 0, 0, 0, 0, 0, NULL, NULL, NULL FROM results;"""
        )
    steps = []
    event.listen(store.engine, "checkout", lambda raw, *_: raw.set_progress_handler(lambda: steps.append(1), 100))
    queue(store, "1.2")
    assert finish(store, jobs.claim(store, 60, "digest"))
    assert not deliveries.is_due(store, "PACS") and deliveries.is_due(store, "DOWN")
    retention.sweep(store, Retention())
    with store.reading() as connection:
        for search in ({"accession": "A77"}, {"patient_id": "77"}, {"text": "A77"}, {"study_id": 77}):
            assert [job["id"] for job in history.find(connection, history.Search(**search), 50)] == [77]
            assert [job.id for job in history.newest(connection, history.Search(**search), 50)] == [77]
        assert len(history.newest(connection, history.Search(), 5)) == 5
        assert history.numbers(connection, history.Search(groups=["misfiled"])) == []
        assert readings.studies_with_readings(connection) == [] and not reviews.unanswered(connection, "reader")
        narrow = [
            {"text": "name7777"},
            {"text": "zq"},
            {"result": "indeterminate"},
            {"label": "yes"},
            {"state": "held"},
            {"state": "failed"},
        ]
        narrow += [
            {"scope": Scope(date(2021, 1, 1), date(2022, 1, 1))},
            {"scope": Scope(scanner="CR")},
            {"finding": "b", "result": "positive"},
        ]
        for search in [{}, *narrow]:
            found = study_list.summaries(connection, study_list.page(connection, study_list.Search(**search), 2, None))
            assert len(found) == (2 if not search else search == narrow[0])
        assert [job.id for job in history.named(connection, "A78")] == [78]
        years = study_list.Search(scope=Scope(date(2019, 1, 1), date(2021, 1, 1)))
        for older, place in [(True, study_list.Place(1, "20191231")), (False, study_list.Place(1, "20200102"))]:
            assert study_list.page(connection, years, 2, place, older) == []
    assert 0 < 100 * len(steps) < 25000


def test_pixels_and_records_go_at_their_times_and_undelivered_results_never(start_node, scripted, database, light):
    node = start_node("--pacs", scripted.address, *light, database=database, toml="max_study_age_days = 7")
    images = {
        "delivered": radiograph(),
        "failed": radiograph(np.zeros((300, 300))),
        "held": radiograph(StudyDate="20200101"),
        "refused": radiograph(PatientID="REFUSED"),
        "pending": radiograph(PatientID="PENDING"),
    }
    scripted.status = lambda result: {"REFUSED": 0x0124, "PENDING": 0xA700}.get(result.PatientID, 0)
    node.take(*list(images.values())[:-1])
    node.take(images["pending"], deliveries=False)
    node.kill()
    names = {image.AccessionNumber: name for name, image in images.items()}

    def after(days):
        with node.store.writing() as connection:
            columns = schema.analyses.c
            connection.execute(
                update(schema.analyses).values(
                    received_at=columns.received_at - days * DAY, pixels_since=columns.pixels_since - days * DAY
                )
            )
        retention.sweep(node.store, Retention())
        with node.store.reading() as connection:
            rows = connection.execute(schema.analyses.select()).all()
            kept = {
                row.file for table in (schema.analyses, schema.results) for row in connection.execute(table.select())
            }
        assert {path.name for path in node.spool} == kept - {None}
        with node.store.reading() as connection:
            for table in (schema.patients, schema.studies, schema.instances):
                assert len(connection.execute(table.select()).all()) == len(rows)
        return {names[row.accession] for row in rows if row.file}, len(rows)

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
