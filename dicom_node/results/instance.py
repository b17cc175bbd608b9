"""What every object that the node makes has in common."""

from datetime import datetime
from typing import NamedTuple

from pydicom import Dataset, uid
from pydicom.charset import convert_encodings
from pydicom.dataset import FileMetaDataset
from pydicom.sr.coding import Code

from dicom_node import NAME, __version__
from dicom_node.domain.attributes import dataset
from dicom_node.domain.identity import Identity


class Equipment(NamedTuple):
    """The node, and the model that it ran."""

    device_uid: str
    model_name: str = ""
    model_version: str = ""
    parameters: tuple[str, ...] = ()

    @property
    def model(self) -> str:
        return f"{self.model_name} {self.model_version}".strip()


def code_attributes(code: Code) -> dict[str, str]:
    keyword = "CodeValue" if len(code.value) <= 16 else "LongCodeValue"
    return {keyword: code.value, "CodingSchemeDesignator": code.scheme_designator, "CodeMeaning": code.meaning}


def code_item(code: Code) -> Dataset:
    return dataset(**code_attributes(code))


def complete(result: Dataset, identity: Identity, equipment: Equipment) -> None:
    """File an object with its source's patient and study, and say what made it."""
    identity.stamp(result)
    if result.original_encoding == (False, True) and identity.character_set:  # a report: see content.py
        result.set_original_encoding(False, True, convert_encodings(identity.character_set))
    now = datetime.now()
    result.InstanceCreationDate = result.ContentDate = f"{now:%Y%m%d}"
    result.InstanceCreationTime = result.ContentTime = f"{now:%H%M%S}"
    device = {"Manufacturer": NAME, "ManufacturerModelName": NAME, "DeviceUID": equipment.device_uid}
    result.update(dataset(**device, SoftwareVersions=__version__))
    versions = [part[:64] for part in (__version__, equipment.model, *equipment.parameters) if part]
    purpose = code_item(Code("109102", "DCM", "Processing Equipment"))
    result.ContributingEquipmentSequence = [
        dataset(**device, SoftwareVersions=versions, PurposeOfReferenceCodeSequence=[purpose])
    ]
    result.file_meta = FileMetaDataset(dataset(TransferSyntaxUID=uid.ExplicitVRLittleEndian))
