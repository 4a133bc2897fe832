"""The functions of `nd` that choose an operator, or work out its attributes."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.checks import check_axes, check_axis
from mxlite._runtime.attributes import parse
from mxlite.errors import InvalidTypeError, InvalidValueError
from mxlite.nd._operators import entry_point

_NUMBERS = (int, float, np.integer, np.floating, np.bool_)

_concat, _transpose = entry_point("Concat"), entry_point("transpose")
_histogram, _onehot_encode, _split_v2 = map(entry_point, ["_histogram", "_onehot_encode", "_split_v2"])
_not_equal, _equal_scalar, _lesser_scalar = map(entry_point, ["_not_equal", "_equal_scalar", "_lesser_scalar"])


def _binary(
    name: str, on_numbers: Callable[[Any, Any], Any], stem: str | None = None, reflected: str | None = None
) -> Callable[[Any, Any], Any]:
    """Make a function of two arrays or numbers. `stem` is in its operators' names, `reflected` for a number first."""
    stem = stem or name
    on_arrays = entry_point(f"broadcast_{stem}")
    number_last, number_first = entry_point(f"_{stem}_scalar"), entry_point(f"_{reflected or stem}_scalar")

    def apply(lhs: NDArray | float, rhs: NDArray | float) -> Any:
        if isinstance(lhs, NDArray):
            if isinstance(rhs, NDArray):
                return on_arrays(lhs, rhs)
            if isinstance(rhs, _NUMBERS):
                return number_last(lhs, rhs)
        elif isinstance(lhs, _NUMBERS):
            if isinstance(rhs, NDArray):
                return number_first(rhs, lhs)
            if isinstance(rhs, _NUMBERS):
                return on_numbers(lhs, rhs)
        kinds = f"a {type(lhs).__name__} and a {type(rhs).__name__}"
        raise InvalidTypeError(f"{name}: the operands are {kinds}, expected NDArrays or numbers")

    apply.__name__ = apply.__qualname__ = name
    apply.__doc__ = f"{on_arrays.__doc__}\n\nEither may be a number, which takes the array's dtype. Two give a number."
    return apply


add = _binary("add", operator.add, "plus")
subtract = _binary("subtract", operator.sub, "minus", "rminus")
multiply = _binary("multiply", operator.mul, "mul")
divide = true_divide = _binary("divide", operator.truediv, "div", "rdiv")
modulo = _binary("modulo", operator.mod, "mod", "rmod")
power = _binary("power", operator.pow, reflected="rpower")
maximum = _binary("maximum", max)
minimum = _binary("minimum", min)
equal = _binary("equal", lambda a, b: int(a == b))
not_equal = _binary("not_equal", lambda a, b: int(a != b))
greater = _binary("greater", lambda a, b: int(a > b), reflected="lesser")
greater_equal = _binary("greater_equal", lambda a, b: int(a >= b), reflected="lesser_equal")
lesser = _binary("lesser", lambda a, b: int(a < b), reflected="greater")
lesser_equal = _binary("lesser_equal", lambda a, b: int(a <= b), reflected="greater_equal")
logical_and = _binary("logical_and", lambda a, b: int(bool(a and b)))
logical_or = _binary("logical_or", lambda a, b: int(bool(a or b)))
logical_xor = _binary("logical_xor", lambda a, b: int(bool(a) != bool(b)))


def _check_array(function: str, name: str, value: object) -> None:
    if not isinstance(value, NDArray):
        raise InvalidTypeError(f"{function}: {name} is a {type(value).__name__}, expected an NDArray")


def concatenate(arrays: Sequence[NDArray], axis: int = 0, always_copy: bool = True) -> NDArray:
    """Join a list of arrays along `axis`. Without `always_copy`, a lone array is returned as it is."""
    if not isinstance(arrays, list | tuple):
        raise InvalidTypeError(f"concatenate: arrays is a {type(arrays).__name__}, expected a list of NDArrays")
    if len(arrays) == 1 and not always_copy:
        return arrays[0]
    return _concat(*arrays, dim=axis)


