"""The gradients of the functions that only move elements."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy

from mxlite._core import NDArray
from mxlite._runtime import calls
from mxlite.autograd._tape import holds_recorded
from mxlite.np._creation import asarray
from mxlite.np._namespace import FUNCTIONS
from mxlite.np._recording import Function, Served, arrays_in, gradient


def scattered(numbers: Any, size: int, grad: Any) -> Any:
    """Return a vector of `size` in which each element of `grad` is added at the place that `numbers` gives it."""
    return calls._backward_take(grad._view((grad.size,)), asarray(numbers)._view((grad.size,)), extent=size)


def _part(first: int, last: int, shape: Sequence[int], whole: Any) -> Any:
    return whole[first:last]._view(shape)


def _follow(call: Served, data: Any, move: Function) -> None:
    """Number the elements of `data`, which may be nested lists, and see where `move` puts the numbers."""
    pairs: list[tuple[Any, Function]] = []
    count = 1  # Number 0 is a zero that the function fills in.

    def numbered(part: Any) -> Any:
        nonlocal count
        if isinstance(part, list | tuple):
            return type(part)(map(numbered, part))
        source = asarray(part)
        first, count = count, count + source.size
        pairs.append((source, functools.partial(_part, first, count, source.shape)))
        # They lie in memory as the values do, for the orders "K" and "A".
        numbers = FUNCTIONS["empty_like"](source.detach(), numpy.int64)
        numbers[...] = numpy.arange(first, count).reshape(source.shape)
        return numbers

    for out, numbers in zip(arrays_in(call.out), arrays_in(move(numbered(data))), strict=True):
        call.pull(*pairs, out=out, first=functools.partial(scattered, numbers, count))


@gradient(
    """array array_split ascontiguousarray asfortranarray block broadcast_to column_stack concatenate copy delete diag
    diagflat diagonal dsplit dstack flatten flip fliplr flipud getitem hsplit hstack repeat resize roll rot90 split
    stack take take_along_axis tile tril triu unstack vsplit vstack linalg.diagonal"""
)
def _moved(call: Served, data: Any, *args: Any, **options: Any) -> Any:
    if any(holds_recorded(each) and each.dtype.kind == "f" for each in args if isinstance(each, NDArray)):
        return NotImplemented
    # A narrow dtype would round the numbers.
    args = tuple(None if isinstance(each, type | numpy.dtype) else each for each in args)
    options = {name: value for name, value in options.items() if name not in ("dtype", "casting")}
    return _follow(call, data, lambda numbers: call.again(numbers, *args, **options))


@gradient("append")
def _appended(call: Served, a: Any, values: Any, axis: int | None = None) -> None:
    _follow(call, (a, values), lambda numbers: call.again(*numbers, axis))


@gradient("pad")
def _padded(call: Served, array: Any, pad_width: Any, mode: Any = "constant") -> Any:
    only_moves = mode in ("constant", "edge", "reflect", "symmetric", "wrap")
    return _moved(call, array, pad_width, mode) if only_moves else NotImplemented


@gradient("sort")
def _sorted(call: Served, a: Any, axis: int | None = -1, **options: Any) -> None:
    order = FUNCTIONS["argsort"](a := asarray(a), axis, **options)
    _follow(call, a, lambda numbers: FUNCTIONS["take_along_axis"](numbers, order, axis))


def _reshaping(a: Any) -> tuple[Any, Function]:
    shape = (a := asarray(a)).shape
    return a, lambda grad: grad._view(shape)


@gradient("reshape ravel squeeze expand_dims")
def _reshaped(call: Served, a: Any, *args: Any, **options: Any) -> Any:
    if any(isinstance(each, str) and each != "C" for each in (*args, *options.values())):
        return _moved(call, a, *args, **options)
    return call.pull(_reshaping(a))


@gradient("atleast_1d atleast_2d atleast_3d")
def _raised(call: Served, *arrays: Any) -> None:
    for array, out in zip(arrays, arrays_in(call.out), strict=True):
        call.pull(_reshaping(array), out=out)


@gradient("transpose permute_dims swapaxes moveaxis rollaxis matrix_transpose")
def _permuted(call: Served, a: Any, *args: Any, **options: Any) -> None:
    axes = call.again(numpy.empty(range((a := asarray(a)).ndim)), *args, **options).shape
    call.pull((a, lambda grad: grad.transpose(tuple(map(axes.index, range(len(axes)))))))


@gradient("astype")
def _cast(call: Served, a: Any, *args: Any) -> None:
    call.pull((a, lambda grad: grad))


@gradient("empty_like full_like ones_like zeros_like")
def _constant(call: Served, a: Any, *args: Any, **options: Any) -> Any:
    return NotImplemented if any(isinstance(each, NDArray) for each in (*args, *options.values())) else None
