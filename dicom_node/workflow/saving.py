"""Put result objects into the spool."""

from collections.abc import Iterable
from functools import partial

from pydicom import Dataset, config

from dicom_node.domain.job import StoredResult
from dicom_node.domain.uids import Reference
from dicom_node.store.spool import Spool

config.settings.buffered_read_size = 2**20


def save_result(spool: Spool, kind: str, result: Dataset) -> StoredResult:
    return save_results(spool, [(kind, result)])[0]


def save_results(spool: Spool, results: Iterable[tuple[str, Dataset]]) -> list[StoredResult]:
    """All are durable when this returns. After an error, none is left."""
    stored = []
    with spool.saving() as save:
        for kind, result in results:
            name = save(partial(result.save_as, enforce_file_format=True))
            stored.append(StoredResult(kind, Reference.to(result), name, spool.checksum(name)))
    return stored
