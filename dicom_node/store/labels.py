"""What readers say of images, and how the model does against the readings that were made without seeing its answer."""

import csv
import hmac
import io
import random
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row, and_, delete, exists, insert, select, update

from dicom_node import UserError
from dicom_node.store.database import NOW, Store, note
from dicom_node.store.drift import most_positive
from dicom_node.store.schema import audit, jobs, node, readings, reviews
from inference import table
from inference.intervals import wilson

# From the least to the most trusted. An opinion is given with the model's answer in sight, on a study of one's choice.
ORIGINS = ("opinion", "review", "import")
EXPORT_NOTICE = """\
These are pictures of patients. Headers, UIDs and dates are left out, and patients have keyed pseudonyms.
Text that is burned into the pixels is NOT removed. Look at the pictures before they leave the hospital.
In manifest.csv, a label whose origin is "opinion" was given with the model's answer in sight: do not validate on those.
"""
_CURRENT = and_(jobs.c.status + "" == "analyzed", jobs.c.replaced_by.is_(None))


def record(connection: Connection, job_id: int, reader: str, origin: str, labels: Mapping[str, bool | None]) -> None:
    """None takes a label back."""
    for finding, present in labels.items():
        key = {"job_id": job_id, "finding": finding, "origin": origin, "reader": "" if origin == "import" else reader}
        connection.execute(delete(readings).filter_by(**key))
        if present is not None:
            connection.execute(insert(readings).values(present=present, at=NOW, **key))
    note(connection, job_id, f"labelled by {reader} ({origin})")


def draw(connection: Connection, reader: str) -> Row[Any] | None:
    """The reader's open review, or a new one. It stays theirs until answered, so that nobody picks their cases."""
    mine = (
        select(reviews.c.ticket, jobs)
        .join(jobs)
        .where(reviews.c.reader == reader, ~reviews.c.answered, _CURRENT, jobs.c.file.is_not(None))
    )
    if waiting := connection.execute(mine).first():
        return waiting
    unseen = select(jobs.c.id).where(
        _CURRENT,
        jobs.c.file.is_not(None),
        ~exists().where(reviews.c.job_id == jobs.c.id),
        ~exists().where(audit.c.job_id == jobs.c.id, audit.c.user_name == reader),
    )
    # Spool names are random, so those after a random name are a sample that owes nothing to the images.
    start = secrets.token_hex(16)
    ordered = unseen.order_by(jobs.c.file).limit(50)
    if not (
        found := connection.scalars(ordered.where(jobs.c.file >= start)).all() or connection.scalars(ordered).all()
    ):
        return None
    connection.execute(insert(reviews).values(job_id=random.choice(found), reader=reader, ticket=secrets.token_hex(16)))
    return connection.execute(mine).first()


def reviewed_job(connection: Connection, reader: str, ticket: str) -> Row[Any]:
    mine = (
        select(jobs)
        .join(reviews)
        .where(reviews.c.reader == reader, reviews.c.ticket == ticket, ~reviews.c.answered, _CURRENT)
    )
    if not (job := connection.execute(mine).first()):
        raise UserError("That review is closed. Reload the page for the next one.")
    return job


def answer(connection: Connection, reader: str, job_id: int, labels: Mapping[str, bool | None]) -> None:
    """A reader who has opened the study since it was drawn is no longer blind."""
    peeked = exists().where(audit.c.job_id == job_id, audit.c.user_name == reader)
    record(connection, job_id, reader, "opinion" if connection.scalar(select(peeked)) else "review", labels)
    connection.execute(update(reviews).where(reviews.c.job_id == job_id).values(answered=True))


