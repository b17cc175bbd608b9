"""An array that lives in a temporary file, so that memory does not grow with the data."""

import tempfile
import threading
import weakref

import numpy as np

from inference.cache import cache_folder


class Rows:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(dir=cache_folder(), buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._count = 0
        self._example = np.empty(0)

    def append(self, row: np.ndarray) -> None:
        """Before any is read."""
        self._example = row
        if self._file.write(row.tobytes()) != row.nbytes:
            raise OSError(f"The disk of {cache_folder()} is full. DICOM_NODE_CACHE_DIR moves that folder.")
        self._count += 1

    def __len__(self) -> int:
        return self._count

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._count, *self._example.shape)

    def __getitem__(self, indices: np.ndarray | slice) -> np.ndarray:
        wanted = range(self._count)[indices] if isinstance(indices, slice) else indices.tolist()
        rows = np.empty((len(wanted), *self._example.shape), self._example.dtype)
        with self._lock:
            for row, index in zip(rows, wanted, strict=True):
                self._file.seek(index * row.nbytes)
                self._file.readinto(row.reshape(-1).view(np.uint8).data)
        return rows
