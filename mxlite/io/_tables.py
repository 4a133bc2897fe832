"""Batches from CSV files and from MNIST's IDX files. Both are read whole at the start."""

import dataclasses
import itertools
import math
import re
import struct
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mxlite._runtime import DType, Shape
from mxlite._support.files import open_to_read
from mxlite._support.lines import line_error, numbered_lines
from mxlite.errors import FileError, InvalidValueError
from mxlite.io._data_set import DataSetIter, Options, Values, parse_options
from mxlite.io._protocol import DataBatch

# A semicolon or a tab that stands between two values, and not beside a comma.
_OTHER_DELIMITER = re.compile(r"[^,\s] *([;\t])\s*[^,\s]")
_BLOCK_VALUES = 1 << 18


def _rows(path: str) -> Iterator[tuple[int, str]]:
    for number, line in numbered_lines(path):
        if row := line.rstrip(",; \t"):  # Spreadsheets add empty columns and rows.
            yield number, row


def _read_csv(path: str, name: str, shape: Shape, dtype: DType) -> Values:
    """Return a row for each example of `shape`, which the argument `name` gave. The first row sets the delimiter."""
    if min(shape, default=0) < 1:
        raise InvalidValueError(f"{name} is {shape}, expected positive extents")
    width, number, delimiter = math.prod(shape), 0, ","
    # Narrow floats are read wide, as NumPy would make a value that is too large for them infinite.
    read_as = np.dtype(np.float64) if dtype.kind == "f" else dtype

    def checked(rows: Iterable[tuple[int, str]]) -> Iterator[str]:
        nonlocal number
        for number, row in rows:
            if delimiter != "," and "," in row:
                cause = f"has commas, though {delimiter!r} separates the values; write decimals with a point"
            elif row.count('"') % 2:
                cause = "has a quote that is not closed"
            elif (count := row.count(delimiter) + 1) != width:
                cause = f"has {count} values separated by {delimiter!r}, expected {width} numbers for {name} {shape}"
            else:
                yield row
                continue
            raise line_error(path, number, f"{row!r:.60} {cause}")

    blocks: list[Values] = []
    rows = _rows(path)
    while block := list(itertools.islice(rows, 1 + _BLOCK_VALUES // width)):
        if not blocks and (other := _OTHER_DELIMITER.search(block[0][1])):
            delimiter = other[1]
        try:
            values = np.loadtxt(checked(block), read_as, comments=None, delimiter=delimiter, quotechar='"', ndmin=2)
        except FileError:
            raise
        except ValueError as error:  # NumPy stops at the bad row, but does not count blank lines.
            hint = " If this line is a header, remove it." if not blocks and number == block[0][0] else ""
            raise line_error(path, number, re.sub(r"at row \d+,", "in", str(error)) + hint) from None
        with np.errstate(over="ignore"):
            blocks.append(values.astype(dtype, copy=False))
        for row, column in np.argwhere(np.isinf(blocks[-1]) != np.isinf(values)):
            raise line_error(path, block[row][0], f"{values[row, column]} is too large for dtype {dtype}")
    if not blocks:
        raise FileError(f"cannot read {path}: it has no rows")
    return np.concatenate(blocks)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _CSVOptions(Options):
    data_csv: str
    data_shape: tuple[int, ...]
    label_csv: str = "NULL"
    label_shape: tuple[int, ...] = (1,)
    # MXNet ignored these, so scripts that give them count on all the rows, in order.
    shuffle: bool = dataclasses.field(default=False, init=False)
    num_parts: int = dataclasses.field(default=1, init=False)
    part_index: int = dataclasses.field(default=0, init=False)

    def overruled(self) -> dict[str, str]:
        return {"label_shape": "there is no label_csv"} if self.label_csv == "NULL" else {}


class CSVIter(DataSetIter):
    """Batches of `batch_size` rows of the file `data_csv`, which has no header; each row fills `data_shape`.

    Commas, semicolons or tabs separate the values.
    Labels come likewise from `label_csv` and `label_shape`, or else are 0. Both have the `dtype`, float32 by default.
    """

    def __init__(self, **arguments: Any) -> None:
        options = parse_options(_CSVOptions, "CSVIter", arguments)
        self._data = _read_csv(options.data_csv, "data_shape", options.data_shape, options.dtype)
        count, label_shape = len(self._data), options.label_shape
        if options.label_csv == "NULL":
            self._labels, label_shape = np.zeros(count, options.dtype), (1,)
        else:
            self._labels = _read_csv(options.label_csv, "label_shape", label_shape, options.dtype)
        if len(self._labels) != count:
            raise FileError(f"{options.data_csv} has {count} rows, but {options.label_csv} has {len(self._labels)}")
        super().__init__(options, count, (options.data_shape, options.dtype), (label_shape, options.dtype))

    def _read(self, examples: Values) -> tuple[Values, Values]:
        return self._data[examples], self._labels[examples]


def _read_idx(path: str, rank: int) -> Values:
    with open_to_read(path) as file:
        header = file.read(4 + 4 * rank)
        if header.startswith(b"\x1f\x8b"):
            raise FileError(f"cannot read {path}: it is compressed with gzip; unpack it first")
        if header[:4] != bytes([0, 0, 8, rank]) or len(header) < 4 + 4 * rank:
            raise FileError(f"cannot read {path}: it is not an IDX file of bytes with {rank} axes")
        shape = struct.unpack(f">{rank}I", header[4:])
        values = np.frombuffer(file.read(), np.uint8)
    if not 0 < math.prod(shape) <= values.size:
        raise FileError(f"cannot read {path}: it has {values.size} values for shape {shape}")
    return values[: math.prod(shape)].reshape(shape)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _MNISTOptions(Options):
    image: str = "./train-images-idx3-ubyte"
    label: str = "./train-labels-idx1-ubyte"
    batch_size: int = 128
    shuffle: bool = True
    flat: bool = False
    round_batch: bool = dataclasses.field(default=False, init=False)  # MXNet ignored it.


class MNISTIter(DataSetIter):
    """Batches from the IDX files `image` and `label`, with pixels divided by 256, and as vectors if `flat`.

    It shuffles by `seed` unless `shuffle` is False. A last batch that is not full is dropped.
    """

    def __init__(self, **arguments: Any) -> None:
        options = parse_options(_MNISTOptions, "MNISTIter", arguments)
        self._images, self._labels = _read_idx(options.image, 3), _read_idx(options.label, 1)
        count, height, width = self._images.shape
        if len(self._labels) != count:
            raise FileError(f"{options.image} has {count} images, but {options.label} has {len(self._labels)} labels")
        self._dtype = options.dtype
        if self._dtype.kind != "f":
            raise InvalidValueError(f"dtype is {self._dtype}, which cannot hold pixels between 0 and 1")
        shape = (height * width,) if options.flat else (1, height, width)
        super().__init__(options, count, (shape, self._dtype), ((1,), self._dtype))

    def _produce(self) -> DataBatch | None:
        return super()._produce() if len(self._remaining) >= self.batch_size else None

    def _read(self, examples: Values) -> tuple[Values, Values]:
        return self._images[examples].astype(self._dtype) / 256, self._labels[examples].astype(self._dtype)
