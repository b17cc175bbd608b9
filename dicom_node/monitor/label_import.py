"""Match a table of labels to studies, import it, and undo that."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from dicom_node import UserError
from dicom_node.domain.job import Job
from dicom_node.domain.reading import IMPORT, Reader
from dicom_node.monitor import labels
from dicom_node.monitor.label_table import Entry, LabelTable
from dicom_node.store import Connection, answers, readings, study_list
from dicom_node.store.database import Store

BATCH = 50  # studies in a transaction, so that receiving never waits long
LONGEST_ACCESSION = 16
EXAMPLES = 10
Audit = Callable[[Connection, Sequence[int]], None]
"""Records which jobs a transaction has labelled."""


@dataclass
class Preview:
    findings: dict[str, Counter[str]]
    """The columns that are used, each with how often the matched rows say yes, no and cannot tell."""
    ignored: list[str]
    has_patients: bool
    empty_rows: int
    matched: dict[int, Entry] = field(default_factory=dict)
    """By study."""
    ambiguous: list[Entry] = field(default_factory=list)
    unknown: list[Entry] = field(default_factory=list)

    def lines(self) -> Iterator[str]:
        for name, said in self.findings.items():
            yield f"Column used: {name}, with {said['True']} yes, {said['False']} no and {said['None']} cannot tell."
        yield f"Columns ignored: {', '.join(self.ignored) or 'none'}."
        yield f"Rows matched to a study: {len(self.matched)}."
        if self.ambiguous:
            advice = "" if self.has_patients else " Add a column named patient ID to tell patients apart."
            yield f"Ambiguous, and left out: {_some(self.ambiguous)}. Each fits more than one study.{advice}"
        if self.unknown:
            whose = " and patient ID" * self.has_patients
            yield f"Unknown, and left out: {_some(self.unknown)}. No analyzed study has that accession number{whose}."
        if self.empty_rows:
            yield f"Rows with no label: {self.empty_rows}."


def _some(entries: Sequence[Entry]) -> str:
    named = ", ".join(f"{one.accession} in line {one.line}" for one in entries[:EXAMPLES])
    return f"{len(entries)} ({named}{' and more' * (len(entries) > EXAMPLES)})"


def preview(store: Store, table: LabelTable) -> Preview:
    found = Preview({name: Counter() for name in table.findings}, table.ignored, table.has_patients, table.empty_rows)
    with store.reading() as connection:
        for entry in table.entries:
            fitting = {
                study_id
                for study_id, patient_id in readings.studies_with_accession(connection, _spellings(entry.accession))
                if not entry.patient_id or patient_id in _spellings(entry.patient_id)
            }
            if len(fitting) != 1:
                (found.ambiguous if fitting else found.unknown).append(entry)
                continue
            first = found.matched.setdefault(fitting.pop(), entry)
            if any(first.answers.setdefault(name, answer) != answer for name, answer in entry.answers.items()):
                raise UserError(f"Lines {first.line} and {entry.line} give one study different labels.")
    for entry in found.matched.values():
        for name, answer in entry.answers.items():
            found.findings[name][str(answer)] += 1
    return found


def _spellings(typed: str) -> set[str]:
    """A spreadsheet drops the zeros before a number."""
    is_stripped = typed.isascii() and typed.isdigit() and not typed.startswith("0")
    return {typed, typed.upper(), *(typed.zfill(length) for length in range(LONGEST_ACCESSION + 1) if is_stripped)}


def apply(store: Store, found: Preview, reader: Reader, audit: Audit) -> str:
    if not found.matched:
        raise UserError(" ".join(["Nothing was imported.", *found.lines()]))
    with store.writing() as connection:
        import_id = readings.start_import(connection, reader.name, list(found.findings))
    pairs, count = iter(found.matched.items()), 0
    while batch := list(islice(pairs, BATCH)):
        with store.writing() as connection:
            labelled: list[Job] = []
            for study_id, entry in batch:
                if jobs := study_list.scored_images(connection, study_id):
                    labels.record(connection, jobs, reader, IMPORT, entry.answers, import_id)
                    labelled.append(jobs[0])
            readings.count_imported(connection, import_id, len(labelled))
            audit(connection, [job.id for job in labelled])
        count += len(labelled)
        time.sleep(0.01)  # the write lock is not fair
    left = len(found.ambiguous) + len(found.unknown)
    return f"Labelled {count} studies, as import {import_id}." + f" Rows left out: {left}." * bool(left)


def undo(store: Store, import_id: int, by: Reader, audit: Audit) -> str:
    """Whatever labels it replaced count again."""
    with store.reading() as connection:
        if import_id not in [one.id for one in readings.imports(connection) if not one.undone_at]:
            raise UserError(f"There is no import {import_id}, or it is undone already.")
    done = 0
    while True:
        with store.writing() as connection:
            if not (batch := readings.imported(connection, import_id, done, BATCH)):
                readings.mark_undone(connection, import_id)
                return f"Import {import_id} is undone."
            readings.withdraw(connection, [row.reading for row in batch], by.name)
            for study_id in (study_ids := {row.study_id for row in batch}):
                answers.refresh(connection, study_id)
            audit(connection, [job.id for one in study_ids for job in study_list.scored_images(connection, one)[:1]])
        done = batch[-1].id
        time.sleep(0.01)
