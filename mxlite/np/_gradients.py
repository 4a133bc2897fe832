"""The gradients of the functions that NumPy computes. Where nd has an operator for one, they are that operator's."""

import functools
import math
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from mxlite import _core
from mxlite._ops.adjoints import summed_to, with_axes_kept
from mxlite._ops.reductions.reduction import Norm
from mxlite._runtime import calls, find_operator
from mxlite.autograd._calls import Form
from mxlite.np import _contractions, linalg
from mxlite.np._contractions import Contraction
from mxlite.np._creation import asarray
from mxlite.np._move_gradients import scattered
from mxlite.np._namespace import FUNCTIONS as NP
from mxlite.np._recording import Function, Served, gradient


def _axes(a: Any, axis: Any) -> tuple[int, ...]:
    return normalize_axis_tuple(tuple(range(a.ndim)) if axis is None else axis, a.ndim) if a.ndim else ()


def _as_operator(call: Served, name: str, a: Any, **attributes: Any) -> None:
    """Record the call as one of nd's operator `name`, which gives the same values."""
    _core.record_node(Form(find_operator(name)(**attributes), [a], [call.out]), (), [a, call.out])


def _reduced(
    name: str, call: Served, a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False
) -> None:
    if axes := _axes(a := asarray(a, dtype), axis):
        _as_operator(call, name, a, axis=axes)
    else:
        call.pull((a, lambda grad: grad))


def _extreme(name: str, call: Served, a: Any, axis: Any = None, out: None = None, keepdims: bool = False) -> None:
    _reduced(name, call, a, axis)


for _name in ("sum", "mean", "prod"):
    gradient(_name)(functools.partial(_reduced, _name))
for _name in ("max", "min"):
    gradient(_name)(functools.partial(_extreme, _name))


@gradient("cumsum")
def _cumsum(call: Served, a: Any, axis: int | None = None, dtype: Any = None, out: None = None) -> None:
    _as_operator(call, "cumsum", asarray(a, dtype), axis=axis)


def _spread(
    is_root: bool,
    call: Served,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    correction: Any = 0,
) -> None:
    axes, load = _axes(a := asarray(a, dtype), axis), call.saved(a)
    freedom = max(math.prod(a.shape[each] for each in axes) - ddof - correction, 0)

    def pullback(grad: Any) -> Any:
        # Scaled by a power of two, so that neither they nor their length can overflow.
        scale = 0.5 ** math.ceil(math.log(max(freedom, 4), 4))
        scaled = load() * scale
        deviations = scaled - scaled.mean(axes, keepdims=True)
        if is_root and axes:
            return Norm(axis=axes).gradient_data(grad, deviations, [deviations._spec]) / math.sqrt(freedom)
        return with_axes_kept(grad, deviations.shape, axes) * (deviations / (freedom * scale / 2))

    call.pull((a, pullback))


gradient("var")(functools.partial(_spread, False))
gradient("std")(functools.partial(_spread, True))


