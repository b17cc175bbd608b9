"""The same picture gets the same score, however it is stored."""

from itertools import islice

import cv2
import numpy as np
import pytest
from pydicom import uid

from inference.ensemble import Ensemble
from inference.reading import read_radiograph
from inference.reading.rendering import render
from inference.runtimes import candidates
from tests.support.forms import DICOM_FORMS, PICTURE_FORMS, write
from tests.support.images import as_read, chest, encoded, radiograph

TOLERANCE = 0.03


def probabilities(model, path):
    return [score.probability for score in model.predict(read_radiograph(path)).scores.values()]


@pytest.mark.parametrize("form", [*DICOM_FORMS, *PICTURE_FORMS])
def test_form_does_not_move_the_score(model, tmp_path, form):
    expected = probabilities(model, write("12 bits", chest(700), tmp_path))
    assert probabilities(model, write(form, chest(700), tmp_path)) == pytest.approx(expected, abs=TOLERANCE)


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 0.02), ("int8", 0.05)])
def test_form_does_not_move_scores_near_the_thresholds(model, public_data, tmp_path, precision, tolerance):
    """Where the probability is steepest. In int8, each form is also rounded in its own way."""
    (runtime,) = (one for one in candidates(model.bundle, "openvino") if one.precision == precision)
    model = Ensemble(model.bundle, runtime)
    pictures = (read_radiograph(path).pixels for path in sorted((public_data / "cohen").iterdir())[::7])
    scored = ((pixels, probabilities(model, write("12 bits", pixels, tmp_path))) for pixels in pictures)
    steep = list(islice((pair for pair in scored if 0.25 < pair[1][0] < 0.75), 4))
    assert len(steep) == 4
    for pixels, expected in steep:
        for form in ("8 bits", "MONOCHROME1", "sigmoid", "padded", "collimated", "detector size", "twice the size"):
            assert probabilities(model, write(form, pixels, tmp_path)) == pytest.approx(expected, abs=tolerance), form


@pytest.mark.parametrize("side", [2001, 2800])
def test_large_jpeg_2000_is_decoded_at_half_size_and_scores_the_same(model, side):
    plain = radiograph(chest(side))
    whole, half = render(as_read(plain)), render(as_read(encoded(plain, uid.JPEG2000Lossless)))
    assert half.pixels.shape == ((side + 1) // 2,) * 2
    assert np.abs(cv2.resize(half.pixels, whole.pixels.shape) - whole.pixels).mean() < 0.003
    first, second = (model.predict(one).scores["lung_opacity"].probability for one in (whole, half))
    assert first == pytest.approx(second, abs=0.02)
