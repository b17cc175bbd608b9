"""An example is one picture shown to the networks: a case as it is, augmented, posed or altered, or a decoy."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from inference.bundle import Preprocessing
from inference.pose import UPRIGHT, Pose
from inference.preprocessing import Region, prepare
from inference.reading import read_radiograph
from training.data.augmentation import PERTURBATIONS, augment, black_out_lungs
from training.data.decoys import decoy
from training.data.lesions import draw_opacities
from training.data.manifest import Case

BLACKED_OUT = "blacked out"
ALTERATIONS = PERTURBATIONS | {BLACKED_OUT: black_out_lungs}


class Prepared(NamedTuple):
    picture: np.ndarray
    region: Region
    mask: np.ndarray
    """Where the radiologist's boxes lie in the picture."""


@dataclass(frozen=True, slots=True)
class Example:
    case: Case | None
    """None for a decoy."""
    draw: int = 0
    """Which random augmentation, or which decoy. 0 is the case as it is."""
    pose: Pose = UPRIGHT
    alteration: str = ""
    drawn_on: bool = False
    """With opacities drawn on its lungs, the same ones in every draw."""

    def prepared(self, settings: Preprocessing) -> Prepared:
        random = np.random.default_rng([self.case.order if self.case else 0, self.draw])
        pixels = read_radiograph(self.case.path).pixels if self.case else decoy(random)
        mask = np.zeros_like(pixels)
        rows, columns = pixels.shape
        for x, y, width, height in self.case.boxes if self.case else []:
            mask[round(y * rows) : round((y + height) * rows), round(x * columns) : round((x + width) * columns)] = 1
        if self.case and self.drawn_on:
            pixels, mask = draw_opacities(pixels, np.random.default_rng([self.case.order, 0, 1]))
        if self.case and self.draw:
            pixels, mask = augment(pixels, mask, random)
        if self.alteration:
            pixels = ALTERATIONS[self.alteration](pixels)
        picture, region = prepare(self.pose.apply(pixels), settings)
        return Prepared(picture, region, region.resample(mask, settings.size) if mask.any() else np.zeros_like(picture))
