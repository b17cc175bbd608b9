"""The two objects that answer an image."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from pydicom import Dataset

from dicom_node.analyze.analysis import Analysis
from dicom_node.results.capture import build_capture
from dicom_node.results.drawing import draw
from dicom_node.results.instance import Reference, new_uid, sign
from dicom_node.results.report import build_report
from inference.ensemble import Ensemble


def make_pair(
    analysis: Analysis, model: Ensemble, device_uid: str, replaces: Mapping[str, Sequence[Reference]]
) -> Iterator[tuple[str, Dataset]]:
    """The capture and then the report, each with its kind. Each names the earlier objects of its kind."""
    assert analysis.identity
    source = Reference.to_source(analysis.identity)
    source = replace(source, series_uid=source.series_uid or new_uid())
    made_by = (model.bundle.title, *model.parameters)
    capture = build_capture(draw(analysis, model.title), source, replaces.get("capture", ()))
    yield "capture", sign(capture, analysis.identity, device_uid, made_by)
    report = build_report(analysis, source, model, device_uid, replaces.get("report", ()))
    yield "report", sign(report, analysis.identity, device_uid, made_by)


def build_pair(analysis: Analysis, model: Ensemble, device_uid: str) -> dict[str, Dataset]:
    return dict(make_pair(analysis, model, device_uid, {}))
