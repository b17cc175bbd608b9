"""Readings, the rule that makes labels of them, blind review, and the figures."""

from datetime import date

import pytest

from dicom_node import UserError
from dicom_node.domain.analysis import RESULTS
from dicom_node.domain.reading import AMENDMENT, IMPORT, OPINION, REVIEW, Reader, Reading, truth
from dicom_node.monitor import labels, performance, review
from dicom_node.store import accounts, audit, candidates, readings, study_list
from dicom_node.store.study_list import Scope, Search
from dicom_node.workflow import requests
from dicom_node.workflow.purge import purge
from tests.support.records import add_image, record

ONE_STUDY = {"PatientID": "P", "StudyInstanceUID": "1.2"}


def account(store, name):
    with store.writing() as connection:
        accounts.add(connection, name, "reader", None)
        return Reader(accounts.holder(connection, accounts.issue(connection, name, "token"), "token").id, name)


def do(store, action, *arguments):
    with store.writing() as connection:
        return action(connection, *arguments)


def labels_of(store, job):
    return do(store, study_list.labels_of, [job.study.id])[job.study.id]


@pytest.mark.parametrize(
    ("said", "label"),
    [
        ([("a", OPINION, True)], None),
        ([("a", REVIEW, None)], "unsure"),
        ([("a", REVIEW, None), ("b", REVIEW, False)], "no"),
        ([("a", REVIEW, True), ("a", AMENDMENT, False)], "no"),
        ([("a", REVIEW, True), ("a", OPINION, False)], "yes"),
        ([("a", REVIEW, True), ("a", IMPORT, False)], "disputed"),
        ([("a", IMPORT, True), ("b", IMPORT, False)], "no"),
        ([("a", REVIEW, True), ("b", REVIEW, False), ("c", REVIEW, True)], "yes"),
        ([("a", REVIEW, True, 1), ("a", REVIEW, False, 2)], "yes"),
    ],
)
def test_rule_for_a_studys_label(said, label):
    ledger = [
        Reading("", origin, Reader(who, who), 0, {"opacity": answer}, frozenset(images))
        for who, origin, answer, *images in said
    ]
    assert truth(ledger).get("opacity") == label


def test_second_and_third_readers_get_a_study_and_an_answer_can_be_undone_amended_and_withdrawn(store):
    job, _ = (add_image(store, record(opacity=one), **ONE_STUDY) for one in (0.9, 0.1))
    first, second, third, fourth = (account(store, name) for name in ("a", "b", "c", "d"))
    ticket = do(store, review.draw, first)
    assert len(do(store, review.images, first, ticket)) == 2 and do(store, review.draw, second) is None
    with pytest.raises(UserError, match="at least one"):
        do(store, review.answer, first, ticket, {}, 1)
    assert do(store, review.answer, first, ticket, {"opacity": False}, 1)
    do(store, review.undo, first)
    assert labels_of(store, job) == {} and do(store, review.draw, first) == ticket
    do(store, review.answer, first, ticket, {"opacity": True}, 1)
    assert do(store, review.draw, first) is None

    for reader, answer, label in [(second, False, "disputed"), (third, True, "yes")]:
        do(store, review.answer, reader, do(store, review.draw, reader), {"opacity": answer}, 1)
        assert labels_of(store, job) == {"opacity": label}
    assert do(store, review.draw, fourth) is None
    agreement = do(store, performance.agreement, Scope())["opacity"]
    assert (agreement["count"], agreement["of"]) == (0, 1)
    assert do(store, performance.agreement, Scope(scanner=job.identity.scanner)) == {"opacity": agreement}
    assert do(store, performance.agreement, Scope(scanner="another")) == {}

    images = do(store, study_list.scored_images, job.study.id)
    assert do(store, labels.record_in_sight, images, third, {"opacity": False}) == AMENDMENT
    assert labels_of(store, job) == {"opacity": "no"}
    thirds = do(store, readings.last_review, third.id)
    with pytest.raises(UserError, match="Only an administrator"):
        do(store, labels.withdraw, thirds, first)
    do(store, labels.withdraw, thirds, third)
    assert labels_of(store, job) == {"opacity": "disputed"}
    ledger = do(store, readings.of_study, job.study.id)
    assert [(one.reader.name, one.withdrawn_by) for one in ledger] == [
        ("a", "a"), ("a", None), ("b", None), ("c", "c"), ("c", "c")
    ]  # fmt: skip
    do(store, labels.withdraw, do(store, readings.last_review, second.id), second)
    assert do(store, performance.agreement, Scope()) == {}


