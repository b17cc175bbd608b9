"""Put result objects into the spool."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import BinaryIO

from pydicom import Dataset

from dicom_node.domain.job import StoredResult
from dicom_node.domain.uids import Reference
from dicom_node.store.spool import Spool


def save_result(spool: Spool, kind: str, result: Dataset) -> StoredResult:
    return save_results(spool, [(kind, result)])[0]


def save_results(spool: Spool, results: Iterable[tuple[str, Dataset]]) -> list[StoredResult]:
    """All are durable when this returns. After an error, none is left."""
    made = []

    def writers() -> Iterator[Callable[[BinaryIO], None]]:
        for kind, result in results:
            made.append((kind, Reference.to(result)))
            yield partial(result.save_as, enforce_file_format=True)

    saved = spool.save(writers())
    return [StoredResult(*what, *where) for what, where in zip(made, saved, strict=True)]
