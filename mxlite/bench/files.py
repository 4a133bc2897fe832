"""Writing output files whole or not at all."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from mxlite.errors import InvalidValueError


@contextlib.contextmanager
def _draft(path: Path) -> Iterator[tuple[Path, Path]]:
    """Yield a temporary name, and the file beside it that `path` stands for."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".mxlite-{os.getpid()}.tmp"
    try:
        if path.exists() and not path.is_file():
            raise InvalidValueError(f"cannot write {path}: it is {'a folder' if path.is_dir() else 'not a plain file'}")
        yield draft, target
    except OSError as error:
        cause = error.strerror if os.path.isdir(target.parent) else f"there is no folder {target.parent}"
        raise InvalidValueError(f"cannot write {path}: {cause}") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def check_writable(path: Path) -> None:
    """Raise the error that `write_atomically` would, and change nothing."""
    with _draft(path) as (draft, _):
        draft.touch()


def write_atomically(path: Path, content: bytes) -> None:
    with _draft(path) as (draft, target):
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
