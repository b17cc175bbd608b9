"""The secondary capture: the result as a picture, for viewers that show no structured report."""

from collections.abc import Sequence

from pydicom import Dataset
from pydicom.sr.codedict import codes

from dicom_node.domain.attributes import dataset
from dicom_node.domain.uids import Reference
from dicom_node.results.case import Case
from dicom_node.results.drawing import draw
from dicom_node.results.instance import code_item
from dicom_node.results.wording import DISCLAIMER


def build_capture(case: Case, replaces: Sequence[Reference]) -> Dataset:
    picture = draw(case)
    origin = [code_item(codes.DCM.SourceImageForImageProcessingOperation)]
    capture = dataset(
        Modality="DX",  # a viewer may take OT for a movie
        BodyPartExamined="CHEST",
        ImageType=["DERIVED", "SECONDARY"],
        ConversionType="WSD",
        PatientOrientation=[],  # the header cannot say which way the source was flipped, so no side is claimed
        BurnedInAnnotation="YES",  # the node writes no patient text, but the source's pixels may hold some
        ImageComments=f"{case.assessment.impression} {DISCLAIMER}",
        SourceImageSequence=[case.reference.item(PurposeOfReferenceCodeSequence=origin)],
        Rows=picture.shape[0],
        Columns=picture.shape[1],
        SamplesPerPixel=3,
        PhotometricInterpretation="RGB",
        PlanarConfiguration=0,
        BitsAllocated=8,
        BitsStored=8,
        HighBit=7,
        PixelRepresentation=0,
    )
    capture.add_new("PixelData", "OB", picture.tobytes())
    if replaces:
        purpose = [code_item(codes.DCM.ReplacedReport)]
        capture.ReferencedImageSequence = [earlier.item(PurposeOfReferenceCodeSequence=purpose) for earlier in replaces]
        capture.DerivationDescription = "Replaces an earlier result for the same image."
    return capture
