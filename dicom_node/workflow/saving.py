"""Put result objects into the spool."""

import io
import zlib
from collections.abc import Iterable

from pydicom import Dataset

from dicom_node.domain.job import StoredResult
from dicom_node.domain.uids import Reference
from dicom_node.store.spool import Spool


def save_result(spool: Spool, kind: str, result: Dataset) -> StoredResult:
    return save_results(spool, [(kind, result)])[0]


def save_results(spool: Spool, results: Iterable[tuple[str, Dataset]]) -> list[StoredResult]:
    """All are durable when this returns. After an error, none is left."""
    stored = []
    with spool.saving() as save:
        for kind, result in results:
            result.save_as(file := io.BytesIO(), enforce_file_format=True)
            content = file.getbuffer()
            stored.append(StoredResult(kind, Reference.to(result), save(content), zlib.crc32(content)))
    return stored
