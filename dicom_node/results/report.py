"""The structured report (TID 1500): the same as the capture, in codes."""

from collections.abc import Sequence

import highdicom as hd
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from dicom_node import NAME
from dicom_node.analyze.analysis import Analysis
from dicom_node.results.instance import DISCLAIMER, PRIVATE_SCHEME, Reference, new_series, new_uid
from dicom_node.screen.reasons import Status
from inference.bundle import Concept, Result
from inference.ensemble import Ensemble
from inference.fusion import Score
from inference.prediction import Prediction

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


def build_report(
    analysis: Analysis, source: Reference, model: Ensemble, device_uid: str, replaces: Sequence[Reference]
) -> Dataset:
    parameters = [f"digest={model.bundle.digest[:16]}", f"runtime={model.runtime.name} {model.runtime.precision}"]
    algorithm = hd.sr.AlgorithmIdentification(model.description.name, model.description.version, parameters)
    image = hd.sr.SourceImageForMeasurementGroup(source.sop_class_uid, source.sop_instance_uid)

    def group(name: str, comments: list[str | None], **content: object) -> hd.sr.MeasurementsAndQualitativeEvaluations:
        made = hd.sr.MeasurementsAndQualitativeEvaluations(
            hd.sr.TrackingIdentifier(new_uid(), name),
            algorithm_id=algorithm,
            source_images=[image],
            **content,  # type: ignore[arg-type]
        )
        for comment in filter(None, comments):
            made[0].ContentSequence.append(hd.sr.TextContentItem(codes.DCM.Comment, comment, "CONTAINS"))
        return made

    groups = [
        group(name, [score.statement, score.finding.wording.caveat], **_finding(score, prediction))
        for prediction in filter(None, [analysis.prediction])
        for name, score in prediction.scores.items()
    ]
    not_analyzed = f"Not analyzed: {analysis.unscored}. This is not a negative result." if analysis.unscored else None
    outcome = hd.sr.QualitativeEvaluation(codes.DCM.SummaryOfAnalyses, OUTCOMES[analysis.status])
    groups.append(group("analysis", [not_analyzed, *analysis.notes, DISCLAIMER], qualitative_evaluations=[outcome]))

    device = hd.sr.DeviceObserverIdentifyingAttributes(device_uid, NAME)
    observer = hd.sr.ObservationContext(observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device))
    content = hd.sr.MeasurementReport(observer, PROCEDURE, groups)
    report = hd.sr.Comprehensive3DSR([source.stand_in()], content[0], is_complete=True, **new_series("report"))
    report.CodingSchemeIdentificationSequence = [
        hd.coding_schemes.CodingSchemeIdentificationItem(PRIVATE_SCHEME, name=NAME, responsible_organization=NAME)
    ]
    if replaces:
        report.PredecessorDocumentsSequence = [earlier.hierarchy() for earlier in replaces]
    return report


def _code(concept: Concept) -> Code:
    return Code(concept.value, concept.scheme, concept.meaning)


def _finding(score: Score, prediction: Prediction) -> dict[str, object]:
    finding = score.finding
    number, answers = (SCREENING_SCORE, SCREENING) if finding.screening else (codes.DCM.Probability, PRESENCE)
    measurements = [hd.sr.Measurement(number, round(score.probability, 4), NO_UNITS)]
    for measure, value in prediction.measures.items():
        if measure.finding == finding.name:
            scale = Code(f"{{0:{measure.maximum}}}", "UCUM", f"range: 0:{measure.maximum}")
            measurements.append(hd.sr.Measurement(_code(measure.code), round(value, 1), scale))
    # No "Finding" item: a viewer that shows only that would list the opacity for a negative image too.
    return {
        "measurements": measurements,
        "qualitative_evaluations": [hd.sr.QualitativeEvaluation(_code(finding.code), answers[score.result])],
        "finding_sites": [hd.sr.FindingSite(codes.SCT.Lung)],
    }
