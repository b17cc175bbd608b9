"""The content items of a structured report (PS3.3 C.17.3).

Each is a plain value. highdicom's classes check and copy each item, which takes as long as all else in a study.
Most items are the same in every report, so pydicom encodes each of those only once.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.charset import default_encoding
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_sequence_item
from pydicom.sr.coding import Code
from pydicom.tag import BaseTag, Tag

from dicom_node.domain.uids import Reference
from dicom_node.results.instance import code_attributes

CONTAINS, CONTEXT, MODIFIER, INFERRED_FROM = "CONTAINS", "HAS OBS CONTEXT", "HAS CONCEPT MOD", "INFERRED FROM"
Item = tuple[tuple[str, Any], ...]
"""Keywords, each with its value. A sequence's value is a tuple of items."""


def as_dataset(item: Item) -> Dataset:
    elements = [_element(keyword, value) for keyword, value in item]
    made = Dataset({one.tag: one for one in elements})
    made.set_original_encoding(False, True, default_encoding)  # or pydicom would decode the sequences to write them
    return made


def _element(keyword: str, value: Any) -> DataElement | RawDataElement:
    tag, vr = _tag_and_vr(keyword)
    if vr != "SQ":
        return DataElement(tag, vr, list(value) if isinstance(value, tuple) else value)
    items = b"".join(map(_encoded, value))
    return RawDataElement(tag, vr, len(items), items, 0, False, True)


@lru_cache
def _tag_and_vr(keyword: str) -> tuple[BaseTag, str]:
    return Tag(keyword), dictionary_VR(keyword)


@lru_cache(maxsize=1024)
def _encoded(item: Item) -> bytes:
    file = DicomBytesIO()
    file.is_implicit_VR, file.is_little_endian = False, True
    write_sequence_item(file, as_dataset(item), [default_encoding])
    return file.getvalue()


def _present(**attributes: Any) -> Item:
    return tuple((keyword, value) for keyword, value in attributes.items() if value is not None)


def _one(**attributes: Any) -> tuple[Item]:
    """A sequence of one item."""
    return (_present(**attributes),)


def _coded(concept: Code) -> tuple[Item]:
    return _one(**code_attributes(concept))


def _item(value_type: str, name: Code | None, relationship: str | None, **value: Any) -> Item:
    named = _coded(name) if name else None
    return _present(ValueType=value_type, ConceptNameCodeSequence=named, RelationshipType=relationship, **value)


def container(name: Code, items: Sequence[Item], template: str = "", relationship: str | None = CONTAINS) -> Item:
    return _item(
        "CONTAINER",
        name,
        relationship,
        ContinuityOfContent="SEPARATE",
        ContentSequence=tuple(items),
        ContentTemplateSequence=_one(MappingResource="DCMR", TemplateIdentifier=template) if template else None,
    )


def text(name: Code, value: str, relationship: str = CONTAINS) -> Item:
    """In ASCII, which all character sets have in common. Only a quote from a damaged header can hold more."""
    return _item("TEXT", name, relationship, TextValue=value.encode("ascii", "replace").decode())


def code(name: Code, value: Code, relationship: str = CONTAINS) -> Item:
    return _item("CODE", name, relationship, ConceptCodeSequence=_coded(value))


def uid(name: Code, value: str) -> Item:
    return _item("UIDREF", name, CONTEXT, UID=value)


def number(name: Code, value: float, unit: Code, inferred_from: Item | None = None) -> Item:
    measured = _one(NumericValue=f"{value:g}", MeasurementUnitsCodeSequence=_coded(unit))
    evidence = (inferred_from,) if inferred_from else None
    return _item("NUM", name, CONTAINS, MeasuredValueSequence=measured, ContentSequence=evidence)


def image(source: Reference, name: Code | None = None, relationship: str = CONTAINS) -> Item:
    named = _one(ReferencedSOPClassUID=source.sop_class_uid, ReferencedSOPInstanceUID=source.sop_instance_uid)
    return _item("IMAGE", name, relationship, ReferencedSOPSequence=named)


def coordinates(name: Code, graphic: str, points: np.ndarray, source: Item, relationship: str) -> Item:
    """`source` is the image that they are selected from."""
    data = tuple(np.ravel(points).astype(float).tolist())
    return _item("SCOORD", name, relationship, GraphicType=graphic, GraphicData=data, ContentSequence=(source,))
