"""The radiograph as people see it, in the capture and the console: put right, and under its heat map."""

from dataclasses import astuple, dataclass
from typing import Any, Self

import cv2
import numpy as np

from inference.pose import UPRIGHT, Pose
from inference.prediction import Prediction, smooth
from inference.preprocessing import Region
from inference.radiograph import Radiograph

WIDTH = MAX_HEIGHT = 1024
HEAT = (255, 140, 30)
OUTLINE_AT = 0.6  # of the map's peak


@dataclass(frozen=True)
class Overlay:
    """What it takes to draw an image as it was scored. It is kept with the job."""

    pose: Pose
    region: Region
    heat: np.ndarray | None

    @classmethod
    def of(cls, prediction: Prediction | None) -> Self | None:
        return cls(prediction.pose, prediction.region, prediction.heat) if prediction else None

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(Pose(*stored["pose"]), Region(*stored["region"]), stored["heat"] and np.array(stored["heat"]))

    @property
    def shows(self) -> bool:
        """Whether the picture is any different with it."""
        return self.heat is not None or self.pose != UPRIGHT

    def as_json(self) -> dict[str, Any]:
        heat = None if self.heat is None else (self.heat * (255 / self.heat.max())).round().astype(int).tolist()
        return {"pose": astuple(self.pose), "region": astuple(self.region), "heat": heat}


def shown(radiograph: Radiograph, overlay: Overlay | None) -> np.ndarray:
    """RGB bytes, as large as fits the capture."""
    gray = cv2.convertScaleAbs(radiograph.pixels, alpha=255)
    if overlay:
        gray = overlay.pose.undo(gray, white=255)
    scale = min(WIDTH / gray.shape[1], MAX_HEIGHT / gray.shape[0])
    size = [max(1, round(side * scale)) for side in gray.shape[::-1]]
    gray = cv2.resize(gray, size, interpolation=cv2.INTER_AREA if scale < 0.8 else cv2.INTER_LINEAR)
    picture = cv2.cvtColor(gray, cv2.COLOR_GRAY2RGB)
    if overlay and overlay.heat is not None:
        _tint(picture, overlay.region, smooth(overlay.heat))
    return picture


def _tint(picture: np.ndarray, region: Region, heat: np.ndarray) -> None:
    """A tint that grows with the map, inside an outline. The lung stays readable through it."""
    rows, columns = picture.shape[:2]
    area = picture[
        round(region.top * rows) : round(region.bottom * rows),
        round(region.left * columns) : round(region.right * columns),
    ]
    heat = cv2.resize(cv2.convertScaleAbs(heat, alpha=255), area.shape[1::-1])
    strength = ((np.arange(256) / 255 - 0.4) / 0.6).clip(0, 1)[:, None, None]
    # Taking blue and some green away tints bright lung, which adding orange would only saturate.
    gains = (255 - strength * np.array([0, 50, 125])).astype(np.uint8)
    area[:] = cv2.multiply(area, cv2.LUT(cv2.cvtColor(heat, cv2.COLOR_GRAY2RGB), gains), scale=1 / 255)
    outlines, _ = cv2.findContours(
        cv2.inRange(heat, np.array(255 * OUTLINE_AT), np.array(255.0)), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    offset = (round(region.left * columns), round(region.top * rows))
    cv2.drawContours(picture, outlines, -1, HEAT, 2, offset=offset)
