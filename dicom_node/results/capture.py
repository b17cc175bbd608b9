"""The secondary capture: the result as a picture, for viewers that show no structured report."""

import io
from collections.abc import Sequence
from datetime import datetime
from functools import cache

import highdicom as hd
import numpy as np
from pydicom import Dataset, dcmread
from pydicom.sr.codedict import codes

from dicom_node.results.instance import DISCLAIMER, Reference, code_item, new_series, new_uid


def build_capture(picture: np.ndarray, source: Reference, replaces: Sequence[Reference]) -> Dataset:
    """The picture is RGB bytes, of an even width."""
    capture = dcmread(io.BytesIO(_blank()))
    capture.SeriesInstanceUID, capture.SOPInstanceUID = new_uid(), new_uid()
    capture.DateOfSecondaryCapture, capture.TimeOfSecondaryCapture = f"{datetime.now():%Y%m%d %H%M%S}".split()
    capture.Rows, capture.Columns = picture.shape[:2]
    capture.PixelData = picture.tobytes()
    origin = source.item()
    origin.PurposeOfReferenceCodeSequence = [code_item(codes.DCM.SourceImageForImageProcessingOperation)]
    capture.SourceImageSequence = [origin]
    if replaces:
        capture.ReferencedImageSequence = [earlier.item() for earlier in replaces]
        for item in capture.ReferencedImageSequence:
            item.PurposeOfReferenceCodeSequence = [code_item(codes.DCM.ReplacedReport)]
        capture.DerivationDescription = "Replaces an earlier result for the same image."
    return capture


@cache
def _blank() -> bytes:
    """What all captures have in common. Elements that are read and left alone are written without being encoded."""
    capture = hd.sc.SCImage(
        np.zeros((2, 2, 3), np.uint8),
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),
        study_instance_uid=new_uid(),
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
    capture.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()
