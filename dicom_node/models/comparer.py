"""A candidate model in shadow: it scores kept images in a worker of its own, while no job waits. Nothing is sent."""

import logging
from collections.abc import Iterator
from typing import Any

from dicom_node import UserError
from dicom_node.analyze.process import WorkerProcess
from dicom_node.analyze.site import site_thresholds
from dicom_node.analyze.task import PreviewRequest
from dicom_node.config.settings import Settings
from dicom_node.domain.analysis import AnalysisRecord
from dicom_node.domain.reasons import Reason, Unscored
from dicom_node.domain.task import WorkerFailure
from dicom_node.service import Service
from dicom_node.store import Connection, candidates, work
from dicom_node.store.database import Store
from inference.architectures import ModelError
from inference.bundle import Bundle
from inference.runtimes import make_ready

log = logging.getLogger(__name__)


class Comparer(Service):
    def __init__(self, store: Store, settings: Settings, candidate: Bundle) -> None:
        super().__init__("candidate")
        self._store, self._settings, self._candidate = store, settings, candidate
        self._worker = WorkerProcess(store, settings, candidate)
        self._after = 0

    def step(self) -> bool:
        try:
            if not self._worker.is_ready:
                site_thresholds(self._candidate.description, self._settings.findings)
                make_ready(self._candidate, self._settings.runtime)
                self._worker.revive()
        except (ModelError, UserError) as error:
            log.error("the candidate is not compared: %s", error)
            self.stop()
            return False
        with self._store.reading() as connection:
            if work.length(connection):
                return False
        digest = self._candidate.short_digest
        self._after, job = candidates.claim(self._store, digest, self._after)
        if job and job.file:
            answer = self._worker.exchange(0, PreviewRequest(self._store.spool.path(job.file), "score"), self.stopping)
            if not isinstance(answer, WorkerFailure):
                candidates.write(self._store, job, digest, answer.record)
            elif answer.counts:
                candidates.write(self._store, job, digest, AnalysisRecord(Unscored(Reason.CRASHED, answer.cause)))
        return job is not None

    def close(self) -> None:
        self._worker.kill()


def compared(connection: Connection, digest: str) -> Iterator[dict[str, Any]]:
    """Two models agree if both give no score, or both give the same result for each finding that they share.

    If both give a score and they share no finding, `agree` is None.
    """
    for job, summary in candidates.results(connection, digest):
        ours, theirs = {name: one.as_json() for name, one in job.findings.items()}, summary.get("findings") or {}
        shared = ours.keys() & theirs.keys()
        same = all(ours[name]["result"] == theirs[name]["result"] for name in shared) and bool(ours) == bool(theirs)
        yield {
            "id": job.id,
            "accession": job.accession,
            "agree": None if ours and theirs and not shared else same,
            "served": {"status": job.status, "reason": job.reason, "findings": ours, "model": str(job.model)},
            "candidate": {"status": summary["status"], "reason": summary["reason"], "findings": theirs},
        }
