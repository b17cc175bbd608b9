"""What several pages' forms have in common."""

import calendar
from datetime import date
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field

from dicom_node import UserError
from dicom_node.store.study_list import Scope

Blank = BeforeValidator(lambda value: (value.strip() or None) if isinstance(value, str) else value)
"""Drops the spaces around a field's value. One that is then empty becomes None."""
Name = Annotated[str | None, Blank]


def require_in_order(first: date | None, last: date | None) -> None:
    if first and last and first > last:
        raise UserError(f"The first date, {first}, is after the last, {last}.")


class ScopeForm(BaseModel):
    first: Annotated[date | None, Blank] = Field(None, alias="from", description="The first study date.")
    last: Annotated[date | None, Blank] = Field(None, alias="to", description="The last study date.")
    scanner: Name = None

    def scope(self) -> Scope:
        require_in_order(self.first, self.last)
        return Scope(self.first, self.last, self.scanner)


def days_within(month: str, form: ScopeForm) -> dict[str, date]:
    """The form's `from` and `to`, narrowed to a month that is given as YYYYMM."""
    first = date(int(month[:4]), int(month[4:]), 1)
    last = first.replace(day=calendar.monthrange(first.year, first.month)[1])
    return {"from": max(first, form.first or first), "to": min(last, form.last or last)}
