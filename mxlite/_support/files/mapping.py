"""Mapping a file only if nobody can change it.

Otherwise a truncation would end the process with SIGBUS, and an overwrite would change values in silence. Both are what
`cp`, `curl -o` and `open(path, "wb")` do. Permissions and read-only mounts are no guard: root, a `chmod` or another
mount of the same folder gets past them.
"""

import contextlib
import fcntl
import mmap
import struct
from typing import BinaryIO

_GET_FLAGS = 0x80086601  # FS_IOC_GETFLAGS
_IMMUTABLE, _VERITY = 0x10, 0x100000


def _is_unchanging(descriptor: int) -> bool:
    with contextlib.suppress(OSError, AttributeError):  # Some builds of Python lack the names.
        seals = fcntl.F_SEAL_WRITE | fcntl.F_SEAL_SHRINK
        if fcntl.fcntl(descriptor, fcntl.F_GET_SEALS) & seals == seals:
            return True
    (flags,) = struct.unpack_from("I", fcntl.ioctl(descriptor, _GET_FLAGS, bytes(8)))
    return bool(flags & (_IMMUTABLE | _VERITY))


def map_if_safe(file: BinaryIO) -> mmap.mmap | None:
    """Map a file that is immutable (`chattr +i`), under fs-verity, or in sealed memory."""
    with contextlib.suppress(OSError):
        if _is_unchanging(file.fileno()):
            return mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ)
    return None
