from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from inference.bundle import Result
from inference.fusion import Score, calibrated, sigmoid
from training.data.manifest import Case
from training.evaluation import statistics as stats
from training.evaluation.metrics import figures
from training.evaluation.outcomes import Outcome
from training.fitting.calibration import Scored, calibrate
from training.recipe import FindingRecipe


def test_auc_and_wilson_agree_with_the_libraries():
    random = np.random.default_rng(0)
    labels, weights = random.random(200) < 0.4, random.integers(0, 3, 200) * 1.0
    scores = (labels + random.normal(size=200)).round(1)
    assert stats.auc(labels, scores)(weights) == pytest.approx(roc_auc_score(labels, scores, sample_weight=weights))
    for hits in (0, 7, 20):
        assert stats.wilson(hits, 20) == pytest.approx(
            tuple(binomtest(hits, 20).proportion_ci(method="wilson")), abs=1e-6
        )


def test_copies_of_a_patients_image_do_not_narrow_an_interval():
    hits = [True] * 15 + [False] * 15
    once, tenfold = stats.share(hits, list(range(30))), stats.share(hits * 10, list(range(30)) * 10)
    assert tenfold["intervals"]["share"] == pytest.approx(once["intervals"]["share"], abs=0.03)


def test_indeterminate_is_never_right_and_unscored_is_counted():
    rows = (
        [(1, "positive")] * 6
        + [(1, "indeterminate")] * 3
        + [(1, "negative"), (1, None)]
        + [(0, "negative")] * 8
        + [(0, "positive")] * 2
    )
    outcomes = [
        Outcome(
            Case(Path("a.csv"), 1, ["x"], str(label)),
            index,
            scores={"x": Score(None, 0.5, Result(result), [], None, 0, [])} if result else {},
        )
        for index, (label, result) in enumerate(rows)
    ]
    found = figures(outcomes, "x")
    expected = {"images": 21, "unscored": 1, "accuracy": 0.7, "sensitivity": 0.6, "specificity": 0.8, "precision": 0.75}
    expected |= {"npv": 8 / 9, "f1": 2 / 3, "indeterminate": 0.15, "not_called_negative": 0.9, "falsely_positive": 0.2}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-5)
    assert found["confusion"]["positive"] == {"negative": 1, "indeterminate": 3, "positive": 6, "unscored": 1}


def test_auc_does_not_depend_on_which_folds_calibration_a_case_has():
    outcomes = [
        Outcome(
            Case(Path("a.csv"), 1, ["x"], str(int(logit > 0))),
            logit,
            scores={"x": Score(None, float(sigmoid(logit + 9 * (logit % 2))), Result.NEGATIVE, [], None, logit, [])},
        )
        for logit in range(-4, 5)
    ]
    assert figures(outcomes, "x")["auc"] == 1


def test_calibration_recovers_the_true_probabilities_and_the_stated_rates():
    random = np.random.default_rng(0)
    logits = random.normal(0, 4, 20000)
    labels = (random.random(20000) < sigmoid(0.5 * logits - 1)) * 1.0
    scored = Scored(logits, labels)
    fitted = calibrate("x", FindingRecipe(sensitivity=0.97, specificity=0.9), scored, scored)
    probabilities = calibrated(logits, fitted)
    assert (fitted.slope, fitted.intercept) == pytest.approx((0.5, -1), abs=0.05) and fitted.bend == 0
    assert np.mean(probabilities[labels == 1] >= fitted.negative_below) == pytest.approx(0.97, abs=0.001)
    assert np.mean(probabilities[labels == 0] < fitted.positive_from) == pytest.approx(0.9, abs=0.001)
    rare = calibrated(logits, calibrate("x", FindingRecipe(prevalence=0.05), scored, scored))
    assert 0.05 * rare[labels == 1].mean() + 0.95 * rare[labels == 0].mean() == pytest.approx(0.05, abs=0.005)


@pytest.mark.parametrize(("slope", "bend", "is_followed"), [(0.4, 1.2, True), (1.5, -1, True), (-0.5, 2, False)])
def test_calibration_bends_with_the_data_but_always_rises(slope, bend, is_followed):
    random = np.random.default_rng(0)
    logits = np.sort(random.normal(0, 3, 20000))
    truth = sigmoid(slope * logits + bend * np.logaddexp(0, logits) - 1)
    scored = Scored(logits, (random.random(20000) < truth) * 1.0)
    probabilities = calibrated(logits, calibrate("x", FindingRecipe(), scored, scored))
    assert (np.diff(probabilities) >= 0).all()
    assert (np.abs(probabilities - truth).mean() < 0.01) == is_followed
