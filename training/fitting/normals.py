"""Thresholds that are set together, on normal chests."""

from collections.abc import Sequence

import numpy as np

from inference.bundle import Finding, Result
from inference.fusion import Score, decide
from training.recipe import Normals

Logits = dict[str, np.ndarray]
"""One image's, by learned finding and member."""
STEP = 0.05  # the share of a finding's false alarms that goes at a time


def raised(findings: Sequence[Finding], sets: Sequence[Sequence[Logits]], aims: Normals) -> list[Finding]:
    """Until every set meets the aims, the finding with the most false alarms gives some of them up.

    A finding that seldom fires on a normal chest keeps its thresholds, and so its sensitivity.
    """
    result = list(findings)
    steps = (1, {Result.POSITIVE}, aims.any_positive), (0, set(Result) - {Result.NEGATIVE}, 1 - aims.nothing_found)
    for which, unwanted, allowed in steps:
        for normals in sets:
            while True:
                scores = [decide(result, logits) for logits in normals]
                if np.mean([any(one.result in unwanted for one in chest.values()) for chest in scores]) <= allowed:
                    break
                if not _raise_the_noisiest(result, which, scores):
                    break
    return result


def _raise_the_noisiest(findings: list[Finding], which: int, scores: list[dict[str, Score]]) -> bool:
    """`which` of the two thresholds. False if no chest reaches it any more: only the members' disagreement is left."""
    by_finding = np.transpose([[one.probability for one in chest.values()] for chest in scores])
    alarms = [
        column[(column >= finding.thresholds[which]) & (not finding.derived_from)]
        for finding, column in zip(findings, by_finding, strict=True)
    ]
    index = int(np.argmax([len(one) for one in alarms]))
    if not len(alarms[index]):
        return False
    thresholds = list(findings[index].thresholds)
    thresholds[which] = np.nextafter(np.quantile(alarms[index], STEP, method="lower"), 2)
    findings[index] = findings[index].with_thresholds(*np.maximum.accumulate(thresholds))
    return True
