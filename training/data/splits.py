"""Deal cases into folds and a test part, and refuse data that would teach where an image came from."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from inference.table import DataError
from training.data.manifest import Case
from training.recipe import Split

TEST = -1
SOURCE_GIVES_IT_AWAY = 0.85


def deal(cases: Sequence[Case], groups: np.ndarray, strata: Sequence[object], split: Split, seed: int) -> np.ndarray:
    """Each case's fold from 0, or TEST. A group stays together, and each stratum is spread evenly."""
    members: dict[int, list[int]] = defaultdict(list)
    for index, group in enumerate(groups.tolist()):
        members[group].append(index)
    fixed = {} if split.test else _fixed_folds(cases, split.folds)
    shares = np.array([(1 - split.test) / split.folds] * split.folds + [split.test] * bool(split.test))
    dealt: dict[object, np.ndarray] = defaultdict(lambda: np.zeros(len(shares)))
    parts = np.empty(len(cases), int)
    shuffled = [members[group] for group in np.random.default_rng(seed).permutation(list(members)).tolist()]
    # Large groups first, so that the small ones can even things out.
    for group in sorted(shuffled, key=lambda group: -min(len(group), 4)):
        counts = dealt[Counter(strata[index] for index in group).most_common(1)[0][0]]
        part = next((fixed[index] for index in group if index in fixed), int(((counts + 0.5) / shares).argmin()))
        counts[part] += len(group)
        parts[group] = TEST if part == split.folds else part
    return parts


def _fixed_folds(cases: Sequence[Case], folds: int) -> dict[int, int]:
    numbers = {index: number for index, case in enumerate(cases) if (number := case.number("fold")) is not None}
    distinct = sorted(set(numbers.values()))
    if len(distinct) > folds:
        raise DataError(f"The fold column has {len(distinct)} values, and the recipe {folds} folds. Set split.folds.")
    return {index: distinct.index(number) for index, number in numbers.items()}


def require_unconfounded(cases: Sequence[Case], labels: np.ndarray, finding: str) -> None:
    """A case with no source counts as coming from its manifest."""
    sources = np.array([case.text("source").lower() or case.manifest.stem for case in cases])
    shares = {
        source: [np.mean(sources[labels == label] == source) for label in (0, 1)] for source in np.unique(sources)
    }
    # The balanced accuracy of guessing from the source. One with a single image would always guess right.
    lone = {source for source, count in Counter(sources.tolist()).items() if count < 3}
    accuracy = sum(np.mean(both) if source in lone else max(both) for source, both in shares.items()) / 2
    if accuracy >= SOURCE_GIVES_IT_AWAY:
        largest = sorted(shares, key=lambda source: -max(shares[source]))[:6]
        table = "; ".join(
            f"{one}: {shares[one][1]:.0%} of the positives, {shares[one][0]:.0%} of the negatives" for one in largest
        )
        raise DataError(
            f"The source alone predicts {finding} with a balanced accuracy of {accuracy:.0%} ({table}).\n"
            "A model would learn where an image came from, not what it shows. Take both classes from the same "
            "sources, or set  reproduction = true  in the recipe to reproduce a published result anyway."
        )
