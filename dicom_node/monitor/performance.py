"""How a model does against the studies' labels. An indeterminate result is never counted as right."""

from collections import Counter, defaultdict
from itertools import groupby
from typing import Any

from dicom_node.domain.analysis import RESULTS
from dicom_node.domain.reading import DISPUTED, NO, UNSURE, YES
from dicom_node.store import Connection, label_counts
from dicom_node.store.study_list import Scope
from training.intervals import wilson

Cells = Counter[tuple[str, str | None]]
"""Studies by label and result."""
Figures = dict[str, Any]


def local_figures(
    connection: Connection, model: str, scope: Scope, by: str = "finding", finding: str | None = None
) -> dict[str, Figures]:
    """For each finding; or, of one finding, for each `month` of the study date or each `scanner`."""
    cells: dict[str, Cells] = defaultdict(Counter)
    for (group, label, result), count in label_counts.counts(connection, model, scope, by, finding).items():
        cells[group][label, result] = count
    return {group: _figures(cells[group]) for group in sorted(cells)}


def _figures(cells: Cells) -> Figures:
    table = {label: {result: cells[label, result] for result in reversed(RESULTS)} for label in (YES, NO)}
    sick, well = (sum(table[label].values()) for label in (YES, NO))
    return {
        "studies": sick + well,
        "cells": table,
        "sensitivity": _share(table[YES]["positive"], sick),
        "specificity": _share(table[NO]["negative"], well),
        "indeterminate": _share(table[YES]["indeterminate"] + table[NO]["indeterminate"], sick + well),
        "not_scored": sum(count for (_, result), count in cells.items() if result is None),
    } | {left_out: sum(cells[left_out, result] for result in (*RESULTS, None)) for left_out in (DISPUTED, UNSURE)}


def _share(hits: int, count: int) -> Figures:
    return {
        "count": hits,
        "of": count,
        "share": hits / count if count else None,
        "interval": wilson(hits, count) if count else None,
    }


def comparison(connection: Connection, model: str, other: str, scope: Scope) -> dict[str, dict[str, Figures]]:
    """By finding, each of two models on the studies that both have scored."""
    cells: dict[str, dict[str, Cells]] = defaultdict(lambda: {model: Counter(), other: Counter()})
    for finding, label, ours, theirs, count in label_counts.side_by_side(connection, model, other, scope):
        cells[finding][model][label, ours] += count
        cells[finding][other][label, theirs] += count
    return {finding: {digest: _figures(one) for digest, one in both.items()} for finding, both in cells.items()}


def at_threshold(connection: Connection, model: str, finding: str, threshold: float, scope: Scope) -> Figures:
    """If this one threshold had divided positive from negative."""
    cells: Cells = Counter()
    for label, reaches, count in label_counts.reaching(connection, model, finding, threshold, scope):
        if label in (YES, NO):
            cells[label, "positive" if reaches else "negative"] = count
    return _figures(cells)


def agreement(connection: Connection, scope: Scope) -> dict[str, Figures]:
    """By finding, between a study's first two blind reviews, where both say yes or no. `kappa` is Cohen's."""
    pairs: dict[str, Counter[tuple[bool, bool]]] = defaultdict(Counter)
    for _, rows in groupby(label_counts.blind_answers(connection, scope), lambda row: row.study_id):
        first, *others = {row.reader_id: row.answers for row in rows}.values()
        for finding, answer in first.items() if others else ():
            if None not in (pair := (answer, others[0].get(finding))):
                pairs[finding][pair] += 1
    return {finding: _agreement(said) for finding, said in pairs.items()}


def _agreement(said: Counter[tuple[bool, bool]]) -> Figures:
    count, same = said.total(), said[True, True] + said[False, False]
    first, second = ((said[True, True] + said[pair]) / count for pair in ((True, False), (False, True)))
    chance = first * second + (1 - first) * (1 - second)
    return _share(same, count) | {"kappa": (same / count - chance) / (1 - chance) if chance < 1 else None}
