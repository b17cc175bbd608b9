"""A stored result is checked before it leaves, and made again if it is damaged."""

import io

from pydicom import dcmread
from pydicom.dataelem import RawDataElement

from dicom_node import UserError
from dicom_node.domain.job import StoredResult
from dicom_node.store import analyses, outbox
from dicom_node.store.database import Store
from dicom_node.store.spool import Spool
from dicom_node.workflow.requests import retry

MOST_RESULTS = 20  # of one job, so that a disk that damages every file does not start a loop


def is_intact(spool: Spool, result: StoredResult) -> bool:
    try:
        if result.checksum is None:
            return _ends_whole(spool.path(result.file).read_bytes())
        return spool.checksum(result.file) == result.checksum
    except FileNotFoundError:
        return False


def _ends_whole(content: bytes) -> bool:
    """Without a checksum: the file's last element is its pixels or its content, and is as long as it says."""
    try:
        result = dcmread(io.BytesIO(content))
        last = result.get_item(max(result.keys()))
    except Exception:  # pydicom raises many kinds
        return False
    is_expected = "PixelData" in result or "ContentSequence" in result
    return is_expected and (not isinstance(last, RawDataElement) or len(last.value or b"") == last.length)


def make_again(store: Store, job_id: int) -> bool:
    """Says whether the job is queued."""
    with store.writing() as connection:
        job = analyses.get(connection, job_id)
        if not (job and job.file and store.spool.path(job.file).exists()) or job.is_withdrawn:
            return False
        if len(outbox.of_jobs(connection, [job_id])) >= MOST_RESULTS:
            return False
        try:
            retry(connection, job, "because a stored result was damaged")
        except UserError:
            return job.status == "queued"
    return True
