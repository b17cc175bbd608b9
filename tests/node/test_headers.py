"""A header is screened whole, whatever it holds, in bounded memory."""

import struct
import tracemalloc
from pathlib import Path

import pydicom
import pytest
from pydicom import dcmread, uid

from dicom_node.screen.reading import is_unwanted, read_header
from inference.radiograph import Unreadable
from inference.reading import read_radiograph
from inference.reading.dicom_file import read_dataset
from tests.support.images import as_bytes, code, encoded, radiograph, rejection_note, save

EMPTY_ITEM, SEQUENCE_END = struct.pack("<HHL", 0xFFFE, 0xE000, 0), struct.pack("<HHL", 0xFFFE, 0xE0DD, 0)
PATIENT_NAME, ROWS = b"\x10\x00\x10\x00PN", b"\x28\x00\x10\x00US"


def with_bytes(image, before, more):
    at = (whole := as_bytes(image)).index(before)
    Path("image.dcm").write_bytes(whole[:at] + more + whole[at:])
    return Path("image.dcm")


def empty_items(count, defined):
    head = struct.pack("<HH2s2xL", 0x0008, 0x2112, b"SQ", 8 * count if defined else 2**32 - 1)
    return head + EMPTY_ITEM * count + SEQUENCE_END * (not defined)


@pytest.mark.parametrize(
    "syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian]
)
def test_child_behind_large_values_is_seen(tmp_path, syntax):
    image = radiograph(PatientAge="006Y", ViewCodeSequence=code("272479007", "SCT", "PA"), ViewPosition=None)
    image.private_block(0x0009, "EXAMPLE", create=True).add_new(1, "OB", bytes(5 * 2**20))
    image.ReferencedImageSequence = code("1", "99X", "x")
    image.ReferencedImageSequence[0].EncapsulatedDocument = bytes(5 * 2**20)
    _, identity, screening = read_header(path := save(encoded(image, syntax), tmp_path / "long.dcm"))
    assert (identity.patient_id, screening.age, screening.calls_it_frontal_chest) == (image.PatientID, 6, True)
    assert (read_radiograph(path).pixels == read_radiograph(save(radiograph(), tmp_path / "plain.dcm")).pixels).all()


@pytest.mark.parametrize("defined", [False, True])
def test_header_of_empty_items_takes_little_memory(defined):
    path = with_bytes(image := radiograph(), PATIENT_NAME, empty_items(100_000, defined))
    tracemalloc.start()
    header, identity, _ = read_header(path)
    list(header.iterall())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert identity.patient_id == image.PatientID and peak < 25e6


def test_object_with_too_many_elements_is_refused_under_its_patient(monkeypatch):
    monkeypatch.setattr("inference.reading.elements.MAX_ELEMENTS", 1000)
    path = with_bytes(image := radiograph(), ROWS, empty_items(1000, False))
    assert read_header(path)[1].patient_id == image.PatientID
    with pytest.raises(Unreadable, match="more than 1,000 elements"):
        read_radiograph(path)


def test_elements_are_those_that_pydicom_reads():
    def public(dataset):
        kept = [one for one in dataset if not one.is_private and one.tag.group < 0x7FE0]
        return {one.tag: list(map(public, one.value)) if one.VR == "SQ" else str(one.value) for one in kept}

    folder = Path(pydicom.__file__).parent / "data"
    paths = [path for path in folder.glob("*_files/*.dcm") if "truncated" not in path.name]
    paths.remove(folder / "test_files" / "no_meta.dcm")  # no reader makes sense of it
    assert len(paths) > 80
    for path in paths:
        assert public(read_dataset(path, pixels=False)) == public(dcmread(path, force=True)), path.name


def test_only_what_is_certain_to_be_skipped_is_unwanted():
    def start_of(image, end):
        whole = as_bytes(image)
        Path("start.dcm").write_bytes(whole[: whole.index(end) + 12])
        return Path("start.dcm")

    pixels, tomosynthesis = b"\xe0\x7f\x10\x00", radiograph(SOPClassUID=uid.BreastTomosynthesisImageStorage)
    assert is_unwanted(start_of(tomosynthesis, ROWS))
    assert is_unwanted(start_of(radiograph(ViewPosition="LL"), pixels))
    assert not is_unwanted(start_of(tomosynthesis, PATIENT_NAME))
    assert not is_unwanted(start_of(radiograph(ViewPosition="LL"), ROWS))
    assert not is_unwanted(start_of(radiograph(), pixels))
    assert not is_unwanted(start_of(rejection_note(radiograph()), ROWS))
