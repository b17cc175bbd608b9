import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inference.bundle import Bundle, Calibration
from inference.fusion import DISAGREEMENT, NEAR_THE_THRESHOLD, RANK, decide, error_weights, fused_logit, sigmoid


def logit(*probabilities):
    return np.log(np.divide(probabilities, np.subtract(1, probabilities)))


def test_error_weights_are_the_papers():
    assert error_weights([0.90, 0.95, 0.80]) == pytest.approx([0.05861, 0.93773, 0.00366], abs=1e-5)
    assert error_weights([1, 0.9, 1]).tolist() == [0.5, 0, 0.5]


def test_probabilities_are_averaged_and_a_vote_follows_the_majority():
    assert sigmoid(fused_logit(logit(0.2, 0.6), [0.25, 0.75])) == pytest.approx(0.5)
    assert (
        fused_logit(logit(0.55, 0.55, 0.01), [1 / 3] * 3)
        < 0
        < fused_logit(logit(0.55, 0.55, 0.01), [1 / 3] * 3, vote=True)
    )
    assert fused_logit(logit(0.1, 0.6), [0.5] * 2, vote=True) < 0 < fused_logit(logit(0.4, 0.9), [0.5] * 2, vote=True)


@pytest.mark.parametrize(
    ("members", "result", "doubt"),
    [((0.1, 0.1, 0.3), "negative", None), ((0.5, 0.5, 0.5), "indeterminate", NEAR_THE_THRESHOLD),
     ((0.9, 0.9, 0.5), "positive", None), ((0.99, 0.99, 0.19), "indeterminate", DISAGREEMENT)],
)  # fmt: skip
def test_three_results_and_the_reason_for_doubt(members, result, doubt):
    calibration = Calibration(slope=1, intercept=0, negative_below=0.2, positive_from=0.7, prevalence=0.5)
    finding = (
        Bundle.open()
        .description.findings[0]
        .model_copy(update={"calibration": calibration, "member_weights": [1 / 3] * 3})
    )
    score = decide([finding], {finding.name: logit(*members)})[finding.name]
    assert (score.result, score.doubt) == (result, doubt)
    assert doubt is None or doubt in score.statement


@given(st.lists(st.floats(-30, 30), min_size=3, max_size=3), st.floats(-6, 6))
def test_covid19_is_never_more_positive_than_lung_opacity(logits, intercept):
    opacity, covid = Bundle.open().description.findings
    covid = covid.model_copy(update={"calibration": covid.calibration.model_copy(update={"intercept": intercept})})
    first, second = decide([opacity, covid], {opacity.name: np.array(logits)}).values()
    assert second.probability <= first.probability
    assert RANK.index(second.result) <= RANK.index(first.result)
