"""The longer derivatives of the table of functions. No step of one overflows or underflows where the gradient fits."""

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


def over_square(grad: NDArray, root: NDArray) -> NDArray:
    return grad / root / root


def of_base(grad: NDArray, lhs: NDArray, rhs: Operand) -> Any:
    if not isinstance(rhs, NDArray) and rhs > 0:
        return grad * rhs * lhs ** (rhs - 1)
    grad, lhs, rhs = _doubles(grad, lhs, rhs)
    is_constant = (rhs == 0) * (calls.abs(lhs) < sys.float_info.min)  # There 0 * x ** -1 would be NaN.
    return grad * rhs * lhs ** (rhs - 1 + is_constant)


def of_exponent(grad: NDArray, lhs: Operand, rhs: NDArray) -> Any:
    grad, lhs, rhs = _doubles(grad, lhs, rhs)
    is_constant = (lhs == 0) * (rhs >= 0)  # There 0 * log(0) would be NaN.
    return grad * (lhs + is_constant) ** rhs * calls.log(lhs + is_constant)


def of_side(grad: NDArray, side: NDArray, other: Operand) -> Any:
    """Return the gradient of one side of `hypot`, which is 0 where both are."""
    grad, side, other = _doubles(grad, side, other)
    return grad * (side / nonzero(calls.broadcast_hypot(side, other)))


def of_rise(grad: NDArray, rise: Operand, run: Operand) -> Any:
    """Return the gradient of `rise` in `arctan2(rise, run)`, which is 0 where both are."""
    grad, rise, run = _doubles(grad, rise, run)
    radius = nonzero(calls.broadcast_hypot(rise, run))
    return grad * (run / radius) / radius


def of_term(grad: NDArray, term: NDArray, other: Operand, log_base: float = 1) -> Any:
    """Return the share of one of two terms in their sum, from their logarithms. Equal infinities share equally."""
    largest = float(np.finfo(grad.dtype).max)
    term, other = (calls.clip(each, -largest, largest) for each in _arrays(grad, term, other)[1:])
    return grad * calls.sigmoid((term - other) * log_base)


def of_divisor(grad: NDArray, lhs: Operand, rhs: NDArray) -> Any:
    return calls._backward_divisor(*_arrays(grad, lhs, rhs))


def of_dividend(grad: NDArray) -> NDArray:
    """Stop the gradient of a remainder of integers, as MXNet does."""
    return grad if np.issubdtype(grad.dtype, np.floating) else calls.zeros_like(grad)


def of_modulus(grad: NDArray, lhs: Operand, rhs: NDArray, out: NDArray) -> Any:
    """Count how often `rhs` was added to `lhs`. The floor of their rounded quotient could be off by one."""
    return of_dividend(grad) * calls.round(out / rhs - lhs / rhs)


def if_greater(grad: NDArray, first: Operand, second: Operand) -> Any:
    return calls._backward_greater(*_arrays(grad, first, second))


def unless_less(grad: NDArray, first: Operand, second: Operand) -> Any:
    return calls._backward_greater_equal(*_arrays(grad, first, second))


def _where_equal(grad: NDArray, first: Operand, second: Operand, is_equal: bool = True) -> Any:
    grad, first, second = _arrays(grad, first, second)
    comparison = calls.broadcast_equal if is_equal else calls.broadcast_not_equal
    return if_greater(grad, comparison(first, second), 0)


def if_left_is_chosen(grad: NDArray, lhs: NDArray, out: NDArray) -> Any:
    return _where_equal(grad, lhs, out)


def unless_left_is_chosen(grad: NDArray, lhs: Operand, rhs: NDArray, out: NDArray) -> Any:
    """Both are compared, as `out` may hold a number on the left rounded to float16."""
    return _where_equal(_where_equal(grad, rhs, out), lhs, out, is_equal=False)


def of_level_at_zero(grad: NDArray, lhs: Operand) -> Any:
    """Return the gradient of the second operand of `heaviside`."""
    return _where_equal(grad, lhs, 0)


def of_magnitude(grad: NDArray, lhs: NDArray, out: NDArray) -> Any:
    """Return the gradient of the first operand of `copysign`, which is 0 at 0, as that of `abs` is."""
    return grad * calls.sign(lhs) * calls.sign(out)


def of_gelu(grad: NDArray, data: NDArray) -> Any:
    density = calls.exp(calls.square(data) * -0.5) / math.sqrt(2 * math.pi)
    return grad * (calls.erf(data * math.sqrt(0.5)) * 0.5 + 0.5 + data * density)


def of_leaky(grad: NDArray, data: NDArray, alpha: Operand) -> Any:
    return calls.where(data > 0, grad, grad * alpha)


def of_elu(grad: NDArray, data: NDArray, alpha: float, scale: float) -> Any:
    return of_leaky(grad if scale == 1 else grad * scale, data, calls.exp(calls._minimum_scalar(data, 0)) * alpha)


def _reads(rule: Rule) -> tuple[str, ...]:
    return rule.__code__.co_varnames[: rule.__code__.co_argcount]


def of_one(rule: Rule) -> Rule:
    """Make a method of a derivative, where no operand was broadcast."""
    return with_parameters(_reads(rule), lambda op, *arrays: rule(*arrays))


def of_operand(rule: Rule, position: int) -> Rule:
    """Make a method of a derivative, for an operand that may have been broadcast."""
    return with_parameters(
        ["specs", *_reads(rule)], lambda op, specs, *arrays: summed_to(rule(*arrays), specs[position].shape)
    )


def beside_scalar(rule: Rule, scalar: str) -> Rule:
    """Make a method of a derivative, where the operand named `scalar` is a number and the other is `data`."""
    arrays = [name for name in _reads(rule) if name != scalar]

    def method(op: Any, *given: NDArray) -> Any:
        operands = dict(zip(arrays, given, strict=True))
        return rule(*(operands.get(name, op.scalar) for name in _reads(rule)))

    return with_parameters(["data" if name in ("lhs", "rhs") else name for name in arrays], method)
