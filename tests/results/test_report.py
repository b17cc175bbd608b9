"""The structured report, as dciodvfy, DCMTK and highdicom read it."""

from dataclasses import replace

import highdicom as hd
import pytest
from pydicom import uid
from pydicom.sr.codedict import codes

from dicom_node.analyze.analysis import analyze
from dicom_node.domain.reasons import Reason, Unscored
from dicom_node.results.kinds import KINDS
from tests.support.findings import by_hand
from tests.support.images import numbers, radiograph, save, texts
from tests.support.tools import LOOPBACK, run, validator_errors

ANSWERS = {
    "positive": ("Present", "Positive"),
    "negative": ("Absent", "Negative"),
    "indeterminate": ("Indeterminate",) * 2,
}


def read_back(analysis, model, path):
    ((_, report),) = analysis.results(model, "1.2.3", ["report"])
    dump = run("dsrdump", save(report, path))
    assert (validator_errors(path), dump.returncode, dump.stderr) == ([], 0, "")
    report = hd.sr.srread(path)
    assert isinstance(report.content, hd.sr.MeasurementReport)
    return report


@pytest.mark.parametrize("probability", [0.02, 0.2, 0.9])
def test_report_holds_every_findings_result_and_number_and_each_outline(analyzed, model, tmp_path, probability):
    analysis = by_hand(
        analyzed, **dict.fromkeys(["lung_opacity", "pleural_effusion", "cardiomegaly", "abnormal"], probability)
    )
    summary, report = analysis.summary(), read_back(analysis, model, tmp_path / "report.dcm")
    assert report.SOPClassUID == uid.ComprehensiveSRStorage
    groups = {group.tracking_identifier: group for group in report.content.get_image_measurement_groups()}
    for name, found in summary["findings"].items():
        (evaluation,) = groups[name].get_qualitative_evaluations()
        assert evaluation.value.meaning == ANSWERS[found["result"]][name == "covid19"]
        number = groups[name].get_measurements()[0]
        assert number.value == found["probability"] and (number.name == codes.DCM.Probability) == (name != "covid19")
        assert found["statement"] in texts(report)
    drawn = [
        one
        for name in ("lung_opacity", "pleural_effusion", "cardiomegaly")
        for one in summary["findings"][name].get("regions", [])
    ]
    regions = [group.roi.value.tolist() for group in report.content.get_planar_roi_measurement_groups()]
    assert regions == [[*one, one[0]] for one in drawn] and len(regions) == 4 * (probability > 0.1)
    assert summary["impression"] in texts(report) and analysis.image in texts(report)
    assert all(parameter in texts(report) for parameter in model.parameters)


@pytest.mark.parametrize("reason", [Reason.CHILD, Reason.UNREADABLE])
def test_report_of_an_image_that_was_not_analyzed_holds_no_number(analyzed, model, tmp_path, reason):
    analysis = replace(analyzed, unscored=Unscored(reason), prediction=None, findings=(), radiograph=None)
    report = read_back(analysis, model, tmp_path / "report.dcm")
    assert numbers(report) == [] and f"Not analyzed: {reason.words}. This is not a negative result." in texts(report)


@pytest.mark.parametrize(
    "uids", [("1.2", "1.23", "1.234"), ("1." + "2" * 62, "1." + "3" * 61, "1.4")], ids=["short", "long"]
)
def test_results_name_their_source_whatever_its_uids(model, tmp_path, uids):
    study, series, instance = uids
    image = radiograph(StudyInstanceUID=study, SeriesInstanceUID=series, SOPInstanceUID=instance)
    made = dict(analyze(save(image, tmp_path / "a.dcm"), model).results(model, "1.2.3", KINDS))
    for result in made.values():
        assert result.StudyInstanceUID == study
        assert {one.value for one in result.iterall() if one.keyword == "ReferencedSOPInstanceUID"} == {instance}
    for holder in (made["report"].CurrentRequestedProcedureEvidenceSequence[0], made["presentation"]):
        assert holder.ReferencedSeriesSequence[0].SeriesInstanceUID == series


def test_report_can_be_forwarded_with_plain_storescu(analyzed, model, archive, tmp_path):
    report = read_back(analyzed, model, tmp_path / "report.dcm")
    assert run("storescu", LOOPBACK, archive.port, "report.dcm").returncode == 0
    assert [one.SOPInstanceUID for one in archive.results()] == [report.SOPInstanceUID]


def test_quote_from_a_damaged_header_is_made_ascii(analyzed, model, tmp_path):
    unscored = Unscored(Reason.UNREADABLE, "the transfer syntax is not supported: '1.2.\xe9'")
    analysis = replace(analyzed, unscored=unscored, prediction=None, findings=(), radiograph=None)
    assert "'1.2.?'" in texts(read_back(analysis, model, tmp_path / "report.dcm"))
