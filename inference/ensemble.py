"""A loaded model: a radiograph in, a prediction or a refusal out."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from inference.architectures import ModelError
from inference.bundle import Bundle, MeasureText, Result
from inference.fusion import Score, decide
from inference.gate import Outputs, Refusal, admit
from inference.phantom import phantom
from inference.pose import Pose
from inference.preprocessing import Region, prepare
from inference.radiograph import Radiograph
from inference.runtimes import Runtime, RuntimeName, candidates

# How far each output may lie from what it was when the bundle was made.
SELF_TEST_TOLERANCES = {"logits": 0.1, "measures": 0.1, "view": 0.02}


@dataclass(frozen=True)
class Prediction:
    scores: dict[str, Score]
    measures: dict[MeasureText, float]
    """Those whose finding is positive."""
    heat: np.ndarray | None
    """From 0 to 1 over `region`; None unless a finding is positive."""
    region: Region
    pose: Pose
    """How the source lay. `region` refers to the picture put right."""


class Ensemble:
    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        self.bundle, self.runtime = bundle, runtime
        self.description = bundle.description

    @classmethod
    def load(cls, bundle: Bundle, runtime: RuntimeName = "auto", many_callers: bool = False) -> Self:
        """The model in the fastest precision that passes its self-test here."""
        for candidate in candidates(bundle, runtime, many_callers):
            ensemble = cls(bundle, candidate)
            if not (faults := ensemble.self_test()):
                return ensemble
        raise ModelError(
            f"The model in {bundle.folder} failed its self-test with {candidate.name}: {faults}. "
            "Its files may be damaged; install it again."
        )

    def phantom_outputs(self) -> dict[str, list[float]]:
        outputs, _ = self._look(phantom())
        return {name: outputs[name].ravel().tolist() for name in SELF_TEST_TOLERANCES if name in outputs}

    def self_test(self) -> str:
        """What is wrong, or nothing."""
        faults = []
        for name, actual in self.phantom_outputs().items():
            expected = self.description.self_test.get(name, [])
            if len(actual) != len(expected) or not np.allclose(actual, expected, 0, SELF_TEST_TOLERANCES[name]):
                faults.append(f"{name} came out as {np.round(actual, 2)}, not {np.round(expected, 2)}")
        return "; ".join(faults)

    def predict(self, radiograph: Radiograph) -> Prediction | Refusal:
        if min(radiograph.pixels.shape) < self.description.population.minimum_side:
            return Refusal.TOO_SMALL
        look = cache(lambda pose: self._look(pose.undo(radiograph.pixels)))
        pose = admit(lambda pose: look(pose)[0], self.description.gate)
        if isinstance(pose, Refusal):
            return pose
        outputs, region = look(pose)

        learned = self.description.learned
        scores = decide(self.description.findings, dict(zip(learned, outputs["logits"].T, strict=True)))
        positive = [name for name in learned if scores[name].result is Result.POSITIVE]
        measures = {
            measure: float(outputs["measures"][index].clip(0, measure.maximum))
            for index, measure in enumerate(self.description.measures)
            if measure.finding in positive
        }
        heat = outputs["heat"][..., [learned.index(name) for name in positive]].max(axis=-1) if positive else None
        return Prediction(scores, measures, heat, region, pose)

    def _look(self, pixels: np.ndarray) -> tuple[Outputs, Region]:
        picture, region = prepare(pixels, self.description.preprocessing)
        outputs = {name: batch[0] for name, batch in self.runtime(picture[None]).items()}
        if not all(np.isfinite(output).all() for output in outputs.values()):
            raise ModelError("The model gave values that are not numbers.")
        return outputs, region
