"""The secondary capture: the result as a picture, for viewers that show no structured report."""

import struct
from collections.abc import Sequence
from functools import cache

import highdicom as hd
import numpy as np
from pydicom.sr.codedict import codes

from dicom_node.results.form import NO_TIME, SOURCE, Elements, Filled, Form, encoded
from dicom_node.results.instance import DISCLAIMER, Maker, Reference, code_item, dataset, new_series, new_uid


def build_capture(
    bands: Sequence[np.ndarray], source: Reference, patient: Elements, maker: Maker, replaces: Sequence[Reference]
) -> Filled:
    """The `bands` are RGB bytes of one even width, from the top down. Each is a piece of the file."""
    own = dataset(Rows=sum(map(len, bands)), Columns=bands[0].shape[1])
    if replaces:
        own.ReferencedImageSequence = [earlier.item() for earlier in replaces]
        for item in own.ReferencedImageSequence:
            item.PurposeOfReferenceCodeSequence = [code_item(codes.DCM.ReplacedReport)]
        own.DerivationDescription = "Replaces an earlier result for the same image."
    capture = capture_form(maker).filled(source, patient | encoded(own))
    pixel_data = struct.pack("<HH2sxxL", 0x7FE0, 0x0010, b"OB", sum(band.size for band in bands))
    capture.pieces.extend([pixel_data, *bands])
    return capture


@cache
def capture_form(maker: Maker) -> Form:
    capture = hd.sc.SCImage(
        np.zeros((2, 2, 3), np.uint8),
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),
        study_instance_uid=new_uid(),
        **new_series("capture"),
    )
    del capture.PixelData
    # The header cannot say which way the source was flipped, so no side is claimed.
    capture.PatientOrientation = []
    capture.BodyPartExamined = "CHEST"
    capture.ImageType = ["DERIVED", "SECONDARY"]
    capture.ConversionType = "WSD"
    capture.ImageComments = DISCLAIMER
    # The node writes no patient text, but the source's pixels may hold some.
    capture.BurnedInAnnotation = "YES"
    capture.update(dataset(DateOfSecondaryCapture=NO_TIME.date(), TimeOfSecondaryCapture=NO_TIME.time()))
    capture.SourceImageSequence = [origin := SOURCE.item()]
    origin.PurposeOfReferenceCodeSequence = [code_item(codes.DCM.SourceImageForImageProcessingOperation)]
    return Form(capture, maker)
