"""An image's findings in a word, and a probability as people are shown it."""

from collections.abc import Collection
from typing import Any


def most_positive(results: Collection[str]) -> str | None:
    return next((result for result in ("positive", "indeterminate", "negative") if result in results), None)


def overall(summary: dict[str, Any]) -> str | None:
    return most_positive({finding["result"] for finding in (summary.get("findings") or {}).values()})


def rounded(probability: float) -> str:
    """Never 0.00 or 1.00, which would claim certainty."""
    return f"{min(max(probability, 0.01), 0.99):.2f}"
