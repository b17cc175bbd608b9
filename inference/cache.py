"""Where things that can be made again are kept."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs


def cache_folder(*parts: str) -> Path:
    folder = Path(os.environ.get("DICOM_NODE_CACHE_DIR") or platformdirs.user_cache_dir("dicom-node", False))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.joinpath(*parts).mkdir(parents=True, exist_ok=True)
    return folder.joinpath(*parts)


@contextmanager
def appearing_whole(path: Path) -> Iterator[Path]:
    """A name to write to. An interrupted write leaves nothing at `path`."""
    partial = path.with_stem(f"{path.stem}.{secrets.token_hex(4)}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def sync_file(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
