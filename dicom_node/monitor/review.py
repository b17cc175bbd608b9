"""Blind review: a reader labels a study drawn at random, without seeing the answer."""

import random
import secrets
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, Row, exists, insert, select, update

from dicom_node import UserError
from dicom_node.monitor.labels import CURRENT, record
from dicom_node.store.schema import audit, jobs, reviews


def draw(connection: Connection, reader: str) -> Row[Any] | None:
    """The reader's open review, or a new one. It stays theirs until answered, so that nobody picks their cases."""
    mine = (
        select(reviews.c.ticket, jobs)
        .join(jobs)
        .where(reviews.c.reader == reader, ~reviews.c.answered, CURRENT, jobs.c.file.is_not(None))
    )
    if waiting := connection.execute(mine).first():
        return waiting
    unseen = select(jobs.c.id).where(
        CURRENT,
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
        .where(reviews.c.reader == reader, reviews.c.ticket == ticket, ~reviews.c.answered, CURRENT)
    )
    if not (job := connection.execute(mine).first()):
        raise UserError("That review is closed. Reload the page for the next one.")
    return job


def answer(connection: Connection, reader: str, job_id: int, labels: Mapping[str, bool | None]) -> None:
    """A reader who has opened the study since it was drawn is no longer blind."""
    peeked = exists().where(audit.c.job_id == job_id, audit.c.user_name == reader)
    record(connection, job_id, reader, "opinion" if connection.scalar(select(peeked)) else "review", labels)
    connection.execute(update(reviews).where(reviews.c.job_id == job_id).values(answered=True))
