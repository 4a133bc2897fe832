"""Which calls of np's functions are calls of operators. NumPy serves the others, and raises its own errors.

A row takes the function's arguments, and returns what serves all calls of that kind, or None. The core asks once for
each kind, so a row may look at ranks, dtypes, axes and names, at whether weights are small, and at whether strides are
absent or zero. It may compare extents with each other, and ask whether one, or a size, is over a power of two. What it
returns must keep no extent, and a row must not look at the value of an operand. It is not asked while `errstate` wants
reports, or about arguments other than np arrays, scalars and plain Python values.
"""

import functools
import math
import operator
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from mxlite import _core
from mxlite._core import ndarray
from mxlite._ops.pointwise.elementwise import Select
from mxlite._ops.pointwise.numpy_only import ROWS
from mxlite._runtime import DTYPES, calls, function, small
from mxlite.np import _contractions
from mxlite.np._spellings import spellings

Function: TypeAlias = Callable[..., Any]

# Up to about this many elements NumPy's product or gather is done before ours has begun.
_LARGE = 4096
# Below about this many elements NumPy's one call is as quick as our operators.
_SMALL = 512
# Likewise for the operands of an outer product.
_SHORT = 64
# From about this many elements on a call may wait for others.
_WAITING = 2048
_LEAST_VARIANCE = 1e-30
# The dtypes that each reduction keeps, in NumPy as in nd.
_REDUCED = {"mean": ("float32", "float64"), "sum": ("float32", "float64", "int64")}
_REDUCED |= dict.fromkeys(("max", "min"), (*_REDUCED["sum"], "int32"))
_INQUIRIES = ["ndim", "shape", "size", "result_type", "iscomplexobj", "isrealobj"]
_INQUIRIES += ["empty_like", "zeros_like", "ones_like", "full_like"]
_select = function(Select)
# `explain` and the tape do not see it.
_arange = _core.np.new_delegate("arange", numpy.arange, False, True, _core.np.Access.READ, -1, False)
_rows: dict[str, tuple[Function, int]] = {}


class _OnFirst(NamedTuple):
    """A row's answer that the core runs without Python: `operator(first_argument, *attributes)`."""

    operator: Function
    attributes: tuple[Any, ...] = ()
    gives_scalar: bool = False  # For one, nd gives a vector of one element.


def spelled(name: str, general: Any) -> Any:
    """Return np's function `name`: its row, if it has one, and `general` for the calls that this declines."""
    if (key := name if name in _rows else name.removeprefix("ndarray.")) not in _rows:
        return general
    row, least_size = _rows[key]

    def decide(*args: Any, **options: Any) -> Any:
        given = {name: value for name, value in options.items() if value is not None or name not in ("out", "dtype")}
        try:
            return row(*args, **given)
        except (TypeError, ValueError, IndexError):  # Arguments that the row does not take, or that are wrong.
            return None

    spelling = _core.np.new_spelling(decide, general, least_size, False)
    vars(spelling).update({"__wrapped__": general} | vars(general), __doc__=general.__doc__, _general=general)
    return spelling


def _row(name: str, least_size: int = 1) -> Callable[[Function], Function]:
    return lambda row: _rows.setdefault(name, (row, least_size))[0]


def _are_arrays(*values: Any) -> bool:
    """Tell whether they have elements and axes, and dtypes that nd has too."""
    return all(isinstance(each, ndarray) and each.ndim and each.size and each.dtype in DTYPES for each in values)


def _are_floats(*arrays: Any) -> bool:
    """Tell whether they also share one of the dtypes in which nd computes as NumPy does."""
    return _are_arrays(*arrays) and {each.dtype.char for each in arrays} in ({"f"}, {"d"})


def _is_number(value: Any) -> bool:
    """Tell whether it is Python's, and so takes the dtype of the array that it meets."""
    return type(value) in (int, float)


def _are_operands(*values: Any) -> bool:
    """Tell whether they are numbers, scalars or arrays that broadcast to a shape with elements and axes."""
    typed = [each for each in values if type(each) not in (int, float, bool)]
    if not all(isinstance(each, ndarray | numpy.generic) and each.dtype in DTYPES for each in typed):
        return False
    shape = numpy.broadcast_shapes(*(each.shape for each in typed))
    return bool(shape) and 0 not in shape


