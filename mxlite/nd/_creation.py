"""Making arrays from Python and NumPy values, or from a shape."""

import numbers
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from mxlite import _core
from mxlite._core import NDArray
from mxlite._ops.checks import check_fits
from mxlite._ops.movement.creation import FLOAT32, new_shape
from mxlite._runtime import DTYPES, DType, Spec, canonical
from mxlite._runtime.attributes import parse
from mxlite._runtime.dialect import is_np_shape
from mxlite._runtime.sparse import densified, from_parts
from mxlite.autograd._tape import holds_recorded
from mxlite.context import Context, label_of
from mxlite.errors import InvalidTypeError, InvalidValueError
from mxlite.nd._operators import entry_point

ShapeLike: TypeAlias = int | Sequence[int]

_zeros, _ones, _full, _cast, _concat = map(entry_point, ["_zeros", "_ones", "_full", "Cast", "Concat"])
_arange, _linspace, _eye = map(entry_point, ["_arange", "_linspace", "_eye"])

# Parsing takes several times as long as making a small array.
_USUAL_DTYPES: dict[object, DType] = {None: FLOAT32}
_USUAL_DTYPES |= {spelling: dtype for dtype in DTYPES for spelling in (dtype, dtype.name, dtype.type)}


def parse_dtype(dtype: DTypeLike | None) -> DType:
    """Return one of the dtypes that arrays can have. None means float32."""
    usual = _USUAL_DTYPES.get(dtype) if dtype is None or isinstance(dtype, str | type | np.dtype) else None
    parsed: DType = parse("dtype", dtype, DType) if usual is None else usual
    return parsed


def dtype_for(dtype: DTypeLike | None, out: NDArray | None, default: DTypeLike = "float32") -> DTypeLike:
    """Return the dtype that was asked for, or else that of `out`, or else the default."""
    if dtype is not None:
        return dtype
    return out.dtype if isinstance(out, NDArray) else default


def real_values(source: object, name: str) -> np.ndarray[Any, Any]:
    """Return `source` as a NumPy array of numbers, in whatever dtype holds them best."""
    try:
        values = np.asarray(source)
        if values.dtype == object and all(isinstance(item, numbers.Real) for item in values.flat):
            values = values.astype(np.float64)
    except (ValueError, OverflowError) as error:
        raise InvalidValueError(f"{name} is not a rectangular array of numbers: {error}") from None
    if values.dtype.kind not in "biuf":
        raise InvalidTypeError(f"{name} is a {type(source).__name__} of dtype {values.dtype}, expected real numbers")
    return values


def placed(array: NDArray, ctx: Context | None, asked: ShapeLike | None = None) -> NDArray:
    """Label a new array with its context. All CPUs are the same memory.

    If the shape () was `asked` for, the array has (1,), which it keeps except under `np_shape`.
    """
    if type(asked) is tuple and not asked and is_np_shape():
        array = array._view(())
    if ctx is not None:
        array._device = label_of(parse("ctx", ctx, Context))
    return array


def is_scipy_sparse(source: object) -> bool:
    return hasattr(source, "tocoo")


def _sparse_zeros(stype: str, shape: ShapeLike, dtype: DTypeLike | None) -> NDArray:
    stype = parse("stype", stype, Literal["default", "csr", "row_sparse"])
    return from_parts(canonical.no_entries(stype, parse("shape", shape, tuple[int, ...]), parse_dtype(dtype)))


def array(source_array: object, ctx: Context | None = None, dtype: DTypeLike | None = None) -> NDArray:
    """Copy an NDArray, a NumPy array, nested lists or a number into a new array.

    The default dtype is float32, whatever a NumPy source has; only an NDArray keeps its own, and its storage type.
    A SciPy sparse matrix keeps its dtype too, and becomes csr.
    """
    if isinstance(source_array, NDArray):
        source_array = _core.as_np(source_array) if _core.is_np(source_array) else source_array  # Not a scalar.
        return placed(source_array.astype(source_array.dtype if dtype is None else dtype), ctx)
    if is_scipy_sparse(source_array):
        matrix: Any = source_array
        real_values(np.zeros(0, matrix.dtype), "source_array")
        parts = canonical.from_scipy(matrix, parse_dtype(matrix.dtype if dtype is None else dtype))
        return placed(from_parts(parts), ctx)
    values = real_values(source_array, "source_array")
    wanted = parse_dtype(dtype)
    check_fits("source_array", values, wanted)
    if _core.is_recording() and holds_recorded(source_array):
        return placed(_joined(source_array, wanted)._view(values.shape or (1,)), ctx, values.shape)
    return placed(_core.copy_of(values if values.ndim else values.reshape(1), wanted), ctx, values.shape)


