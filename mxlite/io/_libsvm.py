"""Batches of csr rows from LibSVM files, which are read whole at the start."""

import array
import dataclasses
import math
import os
from typing import Any

import numpy as np

from mxlite import nd
from mxlite._runtime import DType, Shape
from mxlite._support.lines import line_error, numbered_lines
from mxlite.errors import FileError, InvalidValueError
from mxlite.io._data_set import DataSetIter, Options, Values, parse_options
from mxlite.nd import NDArray


def _parse(line: str, width: int) -> tuple[float, list[int], list[float]]:
    """Read `label [qid:n] index:value ...`. A weight after the label is refused: it looks like a missing label."""
    if not line.isascii() or "_" in line:  # Python would read digits of other scripts, and 1_0 as 10.
        raise ValueError(f"{line!r:.60} has characters that are no part of a number")
    first, *features = line.split()
    try:
        label = float(first)
    except ValueError:
        raise ValueError(f"the label is {first!r:.60}, expected a number") from None
    columns, values = [], []
    for feature in features[1:] if features and features[0].startswith("qid:") else features:
        index, _, value = feature.partition(":")
        try:
            columns.append(int(index))
            values.append(float(value))
        except ValueError:
            raise ValueError(f"a feature is {feature!r:.60}, expected index:value") from None
    for column in (min(columns), max(columns)) if columns else ():
        if not 0 <= column < width:
            hint = "; if the file counts from 1, add 1 to the shape" if column == width else ""
            raise ValueError(f"an index is {column}, expected 0 to {width - 1}{hint}")
    if len(set(columns)) < len(columns):
        raise ValueError("an index comes twice")
    return label, columns, values


def _check_fit(values: list[float], dtype: DType) -> None:
    if dtype.kind == "f":
        largest = float(np.finfo(dtype).max)
        misfits = [value for value in values if largest < abs(value) < math.inf]
    else:
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        # Values are read as float64, which rounds larger integers.
        misfits = [value for value in values if not (least <= value <= most and abs(value) < 2**53 and value % 1 == 0)]
    if misfits:
        raise ValueError(f"a value is {misfits[0]}, which cannot be read as {dtype}")


def _files(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    return sorted(entry.path for entry in os.scandir(path) if entry.is_file() and not entry.name.startswith("."))


def _read(path: str, name: str, shape: Shape, dtype: DType) -> tuple[Values, NDArray]:
    """Return the labels and the features in a file, or in all of a folder. The argument `name` gave `shape`."""
    if len(shape) != 1 or not 0 < shape[0] < 2**63:
        raise InvalidValueError(f"{name} is {shape}, expected one positive extent")
    labels, data, indices, indptr = array.array("d"), array.array("d"), array.array("q"), array.array("q", [0])
    for file in _files(path):
        for number, line in numbered_lines(file):
            if content := line.partition("#")[0].strip():
                try:
                    label, columns, values = _parse(content, shape[0])
                    _check_fit([label, *values], dtype)
                except ValueError as error:
                    raise line_error(file, number, error) from None
                labels.append(label)
                data.extend(values)
                indices.extend(columns)
                indptr.append(len(indices))
    if not labels:
        raise FileError(f"cannot read {path}: it has no rows")
    return np.array(labels, dtype), nd.sparse.csr_matrix((data, indices, indptr), (len(labels), *shape), dtype=dtype)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _LibSVMOptions(Options):
    data_libsvm: str
    data_shape: tuple[int, ...]
    label_libsvm: str = "NULL"
    label_shape: tuple[int, ...] = (1,)
    shuffle: bool = dataclasses.field(default=False, init=False)  # MXNet ignored it.


class LibSVMIter(DataSetIter):
    """Batches of `batch_size` csr rows of `data_shape` from `data_libsvm`, a file or a folder. Indices count from 0.

    A row's label is the first number on its line, or else the csr row of `label_shape` in `label_libsvm`.
    """

    def __init__(self, **arguments: Any) -> None:
        options = parse_options(_LibSVMOptions, "LibSVMIter", arguments)
        has_own_labels, dtype = options.label_libsvm == "NULL", options.dtype
        if has_own_labels != (options.label_shape == (1,)):
            raise InvalidValueError(f"label_shape is {options.label_shape}, expected (1,) just without label_libsvm")
        labels, self._data = _read(options.data_libsvm, "data_shape", options.data_shape, dtype)
        if has_own_labels:
            self._labels = nd.array(labels, dtype=dtype)
        else:
            _, self._labels = _read(options.label_libsvm, "label_shape", options.label_shape, dtype)
        if len(self._labels) != (count := len(labels)):
            raise FileError(f"{options.data_libsvm} has {count} rows, {options.label_libsvm} has {len(self._labels)}")
        super().__init__(options, count, (options.data_shape, dtype), (options.label_shape, dtype))

    def _arrays(self, examples: Values) -> list[NDArray]:
        rows = nd.array(examples, dtype=np.int64)
        return [nd.take(self._data, rows), nd.take(self._labels, rows)]
