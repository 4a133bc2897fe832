"""Drafts: files that hold a save until it is whole, and that do not outlive a killed writer for good.

A draft has no name until just before it replaces its target, if the file system allows that. Its writer holds a lock
on it, which ends with the process. So a named draft without a lock is dead, and a later save in its folder removes it.
"""

import contextlib
import errno
import fcntl
import functools
import os
import re
import stat

_DRAFT_NAME = re.compile(r"\.mxlite-[0-9a-f]{16}\.tmp")
_DESCRIPTORS = "/proc/self/fd"
_NO_UNNAMED_FILES = (errno.EOPNOTSUPP, errno.EISDIR)
_ENTRIES_PER_SAVE = 256


class _Sweeper:
    """Removes a folder's dead drafts. A large folder is listed less often, or filling it would take quadratic time."""

    def __init__(self, folder: str) -> None:
        self._folder, self._saves_to_skip = folder, 0

    def sweep(self) -> None:
        self._saves_to_skip -= 1
        if self._saves_to_skip >= 0:
            return
        with contextlib.suppress(OSError):
            names = os.listdir(self._folder)
            self._saves_to_skip = len(names) // _ENTRIES_PER_SAVE
            for name in filter(_DRAFT_NAME.fullmatch, names):
                _remove_if_dead(os.path.join(self._folder, name))


_sweeper = functools.lru_cache(maxsize=256)(_Sweeper)


def _remove_if_dead(path: str) -> None:
    with contextlib.suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        os.unlink(path)


def _locked(descriptor: int) -> int:
    with contextlib.suppress(OSError):  # Where locks fail, they fail for a sweeper too, which then removes nothing.
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    return descriptor


def _open_unnamed(folder: str, mode: int) -> int | None:
    try:
        return _locked(os.open(folder, os.O_TMPFILE | os.O_RDWR, mode)) if os.path.isdir(_DESCRIPTORS) else None
    except OSError as error:
        if error.errno in _NO_UNNAMED_FILES:
            return None
        raise


def _open_named(path: str, mode: int) -> int:
    while True:
        descriptor = _locked(os.open(path, os.O_CREAT | os.O_EXCL | os.O_RDWR, mode))
        if os.path.lexists(path):
            return descriptor
        os.close(descriptor)  # A sweeper came before the lock.


class Replacement:
    """The draft of the plain file `target`, whose present status is `old` if it exists."""

    def __init__(self, target: str, old: os.stat_result | None) -> None:
        folder = os.path.dirname(target)
        self._target, self._old = target, old
        self._name = os.path.join(folder, f".mxlite-{os.urandom(8).hex()}.tmp")
        _sweeper(folder).sweep()
        mode = 0o600 if old else 0o666
        unnamed = _open_unnamed(folder, mode)
        self._is_unnamed = unnamed is not None
        self.descriptor = _open_named(self._name, mode) if unnamed is None else unnamed

    def finish(self, flushes_new: bool) -> None:
        """Do what is slow, so that a kill is unlikely to find the draft with a name."""
        if self._old:
            for owner in ((-1, self._old.st_gid), (self._old.st_uid, -1)):
                with contextlib.suppress(OSError):  # Few users may give a file away.
                    os.fchown(self.descriptor, *owner)
            if os.fstat(self.descriptor).st_mode != self._old.st_mode:
                os.fchmod(self.descriptor, stat.S_IMODE(self._old.st_mode))
        if self._old or flushes_new:
            os.fsync(self.descriptor)

    def prepare(self) -> None:
        """Do the last thing that needs room on the disk."""
        if self._is_unnamed:
            # Python follows the link to the open file only if it is given a folder, which the system here ignores.
            os.link(f"{_DESCRIPTORS}/{self.descriptor}", self._name, src_dir_fd=self.descriptor)

    def publish(self) -> None:
        os.replace(self._name, self._target)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._name)
        os.close(self.descriptor)


class Spool:
    """The draft for a pipe, a device or an open descriptor. None can be replaced, so it is sent a whole copy."""

    def __init__(self, target: str) -> None:
        import tempfile  # Here, as it is slow to load and seldom needed.

        self._target = target
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self.descriptor = self._file.fileno()

    def finish(self, flushes_new: bool) -> None:
        self._file.seek(0)

    def prepare(self) -> None:
        """Send the copy now, as that can fail, and other files of the same save should then stay as they are."""
        import shutil

        with open(self._target, "wb") as stream:
            shutil.copyfileobj(self._file, stream)

    def publish(self) -> None:
        pass

    def close(self) -> None:
        self._file.close()
