"""RecordIO files, in which MXNet's data sets are packed: a sequence of byte strings, with an optional index."""

import contextlib
import numbers
import os
import re
import struct
import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from mxlite._support import codec
from mxlite._support.files import PathLike, check_writable, writing
from mxlite._support.lines import parsed_lines, split_line
from mxlite._support.records import Occurrence, RecordFile, frame, told_apart
from mxlite.errors import FailedCheckError, InvalidTypeError, InvalidValueError

__all__ = ["IRHeader", "MXIndexedRecordIO", "MXRecordIO", "pack", "pack_img", "unpack", "unpack_img"]


class _Appender:
    """A new file that grows by whole pieces, and so is valid whenever its writer stops.

    A data set is written for hours and often never closed, so it is not held back for an atomic save.
    Nor is it buffered, as a forked child would write the buffer again.
    """

    def __init__(self, path: PathLike) -> None:
        self._path, self._owner, self.size = path, os.getpid(), 0
        with writing(path):
            self._file: BinaryIO = open(os.fspath(path), "wb", buffering=0)  # noqa: SIM115
        self.close = weakref.finalize(self, self._file.close)

    def append(self, piece: bytes) -> None:
        if os.getpid() != self._owner:
            raise FailedCheckError(f"cannot write {self._path}: another process opened it")
        with writing(self._path):
            try:
                rest = memoryview(piece)
                while rest:
                    rest = rest[self._file.write(rest) :]
            except BaseException:
                with contextlib.suppress(OSError):
                    self._file.truncate(self._file.seek(self.size))
                raise
        self.size += len(piece)


class MXRecordIO:
    """Reads (`flag` "r") or writes ("w") records one after another.

    Threads may share it. A reader also works in a forked process, and a pickled one starts from the beginning.
    """

    def __init__(self, uri: PathLike, flag: str) -> None:
        self.uri, self.flag = uri, flag
        self._files: dict[str, Any] = {}
        self._locks: dict[int, threading.RLock] = {}
        self.open()

    @property
    def is_open(self) -> bool:
        return bool(self._files)

    @property
    def writable(self) -> bool:
        return self.flag == "w"

    def open(self) -> None:
        """Open the file at its start. A writer empties it."""
        if self.flag not in ("r", "w"):
            raise InvalidValueError(f"flag is {self.flag!r}, expected 'r' or 'w'")
        self._files = {"records": _Appender(self.uri) if self.writable else RecordFile(self.uri)}
        self._position = 0

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()

    def reset(self) -> None:
        """Go back to the first record. A writer empties the file."""
        self.open()

    def read(self) -> bytes | None:
        """Return the next record, or None at the end of the file."""
        with self._lock():
            records: RecordFile = self._records("r")
            record, self._position = records.read(self._position)
            return record

    def write(self, buf: bytes) -> None:
        """Add a record."""
        with self._lock():
            self._records("w").append(frame(_as_bytes(buf, "buf")))

    def _records(self, flag: str) -> Any:
        if not self.is_open or flag != self.flag:
            raise FailedCheckError(f"{self.uri} is not open for {'writing' if flag == 'w' else 'reading'}")
        return self._files["records"]

    def _lock(self) -> threading.RLock:
        # One for each process, as a fork may copy a lock that another thread holds.
        return self._locks.setdefault(os.getpid(), threading.RLock())

    def __enter__(self) -> "MXRecordIO":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        if self.writable and self.is_open:
            raise InvalidTypeError(f"cannot pickle the open writer of {self.uri}: its copy would empty the file")
        return vars(self) | {"_files": {}, "_locks": {}, "is_open": self.is_open}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if vars(self).pop("is_open"):
            self.open()


class MXIndexedRecordIO(MXRecordIO):
    """Reads or writes records by key. The text file `idx_path` has a key, a tab and an offset on each line.

    If several records share a key, a reader's `keys` has `(key, 0)`, `(key, 1)` and so on for them.
    """

    def __init__(self, idx_path: PathLike, uri: PathLike, flag: str, key_type: Callable[[Any], Any] = int) -> None:
        self.idx_path, self.key_type = idx_path, key_type
        super().__init__(uri, flag)

    def open(self) -> None:
        if self.writable:
            check_writable(self.idx_path)  # If the index is refused, the old records must stay.
        super().open()
        if self.writable:
            self._files["index"] = _Appender(self.idx_path)
        entries = [] if self.writable else parsed_lines(self.idx_path, self._entry, "a key, a tab and an offset")
        offsets = [offset for _, offset in entries]
        self.keys = told_apart([key for key, _ in entries], offsets)
        self.idx = dict(zip(self.keys, offsets, strict=True))

    def _entry(self, line: str) -> tuple[Any, int]:
        fields = split_line(line)
        if len(fields) < 2:
            raise ValueError("it has no tab between two fields")
        if int(fields[1]) < 0:
            raise ValueError("the offset is negative")
        return self.key_type(fields[0]), int(fields[1])

    def _line(self, key: Any, offset: int) -> bytes:
        line = f"{key!s}\t{offset}\n"
        with contextlib.suppress(TypeError, ValueError):
            # A reader would take a mark of byte order for that of the file.
            if self._entry(line) == (key, offset) and not re.search(r"^\ufeff|[\r\n]", str(key)):
                return line.encode()
        raise InvalidValueError(f"the key is {key!a:.100}, which a line of the index cannot hold")

    def _offset(self, key: Any) -> int:
        if key not in self.idx and Occurrence(key, 0) in self.idx:
            raise InvalidValueError(
                f"several records of {self.idx_path} have the key {key!r}; ask for {(key, 0)}, {(key, 1)} and so on"
            )
        return self.idx[key]

    def seek(self, idx: Any) -> None:
        """Make the record with key `idx` the next that `read` returns."""
        self._records("r")
        with self._lock():
            self._position = self._offset(idx)

    def tell(self) -> int:
        """Return the offset at which the next record will be written."""
        return int(self._records("w").size)

    def read_idx(self, idx: Any) -> bytes:
        """Return the record with key `idx`."""
        records: RecordFile = self._records("r")
        record, end = records.read(self._offset(idx))
        if record is None:
            raise records.error(end, f"the file ends where {self.idx_path} places record {idx!r}")
        with self._lock():
            self._position = end
        return record

    def write_idx(self, idx: Any, buf: bytes) -> None:
        """Add a record under the key `idx`."""
        key = self.key_type(idx)
        with self._lock():
            offset = self.tell()
            line = self._line(key, offset)
            self.write(buf)
            self._files["index"].append(line)
            self.idx[key] = offset
            self.keys.append(key)


