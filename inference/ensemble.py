"""A loaded model: a radiograph in, a prediction or a refusal out."""

import copy
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Self

import numpy as np

from inference.architectures import ModelError
from inference.bundle import GATE, NETWORKS, Bundle
from inference.gate import Outputs, Refusal, admit
from inference.phantom import phantom
from inference.pose import UPRIGHT
from inference.prediction import Evidence, Prediction
from inference.preprocessing import Region, prepare
from inference.radiograph import UNKNOWN, Acquisition, Radiograph
from inference.runtimes import Runtime, RuntimeName, candidates
from inference.threads import ONE
from inference.transform import Transform

if TYPE_CHECKING:
    from inference.wrapped.network import WrappedNetwork

# How far each output may lie from what it was when the bundle was made: in float32, and in any other precision.
SELF_TEST_TOLERANCES = {"logits": (0.02, 0.3), "measures": (0.02, 0.3), "view": (0.005, 0.03), "wrapped": (0.03, 0.03)}
VIEW_LOG_ODDS = (0, 0.6)  # on top of that, since a probability far from 0 and 1 moves most


class Ensemble:
    def __init__(
        self,
        bundle: Bundle,
        runtime: Runtime,
        gatekeeper: "Ensemble | None" = None,
        wrapped: "Sequence[WrappedNetwork]" = (),
    ) -> None:
        self.bundle, self.runtime = bundle, runtime
        self.description = bundle.description
        self._gatekeeper, self._wrapped = gatekeeper or self, wrapped

    @classmethod
    def load(cls, bundle: Bundle, runtime: RuntimeName = "auto", callers: range = ONE) -> Self:
        """The model in the fastest precision that passes its self-test here."""
        gatekeeper = None if bundle.description.gate else cls.load(Bundle.open(bundle.folder / GATE), runtime, callers)
        wrapped = _wrapped_networks(bundle, callers)
        only_wrapped = gatekeeper and not bundle.description.members
        for candidate in [gatekeeper.runtime] if gatekeeper and only_wrapped else candidates(bundle, runtime, callers):
            ensemble = cls(bundle, candidate, gatekeeper, wrapped)
            if not (faults := ensemble.self_test()):
                return ensemble
        raise ModelError(
            f"The model in {bundle.folder} failed its self-test with {candidate.name}: {faults}. "
            "Its files may be damaged; install it again."
        )

    def with_thresholds(self, thresholds: Mapping[str, tuple[float, float]]) -> Self:
        """The same networks, with `negative_below` and `positive_from` replaced for some findings."""
        changed = copy.copy(self)
        findings = [one.with_thresholds(*thresholds.get(one.name, one.thresholds)) for one in self.description.findings]
        changed.description = self.description.model_copy(update={"findings": findings})
        if self._gatekeeper is self:
            changed._gatekeeper = changed
        return changed

    @property
    def runs_on(self) -> str:
        own = [f"{self.runtime.name} {self.runtime.precision}"] * bool(self.description.members)
        return " and ".join(dict.fromkeys(own + ["openvino f32"] * bool(self._wrapped)))

    @property
    def parameters(self) -> tuple[str, str]:
        """What, with the bundle's name and version, a score depends on."""
        return f"digest={self.bundle.short_digest}", f"runtime={self.runs_on}"

    @property
    def title(self) -> str:
        return f"{self.bundle.title} ({self.bundle.short_digest}, {self.runs_on})"

    def phantom_outputs(self) -> dict[str, list[float]]:
        outputs = self._look(phantom())[0] if self.description.members else {}
        own = {name: outputs[name].ravel().tolist() for name in SELF_TEST_TOLERANCES if name in outputs}
        return own | _on_the_phantom(self._wrapped)

    @staticmethod
    def wrapped_self_test(bundle: Bundle) -> dict[str, list[float]]:
        """What a new bundle is to expect of its wrapped networks."""
        return _on_the_phantom(_wrapped_networks(bundle, ONE))

    def self_test(self) -> str:
        """What is wrong, or nothing."""
        try:
            faults, outputs = [], self.phantom_outputs()
        except ModelError as error:  # float16 can overflow where float32 does not
            return str(error).rstrip(".")
        rough = self.runtime.precision != "f32"
        for name, tolerances in SELF_TEST_TOLERANCES.items():
            actual, expected = outputs.get(name, []), np.array(self.description.self_test.get(name, []))
            allowed = tolerances[rough] + (VIEW_LOG_ODDS[rough] * expected * (1 - expected) if name == "view" else 0)
            if len(actual) != len(expected) or not (np.abs(actual - expected) <= allowed).all():
                faults.append(f"{name} came out as {np.round(actual, 2)}, not {np.round(expected, 2)}")
        return "; ".join(faults)

    def predict(self, radiograph: Radiograph, acquisition: Acquisition = UNKNOWN) -> Prediction | Refusal:
        if min(radiograph.pixels.shape) < self.description.population.minimum_side:
            return Refusal.TOO_SMALL
        look = cache(lambda model, pose: model._look(pose.undo(radiograph.pixels)))
        assert self._gatekeeper.description.gate
        pose = admit(lambda pose: look(self._gatekeeper, pose)[0], self._gatekeeper.description.gate)
        if isinstance(pose, Refusal):
            return pose
        outputs, region = look(self if self.description.members else self._gatekeeper, pose)
        return self._prediction(radiograph, outputs, Transform.of(radiograph, pose, region), acquisition)

    def predict_ungated(self, pixels: np.ndarray) -> Prediction:
        """For controls, whose pictures the gate rightly refuses. Never for a patient's result."""
        outputs, region = (self if self.description.members else self._gatekeeper)._look(pixels)
        radiograph = Radiograph(pixels)
        return self._prediction(radiograph, outputs, Transform.of(radiograph, UPRIGHT, region), UNKNOWN)

    def _prediction(
        self, radiograph: Radiograph, outputs: Outputs, transform: Transform, acquisition: Acquisition
    ) -> Prediction:
        evidence = Evidence.of(self.description.learned, outputs)
        found = [network(radiograph, transform.pose, transform.region) for network in self._wrapped]
        for finding in self.description.findings:
            if finding.wrapped:
                logit, heat = found[finding.wrapped[0]][finding.wrapped[1]]
                if np.isnan(logit) or (heat is not None and not np.isfinite(heat).all()):
                    raise ModelError("The model gave values that are not numbers.")
                evidence.logits[finding.name] = np.array([logit])
                evidence.maps.update({} if heat is None else {finding.name: heat})
        return Prediction.from_evidence(self.description, evidence, outputs, transform, acquisition)

    def _look(self, pixels: np.ndarray) -> tuple[Outputs, Region]:
        picture, region = prepare(pixels, self.description.preprocessing)
        outputs = {name: batch[0] for name, batch in self.runtime(picture[None]).items()}
        if not all(np.isfinite(output).all() for output in outputs.values()):
            raise ModelError("The model gave values that are not numbers.")
        return outputs, region


def _wrapped_networks(bundle: Bundle, callers: range) -> "list[WrappedNetwork]":
    if not bundle.description.wrapped:
        return []
    from inference.wrapped.network import WrappedNetwork  # only these bundles need onnx

    pairs = zip(NETWORKS, bundle.description.wrapped, strict=False)
    return [WrappedNetwork(bundle.folder / name, settings, callers) for name, settings in pairs]


def _on_the_phantom(networks: "Sequence[WrappedNetwork]") -> dict[str, list[float]]:
    found = [network(Radiograph(phantom()), UPRIGHT, Region(0, 0, 1, 1)) for network in networks]
    # Near 0 and 1, a float32 probability has too few digits for its logit to be compared.
    logits = [float(np.clip(logit, -8, 8)) for classes in found for logit, _ in classes.values()]
    return {"wrapped": logits} if logits else {}
