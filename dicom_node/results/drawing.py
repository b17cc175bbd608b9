"""The capture's picture: the radiograph above a panel that can be read at half a screen."""

from functools import cache, lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dicom_node.analyze.analysis import Analysis
from dicom_node.analyze.summary import rounded
from dicom_node.results.instance import DISCLAIMER
from dicom_node.results.picture import HEAT, WIDTH, Overlay, shown
from inference.bundle import Result
from inference.radiograph import Radiograph

MARGIN = 28
LARGE, MEDIUM, SMALL, TINY = 36, 25, 22, 20
Colour = tuple[int, int, int]
PANEL, WHITE, GREY, NOT_ANALYZED = (18, 21, 26), (238, 240, 243), (172, 179, 189), (205, 160, 255)
# No green for a negative: it is no all-clear.
RESULT_COLOURS = {Result.POSITIVE: HEAT, Result.INDETERMINATE: (250, 225, 100), Result.NEGATIVE: (140, 195, 255)}


class Line(NamedTuple):
    text: str
    size: int = SMALL
    colour: Colour = GREY
    right: str = ""
    space_above: int = 0


def draw(analysis: Analysis, model: str) -> np.ndarray:
    """RGB bytes."""
    return np.vstack(bands(analysis, model))


def bands(analysis: Analysis, model: str, plain: np.ndarray | None = None) -> list[np.ndarray]:
    """The picture and the panel. `plain` is the picture's band without an overlay, if that is at hand."""
    panel, overlay = _panel(tuple(_lines(analysis, model))), Overlay.of(analysis.prediction)
    if not analysis.radiograph:
        picture = np.zeros((max(0, 1000 - len(panel)), WIDTH, 3), np.uint8)
        _write(picture, "No picture is shown", MARGIN, len(picture) // 2, LARGE, GREY)
    elif plain is None or (overlay and overlay.shows):
        picture = picture_band(analysis.radiograph, overlay)
    else:
        picture = plain
    return [picture, panel]


def picture_band(radiograph: Radiograph, overlay: Overlay | None) -> np.ndarray:
    picture = shown(radiograph, overlay)
    spare = WIDTH - picture.shape[1]
    return cv2.copyMakeBorder(picture, 0, 0, spare // 2, spare - spare // 2, cv2.BORDER_CONSTANT) if spare else picture


def _lines(analysis: Analysis, model: str) -> list[Line]:
    lines = []
    if analysis.unscored:
        reason = str(analysis.unscored)
        lines += [
            Line("NOT ANALYZED", LARGE, NOT_ANALYZED),
            Line(f"{reason[0].upper()}{reason[1:]}.", MEDIUM, WHITE),
            Line("This is not a negative result.", MEDIUM, WHITE),
        ]
    if prediction := analysis.prediction:
        for name, score in prediction.scores.items():
            finding, derived = score.finding, bool(score.finding.derived_from)
            number = f"{'score' if finding.screening else 'probability'} {rounded(score.probability)}"
            heading = f"{finding.title}: {score.result.upper()}"
            lines.append(Line(heading, MEDIUM if derived else LARGE, RESULT_COLOURS[score.result], number, 14))
            if not derived:
                lines.append(Line(score.statement, MEDIUM, WHITE))
            for measure, value in prediction.measures.items():
                if measure.finding == name:
                    lines.append(Line(f"{measure.title}: {value:.1f} of {measure.maximum}", MEDIUM, WHITE))
            if finding.wording.caveat:
                lines.append(Line(finding.wording.caveat))
        lines += [Line(note, SMALL, WHITE) for note in analysis.notes]
    return [*lines, Line(DISCLAIMER, SMALL, WHITE, space_above=16), Line(model, TINY)]


def _panel(lines: tuple[Line, ...]) -> np.ndarray:
    rows = [
        line._replace(text=part, right="" if index else line.right, space_above=0 if index else line.space_above)
        for line in lines
        for index, part in enumerate(
            _wrapped(line.text, line.size, WIDTH - 2 * MARGIN - _width(f"{line.right}", line.size))
        )
    ]
    rows[0] = rows[0]._replace(space_above=0)
    panel = np.empty((sum(row.space_above + _height(row.size) for row in rows) + 36, WIDTH, 3), np.uint8)
    panel[:] = np.tile(np.array(PANEL, np.uint8), (WIDTH, 1))
    top = 18
    for row in rows:
        top += row.space_above
        _write(panel, row.text, MARGIN, top, row.size, row.colour)
        if row.right:
            _write(panel, row.right, WIDTH - MARGIN - _width(row.right, row.size), top, row.size, row.colour)
        top += _height(row.size)
    return panel


def _height(size: int) -> int:
    return round(size * 1.3)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


# Setting type takes milliseconds a line, and captures share nearly all their lines.
@lru_cache(maxsize=4096)
def _width(text: str, size: int) -> int:
    return round(_font(size).getlength(text)) + 2


@lru_cache(maxsize=256)
def _wrapped(text: str, size: int, width: int) -> list[str]:
    lines = [""]
    for word in text.split():
        if lines[-1] and _width(f"{lines[-1]} {word}", size) > width:
            lines.append("")
        lines[-1] = f"{lines[-1]} {word}".strip()
    return lines


@lru_cache(maxsize=256)
def _typeset(text: str, size: int, colour: Colour, ground: Colour) -> np.ndarray:
    strip = Image.new("RGB", (min(_width(text, size), WIDTH - MARGIN), _height(size)), ground)
    ImageDraw.Draw(strip).text((0, 0), text, colour, _font(size))
    return np.asarray(strip)


def _write(canvas: np.ndarray, text: str, left: int, top: int, size: int, colour: Colour) -> None:
    strip = _typeset(text, size, colour, tuple(canvas[top, left].tolist()))
    canvas[top : top + strip.shape[0], left : left + strip.shape[1]] = strip
