"""The structured report (TID 1500).

Its shape is also what the OHIF viewer needs: an image library, and coordinates in every measurement group. OHIF draws
a group's first five comments or numbers beside its coordinates, and takes groups with one tracking UID as one.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from dicom_node import NAME
from dicom_node.domain.attributes import dataset
from dicom_node.domain.uids import Reference, new_uid
from dicom_node.results import content
from dicom_node.results.case import Case
from dicom_node.results.content import CONTAINS, CONTEXT, INFERRED_FROM, MODIFIER, Item
from dicom_node.results.findings import FindingResult
from dicom_node.results.instance import Equipment
from dicom_node.results.wording import DISCLAIMER, NOT_NEGATIVE, capitalized, shortened
from inference.bundle import PRIVATE_SCHEME, Concept, Result

DCM = codes.DCM
PROCEDURE = Code("36554-4", "LN", "XR Chest Single view")
ENGLISH = Code("en-US", "RFC5646", "English (United States)")
QUALITATIVE_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
IMPRESSION = Code("121073", "DCM", "Impression")
SOURCE = Code("260753009", "SCT", "Source")
PRESENCE = {
    Result.POSITIVE: codes.SCT.Present,
    Result.NEGATIVE: codes.SCT.Absent,
    Result.INDETERMINATE: codes.SCT.Indeterminate,
}
# In a screening result nothing is said to be present, and its number is no probability of disease.
SCREENING = PRESENCE | {Result.POSITIVE: codes.SCT.Positive, Result.NEGATIVE: codes.SCT.Negative}
SCREENING_SCORE = Code("SCORE", PRIVATE_SCHEME, "Screening score")
UNCALIBRATED_SCORE = Code("RAW-SCORE", PRIVATE_SCHEME, "Score, not calibrated")
NOT_ANALYZED = Code("NOT-ANALYZED", PRIVATE_SCHEME, f"Not analyzed. {NOT_NEGATIVE}")
POSITIVES = Code("POSITIVES", PRIVATE_SCHEME, "Number of positive findings")
PRIORITY = Code("PRIORITY", PRIVATE_SCHEME, "Worklist priority")
SOURCE_IN_WORDS = Code("IMAGE", PRIVATE_SCHEME, "Source image")
LABEL_POSITION = Code("LABEL-POSITION", PRIVATE_SCHEME, "Position of the label for the whole image")
RATIO = Code("CTR", PRIVATE_SCHEME, "Cardiothoracic ratio")
CHEST_WIDTH = Code("CHEST-WIDTH", PRIVATE_SCHEME, "Chest width")
NO_UNITS, PIXELS = Code("1", "UCUM", "no units"), Code("{pixels}", "UCUM", "pixels")
RATIO_UNIT = Code("{ratio}", "UCUM", "ratio")


def build_report(case: Case, replaces: Sequence[Reference]) -> Dataset:
    library = content.container(DCM.ImageLibraryGroup, [content.image(case.reference)])
    items = [
        content.code(DCM.LanguageOfContentItemAndDescendants, ENGLISH, MODIFIER),
        content.code(DCM.ObserverType, DCM.Device, CONTEXT),
        content.uid(DCM.DeviceObserverUID, case.equipment.device_uid),
        content.text(DCM.DeviceObserverName, NAME, CONTEXT),
        content.code(DCM.ProcedureReported, PROCEDURE, MODIFIER),
        # OHIF's text view fails on an item without a name, and a library's image has none.
        *([] if case.assessment.not_analyzed else [content.container(DCM.ImageLibrary, [library])]),
        content.container(DCM.ImagingMeasurements, [*_algorithm(case.equipment), *_groups(case)]),
        content.container(QUALITATIVE_EVALUATIONS, list(_conclusion(case))),
    ]
    # OHIF shows a report of any other title as text. That needs no number, and no source image that it can open.
    title = NOT_ANALYZED if case.assessment.not_analyzed else DCM.ImagingMeasurementReport
    report = content.as_dataset(content.container(title, items, "1500", relationship=None))
    scheme = dataset(
        CodingSchemeDesignator=PRIVATE_SCHEME, CodingSchemeName=NAME, CodingSchemeResponsibleOrganization=NAME
    )
    report.update(
        dataset(
            Modality="SR",
            CompletionFlag="COMPLETE",
            VerificationFlag="UNVERIFIED",
            PreliminaryFlag="PRELIMINARY",
            ReferencedPerformedProcedureStepSequence=[],
            PerformedProcedureCodeSequence=[],
            CurrentRequestedProcedureEvidenceSequence=[case.reference.hierarchy()],
            CodingSchemeIdentificationSequence=[scheme],
        )
    )
    if replaces:
        report.PredecessorDocumentsSequence = [earlier.hierarchy() for earlier in replaces]
    return report


def _code(concept: Concept) -> Code:
    return Code(concept.value, concept.scheme, concept.meaning)


def _range(maximum: int) -> Code:
    return Code(f"{{0:{maximum}}}", "UCUM", f"range: 0:{maximum}")


def _algorithm(equipment: Equipment) -> Iterator[Item]:
    yield content.text(DCM.AlgorithmName, equipment.model_name, MODIFIER)
    yield content.text(DCM.AlgorithmVersion, equipment.model_version, MODIFIER)
    yield from (content.text(DCM.AlgorithmParameters, one, MODIFIER) for one in equipment.parameters)


def _conclusion(case: Case) -> Iterator[Item]:
    assessment = case.assessment
    yield content.text(IMPRESSION, assessment.impression)
    if assessment.priority:
        yield content.text(PRIORITY, assessment.priority)
    yield content.text(SOURCE_IN_WORDS, case.image or case.reference.sop_instance_uid)
    yield from (content.text(DCM.Comment, comment) for comment in (*assessment.notes, DISCLAIMER))


def _group(template: str, name: str, tracking_uid: str, items: Sequence[Item]) -> Item:
    tracking = [
        content.text(DCM.TrackingIdentifier, name, CONTEXT),
        content.uid(DCM.TrackingUniqueIdentifier, tracking_uid),
    ]
    return content.container(DCM.MeasurementGroup, [*tracking, *items], template)


def _groups(case: Case) -> Iterator[Item]:
    assessment, whole_image = case.assessment, new_uid()
    if assessment.not_analyzed:
        outcome = content.code(DCM.SummaryOfAnalyses, DCM.Failed if assessment.failed else DCM.NotAttempted)
        yield _group("1501", "analysis", whole_image, [outcome])
        return
    source = content.image(case.reference, SOURCE, "SELECTED FROM")
    tick = np.array([(0, 0), (1, 0)])  # OHIF writes nothing beside a MULTIPOINT
    label_position = content.coordinates(LABEL_POSITION, "POLYLINE", tick, source, INFERRED_FROM)
    yield _group("1501", "analysis", whole_image, list(_summary(case, label_position)))
    for one in assessment.findings:
        yield _group("1501", one.finding.name, whole_image, list(_finding(one, label_position)))
    for one in assessment.shown:
        for number, region in enumerate(one.regions, start=1):
            yield _group("1410", f"{capitalized(one.label)} {number}", new_uid(), list(_region(one, region, source)))
        if ratio := one.ratio:
            heart, chest = (
                content.coordinates(DCM.SourceOfMeasurement, "POLYLINE", line, source, INFERRED_FROM)
                for line in (ratio.heart, ratio.chest)
            )
            width = round(float(np.linalg.norm(ratio.chest[1] - ratio.chest[0])))
            lines = [
                content.number(RATIO, round(ratio.value, 2), RATIO_UNIT, heart),
                content.number(CHEST_WIDTH, width, PIXELS, chest),
            ]
            yield _group("1501", RATIO.meaning, new_uid(), lines)


def _summary(case: Case, label_position: Item) -> Iterator[Item]:
    """Its comments are the five lines that OHIF writes on the image, each with a colon at its end."""
    assessment, scope = case.assessment, case.assessment.scope
    yield content.number(
        POSITIVES, sum(one.result is Result.POSITIVE for one in assessment.shown), NO_UNITS, label_position
    )
    yield content.code(DCM.SummaryOfAnalyses, DCM.Succeeded)
    lines = [assessment.result_in_words, " ".join(assessment.notes), scope.inclusion, scope.exclusion, DISCLAIMER]
    for line in filter(None, [*lines, f"Model: {case.equipment.model}"]):
        yield content.text(DCM.Comment, line.removesuffix("."))


def _finding(one: FindingResult, label_position: Item) -> Iterator[Item]:
    finding = one.finding
    number, answers = (SCREENING_SCORE, SCREENING) if finding.screening else (DCM.Probability, PRESENCE)
    if not (finding.screening or finding.is_probability):
        number = UNCALIBRATED_SCORE
    yield content.number(number, one.probability, NO_UNITS, label_position)
    for measure, value in one.measures.items():
        yield content.number(_code(measure.code), value, _range(measure.maximum))
    if one.ratio:
        yield content.number(RATIO, round(one.ratio.value, 2), RATIO_UNIT)
    # No "Finding" item: a viewer that shows only that would list the opacity for a negative image too.
    yield content.code(_code(finding.code), answers[one.result])
    scale = "Negative below {:.4f}, positive from {:.4f}.".format(*finding.thresholds)
    yield content.text(DCM.Comment, f"{one.statement} {scale}")


def _region(one: FindingResult, region: np.ndarray, source: Item) -> Iterator[Item]:
    yield content.code(DCM.Finding, _code(one.finding.code))
    yield content.coordinates(DCM.ImageRegion, "POLYLINE", np.vstack([region, region[:1]]), source, CONTAINS)
    # OHIF labels an outline with the names of its numbers alone, so this name says what was found.
    words = capitalized(one.label) + " (positive)" * (one.result is Result.POSITIVE)
    yield content.number(
        Code(f"{one.finding.name}.{one.result}", PRIVATE_SCHEME, shortened(words, 64)), one.probability, _range(1)
    )
    yield content.code(_code(one.finding.code), (SCREENING if one.finding.screening else PRESENCE)[one.result])
