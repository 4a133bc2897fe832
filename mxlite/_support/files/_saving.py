"""The one way in which mxlite saves: to drafts, which take their targets' places once all of them are whole."""

import contextlib
import contextvars
import errno
import os
import re
import stat
from collections.abc import Iterator
from typing import BinaryIO, TypeAlias

from mxlite._support.files._drafts import Replacement, Spool
from mxlite._support.files._opening import PathLike, as_path, writing

_Draft: TypeAlias = Replacement | Spool

_DESCRIPTOR_FOLDER = re.compile(r"/proc/[^/]+(/task/[^/]+)?/fd")

# The whole drafts of the save that is under way, each after the path that it was asked for by.
_finished: contextvars.ContextVar[list[tuple[PathLike, _Draft]] | None] = contextvars.ContextVar("drafts", default=None)


def _is_descriptor(path: str) -> bool:
    """Tell whether `path` means a file that is open, as /dev/stdout does. Its holder would not see a replacement."""
    while os.path.islink(path):
        folder = os.path.realpath(os.path.dirname(path))
        if _DESCRIPTOR_FOLDER.fullmatch(folder):
            return True
        path = os.path.join(folder, os.readlink(path))
    return False


def _new_draft(path: str) -> _Draft:
    """Return a draft for `path`, unless `open(path, "wb")` would be refused."""
    try:
        old = os.stat(path)
    except FileNotFoundError:
        if not os.path.basename(path):
            raise
        return Replacement(os.path.realpath(path), None)
    if stat.S_ISDIR(old.st_mode):
        raise OSError(errno.EISDIR, "it is a folder")
    if not os.access(path, os.W_OK, effective_ids=True):
        raise OSError(errno.EACCES, "it is read-only")
    if not stat.S_ISREG(old.st_mode) or _is_descriptor(path):
        return Spool(path)
    try:
        return Replacement(os.path.realpath(path), old)
    except PermissionError:
        raise OSError(errno.EACCES, "its folder is read-only, so it cannot be replaced safely") from None


def check_writable(path: PathLike) -> None:
    """Raise the error that `atomic_write` would, and change nothing."""
    with writing(path):
        _new_draft(as_path(path)).close()


@contextlib.contextmanager
def saved_together() -> Iterator[list[tuple[PathLike, _Draft]]]:
    """Hold back every save in the block until it has ended well, so that a failure leaves all the old files."""
    if (drafts := _finished.get()) is not None:
        yield drafts
        return
    drafts = []
    token = _finished.set(drafts)
    try:
        yield drafts
        for path, draft in drafts:
            with writing(path):
                draft.prepare()
        for path, draft in drafts:
            with writing(path):
                draft.publish()
    finally:
        _finished.reset(token)
        for _, draft in drafts:
            draft.close()


@contextlib.contextmanager
def atomic_write(path: PathLike, flushes_new: bool = True) -> Iterator[BinaryIO]:
    """Yield a new file, which takes the place and the permissions of `path` once the block has ended well.

    It is first flushed to the disk, against a loss of power. Without `flushes_new`, only if an old file is at stake.
    """
    with saved_together() as drafts, writing(path):
        draft = _new_draft(as_path(path))
        try:
            with open(draft.descriptor, "wb", closefd=False) as file:
                yield file
            # NumPy writes through C's buffers, and does not notice if emptying the last one fails.
            if os.lseek(draft.descriptor, 0, os.SEEK_CUR) > os.fstat(draft.descriptor).st_size:
                raise OSError(errno.ENOSPC, "the disk is full, or the file is too large")
            draft.finish(flushes_new)
        except BaseException:
            draft.close()
            raise
        drafts.append((path, draft))
