"""Rows that make tensors, measure them or rearrange them."""

import functools
import itertools
import math
from typing import Annotated, Any, Literal

import numpy
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from mxlite import nd
from mxlite._runtime import calls
from mxlite.onnx._table import Array, DType, Ints, Number, Reader, cast, namespace, np, row

_MOST_VIEWED = 4096  # A call on fewer elements does not wait.

row("Shape", measures=True)(lambda x, *, start=0, end=None: x.shape[start:end])
row("Size", measures=True)(lambda x: x.size)
row("Concat", host=True)(lambda *xs, axis: namespace(xs[0]).concatenate(xs, axis) if len(xs) > 1 else xs[0])


def _moves(x: Array) -> bool:
    """Tell whether to rearrange `x` by a call, which fuses. A view would first have an image stored and made dense."""
    return type(x) is not numpy.ndarray and x.ndim > 2 and x.size > _MOST_VIEWED


@row("Transpose", host=True)
def transpose(x: Array, *, perm: Any = None) -> Array:
    return calls.transpose(x, axes=perm) if _moves(x) else x.transpose(perm)


@row("Constant")
def _constant(
    *,
    value: Array = None,
    value_float: Any = None,
    value_floats: Any = None,
    value_int: Any = None,
    value_ints: Any = None,
) -> Array:
    if value is not None:
        return value
    if value_float is not None or value_floats is not None:
        return np.array(value_floats if value_float is None else value_float, "float32")
    return np.array(value_ints if value_int is None else value_int, "int64")


@row("ConstantOfShape", fills=True)
def _filled(shape: Ints, *, value: Array = None) -> Array:
    return np.zeros(shape, "float32") if value is None else np.full(shape, value.item(), value.dtype)


@row("EyeLike")
def _eye(x: Array, *, dtype: DType = None, k: int = 0) -> Array:
    return np.eye(*x.shape, k, x.dtype if dtype is None else dtype)


@row("Range")
def _range(start: Array, limit: Number, delta: Number, *, stash_type: Literal[1] = 1) -> Array:
    first = start.item()
    if start.dtype.kind != "f":
        return np.arange(first, limit, delta, dtype=start.dtype)
    return cast(np.arange(max(math.ceil((limit - first) / delta), 0)) * delta + first, start.dtype)


@row("Reshape", host=True)
def _reshape(x: Array, shape: Ints, *, allowzero: int = 0) -> Array:
    if 0 in shape and not allowzero:
        shape = tuple(extent or x.shape[axis] for axis, extent in enumerate(shape))
    return x.reshape(shape)


@row("Flatten")
def flatten(x: Array, *, axis: int = 1) -> Array:
    if not -x.ndim <= axis <= x.ndim:
        raise IndexError(f"axis {axis} is outside shape {x.shape}")
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@row("Squeeze", since=13, host=True)
def _squeeze(x: Array, axes: Ints = None) -> Array:
    shape = x.shape
    gone = (
        [axis for axis, size in enumerate(shape) if size == 1] if axes is None else normalize_axis_tuple(axes, x.ndim)
    )
    if any(shape[axis] != 1 for axis in gone):
        raise ValueError(f"axes {axes} of shape {shape} do not all have extent 1")
    return x.reshape([extent for axis, extent in enumerate(shape) if axis not in gone])


@row("Unsqueeze", since=13, host=True)
def _unsqueeze(x: Array, axes: Ints) -> Array:
    shape = list(x.shape)
    for axis in sorted(normalize_axis_tuple(axes, x.ndim + len(axes))):
        shape.insert(axis, 1)
    return x.reshape(shape)


row("Squeeze", host=True)(lambda x, *, axes=None: _squeeze(x, axes or None))
row("Unsqueeze", host=True)(lambda x, *, axes: _unsqueeze(x, axes))


@row("Expand")
def _expand(x: Array, shape: Ints) -> Array:
    shape = numpy.broadcast_shapes(x.shape, shape)
    return x if shape == x.shape else np.broadcast_to(x, shape)


@row("Tile")
def _tile(x: Array, repeats: Ints) -> Array:
    if len(repeats) != x.ndim:
        raise ValueError(f"repeats is {repeats}, expected one for each axis of shape {x.shape}")
    return np.tile(x, repeats)


def along(axis: int, key: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, key)


@functools.lru_cache(1024)
def _crop(shape: Ints, starts: Ints, ends: Ints, axes: Ints, steps: Ints) -> tuple[tuple[slice, ...], Any]:
    """Return the key of a slice, and its bounds if it is a box that is not empty."""
    key = [slice(None)] * len(shape)
    for axis, start, end, step in zip(
        axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=True
    ):
        # A start before the first element is that element, even when stepping backwards.
        key[axis] = slice(max(start, -shape[axis]), end, step)
    spans = [range(size)[each] for size, each in zip(shape, key, strict=True)]
    is_box = all(span and span.step == 1 for span in spans)
    return tuple(key), is_box and (tuple(span.start for span in spans), tuple(span.stop for span in spans))


@row("Slice", since=10, host=True)
def _slice(x: Array, starts: Ints, ends: Ints, axes: Ints = None, steps: Ints = None) -> Array:
    key, box = _crop(x.shape, starts, ends, axes, steps)
    return calls.slice(x, begin=box[0], end=box[1]) if box and _moves(x) else x[key]


row("Slice", host=True)(lambda x, *, starts, ends, axes=None: _slice(x, starts, ends, axes))


