"""Tables of labels as people save them."""

from contextlib import closing

import openpyxl
import pytest

from dicom_node import UserError
from dicom_node.domain.reading import Reader
from dicom_node.monitor import label_import, label_table
from dicom_node.store import readings, study_list
from dicom_node.store.database import Store
from tests.support.findings import SIX
from tests.support.records import add_image, record
from training.table import DataError

CLEAN = [("0012", {"pleural_effusion": True, "covid19": False}), ("A2", {"pleural_effusion": None})]


def read(tmp_path, content):
    (tmp_path / "labels").write_bytes(content if isinstance(content, bytes) else content.encode())
    return label_table.read(tmp_path / "labels", SIX)


@pytest.mark.parametrize(
    "content",
    [
        "accession,pleural_effusion,covid19\n0012,1,0\nA2,?,\n",
        "\ufeffAudit\r\n\r\nAccession Number;Effusion (Y/N);COVID-19\r\n'0012;Y;n\r\n;;\r\nA2;Can't tell;N/A\r\n",
        'Name,Acc. No.,Pleural effusion,Covid 19\nMüller,="0012",Positive,0.0\n"Ng,\nJo",A2,unsure,\n'.encode("cp1252"),
    ],
)
def test_headers_and_words_that_people_type_read_as_a_clean_file(tmp_path, content):
    assert [(one.accession, one.answers) for one in read(tmp_path, content).entries] == CLEAN


def test_workbook_reads_as_a_clean_file(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    for row in (["Labels"], ["Accession", "Effusion", "COVID-19"], [12, True, 0.0], ["A2", "?"]):
        sheet.append(row)
    sheet["A3"].number_format = "0000"
    book.save(tmp_path / "book")
    assert [(one.accession, one.answers) for one in label_table.read(tmp_path / "book", SIX).entries] == CLEAN


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('accession,effusion,note\nA1,1,"5 cm\nA2,0,\nA3,0,\n', "line 2: a quotation mark"),
        ('accession,effusion,note\nA1,1,"big\nA2,0,\nA3,0,"small\nA4,1,\n', "line 2: a quotation mark"),
        ('accession,effusion,note\nA1,1,"big\n' + "A2,0,\n" * 30000, "line 2: a quotation mark"),
        *(
            (f"accession,effusion\nA1,{word}\n", "line 2: pleural_effusion is")
            for word in ("-1", "none", "yes?", "0.1")
        ),
        ("accession,effusion\nA1,1\nA1,no\n", "the same label as in line 2"),
        ("accession,effusion\n1.23457E+15,1\n", "has rounded it"),
        ("accession,mass\nA1,1\n", "no column named lung_opacity or"),
        ("accession,effusion\nA1,1\n".encode("utf-16"), "neither UTF-8 text nor"),
        (b"PK\x05\x06" + bytes(18), "not an .xlsx workbook"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_file_that_cannot_be_read_for_certain_names_the_cause(tmp_path, content, message):
    with pytest.raises((UserError, DataError), match=message):
        read(tmp_path, content)


def test_import_is_previewed_leaves_out_what_is_ambiguous_and_is_undone(tmp_path, database, monkeypatch):
    def run(text):
        found = label_import.preview(store, read(tmp_path, text))
        return found, label_import.apply(store, found, Reader("a", "a"), lambda _, jobs: audited.extend(jobs))

    def labels():
        with store.reading() as connection:
            return {
                study: one["pleural_effusion"] for study, one in study_list.labels_of(connection, [1, 2, 3]).items()
            }

    audited = []
    monkeypatch.setattr(label_import, "BATCH", 1)
    with closing(Store(tmp_path / "data", database, create=True)) as store:
        for accession, patient in [("00123", "P1"), ("SHARED", "P2"), ("SHARED", "0033")]:
            add_image(store, record(pleural_effusion=0.1), AccessionNumber=accession, PatientID=patient)
        found, said = run("accession,effusion,Ward\n123,y,3\nshared,y,3\nNOSUCH,n,3\nA9,,3\n")
        assert list(found.lines()) == [
            "Column used: pleural_effusion, with 1 yes, 0 no and 0 cannot tell.",
            "Columns ignored: Ward.",
            "Rows matched to a study: 1.",
            "Ambiguous, and left out: 1 (shared in line 3). Each fits more than one study. "
            "Add a column named patient ID to tell patients apart.",
            "Unknown, and left out: 1 (NOSUCH in line 4). No analyzed study has that accession number.",
            "Rows with no label: 1.",
        ]
        assert (said, labels()) == ("Labelled 1 studies, as import 1. Rows left out: 2.", {1: "yes"})
        run("Patient ID,accession,effusion\n33,SHARED,y\nP1,00123,n\n")
        assert labels() == {1: "no", 3: "yes"} and audited == [1, 3, 1]
        with pytest.raises(UserError, match="Nothing was imported"):
            run("accession,effusion\nNOSUCH,y\n")

        label_import.undo(store, 2, Reader("a", "a"), lambda *_: None)
        assert labels() == {1: "yes"}
        with store.reading() as connection:
            assert [(one.id, bool(one.undone_at)) for one in readings.imports(connection)] == [(2, True), (1, False)]
        with pytest.raises(UserError, match="undone already"):
            label_import.undo(store, 2, Reader("a", "a"), lambda *_: None)
