"""Fusion weights, probabilities and thresholds, all from scores that the tops gave to images they had not seen."""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

from inference.bundle import Calibration
from inference.fusion import error_weights, sigmoid
from inference.table import DataError
from training.recipe import FindingRecipe, Recipe

FEWEST = 5


@dataclass
class Scored:
    logits: np.ndarray
    labels: np.ndarray

    def require_both_classes(self, finding: str) -> None:
        positives, negatives = int(self.labels.sum()), int((1 - self.labels).sum())
        if min(positives, negatives) < FEWEST:
            raise DataError(
                f"{finding} has {positives} positive and {negatives} negative images to calibrate on. "
                f"It needs at least {FEWEST} of each, and a hundred of each to be worth trusting."
            )


def member_weights(recipe: Recipe, names: list[str], members: Scored) -> list[float]:
    """`members.logits` has a column for each of the named members."""
    if recipe.fusion == "error":
        return error_weights(((members.logits >= 0) == members.labels[:, None]).mean(axis=0)).tolist()
    given = recipe.fusion if isinstance(recipe.fusion, list) else [1.0] * len(recipe.members)
    weights = np.array([given[recipe.members.index(name)] for name in names])
    return (weights / weights.sum()).tolist()


def uncalibrated(prevalence: float) -> Calibration:
    return Calibration(
        slope=1, intercept=0, negative_below=0.5, positive_from=0.5, prevalence=prevalence, heed_disagreement=False
    )


def calibrate(finding: str, settings: FindingRecipe, for_probability: Scored, for_thresholds: Scored) -> Calibration:
    """Platt scaling, and the thresholds that give the recipe's sensitivity and specificity."""
    for scored in (for_probability, for_thresholds):
        scored.require_both_classes(finding)
    observed = float(for_probability.labels.mean())
    prevalence = settings.prevalence or observed
    line = LogisticRegression(C=1).fit(for_probability.logits[:, None], for_probability.labels)
    # A model that is no better than chance must not be turned upside down.
    slope = max(float(line.coef_[0, 0]), 1e-3)
    intercept = float(line.intercept_[0] + np.log(prevalence / (1 - prevalence) * (1 - observed) / observed))

    logits, labels = for_thresholds.logits, for_thresholds.labels
    low = np.quantile(logits[labels == 1], 1 - settings.sensitivity)
    high = np.quantile(logits[labels == 0], settings.specificity)
    if low > high:  # one threshold meets both
        low = high = (low + high) / 2
    negative_below, positive_from = sigmoid(slope * np.array([low, high]) + intercept).tolist()
    return Calibration(
        slope=slope,
        intercept=intercept,
        negative_below=negative_below,
        positive_from=positive_from,
        prevalence=prevalence,
    )
