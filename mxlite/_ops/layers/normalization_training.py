"""The private operators behind the training of the normalisation layers."""

import math
from typing import Any

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import check_alike, check_axis, check_floating, check_rank, check_same_dtype, check_shape
from mxlite._ops.headroom import precise, with_headroom
from mxlite._runtime import Operator, Shape, Spec, calls, operator
from mxlite.errors import InvalidValueError


def _check_vectors(data: Spec, axis: int, **vectors: Spec) -> None:
    check_floating(data)
    check_same_dtype(vectors)
    for name, vector in vectors.items():
        check_floating(vector, name)
        expected = (data.shape[check_axis(axis, data.ndim)],)
        check_shape(name, vector, expected, f"it holds a value for each position along axis {axis} of {data.shape}")


def _other_axes(data: Array, axis: int) -> Shape:
    return tuple(other for other in range(data.ndim) if other != axis % data.ndim)


def centred(data: Array, axes: Shape) -> tuple[Array, Array, Array]:
    """Return `data` less its mean over `axes`, that mean and the variance, in at least float64. Of nothing, NaN."""
    count, wide = math.prod(data.shape[axis] for axis in axes), np.promote_types(data.dtype, np.float64)
    mean = data.sum(axes, wide, keepdims=True) / count
    offsets = data - mean
    if data.dtype == wide:  # The mean has no digits to spare, and its rounding may exceed the spread.
        offsets -= offsets.sum(axes, keepdims=True) / count
    return offsets, mean, np.square(offsets).sum(axes, keepdims=True) / count


def _through_statistics(grad: Array, standard: Array, axes: Shape) -> Array:
    """Take from `grad` what the mean and the variance over `axes` absorb of a change in the data."""
    if not grad.size:
        return grad
    return grad - grad.mean(axes, keepdims=True) - standard * (grad * standard).mean(axes, keepdims=True)


class BatchStatistics(Operator):
    """The attributes that BatchNorm's two passes share."""

    eps: float = 1e-3
    fix_gamma: bool = False
    axis: int = 1

    def _gain(self, gamma: Array, axes: Shape) -> Array:
        return 1 if self.fix_gamma else np.expand_dims(gamma, axes)


@operator("_BatchNormTraining", inputs=["data", "gamma", "beta"])
class BatchNormTraining(BatchStatistics):
    """Normalise `data` by its own statistics. The further outputs are those: the mean and the biased variance."""

    def output_names(self) -> list[str]:
        return ["output", "mean", "var"]

    def infer(self, data: Spec, gamma: Spec, beta: Spec) -> list[Spec]:
        _check_vectors(data, self.axis, gamma=gamma, beta=beta)
        return [data, gamma, gamma]

    @with_headroom
    def reference(self, data: Array, gamma: Array, beta: Array) -> list[Array]:
        axes = _other_axes(data, self.axis)
        offsets, mean, variance = centred(data, axes)
        scale = self._gain(gamma, axes) / np.sqrt(variance + self.eps)
        return [offsets * scale + np.expand_dims(beta, axes), mean.ravel(), variance.ravel()]

    def gradient(self, grad: NDArray, data: NDArray, gamma: NDArray, hidden: list[NDArray]) -> list[Any]:
        return batch_norm_gradients(grad, data, gamma, *hidden, **vars(self))


