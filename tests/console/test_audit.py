"""Who saw this patient, by any route, between these dates."""

import csv
import io
import os
import pwd
from datetime import date, datetime, timedelta
from types import SimpleNamespace

import openpyxl
import pytest
from sqlalchemy import event

from dicom_node.cli import auditing
from dicom_node.console import looks
from dicom_node.console.access import Context
from dicom_node.store import access_schema, accounts, audit, retention
from tests.node.test_purge import holders
from tests.support.images import radiograph
from tests.support.node import NodeProcess
from tests.support.pipeline import queue
from tests.support.tools import cli

OPERATOR = pwd.getpwuid(os.getuid()).pw_name


def trail(node, **filters):
    answer = node.client("auditor").get("/api/audit", params=filters)
    assert answer.is_success, answer.text
    return answer.json()


@pytest.fixture(scope="module")
def node(tmp_path_factory, light):
    yield (running := NodeProcess(tmp_path_factory.mktemp("audit"), *light).start())
    running.kill()


def test_lines_are_found_by_patient_user_and_day_and_name_the_token(node):
    job, _ = (node.take(radiograph(PatientID=name)) for name in ("00123456-a", "SOMEBODY-ELSE"))
    script = node.client("ada", "reader")
    for client in (script, node.session("ada"), node.session("ben", "reader")):
        assert client.get(f"/api/jobs/{job['id']}").is_success
    token = script.get("/api/tokens").json()[0]["id"][:8]
    routes = {("ada", f"token {token} (test)"), ("ada", "console"), ("ben", "console")}
    today, day = date.today(), timedelta(1)

    def found(**filters):
        return {(one["user_name"], one["route"]) for one in trail(node, **{"patient": "00123456-a"} | filters)}

    assert found() == found(patient=" 00123456-A ") == found(**{"from": today, "to": today, "user": ""}) == routes
    assert found(user="BEN") == found(patient="", user="ben", to=today) == {("ben", "console")}
    assert found(patient="", **{"from": today}) >= routes
    for narrowed in ({"to": today - day}, {"from": today + day}, {"patient": "SOMEBODY-ELSE"}, {"issuer": "OTHER"}):
        assert found(**narrowed) == set()
    for query, words in [("from=yesterday", "valid date"), ("from=2027-02-01&to=2027-01-01", "is after the last")]:
        assert words in node.client().get(f"/api/audit?{query}").json()["detail"]


def test_long_answer_is_paged_and_exported_whole_with_text_as_text(node):
    job = node.take(radiograph(PatientID="00654321"))
    with audit.writing(node.store) as connection:
        for number in range(150):
            audit.record(connection, audit.Actor("=1+1"), f"look {number}", [job["id"]])
    client, actions = node.client(), [f"look {number}" for number in reversed(range(150))]
    first = client.get("/api/audit?patient=00654321")
    second = client.get(first.links["next"]["url"])
    assert [one["action"] for one in first.json() + second.json()] == actions and not second.links

    table = csv.DictReader(io.StringIO(client.get("/api/audit.csv?patient=00654321").content.decode("utf-8-sig")))
    assert [(one["user_name"], one["action"]) for one in table] == [("'=1+1", action) for action in actions]
    header, *rows = openpyxl.load_workbook(io.BytesIO(client.get("/api/audit.xlsx?patient=00654321").content)).active
    cells = {name.value: (cell.value, cell.data_type) for name, cell in zip(header, rows[0], strict=True)}
    assert len(rows) == 150 and cells["job_id"] == (job["id"], "n")
    assert (cells["patient_id"], cells["user_name"]) == (("00654321", "s"), ("=1+1", "s"))
    assert trail(node, user="admin")[0]["action"] == "exported the audit trail"


def test_pages_of_a_period_hold_each_line_once_although_the_clock_stepped_back(store):
    noon = datetime(2026, 3, 1, 12).timestamp()
    seconds = [-86400, 5, 5, 5, 1, 86400, 2, 9, -86400]
    with audit.writing(store) as connection:
        lines = [{"at": noon + one, "user_name": "ada", "action": "looked"} for one in seconds]
        connection.execute(access_schema.audit.insert(), lines)

    def pages(**search):
        day = audit.Search(first_day=date(2026, 3, 1), last_day=date(2026, 3, 1), **search)
        return [[line.id for line in page] for page in audit.pages(store, day, 2)]

    assert pages() == [[8, 4], [3, 2], [7, 5]]
    assert pages(user_name="ada") == [[8, 7], [5, 4], [3, 2]]


