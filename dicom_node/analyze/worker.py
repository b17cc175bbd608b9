"""A worker process: it decodes, infers and writes results, so that one bad image can cost no more than this process."""

import contextlib
import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING

from dicom_node import logs
from dicom_node.config.settings import Settings
from dicom_node.domain.task import WorkerFailure
from dicom_node.store.spool import Spool
from inference.architectures import ModelError
from inference.bundle import Bundle

if TYPE_CHECKING:
    from dicom_node.analyze.processor import JobProcessor

REUSED_BYTES = 31 * 2**20


def work(pipes: Sequence[Connection], bundle: Bundle, settings: Settings, spool: Path, device_uid: str) -> None:
    """Preview first with the runtime's name or a ModelError, then each task with an outcome or a failure."""
    for stop in (signal.SIGINT, signal.SIGTERM):  # they reach the whole process group; the main process decides
        signal.signal(stop, signal.SIG_IGN)
    threading.Thread(target=_die_with_the_node, daemon=True).start()
    logs.configure()
    sys.setswitchinterval(0.001)  # a core idles for as long as its slot waits for the interpreter
    # The main process imports this module, and needs neither of these.
    from dicom_node.analyze.processor import JobProcessor
    from inference.ensemble import Ensemble

    try:
        model = Ensemble.load(bundle, settings.runtime, range(1, len(pipes) + 1))
    except ModelError as error:
        return pipes[0].send(error)
    processor = JobProcessor(model, settings, Spool(spool), device_uid)
    bytes(REUSED_BYTES)  # once it has freed so large a block, glibc reuses smaller ones: see mallopt(3)
    gc.collect()
    gc.freeze()  # a full collection through the standard's tables would stall a study
    with contextlib.suppress(BrokenPipeError):
        pipes[0].send(model.runs_on)
    for pipe in pipes[1:]:
        threading.Thread(target=_serve, args=(pipe, processor), daemon=True).start()
    return _serve(pipes[0], processor)


def _serve(pipe: Connection, processor: "JobProcessor") -> None:
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            task = pipe.recv()
            try:
                pipe.send(processor.do(task))
            except Exception as error:
                the_disks = isinstance(error, OSError) and not isinstance(error, FileNotFoundError)
                pipe.send(WorkerFailure(logs.describe(error), counts=not the_disks))


def _die_with_the_node() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
