"""Each page's main task, in Chromium."""

import csv
import re
from datetime import date

import cv2
import numpy as np
import openpyxl
import pytest
from playwright.sync_api import expect

from dicom_node.console.studies import PAGE
from inference.bundle import Bundle
from tests.console.test_access import PAGES
from tests.support.browser import chromium
from tests.support.findings import toml_forcing
from tests.support.images import chest, clouded, radiograph, save
from tests.support.node import NodeProcess
from tests.support.peers import Archive

OPACITY = Bundle.open().description.findings[0].title
MARKUP = '<img src=x onerror="document.title=1">^</td><script>x()</script>'


@pytest.fixture(scope="module")
def console(tmp_path_factory, model):
    """A browser that followed the link which the node printed."""
    folder = tmp_path_factory.mktemp("console")
    with Archive(folder / "archive") as archive, chromium(viewport={"width": 1280, "height": 800}) as page:
        node = NodeProcess(folder, "--pacs", archive.address, toml=toml_forcing("positive")).start()
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on(
            "request",
            lambda request: request.url.startswith((node.url, "data:")) or faults.append(request.url),
        )
        try:
            page.goto(re.search(r"http://\S+link=\S+", node.log)[0])
            expect(page.get_by_text("No studies yet")).to_be_visible()
            yield page, node, archive
        finally:
            node.kill()
    assert faults == []


def has_loaded(place, count=1):
    expect(place.locator(".pane img")).to_have_count(count)
    expect(place.locator(".pane img").first).not_to_have_js_property("naturalWidth", 0)


def downloaded(page, button):
    with page.expect_download() as download:
        page.get_by_role("button", name=button).click()
    download.value.save_as(download.value.suggested_filename)
    return download.value.suggested_filename


def test_review_goes_by_keyboard_and_performance_opens_each_cell_and_takes_an_import_back(console, tmp_path):
    page, node, _ = console
    node.take(*(images := [radiograph() for _ in range(3)]))
    page.goto(f"{node.url}/review")
    has_loaded(page)
    picture = page.locator(".pane img").bounding_box()
    assert picture["height"] > 450 and picture["y"] + picture["height"] <= 800
    assert not re.search("positive|probability|secret", page.locator("main").inner_text(), re.I)
    for keys, count in [(["n", "r", "Enter"], 1), (["z"], 0), (["n", "ArrowUp", "y", "r", "Enter"], 1)]:
        with page.expect_navigation():
            for key in keys:
                page.keyboard.press(key)
        expect(page.get_by_text(f"{count} reviewed by you")).to_be_visible()

    for key in ["y", "n", "n", "n", "n", "Enter"]:
        page.keyboard.press(key)
    expect(page.get_by_text('so "Any abnormality" cannot be no')).to_be_visible()

    page.goto(f"{node.url}/performance")
    expect(page.locator("#of-abnormal a[href*='label=yes']")).to_have_text("1")
    card, picker = page.locator("section", has_text=OPACITY).first, page.locator("input[type=file]")
    expect(card).to_contain_text("1 labelled study")
    (table := tmp_path / "labels.csv").write_text(f"Accession Number,Opacity\n{images[0].AccessionNumber},maybe\n")
    picker.set_input_files(table)
    expect(page.locator("#import")).to_contain_text("line 2: lung_opacity is 'maybe'")
    table.write_text("Accession Number,Opacity,Ward\n" + "".join(f"{one.AccessionNumber},N,3\n" for one in images))
    picker.set_input_files(table)
    expect(page.locator("#import")).to_contain_text("Columns ignored: Ward.Rows matched to a study: 3.")
    page.get_by_role("button", name="Import", exact=True).click()
    expect(card).to_contain_text(re.compile("2 labelled studies.*Left out: 1 disputed", re.S))

    page.get_by_label("Look closer at").select_option("lung_opacity")
    page.get_by_label("If it were positive from").fill("1")
    expect(card.locator("tr", has_text="If positive from 1")).to_contain_text("100\u00a0%")
    expect(card.locator("tr", has_text=f"{date.today():%Y-%m}").locator(".wrong")).to_have_text("2")
    assert "2 labelled studies" in (tmp_path / downloaded(page, "Download a report")).read_text()
    card.locator(".wrong a").first.click()
    expect(page.locator("#live tbody tr")).to_have_count(2)

    node.restart()
    page.goto(f"{node.url}/performance")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Undo import 1").click()
    expect(card).to_contain_text("1 labelled study")


