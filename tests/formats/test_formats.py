import json
import os
import sqlite3
import time
from contextlib import closing

import pytest
from sqlalchemy import select

from dicom_node import UserError
from dicom_node.config.settings import Retention
from dicom_node.monitor import performance
from dicom_node.store import accounts, answers, readings, schema, study_list
from dicom_node.store.database import Store
from dicom_node.store.dialects import Postgres, Sqlite
from dicom_node.workflow import retention
from dicom_node.workflow.purge import purge
from inference.bundle import Bundle, Description
from inference.ensemble import Ensemble
from inference.phantom import phantom
from inference.radiograph import Radiograph
from tests.formats import bundle_1, bundle_2, bundle_3, databases
from tests.formats.databases import contents
from tests.support.images import chest
from tests.support.pipeline import Pipeline
from tests.support.tools import cli

each_dump = pytest.mark.parametrize("dump", databases.DUMPS, ids=lambda path: path.stem)


def test_todays_formats_have_their_generators():
    assert databases.DUMPS[-1].stem == f"database_{schema.REVISION}"
    assert Description.model_fields["format"].default == 3


@pytest.mark.parametrize("kind", ["spatial", "dense"])
def test_bundle_of_format_1_scores_as_it_did(tmp_path, kind):
    model = Ensemble.load(Bundle.open(bundle_1.write(tmp_path / kind, kind)), "openvino")
    assert model.phantom_outputs()["logits"] == pytest.approx(bundle_1.SELF_TESTS[kind]["logits"], abs=0.002)
    assert model.predict(Radiograph(chest())).scores["lung_opacity"].result == bundle_1.RESULTS[kind]


def test_bundle_of_format_2_scores_as_it_did(tmp_path):
    model = Ensemble.load(Bundle.open(bundle_2.write(tmp_path / "bundle")), "openvino")
    assert model.phantom_outputs() == {name: pytest.approx(one, abs=0.002) for name, one in bundle_2.SELF_TEST.items()}
    assert model.predict_ungated(phantom()).scores["lung_opacity"].probability == pytest.approx(
        bundle_2.PROBABILITY, abs=1e-3
    )


def test_bundle_of_format_3_scores_as_it_did(tmp_path):
    model = Ensemble.load(Bundle.open(bundle_3.write(tmp_path / "bundle")), "openvino")
    assert model.phantom_outputs() == {name: pytest.approx(one, abs=0.002) for name, one in bundle_3.SELF_TEST.items()}
    outputs = model.predict_ungated(phantom()).outputs
    assert [outputs["lungs"].std(), outputs["mirrored"][0]] == pytest.approx(bundle_3.ANATOMY, abs=0.002)


@each_dump
def test_migration_keeps_every_value_and_a_copy_of_what_was(tmp_path, dump):
    folder = databases.write(tmp_path / "data", dump)
    before, revision = contents(folder / "node.sqlite"), dump.stem.removeprefix("database_")
    with closing(Store(folder, create=True)) as store:
        after = contents(folder / "node.sqlite")
        for table in ("node", "users", "credentials", "audit", "events", "results", "deliveries", "tallies"):
            pairs = list(zip(before[table], after[table], strict=True))
            assert pairs and all(old.items() <= new.items() for old, new in pairs), table
        for old, new in zip(before.get("jobs") or before["analyses"], after["analyses"], strict=True):
            assert {"id", "status", "findings"} <= (shared := old.keys() & new.keys())
            assert {key: old[key] for key in shared} == {key: new[key] for key in shared}
        assert after["candidate_results"] == before.get("opinions", before.get("candidate_results", []))
        assert [row["job_id"] for row in after["queue"]] == [4] and after["audit"][0]["patient"] == 1
        assert [one["user_id"] for one in after["users"]] == [
            one.get("user_id", one["name"]) for one in before["users"]
        ]
        backups = list(folder.glob("*.backup"))
        assert [contents(path) for path in backups] == [before] * (revision != schema.REVISION)
        assert all(path.stat().st_mode & 0o077 == 0 for path in backups)
        assert purge(store, "P1") == 1 and not list(folder.glob("*.backup"))


@pytest.mark.parametrize("dump", databases.DUMPS[:2], ids=lambda path: path.stem)
def test_records_of_an_earlier_release_are_migrated_and_their_images_known_again(tmp_path, dump, database, light_model):
    folder = databases.write(tmp_path / "data", dump)
    before = contents(folder / "node.sqlite")["jobs"]
    if database:
        databases.to_postgresql(folder, database, dump.stem.removeprefix("database_"))
    node = Pipeline(folder, light_model, database)
    with closing(node.store):
        assert [bool(old["findings"]) for old in before] == [True, True, False, False]
        for old, new in zip(before, node.jobs(), strict=True):
            assert all(
                old[key] == new[key]
                for key in old.keys() & new.keys() - {"findings", "notes", "received_at", "backfill"}
            )
            assert new["study"]["result"] == old["result"]
            assert all(
                one.items() <= new["findings"][name].items()
                for name, one in json.loads(old["findings"] or "{}").items()
            )
        assert node.take(databases.image(1))["id"] == 4 and len(node.pacs) == 4
        moved = node.take(databases.image(1, PatientID="OTHER", StudyInstanceUID="1.2", PatientBirthDate="19700101"))
        assert (node.jobs()[0]["replaced_by"], node.jobs()[0]["misfiled"], len(node.notes)) == (moved["id"], True, 1)
        with node.store.reading() as connection:
            labelled = study_list.page(connection, study_list.Search(finding="lung_opacity", label="yes"), 9, None)
            assert [study["job"] for study in study_list.summaries(connection, labelled)] == [moved["id"]]


