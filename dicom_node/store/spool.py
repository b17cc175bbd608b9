"""Files that the database names. Their names are random: nothing from the network becomes a path."""

import contextlib
import os
import secrets
import shutil
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import BinaryIO

from inference.cache import sync_file

FOLDERS = ("partial", *"0123456789abcdef")
OWNER = "belongs-to-"
SYNC_EVERY = 2**20  # bytes
_DISK = ThreadPoolExecutor(8)


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def owner(self) -> str | None:
        """The Device UID of the database that names these files. It is kept as a folder's name, which is never torn."""
        return next((path.name.removeprefix(OWNER) for path in self.folder.glob(f"{OWNER}*")), None)

    def prepare(self, owner: str) -> None:
        self.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        self.folder.mkdir(0o700, exist_ok=True)
        for name in (*FOLDERS, OWNER + owner):
            (self.folder / name).mkdir(0o700, exist_ok=True)
        self.sync()

    def sync(self) -> None:
        for folder in (*(self.folder / name for name in FOLDERS), self.folder, self.folder.parent):
            _sync(folder)

    def missing_folder(self) -> Path | None:
        return next((self.folder / name for name in FOLDERS if not (self.folder / name).is_dir()), None)

    def path(self, name: str) -> Path:
        return self.folder / name[0] / name

    def begin(self) -> "Draft":
        return Draft(self)

    def save(self, writers: Iterable[Callable[[BinaryIO], object]]) -> list[tuple[str, int]]:
        """Each fills a file, which is synced while the next is made. Gives all names and checksums, or keeps none."""
        drafts: list[Draft] = []
        saves: list[Future[tuple[str, int]]] = []
        try:
            for write in writers:
                drafts.append(draft := self.begin())
                write(draft.file)
                draft.publish()
                saves.append(_DISK.submit(self._settle, draft))
            return [save.result() for save in saves]
        except BaseException:
            wait(saves)
            for draft in drafts:
                draft.discard()
            self.remove(draft.name for draft in drafts)
            raise

    def _settle(self, draft: "Draft") -> tuple[str, int]:
        draft.sync()
        return draft.name, self.checksum(draft.name)

    def checksum(self, name: str) -> int:
        crc = 0
        with self.path(name).open("rb") as file:
            while block := file.read(2**20):
                crc = zlib.crc32(block, crc)
        return crc

    def uncache(self, name: str | None) -> None:
        """Free the memory in which the system keeps a file, so that the next one can use it.

        On a virtual machine, memory that has not been used lately can take longer to get than a study to arrive.
        """
        if name and sys.platform == "linux":
            with contextlib.suppress(OSError), self.path(name).open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def remove(self, names: Iterable[str | None]) -> None:
        for name in filter(None, names):
            self.path(name).unlink(missing_ok=True)

    def files(self) -> Iterator[os.DirEntry[str]]:
        """Drafts too."""
        for name in FOLDERS:
            with contextlib.suppress(FileNotFoundError), os.scandir(self.folder / name) as entries:
                yield from entries

    def disk(self) -> tuple[int, int]:
        """Bytes free, and in all."""
        usage = shutil.disk_usage(self.folder)
        return usage.free, usage.total


class Draft:
    """A file being written. It joins the spool whole, or not at all."""

    def __init__(self, spool: Spool) -> None:
        self._spool, self.name = spool, f"{secrets.token_hex(16)}.dcm"
        self.path = spool.folder / "partial" / self.name
        self.file: BinaryIO = open(self.path, "xb", opener=lambda path, flags: os.open(path, flags, 0o600))  # noqa: SIM115
        self._unsynced = 0
        self._early_sync: Future[None] | None = None

    def write(self, data: bytes | memoryview) -> None:
        """The disk takes what has come while the rest is on its way, which leaves little for `sync` to wait for."""
        self._unsynced += self.file.write(data)
        if self._unsynced >= SYNC_EVERY and (not self._early_sync or self._early_sync.done()):
            self._end_early_sync()
            self._unsynced, self._early_sync = 0, _DISK.submit(os.fsync, self.file.fileno())

    def publish(self) -> str:
        """Make it readable under its name. It is not durable until it is synced."""
        self._end_early_sync()
        self.file.close()
        self.path.rename(self._spool.path(self.name))
        return self.name

    def sync(self) -> None:
        sync_file(self._spool.path(self.name))
        _sync(self._spool.path(self.name).parent)

    def discard(self) -> None:
        """Does nothing to a draft that was published."""
        with contextlib.suppress(OSError):
            self._end_early_sync()
        with contextlib.suppress(OSError):  # closing writes, which fails on a full disk
            self.file.close()
        self.path.unlink(missing_ok=True)

    def _end_early_sync(self) -> None:
        """Raises its error, since the system reports a lost write only once."""
        if self._early_sync and not self._early_sync.cancel():
            self._early_sync.result()


def _sync(folder: Path) -> None:
    """A new name is durable only once its folder is synced. Windows has no such call, and journals names itself."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
