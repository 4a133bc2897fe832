"""Softmax and its two relatives."""

import functools
from typing import Any, ClassVar

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import check_alike, check_axis, check_floating, check_shape
from mxlite._ops.family import define, with_parameters
from mxlite._ops.headroom import with_headroom
from mxlite._ops.scalars import as_indices
from mxlite._runtime import Call, DType, Operator, Spec, calls, operator
from mxlite.errors import InvalidTypeError, InvalidValueError


class Softmax(Operator):
    """The base of softmax, log_softmax and softmin, which `function` tells apart. Only the first takes a length."""

    function: ClassVar[str]

    axis: int = -1
    temperature: float | None = None
    dtype: DType | None = None
    use_length: bool = False

    @property
    def scale(self) -> float:
        """What the data is multiplied by before it is exponentiated."""
        return (-1 if self.function == "softmin" else 1) / (1 if self.temperature is None else self.temperature)

    def used_inputs(self) -> list[str]:
        return ["data", "length"] if self.use_length else ["data"]

    def infer(self, data: Spec, length: Spec | None = None) -> Spec:
        check_floating(data)
        axis = check_axis(self.axis, data.ndim)
        if self.temperature == 0:
            raise InvalidValueError("temperature is 0, expected a number that data can be divided by")
        if self.dtype is not None and self.dtype.kind != "f":
            raise InvalidTypeError(f"dtype is {self.dtype}, expected float16, float32 or float64")
        if self.use_length != (length is not None):
            given = "no length was" if length is None else "a length was"
            raise InvalidTypeError(f"use_length is {self.use_length}, but {given} given; only softmax takes one")
        if length is not None:
            rows = data.shape[:axis] + data.shape[axis + 1 :]
            check_shape("length", length, rows or (1,), f"that is data {data.shape} without axis {axis}")
        return Spec(data.shape, data.dtype if self.dtype is None else self.dtype)

    def reference(self, data: Array, length: Array | None = None) -> Array:
        z = np.moveaxis(data, self.axis, -1).astype(np.float64, order="C")
        z *= np.sign(self.scale)
        beyond = np.False_
        if length is not None:
            beyond = np.arange(z.shape[-1]) >= as_indices(length).reshape(*z.shape[:-1], 1)
            z[beyond] = -np.inf
        if abs(self.scale) != 1:
            z = _scaled_distances(z, abs(self.scale)).astype(np.float64, copy=False)
        result = log_softmax(z, -1) if self.function == "log_softmax" else np.where(beyond, 0, softmax(z, -1))
        return np.moveaxis(result, -1, self.axis)

    def gradient_data(self, grad: NDArray, out: NDArray) -> NDArray:
        return calls._backward_softmax(grad, out, self.axis, self.scale, self.function == "log_softmax")

    def lowered(self, call: Call) -> Operator:
        is_rounded = call.outputs[0].dtype.itemsize < max(call.inputs[0].dtype.itemsize, 4)
        return self._recomputing()(**vars(self)) if is_rounded and call.settings.recording else self

    @classmethod
    @functools.cache
    def _recomputing(cls) -> Any:
        """Return the variant for a result that has too few digits, or too little range, to give the gradient."""

        def gradient_data(self: Softmax, grad: NDArray, *inputs: NDArray) -> NDArray:
            attributes = vars(self) | {"dtype": None}
            out = getattr(calls, self.name)(*inputs, **attributes)
            return Softmax.gradient_data(self, grad.astype(out.dtype, copy=False), out)

        members = {
            "__doc__": cls.__doc__,
            "gradient_data": with_parameters(["grad", *cls.input_names()], gradient_data),
        }
        return type(cls.__name__, (cls,), members)


@operator("_backward_softmax", inputs=["head", "result"])
class SoftmaxBackward(Operator):
    """Return the gradient of the data, from the `result` of a softmax of `scale` times it, or its `logarithm`."""

    axis: int = -1
    scale: float = 1.0
    logarithm: bool = False

    def infer(self, head: Spec, result: Spec) -> Spec:
        check_floating(result, "result")
        check_axis(self.axis, result.ndim)
        return check_alike({"head": head, "result": result})

    def reference(self, head: Array, result: Array) -> Array:
        y = result.astype(np.float64)
        if self.logarithm:
            return (head - np.exp(y) * head.sum(self.axis, np.float64, keepdims=True)) * self.scale
        return y * (head - (head * y).sum(self.axis, keepdims=True)) * self.scale

    def gradient(self, grad: NDArray, head: NDArray, result: NDArray) -> list[NDArray]:
        def total(terms: NDArray) -> NDArray:
            return calls.sum(terms, self.axis, keepdims=True)

        grad = grad * self.scale
        if self.logarithm:
            weighted = grad * calls.exp(result)
            return [grad - total(weighted), -weighted * total(head)]
        centred = grad - total(grad * result)
        return [result * centred, head * centred - grad * total(head * result)]


@with_headroom
def _scaled_distances(rows: Array, scale: float) -> Array:
    """Scaling comes last, so that it neither overflows nor rounds away small differences between large values."""
    return (rows - rows.max(-1, keepdims=True, initial=-np.inf)) * scale


def _shifted(data: Array, axis: int) -> Array:
    # Shifting by the peak keeps exp finite and cancels in the ratio.
    return np.subtract(data, data.max(axis, keepdims=True, initial=-np.inf), dtype=np.float64)


def softmax(data: Array, axis: int) -> Array:
    powers = np.exp(_shifted(data, axis))
    return powers / powers.sum(axis, keepdims=True)


def log_softmax(data: Array, axis: int) -> Array:
    z = _shifted(data, axis)
    return z - np.log(np.exp(z).sum(axis, keepdims=True))


define(
    Softmax,
    "softmax",
    ["data", "length?"],
    """Exponentiate `data / temperature` and scale it to sum to 1 along `axis`.

    With `use_length`, only the first `length` elements of each row take part, and the others give 0.
    """,
    function="softmax",
)
define(
    Softmax,
    "log_softmax",
    ["data"],
    "Return the logarithm of the softmax along `axis`, which stays finite where the softmax would round to 0.",
    function="log_softmax",
)
define(Softmax, "softmin", ["data"], "Return the softmax of `-data` along `axis`.", function="softmin")
