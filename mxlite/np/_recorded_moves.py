"""How the functions that only move elements are computed on recorded arrays: by operators that have gradients."""

import functools
from typing import Any

import numpy

from mxlite import _core
from mxlite._core import NDArray
from mxlite._runtime import Spec, calls
from mxlite.autograd._tape import Linear, carried_spec, frozen, origin_of
from mxlite.np._creation import asarray, astype
from mxlite.np._delegation import Function, recorded
from mxlite.np._namespace import FUNCTIONS


@recorded("empty_like full_like ones_like zeros_like")
def _constant(plain: Function, a: Any, *args: Any, **options: Any) -> Any:
    is_filled_from_tape = any(isinstance(each, NDArray) for each in (*args, *options.values()))
    return NotImplemented if is_filled_from_tape else plain(a, *args, **options)


@recorded("reshape ravel squeeze expand_dims")
def _reshaped(plain: Function, a: Any, *args: Any, **options: Any) -> Any:
    if not isinstance(a, NDArray) or any(isinstance(each, str) and each != "C" for each in (*args, *options.values())):
        return _moved(plain, a, *args, **options)
    stand_in = numpy.broadcast_to(False, a.shape)
    return asarray(a)._view(plain(stand_in, *args, **options).shape)


@recorded("transpose permute_dims swapaxes moveaxis rollaxis matrix_transpose")
def _permuted(plain: Function, a: Any, *args: Any, **options: Any) -> Any:
    if not isinstance(a, NDArray):
        return _moved(plain, a, *args, **options)
    axes = plain(numpy.empty(range(a.ndim)), *args, **options).shape
    return calls.transpose(asarray(a), axes) if a.ndim > 1 else asarray(a)


@recorded("getitem")
def _indexed(plain: Function, a: Any, key: Any) -> Any:
    items = key if isinstance(key, tuple) else (key,)
    if not all(item is None or item is ... or type(item) in (int, slice) for item in items):
        return _moved(plain, a, key)
    spec, key, view = carried_spec(a._dense_spec), frozen(key), a.detach()[key]
    Linear(a, view, functools.partial(_placed, spec, key))
    return view


def _placed(spec: Spec, key: Any, part: NDArray) -> NDArray:
    """Return zeros with `part` at `key`."""
    whole = FUNCTIONS["zeros"](spec.shape, spec.dtype)
    whole[key] = part.detach()
    if origin_of(part) and _core.is_recording():
        Linear(part, whole, lambda grad: _core.as_np(grad)[key].as_nd_ndarray())
    return whole.as_nd_ndarray()  # type: ignore[no-any-return]


@recorded(
    """array array_split ascontiguousarray asfortranarray block broadcast_to
    column_stack concatenate copy delete diag diagflat diagonal dsplit dstack flatten flip fliplr flipud hsplit hstack
    repeat resize roll rot90 split stack take take_along_axis tile tril triu unstack vsplit vstack linalg.diagonal"""
)
def _moved(plain: Function, data: Any, *args: Any, **options: Any) -> Any:
    """Serve a function that only moves the elements of its first argument, by seeing where it moves their numbers."""
    if any(isinstance(each, NDArray) and origin_of(each) and each._spec.dtype.kind == "f" for each in args):
        return NotImplemented
    expected, sources = plain(data, *args, **options), [asarray([False])]  # Number 0 is a zero that it fills in.

    def numbered(part: Any) -> Any:
        if isinstance(part, list | tuple):
            return type(part)(map(numbered, part))
        first = sum(source.size for source in sources)
        sources.append(source := asarray(part))
        # They lie in memory as the values do, for the orders "K" and "A".
        numbers = FUNCTIONS["empty_like"](source.detach(), numpy.int64)
        numbers[...] = numpy.arange(first, first + source.size).reshape(source.shape)
        return numbers

    def gathered(numbers: Any, like: Any) -> Any:
        if isinstance(like, list | tuple):
            return type(like)(map(gathered, numbers, like))
        if like.dtype.kind != "f":
            return like if like.dtype.kind != "c" else NotImplemented
        return calls.take(flat(like.dtype), astype(numbers, numpy.int64)._view((like.size,)))._view(like.shape)

    @functools.cache
    def flat(dtype: Any) -> Any:
        return calls.Concat(*(astype(each, dtype, copy=False)._view((each.size,)) for each in sources), dim=0)

    # A narrow dtype would round the numbers.
    args = tuple(None if isinstance(each, type | numpy.dtype) else each for each in args)
    options = {name: value for name, value in options.items() if name not in ("dtype", "casting")}
    return gathered(plain(numbered(data), *args, **options), expected)


@recorded("atleast_1d atleast_2d atleast_3d")
def _raised(plain: Function, *arrays: Any) -> Any:
    results = tuple(_reshaped(plain, each) for each in arrays)
    return results[0] if len(results) == 1 else results


@recorded("pad")
def _padded(plain: Function, array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    only_moves = mode in ("constant", "edge", "reflect", "symmetric", "wrap") and not options
    return _moved(plain, array, pad_width, mode) if only_moves else NotImplemented
