"""Turn a recipe's members into trunks, each with the place that its ImageNet weights come from."""

import hashlib
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import keras

from inference.architectures import ARCHITECTURES, ModelError
from inference.bundle import Layout, Trunk
from inference.networks.extractor import extractor
from inference.networks.trunks import DEFINITIONS
from inference.table import DataError
from training.recipe import Recipe

LAYOUTS: dict[str, Layout] = {".safetensors": "torchvision", ".weights.h5": "keras", ".h5": "keras"}


@dataclass(frozen=True)
class Origin:
    trunk: Trunk
    weights: Path | str | None
    """As `extractor` takes them."""
    identity: str
    """Differs whenever the weights do."""

    def network(self, size: int) -> keras.Model:
        if self.weights is None:
            keras.utils.set_random_seed(0)
        return extractor(self.trunk, size, self.weights)


def resolve_members(recipe: Recipe, without: Collection[str], notes: list[str]) -> dict[str, list[Origin]]:
    """By the recipe's name for each member. What had to change is added to `notes`."""
    members = {}
    for member in recipe.members:
        origins = []
        for part in member.split("+"):
            if not (match := re.fullmatch(r"\s*(\w+)(?:@(\d+))?\s*", part)) or match[1] not in ARCHITECTURES:
                raise DataError(f"members: {part!r} is none of {', '.join(ARCHITECTURES)}.")
            name, size = match[1], int(match[2] or recipe.preprocessing.size)
            try:
                if name in without:
                    raise ModelError("left out on request")
                origins.append(_origin(name, size, recipe))
            except ModelError:
                if name not in recipe.stand_ins and name not in without:
                    raise
                other = recipe.stand_ins.get(name)
                instead = f"{ARCHITECTURES[other].title} stands in for it" if other else "it is left out"
                notes.append(f"The weights of {ARCHITECTURES[name].title} were not available: {instead}.")
                origins += [_origin(other, size, recipe)] if other else []
        if origins:
            members[member] = origins
    if not members:
        raise DataError("None of the recipe's members has weights here. Set weights to a folder that holds them.")
    if recipe.weights == "random":
        notes.append("The trunks started from random weights, not ImageNet's.")
    return members


def _origin(name: str, size: int, recipe: Recipe) -> Origin:
    def origin(layout: Layout, weights: Path | str | None, identity: str, stored: bool = True) -> Origin:
        if layout == "keras" and not recipe.heads:
            raise DataError(f"{name} in Keras's layout cannot be cut for the spatial top. Set heads, or use the hub.")
        whole, stored = bool(recipe.heads), stored or bool(recipe.fitting.tune)
        blocks = None if whole else recipe.spatial.blocks.get(name)
        trunk = Trunk(architecture=name, size=size, whole=whole, blocks=blocks, layout=layout, stored=stored)
        return Origin(trunk, weights, identity)

    published, source = ARCHITECTURES[name].published, recipe.weights
    if source in ("auto", "hub") and published:
        return origin("torchvision", published.fetch(), published.sha256, stored=False)
    if source == "hub":
        raise ModelError(f"No weights for {name} are pinned on the hub. Set weights to 'keras' or to a folder.")
    if source in ("auto", "keras"):
        from_keras = origin("keras", "imagenet", "keras")
        from_keras.network(size)  # a download that fails must fail now
        return from_keras
    if source == "random":
        return origin("torchvision" if name in DEFINITIONS else "keras", None, f"random {keras.__version__}")
    for suffix, layout in LAYOUTS.items():
        if (file := Path(source, name + suffix)).is_file() and (layout == "keras" or name in DEFINITIONS):
            with file.open("rb") as stream:
                return origin(layout, file, hashlib.file_digest(stream, "sha256").hexdigest())
    raise ModelError(f"{source} holds no {name}.safetensors (timm's) and no {name}.h5 (Keras's, without the top).")
