"""The two objects that answer an image."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from pydicom import Dataset

from dicom_node.analyze.analysis import Analysis
from dicom_node.results.capture import build_capture
from dicom_node.results.drawing import draw
from dicom_node.results.form import Filled, encoded
from dicom_node.results.instance import Maker, Reference, new_uid
from dicom_node.results.report import build_report
from inference.ensemble import Ensemble


def maker_of(model: Ensemble, device_uid: str) -> Maker:
    return Maker(device_uid, (model.bundle.title, *model.parameters))


def make_pair(
    analysis: Analysis, model: Ensemble, device_uid: str, replaces: Mapping[str, Sequence[Reference]]
) -> Iterator[tuple[str, Filled]]:
    """The capture and then the report, each with its kind. Each names the earlier objects of its kind."""
    assert analysis.identity
    source = Reference.to_source(analysis.identity)
    source = replace(source, series_uid=source.series_uid or new_uid())
    analysis.identity.stamp(identified := Dataset())
    patient, maker = encoded(identified), maker_of(model, device_uid)
    yield "capture", build_capture(draw(analysis, model.title), source, patient, maker, replaces.get("capture", ()))
    yield "report", build_report(analysis, source, patient, model, maker, replaces.get("report", ()))


def build_pair(analysis: Analysis, model: Ensemble, device_uid: str) -> dict[str, Dataset]:
    return {kind: result.dataset() for kind, result in make_pair(analysis, model, device_uid, {})}
