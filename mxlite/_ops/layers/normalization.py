"""Layers that rescale data by its statistics."""

import math
from collections.abc import Callable, Sequence
from typing import ClassVar, Literal

import numpy as np

from mxlite._core import NDArray, is_recording
from mxlite._ops.adjoints import reshaped
from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import check_alike, check_at_least, check_axis, check_floating, check_rank, check_same_dtype
from mxlite._ops.headroom import at_least_float32, precise, updated_in_float32, with_headroom
from mxlite._ops.layers.layer import Layer
from mxlite._ops.layers.normalization_training import batch_norm_gradients, centred
from mxlite._runtime import Operator, Shape, Spec, calls, operator
from mxlite._runtime.config import UNRECORDED, Settings
from mxlite.errors import InvalidValueError


class _Normalization(Layer):
    """A layer whose parameters each hold a value for every position along one axis."""

    def parameter_axis(self, data: Spec) -> int:
        raise NotImplementedError

    def parameters(self, data: Spec) -> dict[str, Shape]:
        return dict.fromkeys(self.input_names()[1:], (data.shape[self.parameter_axis(data)],))

    def reason(self, data: Spec) -> str:
        return f"it holds a value for each position along axis {self.parameter_axis(data)} of data {data.shape}"

    def _aligned(self, parameter: Array, data: Array) -> Array:
        return parameter.reshape(parameter.shape + (1,) * (data.ndim - 1 - self.parameter_axis(data)))

    @with_headroom
    def _standardize(self, data: Array, gamma: Array, beta: Array, axes: Shape, eps: float) -> list[Array]:
        """Return the result, and the mean and deviation over `axes`."""
        offsets, mean, variance = centred(data, axes)
        deviation = np.sqrt(variance + eps)
        return [offsets / deviation * self._aligned(gamma, data) + self._aligned(beta, data), mean, deviation]


@operator("BatchNorm", inputs=["data", "gamma", "beta", "moving_mean", "moving_var"])
class BatchNorm(_Normalization):
    """Return (data - moving_mean) / sqrt(moving_var + eps) * gamma + beta, with one parameter a channel on `axis`.

    With `fix_gamma`, the default, gamma counts as 1. The parameters of float16 data may be float32.
    `output_mean_var` adds two outputs: the mean and, as in MXNet, 1 / sqrt(variance + eps).

    In training, unless `use_global_stats`, it takes the batch's own mean and biased variance. If the call is also
    recorded, each moving statistic becomes momentum * itself + (1 - momentum) * the batch's.
    """

    auxiliary = ("moving_mean", "moving_var")
    gives_variance: ClassVar[bool] = False  # Whether the third output is the variance itself.

    eps: float = 1e-3
    momentum: float = 0.9
    fix_gamma: bool = True
    use_global_stats: bool = False
    output_mean_var: bool = False
    axis: int = 1
    cudnn_off: bool = False
    min_calib_range: float | None = None
    max_calib_range: float | None = None

    def output_names(self) -> list[str]:
        return ["output", "mean", "var"] if self.output_mean_var else ["output"]

    def parameter_axis(self, data: Spec) -> int:
        return check_axis(self.axis, data.ndim)

    def infer(self, data: Spec, gamma: Spec, *others: Spec) -> Spec | list[Spec]:
        if data.dtype == np.float16 and gamma.dtype == np.float32:
            check_same_dtype(self.check_shapes(data, gamma, *others))
        else:
            self.check_parameters(data, gamma, *others)
        return [data, gamma, gamma] if self.output_mean_var else data

    @with_headroom
    def reference(self, data: Array, gamma: Array, beta: Array, mean: Array, variance: Array) -> Array:
        inverse = 1 / np.sqrt(precise(variance) + self.eps)
        scale = (inverse if self.fix_gamma else inverse * gamma).astype(data.dtype)
        result = data - self._aligned(mean, data)
        result *= self._aligned(scale, data)
        result += self._aligned(beta, data)
        return [result, mean, variance if self.gives_variance else inverse] if self.output_mean_var else result

    def expands(self, settings: Settings) -> bool:
        return settings.training and not self.use_global_stats

    def expand(self, data: NDArray, gamma: NDArray, beta: NDArray, *moving: NDArray) -> NDArray | list[NDArray]:
        parameters = map(at_least_float32, (gamma, beta))  # The statistics take their dtype.
        out, mean, variance = calls._BatchNormTraining(data, *parameters, self.eps, self.fix_gamma, self.axis)
        # MXNet moves them in the backward pass, so a call that can have none leaves the model as it is.
        if is_recording() and data.size:
            with UNRECORDED, updated_in_float32(*moving) as averages:
                for average, batch in zip(averages, (mean, variance), strict=True):
                    calls.elemwise_add(average * self.momentum, batch * (1 - self.momentum), out=average)
        if not self.output_mean_var:
            return out
        statistics = mean, variance if self.gives_variance else calls.rsqrt(variance + self.eps)
        return [out, *(each.astype(gamma.dtype, copy=False) for each in statistics)]

    def gradient(
        self,
        grad: NDArray,
        data: NDArray,
        gamma: NDArray,
        moving_mean: NDArray,
        moving_var: NDArray,
        wanted: Sequence[bool],
    ) -> list[NDArray | None]:
        attributes = {"eps": self.eps, "axis": self.axis, "use_global_stats": True}
        if not any(wanted[3:]):
            return batch_norm_gradients(
                grad, data, gamma, moving_mean, moving_var, fix_gamma=self.fix_gamma, **attributes
            )
        gain = calls.ones_like(gamma) if self.fix_gamma else gamma
        to_data, to_gain, to_beta = batch_norm_gradients(grad, data, gain, moving_mean, moving_var, **attributes)
        inverse = calls.rsqrt(moving_var + self.eps)
        to_statistics = -to_beta * gain * inverse, -0.5 * to_gain * gain * inverse * inverse
        return [to_data, None if self.fix_gamma else to_gain, to_beta, *to_statistics]


