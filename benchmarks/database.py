"""What a study costs PostgreSQL: the node's own statements and commits, with no image and no model.

uv run python -m benchmarks.database
"""

import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil
from sqlalchemy import event

from dicom_node.analyze.task import Outcome, StoredResult
from dicom_node.results.identity import Identity
from dicom_node.results.instance import Reference, new_uid
from dicom_node.store import backfills, deliveries, jobs
from dicom_node.store.database import Store
from tests.support.images import as_read, radiograph
from tests.support.postgres import Postgres

STUDIES, EARLIER = 1000, 1000
SUMMARY = {"status": "analyzed", "findings": {"a": {"probability": 0.1, "result": "negative", "statement": "x" * 400}}}


def study(store: Store, identity: Identity) -> None:
    with store.writing(about=(uid := new_uid())) as connection:
        backfills.awaiting(connection, identity.study_uid)
        jobs.admit(connection, uid, "PACS", identity, "a.dcm", synced=True)
        store.dialect.announce(connection)
    made = [StoredResult(kind, Reference(uid, uid, uid, new_uid()), "b.dcm") for kind in ("capture", "report")]
    route = jobs.Route({"PACS": ["capture", "report"]})
    jobs.finish(store, jobs.claim(store, 60, False), Outcome(SUMMARY, identity, results=made), route)
    jobs.claim(store, 60, False)
    while deliveries.is_due(store, "PACS"):
        deliveries.delivered(store, deliveries.claim(store, "PACS", 60, False))


def server_seconds(store: Store) -> float:
    with store.reading() as connection:
        server = psutil.Process(connection.exec_driver_sql("SELECT pg_backend_pid()").scalar()).parent()
    return sum(sum(process.cpu_times()[:2]) for process in [server, *server.children()])


if __name__ == "__main__":
    with Postgres() as server, tempfile.TemporaryDirectory() as scratch:  # noqa: SIM117
        with closing(Store(Path(scratch), server.create(), create=True)) as store:
            identity, commits = Identity.of(as_read(radiograph())), []
            for _ in range(EARLIER):
                study(store, identity)
            event.listen(store.engine, "commit", commits.append)
            cpu, began = server_seconds(store), time.perf_counter()
            for _ in range(STUDIES):
                study(store, identity)
            wall, middle = time.perf_counter() - began, server_seconds(store)
            print(f"a study: {1000 * (middle - cpu) / STUDIES:.1f} ms of the server's CPU, ", end="")
            print(f"{len(commits) / STUDIES:.0f} commits, {1000 * wall / STUDIES:.1f} ms in all")
            for _ in range(STUDIES):
                jobs.claim(store, 60, False)
                deliveries.is_due(store, "PACS")
            print(f"a look that finds no work: {1000 * (server_seconds(store) - middle) / STUDIES:.2f} ms of its CPU")
