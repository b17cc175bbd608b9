"""A rule for text that people type, whose complaint is in words and not a pattern."""

import re
from collections.abc import Callable

from pydantic import AfterValidator


def written_as(pattern: str, expected: str, tidy: Callable[[str], str] = str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, tidy(value)):
            raise ValueError(f"{value!r} is not {expected}")
        return tidy(value)

    return AfterValidator(check)
