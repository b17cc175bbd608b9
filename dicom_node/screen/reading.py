"""Everything that is wanted of a header, or the reason why it cannot be had."""

from pathlib import Path

from pydicom import Dataset

from dicom_node.results.identity import Identity
from dicom_node.screen.header import Screening
from inference.radiograph import Unreadable
from inference.reading.dicom_file import read_dataset


def read_header(path: Path) -> tuple[Dataset, Identity, Screening]:
    header = read_dataset(path, pixels=False)
    try:
        return header, Identity.of(header), Screening.of(header)
    except Exception as error:  # pydicom parses an element only when it is asked for
        raise Unreadable(f"the header is damaged ({type(error).__name__})") from error
