"""The framing of RecordIO files, and the keys of their records.

A record is one or more parts. Each is a magic word, a word that holds its kind and length, and its bytes, padded to
a multiple of 4. A record is split wherever it holds the magic word itself at such a multiple.
"""

import os
import struct
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mxlite._support.files import PathLike, open_to_read
from mxlite.errors import FileError, InvalidValueError

_MAGIC = 0xCED7230A
_HEADER = struct.Struct("<2I")
_LENGTH_BITS = 29
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)


class Occurrence(NamedTuple):
    """Stands for a key that several records share, in the one of them that has this `number`, from 0."""

    key: Any
    number: int


def told_apart(keys: Sequence[Any], meanings: Sequence[Any]) -> list[Any]:
    """Return `keys`, with an `Occurrence` in place of each that has several of the `meanings`."""
    if len(set(keys)) == len(keys):
        return list(keys)
    pairs = list(zip(keys, meanings, strict=True))
    counts: Counter[Any] = Counter()
    occurrences = {}
    for key, meaning in dict.fromkeys(pairs):
        occurrences[key, meaning] = Occurrence(key, counts[key])
        counts[key] += 1
    return [occurrences[key, meaning] if counts[key] > 1 else key for key, meaning in pairs]


def frame(record: bytes) -> bytes:
    """Return `record` as it is stored."""
    if len(record) >> _LENGTH_BITS:
        raise InvalidValueError(f"the record has {len(record)} bytes, expected fewer than {1 << _LENGTH_BITS}")
    cuts = (4 * np.flatnonzero(np.frombuffer(record, "<u4", len(record) // 4) == _MAGIC)).tolist()
    kinds = [_FIRST, *[_MIDDLE] * (len(cuts) - 1), _LAST] if cuts else [_WHOLE]
    pieces = []
    for kind, start, end in zip(kinds, [0, *(cut + 4 for cut in cuts)], [*cuts, len(record)], strict=True):
        pieces += [_HEADER.pack(_MAGIC, kind << _LENGTH_BITS | end - start), record[start:end]]
    return b"".join([*pieces, bytes(-len(record) % 4)])


class RecordFile:
    """A record file open for reading. It has no position, so threads and forked processes may share it."""

    def __init__(self, path: PathLike) -> None:
        self.path = path
        self._file = open_to_read(path)
        self.close = weakref.finalize(self, self._file.close)
        if not self._file.seekable():
            raise FileError(f"cannot read {path}: it is not a plain file")

    def read(self, offset: int) -> tuple[bytes | None, int]:
        """Return the record at `offset`, or None at the end of the file, and the offset of the next."""
        parts, end = self._parts(offset)
        pieces = [os.pread(self._file.fileno(), length, start) for start, length in parts]
        return _MAGIC.to_bytes(4, "little").join(pieces) if parts else None, end

    def peek(self, offset: int, size: int) -> bytes:
        """Return the first `size` bytes of the record at `offset`."""
        pieces = [os.pread(self._file.fileno(), min(length, size), start) for start, length in self._parts(offset)[0]]
        return _MAGIC.to_bytes(4, "little").join(pieces)[:size]

    def offsets(self) -> Iterator[int]:
        """Yield the offset of every record."""
        offset = 0
        while (end := self._parts(offset)[1]) != offset:
            yield offset
            offset = end

    def _parts(self, offset: int) -> tuple[list[tuple[int, int]], int]:
        """Return the start and length of each part of a record, and where it ends."""
        size = os.fstat(self._file.fileno()).st_size
        parts: list[tuple[int, int]] = []
        while parts or offset != size:
            if not 0 <= offset <= size - _HEADER.size:
                raise self.error(offset, f"a record is expected, but the file has only {size} bytes")
            header = os.pread(self._file.fileno(), _HEADER.size, offset)
            magic, word = _HEADER.unpack(header)
            kind, length = divmod(word, 1 << _LENGTH_BITS)
            if magic != _MAGIC or kind not in ((_MIDDLE, _LAST) if parts else (_WHOLE, _FIRST)):
                raise self.error(offset, f"a record is expected, but the bytes are {header!r}")
            end = offset + _HEADER.size + length + -length % 4
            if end > size:
                raise self.error(offset, f"the file is truncated inside a record of {length} bytes")
            parts.append((offset + _HEADER.size, length))
            offset = end
            if kind in (_WHOLE, _LAST):
                break
        return parts, offset

    def error(self, offset: int, cause: object) -> FileError:
        return FileError(f"cannot read {self.path} at offset {offset}: {cause}")
