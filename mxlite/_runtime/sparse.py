"""The encodings of csr and row_sparse arrays, and references that see their components.

The one buffer holds int64 words: the number of indices, then for csr the offset of each row and of the end, then the
indices. The values follow at the next multiple of 64 bytes. It is always canonical: indices are in range and strictly
ascending, for csr in each row.
"""

import dataclasses
import functools
import math
from typing import Any

import numpy as np

from mxlite import _core
from mxlite._core import NDArray
from mxlite._runtime.encoding import Allocate, Encoding, Values, add_encoding
from mxlite._runtime.operator import Operator
from mxlite._runtime.plan import Call
from mxlite._runtime.reference import read_logical, reference_kernel, write_logical
from mxlite._runtime.spec import DType, Shape, Spec, Storage
from mxlite.errors import InvalidValueError, OutOfMemoryError


class BaseSparseNDArray(NDArray):
    """An array that stores only some of its elements. The others are zero."""

    __slots__ = ()


class CSRNDArray(BaseSparseNDArray):
    """A matrix that stores, row by row, some elements and their columns."""

    __slots__ = ()


class RowSparseNDArray(BaseSparseNDArray):
    """An array that stores some whole slices of its first axis, and their positions."""

    __slots__ = ()


@dataclasses.dataclass(frozen=True)
class Parts:
    """The components of a sparse array. `data` is a vector for csr, and has the stored rows for row_sparse."""

    shape: Shape
    data: Values
    indices: Values
    indptr: Values | None = None  # None for row_sparse.

    @classmethod
    def of(cls, values: Values, stype: str) -> "Parts":
        """Return the elements, or the rows, that are not zero."""
        if stype == "csr":
            rows, columns = values.nonzero()
            return cls(values.shape, values[rows, columns], columns, np.searchsorted(rows, np.arange(len(values) + 1)))
        rows = np.flatnonzero(values.any(tuple(range(1, values.ndim))))
        return cls(values.shape, values[rows], rows)

    @classmethod
    def at(cls, stype: str, shape: Shape, keys: Values, data: Values) -> "Parts":
        """Return the components that have `data` at the strictly ascending `keys`."""
        if stype == "row_sparse":
            return cls(shape, data, keys)
        return cls(shape, data, keys % max(shape[1], 1), np.searchsorted(keys, np.arange(shape[0] + 1) * shape[1]))

    @property
    def keys(self) -> Values:
        """One number for each entry of `data`: its row, or for csr its position in the flattened matrix."""
        return self.indices if self.indptr is None else self.rows * self.shape[1] + self.indices

    @property
    def stype(self) -> str:
        return "row_sparse" if self.indptr is None else "csr"

    @property
    def rows(self) -> Values:
        """The row of each entry of `data`."""
        return self.indices if self.indptr is None else np.repeat(np.arange(self.shape[0]), np.diff(self.indptr))

    @property
    def places(self) -> tuple[Values, ...]:
        """The index that selects `data` from the dense array."""
        return (self.indices,) if self.indptr is None else (self.rows, self.indices)

    def with_data(self, data: Values) -> "Parts":
        return dataclasses.replace(self, data=data)

    def dense(self) -> Values:
        values = _zeros(self.shape, self.data.dtype)
        values[self.places] = self.data
        return values

    def in_stype(self, stype: str) -> "Parts":
        """Return the same values in a sparse storage type, without making the whole array dense."""
        if stype == self.stype:
            return self
        if stype == "csr":
            rows, columns = self.data.nonzero()
            return Parts.at(stype, self.shape, self.indices[rows] * self.shape[1] + columns, self.data[rows, columns])
        is_kept = self.data != 0
        rows, slots = np.unique(self.rows[is_kept], return_inverse=True)
        data = _zeros((len(rows), self.shape[1]), self.data.dtype)
        data[slots, self.indices[is_kept]] = self.data[is_kept]
        return Parts(self.shape, data, rows)


