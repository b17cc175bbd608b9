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
    findings = {finding.name: finding for finding in Bundle.open().description.findings}
    opacity, covid = findings["lung_opacity"], findings["covid19"]
    covid = covid.model_copy(update={"calibration": covid.calibration.model_copy(update={"intercept": intercept})})
    first, second = decide([opacity, covid], {opacity.name: np.array(logits)}).values()
    assert second.probability <= first.probability
    assert RANK.index(second.result) <= RANK.index(first.result)
    negative_below, positive_from = second.finding.thresholds
    by_number = RANK[(second.probability >= negative_below) + (second.probability >= positive_from)]
    assert second.result == by_number or second.doubt == DISAGREEMENT


def plain(name, negative_below, positive_from, **more):
    calibration = Calibration(slope=1, intercept=0, negative_below=0, positive_from=1, prevalence=0.5)
    changes = {"name": name, "calibration": calibration, "member_weights": [1]} | more
    return (
        Bundle.open().description.findings[0].model_copy(update=changes).with_thresholds(negative_below, positive_from)
    )


def test_catch_all_is_never_negative_beside_a_positive_finding():
    findings = [plain("effusion", 0.2, 0.7), plain("abnormal", 0.2, 0.7, catch_all=True)]
    results = [decide(findings, {"effusion": logit(p), "abnormal": logit(0.1)})["abnormal"].result for p in (0.5, 0.9)]
    assert results == ["negative", "indeterminate"]


def test_thresholds_are_raised_together_until_every_set_of_normal_chests_meets_the_aims():
    from training.fitting.normals import raised
    from training.recipe import Normals

    random, findings = np.random.default_rng(0), [plain("a", 0.01, 0.2), plain("b", 0.01, 0.2), plain("c", 0.99, 0.999)]
    sets = [[{name: random.normal(mean, 1, 1) for name in "abc"} for _ in range(200)] for mean in (-3, -2)]
    result = raised(findings, sets, Normals(manifests=["both"], any_positive=0.05, nothing_found=0.7))
    calls = [{score.result for score in decide(result, logits).values()} for logits in sets[1]]
    assert 0.03 <= np.mean(["positive" in one for one in calls]) <= 0.05
    assert 0.7 <= np.mean([one == {"negative"} for one in calls]) <= 0.72
    assert result[2] == findings[2]


def test_false_alarms_of_one_finding_do_not_cost_a_quiet_one_its_sensitivity():
    from training.fitting.normals import raised
    from training.recipe import Normals

    random, findings = np.random.default_rng(0), [plain("noisy", 0.1, 0.2), plain("quiet", 0.1, 0.2)]
    normals = [{"noisy": random.normal(-2, 1, 1), "quiet": random.normal(-6, 1, 1)} for _ in range(60)]
    normals[0]["quiet"][:] = 3  # a "normal" chest that has the finding
    noisy, quiet = raised(findings, [normals], Normals(manifests=["one"], any_positive=0.04))
    assert noisy.thresholds[1] > 0.3 and quiet == findings[1]
