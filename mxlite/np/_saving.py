"""NumPy's functions that write files. NumPy makes the bytes, and a file that is given by name is saved whole."""

import contextlib
import importlib
import io
import os
from collections.abc import Callable
from typing import Any

import numpy

from mxlite._support.files import atomic_write
from mxlite.errors import InvalidValueError
from mxlite.np._delegation import delegate

# The module that compresses a text file, by the suffixes that `loadtxt` unpacks.
_COMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".lzma": "lzma"}


def _is_name(file: object) -> bool:
    return isinstance(file, str | bytes | os.PathLike)


def _destination(file: Any, suffix: str = "") -> contextlib.AbstractContextManager[Any]:
    """Open the file of that name, which gets `suffix` if it lacks it. An open file stays its owner's business."""
    if not _is_name(file):
        return contextlib.nullcontext(file)
    # Scripts write a file for each sample. On ext4, flushing makes a small save take 2.6 ms, where NumPy takes 0.07.
    return atomic_write(os.fsdecode(file).removesuffix(suffix) + suffix, flushes_new=False)


def _save(file: Any, arr: Any, *args: Any, **options: Any) -> None:
    with _destination(file, ".npy") as opened:
        numpy.save(opened, arr, *args, **options)


def _archiver(write: Callable[..., None]) -> Callable[..., None]:
    def save(file: Any, *args: Any, **kwds: Any) -> None:
        for name in kwds:
            if "\0" in name:  # zipfile would cut the name there.
                raise InvalidValueError(f"an array is named {name!r:.100}, but a .npz file cannot hold a NUL in a name")
        with _destination(file, ".npz") as opened:
            write(opened, *args, **kwds)

    return save


def _savetxt(
    fname: Any,
    X: Any,
    fmt: Any = "%.18e",
    delimiter: str = " ",
    newline: str = "\n",
    header: str = "",
    footer: str = "",
    comments: str = "# ",
    encoding: str | None = None,
) -> None:
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(_destination(fname))
        if _is_name(fname):
            if compressor := _COMPRESSORS.get(os.path.splitext(os.fsdecode(fname))[1]):
                file = importlib.import_module(compressor).open(file, "wb")
            file = stack.enter_context(io.TextIOWrapper(file, encoding))
        numpy.savetxt(file, X, fmt, delimiter, newline, header, footer, comments, encoding)


def _tofile(array: Any, /, file: Any, sep: str = "", format: str = "%s") -> None:
    with _destination(file) as opened:
        array.tofile(opened, sep, format)


_WRITERS: dict[str, Callable[..., None]] = {
    "save": _save,
    "savez": _archiver(numpy.savez),
    "savez_compressed": _archiver(numpy.savez_compressed),
    "savetxt": _savetxt,
}
FUNCTIONS = {name: delegate(name, writer, computes=False) for name, writer in _WRITERS.items()}
tofile = delegate("ndarray.tofile", _tofile, computes=False)
