"""Which calls of np's functions are calls of operators. NumPy serves the others, and raises its own errors.

A row takes the function's arguments, and returns what serves all calls of that kind, or None. The core asks once for
each kind, so a row may look at ranks, dtypes, axes and names, and at whether strides are absent or zero. It may compare
extents with each other, and ask whether one, or a size, is over a power of two. What it returns must keep no extent,
and a row must not look at the value of an operand. It is not asked while `errstate` wants reports, or about arguments
other than np arrays and plain Python values.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from mxlite import _core
from mxlite._core import ndarray
from mxlite._runtime import calls
from mxlite.np import _contractions
from mxlite.np._carrying import LONGEST_RUN

Function: TypeAlias = Callable[..., Any]

# Up to about this many elements NumPy's product or gather is done before ours has begun.
_LARGE = 4096
# Below about this many elements NumPy's one call is as quick as our operators.
_SMALL = 512
_LEAST_VARIANCE = 1e-30
# `explain` and the tape do not see it.
_full_like = _core.np.new_delegate("full_like", numpy.full_like, False, True, _core.np.Access.READ, -1, False)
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

    function = _core.np.new_spelling(decide, general, least_size, False)
    vars(function).update({"__wrapped__": general} | vars(general), __doc__=general.__doc__)
    return function


def _row(name: str, least_size: int = 1) -> Callable[[Function], Function]:
    return lambda row: _rows.setdefault(name, (row, least_size))[0]


def _are_floats(*arrays: Any) -> bool:
    """Tell whether they have elements and axes, and one of the dtypes in which nd computes as NumPy does."""
    is_each = all(isinstance(each, ndarray) and each.ndim and each.size for each in arrays)
    return is_each and {each.dtype.char for each in arrays} in ({"f"}, {"d"})


def _are_dense_floats(*arrays: Any) -> bool:
    return _are_floats(*arrays) and not any(each._spec.strides for each in arrays)


def _axis(axis: Any, rank: int) -> int:
    if type(axis) is not int:
        raise TypeError("only NumPy knows what such an axis means")
    return normalize_axis_index(axis, rank)


def _reduction(name: str, a: Any, axis: Any = None, *, keepdims: bool = False) -> _OnFirst | None:
    if not _are_floats(a) or axis == ():
        return None
    # NumPy's sums drift along most axes of a long view. A copy of a broadcast one might not fit.
    if (strides := a._spec.strides) and (name in ("max", "min") or a.size <= LONGEST_RUN or 0 in strides):
        return None
    named = range(a.ndim) if axis is None else axis if isinstance(axis, tuple) else [axis]
    axes, reduce = normalize_axis_tuple([_axis(each, a.ndim) for each in named], a.ndim), getattr(calls, name)
    if len(axes) == a.ndim and not keepdims:
        return _OnFirst(reduce, gives_scalar=True)
    return _OnFirst(reduce, (axes[0] if len(axes) == 1 else axes, bool(keepdims)))


for _name in ("sum", "mean", "max", "min"):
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
        variance = calls.mean(calls.square(a - centre), *mean.attributes)
        variance = variance * (count / freedom) if ddof else variance
        result = calls.sqrt(variance) if is_root else variance
        if not mean.gives_scalar:
            return result
        # One value is cheap to look at. If the squares were out of range, the delegate carries them in a wider dtype.
        return result._view(()) if _LEAST_VARIANCE < variance.item() < math.inf else NotImplemented

    return serve


_row("var", _SMALL)(functools.partial(_spread, False))
_row("std", _SMALL)(functools.partial(_spread, True))


@_row("cumsum", _SMALL)
def _cumsum(a: Any, axis: Any = None) -> _OnFirst | None:
    if not isinstance(a, ndarray) or a._spec.strides or a.dtype.name not in ("float32", "float64", "int64"):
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
    if ord is not None or axis is not None or keepdims or not _are_dense_floats(x) or x.dtype.char != "f":
        return None
    return _OnFirst(calls.norm, gives_scalar=True)


@_row("concatenate")
def _concatenate(arrays: Any, /, axis: Any = 0) -> Function | None:
    if isinstance(arrays, ndarray) or not _are_dense_floats(*arrays):
        return None
    dim = _axis(axis, arrays[0].ndim)
    fit = len({(each.ndim, each.shape[:dim], each.shape[dim + 1 :]) for each in arrays}) == 1
    return (lambda arrays, axis=0, **_: calls.Concat(*arrays, dim=dim)) if fit else None


@_row("stack")
def _stack(arrays: Any, axis: Any = 0) -> Function | None:
    if isinstance(arrays, ndarray) or not _are_dense_floats(*arrays) or len({each.shape for each in arrays}) > 1:
        return None
    place = _axis(axis, arrays[0].ndim + 1)
    return lambda arrays, axis=0, **_: calls.stack(*arrays, axis=place)


@_row("where")
def _where(condition: Any, x: Any, y: Any, /) -> Function | None:
    arrays = [each for each in (x, y) if type(each) not in (int, float)]
    is_mask = isinstance(condition, ndarray) and condition.dtype.kind == "b"
    if not is_mask or not _are_dense_floats(*arrays) or any(each.shape != condition.shape for each in arrays):
        return None
    if len(arrays) == 2:
        return calls.where
    if arrays[0] is x:
        return lambda condition, x, y: calls.where(condition, x, _full_like(x, y))
    return lambda condition, x, y: calls.where(condition, _full_like(y, x), y)


def _clipped(
    a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, min: Any = None, max: Any = None, **_: None
) -> Any:
    low = a_min if a_min is not None else min if min is not None else -math.inf
    high = a_max if a_max is not None else max if max is not None else math.inf
    return calls.clip(a, low, high) if low <= high else NotImplemented


@_row("clip")
def _clip(
    a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None
) -> Function | None:
    are_numbers = {type(each) for each in (a_min, a_max, min, max)} <= {int, float, type(None)}
    is_one_pair = are_numbers and (None, None) in ((a_min, a_max), (min, max))
    return _clipped if out is None and is_one_pair and _are_dense_floats(a) else None


@_row("astype")
def _astype(x: Any, dtype: Any, /) -> _OnFirst | None:
    if not _are_floats(x) or (wanted := numpy.dtype(dtype)).char not in "efd" or not wanted.isnative:
        return None
    return _OnFirst(calls.Cast, (wanted.name,))


@_row("ndarray.copy")
def _copy(a: Any, /) -> _OnFirst:
    return _OnFirst(calls._copy)


def _rounded_up(count: int) -> int:
    """Return the power of two that stands for `count` in all calls of a kind."""
    return count and 1 << (count - 1).bit_length()


def _gathers(a: Any, indices: Any, axis: int) -> bool:
    are_indices = isinstance(indices, ndarray) and indices.ndim > 0 and indices.dtype in ("int32", "int64")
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
