"""What the report and the capture say, and where the heat map sits."""

import numpy as np
import pytest

from dicom_node.analyze.analysis import Analysis, analyze
from dicom_node.cli.text import verdict
from dicom_node.results.drawing import draw
from dicom_node.results.instance import Reference
from dicom_node.results.pair import make_pair
from dicom_node.results.picture import HEAT
from inference.bundle import Result
from inference.phantom import phantom
from inference.pose import UPRIGHT, Pose
from inference.prediction import Prediction
from inference.preprocessing import prepare
from inference.radiograph import Radiograph
from tests.support.images import numbers, radiograph, save, texts
from tests.support.tools import validator_errors
from training.evaluation.outcomes import peak_of


def predicted(model, logit, pixels, hot_cell=(3, 10), pose=UPRIGHT):
    """What the model would say if its networks gave this logit, and one hot cell."""
    heat = np.zeros((14, 14, 1), np.float32)
    heat[hot_cell] = 1
    outputs = {"logits": np.full((3, 1), float(logit)), "heat": heat, "measures": np.array([3.24])}
    return Prediction.from_outputs(
        model.description, outputs, prepare(pixels, model.description.preprocessing)[1], pose
    )


def answers(report):
    coded = (item for element in report.iterall() if element.keyword == "ContentSequence" for item in element.value)
    return {
        one.ConceptNameCodeSequence[0].CodeValue: one.ConceptCodeSequence[0].CodeMeaning
        for one in coded
        if one.ValueType == "CODE"
    }


def is_coloured(picture):
    return np.ptp(picture, axis=2) > 0


@pytest.mark.parametrize("result", list(Result))
def test_each_result_is_said_in_its_own_words_and_codes(model, tmp_path, result):
    analysis = analyze(save(radiograph(), tmp_path / "a.dcm"), model)
    predictions = (
        predicted(model, logit, analysis.radiograph.pixels)
        for logit in sorted(np.arange(-9, 9, 0.1), key=lambda z: -abs(z))
    )
    prediction = next(one for one in predictions if {score.result for score in one.scores.values()} == {result})
    analysis = Analysis(analysis.identity, analysis.screening, analysis.radiograph, prediction=prediction)
    capture, report = (one.dataset() for one in make_pair(analysis, model, "1.2.3").values())

    opacity, screen, words = {
        "positive": ("Present", "Positive", "Lung opacity, compatible with COVID-19 pneumonia among other causes"),
        "indeterminate": ("Indeterminate", "Indeterminate", "the score lies between the thresholds"),
        "negative": (
            "Absent",
            "Negative",
            "No lung opacity detected. This does not exclude infection. "
            "Not assessed: pneumothorax, effusion, nodules, tubes",
        ),
    }[result]
    assert (answers(report)["112001"], answers(report)["COVID19-SCREEN"]) == (opacity, screen)
    assert words in texts(report) and words in analysis.summary()["findings"]["lung_opacity"]["statement"]
    assert "not the chance of infection" in texts(report)
    positive = result is Result.POSITIVE
    assert (3.2 in numbers(report), analysis.summary()["findings"]["lung_opacity"].get("extent")) == (
        positive,
        3.2 if positive else None,
    )
    assert is_coloured(capture.pixel_array[:1024]).any() == positive
    assert [validator_errors(save(one, tmp_path / "result.dcm")) for one in (capture, report)] == [[], []]


@pytest.mark.parametrize(("logit", "shown"), [(-40, "negative 0.01"), (40, "positive 0.99")])
def test_no_probability_is_shown_as_a_certainty(model, logit, shown):
    summary = Analysis(prediction=predicted(model, logit, phantom())).summary()
    assert verdict(summary).startswith(f"lung_opacity {shown},")


@pytest.mark.parametrize("pose", [UPRIGHT, Pose(1, True)], ids=str)
@pytest.mark.parametrize(
    ("shape", "margins"), [((900, 900), 0), ((600, 1100), 0), ((1300, 700), 0), ((500, 600), ((40, 300), (260, 10)))]
)
def test_heat_lies_on_the_pixels_that_the_network_saw(model, shape, margins, pose):
    """A white mark is drawn on the source. The cell that holds it in the network's input must be outlined around it."""
    pixels = np.random.default_rng(0).uniform(0.2, 0.5, shape).astype(np.float32)
    y, x = (round((0.05 + 0.9 * (cell + 0.5) / 14) * side) for cell, side in zip((3, 10), shape, strict=True))
    pixels[y - 6 : y + 7, x - 6 : x + 7] = 1
    pixels = np.pad(pixels, margins)
    seen = prepare(pixels, model.description.preprocessing.model_copy(update={"equalize": 0}))[0]
    assert tuple(np.argwhere(seen > 0.9).mean(axis=0) // 16) == (3, 10)

    analysis = Analysis(radiograph=Radiograph(pose.apply(pixels)), prediction=predicted(model, 9, pixels, pose=pose))
    picture = draw(analysis, "model")[: round(1024 * min(1, len(pixels) / pixels.shape[1]))]
    outline = (picture == HEAT).all(axis=2)
    mark = (picture[..., 0] > 250) & ~outline
    assert np.argwhere(outline).mean(axis=0) == pytest.approx(np.argwhere(mark).mean(axis=0), abs=3)


@pytest.mark.parametrize("side", ["right", "left"])
def test_map_points_at_an_opacity_drawn_on_either_side(model, side):
    pixels = (
        phantom()
        if side == "right"
        else phantom() + (phantom() - phantom(opacity=0))[:, ::-1] - (phantom() - phantom(opacity=0))
    )
    prediction = model.predict_ungated(pixels)
    peak = peak_of(prediction.outputs["heat"], prediction.region)
    assert peak == pytest.approx((0.27 if side == "right" else 0.73, 0.6), abs=0.11)


@pytest.mark.parametrize(
    "uids",
    [("1.2", "1.23", "1.234"), ("1." + "2" * 62, "1." + "3" * 61, "1.4"), ("9.5", "9.3", "9.4")],
    ids=["short", "long", "those of the blanks"],
)
def test_results_name_their_source_whatever_its_uids(model, tmp_path, uids):
    study, series, instance = uids
    image = radiograph(StudyInstanceUID=study, SeriesInstanceUID=series, SOPInstanceUID=instance)
    pair = make_pair(analyze(save(image, tmp_path / "a.dcm"), model), model, "1.2.3")
    capture, report = (one.dataset() for one in pair.values())
    for result, made in zip((capture, report), pair.values(), strict=True):
        assert Reference.to(result) == made.reference and result.StudyInstanceUID == study
        assert result.file_meta.MediaStorageSOPInstanceUID == result.SOPInstanceUID
        assert {one.value for one in result.iterall() if one.keyword == "ReferencedSOPInstanceUID"} == {instance}
        assert not [one for one in result.iterall() if one.VR == "DA" and str(one.value).startswith("1000")]
    assert report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence[0].SeriesInstanceUID == series