@row("Split", since=13, outputs=None)
def split(x: Array, sizes: Ints = None, *, axis: int = 0, num_outputs: int = 0, outputs: int = 0) -> list[Array]:
    axis = normalize_axis_index(axis, x.ndim)
    extent, count = x.shape[axis], num_outputs or outputs
    if not sizes and count:
        size = -(-extent // count)
        sizes = [*[size] * (count - 1), extent - size * (count - 1)]
    if sum(sizes) != extent or min(sizes, default=0) < 0:
        raise ValueError(f"parts of {tuple(sizes)} do not make up axis {axis} of shape {x.shape}")
    return [_slice(x, (a,), (b,), (axis,)) for a, b in itertools.pairwise([0, *itertools.accumulate(sizes)])]


_split = split
row("Split", outputs=None)(lambda x, *, axis=0, split=None, outputs: _split(x, split, axis=axis, outputs=outputs))


@row("Pad", since=11)
def pad(
    x: Array,
    pads: Ints,
    value: Number = None,
    axes: Ints = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> Array:
    widths, count = [(0, 0)] * x.ndim, len(pads) // 2
    for axis, before, after in zip(range(x.ndim) if axes is None else axes, pads[:count], pads[count:], strict=True):
        widths[axis] = before, after
    if min(pads, default=0) < 0:
        if any(size + a + b < 0 for (a, b), size in zip(widths, x.shape, strict=True)):
            raise ValueError(f"pads {pads} take more than there is from shape {x.shape}")
        if mode == "constant":  # A cut may reach into the other side's padding.
            x = pad(x, [max(each, 0) for each in pads], value, axes)
            widths, pads = [(min(a, 0), min(b, 0)) for a, b in widths], ()
        x = x[tuple(slice(max(-a, 0), size + min(b, 0)) for (a, b), size in zip(widths, x.shape, strict=True))]
        widths = [(max(a, 0), max(b, 0)) for a, b in widths]
    if max(pads, default=0) <= 0:
        return x
    repeats = mode == "wrap" or (mode == "reflect" and any(max(a) >= b for a, b in zip(widths, x.shape, strict=True)))
    if x.size and x.dtype.kind == "f" and not repeats:
        return nd.pad(x, mode=mode, pad_width=sum(widths, ()), constant_value=value or 0)
    return np.pad(x, widths, constant_values=value or 0) if mode == "constant" else np.pad(x, widths, mode)


@row("Pad")
def _pad_by_attributes(
    x: Array, *, pads: tuple[int, ...], value: float = 0, mode: Literal["constant", "reflect", "edge"] = "constant"
) -> Array:
    return pad(x, pads, value, mode=mode)


@row("Trilu")
def _triangle(x: Array, k: Number = None, *, upper: int = 1) -> Array:
    return (np.triu if upper else np.tril)(x, k or 0)


@row("DepthToSpace")
def _depth_to_space(x: Array, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Array:
    (n, c, h, w), b = x.shape, blocksize
    if mode == "DCR":
        x = x.reshape(n, b, b, c // b**2, h, w).transpose(0, 3, 4, 1, 5, 2)
    else:
        x = x.reshape(n, c // b**2, b, b, h, w).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(n, c // b**2, h * b, w * b)


@row("SpaceToDepth")
def _space_to_depth(x: Array, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Array:
    (n, c, h, w), b = x.shape, blocksize
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return x.reshape(n, c, h // b, b, w // b, b).transpose(order).reshape(n, c * b * b, h // b, w // b)


# A node with a seed has a generator of its own. The others follow `mx.random.seed`.
Generator = Annotated[Any, Reader(lambda seed: numpy.random.RandomState(int(seed) % 2**32))]


def _drawn(name: str, seed: Any, a: float, b: float, shape: Any, dtype: Any) -> Array:
    return np.array(getattr(seed or np.random, name)(a, b, shape), dtype)


@row("RandomNormal", "RandomNormalLike", is_random=True)
def _normal(
    like: Array = None,
    *,
    shape: Any = None,
    dtype: DType = None,
    mean: float = 0,
    scale: float = 1,
    seed: Generator = None,
) -> Array:
    return _drawn("normal", seed, mean, scale, *_like(like, shape, dtype))


@row("RandomUniform", "RandomUniformLike", is_random=True)
def _uniform(
    like: Array = None,
    *,
    shape: Any = None,
    dtype: DType = None,
    low: float = 0,
    high: float = 1,
    seed: Generator = None,
) -> Array:
    return _drawn("uniform", seed, low, high, *_like(like, shape, dtype))


def _like(like: Array, shape: Any, dtype: Any) -> tuple[Any, Any]:
    shape, default = (shape, "float32") if like is None else (like.shape, like.dtype)
    return shape, default if dtype is None else dtype


@row("Bernoulli", is_random=True)
def _bernoulli(chances: Array, *, dtype: DType = None, seed: Generator = None) -> Array:
    """ONNX's own definition has this comparison the wrong way round."""
    ones = _drawn("uniform", seed, 0, 1, chances.shape, "float64") < chances
    return ones.astype(chances.dtype if dtype is None else dtype)


@row("Dropout", since=12, outputs=2, is_random=True)
def _dropout(x: Array, ratio: Number = None, training: Number = False, *, seed: Generator = None, outputs: int) -> Any:
    if not training:
        return x, np.ones(x.shape, "bool") if outputs > 1 else None
    ratio = 0.5 if ratio is None else ratio
    kept = _drawn("uniform", seed, 0, 1, x.shape, "float64") >= ratio
    return x * kept / (1 - ratio), kept


@row("Dropout", outputs=2)
def _idle_dropout(x: Array, *, ratio: float = 0.5, outputs: int, opset: int) -> Any:
    return x, np.ones(x.shape, "bool" if opset >= 10 else x.dtype) if outputs > 1 else None