@operator("LayerNorm", inputs=["data", "gamma", "beta"])
class LayerNorm(_Normalization):
    """Return (data - mean) / sqrt(variance + eps) * gamma + beta, with statistics and parameters along `axis`.

    `output_mean_var` adds two outputs, of extent 1 on that axis: the mean and sqrt(variance + eps).
    """

    axis: int = -1
    eps: float = 1e-5
    output_mean_var: bool = False

    def output_names(self) -> list[str]:
        return ["output", "mean", "std"] if self.output_mean_var else ["output"]

    def parameter_axis(self, data: Spec) -> int:
        return check_axis(self.axis, data.ndim)

    def infer(self, data: Spec, gamma: Spec, beta: Spec) -> Spec | list[Spec]:
        self.check_parameters(data, gamma, beta)
        axis = self.parameter_axis(data)
        statistic = Spec((*data.shape[:axis], 1, *data.shape[axis + 1 :]), data.dtype)
        return [data, statistic, statistic] if self.output_mean_var else data

    def reference(self, data: Array, gamma: Array, beta: Array) -> Array:
        outputs = self._standardize(data, gamma, beta, (self.axis,), self.eps)
        return outputs if self.output_mean_var else outputs[0]

    def gradient(self, grad: NDArray, data: NDArray, gamma: NDArray) -> list[NDArray]:
        def swapped(array: NDArray) -> NDArray:
            return array if self.axis % data.ndim == data.ndim - 1 else calls.SwapAxis(array, self.axis, -1)

        to_data, *to_parameters = calls._backward_LayerNorm(swapped(grad), swapped(data), gamma, self.eps)
        return [swapped(to_data), *to_parameters]


@operator("InstanceNorm", inputs=["data", "gamma", "beta"])
class InstanceNorm(_Normalization):
    """Standardise each channel of each sample over its spatial axes, then apply the channel's `gamma` and `beta`."""

    eps: float = 1e-3

    def parameter_axis(self, data: Spec) -> int:
        check_rank(data, 3)
        return 1

    def infer(self, data: Spec, gamma: Spec, beta: Spec) -> Spec:
        self.check_parameters(data, gamma, beta)
        return data

    def reference(self, data: Array, gamma: Array, beta: Array) -> Array:
        return self._standardize(data, gamma, beta, tuple(range(2, data.ndim)), self.eps)[0]

    def gradient(self, grad: NDArray, data: NDArray, gamma: NDArray) -> NDArray | list[NDArray]:
        return calls._backward_GroupNorm(grad, data, gamma, self.eps) if data.size else [grad]


