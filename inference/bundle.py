"""A model is a folder: `model.json`, which says what the outputs mean, and the weights that were trained."""

import hashlib
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, model_validator

from inference.architectures import ARCHITECTURES, ModelError

DEFAULT = Path(__file__).parent / "default_model"
DESCRIPTION, WEIGHTS, CARD = "model.json", "weights.safetensors", "card.md"

# Results are written in the source image's character set, and all of those have ASCII in common.
Label = Annotated[str, StringConstraints(pattern=r"^[ -\[\]-~]{1,64}$")]
Sentence = Annotated[str, StringConstraints(pattern=r"^[ -~]{1,300}$")]
Identifier = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,39}$")]


class Result(StrEnum):
    NEGATIVE = "negative"
    INDETERMINATE = "indeterminate"
    POSITIVE = "positive"


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Preprocessing(Record):
    size: int = Field(224, ge=96, le=1024)
    crop: float = Field(0.05, ge=0, lt=0.5, description="share cut from each side of the exposed area")
    blur: float = Field(0.5, gt=0, description="in input pixels; hides how sharp the source was")
    contrast_limit: float = Field(3.0, ge=1, description="keeps equalization from amplifying noise in flat regions")


class Concept(Record):
    value: Label
    scheme: Label
    meaning: Label


class Wording(Record):
    positive: Sentence
    negative: Sentence
    indeterminate: Sentence
    caveat: Sentence | None = Field(None, description="shown with every result")


class FindingText(Record):
    """What a finding is called, and what may be said of it."""

    name: Identifier
    title: Label
    code: Concept
    wording: Wording
    derived_from: Identifier | None = Field(
        None, description="a screening result that rests on this finding's evidence, and is never more positive"
    )


class Calibration(Record):
    """From the fused score's logit to a probability, and from that to a result."""

    slope: float
    intercept: float
    negative_below: float
    positive_from: float
    prevalence: float


class Finding(FindingText):
    calibration: Calibration
    member_weights: list[float]


class MeasureText(Record):
    """A grade that is given when a finding is positive."""

    name: Identifier
    title: Label
    code: Concept
    finding: Identifier
    maximum: int


class Tops(Record):
    """The shape of the trained layers. Each member has one top for each fold, and serves their mean."""

    folds: int
    components: int
    hidden: int


class Gate(Record):
    frontal_from: float = Field(description="the least probability of an upright frontal chest that is scored")
    novelty_below: float = Field(description="how far from the training chests a scored image may lie")


class Population(Record):
    minimum_age: int = 18
    minimum_side: int = Field(128, description="pixels")


class Description(Record):
    format: Literal[1] = 1
    name: Label
    version: Label
    preprocessing: Preprocessing
    members: list[str] = Field(min_length=1)
    tops: Tops
    findings: list[Finding] = Field(min_length=1)
    measures: list[MeasureText] = []
    gate: Gate
    population: Population = Population()
    self_test: dict[str, list[float]] = Field({}, description="the outputs for the generated chest, when trained")
    provenance: dict[str, Any] = {}

    @property
    def learned(self) -> list[str]:
        """The findings that have evidence of their own, in the order of the network's outputs."""
        return [finding.name for finding in self.findings if not finding.derived_from]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if unknown := set(self.members) - set(ARCHITECTURES):
            raise ValueError(f"unknown architecture {unknown.pop()!r}")
        for index, finding in enumerate(self.findings):
            earlier = {other.name for other in self.findings[:index] if not other.derived_from}
            if finding.derived_from and finding.derived_from not in earlier:
                raise ValueError(f"{finding.name} must follow the finding that it is derived from")
            if len(finding.member_weights) != len(self.members):
                raise ValueError(f"{finding.name} needs one weight for each member")
        return self


@dataclass(frozen=True)
class Bundle:
    folder: Path
    description: Description
    digest: str

    @classmethod
    def open(cls, folder: Path | None = None) -> Self:
        folder = (folder or DEFAULT).resolve()
        try:
            text, weights = (folder / DESCRIPTION).read_bytes(), (folder / WEIGHTS).read_bytes()
            description = Description.model_validate_json(text)
        except OSError as error:
            raise ModelError(f"{folder} is not a model bundle: {error.strerror}: {error.filename}") from error
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"]))
            advice = " It may need a newer dicom-node." if where == "format" else ""
            raise ModelError(f"{folder / DESCRIPTION}: {where}: {fault['msg']}.{advice}") from error
        return cls(folder, description, hashlib.sha256(text + weights).hexdigest())

    @property
    def title(self) -> str:
        return f"{self.description.name} {self.description.version}"
