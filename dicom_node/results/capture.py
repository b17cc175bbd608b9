"""The secondary capture: the result as a picture, for viewers that show no structured report."""

from collections.abc import Sequence

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes

from dicom_node.results.instance import DISCLAIMER, Reference, code_item, new_series


def build_capture(picture: np.ndarray, source: Reference, replaces: Sequence[Reference]) -> Dataset:
    capture = hd.sc.SCImage(
        picture,
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),
        study_instance_uid=source.study_uid,
        **new_series("capture"),
    )
    # The header cannot say which way the source was flipped, so no side is claimed.
    capture.PatientOrientation = []
    capture.BodyPartExamined = "CHEST"
    capture.ImageType = ["DERIVED", "SECONDARY"]
    capture.ConversionType = "WSD"
    capture.ImageComments = DISCLAIMER
    # The node writes no patient text, but the source's pixels may hold some.
    capture.BurnedInAnnotation = "YES"
    origin = source.item()
    origin.PurposeOfReferenceCodeSequence = [code_item(codes.DCM.SourceImageForImageProcessingOperation)]
    capture.SourceImageSequence = [origin]
    if replaces:
        capture.ReferencedImageSequence = [earlier.item() for earlier in replaces]
        for item in capture.ReferencedImageSequence:
            item.PurposeOfReferenceCodeSequence = [code_item(codes.DCM.ReplacedReport)]
        capture.DerivationDescription = "Replaces an earlier result for the same image."
    return capture
