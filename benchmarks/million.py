"""The command line and the console with a million studies, 5,000 of them labelled.

uv run python -m benchmarks.million sqlite|postgresql [STUDIES]

The studies are copies of one, under different names. Only the newest 20,000 and the labelled ones hold its whole JSON.
Two models have scored the labelled ones, and a second reader has reviewed a tenth of them.
The audit trail has a line for each study, over a year. Twelve scanners have scores in every band of every week.
"""

import json
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import date, timedelta
from pathlib import Path

from benchmarks.rig import milliseconds
from dicom_node.store.database import Store
from inference.bundle import Bundle
from tests.support.images import as_bytes, chest, radiograph
from tests.support.node import NodeProcess
from tests.support.peers import Archive
from tests.support.postgres import Postgres
from tests.support.tools import cli

SYLLABLES = "banderfisgorhalkimlopmurnevposrautensolvikwenzamber"
PART = f"substr('{SYLLABLES}', 1 + 3 * (i / {{}} % 17), 3)"
TWO_DIGITS = "substr(CAST(101 + i / {} AS TEXT), 2)"
NAME = " || ".join(PART.format(step) for step in (3, 51, 867, 14739))
DAY = "(2020 + i / 150000) || " + " || ".join(TWO_DIGITS.format(one) for one in ("12500 % 12", "447 % 28"))
RESULT = "CASE WHEN {0} % 41 < 3 THEN 'positive' WHEN {0} % 41 < 8 THEN 'indeterminate' ELSE 'negative' END"
ANSWERS = dict.fromkeys(Bundle.open().description.learned, False)
COPIES = f"""
CREATE TEMPORARY TABLE n AS
WITH RECURSIVE r(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM r WHERE i < :all) SELECT i FROM r;
INSERT INTO patients SELECT i / 3 + 2, 'P' || (i / 3 + 10000000), '' FROM n WHERE i % 3 = 0 OR i = 2;
INSERT INTO studies (id, patient, public_id, study_uid, study_date, study_time, accession, patient_name, birth_date,
                     result, priority, scanner, search_text)
SELECT i, i / 3 + 2, 's' || i, '2.' || i, {DAY}, '', 'A' || i,
       {NAME}, '', {RESULT.format("i")}, 'routine', 'Room ' || (i % 12),
       {NAME} || ' p' || (i / 3 + 10000000) || ' a' || i FROM n;
INSERT INTO instances (id, study_id, sop_instance_uid) SELECT i, i, '1.' || i FROM n;
INSERT INTO analyses (id, instance_id, received_at, sender, accession, identity, findings, status, result, misfiled,
                      headline, impression, model_name, model_version, model_digest, model_runtime)
SELECT i, i, received_at, sender, 'A' || i, CASE WHEN :whole THEN identity END, CASE WHEN :whole THEN findings END,
       status, {RESULT.format("i")}, false, headline, impression, model_name, model_version, model_digest, model_runtime
FROM analyses, n WHERE id = 1;
INSERT INTO study_findings SELECT i, '', finding, {RESULT.format("(i + length(finding))")}, i % 41 / 41.0
FROM n CROSS JOIN study_findings WHERE study_id = 1;
INSERT INTO results (id, job_id, kind, study_uid, series_uid, sop_class_uid, sop_instance_uid, standing)
SELECT i + 1, i, 'report', i, i, i, i, 'current' FROM n;
INSERT INTO deliveries (id, result_id, destination, state, attempts, refusals, asks, maybe_stored, queued_at, due_at)
SELECT i + 1, i + 1, 'PACS', 'delivered', 1, 0, 0, true, 0, 0 FROM n;
INSERT INTO audit (at, user_name, user_id, action, job_id, patient)
SELECT :now - 30 * (:all - i), 'reader' || (i % 20), 'reader' || (i % 20), 'opened it', i, i / 3 + 2 FROM n;
INSERT INTO readings (instance_id, reading, images, origin, reader_id, reader, answers, at)
SELECT i, i, 1, 'review', 'reader', 'reader', '{json.dumps(ANSWERS)}', 0 FROM n WHERE :labelled;
INSERT INTO readings (instance_id, reading, images, origin, reader_id, reader, answers, at)
SELECT instance_id, reading || 'b', 1, origin, 'second', 'second', answers, 0
FROM readings WHERE instance_id % 2000 = 0;
INSERT INTO several_readers SELECT instance_id FROM readings WHERE reader_id = 'second';
INSERT INTO study_labels SELECT i, finding, CASE WHEN i % 7 = 0 THEN 'yes' ELSE 'no' END
FROM n CROSS JOIN study_findings WHERE study_id = 1 AND :labelled;
INSERT INTO study_findings SELECT f.study_id, a.model_digest, f.finding, f.result, f.probability
FROM study_findings f, analyses a WHERE a.id = 1 AND f.study_id IN (SELECT study_id FROM study_labels);
INSERT INTO study_findings SELECT study_id, 'candidate', finding, result, probability
FROM study_findings WHERE model > '';
INSERT INTO labelled_results (study_id, finding, model, label, study_date, scanner, result, probability)
SELECT s.id, l.finding, f.model, l.label, s.study_date, s.scanner,
       CASE WHEN f.model > '' THEN f.result END, CASE WHEN f.model > '' THEN f.probability END
FROM study_labels l JOIN studies s ON s.id = l.study_id JOIN study_findings f USING (study_id, finding);
INSERT INTO tallies SELECT 'Room ' || (n.i % 12), week - n.i / 12, finding, {RESULT.format("(17 - b.i)")}, b.i - 2, 15
FROM n, n AS b, tallies WHERE n.i < :all / 240 AND b.i < 18
"""
SEARCHES = [
    *("", "q=A777", "q=ban", "q=DERFISGOR", "q=00333", "q=nobody", "q=ban&result=positive&scanner=Room 3"),
    *("q=a", "q=ik", "q=zq", "q=ban zq"),
    *("result=positive", "result=not analyzed", "finding=lung_opacity", "scanner=Room 3", "before=5000-"),
    *("from=2021-03-01&to=2021-03-31", "to=2023-01-01&result=positive", f"from={date.today() + timedelta(days=1)}"),
    *("from=2020-01-01&before=5000-20200112", "to=2030-01-01&after=905000-20260112"),
    *("q=ban&from=2021-03-01&to=2021-03-31", "q=a&to=2021-12-31", "q=derfis&from=2020-01-01", "q=ban&label=yes"),
    *("q=ban&state=held", "from=2020-01-01&result=not analyzed", "scanner=removed&result=negative"),
    *("from=2021-03-01&to=2021-03-31&state=delivered", "q=p1000", "finding=lung_opacity&result=not analyzed"),
    *("label=any", "label=none", "finding=lung_opacity&label=yes&result=negative"),
    *(f"state={state}" for state in ("failed", "held", "undelivered", "delivered")),
]
PAGES = [*(f"/?{query}" for query in SEARCHES), "/api/studies?q=ban", "/studies/200", "/review", "/performance"]
PAGES += ["/performance?finding=lung_opacity&threshold=0.3", "/performance?from=2021-01-01"]
PAGES += ["/performance?other=candidate", "/performance?other=candidate&finding=lung_opacity&threshold=0.3"]
PAGES += ["/drift", "/status", "/model", "/account", "/audit", "/audit?patient=P10000777", "/audit?user=reader7"]
PAGES += [f"/audit?{end}={date.today() - timedelta(days)}" for end in ("from", "to") for days in (30, 300)]
PAGES += ["/audit?from=2020-01-01&before=5000", "/api/jobs", "/api/jobs?result=positive"]


