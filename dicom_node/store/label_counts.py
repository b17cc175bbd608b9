"""Labels against results, counted by the database."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, Row, and_, exists, func, literal_column, select

from dicom_node.domain.reading import NO, REVIEW, YES
from dicom_node.store.answers import NO_MODEL
from dicom_node.store.dialects import Unindexed, distinct_values
from dicom_node.store.schema import (
    analyses,
    instances,
    labelled_results,
    readings,
    several_readers,
    studies,
    study_findings,
)
from dicom_node.store.study_list import Scope

_its, _found = labelled_results.c, study_findings.c
GROUPS = {
    "finding": _its.finding,
    "month": func.substr(_its.study_date, literal_column("1"), literal_column("6")),
    "scanner": _its.scanner,
}


def _counted(connection: Connection, model: str, scope: Scope, finding: str | None, *keys: Any) -> list[Any]:
    query = select(*keys, func.count()).where(_its.model == model, *scope.conditions(labelled_results))
    query = query.where(_its.finding == finding) if finding else query
    return list(connection.execute(query.group_by(*keys)))


def counts(
    connection: Connection, model: str, scope: Scope, by: str, finding: str | None = None
) -> Counter[tuple[str, str, str | None]]:
    """Studies by one of GROUPS' values, label and result. The result is None where the model has given none."""
    keys, found = [GROUPS[by], _its.label], Counter[tuple[str, str, str | None]]()
    for group, label, count in _counted(connection, NO_MODEL, scope, finding, *keys):
        found[group, label, None] = count
    for group, label, result, count in _counted(connection, model, scope, finding, *keys, _its.result):
        found[group, label, result] = count
        found[group, label, None] -= count
    return found


def side_by_side(connection: Connection, model: str, other: str, scope: Scope) -> list[Any]:
    """Over what both scored: a finding, a label, each model's result, and the number of studies."""
    theirs = labelled_results.alias()
    keys = [_its.finding, _its.label, _its.result, theirs.c.result]
    same = and_(theirs.c.study_id == _its.study_id, theirs.c.finding == _its.finding, theirs.c.model == other)
    query = select(*keys, func.count()).join_from(labelled_results, theirs, same)
    query = query.where(_its.model == model, _its.label.in_((YES, NO)), *scope.conditions(labelled_results))
    return list(connection.execute(query.group_by(*keys)))


def reaching(connection: Connection, model: str, finding: str, threshold: float, scope: Scope) -> list[Any]:
    """A label, whether the study's number is at or above the threshold, and the number of studies."""
    return _counted(connection, model, scope, finding, _its.label, (_its.probability >= threshold).label("reaches"))


def models(connection: Connection) -> dict[str, str]:
    """Those that have scored a labelled study: each one's name by its digest, as far as a job names it."""
    found = {}
    for digest in distinct_values(connection, _found.model):
        some = select(_found.study_id).where(_found.model == digest).limit(200)
        its = select(analyses.c.model_name + " " + analyses.c.model_version).select_from(analyses.join(instances))
        named = its.where(instances.c.study_id.in_(some), analyses.c.model_digest == digest)
        found[digest] = connection.scalar(named.limit(1)) or "a candidate"
    return found


def blind_answers(connection: Connection, scope: Scope) -> Iterator[Row[Any]]:
    """Of the studies that several readers have read: `study_id`, `reader_id` and `answers`, study by study."""
    several = select(several_readers.c.study_id)
    if conditions := scope.conditions():
        several = several.where(exists().where(studies.c.id == several_readers.c.study_id, *conditions))
    query = select(instances.c.study_id, *readings.c["reader_id", "answers"]).select_from(readings.join(instances))
    query = query.where(instances.c.study_id.in_(several), Unindexed(readings.c.origin) == REVIEW)
    query = query.where(readings.c.withdrawn_at.is_(None)).order_by(instances.c.study_id, readings.c.id)
    return iter(connection.execute(query).all())
