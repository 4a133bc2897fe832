"""Arrays in csr and row_sparse storage, with the names and semantics of MXNet 1.9.1's `mx.nd.sparse`."""

import typing as _typing
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mxlite._core import NDArray, is_recording
from mxlite._ops.checks import check_fits
from mxlite._ops.sparse.storage import NAMESPACE as _NAMESPACE
from mxlite._runtime import DType, Shape, canonical
from mxlite._runtime.attributes import parse
from mxlite._runtime.encoding import Values
from mxlite._runtime.sparse import BaseSparseNDArray, CSRNDArray, RowSparseNDArray, from_parts
from mxlite.autograd._tape import holds_recorded
from mxlite.context import Context
from mxlite.errors import InvalidTypeError, InvalidValueError, MXNetError
from mxlite.nd import _creation, _sparse_methods
from mxlite.nd._creation import ShapeLike, is_scipy_sparse, parse_dtype, placed, real_values
from mxlite.nd._operators import entry_point

__all__ = [
    "BaseSparseNDArray",
    "CSRNDArray",
    "RowSparseNDArray",
    "add",
    "array",
    "csr_matrix",
    "divide",
    "empty",
    "multiply",
    "row_sparse_array",
    "subtract",
    "zeros",
]

_sparse_methods.extend_sparse_types()

add = _sparse_methods.arithmetic("add", "add")
subtract = _sparse_methods.arithmetic("subtract", "sub")
multiply = _sparse_methods.arithmetic("multiply", "mul")
divide = _sparse_methods.arithmetic("divide", "div")


def zeros(
    stype: str, shape: ShapeLike, ctx: Context | None = None, dtype: DTypeLike | None = None, **options: Any
) -> NDArray:
    """Return an array of zeros in the storage type `stype`."""
    return _creation.zeros(shape, ctx, dtype, stype, **options)


def empty(stype: str, shape: ShapeLike, ctx: Context | None = None, dtype: DTypeLike | None = None) -> NDArray:
    """Return an array that stores nothing yet."""
    return _creation.empty(shape, ctx, dtype, stype)


def array(source_array: object, ctx: Context | None = None, dtype: DTypeLike | None = None) -> NDArray:
    """Copy a sparse array, or a SciPy sparse matrix into csr. The dtype is the source's unless it is given."""
    if not isinstance(source_array, BaseSparseNDArray) and not is_scipy_sparse(source_array):
        raise InvalidTypeError(
            f"source_array is a {type(source_array).__name__}, expected a sparse array; convert others with tostype"
        )
    return _creation.array(source_array, ctx, dtype)


def csr_matrix(
    arg1: Any, shape: ShapeLike | None = None, ctx: Context | None = None, dtype: DTypeLike | None = None
) -> NDArray:
    """Make a csr matrix of an array, of `(data, indices, indptr)`, of `(data, (row, col))`, or of zeros in a shape.

    Indices may come in any order, and values at a repeated one are added. Without `shape` it is the least that fits.
    """
    match arg1:
        case tuple((data, tuple((row, col)))):
            row, col = _indices(row, "row"), _indices(col, "col")
            shape = (_extent(row), _extent(col)) if shape is None else _shape(shape)
            return placed(from_parts(canonical.coo(shape, _data(data, dtype), row, col)), ctx)
        case tuple((data, indices, indptr)):
            indices, indptr = _indices(indices, "indices"), _indices(indptr, "indptr")
            shape = (len(indptr) - 1, _extent(indices)) if shape is None else _shape(shape)
            return placed(from_parts(canonical.csr(shape, _data(data, dtype), indices, indptr)), ctx)
    return _converted(arg1, "csr", shape, ctx, dtype)


def row_sparse_array(
    arg1: Any, shape: ShapeLike | None = None, ctx: Context | None = None, dtype: DTypeLike | None = None
) -> NDArray:
    """Make a row_sparse array of an array, of `(data, indices)`, or of zeros in a shape.

    Indices may come in any order, and rows at a repeated one are added. Without `shape` it is the least that fits.
    """
    match arg1:
        case tuple((data, indices)) if not isinstance(indices, int | np.integer):
            data, indices = _data(data, dtype), _indices(indices, "indices")
            shape = (_extent(indices), *data.shape[1:]) if shape is None else _shape(shape)
            if data.size == len(indices) == 0:  # An empty list has no rows to take their shape from.
                return zeros("row_sparse", shape, ctx, data.dtype)
            return placed(from_parts(canonical.row_sparse(shape, data, indices)), ctx)
    return _converted(arg1, "row_sparse", shape, ctx, dtype)


def _converted(
    source: Any, stype: str, shape: ShapeLike | None, ctx: Context | None, dtype: DTypeLike | None
) -> NDArray:
    if isinstance(source, tuple):
        result = zeros(stype, source, ctx, dtype)
    else:
        result = _creation.array(source, ctx, _dtype_of(source, dtype))
    if result.stype not in ("default", stype):
        raise InvalidValueError(f"the source is {result.stype}, expected {stype} or dense; convert it with tostype")
    if shape is not None and _shape(shape) != result.shape:
        raise InvalidValueError(f"shape is {shape}, expected that of the source, {result.shape}")
    return result if result.stype == stype else result.tostype(stype)


def _shape(shape: ShapeLike) -> Shape:
    parsed: Shape = parse("shape", shape, tuple[int, ...])
    return parsed


def _dtype_of(source: object, dtype: DTypeLike | None) -> DType:
    return parse_dtype(getattr(source, "dtype", None) if dtype is None else dtype)


def _values(source: object, name: str) -> Values:
    return source.asnumpy() if isinstance(source, NDArray) else real_values(source, name)


def _data(source: object, dtype: DTypeLike | None) -> Values:
    values, wanted = _values(source, "data"), _dtype_of(source, dtype)
    if is_recording() and holds_recorded(source):
        raise MXNetError("data is recorded, but no gradient reaches the components of a sparse array; `detach()` it")
    check_fits("data", values, wanted)
    return values.astype(wanted, copy=False)


def _indices(source: object, name: str) -> Values:
    return canonical.whole_numbers(name, _values(source, name))


def _extent(indices: Values) -> int:
    if not indices.size:
        raise InvalidValueError("shape is None, and there are no indices to infer it from")
    return int(indices.max()) + 1


globals().update({_name: entry_point(_operator) for _name, _operator in _NAMESPACE.items()})
__all__ += list(_NAMESPACE)

if _typing.TYPE_CHECKING:
    from mxlite._stubs.nd_sparse import *  # noqa: F403
