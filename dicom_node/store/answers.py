"""A study's answer and its labels, stored beside it so that they can be searched and counted."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Integer, Row, bindparam, delete, insert, select, update

from dicom_node.domain.analysis import PRIORITIES, FindingRecord, merged, most_serious
from dicom_node.domain.reading import REVIEW, truth
from dicom_node.store import readings
from dicom_node.store.dialects import insert_or
from dicom_node.store.schema import (
    analyses,
    candidate_results,
    instances,
    labelled_results,
    several_readers,
    studies,
    study_findings,
    study_labels,
)

SERVED = ""
"""In place of a model's digest: the results that were given, whichever model gave them."""
NO_MODEL = ""
"""In `labelled_results`: the label alone."""

_STUDY = bindparam("study", type_=Integer)
_LOCK = select(studies.c.id).where(studies.c.id == _STUDY).with_for_update(key_share=True)
_CURRENT = (
    select(*analyses.c["id", "result", "priority", "held", "findings", "model_digest"])
    .join(instances)
    .where(instances.c.study_id == _STUDY, analyses.c.replaced_by.is_(None))
)
_UPDATE = update(studies).where(studies.c.id == _STUDY)
_CLEAR = [delete(table).where(table.c.study_id == _STUDY) for table in (study_findings, study_labels)]
_ADD_FINDINGS, _ADD_LABELS, _ADD_LABELLED = insert(study_findings), insert(study_labels), insert(labelled_results)
_SCOPE = select(studies.c.study_date, studies.c.scanner).where(studies.c.id == _STUDY)
Findings = Mapping[str, Mapping[str, Any]]
"""As JSON holds them."""


def refresh(connection: Connection, study_id: int, **columns: str) -> None:
    """After one of the study's images or readings has changed. Also sets these `columns` of its row."""
    study = {"study": study_id}
    connection.execute(_LOCK, study)
    images = connection.execute(_CURRENT, study).all()
    answer = {
        "result": most_serious({one.result for one in images}),
        "priority": most_serious({one.priority for one in images}, PRIORITIES),
        "held": any(one.held for one in images),
    }
    connection.execute(_UPDATE, study | answer | columns)
    for statement in _CLEAR:
        connection.execute(statement, study)
    scored = [one for one in images if one.result]
    rows = _rows(study_id, SERVED, [one.findings for one in scored])
    ledger = readings.of_study(connection, study_id)
    if len({one.reader.id for one in ledger if one.origin == REVIEW}) > 1:
        connection.execute(insert_or(connection, several_readers).values(study_id=study_id).on_conflict_do_nothing())
    if labels := truth(ledger):
        by_model = [row for model, its in _by_model(connection, scored).items() for row in _rows(study_id, model, its)]
        _add_labels(connection, study_id, labels, by_model)
        rows += by_model
    if rows:
        connection.execute(_ADD_FINDINGS, rows)


def _add_labels(connection: Connection, study_id: int, labels: Mapping[str, str], found: list[dict[str, Any]]) -> None:
    """Each alone, and beside what each model has `found`."""
    named: list[dict[str, Any]] = [{"study_id": study_id, "finding": name, "label": labels[name]} for name in labels]
    connection.execute(_ADD_LABELS, named)
    alone = [one | {"model": NO_MODEL, "result": None, "probability": None} for one in named]
    beside = [one | {"label": labels[one["finding"]]} for one in found if one["finding"] in labels]
    scope = connection.execute(_SCOPE, {"study": study_id}).one()._asdict()
    connection.execute(_ADD_LABELLED, [one | scope for one in alone + beside])


def _by_model(connection: Connection, scored: Sequence[Row[Any]]) -> dict[str, Iterable[Findings]]:
    """What each model that has seen all these images found in them."""
    said: dict[str, dict[int, Findings]] = {}
    others = select(candidate_results).where(candidate_results.c.job_id.in_([one.id for one in scored]))
    for other in connection.execute(others.where(candidate_results.c.summary.is_not(None))):
        said.setdefault(other.digest, {})[other.job_id] = other.summary.get("findings") or {}
    for image in scored:
        said.setdefault(image.model_digest, {})[image.id] = image.findings
    return {model: images.values() for model, images in said.items() if model and len(images) == len(scored)}


def _rows(study_id: int, model: str, images: Iterable[Findings]) -> list[dict[str, Any]]:
    found = merged({name: FindingRecord.from_json(one) for name, one in image.items()} for image in images)
    return [
        {"study_id": study_id, "model": model, "finding": name, "result": one.result, "probability": one.probability}
        for name, one in found.items()
    ]