def test_revision_0006_keeps_every_row_and_finds_and_counts_the_studies_of_0005(tmp_path, database):
    def rows(connection, names):
        return {name: sorted(map(str, connection.execute(select(schema.metadata.tables[name])))) for name in names}

    folder = databases.write(tmp_path / "data", databases.DUMPS[2])
    names = contents(folder / "node.sqlite").keys() & schema.metadata.tables.keys()
    if database:
        databases.to_postgresql(folder, database, "0005")
    engine = (Postgres(database) if database else Sqlite(folder)).engine
    with engine.connect() as connection:
        before = rows(connection, names)
    engine.dispose()
    with closing(Store(folder, database, create=True)) as store, store.reading() as connection:
        assert rows(connection, names) == before and len(before["studies"]) == 4
        for text, accessions in [("3", ["A3"]), ("p2", ["A2"]), ("secret", ["A4", "A3", "A2", "A1"]), ("zq", [])]:
            found = study_list.page(connection, study_list.Search(text), 9, None)
            assert [one.accession for one in found] == accessions
        digest = connection.scalar(select(schema.analyses.c.model_digest).filter_by(id=1))
        figures = performance.local_figures(connection, digest, study_list.Scope())["lung_opacity"]
        assert (figures["studies"], figures["sensitivity"]["of"], figures["not_scored"]) == (1, 1, 0)


def test_copy_from_before_a_migration_is_deleted_after_30_days(tmp_path):
    with closing(Store(databases.write(tmp_path / "data", databases.DUMPS[0]), create=True)) as store:
        (backup,) = store.folder.glob("*.backup")
        for days, is_kept in [(29, True), (31, False)]:
            os.utime(backup, (time.time() - days * 86400,) * 2)
            retention.sweep(store, Retention())
            assert backup.exists() is is_kept


@each_dump
def test_node_finishes_the_work_of_the_release_before(tmp_path, dump, database, start_node, archive, light):
    folder = databases.write(tmp_path / "data", dump)
    before = contents(folder / "node.sqlite")
    if database:
        assert "Moved 4 jobs" in cli("database", "move", database, "--data-dir", folder).stdout
        with pytest.raises(UserError, match="Give its --database"):
            Store(folder)
    node = start_node("--pacs", archive.address, *light, database=database)
    node.settle()
    assert [job["status"] for job in node.jobs()] == ["analyzed", "analyzed", "skipped", "analyzed"]
    assert sorted(one.StudyInstanceUID for one in archive.results()) == ["2.25.21"] * 2 + ["2.25.41"] * 2
    pending = {row["sop_instance_uid"] for row in before["results"][2:]}
    assert len(pending & {one.SOPInstanceUID for one in archive.results()}) == len(pending) == 2
    assert node.store.device_uid == before["node"][0]["device_uid"]
    assert accounts.is_password(node.store, "reader", "a long enough password")
    with node.store.reading() as connection:
        assert connection.execute(select(schema.readings)).one().answers == {"lung_opacity": True}


def test_migration_derives_each_studys_answer_as_the_node_does(tmp_path, database):
    folder = databases.write(tmp_path / "data", databases.DUMPS[1])
    with closing(sqlite3.connect(folder / "node.sqlite")) as old, old:
        old.execute("INSERT INTO readings VALUES (1, 'lung_opacity', 'import', '', 0, 1)")
        old.execute("INSERT INTO readings VALUES (2, 'lung_opacity', 'import', '', 0, 1)")
        old.execute("INSERT INTO readings VALUES (2, 'lung_opacity', 'review', 'a', 0, 1)")
        old.execute("INSERT INTO readings VALUES (2, 'lung_opacity', 'review', 'b', 0, 1)")
        said = {"findings": {"lung_opacity": {"result": "positive", "probability": 0.75}}}
        old.execute("INSERT INTO opinions VALUES (2, 'candidate', ?, 1)", [json.dumps(said)])
    if database:
        databases.to_postgresql(folder, database, "0002")
    with closing(Store(folder, database, create=True)) as store, store.writing() as connection:

        def derived():
            tables = (schema.study_findings, schema.study_labels, schema.labelled_results, schema.several_readers)
            return [set(connection.execute(select(table))) for table in tables]

        migrated, studies = derived(), study_list.page(connection, study_list.Search(), 9, None)
        connection.execute(schema.several_readers.delete())
        for study in studies:
            answers.refresh(connection, study.id)
        assert derived() == migrated and sorted(row.label for row in migrated[1]) == ["disputed", "no"]
        assert performance.agreement(connection, study_list.Scope())["lung_opacity"]["of"] == 1
        assert "candidate" in {row.model for row in migrated[0]} & {row.model for row in migrated[2]}
        assert [one.accession for one in study_list.page(connection, study_list.Search("p2"), 9, None)] == ["A2"]
        found = study_list.page(connection, study_list.Search(studies[-1].patient_name[:4].upper() + " p1"), 9, None)
        assert [(one.accession, bool(one.scanner)) for one in found] == [("A1", True)]
        assert [(one.studies, one.findings) for one in readings.imports(connection)] == [(2, ["lung_opacity"])]