def _as_array(value: Any) -> Any:
    """Return an array for a scalar too, with its place on the tape."""
    return _core.as_np(_core.np.as_scalar(numpy.bool_(value) if type(value) is bool else value))


def _in_dtype(array: Any, dtype: Any) -> Any:
    return array if array.dtype == dtype else calls.Cast(array, dtype.type)


def _are_dense_floats(*arrays: Any) -> bool:
    return _are_floats(*arrays) and not any(each._spec.strides for each in arrays)


def _axis(axis: Any, rank: int) -> int:
    if type(axis) is not int:
        raise TypeError("only NumPy knows what such an axis means")
    return normalize_axis_index(axis, rank)


def _reduction(name: str, a: Any, axis: Any = None, *, keepdims: bool = False) -> _OnFirst | None:
    if not _are_arrays(a) or a.dtype.name not in _REDUCED[name] or axis == () or type(keepdims) not in (bool, int):
        return None
    if 0 in (a._spec.strides or ()):  # A copy of a broadcast view might not fit.
        return None
    named = range(a.ndim) if axis is None else axis if isinstance(axis, tuple) else [axis]
    axes, reduce = normalize_axis_tuple([_axis(each, a.ndim) for each in named], a.ndim), getattr(calls, name)
    if len(axes) == a.ndim and not keepdims:
        return _OnFirst(reduce, gives_scalar=True)
    return _OnFirst(reduce, (axes[0] if len(axes) == 1 else axes, bool(keepdims)))


for _name in _REDUCED:
    _row(_name)(functools.partial(_reduction, _name))


