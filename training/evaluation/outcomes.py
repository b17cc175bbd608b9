"""What the model said of each case, and the file that lists it."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from inference.fusion import Score
from inference.prediction import smooth
from inference.preprocessing import Region
from training.data.manifest import Case, as_cell


@dataclass(slots=True)
class Outcome:
    case: Case
    group: int
    """Cases of one patient, or with one picture, are resampled together."""
    fold: int | None = None
    unscored: str | None = None
    scores: dict[str, Score] = field(default_factory=dict)
    peak: tuple[float, float] | None = None
    """Of the first finding's map, in fractions of the image, whatever the result."""
    measures: dict[str, float] = field(default_factory=dict)


def peak_of(heat: np.ndarray | None, region: Region) -> tuple[float, float] | None:
    if heat is None:
        return None
    shown = smooth(heat[..., 0])
    down, across = (np.array(np.unravel_index(shown.argmax(), shown.shape)) + 0.5) / shown.shape
    return region.left + across * (region.right - region.left), region.top + down * (region.bottom - region.top)


def write_predictions(
    path: Path, outcomes: Sequence[Outcome], findings: Sequence[str], measures: Sequence[str]
) -> None:
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        table = csv.writer(file)
        per_finding = [f"{name}{suffix}" for name in findings for suffix in ("", "_probability", "_result")]
        table.writerow(
            ["manifest", "path", "fold", "unscored", *per_finding, *(f"{name}_predicted" for name in measures)]
        )
        for outcome in outcomes:
            case = outcome.case
            row: list[object] = [as_cell(case.manifest.name), as_cell(case.name)]
            row += [None if outcome.fold is None else outcome.fold + 1, outcome.unscored]
            for name in findings:
                score = outcome.scores.get(name)
                row += [case.label(name), score and round(score.probability, 5), score and score.result]
            table.writerow(
                row + [round(outcome.measures[name], 2) if name in outcome.measures else None for name in measures]
            )
