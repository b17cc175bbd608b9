"""The manual is held to the code. Run this module to write the configuration reference again."""

import json
import re
from pathlib import Path

from pydicom.uid import UID

from dicom_node.backfill import archive
from dicom_node.config.loading import LISTS, NAMED_TABLES, SECTIONS
from dicom_node.config.settings import Settings
from dicom_node.deliver import encoding, store_scu
from dicom_node.domain.reasons import Reason
from dicom_node.network import transport
from dicom_node.results.kinds import KINDS
from dicom_node.screen.header import CAPTURE_CLASSES, RADIOGRAPH_CLASSES
from inference.reading.decoding import TRANSFER_SYNTAXES

ROOT = Path(__file__).parents[2]
INTRODUCTION = """# Configuration

Settings come from `dicom-node.toml` in the current folder, or the file that `--config` or `DICOM_NODE_CONFIG` names.
A flag beats a variable, which beats the file. A variable is `DICOM_NODE_` and the key, with its section if it has
one: `DICOM_NODE_PORT`, `DICOM_NODE_LIMITS_OBJECT_MB`. In a variable, lists have commas between their items:
`DICOM_NODE_PACS=A@10.0.4.7:104,B@10.0.4.8:104`. Paths in the file are relative to it. An unknown key is an error.
`senders` is the exception: the file, the variable and `--sender` add up.

`DICOM_NODE_CACHE_DIR` moves compiled models, imported backbones and cached features. `HF_HOME` moves fetched backbones.
"""


def reference():
    def table(section):
        lines = ["| Key | Default | |", "|---|---|---|"]
        for key, field in section.model_fields.items():
            if section is not Settings or key not in SECTIONS:
                given = not field.default_factory and field.default not in (None, "", [])
                default = "required" if field.is_required() else f"`{json.dumps(field.default)}`" if given else ""
                lines.append(f"| `{key}` | {default} | {field.description} |")
        return "\n".join(lines)

    headings = {name: f"[[{name}]]" for name in LISTS} | {name: f"[{name}.NAME]" for name in NAMED_TABLES}
    parts = [f"## `{headings.get(name, f'[{name}]')}`\n\n{table(one)}" for name, one in SECTIONS.items()]
    return "\n\n".join([INTRODUCTION.strip(), table(Settings), *parts]) + "\n"


def test_configuration_reference_is_current():
    assert (ROOT / "docs/configuration.md").read_text() == reference()


def test_every_reason_is_documented_with_its_status():
    rows = re.findall(
        r"(?m)^\| (`.*?`) \| (skipped|failed) \|.*\| (yes|no) \|$", (ROOT / "docs/results.md").read_text()
    )
    documented = {code: (status, pair == "yes") for codes, status, pair in rows for code in re.findall(r"\w+", codes)}
    assert documented == {reason.code: (reason.status, reason.answered) for reason in Reason}


def test_conformance_statement_lists_what_the_code_does():
    text = (ROOT / "docs/conformance.md").read_text()
    sections = dict(re.findall(r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", text))
    rows = {title: re.findall(r"(?m)^\| (.*?) \| (1\.2\.840[\d.]+) \|(.*)", body) for title, body in sections.items()}
    assert all(UID(number).name == name for table in rows.values() for name, number, _ in table)

    def listed(title, word=""):
        return {number for _, number, rest in rows[title] if word in rest}

    services = {transport.VERIFICATION, transport.COMMITMENT, archive.FIND, archive.MOVE, archive.GET}
    assert listed("Services") == services
    assert listed("Storage classes", "analyzed") == RADIOGRAPH_CLASSES | CAPTURE_CLASSES
    assert listed("Storage classes", "retrieved") == set(archive.RETRIEVED_CLASSES)
    assert listed("Storage classes", "sent") == {one for kind in KINDS.values() for one in kind.sop_classes}
    assert listed("Transfer syntaxes") == set(TRANSFER_SYNTAXES)
    assert all(listed("Transfer syntaxes", f"`{name}`") == {syntax} for name, syntax in encoding.SYNTAXES.items())
    assert transport.IMPLEMENTATION_UID in text and f"{transport.MAX_PDU:,}" in text

    for meaning, holds in [("delivered", store_scu.is_stored), ("refused", store_scu.is_permanent)]:
        (patterns,) = re.findall(rf"(?m)^\| (.*) \| {meaning}", sections["Sending"])
        stated = "|".join(re.findall(r"\b[0-9A-Cx]{4}\b", patterns)).replace("x", ".")
        assert all(holds(status) == bool(re.fullmatch(stated, f"{status:04X}")) for status in range(2**16))


def test_links_lead_somewhere():
    pages = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]
    links = [(page, *one) for page in pages for one in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())]
    assert len(links) > len(pages)
    for page, target, anchor in links:
        path = page.parent / target if target else page
        assert path.exists(), (page.name, target)
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor else []
        assert not anchor or anchor in [one.lower().replace(" ", "-") for one in headings], (page.name, anchor)


if __name__ == "__main__":
    (ROOT / "docs/configuration.md").write_text(reference())
