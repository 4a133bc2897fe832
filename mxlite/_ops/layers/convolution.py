"""Convolution, its transpose, and the gradient of their filters. The gradients of each are the other two."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.arithmetic import Array, widened
from mxlite._ops.checks import check_at_least, check_floating, check_same_dtype, check_shape
from mxlite._ops.layers.layer import Layer
from mxlite._ops.layers.window import Sliding, Window, check_image, per_axis
from mxlite._runtime import Shape, Spec, calls, operator
from mxlite.errors import InvalidValueError

_Tuning = Literal["off", "limited_workspace", "fastest"]
_Layout = Literal["NCW", "NCHW", "NCDHW", "NHWC", "NDHWC"]


@operator("Convolution", inputs=["data", "weight", "bias?"])
class Convolution(Sliding, Layer):
    """Slide `num_filter` filters over 1-D, 2-D or 3-D `data` of shape (batch, channels, ...), and add `bias`.

    `weight` has shape (num_filter, channels / num_group, *kernel), and is not flipped. `pad` adds zeros on
    both sides. Each spatial extent n becomes (n + 2 * pad - dilate * (kernel - 1) - 1) // stride + 1.
    """

    num_filter: int
    num_group: int = 1
    workspace: int = 1024
    no_bias: bool = False
    cudnn_tune: _Tuning | None = None
    cudnn_off: bool = False
    layout: _Layout | None = None

    def used_inputs(self) -> list[str]:
        return ["data", "weight"] if self.no_bias else ["data", "weight", "bias"]

    def window(self, data: Spec) -> Window:
        return self.plain_window()

    def parameters(self, data: Spec) -> dict[str, Shape]:
        channels = _check_channels(data, self.kernel, self.layout, self.num_filter, self.num_group)
        return _with_bias(self, (self.num_filter, channels // self.num_group, *self.kernel))

    def reason(self, data: Spec) -> str:
        return _reason(self, data)

    def infer(self, data: Spec, weight: Spec, bias: Spec | None = None) -> Spec:
        self.check_parameters(data, weight, bias)
        return Spec((data.shape[0], self.num_filter, *self.window(data).positions(data.shape[2:])), data.dtype)

    def reference(self, data: Array, weight: Array, bias: Array | None = None) -> Array:
        window, groups, data = self.window(data), self.num_group, widened(data)
        positions = window.positions(data.shape[2:])
        depth = math.prod(weight.shape[1:])
        filters = widened(weight).reshape(groups, self.num_filter // groups, depth)
        result = np.empty((len(data), self.num_filter, *positions), data.dtype)
        for image, output in zip(data, result, strict=True):  # One at a time, to bound the memory of the columns.
            output[...] = (filters @ _columns(window, image, groups)).reshape(output.shape)
        return _add_bias(result, bias)

    def error_scale(self, data: Array, weight: Array, bias: Array | None = None) -> Array:
        filters = _squares(weight).reshape(self.num_filter, -1).sum(1)
        return _layer_scale(self.reference(_squares(data), np.ones(weight.shape)), filters, bias)

    def gradient_data(self, grad: NDArray, weight: NDArray, specs: Sequence[Spec]) -> NDArray | None:
        return _deconvolve(grad, weight, self.plain_window(), self.num_group, specs[0])

    def gradient_weight(self, grad: NDArray, data: NDArray) -> NDArray:
        return _filter_gradient(grad, data, self.plain_window(), self.num_group)

    def gradient_bias(self, grad: NDArray) -> NDArray:
        return calls.sum(grad, axis=1, exclude=True)


@operator("Deconvolution", inputs=["data", "weight", "bias?"])
class Deconvolution(Sliding, Layer):
    """Apply the transpose of a convolution: each element of `data` adds a scaled filter to the output.

    `weight` has shape (channels, num_filter / num_group, *kernel). There is no bias unless `no_bias` is False.
    Each spatial extent n becomes (n - 1) * stride + dilate * (kernel - 1) + 1 - 2 * pad + adj.
    A `target_shape` replaces `pad` and `adj` with those that give these extents.
    """

    adj: tuple[int, ...] = ()
    target_shape: tuple[int, ...] = ()
    num_filter: int
    num_group: int = 1
    workspace: int = 512
    no_bias: bool = True
    cudnn_tune: _Tuning | None = None
    cudnn_off: bool = False
    layout: _Layout | None = None

    def used_inputs(self) -> list[str]:
        return ["data", "weight"] if self.no_bias else ["data", "weight", "bias"]

    def window(self, data: Spec) -> Window:
        """Return the window of the convolution that takes the output's shape back to that of `data`."""
        window = self.plain_window()
        if not any(self.target_shape):  # Old symbol files hold zeros for none.
            adj = per_axis("adj", self.adj, self.kernel, 0)
            if any(extra >= stride for extra, stride in zip(adj, window.stride, strict=True)):
                raise InvalidValueError(f"adj is {adj}, expected each entry below that of stride, {window.stride}")
            return window._replace(after=tuple(pad - extra for pad, extra in zip(window.before, adj, strict=True)))
        target, reach = per_axis("target_shape", self.target_shape, self.kernel, 1), _reach(window, data.shape[2:])
        excess = [full - wanted for full, wanted in zip(reach, target, strict=True)]
        if min(excess) < 0:
            raise InvalidValueError(
                f"target_shape is {target}, expected at most {reach}, which data {data.shape} fills"
            )
        return window._replace(before=tuple(n - n // 2 for n in excess), after=tuple(n // 2 for n in excess))

    def parameters(self, data: Spec) -> dict[str, Shape]:
        channels = _check_channels(data, self.kernel, self.layout, self.num_filter, self.num_group)
        return _with_bias(self, (channels, self.num_filter // self.num_group, *self.kernel))

    def reason(self, data: Spec) -> str:
        return _reason(self, data)

    def infer(self, data: Spec, weight: Spec, bias: Spec | None = None) -> Spec:
        self.check_parameters(data, weight, bias)
        extents = _cropped(self.window(data), data.shape[2:])
        if min(extents + data.shape[2:]) < 1:
            raise InvalidValueError(f"data {data.shape} with pad {self.pad} leaves no output image")
        return Spec((data.shape[0], self.num_filter, *extents), data.dtype)

    def reference(self, data: Array, weight: Array, bias: Array | None = None) -> Array:
        window, groups, data = self.window(data), self.num_group, widened(data)
        batch, channels, positions = data.shape[0], data.shape[1], data.shape[2:]
        extents = _cropped(window, positions)
        room = window._replace(after=tuple(max(pad, 0) for pad in window.after)).padded(extents)
        result: Array = np.zeros((batch, self.num_filter, *room), data.dtype)
        images = data.reshape(batch, groups, channels // groups, math.prod(positions))
        filters = widened(weight).reshape(groups, channels // groups, weight.shape[1], math.prod(self.kernel))
        for tap, matrices in zip(window.taps(result, positions), filters.transpose(3, 0, 2, 1).copy(), strict=True):
            tap += (matrices @ images).reshape(tap.shape)
        return _add_bias(window.crop(result, extents), bias)

    def error_scale(self, data: Array, weight: Array, bias: Array | None = None) -> Array:
        filters = _squares(weight).reshape(self.num_group, -1, weight.shape[1], math.prod(self.kernel)).sum((1, 3))
        return _layer_scale(self.reference(_squares(data), np.ones(weight.shape)), filters, bias)

    def gradient_data(self, grad: NDArray, weight: NDArray, specs: Sequence[Spec]) -> NDArray | None:
        grad, window = _evenly_padded(grad, self.window(specs[0]))
        return _convolve(grad, weight, window, self.num_group)

    def gradient_weight(self, grad: NDArray, data: NDArray, specs: Sequence[Spec]) -> NDArray:
        grad, window = _evenly_padded(grad, self.window(specs[0]))
        return _filter_gradient(data, grad, window, self.num_group)

    def gradient_bias(self, grad: NDArray) -> NDArray:
        return calls.sum(grad, axis=1, exclude=True)


@operator("_backward_Convolution_weight", inputs=["output", "data"])
class FilterGradient(Sliding):
    """Return the gradient of the weight of a convolution over `data`, given that of its `output`."""

    num_group: int = 1

    def infer(self, output: Spec, data: Spec) -> Spec:
        check_floating(data)
        check_same_dtype({"output": output, "data": data})
        check_image(output, self.kernel, None)
        filters = output.shape[1]
        channels = _check_channels(data, self.kernel, None, filters, self.num_group)
        expected = (data.shape[0], filters, *self.plain_window().positions(data.shape[2:]))
        check_shape("output", output, expected, f"data has shape {data.shape}")
        return Spec((filters, channels // self.num_group, *self.kernel), data.dtype)

    def reference(self, output: Array, data: Array) -> Array:
        window, groups, shape = self.plain_window(), self.num_group, self.infer(output, data).shape
        output, data = widened(output), widened(data)
        result: Array = np.zeros((groups, shape[0] // groups, math.prod(shape[1:])), np.float64)
        for image, grad in zip(data, output, strict=True):
            result += grad.reshape(groups, shape[0] // groups, -1) @ _columns(window, image, groups).mT
        return result.reshape(shape)

    def error_scale(self, output: Array, data: Array) -> Array:
        filters = _squares(output).sum((0, *range(2, output.ndim)), keepdims=True).swapaxes(0, 1)
        return np.sqrt(self.reference(np.ones(output.shape), _squares(data)) * filters)

    def gradient_output(self, grad: NDArray, data: NDArray) -> NDArray | None:
        return _convolve(data, grad, self.plain_window(), self.num_group)

    def gradient_data(self, grad: NDArray, output: NDArray, specs: Sequence[Spec]) -> NDArray | None:
        return _deconvolve(output, grad, self.plain_window(), self.num_group, specs[1])


def _convolve(data: NDArray, weight: NDArray, window: Window, groups: int) -> NDArray | None:
    if not weight.size:
        return None
    return calls.Convolution(
        data, weight, **window.attributes, num_filter=weight.shape[0], num_group=groups, no_bias=True
    )


def _deconvolve(data: NDArray, weight: NDArray, window: Window, groups: int, image: Spec) -> NDArray | None:
    if 0 in image.shape[1:]:  # An empty batch goes on, so that its gradient is recorded like any other.
        return None
    axes = zip(window.padded(image.shape[2:]), _reach(window, data.shape[2:]), strict=True)
    unreached = tuple(extent - reach for extent, reach in axes)
    return calls.Deconvolution(
        data, weight, **window.attributes, adj=unreached, num_filter=image.shape[1], num_group=groups
    )


def _filter_gradient(output: NDArray, data: NDArray, window: Window, groups: int) -> NDArray:
    return calls._backward_Convolution_weight(output, data, **window.attributes, num_group=groups)


def _evenly_padded(image: NDArray, window: Window) -> tuple[NDArray, Window]:
    """Return an image and a window that has as many positions when `before` pads both sides.

    Only `target_shape` can crop a whole stride more from the front than from the back. Zeros then fill that in.
    """
    pad = list(window.before)
    for axis, (after, stride) in enumerate(zip(window.after, window.stride, strict=True)):
        if pad[axis] - after >= stride:
            pad[axis] -= 1
            edge = (*image.shape[: axis + 2], 1, *image.shape[axis + 3 :])
            image = calls.concat(calls._zeros(shape=edge, dtype=image.dtype), image, dim=axis + 2)
    return image, window._replace(before=tuple(pad))


def _columns(window: Window, image: Array, groups: int) -> Array:
    """Return, for each group, a matrix with a column of all that the window meets at each position."""
    positions = window.positions(image.shape[1:])
    columns = np.stack(list(window.taps(window.pad(image), positions)), axis=1)
    return columns.reshape(groups, -1, math.prod(positions))


def _reach(window: Window, positions: Shape) -> Shape:
    return tuple((n - 1) * stride + span for n, stride, span in zip(positions, window.stride, window.span, strict=True))


def _cropped(window: Window, positions: Shape) -> Shape:
    axes = zip(_reach(window, positions), window.before, window.after, strict=True)
    return tuple(full - before - after for full, before, after in axes)


def _check_channels(data: Spec, kernel: Shape, layout: str | None, num_filter: int, num_group: int) -> int:
    check_image(data, kernel, layout)
    check_at_least(1, num_filter=num_filter, num_group=num_group)
    channels = data.shape[1]
    if channels % num_group or num_filter % num_group:
        raise InvalidValueError(
            f"num_group is {num_group}, expected a divisor of both num_filter, {num_filter}, "
            f"and the {channels} channels of data {data.shape}"
        )
    return channels


def _with_bias(op: Convolution | Deconvolution, weight: Shape) -> dict[str, Shape]:
    return {"weight": weight} if op.no_bias else {"weight": weight, "bias": (op.num_filter,)}


def _reason(op: Convolution | Deconvolution, data: Spec) -> str:
    return (
        f"num_filter is {op.num_filter}, kernel is {op.kernel}, num_group is {op.num_group}, "
        f"no_bias is {op.no_bias} and data {data.shape} has {data.shape[1]} channels"
    )


def _squares(values: Array) -> Array:
    return np.square(values, dtype=np.float64)


def _layer_scale(windows: Array, filters: Array, bias: Array | None) -> Array:
    """From the squared norms of each output's window, and of each filter."""
    scale = np.sqrt(windows * filters.reshape(-1, *(1,) * (windows.ndim - 2)))
    return _add_bias(scale, bias if bias is None else np.abs(bias))


def _add_bias(result: Array, bias: Array | None) -> Array:
    if bias is not None:
        result += bias.reshape(-1, *(1,) * (result.ndim - 2))
    return result
