"""What the network's outputs mean for one image."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from inference.bundle import Description, MeasureText, Result
from inference.fusion import Score, decide
from inference.gate import Outputs
from inference.pose import Pose
from inference.preprocessing import Region


@dataclass(frozen=True)
class Prediction:
    scores: dict[str, Score]
    measures: dict[MeasureText, float]
    """Those whose finding is positive."""
    heat: np.ndarray | None
    """A grid of cells over `region`. None unless a finding is positive."""
    region: Region
    pose: Pose
    """How the source lay. `region` refers to the picture put right."""
    outputs: Outputs

    @classmethod
    def from_outputs(cls, description: Description, outputs: Outputs, region: Region, pose: Pose) -> Self:
        learned = description.learned
        scores = decide(description.findings, dict(zip(learned, outputs["logits"].T, strict=True)))
        positive = [name for name in learned if scores[name].result is Result.POSITIVE]
        measures = {
            measure: float(outputs["measures"][index].clip(0, measure.maximum))
            for index, measure in enumerate(description.measures)
            if measure.finding in positive
        }
        heat = None
        if positive and "heat" in outputs:
            heat = outputs["heat"][..., [learned.index(name) for name in positive]].max(axis=-1)
        return cls(scores, measures, heat, region, pose, outputs)


def smooth(cells: np.ndarray) -> np.ndarray:
    """The map as it is shown, with its peak at 1."""
    heat = cv2.resize(np.ascontiguousarray(cells, np.float32), None, fx=8, fy=8, interpolation=cv2.INTER_CUBIC)
    heat = cv2.GaussianBlur(heat, (0, 0), 4).clip(0)
    return heat / max(float(heat.max()), 1e-9)
