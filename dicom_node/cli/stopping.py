"""Ctrl-C and SIGTERM both end a long command in good order."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOPS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def until_stopped(then: Callable[[], object]) -> Iterator[None]:
    for stop in STOPS:
        signal.signal(stop, _interrupt)
    try:
        yield
    except KeyboardInterrupt:
        then()


def _interrupt(*_: object) -> None:
    for stop in STOPS:  # a second one must not cut the clean-up short
        signal.signal(stop, signal.SIG_IGN)
    raise KeyboardInterrupt
