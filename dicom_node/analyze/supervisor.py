"""Feeds one slot of a worker with jobs, commits what it gives, and replaces the worker when it crashes or hangs."""

import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

from dicom_node import UserError, metrics
from dicom_node.analyze.process import WorkerProcess
from dicom_node.analyze.task import Preview, PreviewRequest
from dicom_node.config.settings import Settings
from dicom_node.domain.analysis import AnalysisRecord
from dicom_node.domain.reasons import Reason, Unscored
from dicom_node.domain.task import MAX_CRASHES, Duplicate, Outcome, Task, WorkerFailure
from dicom_node.service import Service
from dicom_node.store.database import Store
from dicom_node.workflow import jobs

log = logging.getLogger(__name__)
# A backfill is another process, which cannot wake this one on SQLite. After each of its images, more are expected.
BACKFILL_POLL, BACKFILL_LULL = 0.03, 1  # seconds


class Supervisor(Service):
    def __init__(
        self, store: Store, settings: Settings, worker: WorkerProcess, slot: int, wake_deliveries: Callable[[], None]
    ) -> None:
        super().__init__("worker")
        self._store, self._settings, self._wake_deliveries = store, settings, wake_deliveries
        self._worker, self._slot = worker, slot
        self._uncommitted: tuple[Task, Outcome | Duplicate | WorkerFailure] | None = None
        self._previews: deque[tuple[PreviewRequest, Future[Preview | WorkerFailure]]] = deque()
        self._backfill_until = 0.0

    def ask(self, request: PreviewRequest) -> Preview:
        """From any thread. Previews and jobs take turns, so that neither waits for a backlog of the other."""
        future: Future[Preview | WorkerFailure] = Future()
        self._previews.append((request, future))
        self.wake()
        try:
            answer = future.result(3 * self._settings.limits.analysis_seconds)
        except TimeoutError:
            future.cancel()
            answer = WorkerFailure("the worker is busy", counts=False)
        if isinstance(answer, WorkerFailure):
            raise UserError(f"The image could not be opened: {answer.cause}.")
        return answer

    def step(self) -> bool:
        if self._uncommitted:  # the database may have been full the first time
            self._commit(*self._uncommitted)
            self._uncommitted = None
        self._worker.revive()
        if self._previews:
            request, future = self._previews.popleft()
            if future.set_running_or_notify_cancel():
                future.set_result(self._worker.exchange(self._slot, request, self.stopping))
            if not self._worker.is_ready:
                return True
        # It may have to wait for each other slot's task. A backfill gets one slot, so that a live image finds one free.
        lease = self._worker.slots * self._settings.limits.analysis_seconds + 30
        if task := jobs.claim(self._store, lease, self._worker.model_digest, backfill=self._slot == 0):
            self._uncommitted = task, self._perform(task)
            if task.job.backfill:
                self._backfill_until = time.monotonic() + BACKFILL_LULL
        self.rest = BACKFILL_POLL if time.monotonic() < self._backfill_until else Service.rest
        return task is not None or bool(self._previews)

    def finish(self) -> None:
        if self._uncommitted:
            self._commit(*self._uncommitted)

    def _perform(self, task: Task) -> Outcome | Duplicate | WorkerFailure:
        if task.crashes > MAX_CRASHES:  # even its header stops a worker
            return Outcome(AnalysisRecord(Unscored(Reason.CRASHED, task.last_crash or "")))
        outcome: Outcome | Duplicate | WorkerFailure = self._worker.exchange(self._slot, task, self.stopping)
        return outcome

    def _commit(self, task: Task, outcome: Outcome | Duplicate | WorkerFailure) -> None:
        if isinstance(outcome, WorkerFailure):
            jobs.release(self._store, task, outcome)
            log.error("job %d: %s; it goes back in the queue", task.job.id, outcome.cause)
        elif jobs.finish(self._store, self._settings, task, outcome):
            self._wake_deliveries()
            _report(task.job.id, outcome)
            self._store.spool.uncache(task.job.file)


def _report(job_id: int, outcome: Outcome | Duplicate) -> None:
    if isinstance(outcome, Duplicate):
        metrics.objects.labels("dropped", "duplicate").inc()
        return log.info("job %d: dropped: a duplicate", job_id)
    status, unscored = outcome.record.status, outcome.record.unscored
    metrics.objects.labels(status, unscored.reason.code if unscored else "").inc()
    for stage, seconds in outcome.seconds.items():
        metrics.stage_seconds.labels(stage).observe(seconds)
    return log.info("job %d: %s", job_id, f"{status}: {unscored}" if unscored else status)