def multiply(store: Store, count: int) -> None:
    values = {
        ":whole": f"i > {count - 20000} OR :labelled",
        ":labelled": "i % 200 = 0",
        ":all": count,
        ":now": time.time(),
    }
    script = COPIES
    for name, value in values.items():
        script = script.replace(name, str(value))
    with store.writing() as connection:
        if not store.is_shared:
            connection.exec_driver_sql("PRAGMA cache_size = -2000000")
        for statement in script.split(";"):
            connection.connection.cursor().execute(statement)
    if store.is_shared:
        with store.reading() as connection:
            connection.exec_driver_sql("VACUUM ANALYZE")


def measure(node: NodeProcess) -> None:
    print(f"start: {milliseconds(node.restart, 1):.0f} ms")
    print(f"--help: {milliseconds(lambda: cli('--help')):.0f} ms")
    print(f"jobs list --accession: {milliseconds(lambda: node.cli('jobs', 'list', '--accession', 'A777')):.0f} ms")
    client, image = node.client(), as_bytes(radiograph(chest(2800)))
    for path in PAGES:
        print(f"{path}: {milliseconds(lambda path=path: client.get(path).raise_for_status()):.0f} ms", flush=True)
    print(f"try an image: {milliseconds(lambda: client.post('/try', content=image).raise_for_status()):.0f} ms")


if __name__ == "__main__":
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        database = stack.enter_context(Postgres()).create() if sys.argv[1] == "postgresql" else None
        pacs = stack.enter_context(Archive(scratch / "pacs"))
        node = NodeProcess(scratch, "--pacs", pacs.address, database=database).start()
        stack.callback(node.kill)
        node.take(radiograph())
        node.kill()
        multiply(node.store, int(sys.argv[2]) if sys.argv[2:] else 1_000_000)
        measure(node)
