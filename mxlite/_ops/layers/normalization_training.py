"""The private operators behind the training of the normalisation layers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.adjoints import reshaped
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


def _second_gradients(
    grads: Sequence[NDArray | None],
    inputs: Sequence[NDArray],
    shape: Shape,
    axes: Shape,
    eps: float,
    fixed: Sequence[NDArray] = (),
) -> list[NDArray]:
    """Differentiate the backward pass of a normalisation, given the `grads` of its results for data, gamma and beta.

    Return the gradients of its `inputs` (head, data and gamma), and of the mean and variance if those are `fixed`.
    The data count as having the 3-D `shape`, with parameters along the middle axis and statistics over `axes`.
    """

    def mean(terms: NDArray) -> NDArray:
        return calls.mean(terms, axes, keepdims=True)

    def through_standard(terms: NDArray) -> NDArray:
        """Multiply by the Jacobian of `standard`, which is symmetric."""
        return inverse * (terms if fixed else terms - mean(terms) - standard * mean(terms * standard))

    given = inputs[1], inputs[2], inputs[2]
    of_data, of_gamma, of_beta = (calls.zeros_like(x) if g is None else g for g, x in zip(grads, given, strict=True))
    head, data, of_data = (reshaped(array, shape) for array in (*inputs[:2], of_data))
    vectors = inputs[2], of_gamma, of_beta, *fixed
    gamma, of_gamma, of_beta, *statistics = (reshaped(vector, (1, shape[1], 1)) for vector in vectors)
    offsets = data - (statistics[0] if fixed else mean(data))
    inverse = calls.rsqrt((statistics[1] if fixed else mean(calls.square(offsets))) + eps)
    standard, scaled = offsets * inverse, head * gamma
    first, moved = through_standard(scaled), through_standard(of_data)
    to_head, to_data = gamma * moved + of_gamma * standard + of_beta, through_standard(of_gamma * head)
    to_vectors = [head * moved]
    if fixed:
        to_vectors += [-to_data, -0.5 * calls.square(inverse) * (of_data * first + to_data * offsets)]
    else:
        bend = standard * mean(of_data * first) + moved * mean(scaled * standard) + first * mean(of_data * standard)
        to_data = to_data - inverse * bend
    to_arrays = [reshaped(array, inputs[0].shape) for array in (to_head, to_data)]
    return to_arrays + [calls.sum(terms, (0, 2)) for terms in to_vectors]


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


@operator("_backward_BatchNorm", inputs=["head", "data", "gamma", "mean", "variance"])
class BatchNormBackward(BatchStatistics):
    """Return the gradients of data, of beta, and unless `fix_gamma` of gamma.

    The statistics are those of `data`, unless `use_global_stats`.
    """

    use_global_stats: bool = False

    def output_names(self) -> list[str]:
        return ["data", "beta"] if self.fix_gamma else ["data", "beta", "gamma"]

    def infer(self, head: Spec, data: Spec, gamma: Spec, mean: Spec, variance: Spec) -> list[Spec]:
        check_alike({"head": head, "data": data})
        _check_vectors(data, self.axis, gamma=gamma, mean=mean, variance=variance)
        return [data, gamma] if self.fix_gamma else [data, gamma, gamma]

    @with_headroom
    def reference(self, head: Array, data: Array, gamma: Array, mean: Array, variance: Array) -> list[Array]:
        axes = _other_axes(data, self.axis)
        head = precise(head)
        if self.use_global_stats:
            offsets, variance = precise(data) - np.expand_dims(mean, axes), precise(np.expand_dims(variance, axes))
        else:  # The given ones were rounded, perhaps to infinity.
            offsets, _, variance = centred(data, axes)
        inverse = 1 / np.sqrt(variance + self.eps)
        standard = offsets * inverse
        free = head if self.use_global_stats else _through_statistics(head, standard, axes)
        to_gamma = [] if self.fix_gamma else [(head * standard).sum(axes)]
        return [free * (self._gain(gamma, axes) * inverse), head.sum(axes), *to_gamma]

    def gradient(
        self,
        grads: Sequence[NDArray | None],
        head: NDArray,
        data: NDArray,
        gamma: NDArray,
        mean: NDArray,
        variance: NDArray,
    ) -> list[NDArray | None]:
        axis = self.axis % data.ndim
        shape = math.prod(data.shape[:axis]), data.shape[axis], math.prod(data.shape[axis + 1 :])
        of_gamma, gain = (None, calls.ones_like(gamma)) if self.fix_gamma else (grads[2], gamma)
        fixed = (mean, variance) if self.use_global_stats else ()
        found = _second_gradients((grads[0], of_gamma, grads[1]), (head, data, gain), shape, (0, 2), self.eps, fixed)
        return [*found[:2], None if self.fix_gamma else found[2], *found[3:]]


def batch_norm_gradients(*arrays: NDArray, **attributes: object) -> list[Any]:
    """Call `_backward_BatchNorm`, and return the gradients of data, gamma (None if it is fixed) and beta."""
    to_data, to_beta, *to_gamma = calls._backward_BatchNorm(*arrays, **attributes)
    return [to_data, to_gamma[0] if to_gamma else None, to_beta]


@operator("_backward_LayerNorm", inputs=["head", "data", "gamma"])
class LayerNormBackward(Operator):
    """Return the gradients of `LayerNorm`'s data, gamma and beta, for the last axis."""

    eps: float = 1e-5

    def output_names(self) -> list[str]:
        return ["data", "gamma", "beta"]

    def infer(self, head: Spec, data: Spec, gamma: Spec) -> list[Spec]:
        check_alike({"head": head, "data": data})
        _check_vectors(data, -1, gamma=gamma)
        check_same_dtype({"data": data, "gamma": gamma})
        return [data, gamma, gamma]

    @with_headroom
    def reference(self, head: Array, data: Array, gamma: Array) -> list[Array]:
        others, head = _other_axes(data, -1), precise(head)
        offsets, _, variance = centred(data, (-1,))
        deviation = np.sqrt(variance + self.eps)
        standard = offsets / deviation
        to_data = _through_statistics(head * gamma, standard, (-1,)) / deviation
        return [to_data, (head * standard).sum(others), head.sum(others)]

    def gradient(self, grads: Sequence[NDArray | None], head: NDArray, data: NDArray, gamma: NDArray) -> list[NDArray]:
        rows = math.prod(data.shape[:-1]), data.shape[-1], 1
        return _second_gradients(grads, (head, data, gamma), rows, (1,), self.eps)


