"""The audit trail: its page, its API and its export."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from dicom_node.console import sheets
from dicom_node.console.access import Administrator, Context
from dicom_node.console.forms import Blank, Name, require_in_order
from dicom_node.console.rendering import page
from dicom_node.store import audit, forwarding, history

router = APIRouter(tags=["audit"])
Day = Annotated[Annotated[date, Field(ge=date(1900, 1, 1), lt=date(9000, 1, 1))] | None, Blank]
Number = Annotated[Annotated[int, Field(ge=1, lt=2**62)] | None, Blank]
PAGE = 100


class Search(BaseModel):
    patient: Name = Field(None, description="A patient ID, whole.")
    issuer: Name = Field(None, description="Only under this issuer. By default, under any.")
    user: Name = Field(None, description="An account, or an operating-system user.")
    first: Day = Field(None, alias="from", description="The first day, in the node's time zone.")
    last: Day = Field(None, alias="to", description="The last day.")
    job: Number = None
    before: Number = Field(None, description="A line's id: the page of older ones.")

    def for_the_store(self) -> audit.Search:
        require_in_order(self.first, self.last)
        return audit.Search(self.patient, self.issuer, self.user, self.first, self.last, self.job)


def _described(line: audit.Line) -> dict[str, Any]:
    return line._asdict() | {"at": history.moment(line.at)}


def _newest(context: Context, search: Search) -> tuple[list[dict[str, Any]], str | None]:
    """A page of lines, and the query for the next if there is one."""
    lines = next(audit.pages(context.node.store, search.for_the_store(), PAGE + 1, search.before), [])
    context.saw("read the audit trail")
    older = context.request.url.include_query_params(before=lines[PAGE - 1].id).query if lines[PAGE:] else None
    return list(map(_described, lines[:PAGE])), older


@router.get("/api/audit")
def audit_trail(context: Administrator, response: Response, search: Annotated[Search, Query()]) -> list[dict[str, Any]]:
    """Up to 100 lines, newest first. If there are more, the `Link` header leads to them."""
    lines, older = _newest(context, search)
    if older:
        response.headers["Link"] = f'</api/audit?{older}>; rel="next"'
    return lines


def _export(context: Context, search: Search, format: Literal["csv", "xlsx"]) -> Response:
    wanted = search.for_the_store()

    def rows() -> Iterator[Sequence[object]]:
        yield audit.Line._fields
        for lines in audit.pages(context.node.store, wanted, audit.BATCH):
            yield from (list(_described(line).values()) for line in lines)

    with audit.writing(context.node.store, durable=True) as connection:
        context.record(connection, "exported the audit trail")
    return sheets.download("audit", format, rows())


@router.get("/api/audit.csv", response_class=Response)
def export_csv(context: Administrator, search: Annotated[Search, Query()]) -> Response:
    """Every line that matches."""
    return _export(context, search, "csv")


@router.get("/api/audit.xlsx", response_class=Response)
def export_xlsx(context: Administrator, search: Annotated[Search, Query()]) -> Response:
    """The same for Excel, with the IDs as text."""
    return _export(context, search, "xlsx")


@router.get("/audit", include_in_schema=False)
def audit_page(context: Administrator, search: Annotated[Search, Query()]) -> Response:
    lines, older = _newest(context, search)
    settings = context.node.settings
    with context.node.store.reading() as connection:
        began = audit.beginning(connection)
        syslog = forwarding.state(connection) if settings.syslog else None
        is_known = lines or not search.patient or audit.patients_with(connection, search.patient, search.issuer)
    return page(
        context.request,
        "audit",
        lines=lines,
        older=older,
        search=search,
        is_known=bool(is_known),
        began=began and history.moment(began),
        days=settings.retention.days_of_audit,
        syslog=syslog,
        down_since=syslog and syslog.down_since and history.moment(syslog.down_since),
    )
