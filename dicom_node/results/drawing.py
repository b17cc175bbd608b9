"""The capture's picture: a headline, the radiograph, a line for each finding, and what the model assesses."""

from collections.abc import Iterator

import cv2
import numpy as np

from dicom_node.results.assessment import Assessment
from dicom_node.results.case import Case
from dicom_node.results.findings import FindingResult
from dicom_node.results.lettering import (
    BLACK,
    COLOURS,
    GREY,
    PANEL,
    WHITE,
    Colour,
    fill,
    fitting_size,
    line_height,
    stroke,
    width_of,
    wrapped,
    write,
)
from dicom_node.results.picture import WIDTH, shown
from dicom_node.results.wording import DISCLAIMER, NOT_NEGATIVE, capitalized, rounded, shortened
from inference.bundle import Result
from inference.fusion import DISAGREEMENT

MARGIN = 26
HEADLINE_HEIGHT, PICTURE_HEIGHT = 138, 900
HEADLINE, MEDIUM, SMALL, TINY = 72, 27, 21, 17
RESULT_AT, SCALE_AT, SCALE_WIDTH = 400, 630, 285
RULE = (52, 58, 68)


def draw(case: Case) -> np.ndarray:
    """RGB bytes."""
    assessment = case.assessment
    return np.vstack([_headline(assessment), _picture(case), *_findings(assessment), *_footer(case)])


def _band(height: int, colour: Colour = PANEL) -> np.ndarray:
    fill(band := np.empty((height, WIDTH, 3), np.uint8), 0, 0, WIDTH, height, colour)
    return band