def test_review_skips_what_is_labelled_or_was_opened_and_frees_a_leavers_study(store):
    labelled, opened, free = (add_image(store, record(opacity=0.1)) for _ in range(3))
    leaver, reader = account(store, "a"), account(store, "b")
    do(store, accounts.add, "admin", "administrator", None)

    def look(who, action, job):
        do(store, audit.record, audit.Actor(who.name, who.id), action, [job.id])

    do(store, labels.record, [labelled], leaver, IMPORT, {"opacity": True})
    for who in (leaver, reader):
        look(who, review.OPENED, opened)
        look(who, "found it in a search", free)
    assert do(store, review.images, leaver, do(store, review.draw, leaver)) == [free]
    assert do(store, review.draw, reader) is None
    do(store, accounts.remove, "a")
    ticket = do(store, review.draw, reader)
    look(reader, review.SAW_PICTURE, free)
    assert not do(store, review.answer, reader, ticket, {"opacity": True}, 0) and labels_of(store, free) == {}
    assert do(store, review.draw, account(store, "a"))  # another person, who has opened nothing


def test_reading_of_two_images_stops_counting_when_one_is_withdrawn(store):
    both = [add_image(store, record(opacity=0.1), **ONE_STUDY) for _ in range(2)]
    do(store, labels.record, both, Reader("a", "a"), REVIEW, {"opacity": True})
    assert labels_of(store, both[0]) == {"opacity": "yes"}
    with store.writing() as connection:
        requests.retract(store, connection, both[1])
    assert labels_of(store, both[0]) == {}


def test_figures_by_month_scanner_model_and_threshold_and_each_cell_is_a_search(store):
    cases = [(0.9, True), (0.4, True), (0.1, True), (0.1, False), (0.2, False), (0.7, False), (0.5, None)]
    for number, (probability, answer) in enumerate(cases):
        tags = {"StudyDate": f"20260{1 + number % 2}15", "StationName": f"Room {number // 4}"}
        job = add_image(store, record(opacity=probability), **tags)
        do(store, labels.record, [job], Reader("a", "a"), REVIEW, {"opacity": answer})
    add_image(store, record(opacity=0.9))
    found = do(store, performance.local_figures, "first", Scope())["opacity"]
    assert found["cells"] == {
        "yes": {"positive": 1, "indeterminate": 1, "negative": 1},
        "no": {"positive": 1, "indeterminate": 0, "negative": 2},
    }
    assert (found["sensitivity"]["share"], found["specificity"]["share"], found["unsure"]) == (1 / 3, 2 / 3, 1)
    months, scanners = (
        do(store, performance.local_figures, "first", Scope(), by, "opacity") for by in ("month", "scanner")
    )
    assert {month: one["studies"] for month, one in months.items()} == {"202601": 3, "202602": 3}
    assert [one["studies"] for one in scanners.values()] == [4, 2]
    february = Scope(date(2026, 2, 1), date(2026, 2, 28))

    def listed(label, result):
        return len(do(store, study_list.page, Search("", february, "opacity", result, label, model="first"), 50, None))

    cells = {label: {result: listed(label, result) for result in RESULTS} for label in ("yes", "no")}
    assert (
        cells
        == months["202602"]["cells"]
        == do(store, performance.local_figures, "first", february)["opacity"]["cells"]
    )
    lower = do(store, performance.at_threshold, "first", "opacity", 0.2, Scope())
    assert (lower["sensitivity"]["count"], lower["specificity"]["count"]) == (2, 1)

    assert do(store, performance.local_figures, "second", Scope())["opacity"]["not_scored"] == 7
    scored = []
    while job := candidates.claim(store, "second", 0, only_labelled=True)[1]:
        scored.append(job.id)
        candidates.write(store, job, "second", record(opacity=0.9) if job.id > 1 else record())
    assert scored == list(range(1, 8))
    both = do(store, performance.comparison, "first", "second", Scope())["opacity"]
    assert [(one["studies"], one["sensitivity"]["count"]) for one in both.values()] == [(5, 0), (5, 2)]
    assert do(store, performance.local_figures, "second", Scope())["opacity"]["not_scored"] == 1


def test_figures_follow_a_corrected_date_and_scanner_and_a_purge(store):
    def groups():
        return [list(do(store, performance.local_figures, "first", Scope(), by)) for by in ("month", "scanner")]

    same = ONE_STUDY | {"SOPInstanceUID": "1.2.3"}
    job = add_image(store, record(opacity=0.9), StudyDate="20260115", StationName="Room 1", **same)
    do(store, labels.record, [job], Reader("a", "a"), REVIEW, {"opacity": True})
    assert groups() == [["202601"], [job.identity.scanner]]
    job = add_image(store, record(opacity=0.9), StudyDate="20260215", StationName="Room 2", **same)
    assert groups() == [["202602"], [job.identity.scanner]]
    purge(store, "P")
    assert groups() == [[], []]