def test_list_is_live_and_an_export_holds_what_the_filters_show(console, tmp_path):
    page, node, _ = console
    page.goto(node.url)
    who = {"PatientName": "=cmd|'/c calc'!A1^Zoë", "PatientID": "00123456", "SpecificCharacterSet": "ISO_IR 192"}
    study = who | {"StudyInstanceUID": "1.2.3", "AccessionNumber": "PAIR", "StudyDate": "20240203"}
    node.take(radiograph(**study), radiograph(ViewPosition="LL", **study), radiograph(ViewPosition="LL"))
    expect(page.locator("tr", has_text="PAIR")).to_contain_text(re.compile("2024-02-03.*Positive.*Delivered", re.S))

    page.get_by_label("Result").select_option("not analyzed")
    expect(page.locator("#live tbody tr")).to_have_text([re.compile("Not analyzed")])
    page.get_by_label("Result").select_option("")
    page.get_by_label("Name, patient ID").fill("ZOE 1234")
    header, row = openpyxl.load_workbook(downloaded(page, "Export .xlsx")).active.values
    assert dict(zip(header, row, strict=True)).items() >= {"patient_id": "00123456", "result": "positive"}.items()
    assert isinstance(row[header.index("lung_opacity_extent")], int | float)
    expect(page.locator("#live tbody a")).to_have_text(["PAIR"])
    with (tmp_path / downloaded(page, "Export CSV")).open(encoding="utf-8-sig") as file:
        assert [one["patient_name"] for one in csv.DictReader(file)] == ["'" + who["PatientName"]]
    page.reload()
    expect(page.locator("#live tbody a")).to_have_text(["PAIR"])

    found = node.client().get("/api/studies", params={"q": "pair", "from": "2024-02-03", "to": "2024-02-03"}).json()
    assert [(one["result"], one["images"]) for one in found] == [("positive", 2)]
    assert "'=cmd" in node.client().get("/api/jobs.csv", params={"q": "PAIR"}).text
    page.get_by_label("From").fill("2024-03-01")
    page.get_by_label("To", exact=True).fill("2024-01-01")
    expect(page.get_by_role("alert")).to_contain_text("is after the last")


def test_older_and_newer_links_turn_the_pages_and_keep_the_search(console):
    page, node, _ = console
    names = [f"PAGED{number:03}" for number in range(2 * PAGE + 1)]
    node.take(*(radiograph(chest(64), AccessionNumber=name, ViewPosition="LL") for name in names))
    page.goto(f"{node.url}/?q=paged")
    first, second, third = (names[::-1][start : start + PAGE] for start in (0, PAGE, 2 * PAGE))
    both = ["Newer studies", "Older studies"]
    expect(page.locator("#live tbody a")).to_have_text(first)
    for link, shown, links in [
        ("Older", second, both),
        ("Older", third, both[:1]),
        ("Newer", second, both),
        ("Newer", first, both[1:]),
    ]:
        page.get_by_role("link", name=link).click()
        expect(page.locator("#live tbody a")).to_have_text(shown)
        expect(page.locator("#newer, #older")).to_have_text(links)


def test_viewer_zooms_pans_windows_switches_outlines_and_moves_the_prior_along(console):
    page, node, _ = console
    node.take(radiograph(clouded(), PatientID="SEEN2", StudyDate="20250101"))
    job = node.take(radiograph(clouded(), PatientID="SEEN2", StudyDate="20260101"))
    page.goto(f"{node.url}/studies/{job['study']['id']}")
    has_loaded(page, 2)
    expect(page.locator(".pane").last).to_contain_text("Prior, 2025-01-01")
    pane, (now, prior) = page.locator(".pane").first, page.locator(".pane img").all()
    whole = now.bounding_box()

    switches = page.locator(".switches input:not([name=prior])")
    expect(pane.locator("path.outline").first).to_be_visible()
    for switch in switches.all():
        switch.uncheck()
    expect(page.locator("path.outline, .leaflet-tooltip")).to_have_count(0)

    def brightness():
        return cv2.imdecode(np.frombuffer(pane.screenshot(), np.uint8), cv2.IMREAD_GRAYSCALE).mean()

    usual = brightness()
    page.get_by_label("Level").fill("0.8")
    assert brightness() < 0.7 * usual
    page.get_by_role("button", name="Zoom in").click()
    assert now.bounding_box()["width"] == pytest.approx(prior.bounding_box()["width"]) != whole["width"]
    before = prior.bounding_box()["x"]
    pane.press("ArrowRight")
    page.wait_for_timeout(500)
    assert prior.bounding_box()["x"] < before - 20
    page.get_by_role("button", name="Reset").click()
    assert now.bounding_box() == pytest.approx(whole, abs=2) and brightness() == pytest.approx(usual, abs=1)
    page.get_by_role("button", name="Full screen").click()
    expect(page.locator(".viewer:fullscreen")).to_be_visible()
    page.get_by_role("button", name="Full screen").click()


