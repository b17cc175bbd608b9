"""From outcomes to the figures in metrics.json."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from inference.bundle import Description, Result
from training.data.manifest import Case
from training.evaluation import statistics as stats
from training.evaluation.outcomes import Outcome
from training.recipe import Subset

Figures = dict[str, Any]
AGE_BANDS = {"under 18": 18, "18 to 39": 40, "40 to 64": 65, "65 and over": 1000}


def age_of(case: Case) -> int | None:
    years = re.fullmatch(r"(\d{1,3})([.,]\d+)? ?y?", case.text("age").lower())
    return int(years[1]) if years else None


def _age_band(case: Case) -> str:
    age = age_of(case)
    return "" if age is None else next(band for band, end in AGE_BANDS.items() if age < end)


SUBGROUPS: dict[str, Callable[[Case], str]] = {
    "view": lambda case: case.text("view").upper(),
    "sex": lambda case: case.text("sex").upper()[:1],
    "age": _age_band,
}


def labelled(outcomes: Sequence[Outcome], finding: str) -> list[Outcome]:
    return [one for one in outcomes if one.case.is_frontal and one.case.label(finding) is not None]


def columns(outcomes: Sequence[Outcome], finding: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The labels, probabilities and logits of those that were scored."""
    scored = [one for one in labelled(outcomes, finding) if one.scores]
    labels, scores = [one.case.label(finding) for one in scored], [one.scores[finding] for one in scored]
    return (
        np.array(labels, bool),
        np.array([one.probability for one in scores]),
        np.array([one.logit for one in scores]),
    )


def figures(outcomes: Sequence[Outcome], finding: str) -> Figures:
    """An indeterminate result is never counted as right. An unscored image is counted, but is in no rate."""
    outcomes = labelled(outcomes, finding)
    scored = [one for one in outcomes if one.scores]
    sick, probabilities, logits = columns(scored, finding)
    results = np.array([one.scores[finding].result for one in scored], str)
    positive, negative, everyone = results == Result.POSITIVE, results == Result.NEGATIVE, sick | True

    def f1(called: np.ndarray, truth: np.ndarray) -> stats.Statistic:
        return lambda weights: 2 * (weights @ (called & truth)) / (weights @ called + weights @ truth)

    statistics = {
        "auc": stats.auc(sick, logits),
        "f1": f1(positive, sick),
        "f1_of_negatives": f1(negative, ~sick),
        "calibration_error": stats.calibration_error(sick, probabilities),
    }
    shares = {
        "accuracy": (np.where(sick, positive, negative), everyone),
        "accuracy_at_half": ((probabilities >= 0.5) == sick, everyone),
        "sensitivity": (positive, sick),
        "specificity": (negative, ~sick),
        "precision": (sick, positive),
        "npv": (~sick, negative),
        "not_called_negative": (~negative, sick),
        "falsely_positive": (positive, ~sick),
        "indeterminate": (~positive & ~negative, everyone),
    }
    confusion = {name: dict.fromkeys([*map(str, Result), "unscored"], 0) for name in ("negative", "positive")}
    for one in outcomes:
        called = one.scores[finding].result if one.scores else "unscored"
        confusion["positive" if one.case.label(finding) else "negative"][called] += 1
    counts = {"images": len(outcomes), "unscored": len(outcomes) - len(scored), "confusion": confusion}
    return counts | stats.estimate(np.array([one.group for one in scored]), statistics, shares)


def member_figures(outcomes: Sequence[Outcome], finding: str, titles: Sequence[str]) -> dict[str, Figures]:
    """Each member alone, with one threshold at 0.5."""
    result = {}
    for index, title in enumerate(titles):
        alone = []
        for one in labelled(outcomes, finding):
            if score := one.scores.get(finding):
                probability = score.members[index]
                verdict = Result.POSITIVE if probability >= 0.5 else Result.NEGATIVE
                own = replace(score, probability=probability, result=verdict, logit=score.member_logits[index])
                alone.append(replace(one, scores={finding: own}))
        result[title if titles.count(title) == 1 else f"{title} ({index + 1})"] = figures(alone, finding)
    return result