@operator("_backward_BatchNorm", inputs=["grad", "data", "gamma", "mean", "variance"])
class BatchNormBackward(BatchStatistics):
    """Return the gradients of data, of beta, and unless `fix_gamma` of gamma.

    The statistics are those of `data`, unless `use_global_stats`.
    """

    use_global_stats: bool = False

    def output_names(self) -> list[str]:
        return ["data", "beta"] if self.fix_gamma else ["data", "beta", "gamma"]

    def infer(self, grad: Spec, data: Spec, gamma: Spec, mean: Spec, variance: Spec) -> list[Spec]:
        check_alike({"grad": grad, "data": data})
        _check_vectors(data, self.axis, gamma=gamma, mean=mean, variance=variance)
        return [data, gamma] if self.fix_gamma else [data, gamma, gamma]

    @with_headroom
    def reference(self, grad: Array, data: Array, gamma: Array, mean: Array, variance: Array) -> list[Array]:
        axes = _other_axes(data, self.axis)
        grad = precise(grad)
        if self.use_global_stats:
            offsets, variance = precise(data) - np.expand_dims(mean, axes), precise(np.expand_dims(variance, axes))
        else:  # The given ones were rounded, perhaps to infinity.
            offsets, _, variance = centred(data, axes)
        inverse = 1 / np.sqrt(variance + self.eps)
        standard = offsets * inverse
        free = grad if self.use_global_stats else _through_statistics(grad, standard, axes)
        to_gamma = [] if self.fix_gamma else [(grad * standard).sum(axes)]
        return [free * (self._gain(gamma, axes) * inverse), grad.sum(axes), *to_gamma]


def batch_norm_gradients(*arrays: NDArray, **attributes: object) -> list[Any]:
    """Call `_backward_BatchNorm`, and return the gradients of data, gamma (None if it is fixed) and beta."""
    to_data, to_beta, *to_gamma = calls._backward_BatchNorm(*arrays, **attributes)
    return [to_data, to_gamma[0] if to_gamma else None, to_beta]


@operator("_backward_LayerNorm", inputs=["grad", "data", "gamma"])
class LayerNormBackward(Operator):
    """Return the gradients of `LayerNorm`'s data, gamma and beta, for the last axis."""

    eps: float = 1e-5

    def output_names(self) -> list[str]:
        return ["data", "gamma", "beta"]

    def infer(self, grad: Spec, data: Spec, gamma: Spec) -> list[Spec]:
        check_alike({"grad": grad, "data": data})
        _check_vectors(data, -1, gamma=gamma)
        check_same_dtype({"data": data, "gamma": gamma})
        return [data, gamma, gamma]

    @with_headroom
    def reference(self, grad: Array, data: Array, gamma: Array) -> list[Array]:
        others, grad = _other_axes(data, -1), precise(grad)
        offsets, _, variance = centred(data, (-1,))
        deviation = np.sqrt(variance + self.eps)
        standard = offsets / deviation
        to_data = _through_statistics(grad * gamma, standard, (-1,)) / deviation
        return [to_data, (grad * standard).sum(others), grad.sum(others)]


@operator("_backward_GroupNorm", inputs=["grad", "data", "gamma"])
class GroupNormBackward(Operator):
    """Return the gradients of `GroupNorm`'s data, gamma and beta. `InstanceNorm` has a group for each channel."""

    eps: float = 1e-5

    def output_names(self) -> list[str]:
        return ["data", "gamma", "beta"]

    def infer(self, grad: Spec, data: Spec, gamma: Spec) -> list[Spec]:
        check_alike({"grad": grad, "data": data})
        check_floating(data)
        check_rank(data, 3)
        check_rank(gamma, 1, 1, "gamma")
        check_same_dtype({"data": data, "gamma": gamma})
        if not gamma.size or data.shape[1] % gamma.size:
            raise InvalidValueError(f"gamma has shape {gamma.shape}, expected a divisor of axis 1 of {data.shape}")
        return [data, gamma, gamma]

    @with_headroom
    def reference(self, grad: Array, data: Array, gamma: Array) -> list[Array]:
        groups = len(data), len(gamma), math.prod(data.shape[1:]) // len(gamma)
        grad = precise(grad).reshape(groups)
        offsets, _, variance = centred(data.reshape(groups), (2,))
        deviation = np.sqrt(variance + self.eps)
        standard = offsets / deviation
        to_data = _through_statistics(grad * gamma[:, None], standard, (2,)) / deviation
        return [to_data.reshape(data.shape), (grad * standard).sum((0, 2)), grad.sum((0, 2))]
