"""Results are filed with the source's patient, and are valid even when the source is not."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import dcmread, uid

from dicom_node.analyze.analysis import analyze
from dicom_node.analyze.fingerprint import Fingerprints
from dicom_node.deliver.encoding import prepared
from dicom_node.domain.attributes import dataset
from dicom_node.domain.identity import Identity
from dicom_node.results.kinds import KINDS
from tests.support.images import as_bytes, as_read, chest, radiograph
from tests.support.peers import RawSender
from tests.support.tools import validator_errors

JAPANESE = b"Yamada^Tarou=\x1b$B;3ED\x1b(B^\x1b$BB@O:\x1b(B"
CHARACTER_SETS = {
    "Latin-1": ("ISO_IR 100", "Müller^Jörg".encode("latin-1"), "Müller^Jörg"),
    "UTF-8": ("ISO_IR 192", "Wang^XiaoDong=王^小東".encode(), "Wang^XiaoDong=王^小東"),
    "Japanese": ("\\ISO 2022 IR 87", JAPANESE, "Yamada^Tarou=山田^太郎"),
    "katakana": ("ISO 2022 IR 13\\ISO 2022 IR 87", b"\xd4\xcf\xc0\xde^\xc0\xdb\xb3=\x1b$B;3ED\x1b(J", "ﾔﾏﾀﾞ^ﾀﾛｳ=山田"),
    "Korean": ("\\ISO 2022 IR 149", b"Hong^Gildong=\x1b$)C\xc8\xab^\x1b$)C\xb1\xe6\xb5\xbf", "Hong^Gildong=홍^길동"),
    "GB18030": ("GB18030", "Wang^XiaoDong=王^小东".encode("gb18030"), "Wang^XiaoDong=王^小东"),
    "Cyrillic": ("ISO_IR 144", "Иванов^Иван".encode("iso8859-5"), "Иванов^Иван"),
    "undeclared": (None, "Müller^Jörg".encode("latin-1"), "Müller^Jörg"),
    "misspelt": ("ISO-IR 192", "Šimek^Jiří".encode(), "Šimek^Jiří"),
    "by its common name": ("UTF-8", "Šimek^Jiří".encode(), "Šimek^Jiří"),
    "made up": ("LOCAL", "Müller^Jörg".encode("latin-1"), "Müller^Jörg"),
}


def raw(dataset, keyword):
    return dataset.get_item(keyword).value.rstrip(b" ")


def delivered(route, image):
    node, archive = route
    with RawSender(node.port) as sender:
        assert sender.finish(sender.begin(image)) == 0
    node.settle()
    assert len(archive.files(image)) == 2
    return archive.files(image)


@pytest.mark.parametrize("case", CHARACTER_SETS)
def test_name_and_id_keep_their_bytes_and_their_meaning(route, case):
    declared, name, meant = CHARACTER_SETS[case]
    patient_id = name.rpartition(b"=")[2].partition(b"^")[0] + b"-7"
    image = radiograph(SpecificCharacterSet=declared, PatientName=name, PatientID=patient_id)
    for path in delivered(route, image):
        result = dcmread(path)
        implicit = prepared(dcmread(path), Identity.of(as_read(image)), {}, uid.ImplicitVRLittleEndian)
        for form in (result, implicit):
            assert (raw(form, "PatientName"), raw(form, "PatientID")) == (name, patient_id)
        assert result.PatientName == meant
        assert validator_errors(path) == []


def test_missing_and_malformed_attributes_give_valid_results_in_the_same_study(route):
    qualifiers = [dataset(UniversalEntityID="1.2.3.4", UniversalEntityIDType="ISO")]
    bare = radiograph(
        **dict.fromkeys(
            ["PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyDate", "SeriesInstanceUID"]
        )
    )
    odd = radiograph(
        PatientSex="U", PatientBirthDate="1960.01.02", StudyDate="20261399", StudyTime="10:15:00", StudyID="X" * 30
    )
    odd.update({"IssuerOfPatientID": "WARD", "IssuerOfPatientIDQualifiersSequence": qualifiers})
    for image in (bare, odd):
        for path in delivered(route, image):
            result = dcmread(path)
            assert validator_errors(path) == []
            assert (result.PatientID, result.AccessionNumber) == (image.PatientID, image.get("AccessionNumber", ""))
    assert (result.PatientSex, result.PatientBirthDate, result.StudyDate, result.StudyTime) == (
        "",
        "19600102",
        "",
        "101500",
    )
    assert (result.IssuerOfPatientID, result.IssuerOfPatientIDQualifiersSequence[0].UniversalEntityID) == (
        "WARD",
        "1.2.3.4",
    )


def test_damaged_header_gives_results_or_a_reason_never_an_error(model, tmp_path):
    whole = as_bytes(
        radiograph(
            chest(64),
            SpecificCharacterSet="\\ISO 2022 IR 87",
            PatientName=JAPANESE,
            SOPInstanceUID="1.2",
            StudyInstanceUID="1.3",
            SeriesInstanceUID="1.4",
            PatientID="7",
            AccessionNumber="8",
        )
    )
    made = []

    @settings(max_examples=150)
    @given(st.integers(250, 640), st.binary(min_size=1, max_size=3))
    def damage(place, junk):
        (path := tmp_path / "image.dcm").write_bytes(whole[:place] + junk + whole[place + len(junk) :])
        analysis = analyze(path, model)
        assert analysis.unscored and Fingerprints(analysis, None).whole
        assert not analysis.identity or isinstance(analysis.identity.patient_name, str)
        assert analysis.summary()["reason"]
        for _, result in analysis.results(model, "1.2.3", KINDS):
            assert as_read(result).StudyInstanceUID == analysis.identity.study_uid
            made.append(place)

    damage()
    assert made


def test_over_long_id_is_kept_whole_and_is_the_only_fault(route):
    """Cut short, it would be another patient's."""
    for path in delivered(route, radiograph(PatientID="9" * 70)):
        assert dcmread(path).PatientID == "9" * 70
        assert all("Patient ID" in error or "contains invalid data values" in error for error in validator_errors(path))