def _joined(source: Any, dtype: DType) -> NDArray:
    """Return the elements of nested lists as a vector, by calls that have gradients."""
    if isinstance(source, list | tuple):
        return _concat(*(_joined(item, dtype) for item in source), dim=0) if source else empty(0, dtype=dtype)
    part = densified(array(source, dtype=dtype)).as_nd_ndarray()
    return part._view((part.size,))


def from_numpy(ndarray: np.ndarray[Any, Any], zero_copy: bool = True) -> NDArray:
    """Return an array with the values and dtype of a NumPy array.

    With `zero_copy` the two share memory, which must be C-contiguous, and each sees what the other writes.
    """
    if not isinstance(ndarray, np.ndarray):
        raise InvalidTypeError(f"ndarray is a {type(ndarray).__name__}, expected a NumPy array; nd.array takes others")
    dtype = ndarray.dtype.newbyteorder("=")
    if dtype not in DTYPES:
        raise InvalidTypeError(f"ndarray has dtype {dtype}, expected one of {', '.join(map(str, DTYPES))}")
    values = np.atleast_1d(np.asarray(ndarray))
    return placed(_core.share(values) if zero_copy else _core.copy_of(values, dtype), None, ndarray.shape)


def empty(
    shape: ShapeLike, ctx: Context | None = None, dtype: DTypeLike | None = None, stype: str | None = None
) -> NDArray:
    """Return an array whose values are not set."""
    if stype not in (None, "default"):
        return placed(_sparse_zeros(stype, shape, dtype), ctx)
    return placed(_core.empty(Spec(new_shape(parse("shape", shape, tuple[int, ...])), parse_dtype(dtype))), ctx, shape)


def zeros(
    shape: ShapeLike,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    stype: str | None = None,
    *,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Return an array of zeros."""
    if stype not in (None, "default"):
        result = _sparse_zeros(stype, shape, dtype_for(dtype, out))
        return placed(result if out is None else result.copyto(out), ctx)
    return placed(_zeros(shape, ctx, dtype_for(dtype, out), out=out), ctx, shape if out is None else None)


def ones(
    shape: ShapeLike,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    *,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Return an array of ones."""
    return placed(_ones(shape, ctx, dtype_for(dtype, out), out=out), ctx, shape if out is None else None)


def full(
    shape: ShapeLike, val: Any, ctx: Context | None = None, dtype: DTypeLike | None = None, out: NDArray | None = None
) -> NDArray:
    """Return an array filled with `val`: a number, or values that broadcast to `shape`."""
    dtype = dtype_for(dtype, out)
    if isinstance(val, int | float | np.number) and not holds_recorded(val):
        return placed(_full(shape, ctx, dtype, val, out=out), ctx, shape if out is None else None)
    result = empty(shape, ctx, dtype)
    result[...] = val
    return result if out is None else _cast(result, dtype, out=out)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool | None = None,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
) -> NDArray:
    """Count from `start` up to but not including `stop`, or from 0 to `start`, giving each value `repeat` times."""
    # As in MXNet, `infer_range` has no effect on arrays.
    return placed(_arange(start, stop, step, repeat, False, ctx, dtype_for(dtype, None)), ctx)


def linspace(
    start: float,
    stop: float,
    num: int,
    endpoint: bool = True,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
) -> NDArray:
    """Return `num` evenly spaced values from `start` to `stop`, which is left out unless `endpoint`."""
    return placed(_linspace(start, stop, num, endpoint, ctx, dtype_for(dtype, None)), ctx)


def eye(
    N: int,
    M: int = 0,
    k: int = 0,
    ctx: Context | None = None,
    dtype: DTypeLike | None = None,
    *,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Return an `N` by `M` matrix, square if `M` is 0, with ones on the diagonal `k` places above the main one."""
    return placed(_eye(N, M, k, ctx, dtype_for(dtype, out), out=out), ctx)
