"""A worker process: it decodes, infers and writes results, so that one bad image can cost no more than this process."""

import gc
import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING

from dicom_node import logs
from dicom_node.analyze.task import Errand, Outcome, Setback, StoredResult, Task
from dicom_node.results.instance import Reference
from dicom_node.screen.reasons import Reason, Unscored
from dicom_node.store.spool import Spool
from inference.architectures import ModelError
from inference.bundle import Bundle
from inference.runtimes import RuntimeName

if TYPE_CHECKING:
    from inference.ensemble import Ensemble

MAX_CRASHES = 2


def work(pipe: Connection, bundle: Bundle, runtime: RuntimeName, spool: Path, device_uid: str) -> None:
    """Answer first with the runtime's name or a ModelError, then each task with an outcome or a setback."""
    for stop in (signal.SIGINT, signal.SIGTERM):  # they reach the whole process group; the main process decides
        signal.signal(stop, signal.SIG_IGN)
    threading.Thread(target=_die_with_the_node, daemon=True).start()
    logs.configure()
    try:
        model = load(bundle, runtime, device_uid)
    except ModelError as error:
        return pipe.send(error)
    from dicom_node.analyze.errands import run

    pipe.send(f"{model.runtime.name} {model.runtime.precision}")
    try:
        while True:
            task = pipe.recv()
            try:
                is_errand = isinstance(task, Errand)
                pipe.send(run(task, model) if is_errand else perform(task, model, Spool(spool), device_uid))
            except Exception as error:
                the_disks = isinstance(error, OSError) and not isinstance(error, FileNotFoundError)
                pipe.send(Setback(logs.describe(error), counts=not the_disks))
    except (EOFError, BrokenPipeError):
        return None


def load(bundle: Bundle, runtime: RuntimeName, device_uid: str) -> "Ensemble":
    """The model, past its self-test, with the code that builds results warmed up beside it."""
    with ThreadPoolExecutor(1) as background:
        tables = background.submit(_warm_up_highdicom, device_uid)
        from inference.ensemble import Ensemble

        model = Ensemble.load(bundle, runtime)
        tables.result()
    gc.collect()
    gc.freeze()  # a full collection through the standard's tables would stall a study
    return model


def _warm_up_highdicom(device_uid: str) -> None:
    """Its first object loads the standard's tables."""
    import numpy as np

    from dicom_node.results.capture import build_capture

    build_capture(np.zeros((8, 8, 3), np.uint8), Reference(*[device_uid] * 4), ())


def perform(task: Task, model: "Ensemble", spool: Spool, device_uid: str) -> Outcome:
    from dicom_node.analyze.analysis import look_at, score
    from dicom_node.results.pair import build_pair
    from dicom_node.results.picture import Overlay

    times = [time.perf_counter()]
    gave_up = Unscored(Reason.CRASHED, task.last_crash or "") if task.crashes >= MAX_CRASHES else None
    analysis = look_at(spool.path(task.file), model, gave_up)
    if (fingerprint := analysis.fingerprint()) == task.known_fingerprint:
        return Outcome(None)
    times.append(time.perf_counter())
    analysis = score(analysis, model)
    times.append(time.perf_counter())

    pair = build_pair(analysis, model, device_uid, task.replaces) if analysis.is_answered else {}
    files = zip(pair.items(), spool.save(*pair.values()), strict=True)
    stored = [StoredResult(kind, Reference.to(result), file) for (kind, result), file in files]
    times.append(time.perf_counter())
    return Outcome(
        analysis.summary(),
        analysis.identity,
        fingerprint,
        model=f"{model.bundle.title} ({model.bundle.digest[:16]}, {model.runtime.name} {model.runtime.precision})",
        overlay=overlay.as_json() if (overlay := Overlay.of(analysis.prediction)) else None,
        keep_pixels=not analysis.unscored or analysis.unscored.reason.answered,
        results=stored,
        seconds={
            stage: end - start
            for stage, (start, end) in zip(("render", "model", "results"), pairwise(times), strict=True)
        },
    )


def _die_with_the_node() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
