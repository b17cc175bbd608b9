"""One backfill, day by day, with its progress."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import date

from rich.console import Console
from rich.progress import Progress

from dicom_node import UserError
from dicom_node.backfill.fetching import OUTCOMES, Fetcher
from dicom_node.backfill.finding import Finder
from dicom_node.config.settings import Settings
from dicom_node.node import running
from dicom_node.store.database import Store
from dicom_node.store.leases import is_node_running

MOST_FAILURES_IN_A_ROW = 10
FAILED = "failed"
console = Console(stderr=True, highlight=False, markup=False)


@contextmanager
def beside_a_node(settings: Settings) -> Iterator[Store]:
    """The store of the node that is running, or of one that runs until the backfill is over."""
    with ExitStack() as stack:
        if is_node_running(settings):
            if hasattr(os, "nice"):
                os.nice(19)
            yield stack.enter_context(closing(Store.of(settings)))
        else:
            console.print("No node is running on that data folder, so one runs for as long as this takes.")
            yield (node := stack.enter_context(running(settings))).store
            node.settle()


def fetch_days(finder: Finder, fetcher: Fetcher, days: Sequence[date]) -> Counter[str]:
    """Shows a bar in a terminal, and elsewhere a line for each day. Gives how many studies had each outcome."""
    counts, in_a_row = Counter[str](), 0
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Searching", total=len(days))
        for number, day in enumerate(days):
            studies = finder.studies(day)
            for done, study in enumerate(studies, start=1):
                outcome = fetcher.fetch(study)
                counts[outcome if outcome in OUTCOMES else FAILED] += 1
                if in_a_row := 0 if outcome in OUTCOMES else in_a_row + 1:
                    console.print(f"A study of {day} did not come: {outcome}")
                if in_a_row >= MOST_FAILURES_IN_A_ROW:
                    raise UserError(f"{in_a_row} studies in a row did not come. Mend that, and run it again.")
                progress.update(task, completed=number + done / len(studies), description=f"{day}: {tally(counts)}")
            if studies and not console.is_terminal:
                console.print(f"{day}: {tally(counts)}")
        fetcher.finish()
    return counts


def tally(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[one]} {one}" for one in (*OUTCOMES, FAILED) if counts[one] or one == OUTCOMES[0])
