"""Rows for products, convolutions, pooling and normalisation."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy
from numpy.lib.array_utils import normalize_axis_index

from mxlite import nd
from mxlite._ops.headroom import at_least_float32
from mxlite._runtime import calls
from mxlite.onnx._movement import pad
from mxlite.onnx._table import Array, Function, Ints, cast, np, npx, row

AutoPad: TypeAlias = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]
Axes: TypeAlias = tuple[int, ...]

row("MatMul")(lambda a, b: a @ b)
row("Einsum")(lambda *xs, equation: cast(np.einsum(equation.replace(" ", ""), *xs), xs[0].dtype))
row("Det")(lambda x: cast(np.linalg.det(at_least_float32(x)), x.dtype))


@row("Gemm")
def _gemm(
    a: Array, b: Array, c: Array = None, *, alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0
) -> Array:
    a = a.swapaxes(-1, -2) if transA and a.ndim > 1 else a
    if (
        transB
        and alpha == beta == 1
        and c is not None
        and c.shape == b.shape[:1]
        and a.dtype.kind == "f"
        and a.ndim == 2
    ):
        return npx.fully_connected(a, b, c, num_hidden=len(b))
    y = a @ (b.T if transB else b)
    y = y if alpha == 1 else y * alpha
    return cast(y if c is None or beta == 0 else y + (c if beta == 1 else c * beta), a.dtype)


class Window(NamedTuple):
    """A sliding window, with a number for each spatial axis."""

    kernel: Axes
    strides: Axes
    dilations: Axes
    before: Axes
    after: Axes

    @property
    def spans(self) -> list[int]:
        return [(size - 1) * gap + 1 for size, gap in zip(self.kernel, self.dilations, strict=True)]

    def padded(self, x: Array, value: float = 0) -> Array:
        return pad(x, (0, 0, *self.before, 0, 0, *self.after), value)

    def taps(self, padded: Array, counts: Sequence[int]) -> list[Array]:
        """Return for each place in the window what it meets, at `counts` positions."""
        axes = [
            [slice(tap * gap, tap * gap + (count - 1) * step + 1, step) for tap in range(size)]
            for size, step, gap, count in zip(self.kernel, self.strides, self.dilations, counts, strict=True)
        ]
        return [padded[(..., *key)] for key in itertools.product(*axes)]


def _halves(totals: Sequence[int], auto_pad: str) -> tuple[Axes, Axes]:
    less, more = tuple(total // 2 for total in totals), tuple(total - total // 2 for total in totals)
    return (less, more) if auto_pad == "SAME_UPPER" else (more, less)


@functools.lru_cache(1024)
def window_of(extents: Axes, kernel: Axes, strides: Axes, dilations: Axes, pads: Axes, auto_pad: str) -> Window:
    rank = len(kernel)
    if len(extents) != rank:
        raise ValueError(f"the image has extents {extents}, expected as many as the kernel {kernel}")
    pads = pads if pads and auto_pad == "NOTSET" else (0,) * 2 * rank
    window = Window(kernel, strides or (1,) * rank, dilations or (1,) * rank, pads[:rank], pads[rank:])
    if not auto_pad.startswith("SAME"):
        return window
    axes = zip(extents, window.strides, window.spans, strict=True)
    before, after = _halves([max((size - 1) // step * step + span - size, 0) for size, step, span in axes], auto_pad)
    return window._replace(before=before, after=after)


def _kernel(w: Array, kernel_shape: Axes) -> Axes:
    if kernel_shape and kernel_shape != w.shape[2:]:
        raise ValueError(f"kernel_shape is {kernel_shape}, but the weights have shape {w.shape}")
    return tuple(w.shape[2:])


def convolution_window(
    x: Array,
    w: Array,
    auto_pad: AutoPad = "NOTSET",
    dilations: Axes = (),
    kernel_shape: Axes = (),
    pads: Axes = (),
    strides: Axes = (),
) -> Window:
    return window_of(x.shape[2:], _kernel(w, kernel_shape), strides, dilations, pads, auto_pad)


def _too_many_axes(attributes: Mapping[str, Any]) -> str | None:
    rank = max(len(attributes.get(name, ())) for name in ("kernel_shape", "strides", "dilations"))
    return f"{rank} spatial axes" if rank > 3 else None


@row("Conv", declines=_too_many_axes)
def convolve(
    x: Array,
    w: Array,
    b: Array = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Axes = (),
    group: int = 1,
    kernel_shape: Axes = (),
    pads: Axes = (),
    strides: Axes = (),
) -> Array:
    window = convolution_window(x, w, auto_pad, dilations, kernel_shape, pads, strides)
    x, margin = (x, window.before) if window.before == window.after else (window.padded(x), ())
    return calls.Convolution(
        x, w, b, window.kernel, window.strides, window.dilations, margin, len(w), group, no_bias=b is None
    )


@row("ConvTranspose", declines=_too_many_axes)
def _convolve_transposed(
    x: Array,
    w: Array,
    b: Array = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Axes = (),
    group: int = 1,
    kernel_shape: Axes = (),
    output_padding: Axes = (),
    output_shape: Axes = (),
    pads: Axes = (),
    strides: Axes = (),
) -> Array:
    extents = x.shape[2:]
    window = window_of(extents, _kernel(w, kernel_shape), strides, dilations, pads, auto_pad)
    before, after, extra = window.before, window.after, output_padding or (0,) * len(extents)
    if output_shape or auto_pad.startswith("SAME"):
        wanted = output_shape[-len(extents) :] or [
            size * step for size, step in zip(extents, window.strides, strict=True)
        ]
        axes = zip(extents, window.strides, window.spans, extra, wanted, strict=True)
        totals = [(size - 1) * step + span + more - goal for size, step, span, more, goal in axes]
        before, after = _halves([max(total, 0) for total in totals], auto_pad)
        extra = tuple(more - min(total, 0) for more, total in zip(extra, totals, strict=True))
    layer = functools.partial(
        npx.deconvolution,
        kernel=window.kernel,
        stride=window.strides,
        dilate=window.dilations,
        num_filter=w.shape[1] * group,
        num_group=group,
    )
    if before == after and all(more < step for more, step in zip(extra, window.strides, strict=True)):
        return layer(x, w, b, pad=before, adj=extra, no_bias=b is None)
    ends = [more - cut for more, cut in zip(extra, after, strict=True)]
    y = pad(layer(x, w), (0, 0, *(-cut for cut in before), 0, 0, *ends))
    return y if b is None else y + _per_channel(b, y)


def _per_channel(values: Array, x: Array) -> Array:
    return values.reshape(*values.shape, *[1] * (x.ndim - 1 - values.ndim))


def _positions(window: Window, extents: Axes, ceil_mode: int) -> tuple[list[int], Window]:
    """Return the pooled extents, and the window with what hangs over the end as more padding."""
    counts, ends = [], []
    for size, span, step, before, after in zip(
        extents, window.spans, window.strides, window.before, window.after, strict=True
    ):
        slack = size + before + after - span
        count = (-(-slack // step) if ceil_mode else slack // step) + 1
        if ceil_mode and (count - 1) * step >= size + before:  # No window starts in the padding at the end.
            count -= 1
        if count < 1:
            raise ValueError(f"a window of {window.kernel} does not fit an image of {extents}")
        counts.append(count)
        ends.append(max((count - 1) * step + span - size - before, after))
    return counts, window._replace(after=tuple(ends))


def _pooled(x: Array, kind: str, window: Window, ceil_mode: int, counts_padding: bool = False) -> Array:
    if x.dtype in ("uint8", "int8") and kind == "max":  # Floats have a kernel, and these casts fuse.
        return calls._quantize(_pooled(calls._dequantize(x), kind, window, ceil_mode), dtype=x.dtype.type)
    counts, wider = _positions(window, x.shape[2:], ceil_mode)
    if x.dtype.kind == "f" and x.ndim <= 5 and max(window.dilations) == 1:
        pool = functools.partial(npx.pooling, kernel=window.kernel, pool_type=kind, stride=window.strides)
        if window.before == window.after:
            convention = "valid" if wider == window else "full"
            y = pool(x, pad=window.before, pooling_convention=convention, count_include_pad=counts_padding)
            return y if list(y.shape[2:]) == counts else y[(..., *map(slice, counts))]
        if kind == "max":
            return pool(wider.padded(x, -math.inf))[(..., *map(slice, counts))]
    if kind == "max":
        return functools.reduce(np.maximum, wider.taps(wider.padded(x, _lowest(x)), counts))
    total = functools.reduce(np.add, wider.taps(wider.padded(at_least_float32(x)), counts))
    if kind == "sum":
        return total
    counted = window.padded(np.ones((1, 1, *x.shape[2:]), total.dtype), counts_padding)
    overhang = [a - b for a, b in zip(wider.after, window.after, strict=True)]
    return cast(total / sum(wider.taps(pad(counted, (*[0] * (x.ndim + 2), *overhang)), counts)), x.dtype)


def _lowest(x: Array) -> float:
    return -math.inf if x.dtype.kind == "f" else int(numpy.iinfo(x.dtype).min)


@row("MaxPool", outputs=2)
def _max_pool(
    x: Array,
    *,
    kernel_shape: Axes,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Axes = (),
    pads: Axes = (),
    storage_order: Literal[0, 1] = 0,
    strides: Axes = (),
    outputs: int,
) -> list[Array]:
    extents = x.shape[2:]
    window = window_of(extents, kernel_shape, strides, dilations, pads, auto_pad)
    y = _pooled(x, "max", window, ceil_mode)
    if outputs == 1:
        return [y]
    counts, window = _positions(window, extents, ceil_mode)
    places = np.arange(math.prod(extents)).reshape(extents, order="F" if storage_order else "C")
    places = places + (np.arange(math.prod(x.shape[:2])) * places.size).reshape(*x.shape[:2], *[1] * len(extents))
    found = np.full(y.shape, -1, "int64")
    for values, at in zip(
        window.taps(window.padded(x), counts), window.taps(window.padded(places, -1), counts), strict=True
    ):
        found = np.where((found < 0) & ((values == y) | (values != values)), at, found)
    return [y, found]


def _disputed_average(attributes: Mapping[str, Any]) -> str | None:
    """ONNX's reference counts a dilated window's overhang, and ONNX Runtime does not."""
    counts_overhang = attributes.get("ceil_mode") and attributes.get("count_include_pad")
    is_dilated = max(attributes.get("dilations", ()), default=1) > 1
    return "dilations, ceil_mode and count_include_pad together" if counts_overhang and is_dilated else None


@row("AveragePool", declines=_disputed_average)
def _average_pool(
    x: Array,
    *,
    kernel_shape: Axes,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Axes = (),
    pads: Axes = (),
    strides: Axes = (),
) -> Array:
    window = window_of(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad)
    return _pooled(x, "avg", window, ceil_mode, bool(count_include_pad))


@row("LpPool")
def _norm_pool(
    x: Array,
    *,
    kernel_shape: Axes,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Axes = (),
    p: int = 2,
    pads: Axes = (),
    strides: Axes = (),
) -> Array:
    window = window_of(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad)
    return cast(_pooled(abs(at_least_float32(x)) ** p, "sum", window, ceil_mode) ** (1 / p), x.dtype)


def _global_pool(kind: str, reduce: Function) -> Function:
    def call(x: Array) -> Array:
        if 3 <= x.ndim <= 5:
            return npx.pooling(x, pool_type=kind, global_pool=True)
        return reduce(x, tuple(range(2, x.ndim)), keepdims=True)

    return call


row("GlobalAveragePool")(_global_pool("avg", np.mean))
row("GlobalMaxPool")(_global_pool("max", np.max))


@row("GlobalLpPool")
def _global_norm_pool(x: Array, *, p: int = 2) -> Array:
    return cast((abs(at_least_float32(x)) ** p).sum(tuple(range(2, x.ndim)), keepdims=True) ** (1 / p), x.dtype)


@row("MaxUnpool")
def _unpool(
    x: Array, places: Array, shape: Ints = None, *, kernel_shape: Axes, pads: Axes = (), strides: Axes = ()
) -> Array:
    window = window_of(x.shape[2:], kernel_shape, strides, (), pads, "NOTSET")
    axes = zip(x.shape[2:], window.strides, kernel_shape, window.before, window.after, strict=True)
    shape = shape or (*x.shape[:2], *((size - 1) * step + span - a - b for size, step, span, a, b in axes))
    y = np.zeros(math.prod(shape), x.dtype)
    y[places.reshape(-1)] = x.reshape(-1)
    return y.reshape(shape)


def _standardized(x: Array, axes: Axes, epsilon: float) -> tuple[Array, Array, Array]:
    """Return the result in at least float32, the mean, and the reciprocal of the deviation."""
    x = at_least_float32(x)
    centred = x - (mean := x.mean(axes, keepdims=True))
    factor = 1 / np.sqrt((centred * centred).mean(axes, keepdims=True) + epsilon)
    return centred * factor, mean, factor


@row("BatchNormalization")
def _batch_norm(
    x: Array,
    scale: Array,
    b: Array,
    mean: Array,
    var: Array,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: Literal[1] = 1,
) -> Array:
    parameters = (cast(each, x.dtype) if x.itemsize >= 4 else each for each in (scale, b, mean, var))
    norm = functools.partial(npx.batch_norm, eps=epsilon, fix_gamma=False, use_global_stats=True)
    return norm(x, *parameters) if x.ndim > 1 else norm(x[:, None], *parameters)[:, 0]  # A vector has one channel.


@row("BatchNormalization", since=14, outputs=3)
def _batch_norm_in_mode(
    x: Array,
    scale: Array,
    b: Array,
    mean: Array,
    var: Array,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> list[Array]:
    if not training_mode:
        return [_batch_norm(x, scale, b, mean, var, epsilon=epsilon)]
    axes = (0, *range(2, x.ndim))
    y = _standardized(x, axes, epsilon)[0] * _per_channel(scale, x) + _per_channel(b, x)
    moved = (
        cast(old * momentum + new * (1 - momentum), old.dtype)
        for old, new in ((mean, at_least_float32(x).mean(axes)), (var, at_least_float32(x).var(axes)))
    )
    return [cast(y, x.dtype), *moved]


row("InstanceNormalization")(lambda x, scale, b, *, epsilon=1e-5: npx.instance_norm(x, scale, b, eps=epsilon))


@row("LayerNormalization", outputs=3)
def layer_norm(
    x: Array,
    scale: Array,
    b: Array = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: Literal[1] = 1,
    outputs: int = 1,
) -> list[Array]:
    axis = normalize_axis_index(axis, x.ndim)
    if outputs == 1 and axis == x.ndim - 1 and b is not None and scale.shape == b.shape == x.shape[-1:]:
        return [npx.layer_norm(x, scale, b, eps=epsilon)]
    y, mean, factor = _standardized(x, tuple(range(axis, x.ndim)), epsilon)
    y = cast(y, x.dtype) * scale
    return [y if b is None else y + b, cast(mean, "float32"), cast(factor, "float32")]


@row("RMSNormalization")
def _rms_norm(x: Array, scale: Array, *, axis: int = -1, epsilon: float = 1e-5, stash_type: Literal[1] = 1) -> Array:
    wide = at_least_float32(x)
    squares = (wide * wide).mean(tuple(range(normalize_axis_index(axis, x.ndim), x.ndim)), keepdims=True)
    return cast(wide / np.sqrt(squares + epsilon), scale.dtype) * scale


@row("LRN")
def _local_response(x: Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1) -> Array:
    if size % 2 and x.ndim == 4:
        return nd.LRN(x, alpha=alpha, beta=beta, knorm=bias, nsize=size)
    squares = pad(np.square(at_least_float32(x)), ((size - 1) // 2, size // 2), axes=(1,))
    sums = sum(squares[:, at : at + x.shape[1]] for at in range(size))
    return cast(x / (bias + alpha / size * sums) ** beta, x.dtype)