@gradient("linalg.vector_norm")
def _vector_norm(call: Served, x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    if not ord or (x := asarray(x)).dtype.kind != "f":
        return NotImplemented
    if not (axes := _axes(x, axis)) or not x.size or ord == 1 or math.isinf(ord):
        return _reduced({math.inf: "max", -math.inf: "min"}.get(ord, "sum"), call, abs(x), axes)
    if ord == 2:
        return _as_operator(call, "norm", x, axis=axes)
    load = call.saved(x)

    def pullback(grad: Any) -> Any:
        # In units of the extreme no power is out of range. Where that is 0, so are the norm and its gradient.
        sizes = abs(x := load())
        peak = NP["max" if ord > 0 else "min"](sizes.detach(), axes, keepdims=True)
        sizes = sizes / NP["where"]((peak > 0) & (peak < math.inf), peak, 1) + (peak == 0)
        shares = sizes / linalg.vector_norm(sizes, axis=axes, keepdims=True, ord=ord)
        slopes = NP["sign"](x) * (peak != 0) * (shares + (x == 0)) ** (ord - 1)
        return with_axes_kept(grad, x.shape, axes) * slopes

    return call.pull((x, pullback))


@gradient("linalg.norm")
def _norm(call: Served, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord in (None, "fro"):
        return _vector_norm(call, x, axis=axis)
    return _vector_norm(call, x, axis=axis, ord=ord) if len(_axes(asarray(x), axis)) == 1 else NotImplemented


@gradient("linalg.inv")
def _inverse(call: Served, a: Any) -> None:
    _as_operator(call, "linalg_inverse", asarray(a))


@gradient("linalg.det")
def _determinant(call: Served, a: Any) -> None:
    _as_operator(call, "linalg_det", asarray(a))


@gradient("linalg.solve")
def _solve(call: Served, a: Any, b: Any) -> None:
    a, b = asarray(a), asarray(b)
    load_a, load_b, shapes = call.saved(a), call.saved(b), (a.shape, b.shape)
    columns = (..., None) if b.ndim == 1 else ...
    call.pull(
        (a, lambda back: summed_to(-back @ linalg.solve(load_a(), load_b()[columns]).mT, shapes[0])),
        (b, lambda back: summed_to(back if columns is ... else back[..., 0], shapes[1])),
        first=lambda grad: linalg.solve(load_a().mT, grad[columns]),
    )


@gradient("round around fix")
def _stepped(call: Served, a: Any, decimals: int = 0, out: None = None) -> None:
    call.pull((asarray(a), calls.zeros_like))


def _where_chosen(operand: Any, is_chosen: Any) -> tuple[Any, Function]:
    shape = (operand := asarray(0 if operand is None else operand)).shape
    return operand, lambda grad: summed_to(NP["where"](is_chosen, grad, 0), shape)


@gradient("where")
def _where(call: Served, condition: Any, x: Any, y: Any) -> None:
    is_first = call.again(condition, True, False)
    call.pull(_where_chosen(x, is_first), _where_chosen(y, ~is_first))


@gradient("clip")
def _clip(
    call: Served, a: Any, a_min: Any = None, a_max: Any = None, out: None = None, *, min: Any = None, max: Any = None
) -> None:
    """An element that equals a bound keeps the gradient."""
    a, low, high = asarray(a), min if a_min is None else a_min, max if a_max is None else a_max
    is_own = asarray(True) if low is None else a >= low
    is_within = asarray(True) if high is None else (a if low is None else call.again(a, low, None)) <= high
    chosen = (a, is_own & is_within), (low, ~is_own & is_within), (high, ~is_within)
    call.pull(*(_where_chosen(*each) for each in chosen))


@gradient("diff")
def _diff(call: Served, a: Any, n: int = 1, axis: int = -1) -> None:
    shape, axis = (a := asarray(a)).shape, normalize_axis_index(axis, a.ndim)
    n = min(n, shape[axis])
    margins = [(n, n) if each == axis else (0, 0) for each in range(a.ndim)]
    call.pull((a, lambda grad: NP["diff"](NP["pad"](grad, margins), n, axis) * (-1) ** n))


@gradient("trace")
def _trace(
    call: Served, a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: None = None
) -> None:
    _reduced("sum", call, NP["diagonal"](a, offset, axis1, axis2), -1, dtype)


def _contracted(call: Served, arrays: list[Any], contraction: Contraction) -> None:
    """An operand's gradient is the contraction of the result's with the other operands."""
    (terms, result), loads, shapes = contraction, list(map(call.saved, arrays)), [each.shape for each in arrays]

    def pullback(place: int, grad: Any) -> Any:
        others = [each for each in range(len(terms)) if each != place]
        own = dict(zip(terms[place], shapes[place], strict=True))
        listed = ",".join([result, *(terms[each] for each in others)])
        kept = "".join(letter for letter in own if letter in listed)
        found = NP["einsum"](f"{listed}->{kept}", grad, *(loads[each]() for each in others), optimize=len(others) > 1)
        # The operand may have been broadcast along an axis, and the others too.
        extents = dict(zip(kept, found.shape, strict=True))
        if extents != own:
            found = found._view(tuple(extents.get(letter, 1) for letter in own))
            found = summed_to(found, tuple(1 if own[each] == 1 else extents.get(each, 1) for each in own))
            found = found * NP["ones"](tuple(own.values()), found.dtype)
        if len(own) == len(terms[place]):
            return found
        numbers = numpy.arange(math.prod(shapes[place])).reshape(shapes[place])
        diagonal = numpy.einsum(f"{terms[place]}->{''.join(own)}", numbers)
        return scattered(diagonal, numbers.size, found)._view(numbers.shape)

    call.pull(*((array, functools.partial(pullback, place)) for place, array in enumerate(arrays)))


@gradient("einsum")
def _einsum(call: Served, subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    if not isinstance(subscripts, str):
        return NotImplemented
    arrays = list(map(asarray, operands))
    return _contracted(call, arrays, _contractions.einsum(*arrays, subscripts=subscripts))


def _product(notation: Function, call: Served, a: Any, b: Any, *args: Any, **options: Any) -> None:
    arrays = [asarray(a), asarray(b)]
    _contracted(call, arrays, notation(*arrays, *(each for each in args if each is not None), **options))


for _name, _notation in _contractions.OF_TWO.items():
    gradient(_name)(functools.partial(_product, _notation))


@gradient("outer linalg.outer")
def _outer(call: Served, a: Any, b: Any) -> None:
    _einsum(call, "i,j->ij", NP["ravel"](a), NP["ravel"](b))


@gradient("vdot")
def _vdot(call: Served, a: Any, b: Any) -> None:
    _einsum(call, "i,i->", NP["ravel"](a), NP["ravel"](b))


@gradient("vecdot linalg.vecdot")
def _vecdot(call: Served, a: Any, b: Any, *, axis: int = -1) -> None:
    _einsum(call, "...i,...i->...", NP["moveaxis"](a, axis, -1), NP["moveaxis"](b, axis, -1))
