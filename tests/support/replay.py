"""Enter a scanner's past weeks in the record."""

from types import SimpleNamespace

from dicom_node.monitor import drift

WEEK = 7 * 86400


def replay(store, scanner, outcomes, at):
    """Each outcome is a summary, or a probability, or None for a skipped image."""
    with store.writing(durable=False) as connection:
        for one in outcomes:
            if isinstance(one, float):
                one = {"findings": {"x": {"probability": one, "result": "positive" if one > 0.5 else "negative"}}}
            drift.tally(connection, SimpleNamespace(scanner=scanner), one or {"reason_code": "view"}, at)