def _headline(assessment: Assessment) -> np.ndarray:
    """Its shape tells the result in a thumbnail, and without colour: filled, dashed, plain, or boxed."""
    result = assessment.result
    colour = COLOURS[result]
    band = _band(HEADLINE_HEIGHT, colour if result is Result.POSITIVE else PANEL)
    possible = [one.finding.term for one in assessment.shown if one.result is not result]
    below = {
        Result.POSITIVE: "AI result: positive."
        + shortened(f" Also possible: {', '.join(possible)}.", 90) * bool(possible),
        Result.INDETERMINATE: "AI result: indeterminate. The model can neither confirm nor exclude this.",
        Result.NEGATIVE: "AI result: negative, only for what is listed below.",
        None: NOT_NEGATIVE,
    }[result]
    inks = (BLACK, BLACK) if result is Result.POSITIVE else (colour, WHITE)
    size = fitting_size(assessment.headline, HEADLINE, WIDTH - 2 * MARGIN)
    write(band, assessment.headline, MARGIN, 56 - line_height(size) // 2, size, inks[0], bold=True)
    write(band, below, MARGIN, 96, fitting_size(below, 24, WIDTH - 2 * MARGIN), inks[1])
    if result in (Result.INDETERMINATE, None):
        right, bottom = WIDTH - 5, HEADLINE_HEIGHT - 5
        stroke(band, np.array([(4, 4), (right, 4), (right, bottom), (4, bottom)]), colour, 7, 34 * bool(result))
    return band


def _picture(case: Case) -> np.ndarray:
    if not case.radiograph:
        band, words = _band(PICTURE_HEIGHT - 200, BLACK), "No picture is shown"
        write(band, words, (WIDTH - width_of(words, 36)) // 2, len(band) // 2 - 20, 36, GREY)
        return band
    picture = shown(case.radiograph, case.overlay, PICTURE_HEIGHT)
    spare = WIDTH - picture.shape[1]
    return cv2.copyMakeBorder(picture, 0, 0, spare // 2, spare - spare // 2, cv2.BORDER_CONSTANT)


def _paragraph(text: str, size: int, colour: Colour, indent: int = 0) -> Iterator[np.ndarray]:
    for line in wrapped(text, size, WIDTH - 2 * MARGIN - indent):
        write(band := _band(line_height(size)), line, MARGIN + indent, 0, size, colour)
        yield band


def _rule() -> np.ndarray:
    fill(band := _band(9), MARGIN, 4, WIDTH - MARGIN, 5, RULE)
    return band


def _findings(assessment: Assessment) -> Iterator[np.ndarray]:
    yield _band(8)
    if assessment.not_analyzed:
        yield from _paragraph(f"{capitalized(assessment.not_analyzed)}.", MEDIUM, WHITE)
        yield _rule()
    named = {one.finding.name for one in assessment.shown}
    for one in assessment.listed:
        is_named = one.finding.name in named
        yield _finding(one, is_named)
        if is_named:
            where = [f"{capitalized(one.location)}."] if one.location else []
            sentences = [*where, *_lean(one), *one.details]
        else:
            sentences = ["Covered by the other findings."] * (one.result is not Result.NEGATIVE) + one.details
        for text in (" ".join(sentences), *assessment.remarks(one)):
            yield from _paragraph(text, SMALL, WHITE if is_named else GREY, indent=22)
        yield _rule()


def _lean(one: FindingResult) -> list[str]:
    if one.result is not Result.INDETERMINATE:
        return []
    lean = f"Nearer to {'positive' if one.place_on_scale >= 0.5 else 'negative'}"
    return [f"{lean}, but {DISAGREEMENT}." if one.score.doubt == DISAGREEMENT else f"{lean}."]


def _finding(one: FindingResult, is_named: bool) -> np.ndarray:
    band, title, number = _band(42), one.finding.title, rounded(one.probability)
    colour = COLOURS[one.result] if is_named else GREY
    size = fitting_size(title, MEDIUM, RESULT_AT - MARGIN - 12)
    write(band, title, MARGIN, 20 - line_height(size) // 2, size, colour if is_named else WHITE, is_named)
    write(band, one.result.upper() if is_named else one.result, RESULT_AT, 5, 24, colour, is_named)
    _scale(band, one, colour if is_named else WHITE)
    write(band, number, WIDTH - MARGIN - width_of(number, MEDIUM), 3, MEDIUM, colour)
    return band


def _scale(band: np.ndarray, one: FindingResult, colour: Colour) -> None:
    """A bar that thickens at each of the two thresholds, and a dot for the finding's number."""
    third, middle = SCALE_WIDTH // 3, 11
    for index, threshold in enumerate(one.finding.thresholds, start=1):
        words = f"{threshold:.2f}" if 0.01 <= threshold <= 0.99 else f"{threshold:.3f}"
        write(band, words, SCALE_AT + index * third - width_of(words, TINY) // 2, middle + 10, TINY, GREY)
    for index, (half, shade) in enumerate([(1, 95), (3, 105), (6, 115)]):
        left = SCALE_AT + index * third
        fill(band, left, middle - half, left + third, middle + half, (shade, shade + 6, shade + 14))
        if index:
            fill(band, left - 1, middle - 9, left + 1, middle + 9, GREY)
    centre = (SCALE_AT + round(one.place_on_scale * SCALE_WIDTH), middle)
    for radius, ink in ((10, PANEL), (8, colour)):
        cv2.circle(band, centre, radius, ink, cv2.FILLED, cv2.LINE_AA)


def _footer(case: Case) -> Iterator[np.ndarray]:
    assessment = case.assessment
    yield _band(3)
    yield from _paragraph(assessment.comparison, SMALL, WHITE)
    for note in assessment.notes:
        yield from _paragraph(note, SMALL, COLOURS[Result.INDETERMINATE])
    yield from _paragraph(assessment.scope.inclusion, SMALL - 1, GREY)
    yield from _paragraph(assessment.scope.exclusion, SMALL, WHITE)
    yield from _paragraph(f"Image: {case.image}." if case.image else "", SMALL, GREY)
    yield from _paragraph(f"{DISCLAIMER} Model: {case.equipment.model}.", SMALL, GREY)
    yield _band(14)