@operator("GroupNorm", inputs=["data", "gamma", "beta"])
class GroupNorm(_Normalization):
    """Standardise each of a sample's `num_groups` groups of channels, then apply the group's `gamma` and `beta`.

    `output_mean_var` adds two outputs, of shape (batch, num_groups): the mean and sqrt(variance + eps).
    """

    num_groups: int = 1
    eps: float = 1e-5
    output_mean_var: bool = False

    def output_names(self) -> list[str]:
        return ["output", "mean", "std"] if self.output_mean_var else ["output"]

    def parameter_axis(self, data: Spec) -> int:
        return 1

    def parameters(self, data: Spec) -> dict[str, Shape]:
        check_rank(data, 3)
        check_at_least(1, num_groups=self.num_groups)
        if data.shape[1] % self.num_groups:
            raise InvalidValueError(f"num_groups is {self.num_groups}, expected a divisor of axis 1 of {data.shape}")
        return dict.fromkeys(["gamma", "beta"], (self.num_groups,))

    def reason(self, data: Spec) -> str:
        return f"it holds a value for each group, and num_groups is {self.num_groups}"

    def infer(self, data: Spec, gamma: Spec, beta: Spec) -> Spec | list[Spec]:
        self.check_parameters(data, gamma, beta)
        statistic = Spec((data.shape[0], self.num_groups), data.dtype)
        return [data, statistic, statistic] if self.output_mean_var else data

    def reference(self, data: Array, gamma: Array, beta: Array) -> Array:
        groups = data.reshape(len(data), self.num_groups, math.prod(data.shape[1:]) // self.num_groups)
        result, mean, deviation = self._standardize(groups, gamma, beta, (2,), self.eps)
        result = result.reshape(data.shape)
        return [result, mean[..., 0], deviation[..., 0]] if self.output_mean_var else result

    def gradient(self, grad: NDArray, data: NDArray, gamma: NDArray) -> NDArray | list[NDArray]:
        return calls._backward_GroupNorm(grad, data, gamma, self.eps) if data.size else [grad]


@operator("L2Normalization", inputs=["data"])
class L2Normalization(Operator):
    """Divide `data` by sqrt(sum(data ** 2) + eps).

    The sum is over a whole sample ('instance'), over axis 1 ('channel'), or over the axes after it ('spatial').
    """

    eps: float = 1e-10
    mode: Literal["instance", "channel", "spatial"] = "instance"

    def axes(self, data: Spec) -> tuple[int, ...]:
        return (1,) if self.mode == "channel" else tuple(range(2 if self.mode == "spatial" else 1, data.ndim))

    def infer(self, data: Spec) -> Spec:
        check_floating(data)
        check_rank(data, {"instance": 1, "channel": 2, "spatial": 3}[self.mode])
        return data

    @with_headroom
    def reference(self, data: Array) -> Array:
        squares = np.square(data, dtype=np.promote_types(data.dtype, np.float64))
        return data / np.sqrt(squares.sum(self.axes(data), keepdims=True) + self.eps)

    def gradient(self, grad: NDArray, data: NDArray, specs: Sequence[Spec]) -> NDArray:
        def reduced(reduce: Callable[..., NDArray], terms: NDArray) -> NDArray:
            # To a reduction, no axes mean all.
            return reduce(terms, axes, keepdims=True) if (axes := self.axes(specs[0])) else terms

        if not data.size:
            return grad
        # Squares of shares of the peak are in range. It cancels, so it needs no gradient of its own.
        peak = calls._maximum_scalar(reduced(calls.max, abs(data.detach())), math.sqrt(abs(self.eps)))
        shares, floor = data / peak, math.sqrt(abs(self.eps)) / peak
        inverse = calls.rsqrt(
            reduced(calls.sum, calls.square(shares)) + math.copysign(1, self.eps) * calls.square(floor)
        )
        unit = shares * inverse
        return (grad - unit * reduced(calls.sum, grad * unit)) * inverse / peak


class _LocalResponse(Operator):
    alpha: float = 1e-4
    beta: float = 0.75
    knorm: float = 2.0
    nsize: int

    def _check(self, data: Spec) -> Spec:
        check_floating(data)
        check_rank(data, 4, 4)
        if self.nsize < 1 or self.nsize % 2 == 0:
            raise InvalidValueError(f"nsize is {self.nsize}, expected a positive odd number, to centre on a channel")
        return data

    def _window_sums(self, terms: Array) -> Array:
        total = terms.copy()
        for distance in range(1, min(self.nsize // 2 + 1, terms.shape[1])):
            total[:, distance:] += terms[:, :-distance]
            total[:, :-distance] += terms[:, distance:]
        return total

    def _base(self, data: Array) -> Array:
        return self.knorm + self.alpha / self.nsize * self._window_sums(np.square(data))


@operator("LRN", inputs=["data"])
class LRN(_LocalResponse):
    """Divide 4-D `data` by (knorm + alpha / nsize * s) ** beta, where s sums the squares of `nsize` nearby channels."""

    def infer(self, data: Spec) -> Spec:
        return self._check(data)

    @with_headroom
    def reference(self, data: Array) -> Array:
        return data * self._base(data) ** -self.beta

    def gradient(self, grad: NDArray, data: NDArray) -> NDArray:
        return calls._backward_LRN(grad, data, **vars(self))


@operator("_backward_LRN", inputs=["head", "data"])
class LRNBackward(_LocalResponse):
    """Return the gradient of `LRN`'s data."""

    def infer(self, head: Spec, data: Spec) -> Spec:
        return self._check(check_alike({"head": head, "data": data}))

    @with_headroom
    def reference(self, head: Array, data: Array) -> Array:
        base = self._base(data)
        direct = head * base**-self.beta
        return direct - 2 * self.alpha * self.beta / self.nsize * data * self._window_sums(direct * data / base)

    def gradient(self, grad: NDArray, head: NDArray, data: NDArray) -> list[NDArray]:
        def nearby(terms: NDArray) -> NDArray:
            columns = reshaped(terms, (len(data), 1, data.shape[1], math.prod(data.shape[2:])))
            sums = calls.Pooling(columns, kernel=(self.nsize, 1), pad=(self.nsize // 2, 0), pool_type="sum")
            return reshaped(sums, data.shape)

        if not data.size:
            return [grad, grad]
        rate = 2 * self.alpha / self.nsize
        base = self.knorm + rate / 2 * nearby(calls.square(data))
        change = rate * nearby(grad * data)  # That of `base`, as the data move along `grad`.
        scale = base**-self.beta
        slope = -self.beta * scale / base
        to_base = head * slope * (grad - (self.beta + 1) * data * change / base)
        to_data = head * slope * change + rate * (grad * nearby(head * data * slope) + data * nearby(to_base))
        return [grad * scale + data * slope * change, to_data]
