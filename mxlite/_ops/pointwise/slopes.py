"""The operators that multiply a gradient, `head`, by a pointwise function's slope in one pass."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.adjoints import summed_to
from mxlite._ops.arithmetic import Array, as_real
from mxlite._ops.checks import broadcast_shapes, check_alike, check_same_dtype
from mxlite._ops.family import define
from mxlite._ops.pointwise.derivatives import Rule, of_one
from mxlite._ops.scalars import saturated
from mxlite._runtime import Argument, Operator, Spec, calls, operator


class Backward(Operator):
    """A gradient, `head`, times the slope of an activation, which follows from that activation's `result`."""

    function: ClassVar[str]
    formula: ClassVar[Callable[[Array, Array], Array]]

    def infer(self, head: Spec, result: Spec) -> Spec:
        return check_alike({"head": head, "result": result})

    def reference(self, head: Array, result: Array) -> Array:
        return type(self).formula(as_real(head), as_real(result))

    def gradient_head(self, grad: NDArray, result: NDArray) -> NDArray:
        again: Callable[..., NDArray] = getattr(calls, self.name)
        return again(grad, result)


def _backward(activation: str, formula: Callable[[Array, Array], Array], curvature: Rule | None = None) -> None:
    name, doc = f"_backward_{activation}", f"Return `head` times the slope of {activation} where it gave `result`."
    rules: dict[str, Any] = {"gradient_result": of_one(curvature)} if curvature else {}
    define(Backward, name, ["head", "result"], doc, function=name[1:], formula=formula, **rules)


_backward("relu", lambda head, y: np.where(y > 0, head, np.maximum(y, 0)))
_backward("sigmoid", lambda head, y: head * y * (1 - y), lambda grad, head, result: grad * head * (1 - 2 * result))
_backward("tanh", lambda head, y: head * (1 - y * y), lambda grad, head, result: grad * head * result * -2)


@operator("_backward_clip", inputs=["head", "data"])
class ClipBackward(Operator):
    """Return `head`, with zeros where `data` is below `a_min` or above `a_max`, and NaN where it is NaN."""

    a_min: Argument
    a_max: Argument

    def infer(self, head: Spec, data: Spec) -> Spec:
        return check_alike({"head": head, "data": data})

    def reference(self, head: Array, data: Array) -> Array:
        low, high = saturated(self.a_min, data.dtype), saturated(self.a_max, data.dtype)
        return np.where(np.isnan(data), data, np.where((data < low) | (data > high), 0, head))

    def gradient_head(self, grad: NDArray, data: NDArray) -> Any:
        return calls._backward_clip(grad, data, self.a_min, self.a_max)


class BinaryBackward(Operator):
    """`head` times a slope of a function of `lhs` and `rhs`. All three broadcast."""

    function: ClassVar[str]
    cost: ClassVar[int] = 1  # As in the table of functions.

    def infer(self, head: Spec, lhs: Spec, rhs: Spec) -> Spec:
        check_same_dtype({"head": head, "lhs": lhs, "rhs": rhs})
        return Spec(broadcast_shapes(head.shape, broadcast_shapes(lhs.shape, rhs.shape)), head.dtype)

    def gradient_head(self, grad: NDArray, lhs: NDArray, rhs: NDArray, specs: Sequence[Spec]) -> NDArray:
        return summed_to(getattr(calls, self.name)(grad, lhs, rhs), specs[0].shape)


class _Choice(BinaryBackward):
    """It chooses, as a product with a mask would make NaN of an infinite `head` that does not count."""

    holds: ClassVar[np.ufunc]

    def reference(self, head: Array, lhs: Array, rhs: Array) -> Array:
        chosen = np.where(self.holds(lhs, rhs), head, 0)
        return np.where(np.isnan(lhs) | np.isnan(rhs), np.nan, chosen) if head.dtype.kind == "f" else chosen


def _choice(holds: np.ufunc, sign: str) -> None:
    name = f"_backward_{holds.__name__}"
    doc = f"Return `head` where `lhs` {sign} `rhs`, NaN where either is NaN, and elsewhere 0."
    define(_Choice, name, ["head", "lhs", "rhs"], doc, function=name[1:], holds=holds)


_choice(np.greater, ">")
_choice(np.greater_equal, ">=")


@operator("_backward_divisor", inputs=["head", "lhs", "rhs"])
class DivisorBackward(BinaryBackward):
    """Return `-head * lhs / rhs ** 2`, in an order that does not overflow or underflow on the way."""

    function, cost = "backward_divisor", 2

    def reference(self, head: Array, lhs: Array, rhs: Array) -> Array:
        head, lhs, rhs = map(as_real, (head, lhs, rhs))
        quotient = lhs / rhs
        product = head * quotient
        is_whole = np.isfinite(product) & (np.abs(product) >= np.finfo(product.dtype).tiny)
        return -np.where(is_whole | (quotient == 0), product / rhs, head / rhs * quotient)

    def gradient_lhs(self, grad: NDArray, head: NDArray, rhs: NDArray, specs: Sequence[Spec]) -> NDArray:
        return summed_to(calls._backward_divisor(grad, head, rhs), specs[1].shape)

    def gradient_rhs(self, grad: NDArray, out: NDArray, rhs: NDArray, specs: Sequence[Spec]) -> NDArray:
        return summed_to(grad * out / rhs * -2, specs[2].shape)
