"""Progress and time left for long steps: a bar on a terminal, a line a minute in a log."""

import time
from collections.abc import Collection, Iterator
from typing import TypeVar

import rich.progress
from rich.console import Console

Item = TypeVar("Item")
console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


def track(items: Collection[Item], description: str) -> Iterator[Item]:
    if console.is_terminal:
        yield from rich.progress.track(items, description, console=console)
        return
    start = shown = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        if (now := time.monotonic()) - shown > 60:
            shown = now
            console.print(
                f"{description}: {done} of {len(items)}, {(now - start) * (len(items) / done - 1):.0f} s left"
            )
    console.print(f"{description}: {len(items)} in {time.monotonic() - start:.0f} s")
