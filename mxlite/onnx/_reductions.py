"""Rows that reduce, accumulate, rank or normalise along axes."""

import math
from typing import Any, Literal

from numpy.lib.array_utils import normalize_axis_index

from mxlite._ops.headroom import at_least_float32
from mxlite.onnx._movement import along, flatten
from mxlite.onnx._table import Array, Function, Ints, Number, cast, np, npx, row


def _extreme(name: str) -> Function:
    def reduce(x: Array, axes: Any, keepdims: bool) -> Array:
        if x.size:
            return getattr(x, name)(axes, keepdims=keepdims)
        kind = x.dtype.kind
        ends = (-math.inf, math.inf) if kind == "f" else (False, True) if kind == "b" else _limits(x.dtype)
        return getattr(x, name)(axes, keepdims=keepdims, initial=ends[name == "min"])

    return reduce


def _limits(dtype: Any) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def _log_sum_exp(x: Array, axes: Any, keepdims: bool) -> Array:
    x = at_least_float32(x) if x.dtype.kind == "f" else x.astype("float64")
    peak = _extreme("max")(x, axes, True)
    peak = np.where(np.isfinite(peak), peak, 0)
    total = np.log(np.exp(x - peak).sum(axes, keepdims=keepdims))
    return total + peak.reshape(total.shape)


_REDUCTIONS: dict[str, Function] = {
    "Sum": lambda x, axes, keep: x.sum(axes, keepdims=keep),
    "Mean": lambda x, axes, keep: x.mean(axes, keepdims=keep),
    "Prod": lambda x, axes, keep: x.prod(axes, keepdims=keep),
    "Max": _extreme("max"),
    "Min": _extreme("min"),
    "L1": lambda x, axes, keep: abs(x).sum(axes, keepdims=keep),
    "L2": lambda x, axes, keep: np.sqrt(np.square(at_least_float32(x)).sum(axes, keepdims=keep)),
    "SumSquare": lambda x, axes, keep: (x * x).sum(axes, keepdims=keep),
    "LogSum": lambda x, axes, keep: np.log(at_least_float32(x).sum(axes, keepdims=keep)),
    "LogSumExp": _log_sum_exp,
}


def _reduction(reduce: Function) -> Function:
    # The axes were an attribute before they were an input.
    def call(
        x: Array, given: Ints = None, *, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Array:
        return cast(reduce(x, given or axes or (() if noop_with_empty_axes else None), bool(keepdims)), x.dtype)

    return call


for _name, _reduce in _REDUCTIONS.items():
    row(f"Reduce{_name}", host=_name in ("Sum", "Prod", "Max", "Min"))(_reduction(_reduce))


def _position(name: str) -> Function:
    def call(x: Array, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Array:
        found = getattr(np, name)(np.flip(x, axis) if select_last_index else x, axis, keepdims=bool(keepdims))
        return x.shape[axis] - 1 - found if select_last_index else found

    return call


row("ArgMax")(_position("argmax"))
row("ArgMin")(_position("argmin"))


def _accumulation(name: str, identity: int) -> Function:
    def call(x: Array, axis: Number, *, exclusive: int = 0, reverse: int = 0) -> Array:
        axis = normalize_axis_index(axis, x.ndim)
        x = np.flip(x, axis) if reverse else x
        if exclusive:
            x = np.concatenate([np.full_like(x[along(axis, slice(1))], identity), x[along(axis, slice(-1))]], axis)
        result = cast(getattr(np, name)(x, axis), x.dtype)
        return np.flip(result, axis) if reverse else result

    return call


row("CumSum")(_accumulation("cumsum", 0))
row("CumProd")(_accumulation("cumprod", 1))


@row("TopK", since=10, outputs=2)
def _top(x: Array, k: Number, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Array, Array]:
    axis = normalize_axis_index(axis, x.ndim)
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(f"k is {k}, expected at most the extent of axis {axis} of shape {x.shape}")
    # Among equals the first comes first, either way.
    order = np.argsort(np.flip(x, axis) if largest else x, axis, kind="stable")
    order = x.shape[axis] - 1 - np.flip(order, axis) if largest else order
    order = order[along(axis, slice(k))]
    return np.take_along_axis(x, order, axis), order


row("TopK", outputs=2)(lambda x, *, k, axis=-1: _top(x, k, axis=axis))


def _log_softmax(x: Array, axis: int) -> Array:
    """ONNX asks for the digits of a result near 0, which a sum that includes the peak's 1 would round away."""
    shifted = (wide := at_least_float32(x)) - _extreme("max")(wide, axis, True)
    is_peak = shifted == 0
    others = np.where(is_peak, shifted, np.exp(shifted)).sum(axis, keepdims=True)
    ties = is_peak.astype(wide.dtype).sum(axis, keepdims=True) - 1
    return cast(shifted - np.log1p(others + ties), x.dtype)


def _hardmax(x: Array, axis: int) -> Array:
    if not x.size:
        return x
    places = np.arange(x.shape[axis]).reshape(-1, *[1] * (~axis % x.ndim))
    return (places == np.argmax(x, axis, keepdims=True)).astype(x.dtype)


def _along_rows(function: Function) -> Function:
    def call(x: Array, *, axis: int | None = None, opset: int) -> Array:
        axis = normalize_axis_index((-1 if opset >= 13 else 1) if axis is None else axis, x.ndim)
        if opset >= 13 or axis == x.ndim - 1:
            return function(x, axis=axis)
        return function(flatten(x, axis=axis), axis=1).reshape(x.shape)

    return call


row("Softmax")(_along_rows(npx.softmax))
row("LogSoftmax")(_along_rows(_log_softmax))
row("Hardmax")(_along_rows(_hardmax))


@row("LpNormalization")
def _unit_length(x: Array, *, axis: int = -1, p: Literal[1, 2] = 2) -> Array:
    norm = _REDUCTIONS[f"L{p}"](at_least_float32(x), axis, True)
    return cast(x / np.where(norm == 0, 1, norm), x.dtype)


@row("MeanVarianceNormalization")
def _standard_scores(x: Array, *, axes: tuple[int, ...] = (0, 2, 3), epsilon: float = 1e-9) -> Array:
    """Before opset 29, ONNX's definition takes only float32, and loses the variance of values far from 0."""
    centred = (wide := at_least_float32(x)) - wide.mean(axes or None, keepdims=True)
    return cast(centred / (np.sqrt((centred * centred).mean(axes or None, keepdims=True)) + epsilon), x.dtype)
