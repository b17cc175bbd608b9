"""Search the studies, a page at a time, and say of each how it stands."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import islice
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, Select, Table, and_, exists, false, func, select, tuple_

from dicom_node.domain.analysis import RESULTS, merged, most_serious
from dicom_node.domain.job import Job
from dicom_node.domain.reasons import Status
from dicom_node.domain.search import words
from dicom_node.store import text_search
from dicom_node.store.analyses import JOBS, as_job
from dicom_node.store.answers import SERVED
from dicom_node.store.dialects import Unindexed, distinct_values, unindexed_state
from dicom_node.store.history import moment
from dicom_node.store.schema import (
    UNFINISHED,
    analyses,
    deliveries,
    instances,
    results,
    studies,
    study_findings,
    study_labels,
)

NOT_ANALYZED, ANY, NONE = "not analyzed", "any", "none"
DELIVERY_STATES = ("delivered", "held", "uncommitted", "pending", "refused")
MOST_SCANNERS = 500
FEW = 40_000  # studies that can all be read and sorted for one page
_OWN = study_findings.alias()
_IMAGES = analyses.join(instances)
_SENT = (
    select(instances.c.study_id)
    .select_from(deliveries.join(results).join(analyses).join(instances))
    .where(results.c.standing == "current")
)
_Condition = ColumnElement[bool]


class Place(NamedTuple):
    """Of a study in the list."""

    id: int
    study_date: str = ""


@dataclass(frozen=True)
class Scope:
    """Which studies, by when and where they were taken."""

    first_day: date | None = None
    last_day: date | None = None
    scanner: str | None = None

    @property
    def has_dates(self) -> bool:
        return bool(self.first_day or self.last_day)

    def dates(self) -> tuple[str, str]:
        """The first and the last, as DICOM writes them."""
        first, last = (day and day.isoformat().replace("-", "") for day in (self.first_day, self.last_day))
        return first or "0", last or "99999999"

    def conditions(self, table: Table = studies) -> list[_Condition]:
        """For a query that is walked by another index."""
        found = [Unindexed(table.c.study_date).between(*self.dates())] if self.has_dates else []
        return found + ([Unindexed(table.c.scanner) == self.scanner] if self.scanner else [])


@dataclass(frozen=True)
class Search:
    text: str = ""
    scope: Scope = Scope()
    finding: str | None = None
    """What `result` and `label` are about. Without it, they are about the study as a whole."""
    result: str | None = None
    label: str | None = None
    state: str | None = None
    model: str = SERVED
    """The digest of the model whose `result` of the finding is meant. Only labelled studies have it."""


def page(
    connection: Connection, search: Search, count: int, beyond: Place | None, older: bool = True
) -> list[Row[Any]]:
    """The rows of the next studies beyond a place, older or newer. They are given the newest first."""
    first, last = search.scope.dates()
    if beyond:  # SQLite enters an index at the range's end, and would walk from there to the place
        first, last = (first, min(last, beyond.study_date)) if older else (max(first, beyond.study_date), last)
    source, order, narrowing = _access_path(connection, search, (first, last))
    query = select(studies).select_from(source).where(*narrowing, *_conditions(search, connection.dialect.name))
    if beyond:
        key, limit = tuple_(*order), tuple_(*beyond[: len(order)][::-1])
        query = query.where(key < limit if older else key > limit)
    found = connection.execute(query.order_by(*(one.desc() if older else one for one in order)).limit(count)).all()
    return list(found if older else reversed(found))


def _access_path(
    connection: Connection, search: Search, dates: tuple[str, str]
) -> tuple[Any, list[Any], list[_Condition]]:
    """The tables, the order and the one indexed condition by which the list is walked. The narrowest comes first."""
    by_id, scope, is_sqlite = [studies.c.id], search.scope, connection.dialect.name == "sqlite"
    if is_sqlite and (few := _few(connection, search)) is not None:
        return studies, [Unindexed(studies.c.study_date), *by_id] if scope.has_dates else by_id, [studies.c.id.in_(few)]
    if scope.has_dates:
        return studies, [studies.c.study_date, *by_id], [studies.c.study_date.between(*dates)]
    if indexed := words(search.text):
        if not is_sqlite:
            return studies, by_id, []
        index = text_search.INDEX
        return index.join(studies, studies.c.id == index.c.rowid), [index.c.rowid], [text_search.matching(indexed)]
    if search.state == "held":
        return studies, by_id, [studies.c.held]
    if search.label not in (None, NONE) or search.state not in (None, "delivered"):
        return studies, by_id, []
    if search.finding and search.result in RESULTS:
        return _OWN.join(studies), [_OWN.c.study_id], [_has_finding(search)]
    if search.result and not search.finding:
        return studies, by_id, [_has_result(studies.c.result, search.result)]
    return studies, by_id, [studies.c.scanner == scope.scanner] if scope.scanner else []


def _few(connection: Connection, search: Search) -> Select[Any] | None:
    """The ids that pass the narrowest of several filters, if they are few. SQLite has no statistics to tell which."""
    ids, scope, passing = select(studies.c.id).correlate(None), search.scope, list[Select[Any]]()
    if indexed := words(search.text):
        passing.append(select(text_search.INDEX.c.rowid).where(text_search.matching(indexed)))
    if search.state and search.state != "delivered":
        passing.append(ids.where(_in_state(search.state)))
    if search.label not in (None, NONE):
        passing.append(_labelled(search))
    if scope.has_dates:
        passing.append(ids.where(studies.c.study_date.between(*scope.dates())))
    if search.finding and search.result in RESULTS:
        passing.append(select(_OWN.c.study_id).where(_has_finding(search)))
    if search.result and not search.finding:
        passing.append(ids.where(_has_result(studies.c.result, search.result)))
    if scope.scanner:
        passing.append(ids.where(studies.c.scanner == scope.scanner))
    narrowest, fewest = None, FEW
    for one in passing if len(passing) > 1 else ():
        if (count := connection.scalar(select(func.count()).select_from(one.limit(fewest).subquery())) or 0) < fewest:
            narrowest, fewest = one, count
    return narrowest


def _has_finding(search: Search) -> _Condition:
    return and_(_OWN.c.model == search.model, _OWN.c.finding == search.finding, _OWN.c.result == search.result)


def _labelled(search: Search) -> Select[Any]:
    labelled = select(study_labels.c.study_id)
    labelled = labelled.where(study_labels.c.finding == search.finding) if search.finding else labelled
    return labelled if search.label in (ANY, NONE) else labelled.where(study_labels.c.label == search.label)


def _has_result(column: ColumnElement[str], result: str) -> _Condition:
    return column.is_(None) if result == NOT_ANALYZED else column == result


def _conditions(search: Search, dialect: str) -> list[_Condition]:
    found = search.scope.conditions() + text_search.contains(words(search.text), dialect)
    if search.text.strip() and not words(search.text):
        found.append(false())
    if search.result and search.finding:
        own = study_findings.c
        scored = exists().where(own.study_id == studies.c.id, own.model == search.model, own.finding == search.finding)
        found.append(~scored if search.result == NOT_ANALYZED else scored.where(Unindexed(own.result) == search.result))
    elif search.result:
        found.append(_has_result(Unindexed(studies.c.result), search.result))
    if search.label == NONE:
        found.append(~_labelled(search).where(study_labels.c.study_id == studies.c.id).exists())
    elif search.label:
        found.append(studies.c.id.in_(_labelled(search)))
    return found + ([_in_state(search.state)] if search.state else [])


def _in_state(state: str) -> _Condition:
    if state == "held":
        return studies.c.held
    if state == "delivered":
        its = _SENT.where(instances.c.study_id == studies.c.id)
        at_all = select(deliveries.c.id).where(deliveries.c.state == state).exists()
        waits = its.where(unindexed_state(deliveries).in_(UNFINISHED)).exists()
        return and_(at_all, ~studies.c.held, its.where(Unindexed(deliveries.c.state) == state).exists(), ~waits)
    if state in ("undelivered", "refused"):
        return studies.c.id.in_(_SENT.where(deliveries.c.state.in_(UNFINISHED if state == "undelivered" else [state])))
    current = select(instances.c.study_id).select_from(_IMAGES).where(analyses.c.replaced_by.is_(None))
    return studies.c.id.in_(current.where(analyses.c.status == state))


def scanners(connection: Connection) -> list[str]:
    return list(islice(distinct_values(connection, studies.c.scanner), MOST_SCANNERS))


def with_public_id(connection: Connection, public_id: str) -> Row[Any] | None:
    return connection.execute(select(studies).where(studies.c.public_id == public_id)).first()


def scored_images(connection: Connection, study_id: int) -> list[Job]:
    query = JOBS.where(
        studies.c.id == study_id, analyses.c.replaced_by.is_(None), Unindexed(analyses.c.result).is_not(None)
    )
    return list(map(as_job, connection.execute(query.order_by(analyses.c.id))))


def summaries(connection: Connection, rows: Sequence[Row[Any]]) -> list[dict[str, Any]]:
    """As `/api/studies` gives them."""
    ids = [row.id for row in rows]
    images, labels = _images(connection, ids), labels_of(connection, ids)
    sent: dict[int, set[str]] = defaultdict(set)
    query = _SENT.add_columns(deliveries.c.state).where(instances.c.study_id.in_(ids))
    for study_id, state in connection.execute(query):
        sent[study_id].add(state)
    # A study may hold a thousand slices that were skipped. Only the images that give its answer are read whole.
    wanted = [one.id for its in images.values() for one in its if one is its[0] or (one.result and not one.replaced_by)]
    jobs = {row.id: as_job(row) for row in connection.execute(JOBS.where(analyses.c.id.in_(wanted)))}
    return [
        _summary(row, its, [jobs[one.id] for one in its if one.id in jobs], sent[row.id], labels[row.id])
        for row in rows
        if (its := images[row.id]) and its[0].id in jobs  # unless it was purged a moment ago
    ]


def labels_of(connection: Connection, study_ids: Collection[int]) -> dict[int, dict[str, str]]:
    labels: dict[int, dict[str, str]] = defaultdict(dict)
    for row in connection.execute(select(study_labels).where(study_labels.c.study_id.in_(study_ids))):
        labels[row.study_id][row.finding] = row.label
    return labels


def _images(connection: Connection, study_ids: Collection[int]) -> dict[int, list[Row[Any]]]:
    """By study. The first is the one that gives the study its answer, or says best why it has none."""

    def rank(image: Row[Any]) -> tuple[object, ...]:
        seriousness = RESULTS.index(image.result) if image.result else -1
        trouble = (image.status == Status.QUEUED, image.status == Status.FAILED, image.reason_code == "withdrawn")
        return not image.replaced_by, seriousness, image.priority == "stat", *trouble, -image.id

    columns = analyses.c["id", "replaced_by", "status", "result", "priority", "reason_code", "received_at"]
    query = select(instances.c.study_id, *columns).select_from(_IMAGES).where(instances.c.study_id.in_(study_ids))
    images: dict[int, list[Row[Any]]] = defaultdict(list)
    for image in sorted(connection.execute(query), key=rank, reverse=True):
        images[image.study_id].append(image)
    return images


def _summary(
    study: Row[Any], images: list[Row[Any]], jobs: list[Job], sent: set[str], labels: dict[str, str]
) -> dict[str, Any]:
    lead, current = jobs[0], [one for one in images if not one.replaced_by]
    findings = merged(job.findings for job in jobs if not job.replaced_by)
    has_answer = bool(study.result)
    return {
        "id": study.public_id,
        "study_uid": study.study_uid,
        "study_date": study.study_date,
        "accession": study.accession,
        "patient_id": lead.study.patient.id,
        "issuer": lead.study.patient.issuer,
        "patient_name": study.patient_name,
        "scanner": study.scanner,
        "status": str(Status.ANALYZED if has_answer else lead.status) if current else "replaced",
        "reason": lead.reason if current else f"replaced by job {lead.replaced_by}",
        "result": study.result,
        "priority": study.priority,
        "headline": lead.conclusion.headline if has_answer else None,
        "impression": lead.conclusion.impression if has_answer else None,
        "findings": {name: one.as_json() for name, one in findings.items()},
        "model": str(lead.model) if has_answer else None,
        "labels": labels,
        "delivery": most_serious(sent | {"held" if study.held else None}, DELIVERY_STATES),
        "images": len(current),
        "failed": sum(one.status == Status.FAILED for one in current),
        "queued": sum(one.status == Status.QUEUED for one in current),
        "job": lead.id,
        "received_at": moment(min(one.received_at for one in images)),
        "place": f"{study.id}-{study.study_date}",
    }