def test_commands_leave_lines_in_the_operators_name_and_purge_leaves_no_patient(pipeline):
    who = {"PatientID": "SEEN-BY-HAND", "PatientName": "Seen^ByHand", "AccessionNumber": "ACC-BY-HAND"}
    job = pipeline.take(radiograph(**who))["id"]

    def run(*arguments):
        done = cli(*arguments, "--data-dir", pipeline.store.folder, env={"LOGNAME": "liar", "SUDO_USER": "carol"})
        return done.returncode

    def lines(**search):
        return [line for page in audit.pages(pipeline.store, audit.Search(**search), 100) for line in page][::-1]

    commands = {
        ("list", "--json"): "saw it in a list",
        ("show", job): "opened it",
        ("export", "jobs.csv"): "exported it",
        ("resend", job): "resent its results",
        ("move", "PACS", "NEW"): "moved waiting results from PACS to NEW",
        ("retry", job): "retried it",
        ("retract", job): "retracted it",
        ("confirm", job): "confirmed that its withdrawn results are gone",
    }
    assert [run("jobs", *command) for command in commands] == [0] * len(commands)
    assert run("jobs", "confirm", job) == run("jobs", "export", "nowhere/jobs.csv") == 1
    assert [line.action for line in lines(patient_id="SEEN-BY-HAND")] == list(commands.values())

    assert run("purge", "--patient-id", "SEEN-BY-HAND", "--yes") == 0
    assert [line.action for line in lines(job_id=job)] == [*commands.values(), "purged a patient"]
    assert {(line.user_name, line.route) for line in lines()} == {(OPERATOR, "command line, by sudo from carol")}
    assert holders(pipeline.store.folder, *who.values()) == []


def test_purge_removes_a_patient_whom_only_the_trail_still_names(pipeline):
    store, job = pipeline.store, pipeline.take(radiograph(PatientID="ONLY-IN-THE-TRAIL"))["id"]
    auditing.record(store, "opened it", [job])
    retention.delete_records(store, 0)
    assert pipeline.jobs() == [] and holders(store.folder, "ONLY-IN-THE-TRAIL")
    purged = cli("purge", "--patient-id", "ONLY-IN-THE-TRAIL", "--yes", "--data-dir", store.folder)
    assert purged.returncode == 0 and holders(store.folder, "ONLY-IN-THE-TRAIL") == []
    assert [line.action for line in next(audit.pages(store, audit.Search(), 9))] == ["purged a patient", "opened it"]


def test_look_at_many_jobs_is_one_statement_and_is_not_repeated(pipeline, monkeypatch):
    store, statements = pipeline.store, []
    ids = [queue(store, f"1.2.{number}") for number in range(51)]
    request = SimpleNamespace(app=SimpleNamespace(state=SimpleNamespace(looks=looks.Looks())), client=None)
    context = Context(pipeline, accounts.User("1", "ada", "reader", True), request)
    event.listen(store.engine, "before_cursor_execute", lambda *call: statements.append(call[2].split()[0]))

    for shown in (ids[:50], ids[:50], ids[1:], [], []):
        context.saw("saw it in a list", *shown)
    assert statements.count("INSERT") == 3
    assert [line.job_id for line in next(audit.pages(store, audit.Search(), 100))] == [None, *reversed(ids)]
    monkeypatch.setattr(looks, "SAME_LOOK_SECONDS", 0)
    context.saw("saw it in a list", *ids[:50])
    assert statements.count("INSERT") == 4


def test_large_export_is_remembered_only_in_part_and_pushes_no_other_look_out():
    seen = looks.Looks()
    seen.note("list", [1, 2])
    for start in range(0, 20_000, 500):
        seen.note("export", list(range(start, start + 500)))
    assert seen.new("list", [1, 2, 3]) == [3] and len(seen.new("export", range(20_000))) >= 20_000 - looks.MOST_JOBS
