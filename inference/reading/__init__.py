"""Any file that holds a radiograph, as the picture that a viewer would show."""

from pathlib import Path

from inference.radiograph import Radiograph
from inference.reading.dicom_file import is_dicom, read_dataset
from inference.reading.picture import read_picture
from inference.reading.rendering import render


def read_radiograph(path: Path) -> Radiograph:
    return render(read_dataset(path)) if is_dicom(path) else read_picture(path)
