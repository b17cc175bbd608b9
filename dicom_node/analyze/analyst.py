"""What a worker does with a task: from the spooled image to its results in the spool."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from dicom_node.analyze import errands
from dicom_node.analyze.analysis import look_at, score
from dicom_node.analyze.rehearsal import Rehearsal
from dicom_node.analyze.task import MAX_CRASHES, Answer, Errand, Outcome, StoredResult, Task
from dicom_node.results.capture import build_capture
from dicom_node.results.instance import Reference
from dicom_node.results.pair import build_pair
from dicom_node.results.picture import Overlay
from dicom_node.screen.reasons import Reason, Status, Unscored
from dicom_node.store.spool import Spool
from inference.bundle import Bundle
from inference.ensemble import Ensemble
from inference.runtimes import RuntimeName

STAGES = ("render", "model", "results")


class Analyst:
    def __init__(self, bundle: Bundle, runtime: RuntimeName, spool: Spool, device_uid: str) -> None:
        self._spool, self._device_uid, self._beside = spool, device_uid, ThreadPoolExecutor(1)
        # highdicom's first object loads the standard's tables.
        tables = self._beside.submit(build_capture, np.zeros((8, 8, 3), np.uint8), Reference(*[device_uid] * 4), ())
        self._model = Ensemble.load(bundle, runtime)
        tables.result()
        self.runtime = self._model.runs_on
        self.rehearsal = Rehearsal(self._model, device_uid)
        gc.collect()
        gc.freeze()  # a full collection through those tables would stall a study

    def do(self, task: Task | Errand) -> Outcome | Answer:
        return errands.run(task, self._model) if isinstance(task, Errand) else self._perform(task)

    def _perform(self, task: Task) -> Outcome:
        model, times = self._model, [time.perf_counter()]
        gave_up = Unscored(Reason.CRASHED, task.last_crash or "") if task.crashes >= MAX_CRASHES else None
        analysis = look_at(self._spool.path(task.file), model, gave_up)
        fingerprint = self._beside.submit(analysis.fingerprint)
        if task.known_fingerprint and fingerprint.result() == task.known_fingerprint:
            return Outcome(None)
        times.append(time.perf_counter())
        analysis = score(analysis, model)
        times.append(time.perf_counter())

        wanted = analysis.is_answered and task.backfill in (None, "send")
        pair = build_pair(analysis, model, self._device_uid, task.replaces) if wanted else {}
        files = zip(pair.items(), self._spool.save(*pair.values()), strict=True)
        times.append(time.perf_counter())
        self.rehearsal.after(analysis)
        keep = not analysis.unscored or analysis.unscored.reason.answered
        return Outcome(
            analysis.summary(),
            analysis.identity,
            fingerprint.result(),
            model=model.title,
            overlay=overlay.as_json() if (overlay := Overlay.of(analysis.prediction)) else None,
            keep_pixels=keep and (task.backfill != "table" or analysis.status is Status.FAILED),
            results=[StoredResult(kind, Reference.to(result), file) for (kind, result), file in files],
            seconds={stage: end - start for stage, (start, end) in zip(STAGES, pairwise(times), strict=True)},
        )
