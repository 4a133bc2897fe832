"""Making canonical components of any that come from outside: from a caller, a file or a pickle.

Indices are sorted, and the values at a repeated one are added up. Whatever else is wrong is refused.
"""

from typing import Any

import numpy as np

from mxlite import _core
from mxlite._runtime.encoding import Values
from mxlite._runtime.sparse import Parts
from mxlite._runtime.spec import DType, Shape, Spec
from mxlite.errors import InvalidIndexError, InvalidValueError, OutOfMemoryError


def check_shape(stype: str, shape: Shape, dtype: DType) -> None:
    """Refuse a shape that `stype` cannot hold, before anything is allocated for it."""
    if any(extent < 0 for extent in shape):
        raise InvalidValueError(f"shape is {shape}, expected no value below 0")
    _core.check_spec(Spec(shape, dtype))
    Spec(shape, dtype).in_stype(stype)
    if stype == "csr" and (nbytes := 8 * (shape[0] + 1)) > _core.physical_memory:
        raise OutOfMemoryError(f"indptr for shape {shape} would take {nbytes:,} bytes, more than this process may use")


def no_entries(stype: str, shape: Shape, dtype: DType) -> Parts:
    check_shape(stype, shape, dtype)
    nothing = np.zeros(0, np.int64)
    if stype == "csr":
        return Parts(shape, np.zeros(0, dtype), nothing, np.zeros(shape[0] + 1, np.int64))
    return Parts(shape, np.zeros((0, *shape[1:]), dtype), nothing)


def whole_numbers(name: str, values: Values, limit: int = 2**63 - 1) -> Values:
    """Return a vector of positions below `limit` as int64."""
    if values.ndim != 1:
        raise InvalidValueError(f"{name} has shape {values.shape}, expected a vector")
    values = values.copy()  # Kernels trust what was checked, and another thread may write to the caller's array.
    if values.dtype.kind == "f" and (broken := values[~np.isfinite(values) | (values != np.trunc(values))]).size:
        raise InvalidValueError(f"{name} holds {broken[0]}, expected whole numbers")
    for extreme in (int(values.min()), int(values.max())) if values.size else ():
        if not 0 <= extreme < limit:
            raise InvalidIndexError(f"{name} holds {extreme}, expected at least 0 and less than {limit}")
    return values.astype(np.int64, copy=False)


def _merged(keys: Values, data: Values) -> tuple[Values, Values]:
    if (keys[1:] > keys[:-1]).all():
        return keys, data
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    wide = np.float64 if data.dtype.kind == "f" else data.dtype
    return keys[firsts], np.add.reduceat(data[order], firsts, dtype=wide).astype(data.dtype)


def row_sparse(shape: Shape, data: Values, indices: Values) -> Parts:
    check_shape("row_sparse", shape, data.dtype)
    indices = whole_numbers("indices", indices, shape[0])
    if data.shape != (expected := (len(indices), *shape[1:])):
        raise InvalidValueError(f"data has shape {data.shape}, expected {expected}: a row of {shape} for each index")
    indices, data = _merged(indices, data)
    return Parts(shape, data, indices)


def csr(shape: Shape, data: Values, indices: Values, indptr: Values) -> Parts:
    check_shape("csr", shape, data.dtype)
    indices, indptr = whole_numbers("indices", indices, shape[1]), whole_numbers("indptr", indptr)
    if len(indptr) != shape[0] + 1:
        raise InvalidValueError(f"indptr has {len(indptr)} entries, expected {shape[0] + 1} for shape {shape}")
    if (indptr[0], indptr[-1]) != (0, len(indices)):
        raise InvalidValueError(
            f"indptr runs from {indptr[0]} to {indptr[-1]}, expected 0 to the number of indices, {len(indices)}"
        )
    if (falls := np.flatnonzero(indptr[1:] < indptr[:-1])).size:
        row = falls[0]
        raise InvalidValueError(f"indptr decreases from {indptr[row]} to {indptr[row + 1]} at row {row}")
    return coo(shape, data, Parts(shape, data, indices, indptr).rows, indices)


def coo(shape: Shape, data: Values, rows: Values, columns: Values) -> Parts:
    """Return the csr components of the matrix that has `data[i]` at `(rows[i], columns[i])`."""
    check_shape("csr", shape, data.dtype)
    rows, columns = whole_numbers("row", rows, shape[0]), whole_numbers("col", columns, shape[1])
    if len(rows) != len(columns):
        raise InvalidValueError(f"row has {len(rows)} entries and col has {len(columns)}, expected as many of each")
    if data.shape != columns.shape:
        raise InvalidValueError(f"data has shape {data.shape}, expected {columns.shape}: a value for each index")
    keys, data = _merged(rows * shape[1] + columns, data)
    return Parts.at("csr", shape, keys, data)


def from_scipy(matrix: Any, dtype: DType) -> Parts:
    # SciPy's own conversions trust the components, which anyone can have written to.
    if matrix.format in ("csr", "csc") and matrix.ndim == 2:
        shape = matrix.shape if matrix.format == "csr" else matrix.shape[::-1]
        parts = csr(shape, matrix.data.astype(dtype, copy=False), matrix.indices, matrix.indptr)
        return parts if matrix.format == "csr" else coo(matrix.shape, parts.data, parts.indices, parts.rows)
    entries = matrix.tocoo()
    return coo(entries.shape, entries.data.astype(dtype, copy=False), entries.row, entries.col)
