"""The gradient rules of the elementwise families. No step of one overflows or underflows where the gradient fits."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.adjoints import nonzero, summed_to
from mxlite._ops.family import with_parameters
from mxlite._runtime import calls as _calls

Operand = NDArray | float
# Its parameters name what it reads, as those of a rule in a class do.
Rule = Callable[..., Any]
calls: Any = _calls  # mypy cannot follow a module's `__getattr__` from the lambdas of a table.


def _arrays(grad: NDArray, *operands: Operand, dtype: Any = None) -> list[NDArray]:
    """Return `grad` and the operands as arrays of `dtype`, by default that of `grad`."""
    dtype = dtype or grad.dtype
    return [
        each.astype(dtype, copy=False) if isinstance(each, NDArray) else calls._full(1, None, dtype, each)._view(())
        for each in (grad, *operands)
    ]


def _doubles(grad: NDArray, *operands: Operand) -> list[NDArray]:
    """Return them in float64, where no square of a float32 is out of range. The tape rounds the gradient."""
    return _arrays(grad, *operands, dtype=np.float64)


def _over_square(grad: NDArray, root: NDArray) -> NDArray:
    return grad / root / root


def _of_base(grad: NDArray, lhs: NDArray, rhs: Operand) -> Any:
    if not isinstance(rhs, NDArray) and rhs > 0:
        return grad * rhs * lhs ** (rhs - 1)
    grad, lhs, rhs = _doubles(grad, lhs, rhs)
    is_constant = (rhs == 0) * (calls.abs(lhs) < sys.float_info.min)  # There 0 * x ** -1 would be NaN.
    return grad * rhs * lhs ** (rhs - 1 + is_constant)


def _of_exponent(grad: NDArray, lhs: Operand, rhs: NDArray) -> Any:
    grad, lhs, rhs = _doubles(grad, lhs, rhs)
    is_constant = (lhs == 0) * (rhs >= 0)  # There 0 * log(0) would be NaN.
    return grad * (lhs + is_constant) ** rhs * calls.log(lhs + is_constant)


def _of_side(grad: NDArray, side: NDArray, other: Operand) -> Any:
    """Return the gradient of one side of `hypot`, which is 0 where both are."""
    grad, side, other = _doubles(grad, side, other)
    return grad * (side / nonzero(calls.broadcast_hypot(side, other)))


def _of_rise(grad: NDArray, rise: Operand, run: Operand) -> Any:
    """Return the gradient of `rise` in `arctan2(rise, run)`, which is 0 where both are."""
    grad, rise, run = _doubles(grad, rise, run)
    radius = nonzero(calls.broadcast_hypot(rise, run))
    return grad * (run / radius) / radius


def _of_term(grad: NDArray, term: NDArray, other: Operand, log_base: float = 1) -> Any:
    """Return the share of one of two terms in their sum, from their logarithms. Equal infinities share equally."""
    largest = float(np.finfo(grad.dtype).max)
    term, other = (calls.clip(each, -largest, largest) for each in _arrays(grad, term, other)[1:])
    return grad * calls.sigmoid((term - other) * log_base)


def _times_added(lhs: Operand, rhs: NDArray, remainder: NDArray) -> Any:
    """Return how often `rhs` was added to `lhs`. The floor of their rounded quotient could be off by one."""
    return calls.round(remainder / rhs - lhs / rhs)


def _if_real(grad: NDArray) -> NDArray:
    """Stop the gradient of a remainder of integers, as MXNet does."""
    return grad if np.issubdtype(grad.dtype, np.floating) else calls.zeros_like(grad)


UNARY: dict[str, Rule] = {
    "abs": lambda grad, data: grad * calls.sign(data),
    "negative": lambda grad: -grad,
    "relu": lambda grad, out: calls._backward_relu(grad, out),
    "square": lambda grad, data: grad * data * 2,
    "reciprocal": lambda grad, out: -grad * out * out,
    "sqrt": lambda grad, out: grad / (2 * out),
    "rsqrt": lambda grad, data, out: grad * -0.5 * out / data,
    "cbrt": lambda grad, out: grad / (3 * calls.square(out)),
    "rcbrt": lambda grad, data, out: grad / -3 * out / data,
    "exp": lambda grad, out: grad * out,
    "expm1": lambda grad, data: grad * calls.exp(data),
    "log": lambda grad, data: grad / data,
    "log2": lambda grad, data: grad / data / math.log(2),
    "log10": lambda grad, data: grad / math.log(10) / data,
    "log1p": lambda grad, data: grad / (1 + data),
    "sin": lambda grad, data: grad * calls.cos(data),
    "cos": lambda grad, data: -grad * calls.sin(data),
    "tan": lambda grad, out: grad * (1 + calls.square(out)),
    "arcsin": lambda grad, data: grad * calls.rsqrt((1 - data) * (1 + data)),
    "arccos": lambda grad, data: -grad * calls.rsqrt((1 - data) * (1 + data)),
    "arctan": lambda grad, data: _over_square(grad, calls._hypot_scalar(data, 1)),
    "sinh": lambda grad, data: grad * calls.cosh(data),
    "cosh": lambda grad, data: grad * calls.sinh(data),
    "tanh": lambda grad, out: calls._backward_tanh(grad, out),
    "arcsinh": lambda grad, data: grad / calls._hypot_scalar(data, 1),
    "arccosh": lambda grad, data: grad * calls.rsqrt(data + 1) * calls.rsqrt(data - 1),
    "arctanh": lambda grad, data: grad / ((1 - data) * (1 + data)),
    "degrees": lambda grad: grad * math.degrees(1),
    "radians": lambda grad: grad * math.radians(1),
    "sigmoid": lambda grad, out: calls._backward_sigmoid(grad, out),
    "softsign": lambda grad, data: _over_square(grad, 1 + calls.abs(data)),
    "erf": lambda grad, data: grad * calls.exp(-calls.square(data)) * (2 / math.sqrt(math.pi)),
    "erfinv": lambda grad, out: grad * calls.exp(calls.square(out)) * (math.sqrt(math.pi) / 2),
    "gamma": lambda grad, data, out: grad * out * calls._digamma(data),
    "gammaln": lambda grad, data: grad * calls._digamma(data),
}

# For `lhs` and for `rhs`. The other operand may be a number. Of equal operands, `lhs` counts as the extreme.
BINARY: dict[str, tuple[Rule, Rule]] = {
    "add": (lambda grad: grad, lambda grad: grad),
    "subtract": (lambda grad: grad, lambda grad: -grad),
    "multiply": (lambda grad, rhs: grad * rhs, lambda grad, lhs: grad * lhs),
    "divide": (lambda grad, rhs: grad / rhs, lambda grad, lhs, rhs: calls._backward_divisor(*_arrays(grad, lhs, rhs))),
    "mod": (lambda grad: _if_real(grad), lambda grad, lhs, rhs, out: _if_real(grad) * _times_added(lhs, rhs, out)),
    "power": (_of_base, _of_exponent),
    "maximum": (
        lambda grad, lhs, rhs: calls._backward_greater_equal(*_arrays(grad, lhs, rhs)),
        lambda grad, lhs, rhs: calls._backward_greater(*_arrays(grad, rhs, lhs)),
    ),
    "minimum": (
        lambda grad, lhs, rhs: calls._backward_greater_equal(*_arrays(grad, rhs, lhs)),
        lambda grad, lhs, rhs: calls._backward_greater(*_arrays(grad, lhs, rhs)),
    ),
    "hypot": (lambda grad, lhs, rhs: _of_side(grad, lhs, rhs), lambda grad, lhs, rhs: _of_side(grad, rhs, lhs)),
    "arctan2": (lambda grad, lhs, rhs: _of_rise(grad, lhs, rhs), lambda grad, lhs, rhs: -_of_rise(grad, rhs, lhs)),
    "logaddexp": (lambda grad, lhs, rhs: _of_term(grad, lhs, rhs), lambda grad, lhs, rhs: _of_term(grad, rhs, lhs)),
    "logaddexp2": (
        lambda grad, lhs, rhs: _of_term(grad, lhs, rhs, math.log(2)),
        lambda grad, lhs, rhs: _of_term(grad, rhs, lhs, math.log(2)),
    ),
}


def _reads(rule: Rule) -> tuple[str, ...]:
    return rule.__code__.co_varnames[: rule.__code__.co_argcount]


def of_one(rule: Rule) -> Rule:
    """Make a method of an entry of `UNARY`."""
    return with_parameters(_reads(rule), lambda op, *arrays: rule(*arrays))


def of_operand(rule: Rule, position: int) -> Rule:
    """Make a method of an entry of `BINARY`, for an operand that may have been broadcast."""
    return with_parameters(
        ["specs", *_reads(rule)], lambda op, specs, *arrays: summed_to(rule(*arrays), specs[position].shape)
    )


def beside_scalar(rule: Rule, scalar: str) -> Rule:
    """Make a method of an entry of `BINARY`, where the operand named `scalar` is a number and the other is `data`."""
    arrays = [name for name in _reads(rule) if name != scalar]

    def method(op: Any, *given: NDArray) -> Any:
        operands = dict(zip(arrays, given, strict=True))
        return rule(*(operands.get(name, op.scalar) for name in _reads(rule)))

    return with_parameters(["data" if name in ("lhs", "rhs") else name for name in arrays], method)
