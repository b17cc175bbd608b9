"""What every object that the node makes has in common."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.sr.coding import Code

from dicom_node import NAME, __version__
from dicom_node.results.identity import Identity

DISCLAIMER = "Research use only. Not a diagnosis."
SERIES = {
    "capture": (9901, "AI chest capture"),
    "report": (9902, "AI chest report"),
    "rejection": (9903, "AI results withdrawn"),
}


class Maker(NamedTuple):
    device_uid: str
    model: tuple[str, ...] = ()


@dataclass(frozen=True)
class Reference:
    """Enough to name an instance from another."""

    study_uid: str
    series_uid: str
    sop_class_uid: str
    sop_instance_uid: str

    @classmethod
    def to(cls, instance: Dataset) -> "Reference":
        return cls(instance.StudyInstanceUID, instance.SeriesInstanceUID, instance.SOPClassUID, instance.SOPInstanceUID)

    @classmethod
    def to_source(cls, identity: Identity) -> "Reference":
        return cls(identity.study_uid, identity.series_uid, identity.sop_class_uid, identity.sop_instance_uid)

    def item(self) -> Dataset:
        return dataset(ReferencedSOPClassUID=self.sop_class_uid, ReferencedSOPInstanceUID=self.sop_instance_uid)

    def hierarchy(self) -> Dataset:
        series = dataset(SeriesInstanceUID=self.series_uid, ReferencedSOPSequence=[self.item()])
        return dataset(StudyInstanceUID=self.study_uid, ReferencedSeriesSequence=[series])

    def stand_in(self) -> Dataset:
        """A valid and nameless instance with these UIDs, for highdicom, which refuses many a real header."""
        blank = ("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID")
        return dataset(
            StudyInstanceUID=self.study_uid,
            SeriesInstanceUID=self.series_uid,
            SOPClassUID=self.sop_class_uid,
            SOPInstanceUID=self.sop_instance_uid,
            **dict.fromkeys((*blank, "StudyDate", "StudyTime", "ReferringPhysicianName")),
        )


def dataset(**attributes: Any) -> Dataset:
    made = Dataset()
    for keyword, value in attributes.items():
        setattr(made, keyword, value)
    return made


def code_item(code: Code) -> Dataset:
    return dataset(CodeValue=code.value, CodingSchemeDesignator=code.scheme_designator, CodeMeaning=code.meaning)


def new_uid() -> uid.UID:
    """From a UUID, and always 44 characters long."""
    while len(made := uid.generate_uid(None)) != 44:
        pass
    return made


def new_series(kind: str) -> dict[str, Any]:
    """The arguments that highdicom's constructors share."""
    return {
        "series_instance_uid": new_uid(),
        "series_number": SERIES[kind][0],
        "series_description": SERIES[kind][1],
        "sop_instance_uid": new_uid(),
        "instance_number": 1,
        "manufacturer": NAME,
        "manufacturer_model_name": NAME,
        "software_versions": __version__,
        "transfer_syntax_uid": uid.ExplicitVRLittleEndian,
    }


def sign(result: Dataset, maker: Maker, now: datetime) -> None:
    """Put the node's identity on a finished object."""
    result.InstanceCreationDate = result.SeriesDate = result.ContentDate = f"{now:%Y%m%d}"
    result.InstanceCreationTime = result.SeriesTime = result.ContentTime = f"{now:%H%M%S}"
    result.DeviceUID = maker.device_uid
    result.ContributingEquipmentSequence = [
        dataset(
            PurposeOfReferenceCodeSequence=[code_item(Code("109102", "DCM", "Processing Equipment"))],
            Manufacturer=NAME,
            ManufacturerModelName=NAME,
            SoftwareVersions=[__version__, *(part[:64] for part in maker.model)],
            DeviceUID=maker.device_uid,
        )
    ]
    result.file_meta = FileMetaDataset(dataset(TransferSyntaxUID=uid.ExplicitVRLittleEndian))
