"""Outcomes in words, for a terminal."""

from typing import Any

from dicom_node.analyze.summary import rounded
from dicom_node.logs import printable


def show(line: str = "") -> None:
    print(printable(line), flush=True)


def verdict(summary: dict[str, Any]) -> str:
    if summary["status"] == "queued":
        return "queued"
    if summary["status"] != "analyzed":
        return f"not analyzed ({summary['status']}): {summary['reason']}"
    return ", ".join(
        f"{name} {one['result']} {rounded(one['probability'])}" for name, one in summary["findings"].items()
    )


def statements(summary: dict[str, Any]) -> list[str]:
    return [finding["statement"] for finding in summary["findings"].values()] + summary["notes"]
