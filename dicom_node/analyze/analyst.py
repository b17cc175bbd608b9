"""What a worker does with a task: from the spooled image to its results in the spool."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from itertools import chain, pairwise

from dicom_node.analyze import errands
from dicom_node.analyze.analysis import Analysis, score, screen, with_pixels
from dicom_node.analyze.rehearsal import Rehearsal
from dicom_node.analyze.task import MAX_CRASHES, Answer, Errand, Outcome, StoredResult, Task, gets_results
from dicom_node.results.capture import capture_form
from dicom_node.results.instance import Maker
from dicom_node.results.pair import Pair
from dicom_node.results.picture import Overlay
from dicom_node.screen.reasons import Reason, Status, Unscored
from dicom_node.store.spool import Batch, Spool
from inference.bundle import Bundle
from inference.ensemble import Ensemble
from inference.runtimes import RuntimeName

STAGES = ("render", "model", "results")


class Analyst:
    def __init__(self, bundle: Bundle, runtime: RuntimeName, spool: Spool, device_uid: str, lanes: int) -> None:
        self._spool, self._device_uid, self._beside = spool, device_uid, ThreadPoolExecutor(lanes)
        # highdicom's first object loads the standard's tables.
        tables = self._beside.submit(capture_form, Maker(device_uid))
        self._model = Ensemble.load(bundle, runtime, range(1, lanes + 1))
        tables.result()
        self.runtime = self._model.runs_on
        self._rehearsal = Rehearsal(self._model, device_uid)
        self._in_hand: set[int] = set()
        gc.collect()
        gc.freeze()  # a full collection through those tables would stall a study

    def do(self, task: Task | Errand) -> Outcome | Answer:
        self._in_hand.add(id(task))
        try:
            return errands.run(task, self._model) if isinstance(task, Errand) else self._perform(task)
        finally:
            self._in_hand.remove(id(task))

    def rehearse(self) -> bool:
        """Says whether there was time for it, and anything to do."""
        return not self._in_hand and self._rehearsal.step()

    def _perform(self, task: Task) -> Outcome:
        model, times = self._model, [time.perf_counter()]
        analysis = screen(path := self._spool.path(task.file), model)
        if task.crashes >= MAX_CRASHES and not analysis.unscored:  # its pixels are left alone
            analysis = replace(analysis, unscored=Unscored(Reason.CRASHED, task.last_crash or ""))
        analysis = with_pixels(analysis, path)
        fingerprint = cache(analysis.fingerprint)
        if task.known_fingerprint and task.known_fingerprint in chain([fingerprint()], analysis.aliases(path)):
            return Outcome(None)
        times.append(time.perf_counter())
        with self._spool.saving() as batch:
            begun = self._beside.submit(self._begin_pair, task, analysis, batch)
            try:
                analysis = score(analysis, model)
            finally:
                pair = begun.result()
            times.append(time.perf_counter())
            hashed = self._beside.submit(fingerprint)  # only now is a core free
            made = pair.finished(analysis) if pair and analysis.is_answered else ()
            results = [StoredResult(kind, one.reference, batch.save(kind, one.pieces)) for kind, one in made]
            outcome = self._outcome(task, analysis, hashed.result(), results)
        times.append(time.perf_counter())
        self._rehearsal.after(analysis)
        seconds = {stage: end - start for stage, (start, end) in zip(STAGES, pairwise(times), strict=True)}
        return replace(outcome, seconds=seconds)

    def _begin_pair(self, task: Task, analysis: Analysis, batch: Batch) -> Pair | None:
        """Most of a capture is known before its score, and reaches the disk while the networks run."""
        if not (analysis.is_answered and gets_results(task.backfill)):
            return None
        pair = Pair(analysis, self._model, self._device_uid, task.replaces)
        batch.drafts["capture"].fill(pair.sketch())
        return pair

    def _outcome(self, task: Task, analysis: Analysis, fingerprint: str, results: list[StoredResult]) -> Outcome:
        keep = not analysis.unscored or analysis.unscored.reason.answered
        return Outcome(
            analysis.summary(),
            analysis.identity,
            fingerprint,
            model=self._model.title,
            overlay=overlay.as_json() if (overlay := Overlay.of(analysis.prediction)) else None,
            keep_pixels=keep and (task.backfill != "table" or analysis.status is Status.FAILED),
            results=results,
        )
