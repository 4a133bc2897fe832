"""The activation functions of neural networks."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.arithmetic import Array, sigmoid, softsign, widened
from mxlite._ops.checks import check_floating, check_same_dtype
from mxlite._ops.layers.layer import Layer
from mxlite._ops.pointwise.special import gelu
from mxlite._runtime import Operator, Shape, Spec, calls, operator
from mxlite._runtime.config import Settings
from mxlite.errors import InvalidValueError

SELU_ALPHA = 1.6732632423543772
SELU_SCALE = 1.0507009873554805


@operator("Activation", inputs=["data"])
class Activation(Operator):
    """Apply the function `act_type` to each element. 'softrelu' is log(1 + exp(x))."""

    act_type: Literal["relu", "sigmoid", "tanh", "softrelu", "softsign"]

    def infer(self, data: Spec) -> Spec:
        check_floating(data)
        return data

    def reference(self, data: Array) -> Array:
        x = widened(data)
        match self.act_type:
            case "relu":
                return np.maximum(x, 0)
            case "sigmoid":
                return sigmoid(x)
            case "tanh":
                return np.tanh(x)
            case "softrelu":
                return np.logaddexp(x, 0)
            case "softsign":
                return softsign(x)

    def gradient(self, grad: NDArray, out: NDArray) -> NDArray:
        # All go by the result, which the next layer keeps anyway.
        match self.act_type:
            case "relu":
                return calls._backward_relu(grad, out)
            case "sigmoid":
                return calls._backward_sigmoid(grad, out)
            case "tanh":
                return calls._backward_tanh(grad, out)
            case "softrelu":
                return grad * -calls.expm1(-out)
            case "softsign":
                return grad * calls.square(1 - calls.abs(out))


@operator("LeakyReLU", inputs=["data", "gamma?"])
class LeakyReLU(Layer):
    """Apply a rectifier that lets part of each negative element x through.

    For x below 0, 'leaky' gives slope * x and 'elu' gives slope * (exp(x) - 1). 'prelu' takes its slopes from
    `gamma`, which has one for each channel (axis 1) or one for all. 'rrelu' takes the middle of its two bounds,
    and in training a slope for each element, drawn evenly from between them.
    'selu' is the self-normalising multiple of 'elu', and 'gelu' is x * (1 + erf(x / sqrt(2))) / 2 for every x.
    """

    act_type: Literal["leaky", "prelu", "rrelu", "elu", "selu", "gelu"] = "leaky"
    slope: float = 0.25
    lower_bound: float = 0.125
    upper_bound: float = 0.334

    @property
    def negative_slope(self) -> float:
        """The slope of 'leaky' and 'rrelu', and the alpha of 'elu'."""
        return (self.lower_bound + self.upper_bound) / 2 if self.act_type == "rrelu" else self.slope

    def used_inputs(self) -> list[str]:
        return ["data", "gamma"] if self.act_type == "prelu" else ["data"]

    def gamma_shape(self, data: Spec, gamma: Spec) -> Shape:
        """Return the shape, of the rank of `data`, in which `gamma` broadcasts against it."""
        if gamma.ndim <= 2 <= data.ndim:  # It ends at the channels.
            return (1, *gamma.shape)[-2:] + (1,) * (data.ndim - 2)
        return gamma.shape

    def parameters(self, data: Spec) -> dict[str, Shape]:
        return {"gamma": data.shape[1:2] or data.shape} if self.act_type == "prelu" else {}

    def reason(self, data: Spec) -> str:
        return f"act_type is {self.act_type!r} and data has shape {data.shape}"

    def infer(self, data: Spec, gamma: Spec | None = None) -> Spec:
        if gamma is None or self.act_type != "prelu":
            self.check_parameters(data, gamma)
            return data
        check_floating(data)
        check_same_dtype({"data": data, "gamma": gamma})
        shape = self.gamma_shape(data, gamma)
        if len(shape) != data.ndim or any(ours not in (1, n) for ours, n in zip(shape, data.shape, strict=True)):
            raise InvalidValueError(
                f"gamma has shape {gamma.shape}, expected {self.parameters(data)['gamma']}, (1,), "
                f"or a shape of the same rank that broadcasts to that of data, {data.shape}"
            )
        return data

    def reference(self, data: Array, gamma: Array | None = None) -> Array:
        x = widened(data)
        match self.act_type:
            case "gelu":
                return gelu(x)
            case "selu":
                return SELU_SCALE * np.where(x > 0, x, SELU_ALPHA * np.expm1(x))
            case "elu":
                return np.where(x > 0, x, self.negative_slope * np.expm1(x))
        slope = self.negative_slope if gamma is None else gamma.reshape(self.gamma_shape(data, gamma))
        return np.where(x > 0, x, slope * x)

    def expands(self, settings: Settings) -> bool:
        return self.act_type == "rrelu" and settings.training

    def expand(self, data: NDArray, gamma: None = None) -> NDArray:
        slopes = calls._random_uniform(self.lower_bound, self.upper_bound, shape=data.shape, dtype=data.dtype)
        return calls.LeakyReLU(data, slopes, act_type="prelu")

    def gradient_data(self, grad: NDArray, data: NDArray, gamma: NDArray | None, specs: Sequence[Spec]) -> NDArray:
        slope: NDArray | float = self.negative_slope
        if self.act_type == "gelu":
            density = calls.exp(calls.square(data) * -0.5) / math.sqrt(2 * math.pi)
            return grad * (calls.erf(data * math.sqrt(0.5)) * 0.5 + 0.5 + data * density)
        if self.act_type in ("elu", "selu"):
            grad, alpha = (grad * SELU_SCALE, SELU_ALPHA) if self.act_type == "selu" else (grad, self.slope)
            slope = calls.exp(calls._minimum_scalar(data, 0)) * alpha
        elif gamma is not None:
            slope = gamma._view(self.gamma_shape(*specs))
        return calls.where(data > 0, grad, grad * slope)

    def gradient_gamma(self, grad: NDArray, data: NDArray, specs: Sequence[Spec]) -> NDArray:
        terms = grad * calls._minimum_scalar(data, 0)
        shared = [axis for axis, extent in enumerate(self.gamma_shape(*specs)) if extent == 1]
        return (calls.sum(terms, shared) if shared else terms)._view(specs[1].shape)


@operator("hard_sigmoid", inputs=["data"])
class HardSigmoid(Operator):
    """Return alpha * x + beta for each element x, limited to the range from 0 to 1."""

    alpha: float = 0.2
    beta: float = 0.5

    def infer(self, data: Spec) -> Spec:
        check_floating(data)
        return data

    def reference(self, data: Array) -> Array:
        return np.clip(self.alpha * widened(data) + self.beta, 0, 1)

    def gradient(self, grad: NDArray, out: NDArray) -> NDArray:
        return calls._backward_relu(grad * self.alpha, out * (1 - out))  # That is 0 at both limits.
