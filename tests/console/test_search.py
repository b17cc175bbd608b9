"""The list of studies, on both databases."""

from datetime import date

import pytest

from dicom_node.domain.reading import IMPORT, Reader
from dicom_node.monitor import labels
from dicom_node.store import deliveries, outbox, study_list
from dicom_node.store.study_list import Place, Scope, Search
from dicom_node.workflow import requests
from dicom_node.workflow.purge import purge
from tests.support.records import add_image, record


def listed(store, search):
    with store.reading() as connection:
        return study_list.summaries(connection, study_list.page(connection, search, 50, None))


def accessions(store, *text, **search):
    return [one["accession"] for one in listed(store, Search(*text, **search))]


def test_part_of_a_name_or_number_is_found_in_any_case_and_with_or_without_accents(store):
    people = [
        ("Müller-Lüdenscheidt^José", "00123456", "A"),
        ("O'Brien^Łucja", "XY-77/1", "B"),
        ("王^小明", "5", "C9%_"),
    ]
    for name, number, accession in people:
        add_image(store, record(opacity=0.1), PatientName=name, PatientID=number, AccessionNumber=accession)
    wanted = {
        "A": ["MULLER", "müll", "jose muller", "Lüdenscheidt, JOSÉ", "mu\u0308ller", "2345", " 00123456 "],
        "B": ["obrien", "O\u2019Brien", "lucja", "xy771", "77/1", "y-7", "x", "łu ob", "obrien b"],
        "C9%_": ["王", "小明", "王小明", "c9", "9", "明 c"],
    }
    for accession, texts in wanted.items():
        assert {text: accessions(store, text) for text in texts} == {text: [accession] for text in texts}
    for text in [
        "muller lucja",
        "rellum",
        "zq",
        "q",
        "明小",
        "muller x",
        "%",
        "_",
        '"',
        "' OR 1=1 --",
        "mul* NOT x",
        "\0\0",
    ]:
        assert accessions(store, text) == [], text


def test_a_corrected_name_is_found_and_a_purged_one_leaves_no_piece_in_the_index(store, database):
    same = {"SOPInstanceUID": "1.2.3", "StudyInstanceUID": "1.2", "PatientID": "P", "AccessionNumber": "A"}
    # SQLite stores only the last letter of a piece, so each name ends in one that nothing else holds.
    for name in ("Jqxzwk龘", "Vkqjxz爨"):
        add_image(store, record(opacity=0.1), PatientName=name, **same)
    add_image(store, record(opacity=0.1), PatientName="Other")
    assert [accessions(store, text) for text in ("jqxzwk", "zw", "vkqjxz", "vk")] == [[], [], ["A"], ["A"]]
    if not database:
        with store.reading() as connection:
            index = b"".join(connection.exec_driver_sql("SELECT block FROM study_search_data").scalars())
        assert "爨".encode() in index
    purge(store, "P")
    assert accessions(store, "vkqjxz") == [] and len(accessions(store, "other")) == 1
    if not database:
        stored = b"".join(path.read_bytes() for path in store.folder.glob("node.sqlite*"))
        assert b"other" in stored and "龘".encode() not in stored and "爨".encode() not in stored


@pytest.fixture(params=["few", "many"])
def _matches(request, monkeypatch):
    """SQLite takes another way when each of several filters matches many studies."""
    if request.param == "many":
        monkeypatch.setattr(study_list, "FEW", 0)


