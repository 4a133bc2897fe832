"""The transposes of broadcasting, reducing and slicing, and other steps that many gradient rules share."""

from collections.abc import Sequence

from mxlite._core import NDArray
from mxlite._runtime import Shape, Spec, calls


def zeros(spec: Spec) -> NDArray:
    return reshaped(calls._zeros(shape=spec.shape, dtype=spec.dtype), spec.shape)  # np's may have no axes.


def nonzero(length: NDArray) -> NDArray:
    """Return 1 in place of 0, so that a vector of zeros over its `length` is zeros."""
    return length + (length == 0)


def reshaped(array: NDArray, shape: Shape) -> NDArray:
    """Return `array` in `shape` without copying it. If it has that shape already, it keeps its layout."""
    return array if array.shape == shape else array._view(shape)


def summed_to(grad: NDArray, shape: Shape) -> NDArray:
    """Sum `grad` over the axes along which an array of `shape` was broadcast."""
    if grad.shape == shape:
        return grad
    padded = (1,) * (grad.ndim - len(shape)) + shape
    axes = [axis for axis, extent in enumerate(grad.shape) if padded[axis] != extent]
    return reshaped(calls.sum(grad, axis=axes, keepdims=True) if axes else grad, shape)


def with_axes_kept(reduced: NDArray, shape: Shape, axes: Sequence[int]) -> NDArray:
    """Shape the result of reducing `axes` of `shape` as `keepdims` does."""
    return reshaped(reduced, tuple(1 if axis in axes else extent for axis, extent in enumerate(shape)))


def spread(reduced: NDArray, shape: Shape, axes: Sequence[int]) -> NDArray:
    """Repeat the result of reducing `axes` of `shape` along them."""
    return calls.broadcast_axis(with_axes_kept(reduced, shape, axes), axis=axes, size=[shape[axis] for axis in axes])


def placed(part: NDArray, shape: Shape, corner: Sequence[int] = ()) -> NDArray:
    """Return zeros of `shape` that hold `part` from `corner` on. Further axes start at 0."""
    if part.shape == shape:
        return part
    starts = (*corner, *[0] * (len(shape) - len(corner)))
    margins = [(start, whole - start - extent) for start, whole, extent in zip(starts, shape, part.shape, strict=True)]
    return calls.Pad(part, mode="constant", pad_width=[width for pair in margins for width in pair])
