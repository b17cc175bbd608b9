"""The first report and capture of each shape are slow to make, so a worker makes them while it has nothing to do."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dicom_node.analyze.analysis import Analysis
from dicom_node.results.pair import make_pair
from inference.ensemble import Ensemble
from inference.prediction import Prediction


class Rehearsal:
    def __init__(self, model: Ensemble, device_uid: str) -> None:
        self._model, self._device_uid = model, device_uid
        self._seen: set[object] = set()
        self._pending: deque[Iterator[object]] = deque(maxlen=1)

    def after(self, analysis: Analysis) -> None:
        """Plan the other results that an image with the same notes could get."""
        if analysis.prediction and analysis.identity and analysis.is_answered and len(self._seen) < 16:
            kind = tuple(analysis.notes)
            if kind not in self._seen:
                self._seen.add(kind)
                self._pending.append(self._others(analysis, analysis.prediction))

    def step(self) -> bool:
        """Says whether there was anything to do."""
        try:
            plan = self._pending.pop()  # so that no other lane runs it meanwhile
            next(plan)
        except (IndexError, StopIteration):
            return False
        self._pending.append(plan)
        return True

    def _others(self, analysis: Analysis, real: Prediction) -> Iterator[object]:
        shapes = set()
        for logit in np.arange(-6, 6, 0.25):
            outputs = real.outputs | {"logits": np.full_like(real.outputs["logits"], logit)}
            other = Prediction.from_outputs(self._model.description, outputs, real.region, real.pose)
            if (shape := tuple(score.statement for score in other.scores.values())) not in shapes:
                shapes.add(shape)
                yield make_pair(replace(analysis, prediction=other), self._model, self._device_uid)
