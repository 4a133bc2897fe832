"""The activation functions of neural networks."""

from collections.abc import Sequence
from typing import Any, Literal

from mxlite._core import NDArray
from mxlite._ops.arithmetic import Array, widened
from mxlite._ops.checks import check_floating, check_same_dtype
from mxlite._ops.layers.layer import Layer
from mxlite._ops.pointwise.functions import FUNCTIONS, Function
from mxlite._runtime import Operator, Shape, Spec, calls, operator
from mxlite._runtime.config import Settings
from mxlite.errors import InvalidValueError

_SELU = 1.6732632423543772, 1.0507009873554805  # Its alpha and its scale.


class Activating(Operator):
    """A layer that applies a row of the table of functions, which its attributes choose, to floating-point data."""

    @property
    def row(self) -> Function:
        raise NotImplementedError

    @property
    def constants(self) -> tuple[float, ...]:
        """What the row's reference, derivative and loop take after the array."""
        return ()

    def infer(self, data: Spec) -> Spec:
        check_floating(data)
        return data

    def reference(self, data: Array) -> Array:
        return self.row.reference(widened(data), *self.constants)

    def gradient(self, grad: NDArray, out: NDArray) -> Any:
        # It goes by the result, which the next layer keeps anyway.
        return (self.row.by_result or self.row.derivatives[0])(grad, out, *self.constants)


@operator("Activation", inputs=["data"])
class Activation(Activating):
    """Apply the function `act_type` to each element. 'softrelu' is log(1 + exp(x))."""

    act_type: Literal["relu", "sigmoid", "tanh", "softrelu", "softsign"]

    @property
    def row(self) -> Function:
        return FUNCTIONS[self.act_type]


@operator("LeakyReLU", inputs=["data", "gamma?"])
class LeakyReLU(Layer, Activating):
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

    @property
    def row(self) -> Function:
        return FUNCTIONS[{"prelu": "leaky", "rrelu": "leaky", "selu": "elu"}.get(self.act_type, self.act_type)]

    @property
    def constants(self) -> tuple[float, ...]:
        return {"gelu": (), "elu": (self.slope, 1), "selu": _SELU}.get(self.act_type, (self.negative_slope,))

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
        slopes = self.constants if gamma is None else [gamma.reshape(self.gamma_shape(data, gamma))]
        return self.row.reference(widened(data), *slopes)

    def expands(self, settings: Settings) -> bool:
        return self.act_type == "rrelu" and settings.training

    def expand(self, data: NDArray, gamma: None = None) -> NDArray:
        slopes = calls._random_uniform(self.lower_bound, self.upper_bound, shape=data.shape, dtype=data.dtype)
        return calls.LeakyReLU(data, slopes, act_type="prelu")

    def gradient_data(self, grad: NDArray, data: NDArray, gamma: NDArray | None, specs: Sequence[Spec]) -> Any:
        slopes = self.constants if gamma is None else [gamma._view(self.gamma_shape(*specs))]
        return self.row.derivatives[0](grad, data, *slopes)

    def gradient_gamma(self, grad: NDArray, data: NDArray, specs: Sequence[Spec]) -> NDArray:
        terms = grad * calls._minimum_scalar(data, 0)
        shared = [axis for axis, extent in enumerate(self.gamma_shape(*specs)) if extent == 1]
        return (calls.sum(terms, shared) if shared else terms)._view(specs[1].shape)


@operator("hard_sigmoid", inputs=["data"])
class HardSigmoid(Activating):
    """Return alpha * x + beta for each element x, limited to the range from 0 to 1."""

    alpha: float = 0.2
    beta: float = 0.5

    @property
    def row(self) -> Function:
        return FUNCTIONS["hard_sigmoid"]

    @property
    def constants(self) -> tuple[float, ...]:
        return self.alpha, self.beta
