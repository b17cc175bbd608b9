"""The structured report (TID 1500): the same as the capture, in codes."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import highdicom as hd
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from dicom_node import NAME
from dicom_node.analyze.analysis import Analysis
from dicom_node.results.form import SOURCE, Elements, Filled, Form, blank_number, blank_uid, encoded
from dicom_node.results.instance import DISCLAIMER, Maker, Reference, dataset, new_series, new_uid
from dicom_node.screen.reasons import Status
from inference.bundle import PRIVATE_SCHEME, Concept, MeasureText, Result
from inference.ensemble import Ensemble
from inference.fusion import Score

PROCEDURE = Code("36554-4", "LN", "XR Chest Single view")
OUTCOMES = {
    Status.ANALYZED: codes.DCM.Succeeded,
    Status.SKIPPED: codes.DCM.NotAttempted,
    Status.FAILED: codes.DCM.Failed,
}
PRESENCE = {
    Result.POSITIVE: codes.SCT.Present,
    Result.NEGATIVE: codes.SCT.Absent,
    Result.INDETERMINATE: codes.SCT.Indeterminate,
}
# In a screening result nothing is said to be present, and its number is no probability of disease.
SCREENING = PRESENCE | {Result.POSITIVE: codes.SCT.Positive, Result.NEGATIVE: codes.SCT.Negative}
SCREENING_SCORE = Code("SCORE", PRIVATE_SCHEME, "Screening score")
NO_UNITS = Code("1", "UCUM", "no units")


class Group(NamedTuple):
    """What a finding's measurement group says, apart from its numbers."""

    name: str
    evaluation: tuple[Code, Code]
    comments: tuple[str, ...]
    measurements: tuple[tuple[Code, Code], ...] = ()
    """Each one's concept and unit."""


def build_report(
    analysis: Analysis,
    source: Reference,
    patient: Elements,
    model: Ensemble,
    maker: Maker,
    replaces: Sequence[Reference],
) -> Filled:
    groups, numbers = [], []
    if prediction := analysis.prediction:
        for score in prediction.scores.values():
            measures = {one: value for one, value in prediction.measures.items() if one.finding == score.finding.name}
            groups.append(_finding(score, measures))
            numbers += [round(score.probability, 4), *(round(value, 1) for value in measures.values())]
    not_analyzed = [f"Not analyzed: {analysis.unscored}. This is not a negative result."] * bool(analysis.unscored)
    outcome = (codes.DCM.SummaryOfAnalyses, OUTCOMES[analysis.status])
    groups.append(Group("analysis", outcome, (*not_analyzed, *analysis.notes, DISCLAIMER)))

    algorithm = (model.description.name, model.description.version, model.parameters)
    if replaces:
        patient = patient | encoded(dataset(PredecessorDocumentsSequence=[earlier.hierarchy() for earlier in replaces]))
    return _form(tuple(groups), algorithm, maker).filled(source, patient, [new_uid() for _ in groups], numbers)


def _code(concept: Concept) -> Code:
    return Code(concept.value, concept.scheme, concept.meaning)


def _finding(score: Score, measures: Iterable[MeasureText]) -> Group:
    finding = score.finding
    number, answers = (SCREENING_SCORE, SCREENING) if finding.screening else (codes.DCM.Probability, PRESENCE)
    grades = [(_code(one.code), Code(f"{{0:{one.maximum}}}", "UCUM", f"range: 0:{one.maximum}")) for one in measures]
    comments = tuple(filter(None, (score.statement, finding.wording.caveat)))
    # No "Finding" item: a viewer that shows only that would list the opacity for a negative image too.
    return Group(finding.name, (_code(finding.code), answers[score.result]), comments, ((number, NO_UNITS), *grades))


@lru_cache(maxsize=128)
def _form(groups: tuple[Group, ...], algorithm: tuple[str, str, tuple[str, ...]], maker: Maker) -> Form:
    """Building and encoding the tree takes a third of the networks' time, so it is done once for each shape."""
    contents, numbers = [], map(blank_number, count())
    for index, group in enumerate(groups):
        content = hd.sr.MeasurementsAndQualitativeEvaluations(
            hd.sr.TrackingIdentifier(blank_uid(index), group.name),
            algorithm_id=hd.sr.AlgorithmIdentification(*algorithm),
            source_images=[hd.sr.SourceImageForMeasurementGroup(SOURCE.sop_class_uid, SOURCE.sop_instance_uid)],
            finding_sites=[hd.sr.FindingSite(codes.SCT.Lung)] if group.measurements else None,
            measurements=[hd.sr.Measurement(concept, next(numbers), unit) for concept, unit in group.measurements]
            or None,
            qualitative_evaluations=[hd.sr.QualitativeEvaluation(*group.evaluation)],
        )
        for comment in group.comments:
            content[0].ContentSequence.append(hd.sr.TextContentItem(codes.DCM.Comment, comment, "CONTAINS"))
        contents.append(content)

    device = hd.sr.DeviceObserverIdentifyingAttributes(maker.device_uid, NAME)
    observer = hd.sr.ObservationContext(observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device))
    root = hd.sr.MeasurementReport(observer, PROCEDURE, contents)[0]
    report = hd.sr.Comprehensive3DSR([SOURCE.stand_in()], root, is_complete=True, **new_series("report"))
    report.CodingSchemeIdentificationSequence = [
        hd.coding_schemes.CodingSchemeIdentificationItem(PRIVATE_SCHEME, name=NAME, responsible_organization=NAME)
    ]
    return Form(report, maker)