def subgroups(outcomes: Sequence[Outcome], finding: str) -> dict[str, Figures]:
    result = {}
    for column, value_of in SUBGROUPS.items():
        values = [value_of(one.case) for one in outcomes]
        for value in sorted(set(values) - {""}, key=lambda value: (value != "under 18", value))[:8]:
            if members := labelled([one for one, own in zip(outcomes, values, strict=True) if own == value], finding):
                result[f"{column} {value}"] = figures(members, finding)
    return result


def sets_of(outcomes: Sequence[Outcome], subsets: Sequence[Subset] = ()) -> dict[str, list[Outcome]]:
    sets: dict[str, list[Outcome]] = {}
    for one in outcomes:
        sets.setdefault(one.case.manifest.stem, []).append(one)
    for subset in subsets:
        wanted = {column: {value.lower() for value in values} for column, values in subset.where.items()}
        listed = sets.get(subset.manifest, [])
        if chosen := [one for one in listed if all(one.case.text(key).lower() in wanted[key] for key in wanted)]:
            sets[subset.title] = chosen
    return sets


def pointing(outcomes: Sequence[Outcome]) -> Figures | None:
    """How often the map's peak lies in a box; beside it, how often the best fixed point does, chosen in hindsight."""
    if not (boxed := [one for one in outcomes if one.peak and one.case.boxes]):
        return None

    def hits(case: Case, x: Any, y: Any) -> np.ndarray:
        return np.any(
            [(left <= x) & (x <= left + w) & (top <= y) & (y <= top + h) for left, top, w, h in case.boxes], axis=0
        )

    grid = np.meshgrid(*[np.linspace(0, 1, 41)] * 2)
    fixed = float(np.max(sum(hits(one.case, *grid).astype(int) for one in boxed))) / len(boxed)
    inside = [bool(hits(one.case, *one.peak)) for one in boxed if one.peak]
    return stats.share(inside, [one.group for one in boxed]) | {"best_fixed_point": round(fixed, 4)}


def agreement(outcomes: Sequence[Outcome], measure: str) -> Figures | None:
    if len(graded := [one for one in outcomes if measure in one.measures and one.case.text(measure)]) < 3:
        return None
    given, truth = np.array([(one.measures[measure], one.case.number(measure)) for one in graded], float).T
    statistics = {
        "r": stats.correlation(given, truth),
        "mean_error": lambda weights: weights @ np.abs(given - truth) / weights.sum(),
    }
    return {"images": len(graded)} | stats.estimate(np.array([one.group for one in graded]), statistics, {})


def gate_figures(outcomes: Sequence[Outcome]) -> dict[str, Figures]:
    kinds = {"frontal chests scored": True, "other views scored": False}
    chosen = {title: [one for one in outcomes if one.case.is_frontal is frontal] for title, frontal in kinds.items()}
    return {
        title: stats.share([not one.unscored for one in some], [one.group for one in some])
        for title, some in chosen.items()
        if some
    }


def summarize(
    description: Description,
    outcomes: Sequence[Outcome],
    headline: dict[str, list[Outcome]],
    sets: dict[str, list[Outcome]],
    folds: dict[str, dict[int, list[Outcome]]],
) -> Figures:
    """`headline` and `folds` give, for each finding, the outcomes that stand for it."""
    titles = [member.title for member in description.members]
    return {
        "model": {"name": description.name, "version": description.version},
        "findings": {
            name: figures(some, name)
            | {"members": member_figures(some, name, titles), "subgroups": subgroups(some, name)}
            | {"folds": {str(fold + 1): figures(part, name) for fold, part in sorted(folds.get(name, {}).items())}}
            for name, some in headline.items()
        },
        "sets": {
            title: {
                finding.name: figures(some, finding.name) | {"subgroups": subgroups(some, finding.name)}
                for finding in description.findings
                if labelled(some, finding.name)
            }
            for title, some in sets.items()
        },
        "heat_map": pointing(outcomes),
        "measures": {one.name: found for one in description.measures if (found := agreement(outcomes, one.name))},
        "gate": gate_figures(outcomes),
    }
