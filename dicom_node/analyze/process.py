"""A worker process, as the main process sees it."""

import multiprocessing
import threading
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from dicom_node.analyze import worker
from dicom_node.analyze.task import Errand, Setback, Task
from dicom_node.config.settings import Settings
from dicom_node.store.database import Store
from inference.architectures import ModelError
from inference.bundle import Bundle


class WorkerProcess:
    _pipe: Connection

    def __init__(self, store: Store, settings: Settings, bundle: Bundle) -> None:
        self._arguments = (bundle, settings.runtime, store.spool.folder, store.device_uid)
        self._limit = settings.limits.analysis_seconds
        self._process: BaseProcess | None = None
        self.runtime: str | None = None
        """The worker's runtime, while it is ready."""

    @property
    def is_ready(self) -> bool:
        return bool(self.runtime and self._process and self._process.is_alive())

    def spawn(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        process = context.Process(target=worker.work, args=(theirs, *self._arguments), name="worker")
        process.start()
        self._process = process
        theirs.close()

    def wait_until_ready(self) -> None:
        assert self._process
        try:
            answer = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            answer = ModelError(f"The worker stopped while loading the model (exit status {self._process.exitcode}).")
        if isinstance(answer, ModelError):
            raise answer
        self.runtime = answer

    def restart(self) -> None:
        self.kill()
        self.spawn()
        self.wait_until_ready()

    def kill(self) -> None:
        self.runtime = None
        if self._process:
            self._process.kill()
            self._process.join()

    def exchange(self, task: Task | Errand, stopping: threading.Event) -> Any:
        """The worker's answer, or a setback if it gave none."""
        try:
            self._pipe.send(task)
            if self._pipe.poll(self._limit):
                return self._pipe.recv()
            cause = f"the worker took more than {self._limit:g} s"
        except (EOFError, OSError):
            cause = "the worker crashed"
        self.kill()
        # If the whole node is being killed, this process goes too within the pause, and the image is not blamed.
        return Setback(cause, counts=not stopping.wait(0.25))