@pytest.mark.usefixtures("_matches")
def test_study_is_one_row_with_its_current_answer_and_each_filter_finds_it(store):
    def add(accession, found, day, **more):
        tags = {"PatientID": accession, "StudyInstanceUID": f"1.{ord(accession)}", "StudyDate": day}
        return add_image(store, found, AccessionNumber=accession, **tags | {"StationName": "Room 1"} | more)

    sick = add("A", record(opacity=0.9, effusion=0.1), "20260105")
    add("A", record(opacity=0.1, effusion=0.4), "20260105")
    add("A", record(), "20260105")
    while delivery := deliveries.claim(store, "PACS", 60):
        deliveries.delivered(store, delivery)
    add("B", record(opacity=0.1), "20260210", StationName="Room 2")
    add("C", record(), "")
    add("D", record(opacity=0.9), "20251231", shadow=True, SOPInstanceUID="1.9")
    add("E", record(opacity=0.9), "20251231", shadow=True, SOPInstanceUID="1.9")  # D was the wrong patient
    with store.writing() as connection:
        labels.record(connection, [sick], Reader("a", "a"), IMPORT, {"opacity": False, "effusion": None})
        _, room_2 = study_list.scanners(connection)

    *_, study = rows = listed(store, Search())
    assert [(one["accession"], one["status"]) for one in rows[:3]] == [
        ("E", "analyzed"),
        ("D", "replaced"),
        ("C", "skipped"),
    ]
    assert (study["result"], study["images"], study["job"], study["delivery"]) == ("positive", 3, sick.id, "delivered")
    assert {name: one["result"] for name, one in study["findings"].items()} == {
        "opacity": "positive",
        "effusion": "indeterminate",
    }
    expected = [
        ("EA", {"result": "positive"}), ("DC", {"result": "not analyzed"}),
        ("A", {"finding": "effusion", "result": "indeterminate"}), ("", {"finding": "effusion", "result": "negative"}),
        ("EDCB", {"finding": "effusion", "result": "not analyzed"}),
        ("BA", {"scope": Scope(date(2026, 1, 5))}), ("AED", {"scope": Scope(None, date(2026, 1, 5))}),
        ("B", {"scope": Scope(scanner=room_2)}), ("", {"scope": Scope(scanner=room_2), "result": "positive"}),
        ("A", {"label": "any"}), ("EDCB", {"label": "none"}), ("A", {"finding": "effusion", "label": "unsure"}),
        ("A", {"finding": "opacity", "label": "no", "result": "positive", "model": "first"}),
        ("", {"finding": "opacity", "label": "no", "result": "positive", "model": "another"}),
        ("E", {"state": "held"}), ("B", {"state": "undelivered"}), ("A", {"state": "delivered"}),
        ("", {"scope": Scope(scanner="\0")}), ("BAED", {"text": "secret", "scope": Scope(date(2025, 1, 1))}),
        ("EA", {"text": "se", "result": "positive"}), ("A", {"label": "any", "scope": Scope(date(2025, 1, 1))}),
        ("", {"state": "refused"}), ("E", {"text": "secret", "state": "held", "scope": Scope(date(2025, 1, 1))}),
    ]  # fmt: skip
    assert [("".join(accessions(store, **search)), search) for _, search in expected] == expected


@pytest.mark.usefixtures("_matches")
@pytest.mark.parametrize("text", ["", "secret", "se"])
@pytest.mark.parametrize("first_day", [None, date(2026, 1, 1)])
def test_pages_lead_to_the_oldest_study_and_back(store, text, first_day):
    search = Search(text, Scope(first_day))
    for number in range(7):
        add_image(store, record(opacity=0.1), StudyDate=f"2026010{1 + number % 3}")
    with store.reading() as connection:
        pages = [study_list.page(connection, search, 3, None)]
        while more := study_list.page(connection, search, 3, Place(pages[-1][-1].id, pages[-1][-1].study_date)):
            pages.append(more)
        order = [6, 3, 5, 2, 7, 4, 1] if first_day else [7, 6, 5, 4, 3, 2, 1]
        assert [row.id for page in pages for row in page] == order
        first = pages[2][0]
        assert study_list.page(connection, search, 3, Place(first.id, first.study_date), older=False) == pages[1]


def test_send_now_queues_only_what_is_not_delivered_and_everything_once_all_is(store):
    job = add_image(store, record(opacity=0.9))
    deliveries.delivered(store, deliveries.claim(store, "PACS", 60))
    with store.writing() as connection:
        outbox.add_message(connection, job.id, "message", {}, ["RIS"])
    deliveries.postpone(store, deliveries.claim(store, "RIS", 60), "down", 3600)

    def send_now():
        with store.writing() as connection:
            requests.send_now(connection, job)
        return [name for name in ("PACS", "RIS") if deliveries.is_due(store, name)]

    assert send_now() == ["RIS"]
    deliveries.delivered(store, deliveries.claim(store, "RIS", 60))
    assert send_now() == ["PACS"]
