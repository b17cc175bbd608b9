"""A grade, such as extent: ridge regression on the finding's evidence and the pooled features."""

from collections.abc import Sequence

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GroupKFold

from training.data.manifest import Case
from training.plan import Plan
from training.recipe import MeasureRecipe

FEWEST = 20
POOLED_WEIGHT = 0.5  # of all the pooled features together, against one logit


def grades(cases: Sequence[Case], column: str | None) -> np.ndarray:
    return np.array([case.number(column) if column else None for case in cases], float)


def graded(cases: Sequence[Case], measures: Sequence[MeasureRecipe]) -> np.ndarray:
    columns = [column for measure in measures for column in (measure.name, measure.helped_by)]
    return np.any([~np.isnan(grades(cases, column)) for column in (None, *columns)], axis=0)


def can_be_fitted(measure: MeasureRecipe, plan: Plan) -> bool:
    patients = set(plan.groups[~np.isnan(grades(plan.cases, measure.name))])
    return len(patients) >= FEWEST and any(target.text.name == measure.finding for target in plan.learned)


def fit_measures(
    measures: Sequence[MeasureRecipe], cases: Sequence[Case], evidence: np.ndarray, leading: int, groups: np.ndarray
) -> dict[str, np.ndarray]:
    """The first `leading` columns of the evidence are logits and areas, and the rest pooled features."""
    deviation = evidence.std(axis=0)
    deviation[leading:] += 0.1 * deviation[leading:].mean()
    scale = 1 / (deviation + 1e-9)
    scale[leading:] *= POOLED_WEIGHT / np.sqrt(len(scale) - leading)
    mean = evidence.mean(axis=0)
    lines = [_fit(measure, cases, (evidence - mean) * scale, groups) for measure in measures]
    tensors = {
        "mean": mean,
        "scale": scale,
        "kernel": np.stack([line.coef_ for line in lines], axis=1),
        "bias": np.array([line.intercept_ for line in lines]),
    }
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}


def apply_measures(tensors: dict[str, np.ndarray], evidence: np.ndarray) -> np.ndarray:
    return (evidence - tensors["mean"]) * tensors["scale"] @ tensors["kernel"] + tensors["bias"]


def _fit(measure: MeasureRecipe, cases: Sequence[Case], evidence: np.ndarray, groups: np.ndarray) -> RidgeCV:
    own, related = grades(cases, measure.name), grades(cases, measure.helped_by)
    has_own, both = ~np.isnan(own), ~np.isnan(own + related)
    if both.sum() >= 10:  # the related grade, brought to the same mean and spread
        converted = (related - related[both].mean()) * own[both].std() / related[both].std() + own[both].mean()
        own = np.where(has_own, own, converted)
    known = ~np.isnan(own)
    folds = GroupKFold(min(5, len(set(groups[known])))).split(own[known], groups=groups[known])
    line = RidgeCV(np.logspace(-1.5, 2, 8), cv=list(folds), scoring="neg_mean_squared_error")
    return line.fit(evidence[known], own[known], sample_weight=np.where(has_own, 1, 0.5)[known])
