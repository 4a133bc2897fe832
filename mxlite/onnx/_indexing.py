"""Rows that gather and scatter by indices."""

from typing import Any, Literal, TypeAlias

import numpy
from numpy.lib.array_utils import normalize_axis_index

from mxlite.onnx._movement import along
from mxlite.onnx._table import Array, Ints, Number, cast, namespace, np, row

Reduction: TypeAlias = Literal["none", "add", "mul", "max", "min"]
_COMBINERS = {"add": "add", "mul": "multiply", "max": "maximum", "min": "minimum"}

row("NonZero")(lambda x: np.argwhere(x).T)
row("Compress")(lambda x, condition, *, axis=None: np.compress(condition, x, axis))


@row("Gather", host=True)
def _gather(x: Array, indices: Array, *, axis: int = 0) -> Array:
    if indices.ndim == 0:
        return x[(*along(normalize_axis_index(axis, x.ndim), indices.item()), ...)]
    return namespace(x).take(x, indices, axis)


def _element_key(indices: Array, axis: int) -> tuple[Array, ...]:
    key = list(np.indices(indices.shape, sparse=True))
    key[axis] = indices
    return tuple(key)


@row("GatherElements")
def _gather_elements(x: Array, indices: Array, *, axis: int = 0) -> Array:
    return x[_element_key(indices, axis)]


def _columns(indices: Array) -> tuple[Array, ...]:
    return tuple(indices[..., column] for column in range(indices.shape[-1]))


@row("GatherND")
def _gather_nd(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    return x[(*np.indices(indices.shape[:-1], sparse=True)[:batch_dims], *_columns(indices))]


def _scattered(x: Array, key: Any, updates: Array, reduction: str) -> Array:
    result = x.copy()
    if reduction == "none":
        result[key] = updates
    else:
        getattr(np, _COMBINERS[reduction]).at(result, key, updates)
    return result


@row("Scatter", "ScatterElements")
def _scatter_elements(
    x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: Reduction = "none"
) -> Array:
    return _scattered(x, _element_key(indices, axis), updates, reduction)


@row("ScatterND")
def _scatter_nd(x: Array, indices: Array, updates: Array, *, reduction: Reduction = "none") -> Array:
    if not indices.shape[-1]:  # Each update is of the whole array.
        return _scattered(x[None], np.zeros(indices.shape[:-1], "int64"), updates, reduction)[0, ...]
    return _scattered(x, _columns(indices), updates, reduction)


@row("TensorScatter")
def _update_cache(
    cache: Array, update: Array, starts: Ints = None, *, axis: int = -2, mode: Literal["linear", "circular"] = "linear"
) -> Array:
    axis, result = normalize_axis_index(axis, cache.ndim), cache.copy()
    for sample, start in zip(range(len(cache)), starts or [0] * len(cache), strict=True):
        places = np.arange(start, start + update.shape[axis])
        result[sample][along(axis - 1, places % cache.shape[axis] if mode == "circular" else places)] = update[sample]
    return result


@row("OneHot")
def _one_hot(indices: Array, depth: Number, values: Array, *, axis: int = -1, opset: int) -> Array:
    axis, depth = normalize_axis_index(axis, indices.ndim + 1), int(depth)
    indices = np.expand_dims(cast(indices, "int64"), axis)
    classes = np.arange(depth).reshape(-1, *[1] * (indices.ndim - axis - 1))
    if opset >= 11:  # Before that, a negative index is of no class.
        indices = np.where(indices < 0, indices + depth, indices)
    return np.where(indices == classes, values[1], values[0])


@row("ReverseSequence")
def _reverse(x: Array, lengths: Array, *, batch_axis: Literal[0, 1] = 1, time_axis: Literal[0, 1] = 0) -> Array:
    steps, lengths = np.expand_dims(np.arange(x.shape[time_axis]), batch_axis), np.expand_dims(lengths, time_axis)
    return x[_element_key(np.where(steps < lengths, lengths - 1 - steps, steps), time_axis)]


@row("Unique", outputs=4)
def _unique(x: Array, *, axis: int | None = None, sorted: int = 1) -> list[Array]:
    _, firsts, inverse, counts = numpy.unique(x.asnumpy(), True, True, True, axis)
    inverse = inverse.reshape(-1)
    if not sorted:
        order = firsts.argsort()
        firsts, inverse, counts = firsts[order], order.argsort()[inverse], counts[order]
    return [np.take(x, np.array(firsts), axis), *map(np.array, (firsts, inverse, counts))]
