"""The story of one image, from its file to a prediction or the reason why there is none."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from dicom_node.results.identity import Identity
from dicom_node.screen.header import Screening
from dicom_node.screen.reading import read_header
from dicom_node.screen.reasons import Reason, Status, Unscored
from inference.ensemble import Ensemble
from inference.gate import Refusal
from inference.pose import UPRIGHT
from inference.prediction import Prediction
from inference.radiograph import Radiograph, Unreadable
from inference.reading.dicom_file import is_dicom, read_dataset
from inference.reading.picture import NotAnImage, read_picture
from inference.reading.rendering import other_renderings, render

REFUSALS = {
    Refusal.LATERAL: Reason.LOOKS_LATERAL,
    Refusal.OTHER: Reason.LOOKS_OTHER,
    Refusal.TOO_SMALL: Reason.TOO_SMALL,
}


@dataclass(frozen=True)
class Analysis:
    identity: Identity | None = None
    """None for a picture, or for an object too damaged to tell."""
    screening: Screening = Screening(None)  # noqa: RUF009 (frozen)
    radiograph: Radiograph | None = None
    unscored: Unscored | None = None
    prediction: Prediction | None = None

    @property
    def status(self) -> Status:
        return self.unscored.reason.status if self.unscored else Status.ANALYZED

    @property
    def is_answered(self) -> bool:
        """Whether it gets a report and a capture."""
        if not (self.identity and self.identity.study_uid and self.identity.sop_instance_uid):
            return False
        return self.unscored is None or (self.unscored.reason.answered and self.screening.calls_it_frontal_chest)

    @property
    def notes(self) -> list[str]:
        if not self.prediction:
            return []
        notes = ["Age unknown; the model is for adults."] if self.screening.age is None else []
        if self.identity and not self.is_answered:
            notes.append("It lacks a study or instance UID, so no result can be filed with it.")
        if self.prediction.pose != UPRIGHT:
            notes.append(f"The image was {self.prediction.pose}, and was put right. Check its side marker.")
        return notes

    def fingerprint(self) -> str:
        """The same for the same picture of the same patient."""
        who = self.identity and [self.identity.encoded, self.identity.plain, self.identity.series_uid]
        digest = hashlib.sha256(json.dumps([who, repr(self.screening), str(self.unscored)]).encode())
        if self.radiograph:
            digest.update(np.ascontiguousarray(self.radiograph.pixels).data)
        return digest.hexdigest()

    def aliases(self, path: Path) -> Iterator[str]:
        """The fingerprints that it would have had in other lossless syntaxes. They are slow to make."""
        for radiograph in other_renderings(read_dataset(path)) if self.radiograph and self.identity else ():
            yield replace(self, radiograph=radiograph).fingerprint()

    def summary(self) -> dict[str, Any]:
        """As it is printed and stored."""
        scores = self.prediction.scores if self.prediction else {}
        findings: dict[str, Any] = {
            name: {
                "probability": round(score.probability, 4),
                "result": str(score.result),
                "statement": " ".join(filter(None, (score.statement, score.finding.wording.caveat))),
                "members": [round(member, 4) for member in score.members],
            }
            for name, score in scores.items()
        }
        for measure, value in self.prediction.measures.items() if self.prediction else ():
            findings[measure.finding][measure.name] = round(value, 1)
        return {
            "status": str(self.status),
            "reason": self.unscored and str(self.unscored),
            "reason_code": self.unscored and self.unscored.reason.code,
            "findings": findings,
            "notes": self.notes,
        }


def analyze(path: Path, model: Ensemble) -> Analysis:
    return score(with_pixels(screen(path, model), path), model)


def screen(path: Path, model: Ensemble) -> Analysis:
    """All that the header says."""
    try:
        if not is_dicom(path):
            return Analysis()
        _, identity, screening = read_header(path)
    except Unreadable as cause:
        return Analysis(unscored=Unscored(Reason.UNREADABLE, str(cause)))
    return Analysis(identity, screening, unscored=screening.excluded or _outside_population(screening, model))


def with_pixels(analysis: Analysis, path: Path) -> Analysis:
    if analysis.unscored:
        return analysis
    try:
        return replace(analysis, radiograph=render(read_dataset(path)) if analysis.identity else read_picture(path))
    except NotAnImage:
        return Analysis(unscored=Unscored(Reason.NOT_AN_IMAGE))
    except Unreadable as cause:
        return replace(analysis, unscored=Unscored(Reason.UNREADABLE, str(cause)))


def score(analysis: Analysis, model: Ensemble) -> Analysis:
    if not analysis.radiograph:
        return analysis
    prediction = model.predict(analysis.radiograph)
    if isinstance(prediction, Refusal):
        return replace(analysis, unscored=Unscored(REFUSALS[prediction]))
    return replace(analysis, prediction=prediction)


def _outside_population(screening: Screening, model: Ensemble) -> Unscored | None:
    least = model.description.population.minimum_age
    return Unscored(Reason.CHILD, f"under {least}") if screening.age is not None and screening.age < least else None
