"""Measure a freshly fitted ensemble. Nothing that scores a case was fitted on that case's fold."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from inference.bundle import Description, Finding
from inference.fusion import Score, decide
from inference.gate import Refusal
from inference.pose import UPRIGHT
from training.data.augmentation import PERTURBATIONS
from training.data.examples import BLACKED_OUT, Example
from training.evaluation import controls, metrics
from training.evaluation import statistics as stats
from training.evaluation.outcomes import Outcome, peak_of
from training.fitting import measures
from training.fitting.ensemble import FittedEnsemble
from training.fitting.gate import Gatekeeper, GateTraining


class Appraisal:
    """Scores every case once; from those scores come both the calibration that is served and the figures."""

    def __init__(self, ensemble: FittedEnsemble, gate: Gatekeeper | None) -> None:
        self._ensemble, self._gate, self._plan, self._recipe = ensemble, gate, ensemble.plan, ensemble.recipe
        plan, recipe = self._plan, self._recipe
        self.measures = [one for one in recipe.measures if measures.can_be_fitted(one, plan)]
        graded = measures.graded(plan.cases, self.measures)
        validated = (plan.parts >= 0) & (plan.parts < recipe.split.tops)
        wanted = np.flatnonzero(plan.reported | validated & plan.used | graded)

        shape = (len(plan.cases), recipe.split.tops, len(ensemble.members), len(plan.learned))
        self._by_fold, self._logits = np.zeros(shape, np.float32), np.zeros((shape[0], *shape[2:]), np.float32)
        self._outcomes: dict[int, Outcome] = {}
        evidence = {}
        examples = [Example(plan.cases[index]) for index in wanted]
        for index, scoring in zip(wanted.tolist(), ensemble.score(examples, "Scoring"), strict=True):
            self._by_fold[index], self._logits[index] = scoring.by_fold, scoring.logits
            verdict = gate.verdict(scoring.example, scoring.pooled) if gate else UPRIGHT
            # A chest that the gate would turn is not scored here either: its features are of the picture as it lay.
            unscored = None if verdict == UPRIGHT else verdict.value if isinstance(verdict, Refusal) else "turned"
            fold = None if plan.has_test else int(plan.parts[index])
            peak = peak_of(scoring.heat, scoring.region) if plan.cases[index].boxes and not unscored else None
            self._outcomes[index] = Outcome(plan.cases[index], int(plan.groups[index]), fold, unscored, peak=peak)
            if graded[index] and scoring.heat is not None:
                evidence[index] = np.concatenate(
                    [scoring.logits.mean(axis=0), scoring.heat.mean(axis=(0, 1)), scoring.pooled]
                )

        self.findings = ensemble.findings(self._logits, validated)
        folds = range(recipe.split.tops)
        self._per_fold = {
            fold: ensemble.findings(self._logits, validated & ((plan.parts == fold) == plan.has_test)) for fold in folds
        }
        nested = plan.related_to(plan.used) & (not plan.has_test)
        self._fair = {
            case: self._per_fold[plan.parts[index]] if nested[index] else self.findings
            for index, case in enumerate(plan.cases)
        }
        for index, outcome in self._outcomes.items():
            if not outcome.unscored:
                outcome.scores = self._decide(self._fair[outcome.case], self._logits[index])
        self.measure_tensors = self._grade(evidence) if self.measures else {}
        self.outcomes = [self._outcomes[index] for index in np.flatnonzero(plan.reported).tolist()]

    def headline(self) -> dict[str, list[Outcome]]:
        """For each finding, the reported cases of the manifests that taught it or, if it is derived, calibrated it."""
        return {name: [self._outcomes[index] for index in rows] for name, rows in self._headline_rows().items()}

    def figures(self, description: Description) -> metrics.Figures:
        headline = self.headline()
        sets = metrics.sets_of(self.outcomes, self._recipe.subsets)
        result = metrics.summarize(description, self.outcomes, headline, sets, self._folds())
        if isinstance(self._gate, GateTraining):
            result["gate"] |= self._posed(self._gate)
        elif not self._gate:
            result["gate"] = {}
        return result | {"blacked_out": self._blacked_out(headline), "stress": self._stress()}

    def _headline_rows(self) -> dict[str, list[int]]:
        roles = {one.text.name: one.calibrates if one.text.derived_from else one.teaches for one in self._plan.targets}
        return {name: np.flatnonzero(role & self._plan.reported).tolist() for name, role in roles.items()}

    def _decide(self, findings: Sequence[Finding], logits: np.ndarray) -> dict[str, Score]:
        return decide(findings, {one.text.name: logits[:, index] for index, one in enumerate(self._plan.learned)})

    def _folds(self) -> dict[str, dict[int, list[Outcome]]]:
        """With a test part, each fold's own tops on that part; without, each fold's cases."""
        result: dict[str, dict[int, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
        for name, rows in self._headline_rows().items():
            for index in rows:
                if (outcome := self._outcomes[index]).fold is not None:
                    result[name][outcome.fold].append(outcome)
                elif len(self._per_fold) > 1:
                    for fold, findings in self._per_fold.items():
                        scores = outcome.scores and self._decide(findings, self._by_fold[index, fold])
                        result[name][fold].append(replace(outcome, scores=scores))
        return result

    def _grade(self, evidence: dict[int, np.ndarray]) -> dict[str, np.ndarray]:
        rows, table, plan = np.array(list(evidence)), np.array(list(evidence.values())), self._plan

        def fit(chosen: np.ndarray) -> dict[str, np.ndarray]:
            cases = [plan.cases[row] for row in rows[chosen]]
            return measures.fit_measures(
                self.measures, cases, table[chosen], 2 * len(plan.learned), plan.groups[rows[chosen]]
            )

        for part in set(plan.parts[rows].tolist()):
            own = plan.parts[rows] == part
            for row, values in zip(rows[own], measures.apply_measures(fit(~own), table[own]), strict=True):
                pairs = zip(self.measures, values, strict=True)
                self._outcomes[row].measures = {one.name: float(value.clip(0, one.maximum)) for one, value in pairs}
        return fit(np.ones(len(rows), bool))

    def _altered(self, outcomes: Sequence[Outcome], alteration: str) -> tuple[list[dict[str, Score]], np.ndarray]:
        examples = [Example(one.case, alteration=alteration) for one in outcomes]
        scorings = list(self._ensemble.score(examples, f"Control: {alteration}"))
        scores = [self._decide(self._fair[one.case], new.logits) for one, new in zip(outcomes, scorings, strict=True)]
        return scores, np.array([scoring.pooled for scoring in scorings])

    def _blacked_out(self, headline: dict[str, list[Outcome]]) -> metrics.Figures:
        learned = [target.text.name for target in self._plan.learned]
        chosen = controls.sample(headline[learned[0]], controls.BLACKED_OUT_IMAGES)
        scores, pooled = self._altered(chosen, BLACKED_OUT)
        return controls.blacked_out(chosen, scores, pooled if pooled.size else None, learned)

    def _stress(self) -> metrics.Figures:
        chosen = controls.sample_each_set(self.outcomes, self._recipe.stress)
        return {name: controls.reversals(chosen, self._altered(chosen, name)[0]) for name in PERTURBATIONS if chosen}

    def _posed(self, gate: GateTraining) -> dict[str, metrics.Figures]:
        verdicts = gate.verdicts()
        turned = [(example.pose, verdict) for example, verdict in verdicts if example.case]
        tallies = {
            "turned or negative chests put right": [verdict == pose for pose, verdict in turned],
            "turned or negative chests scored wrongly": [
                not isinstance(verdict, Refusal) and verdict != pose for pose, verdict in turned
            ],
            "generated non-radiographs scored": [
                not isinstance(verdict, Refusal) for one, verdict in verdicts if not one.case
            ],
        }
        return {title: stats.share(hits, list(range(len(hits)))) for title, hits in tallies.items()}
