"""By default glibc returns an image's buffers to the system, and the next image waits for them, page by page."""

import ctypes
import platform

TRIM_THRESHOLD, MMAP_THRESHOLD = -1, -3
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_blocks() -> None:
    if _glibc:
        _glibc.mallopt(MMAP_THRESHOLD, 16 * 2**20)
        _glibc.mallopt(TRIM_THRESHOLD, 48 * 2**20)


def give_back() -> None:
    """What loading left behind, and the gaps that thousands of images leave in the heap."""
    if _glibc:
        _glibc.malloc_trim(0)