def import_labels(store: Store, path: Path, findings: Sequence[str], reader: str) -> str:
    """From a table with a column `accession` and one for each finding. All of it is taken, or on an error none."""
    rows = table.read_table(path, "accession", table.Row)
    if not (named := [finding for finding in findings if finding in rows[0].columns]):
        raise UserError(f"{path.name} has no column named {' or '.join(findings)}.")
    labels: dict[str, dict[str, bool]] = {}
    for row in rows:
        for finding in named:
            if (label := row.label(finding)) is not None and labels.setdefault(row.cell("accession"), {}).setdefault(
                finding, bool(label)
            ) != label:
                raise row.error(finding, "the same label as in the earlier row with this accession number")
    unmatched = []
    for accession, its_labels in labels.items():
        with store.writing(durable=False) as connection:
            found = connection.scalars(select(jobs.c.id).where(jobs.c.accession == accession, _CURRENT)).all()
            for job_id in found:
                record(connection, job_id, reader, "import", its_labels)
        unmatched += [] if found else [accession]
    outcome = f"Labelled {len(labels) - len(unmatched)} studies."
    if unmatched:
        examples = ", ".join(unmatched[:5])
        outcome += f" No analyzed study has {len(unmatched)} of the accession numbers, such as {examples}."
        outcome += " A spreadsheet may have dropped their leading zeros."
    return outcome


def performance(connection: Connection, model: str) -> dict[str, dict[str, Any]]:
    """By finding, over studies that this model scored. A study's result is that of its most positive image."""
    blind = (
        select(readings, jobs.c.study_uid, jobs.c.findings).join(jobs).where(readings.c.origin != "opinion", _CURRENT)
    )
    studies: dict[tuple[str, str], tuple[bool, set[str]]] = {}
    for row in connection.execute(
        blind.where(jobs.c.model.contains(model)).order_by(readings.c.origin.desc(), readings.c.at)
    ):
        if finding := row.findings.get(row.finding):
            key = (row.finding, row.study_uid)
            studies[key] = row.present, {finding["result"], *studies.get(key, (False, set()))[1]}
    result = {}
    for name in sorted({finding for finding, _ in studies}):
        called = [
            (present, most_positive(results)) for (finding, _), (present, results) in studies.items() if finding == name
        ]
        sick = sum(present for present, _ in called)
        result[name] = {
            "studies": len(called),
            "sensitivity": _share(called.count((True, "positive")), sick),
            "specificity": _share(called.count((False, "negative")), len(called) - sick),
            "indeterminate": _share(sum(one == "indeterminate" for _, one in called), len(called)),
        }
    return result


def _share(hits: int, count: int) -> dict[str, Any]:
    return {
        "count": hits,
        "of": count,
        "share": hits / count if count else None,
        "interval": wilson(hits, count) if count else None,
    }


def export(store: Store, picture_of: Callable[[Path, Any], bytes | None]) -> Iterator[tuple[str, bytes]]:
    """The files of an export, by name."""
    with store.reading() as connection:
        key = connection.execute(select(node.c.secret)).scalar_one().encode()
        labelled = connection.execute(
            select(jobs).where(jobs.c.id.in_(select(readings.c.job_id)), jobs.c.file.is_not(None))
        ).all()
        said = sorted(connection.execute(select(readings)), key=lambda row: (ORIGINS.index(row.origin), row.at))

    def pseudonym(kind: str, name: object) -> str:
        return f"{kind}-{hmac.new(key, f'{kind} {name}'.encode(), 'sha256').hexdigest()[:20]}"

    labels: dict[int, dict[str, object]] = {}
    for reading in said:  # the most trusted comes last
        labels.setdefault(reading.job_id, {}).update(
            {reading.finding: int(reading.present), f"{reading.finding}_origin": reading.origin}
        )
    rows = []
    # In the pseudonyms' order, since the jobs' would give the dates away.
    for job in sorted(labelled, key=lambda job: pseudonym("image", job.id)):
        if picture := picture_of(store.spool.path(job.file), job.overlay):
            name = f"images/{pseudonym('image', job.id)}.png"
            patient = pseudonym(
                "patient", (job.identity["encoded"].get("IssuerOfPatientID"), job.patient_id or job.study_uid)
            )
            rows.append(
                {"path": name, "patient": patient, "source": "site", "sex": job.identity["plain"]["PatientSex"]}
                | labels[job.id]
            )
            yield name, picture
    if not rows:
        raise UserError("No labelled study has its image in the spool.")
    writer = csv.DictWriter(text := io.StringIO(), list(dict.fromkeys(column for row in rows for column in row)))
    writer.writeheader()
    writer.writerows(rows)
    yield "manifest.csv", text.getvalue().encode()
    yield "NOTICE.txt", EXPORT_NOTICE.encode()