def test_study_page_keeps_current_and_takes_a_resend_a_retry_and_a_reading(console, model):
    page, node, archive = console
    archive.stop()
    job = node.take(image := radiograph(), deliveries=False)
    page.goto(f"{node.url}/studies/{job['id']}")
    expect(page.locator(".impression")).to_have_text(job["impression"])
    expect(page.locator(".scale").first).to_have_text("negative below 0, positive from 0")
    expect(page.locator("main")).to_contain_text(re.compile(rf"{model.description.members[0].title} \d\.\d\d · "))
    page.get_by_role("button", name="Send now").click()
    expect(page.get_by_text("2 deliveries queued")).to_be_visible()
    archive.start()
    expect(page.locator(".badge", has_text="Delivered")).to_be_visible()

    page.get_by_role("button", name="Save reading").click()
    expect(page.get_by_text("Nothing was saved")).to_be_visible()
    page.get_by_role("group", name=OPACITY, exact=True).get_by_label("Cannot tell").check()
    page.get_by_role("button", name="Save reading").click()
    expect(page.locator("#ledger")).to_contain_text(f"admin, opinion\n{OPACITY}: cannot tell")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Analyze again").click()
    expect(page.locator("details .timeline")).to_contain_text(re.compile("queued again.*rejection delivered", re.S))
    assert len(archive.files(image)) == 5  # two pairs, and the note that rejects the first
    page.reload()
    expect(page.get_by_role("group", name=OPACITY, exact=True).get_by_label("Cannot tell")).to_be_checked()
    page.get_by_role("button", name="Withdraw the opinion of admin").click()
    expect(page.locator("#ledger")).to_contain_text("Withdrawn by admin")
    page.get_by_role("link", name="Who saw this patient").click()
    expect(page.locator("main")).to_contain_text(
        re.compile("withdrew a reading.*retried it.*recorded a reading.*resent its results.*opened it", re.S)
    )


def test_trying_images_keeps_and_sends_nothing(console, tmp_path):
    page, node, archive = console
    before = (node.jobs(), node.spool, archive.files())
    cv2.imwrite("chest.jpg", np.uint8(chest() * 255))
    (tmp_path / "<b>notes.txt").write_text("no image")
    page.goto(f"{node.url}/try")
    page.locator("input[type=file]").set_input_files(
        [tmp_path / "chest.jpg", save(radiograph(), tmp_path / "IM1"), tmp_path / "<b>notes.txt"]
    )
    expect(page.locator("section", has_text="<b>notes.txt")).to_contain_text("Not analyzed")
    for name in ("chest.jpg", "IM1"):
        expect(page.locator("section", has_text=name)).to_contain_text(re.compile(r"probability \d\.\d\d Positive"))
        has_loaded(page.locator("section", has_text=name))
    assert (node.jobs(), node.spool, archive.files()) == before


def test_alert_reaches_a_page_that_is_open(console):
    page, node, _ = console
    page.goto(f"{node.url}/model")
    expect(page.get_by_role("heading", name="What it cannot do")).to_be_visible()
    (partial := node.data / "spool" / "partial").rename(away := node.data / "away")
    try:
        expect(page.locator("#alerts")).to_contain_text("partial")
    finally:
        away.rename(partial)


def test_markup_in_a_header_stays_text_and_every_page_fits_a_phone(console):
    page, node, _ = console
    job = node.take(
        radiograph(PatientName=MARKUP, PatientID="<b>ID</b>", AccessionNumber='"><i>', Manufacturer="<u>Maker")
    )
    for path, text in [
        ("/", MARKUP.replace("^", " ")),
        (f"/studies/{job['id']}", MARKUP.replace("^", " ")),
        ("/drift", "<u>Maker"),
    ]:
        page.goto(node.url + path)
        expect(page.locator("main")).to_contain_text(text)
        assert page.locator("main :is(b, i, u, script, img[src=x])").count() == 0
    page.set_viewport_size({"width": 375, "height": 700})
    for path in PAGES[:-1]:
        assert page.goto(node.url + path).ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path
    page.set_viewport_size({"width": 1280, "height": 800})