class IRHeader(NamedTuple):
    """What precedes an image in a record. `label` is a number or an array, whose length `flag` then holds."""

    flag: int
    label: Any
    id: int
    id2: int


_IR_HEADER = struct.Struct("<If2Q")


def _as_bytes(data: object, name: str) -> bytes:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise InvalidTypeError(f"{name} is a {type(data).__name__}, expected bytes")
    return bytes(data)


def _stored_labels(label: Any) -> np.ndarray[Any, Any]:
    """Round labels to float32, unless that would make them others."""
    given = np.asarray(label)
    if label is None or not given.size or given.dtype.kind == "c":
        raise ValueError("a record needs one or more real numbers as its label")
    with np.errstate(over="ignore", invalid="ignore"):  # The second is for a signalling NaN.
        wide = given.astype(np.float64)
        stored = wide.astype("<f4")
    changed = stored != wide if given.dtype.kind in "iu" else np.isinf(stored) != np.isinf(wide)
    if changed.any():
        raise ValueError(f"labels are stored as float32, which cannot hold {given[changed][0]}; an id can have 64 bits")
    return stored


def pack(header: Iterable[Any], s: bytes) -> bytes:
    """Return a record that holds an `IRHeader` and the bytes `s`."""
    content = _as_bytes(s, "s")
    try:
        _, label, *ids = IRHeader(*header)
        labels = _stored_labels(label)
        if isinstance(label, numbers.Number):
            return _IR_HEADER.pack(0, labels.item(), *ids) + content
        return _IR_HEADER.pack(labels.size, 0, *ids) + labels.tobytes() + content
    except (struct.error, TypeError, ValueError, OverflowError) as error:
        raise InvalidValueError(f"header is {header!r:.200}, expected a flag, a label and two ids: {error}") from None


def unpack(s: bytes) -> tuple[IRHeader, bytes]:
    """Return the header of a record and the bytes after it."""
    record = _as_bytes(s, "s")
    if len(record) < _IR_HEADER.size:
        raise InvalidValueError(f"the record has {len(record)} bytes, too few for a header")
    header = IRHeader(*_IR_HEADER.unpack_from(record))
    end = _IR_HEADER.size + 4 * header.flag
    if end > len(record):
        raise InvalidValueError(f"the record has {len(record)} bytes, too few for its {header.flag} labels")
    if header.flag:
        header = header._replace(label=np.frombuffer(record[_IR_HEADER.size : end], "<f4").copy())
    return header, record[end:]


def _ids(records: RecordFile, offsets: Iterable[int]) -> list[int]:
    """Return the id of each record that has a header, without reading the rest."""
    starts = (records.peek(offset, _IR_HEADER.size) for offset in offsets)
    return [IRHeader(*_IR_HEADER.unpack(start)).id for start in starts if len(start) == _IR_HEADER.size]


def _swap_red_and_blue(pixels: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    if pixels.shape[2:] not in [(3,), (4,)]:
        return pixels
    swapped = pixels.copy()
    swapped[..., 0], swapped[..., 2] = pixels[..., 2], pixels[..., 0]
    return swapped


def pack_img(header: Iterable[Any], img: np.ndarray[Any, Any], quality: int = 95, img_fmt: str = ".jpg") -> bytes:
    """Return a record that holds a grey, BGR or BGRA image. `quality` is 0 to 100 for JPEG and 0 to 9 for PNG."""
    return pack(header, codec.encode(_swap_red_and_blue(np.asarray(img)), img_fmt, quality))


def unpack_img(s: bytes, iscolor: int = -1) -> tuple[IRHeader, np.ndarray[Any, Any]]:
    """Return the header and the image of a record: BGR if `iscolor` is 1, grey if 0, and as it was stored if -1."""
    header, content = unpack(s)
    return header, _swap_red_and_blue(codec.decode(content, iscolor, upright=iscolor >= 0))
