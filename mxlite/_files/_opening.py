"""Turning the system's errors into ones that name the file, and that callers can still tell apart."""

import contextlib
import os
from collections.abc import Iterator
from typing import BinaryIO, TypeAlias

from mxlite.errors import FileError, ForbiddenFileError, InvalidTypeError, MissingFileError

PathLike: TypeAlias = str | os.PathLike[str]

_KINDS = {FileNotFoundError: MissingFileError, PermissionError: ForbiddenFileError}


def as_path(path: PathLike) -> str:
    """Return a string, as importing pathlib would slow `import mxlite` by a tenth."""
    if not isinstance(path, str | os.PathLike):
        raise InvalidTypeError(f"the file name is {path!r:.100}, expected a string or a path")
    return os.fsdecode(path)


def _reworded(error: OSError, message: str) -> FileError:
    reworded = _KINDS.get(type(error), FileError)(message)
    reworded.errno = error.errno
    return reworded


def open_to_read(path: PathLike) -> BinaryIO:
    try:
        return open(as_path(path), "rb")
    except OSError as error:
        raise _reworded(error, f"cannot read {path}: {error.strerror}") from None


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
