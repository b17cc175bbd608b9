"""Feeds one worker process with jobs, commits what it gives, and replaces it when it crashes or hangs."""

import logging
import multiprocessing
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from dicom_node import UserError, metrics
from dicom_node.analyze import worker
from dicom_node.analyze.task import MAX_CRASHES, Answer, Errand, Outcome, Setback, Task
from dicom_node.config.settings import Settings
from dicom_node.deliver.routing import route
from dicom_node.screen.reasons import Reason, Unscored
from dicom_node.service import Service
from dicom_node.store import jobs
from dicom_node.store.database import Store
from inference.architectures import ModelError
from inference.bundle import Bundle

log = logging.getLogger(__name__)


class Supervisor(Service):
    def __init__(self, store: Store, settings: Settings, bundle: Bundle, wake_couriers: Callable[[], None]) -> None:
        super().__init__("worker")
        self._store, self._settings, self._bundle, self._wake_couriers = store, settings, bundle, wake_couriers
        self.runtime: str | None = None
        """The worker's runtime, while it is ready."""
        self._uncommitted: tuple[Task, Outcome | Setback] | None = None
        self._errands: deque[tuple[Errand, Future[Answer | Setback]]] = deque()
        self._process, self._pipe = self._spawn()

    def ask(self, errand: Errand) -> Answer:
        """From any thread. Errands and jobs take turns, so that neither waits for a backlog of the other."""
        future: Future[Answer | Setback] = Future()
        self._errands.append((errand, future))
        self.wake()
        try:
            answer = future.result(3 * self._settings.limits.analysis_seconds)
        except TimeoutError:
            future.cancel()
            answer = Setback("the worker is busy", counts=False)
        if isinstance(answer, Setback):
            raise UserError(f"The image could not be opened: {answer.cause}.")
        return answer

    def wait_until_ready(self) -> None:
        try:
            answer = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            answer = ModelError(f"The worker stopped while loading the model (exit status {self._process.exitcode}).")
        if isinstance(answer, ModelError):
            raise answer
        self.runtime = answer

    def step(self) -> bool:
        if self._uncommitted:  # the database may have been full the first time
            self._commit(*self._uncommitted)
            self._uncommitted = None
        if not (self.runtime and self._process.is_alive()):
            self.kill_worker()
            self._pipe.close()
            self._process, self._pipe = self._spawn()
            self.wait_until_ready()
        if self._errands:
            errand, future = self._errands.popleft()
            if future.set_running_or_notify_cancel():
                future.set_result(self._exchange(errand))
            if not self.runtime:
                return True
        if task := jobs.claim(self._store, self._settings.limits.analysis_seconds + 30, self._settings.shadow):
            self._uncommitted = task, self._perform(task)
        return task is not None or bool(self._errands)

    def finish(self) -> None:
        if self._uncommitted:
            self._commit(*self._uncommitted)

    def kill_worker(self) -> None:
        self.runtime = None
        self._process.kill()
        self._process.join()

    def _spawn(self) -> tuple[BaseProcess, Connection]:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        arguments = (theirs, self._bundle, self._settings.runtime, self._store.spool.folder, self._store.device_uid)
        process = context.Process(target=worker.work, args=arguments, name="worker")
        process.start()
        theirs.close()
        return process, ours

    def _perform(self, task: Task) -> Outcome | Setback:
        if task.crashes > MAX_CRASHES:  # even its header stops a worker
            return Outcome(jobs.unscored_columns(Unscored(Reason.CRASHED, task.last_crash or "")))
        outcome: Outcome | Setback = self._exchange(task)
        return outcome

    def _exchange(self, task: Task | Errand) -> Any:
        limit = self._settings.limits.analysis_seconds
        try:
            self._pipe.send(task)
            if self._pipe.poll(limit):
                return self._pipe.recv()
            cause = f"the worker took more than {limit:g} s"
        except (EOFError, OSError):
            cause = "the worker crashed"
        self.kill_worker()
        # If the whole node is being killed, this process goes too within the pause, and the image is not blamed.
        return Setback(cause, counts=not self.stopping.wait(0.25))

    def _commit(self, task: Task, outcome: Outcome | Setback) -> None:
        if isinstance(outcome, Setback):
            # The pause lets the images behind it go first.
            jobs.release(self._store, task, pause=5, crash=outcome.cause if outcome.counts else None)
            log.error("job %d: %s; it goes back in the queue", task.job_id, outcome.cause)
        elif jobs.finish(self._store, task, outcome, route(self._settings, outcome)):
            self._wake_couriers()
            summary = outcome.summary or {"status": "dropped", "reason": "a duplicate", "reason_code": "duplicate"}
            metrics.objects.labels(summary["status"], summary["reason_code"] or "").inc()
            for stage, seconds in outcome.seconds.items():
                metrics.stage_seconds.labels(stage).observe(seconds)
            log.info("job %d: %s", task.job_id, ": ".join(filter(None, (summary["status"], summary["reason"]))))
