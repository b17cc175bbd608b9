"""A worker process: it decodes, infers and writes results, so that one bad image can cost no more than this process."""

import contextlib
import multiprocessing
import os
import signal
import threading
from multiprocessing.connection import Connection
from pathlib import Path

from dicom_node import logs
from dicom_node.analyze.task import Setback
from dicom_node.store.spool import Spool
from inference.architectures import ModelError
from inference.bundle import Bundle
from inference.runtimes import RuntimeName

IDLE_SECONDS = 0.03  # long enough for the last results to be delivered


def work(pipe: Connection, bundle: Bundle, runtime: RuntimeName, spool: Path, device_uid: str) -> None:
    """Answer first with the runtime's name or a ModelError, then each task with an outcome or a setback."""
    for stop in (signal.SIGINT, signal.SIGTERM):  # they reach the whole process group; the main process decides
        signal.signal(stop, signal.SIG_IGN)
    threading.Thread(target=_die_with_the_node, daemon=True).start()
    logs.configure()
    from dicom_node.analyze.analyst import Analyst  # the main process imports this module, and needs none of that

    try:
        analyst = Analyst(bundle, runtime, Spool(spool), device_uid)
    except ModelError as error:
        return pipe.send(error)
    with contextlib.suppress(EOFError, BrokenPipeError):
        pipe.send(analyst.runtime)
        while True:
            while not pipe.poll(IDLE_SECONDS) and analyst.rehearsal.step():
                pass
            task = pipe.recv()
            try:
                pipe.send(analyst.do(task))
            except Exception as error:
                the_disks = isinstance(error, OSError) and not isinstance(error, FileNotFoundError)
                pipe.send(Setback(logs.describe(error), counts=not the_disks))
    return None


def _die_with_the_node() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
