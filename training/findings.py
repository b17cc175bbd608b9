"""Which findings a run trains, what they are called, and which cases teach and calibrate each."""

import re
from collections.abc import Sequence

import numpy as np

from inference.bundle import PRIVATE_SCHEME, Concept, FindingText, Wording
from inference.table import DataError
from training.data.manifest import Case
from training.recipe import FindingRecipe, Recipe

NOT_FINDINGS = {"path", "patient", "source", "view", "age", "sex", "boxes", "fold", ""}
KNOWN = {
    "lung_opacity": FindingText(
        name="lung_opacity",
        title="Lung opacity",
        code=Concept(value="112001", scheme="DCM", meaning="Opacity"),
        wording=Wording(
            positive="Lung opacity, compatible with COVID-19 pneumonia among other causes.",
            negative="No lung opacity detected. This does not exclude infection. "
            "Not assessed: pneumothorax, effusion, nodules, tubes.",
            indeterminate="Lung opacity can be neither confirmed nor excluded",
        ),
    ),
    "covid19": FindingText(
        name="covid19",
        title="Appearance compatible with COVID-19",
        code=Concept(
            value="COVID19-SCREEN", scheme=PRIVATE_SCHEME, meaning="Appearance compatible with COVID-19 pneumonia"
        ),
        wording=Wording(
            positive="Appearance compatible with COVID-19 pneumonia, among other causes.",
            negative="No appearance of COVID-19 pneumonia detected. This does not exclude infection.",
            indeterminate="An appearance of COVID-19 pneumonia can be neither confirmed nor excluded",
            caveat="The score is not the chance of infection, and does not tell COVID-19 from other pneumonias.",
        ),
        screening=True,
        derived_from="lung_opacity",
    ),
}


def labels(cases: Sequence[Case], finding: str) -> np.ndarray:
    """1, 0, or NaN for unknown."""
    return np.array([case.label(finding) for case in cases], float)


def choose(recipe: Recipe, cases: Sequence[Case]) -> list[tuple[FindingText, FindingRecipe]]:
    """Learned findings first."""
    wanted = recipe.findings or {column: FindingRecipe() for column in _label_columns(cases)}
    present = {name: one for name, one in wanted.items() if {0, 1} <= set(labels(cases, name))}
    texts = [_text(name, one, set(present)) for name, one in present.items()]
    if not texts:
        looked_for = " or ".join(wanted) or "a finding"
        raise DataError(f"There is nothing to learn: no column for {looked_for} holds both 1s and 0s.")
    return sorted(zip(texts, present.values(), strict=True), key=lambda pair: bool(pair[0].derived_from))


def _label_columns(cases: Sequence[Case]) -> list[str]:
    """Those that hold labels for the most part: a stray value in one is then an error, not a reason to pass it over."""
    columns = []
    for column in dict.fromkeys(column for case in cases for column in case.columns if column not in NOT_FINDINGS):
        filled = [case for case in cases if case.text(column)]
        if filled and sum(case.holds_label(column) for case in filled) >= 0.9 * len(filled):
            if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", column):
                raise DataError(f"The column {column!r} cannot name a finding: use up to 40 letters, digits and _.")
            columns.append(column)
    return columns


def _text(name: str, recipe: FindingRecipe, trained: set[str]) -> FindingText:
    title = recipe.title or name.replace("_", " ").capitalize()
    text = KNOWN.get(name) or FindingText(
        name=name,
        title=title,
        code=Concept(value=name.upper(), scheme=PRIVATE_SCHEME, meaning=title),
        wording=Wording(
            positive=f"{title} detected.",
            negative=f"{title} not detected. Nothing else was assessed.",
            indeterminate=f"{title} can be neither confirmed nor excluded",
        ),
    )
    given = {key: value for key in FindingText.model_fields if (value := getattr(recipe, key, None)) is not None}
    text = text.model_copy(update=given)
    return text if text.derived_from in trained else text.model_copy(update={"derived_from": None})