def moveaxis(tensor: NDArray, source: int | Sequence[int], destination: int | Sequence[int]) -> NDArray:
    """Copy `tensor` with the axes `source` moved to the places `destination`. The others keep their order."""
    _check_array("moveaxis", "tensor", tensor)
    moved = check_axes(parse("source", source, tuple[int, ...]), tensor.ndim, "source")
    places = check_axes(parse("destination", destination, tuple[int, ...]), tensor.ndim, "destination")
    if len(moved) != len(places):
        raise InvalidValueError(f"moveaxis: destination is {destination}, expected a place for each of source {source}")
    order = [axis for axis in range(tensor.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return _transpose(tensor, order)


def split_v2(ary: NDArray, indices_or_sections: int | Sequence[int], axis: int = 0, squeeze_axis: bool = False) -> Any:
    """Copy `ary` into a number of equal parts along `axis`, or into the parts between a tuple of indices."""
    _check_array("split_v2", "ary", ary)
    if not isinstance(indices_or_sections, int | np.integer):
        return _split_v2(ary, (0, *parse("indices", indices_or_sections, tuple[int, ...])), axis, squeeze_axis)
    sections, extent = int(indices_or_sections), ary.shape[check_axis(parse("axis", axis, int), ary.ndim)]
    if sections < 1 or extent % sections:
        raise InvalidValueError(
            f"split_v2: axis {axis} of shape {ary.shape} does not divide into {sections} equal parts"
        )
    return _split_v2(ary, (), axis, squeeze_axis, sections)


def histogram(a: NDArray, bins: int | NDArray = 10, range: tuple[float, float] | None = None) -> Any:
    """Count the elements between the edges `bins`, or in so many equal bins of `range`. Return counts and edges.

    Without a `range` the bins span the data, and then, as in MXNet, both results are float32.
    """
    _check_array("histogram", "a", a)
    if isinstance(bins, NDArray):
        return _histogram(a, bins)
    if range is not None:
        return _histogram(a, bin_cnt=bins, range=range)
    extremes = (float(a.min()), float(a.max())) if a.size else (0, 1)
    parts: Any = _histogram(a.astype("float64"), bin_cnt=bins, range=extremes)
    return tuple(part.astype("float32") for part in parts)


def onehot_encode(indices: NDArray, out: NDArray) -> NDArray:
    """Fill each row of `out` with zeros and a 1 at its entry of `indices`, and return `out`."""
    return _onehot_encode(indices, out, out=out)


def reset_arrays(*arrays: NDArray, num_arrays: int | None = None) -> None:
    """Fill each array with zeros."""
    if num_arrays not in (None, len(arrays)):
        raise InvalidValueError(f"reset_arrays: num_arrays is {num_arrays!r}, but {len(arrays)} arrays are given")
    for place, array in enumerate(arrays):
        _check_array("reset_arrays", f"array {place}", array)
    for array in arrays:
        array[:] = 0


def isnan(data: NDArray) -> NDArray:
    """Return 1 where `data` is NaN and 0 elsewhere, in its dtype."""
    _check_array("isnan", "data", data)
    return _not_equal(data, data)


def isinf(data: NDArray) -> NDArray:
    """Return 1 where `data` is infinite and 0 elsewhere, in its dtype."""
    _check_array("isinf", "data", data)
    return _equal_scalar(data.abs(), math.inf) if np.issubdtype(data.dtype, np.floating) else data.zeros_like()


def isfinite(data: NDArray) -> NDArray:
    """Return 1 where `data` is neither infinite nor NaN and 0 elsewhere, in its dtype."""
    _check_array("isfinite", "data", data)
    return _lesser_scalar(data.abs(), math.inf) if np.issubdtype(data.dtype, np.floating) else data.ones_like()