@operator("_backward_GroupNorm", inputs=["head", "data", "gamma"])
class GroupNormBackward(Operator):
    """Return the gradients of `GroupNorm`'s data, gamma and beta. `InstanceNorm` has a group for each channel."""

    eps: float = 1e-5

    def output_names(self) -> list[str]:
        return ["data", "gamma", "beta"]

    def infer(self, head: Spec, data: Spec, gamma: Spec) -> list[Spec]:
        check_alike({"head": head, "data": data})
        check_floating(data)
        check_rank(data, 3)
        check_rank(gamma, 1, 1, "gamma")
        check_same_dtype({"data": data, "gamma": gamma})
        if not gamma.size or data.shape[1] % gamma.size:
            raise InvalidValueError(f"gamma has shape {gamma.shape}, expected a divisor of axis 1 of {data.shape}")
        return [data, gamma, gamma]

    @with_headroom
    def reference(self, head: Array, data: Array, gamma: Array) -> list[Array]:
        groups = len(data), len(gamma), math.prod(data.shape[1:]) // len(gamma)
        head = precise(head).reshape(groups)
        offsets, _, variance = centred(data.reshape(groups), (2,))
        deviation = np.sqrt(variance + self.eps)
        standard = offsets / deviation
        to_data = _through_statistics(head * gamma[:, None], standard, (2,)) / deviation
        return [to_data.reshape(data.shape), (head * standard).sum((0, 2)), head.sum((0, 2))]

    def gradient(self, grads: Sequence[NDArray | None], head: NDArray, data: NDArray, gamma: NDArray) -> list[NDArray]:
        groups = len(data), len(gamma), math.prod(data.shape[1:]) // len(gamma)
        return _second_gradients(grads, (head, data, gamma), groups, (2,), self.eps)