def _spread(is_root: bool, a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Function | None:
    """Spell `var` or `std` in calls that can fuse with those around them."""
    if (mean := _reduction("mean", a, axis, keepdims=keepdims)) is None or type(ddof) not in (int, float):
        return None
    axes = mean.attributes[0] if mean.attributes else None

    def serve(a: Any, *_: Any, ddof: float = 0, **__: Any) -> Any:
        if is_root and _core.is_recording():  # The root has no slope at 0, where the delegate's rule gives 0.
            return NotImplemented
        centre = calls.mean(a, axes, True)
        if not (freedom := (count := a.size // centre.size) - ddof) > 0:
            return NotImplemented
        # A root can be in range where its square is not.
        is_widened, centred = is_root and a.dtype == "float32" and not mean.gives_scalar, a - centre
        variance = calls.mean(calls.square(calls.Cast(centred, "float64") if is_widened else centred), *mean.attributes)
        variance = variance * (count / freedom) if ddof else variance
        result = calls.sqrt(variance) if is_root else variance
        if not mean.gives_scalar:
            return calls.Cast(result, "float32") if is_widened else result
        # One value is cheap to look at. If the squares were out of range, the delegate carries them in a wider dtype.
        return result._view(()) if _LEAST_VARIANCE < variance.item() < math.inf else NotImplemented

    return serve


_row("var", _SMALL)(functools.partial(_spread, False))
_row("std", _SMALL)(functools.partial(_spread, True))


@_row("cumsum", _SMALL)
def _cumsum(a: Any, axis: Any = None) -> _OnFirst | None:
    if not _are_arrays(a) or 0 in (a._spec.strides or ()) or a.dtype.name not in _REDUCED["sum"]:
        return None
    return _OnFirst(calls.cumsum, () if axis is None else (_axis(axis, a.ndim),))


def _repeated(a: Any, repeats: int, axis: int) -> Any:
    return calls.repeat(a, repeats, axis) if a.size * repeats <= _core.physical_memory else NotImplemented


@_row("repeat", _SMALL)
def _repeat(a: Any, repeats: Any, axis: Any) -> Function | None:
    if not _are_floats(a) or type(repeats) is not int or repeats < 1:
        return None
    _axis(axis, a.ndim)
    return _repeated


@_row("linalg.norm")
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> _OnFirst | None:
    if ord is not None or not _are_dense_floats(x) or x.dtype.char != "f":
        return None
    if axis is None or x.ndim == 1:
        return _OnFirst(calls.norm, gives_scalar=True) if axis is None and not keepdims else None
    return _OnFirst(calls.norm, (2, _axis(axis, x.ndim), None, bool(keepdims)))


def _joined(join: Function, arrays: Any, **attributes: int) -> Function:
    """Return what joins arrays like these, in the dtype to which they promote."""
    if len(dtypes := {each.dtype for each in arrays}) == 1:
        return lambda arrays, *_, **__: join(*arrays, **attributes)
    if (dtype := numpy.result_type(*dtypes)) not in DTYPES:
        raise TypeError(f"nd lacks {dtype}")
    return lambda arrays, *_, **__: join(*(_in_dtype(each, dtype) for each in arrays), **attributes)


@_row("concatenate")
def _concatenate(arrays: Any, /, axis: Any = 0) -> Function | None:
    if isinstance(arrays, ndarray) or not _are_arrays(*arrays):
        return None
    dim = _axis(axis, arrays[0].ndim)
    fit = len({(each.ndim, each.shape[:dim], each.shape[dim + 1 :]) for each in arrays}) == 1
    return _joined(calls.Concat, arrays, dim=dim) if fit else None


@_row("stack")
def _stack(arrays: Any, axis: Any = 0) -> Function | None:
    if isinstance(arrays, ndarray) or not _are_arrays(*arrays) or len({each.shape for each in arrays}) > 1:
        return None
    return _joined(calls.stack, arrays, axis=_axis(axis, arrays[0].ndim + 1))


@_row("hstack")
def _hstack(arrays: Any, /) -> Function | None:
    return _concatenate(arrays, min(arrays[0].ndim - 1, 1)) if _are_arrays(*arrays) else None


@_row("vstack")
def _vstack(arrays: Any, /) -> Function | None:
    return (_stack if arrays[0].ndim == 1 else _concatenate)(arrays) if _are_arrays(*arrays) else None


@_row("where")
def _where(condition: Any, x: Any, y: Any, /) -> Function | None:
    if not isinstance(condition, ndarray) or not _are_operands(condition, x, y):
        return None
    if numpy.result_type(*(getattr(each, "dtype", each) for each in (x, y))) not in DTYPES:
        return None
    if condition.dtype.kind != "b":
        return _where_converted
    if isinstance(x, ndarray) and isinstance(y, ndarray):
        return _select
    if isinstance(x, ndarray) and _is_number(y):
        return lambda condition, x, y: _select(condition, x, None, 0, y)
    if _is_number(x) and isinstance(y, ndarray):
        return lambda condition, x, y: _select(condition, None, y, x)
    return _where_converted


def _where_converted(condition: Any, x: Any, y: Any) -> Any:
    mask = condition if condition.dtype.kind == "b" else calls.Cast(condition.detach(), "bool")
    x_array, x_number = (None, x) if _is_number(x) else (_as_array(x), 0)
    y_array, y_number = (None, y) if _is_number(y) else (_as_array(y), 0)
    return _select(mask, x_array, y_array, x_number, y_number)


def _triangle(keeps: Function, m: Any, k: Any = 0) -> Function | None:
    if not _are_arrays(m) or m.ndim < 2 or m.dtype.kind == "b" or type(k) is not int:
        return None

    def serve(m: Any, k: int = 0) -> Any:
        rows, columns = m.shape[-2:]
        k = min(max(k, -rows), columns)
        return _select(keeps(_arange(columns), _arange(k, k + rows)[:, None]), m)

    return serve


_row("triu")(functools.partial(_triangle, operator.ge))
_row("tril")(functools.partial(_triangle, operator.le))


def _clipped(
    a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, min: Any = None, max: Any = None, **_: None
) -> Any:
    low = a_min if a_min is not None else min if min is not None else -math.inf
    high = a_max if a_max is not None else max if max is not None else math.inf
    return calls.clip(a, low, high) if low <= high else NotImplemented


def _clipped_in(dtype: Any, /, a: Any, a_min: Any = None, a_max: Any = None, *_: None, **named: Any) -> Any:
    """Serve any bounds, one after the other."""
    bounds = named.get("min") if a_min is None else a_min, named.get("max") if a_max is None else a_max
    if _core.is_recording() or any(_is_number(each) and not _holds(dtype, each) for each in bounds):
        return NotImplemented  # An element that equals a bound keeps all of its gradient, by the delegate's rule.
    a = _in_dtype(a, dtype)
    forms = (calls._maximum_scalar, calls.broadcast_maximum), (calls._minimum_scalar, calls.broadcast_minimum)
    for bound, (with_number, with_array) in zip(bounds, forms, strict=True):
        if _is_number(bound):
            a = with_number(a, bound)
        elif bound is not None:
            a = with_array(a, _in_dtype(_as_array(bound), dtype))
    return a


def _holds(dtype: Any, number: Any) -> bool:
    return dtype.kind == "f" or bool(numpy.iinfo(dtype).min <= number <= numpy.iinfo(dtype).max)


@_row("clip")
def _clip(
    a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None
) -> Function | None:
    pairs = [[each for each in pair if each is not None] for pair in ((a_min, a_max), (min, max))]
    if out is not None or all(pairs) or not _are_arrays(a) or not _are_operands(a, *(bounds := pairs[0] or pairs[1])):
        return None
    dtype = numpy.result_type(a.dtype, *(getattr(each, "dtype", each) for each in bounds))
    if dtype == a.dtype and all(map(_is_number, bounds)) and (dtype.kind == "f" or dtype == numpy.int64):
        return _clipped
    is_served = bounds and a.size > _SMALL and dtype.name in ("float32", "float64", "int32", "int64")
    return functools.partial(_clipped_in, dtype) if is_served else None


@_row("astype")
def _astype(x: Any, dtype: Any, /) -> _OnFirst | None:
    if not _are_arrays(x) or (wanted := numpy.dtype(dtype)) not in DTYPES or not wanted.isnative:
        return None
    return _OnFirst(calls.Cast, (wanted.name,))


@_row("outer", _SHORT)
def _outer(a: Any, b: Any, /) -> Function | None:
    if not _are_arrays(a, b):
        return None
    if a.ndim == b.ndim == 1:
        return lambda a, b, **_: a[:, None] * b
    return lambda a, b, **_: a.reshape(-1, 1) * b.reshape(-1)


def _of_all_pairs(ufunc: numpy.ufunc, a: Any, b: Any, /) -> Function | None:
    if not _are_arrays(a, b):
        return None
    apply, key = spellings(ufunc)[0], (..., *[None] * b.ndim)
    ufunc.resolve_dtypes((a.dtype, b.dtype, None))  # For errors.
    return lambda a, b, **_: apply(a[key], b)


for _ufunc in ROWS:
    if _ufunc.nin == 2:
        _row(f"{_ufunc.__name__}.outer", _SHORT)(functools.partial(_of_all_pairs, _ufunc))


# A delegate would make the same views, but only once the array had its values. Small arrays seldom wait.
def _permuted(permute: Function, a: Any, /, *args: Any, **options: Any) -> _OnFirst | None:
    if not isinstance(a, ndarray):
        return None
    return _OnFirst(ndarray.transpose, (permute(numpy.empty(range(a.ndim)), *args, **options).shape,))


for _name in ("matrix_transpose", "moveaxis", "permute_dims", "swapaxes", "transpose"):
    _row(_name, _WAITING)(functools.partial(_permuted, getattr(numpy, _name)))


@_row("reshape", _WAITING)
def _reshape(a: Any, shape: Any, /) -> Function | None:
    return ndarray.reshape if isinstance(a, ndarray) and not a._spec.strides else None


@_row("ravel", _WAITING)
def _ravel(a: Any, /) -> _OnFirst | None:
    return _OnFirst(ndarray.ravel) if isinstance(a, ndarray) and not a._spec.strides else None


@_row("expand_dims")
def _expand_dims(a: Any, /, axis: Any) -> _OnFirst | None:
    if not isinstance(a, ndarray):
        return None
    return _OnFirst(ndarray.__getitem__, ((*[slice(None)] * _axis(axis, a.ndim + 1), None),))


@_row("squeeze", _WAITING)
def _squeeze(a: Any, /, axis: Any) -> _OnFirst | None:
    if not isinstance(a, ndarray) or a.shape[place := _axis(axis, a.ndim)] != 1:
        return None
    return _OnFirst(ndarray.__getitem__, ((*[slice(None)] * place, 0),))


@_row("split", _WAITING)
def _split(a: Any, count: Any, /, axis: Any = 0) -> Function | None:
    if not isinstance(a, ndarray) or type(count) is not int or count < 1:
        return None
    whole = (slice(None),) * (place := _axis(axis, a.ndim))

    def serve(a: Any, count: int, *_: Any, **__: Any) -> Any:
        step, rest = divmod(a.shape[place], count)
        if rest or not step:
            return NotImplemented
        return [ndarray.__getitem__(a, (*whole, slice(at, at + step))) for at in range(0, step * count, step)]

    return serve


def _is_small(value: Any) -> bool:
    return isinstance(value, ndarray) and value.layout in small.NAMES


def _outline(value: Any) -> Any:
    """Return for small weights an array of their shape and dtype that takes no room."""
    return numpy.broadcast_to(numpy.float32(0), value.shape) if _is_small(value) else value


def _inquiry(name: str, /, *args: Any, **options: Any) -> Function | None:
    """Serve a function that reads no value of its first argument, or for `result_type` of any."""
    count = len(args) if name == "result_type" else 1
    # An array to fill with may need a gradient.
    fills_with_array = any(isinstance(each, ndarray) for each in (*args[count:], *options.values()))
    if fills_with_array or not any(map(_is_small, args[:count])):
        return None
    ask = _core.np.new_delegate(name, getattr(numpy, name), False, True, _core.np.Access.READ, -1, False)
    return lambda *args, **options: ask(*map(_outline, args[:count]), *args[count:], **options)


# Only small weights count as this large. A delegate would decode them for nothing.
for _name in _INQUIRIES:
    _row(_name, sys.maxsize)(functools.partial(_inquiry, _name))


@_row("ndarray.copy")
def _copy(a: Any, /) -> _OnFirst:
    return _OnFirst(ndarray.__copy__ if _is_small(a) else calls._copy)


def _rounded_up(count: int) -> int:
    """Return the power of two that stands for `count` in all calls of a kind."""
    return count and 1 << (count - 1).bit_length()


def _gathers(a: Any, indices: Any, axis: int) -> bool:
    are_indices = isinstance(indices, ndarray) and indices.ndim > 0 and indices.dtype in ("int32", "int64")
    if are_indices and _is_small(a):
        return bool(indices.size and a.size)
    is_table = are_indices and _are_dense_floats(a) and math.prod(map(_rounded_up, a.shape[axis + 1 :])) >= 16
    return is_table and _rounded_up(indices.size) * _rounded_up(a.size) >= _LARGE * _rounded_up(a.shape[axis])


@_row("take", _LARGE)
def _take(a: Any, indices: Any, axis: Any) -> Function | None:
    if not isinstance(a, ndarray) or not _gathers(a, indices, place := _axis(axis, a.ndim)):
        return None
    return lambda a, indices, axis, **_: calls.take(a, indices, place, "raise")


@_row("getitem", _LARGE)
def _getitem(a: Any, key: Any) -> Function | None:
    return (lambda a, key: calls.take(a, key, 0, "raise")) if _gathers(a, key, 0) else None


def _product(notation: Function, a: Any, b: Any, /, *args: Any, **options: Any) -> Function | None:
    multiply = _contractions.as_matmul(notation(a, b, *args, **options), a, b) if _are_floats(a, b) else None
    return multiply and (lambda a, b, *_, **__: multiply(a, b))


for _name, _notation in _contractions.OF_TWO.items():
    _row(_name, _LARGE)(functools.partial(_product, _notation))


@_row("einsum", _LARGE)
def _einsum(subscripts: Any, a: Any, b: Any, /, *, optimize: Any = False) -> Function | None:
    multiply = _product(_contractions.einsum, a, b, subscripts=subscripts) if isinstance(subscripts, str) else None
    if multiply:
        numpy.einsum(subscripts, *(numpy.zeros((1,) * each.ndim) for each in (a, b)), optimize=optimize)  # For errors.
    return multiply and (lambda subscripts, a, b, **_: multiply(a, b))
