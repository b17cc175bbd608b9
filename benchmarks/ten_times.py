"""Time and memory for ten times the studies, associations, labels and findings. The images are small.

uv run python -m benchmarks.ten_times [STUDIES] [studies] [associations] [labels] [findings]

Without any of those words, it measures all four. Every finding is positive, and has an outline.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.million import ANSWERS, multiply
from benchmarks.rig import milliseconds, node_in, round_trip, with_peak_memory
from tests.support.images import radiograph, save
from tests.support.networks import classifier
from tests.support.peers import Archive
from training.wrapping import wrap

WARM_UP, ASSOCIATIONS, LABELS, FINDINGS = 8, 6, 500, 6
NETWORK = 'name = "many"\nversion = "1"\ninput = { range = [0, 1] }\noutput = { kind = "logit" }\n'
FINDING = """[findings.f{0}]
index = 0
threshold = 0.01
title = "Finding {0}"
code = {{ value = "F{0}", scheme = "99TEST", meaning = "Finding {0}" }}
"""
Figures = tuple[float, float]
"""Milliseconds and megabytes."""


def burst(associations: int, studies_each: int, *flags: object) -> Figures:
    """On a node of its own."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        Archive(Path(scratch, "pacs")) as archive,
        node_in(Path(scratch), "--pacs", archive.address, *flags) as node,
    ):
        count = WARM_UP + associations * studies_each
        files = [save(radiograph(), Path(scratch, f"{number}.dcm")) for number in range(count)]
        round_trip(node.port, archive, files[:WARM_UP])
        batches = [files[WARM_UP + first :: associations] for first in range(associations)]
        figures = with_peak_memory(node.process.pid, lambda: round_trip(node.port, archive, *batches))
        assert [job["status"] for job in node.jobs()] == ["analyzed"] * count
        return figures


def with_findings(count: int) -> Figures:
    with tempfile.TemporaryDirectory() as scratch:
        (description := Path(scratch, "many.toml")).write_text(NETWORK + "".join(map(FINDING.format, range(count))))
        bundle = wrap(classifier(Path(scratch, "many.onnx"), maps=True), description, Path(scratch, "bundle"), None)
        return burst(4, 5, "--model", bundle.folder)


def with_labels(count: int) -> dict[str, Figures]:
    """Each of as many studies gets a label for every finding."""
    rows = [["accession", *ANSWERS]]
    rows += ([f"A{number}", *["no" if number % 7 else "yes"] * len(ANSWERS)] for number in range(2, count + 2))
    with tempfile.TemporaryDirectory() as scratch, node_in(Path(scratch)) as node:
        node.take(radiograph())
        multiply(node.store, count + 1)
        client, table = node.client(), "\n".join(map(",".join, rows))

        def timed(method: str, path: str, repeats: int = 1, content: str | None = None) -> Figures:
            def ask() -> None:
                client.request(method, path, content=content, timeout=None).raise_for_status()

            return with_peak_memory(node.process.pid, lambda: milliseconds(ask, repeats))

        figures = {"import": timed("POST", "/api/labels", content=table)}
        assert client.get("/api/labels/imports").json()[0]["studies"] == count
        figures["Performance"] = timed("GET", "/performance?finding=lung_opacity&threshold=0.3", 5)
        return figures | {"undo": timed("DELETE", "/api/labels/imports/1")}


def compare(what: str, few: Figures, many: Figures) -> None:
    times = f"{few[0] / 1000:.3g} s and {many[0] / 1000:.3g} s, {many[0] / few[0]:.1f} times as long"
    print(f"{what}: {times}; {few[1]:.0f} MB and {many[1]:.0f} MB", flush=True)


if __name__ == "__main__":
    each = max(1, next((int(word) for word in sys.argv[1:] if word.isdigit()), 100) // 4)
    wanted = [word for word in sys.argv[1:] if not word.isdigit()] or ["studies", "associations", "labels", "findings"]
    if "studies" in wanted:
        compare(f"{4 * each} and {40 * each} studies, over four associations", burst(4, each), burst(4, 10 * each))
    if "associations" in wanted:
        title = f"{ASSOCIATIONS} and {10 * ASSOCIATIONS} associations at once, a study each"
        compare(title, burst(ASSOCIATIONS, 1), burst(10 * ASSOCIATIONS, 1))
    if "labels" in wanted:
        few, many = with_labels(LABELS), with_labels(10 * LABELS)
        for step in few:
            compare(f"{LABELS} and {10 * LABELS} labelled studies, {step}", few[step], many[step])
    if "findings" in wanted:
        title = f"{FINDINGS} and {10 * FINDINGS} findings, 20 studies"
        compare(title, with_findings(FINDINGS), with_findings(10 * FINDINGS))
