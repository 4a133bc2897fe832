"""Turning the system's errors into ones that name the file, and that callers can still tell apart."""

import contextlib
import os
from collections.abc import Iterator
from typing import BinaryIO, TypeAlias

from mxlite.errors import (
    FileError,
    ForbiddenFileError,
    InvalidTypeError,
    MissingFileError,
    MXNetError,
    OutOfMemoryError,
)

PathLike: TypeAlias = str | os.PathLike[str]

_KINDS = {FileNotFoundError: MissingFileError, PermissionError: ForbiddenFileError}


def as_path(path: PathLike) -> str:
    """Return a string, as importing pathlib would slow `import mxlite` by a tenth."""
    if not isinstance(path, str | os.PathLike):
        raise InvalidTypeError(f"the file name is {path!r:.100}, expected a string or a path")
    try:
        if b"\0" not in os.fsencode(path):
            return os.fsdecode(path)
    except UnicodeEncodeError as error:
        raise FileError(f"the file name {path!a:.200} cannot be spelled in this locale's {error.encoding}") from None
    raise FileError(f"the file name {path!a:.200} holds a NUL")


def _reworded(error: OSError, message: str) -> FileError:
    reworded = _KINDS.get(type(error), FileError)(message)
    reworded.errno = error.errno
    return reworded


def open_to_read(path: PathLike) -> BinaryIO:
    name = as_path(path)
    try:
        return open(name, "rb")
    except OSError as error:
        raise _reworded(error, f"cannot read {path}: {error.strerror}") from None


@contextlib.contextmanager
def loading(source: str) -> Iterator[None]:
    """Blame the block's errors on what `source` holds."""
    try:
        yield
    except (MXNetError, OSError) as error:
        kind = OutOfMemoryError if isinstance(error, MemoryError) else FileError
        raise kind(f"cannot load {source}: {error}") from None


@contextlib.contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Blame the block's system errors on writing `path`."""
    try:
        yield
    except FileError:
        raise
    except OSError as error:
        folder = os.path.dirname(os.path.realpath(path))
        cause = error.strerror if os.path.isdir(folder) else f"there is no folder {folder}"
        raise _reworded(error, f"cannot write {path}: {cause or error}") from None