def _zeros(shape: Shape, dtype: DType) -> Values:
    # The system may grant more than it has, and end the process when that is used.
    if (nbytes := math.prod(shape) * dtype.itemsize) > _core.physical_memory:
        raise OutOfMemoryError(
            f"dense values of shape {shape} would take {nbytes:,} bytes; this process may use {_core.physical_memory:,}"
        )
    return np.zeros(shape, dtype)


def _head_bytes(offsets: int, count: int) -> int:
    return (1 + offsets + count + 7) // 8 * 64


def _read(stype: str, buffer: Values, shape: Shape, dtype: DType) -> Parts:
    is_csr = stype == "csr"
    count, offsets, entry = int(buffer[:8].view(np.int64)[0]), (shape[0] + 1) * is_csr, () if is_csr else shape[1:]
    head = _head_bytes(offsets, count)
    words, data = buffer[:head].view(np.int64), buffer[head : head + count * math.prod(entry) * dtype.itemsize]
    indptr = words[1 : 1 + offsets] if is_csr else None
    return Parts(shape, data.view(dtype).reshape(count, *entry), words[1 + offsets :][:count], indptr)


def _write(parts: Parts, dtype: DType, allocate: Allocate) -> None:
    indptr = () if parts.indptr is None else parts.indptr
    offsets, count = len(indptr), len(parts.indices)
    head = _head_bytes(offsets, count)
    shape = (count,) if parts.indptr is not None else (count, *parts.shape[1:])
    buffer = allocate(head + math.prod(shape) * dtype.itemsize)
    words = buffer[:head].view(np.int64)
    words[0], words[1 : 1 + offsets], words[1 + offsets : 1 + offsets + count] = count, indptr, parts.indices
    buffer[head:].view(dtype).reshape(shape)[...] = parts.data


def parts_of(array: NDArray) -> Parts:
    """Return read-only views of a sparse array's components, which no later write to the array changes."""
    spec = array._spec
    return _read(spec.stype, _core.encoded_bytes(array), spec.shape, spec.dtype)


def from_parts(parts: Parts) -> NDArray:
    """Make an array of components. Kernels trust them, so they must be canonical."""
    spec = Spec(parts.shape, parts.data.dtype).in_stype(parts.stype)
    return _core.encode(spec, functools.partial(_write, parts, spec.dtype))


def sparse_reference_kernel(op: Operator, call: Call) -> _core.Kernel:
    def read(physical: Values, spec: Spec) -> Parts | Values:
        is_dense = spec.stype == "default"
        return read_logical(physical, spec) if is_dense else _read(spec.stype, physical, spec.shape, spec.dtype)

    def write(physical: Any, spec: Spec, result: Parts | Values) -> None:
        if isinstance(result, Parts) and spec.stype != "default":
            _write(result.in_stype(spec.stype), spec.dtype, physical)
        else:
            write_logical(physical, spec, result.dense() if isinstance(result, Parts) else result)

    return reference_kernel(op, call, "sparse_reference", read, write)


def _add(stype: str, storage: Storage, array_type: type, ranks: range) -> None:
    def encode(values: Values, allocate: Allocate) -> None:
        _write(Parts.of(values, stype), values.dtype, allocate)

    def decode(buffer: Values, shape: Shape, dtype: DType) -> Values:
        return _read(stype, buffer, shape, dtype).dense()

    def check(shape: Shape) -> None:
        if len(shape) not in ranks:
            axes = "2 axes" if stype == "csr" else "an axis"
            raise InvalidValueError(f"{stype} storage needs {axes}, but the shape is {shape}")

    add_encoding(Encoding(stype, storage, encode, decode, check, array_type))


_add("csr", Storage.CSR, CSRNDArray, range(2, 3))
_add("row_sparse", Storage.ROW_SPARSE, RowSparseNDArray, range(1, 1000))


def densified(array: NDArray) -> NDArray:
    dense: NDArray = array if array.stype == "default" else array.tostype("default")
    return dense
