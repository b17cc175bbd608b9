"""The two objects that answer an image."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pydicom import Dataset

from dicom_node.analyze.analysis import Analysis
from dicom_node.results.capture import build_capture
from dicom_node.results.drawing import draw
from dicom_node.results.instance import Reference, new_uid, sign
from dicom_node.results.report import build_report
from inference.ensemble import Ensemble


def build_pair(
    analysis: Analysis, model: Ensemble, device_uid: str, replaces: Mapping[str, Sequence[Reference]]
) -> dict[str, Dataset]:
    """The capture and the report, by kind. Each names the earlier objects of its kind in `replaces`."""
    assert analysis.identity
    source = Reference.to_source(analysis.identity)
    source = replace(source, series_uid=source.series_uid or new_uid())
    pair = {
        "capture": build_capture(draw(analysis, model.title), source, replaces.get("capture", ())),
        "report": build_report(analysis, source, model, device_uid, replaces.get("report", ())),
    }
    made_by = (model.bundle.title, *model.parameters)
    return {kind: sign(result, analysis.identity, device_uid, made_by) for kind, result in pair.items()}
