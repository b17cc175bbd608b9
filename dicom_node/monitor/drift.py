"""Each scanner's weeks, against that scanner's own first weeks."""

import math
import time
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import accumulate

from dicom_node.store import Connection, tallies
from dicom_node.workflow.counting import BANDS, week_of

BASELINE_WEEKS, BASELINE_IMAGES, FEWEST = 4, 200, 30
# A change must be both beyond chance, over many scanners and weeks, and large enough to matter.
Z, KOLMOGOROV, LEAST_RATE_CHANGE, LEAST_SCORE_CHANGE = 4.0, 2.2, 0.05, 0.12
SHOWN_WEEKS = 12
FIRST_MONDAY = date(1970, 1, 5)


@dataclass
class Period:
    start: date
    weeks: int = 1
    images: int = 0
    scored: int = 0
    positive: int = 0
    bands: list[int] = field(default_factory=lambda: [0] * BANDS)
    moved: list[str] = field(default_factory=list)
    judged_over: int = 0
    """How many weeks, ending with this one, held enough images to judge it; 0 if it is not judged."""
    findings: dict[str, "Period"] = field(default_factory=dict)
    """The same counts for each finding alone."""

    def of(self, finding: str) -> "Period":
        if finding not in self.findings:
            self.findings[finding] = Period(self.start)
        return self.findings[finding]

    def add(self, outcome: str, band: int, images: int) -> None:
        self.images += images
        if outcome != "unscored":
            self.scored += images
            self.positive += images * (outcome == "positive")
            self.bands[band] += images

    def include(self, other: "Period") -> None:
        self.images, self.scored = self.images + other.images, self.scored + other.scored
        self.positive += other.positive
        self.bands = [ours + theirs for ours, theirs in zip(self.bands, other.bands, strict=True)]
        for name, theirs in other.findings.items():
            self.of(name).include(theirs)


@dataclass
class Scanner:
    name: str
    baseline: Period
    established: bool
    weeks: list[Period]
    """After the baseline, newest first."""
    state: str = field(init=False)

    def __post_init__(self) -> None:
        is_judged = any(week.judged_over for week in self.weeks[:2])
        quiet = "steady" if is_judged else "too few to judge" if self.established else "building its baseline"
        self.state = "moved" if self.alert else quiet

    @property
    def alert(self) -> str | None:
        """From this week or, while that is young, the last."""
        week = next((one for one in self.weeks[:2] if one.moved), None)
        return f"{self.name}, week of {week.start}: {'; '.join(week.moved)}." if week else None


def scanners(connection: Connection, now: float | None = None) -> list[Scanner]:
    this_week = week_of(now or time.time())
    found = []
    for name, first in tallies.first_weeks(connection).items():
        baseline, end = Period(FIRST_MONDAY + timedelta(weeks=first), 0), first
        while end < this_week and not _is_enough(baseline):
            _count(connection, name, {end: baseline})
            baseline.weeks, end = baseline.weeks + bool(baseline.images), end + 1  # it starts with its first image
        numbers = range(this_week, max(end, this_week - SHOWN_WEEKS + 1) - 1, -1)
        weeks = {number: Period(FIRST_MONDAY + timedelta(weeks=number)) for number in numbers}
        _count(connection, name, weeks)
        newest_first = list(weeks.values())
        for age, week in enumerate(newest_first if _is_enough(baseline) else ()):
            week.moved = _volume(week, baseline, complete=age > 0) + _judge(newest_first[age:], baseline)
        found.append(Scanner(name, baseline, _is_enough(baseline), newest_first))
    return found


def reset(connection: Connection, scanner: str) -> bool:
    """Forget its weeks. An empty count for this week keeps it on the list. Says whether there is such a scanner."""
    if is_known := tallies.forget(connection, scanner):
        tallies.add(connection, [tallies.Tally(scanner, week_of(time.time()), tallies.WHOLE_IMAGE, "unscored", 0, 0)])
    return is_known


def _count(connection: Connection, scanner: str, weeks: dict[int, Period]) -> None:
    for week, finding, outcome, band, images in tallies.of(connection, scanner, weeks):
        period = weeks[week] if finding == tallies.WHOLE_IMAGE else weeks[week].of(finding)
        period.add(outcome, band, images)


def _is_enough(baseline: Period) -> bool:
    return baseline.weeks >= BASELINE_WEEKS and baseline.scored >= BASELINE_IMAGES


def _volume(week: Period, baseline: Period, complete: bool) -> list[str]:
    usual = baseline.images / baseline.weeks
    is_large = week.images > 2 * usual or (complete and week.images < usual / 2)
    is_beyond_chance = abs(week.images - usual) > Z * math.sqrt(usual)
    return [f"{week.images} images, against {usual:.0f} a week"] * (is_large and is_beyond_chance)


def _judge(weeks: list[Period], baseline: Period) -> list[str]:
    """The first of these weeks. If it has too few scored images, it is pooled with as many earlier ones as it takes."""
    pool = Period(weeks[0].start, 0)
    for week in weeks if weeks[0].images else ():
        pool.include(week)
        pool.weeks += 1
        if pool.scored >= FEWEST:
            weeks[0].judged_over = pool.weeks
            break
    moved = _shifts(pool, baseline)
    for name, own in pool.findings.items() if len(pool.findings) > 1 else ():
        if (before := baseline.findings.get(name)) and before.scored >= FEWEST:
            moved += [f"{name}: {shift}" for shift in _shifts(own, before)]
    return [change + f" (over {pool.weeks} weeks)" * (pool.weeks > 1) for change in moved]


def _shifts(week: Period, baseline: Period) -> list[str]:
    moved = []
    rates = {
        "skip rate": [(period.images - period.scored, period.images) for period in (week, baseline)],
        "positive rate": [(period.positive, period.scored) for period in (week, baseline)],
    }
    for name, ((hits, count), (usual_hits, usual_count)) in rates.items():
        if count >= FEWEST:
            both, change = (hits + usual_hits) / (count + usual_count), abs(hits / count - usual_hits / usual_count)
            # The half image is the continuity correction, without which rare outcomes alarm too often.
            if change >= LEAST_RATE_CHANGE and change - 0.5 / count > Z * math.sqrt(
                both * (1 - both) * (1 / count + 1 / usual_count)
            ):
                moved.append(f"{name} {hits / count:.0%}, against {usual_hits / usual_count:.0%}")
    if week.scored >= FEWEST:
        pairs = zip(accumulate(baseline.bands), accumulate(week.bands), strict=True)
        gap = max((before / baseline.scored - now / week.scored for before, now in pairs), key=abs)
        if abs(gap) >= max(LEAST_SCORE_CHANGE, KOLMOGOROV * math.sqrt(1 / week.scored + 1 / baseline.scored)):
            moved.append(f"scores are {'higher' if gap > 0 else 'lower'}")
    return moved
