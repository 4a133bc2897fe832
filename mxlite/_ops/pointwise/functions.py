"""The table of pointwise functions. A row says all that operators, dialects and backends know of its function."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from mxlite._ops import arithmetic
from mxlite._ops.arithmetic import Array, as_real
from mxlite._ops.pointwise import derivatives as slope
from mxlite._ops.pointwise import special
from mxlite._ops.pointwise.derivatives import Rule, calls


class Function(NamedTuple):
    """A row. Its `name` is also that of its vector loop in kernels/native/pointwise, if it has one.

    A name that begins with "np." is NumPy's meaning of a function that nd lacks or defines otherwise.
    """

    name: str
    reference: Callable[..., Array]
    words: str = ""  # They describe the result in nd's documentation.
    # One rule for each array operand. Its parameters name what it reads: `grad`, `out`, and `data` or `lhs` and `rhs`.
    derivatives: tuple[Rule, ...] = ()
    operands: int = 1
    # Integers are computed in float64 and truncated ("real"), computed as they are ("exact"), or stay "unchanged".
    # A "truth" is 0 or 1 in the operands' dtype, which may be bool too.
    integers: Literal["real", "exact", "unchanged", "truth"] = "real"
    keeps_zero: bool = False  # Zeros give zero, so sparse storage stays sparse, and a loop may run over padding.
    is_step: bool = False  # Its gradient is zero.
    commutes: bool = False  # Its gradient does too, so a number on the left can be moved to the right.
    algebra: Literal["", "sum", "product", "quotient", "comparison"] = ""  # It decides the sparse forms.
    # The ufuncs that give the same values wherever they have a loop. np spells it so, and NumPy's loop can serve it.
    ufuncs: tuple[np.ufunc, ...] = ()
    stems: tuple[str, ...] = ()  # What MXNet's operators call it, if not `name`.
    in_npx: bool = False
    is_operator: bool = True  # If not, only a layer such as Activation applies it, and may pass it constants.
    by_result: Rule | None = None  # A derivative that reads only `out`, for Activation, if the first reads `data`.
    # In multiples of an add's time. In float32 on one thread of Zen 3, add takes 0.1 ns, exp 0.4 and gelu 1.0.
    cost: int = 1
    onednn: str = ""  # oneDNN's algorithm.

    @property
    def has_zero_gradient(self) -> bool:
        return self.is_step or self.integers == "truth"

    def values(self, *operands: Array) -> Array:
        """Return the reference's result for operands of any dtype."""
        if self.integers == "unchanged" and operands[0].dtype.kind != "f":
            return operands[0]
        return self.reference(*(map(as_real, operands) if self.integers == "real" else operands))


FUNCTIONS: dict[str, Function] = {}


def _row(name: str, reference: Callable[..., Array], words: str, *derivatives: Rule, **properties: Any) -> None:
    """Add a row. A `reference` that is a ufunc gives it its number of operands, and by default its name in np."""
    if isinstance(reference, np.ufunc):
        properties = {"operands": reference.nin, "ufuncs": (reference,)} | properties
    FUNCTIONS[name] = Function(name, reference, words, derivatives, **properties)


def _rounding(name: str, reference: Callable[..., Array], words: str, **properties: Any) -> None:
    _row(name, reference, words, integers="unchanged", keeps_zero=True, is_step=True, **properties)


def _truth(name: str, ufunc: np.ufunc, words: str, **properties: Any) -> None:
    _row(name, ufunc, words, integers="truth", ufuncs=(), **properties)  # NumPy's gives bool.


def numpy_row(ufunc: np.ufunc, *derivatives: Rule, **properties: Any) -> Function:
    """Add and return the row of a ufunc that only np has."""
    _row(name := f"np.{ufunc.__name__}", ufunc, "", *derivatives, integers="exact", **properties)
    return FUNCTIONS[name]


# fmt: off
_row("abs", np.abs, "the magnitude", lambda grad, data: grad * calls.sign(data),
     integers="exact", keeps_zero=True, ufuncs=(np.absolute, np.fabs))
_row("sign", np.sign, "the sign, as -1, 0 or 1,", integers="exact", keeps_zero=True, is_step=True)
_row("negative", np.negative, "the negative", lambda grad: -grad, integers="exact", keeps_zero=True)
_row("square", np.square, "the square", lambda grad, data: grad * data * 2, integers="exact", keeps_zero=True)
_truth("logical_not", np.logical_not, "the logical opposite, as 0 or 1,")

_rounding("round", arithmetic.round_half_away, "the nearest integer, with halves going away from zero,")
_rounding("rint", arithmetic.round_half_down, "the nearest integer, with halves going down,")
_rounding("floor", np.floor, "the floor")
_rounding("ceil", np.ceil, "the ceiling")
_rounding("trunc", np.trunc, "the integer part", stems=("trunc", "fix"))

_row("reciprocal", np.reciprocal, "1 / x", lambda grad, out: -grad * out * out, cost=2)
_row("sqrt", np.sqrt, "the square root", lambda grad, out: grad / (2 * out), keeps_zero=True, cost=2)
_row("rsqrt", lambda x: 1 / np.sqrt(x), "1 / sqrt(x)", lambda grad, data, out: grad * -0.5 * out / data, cost=2)
_row("cbrt", np.cbrt, "the cube root", lambda grad, out: grad / (3 * calls.square(out)), keeps_zero=True, cost=8)
_row("rcbrt", lambda x: 1 / np.cbrt(x), "1 / cbrt(x)", lambda grad, data, out: grad / -3 * out / data, cost=8)
_row("exp", np.exp, "the exponential", lambda grad, out: grad * out, cost=6)
_row("expm1", np.expm1, "exp(x) - 1, accurate near zero,", lambda grad, data: grad * calls.exp(data),
     keeps_zero=True, cost=6)
_row("log", np.log, "the natural logarithm", lambda grad, data: grad / data, cost=6)
_row("log2", np.log2, "the base-2 logarithm", lambda grad, data: grad / data / math.log(2), cost=6)
_row("log10", np.log10, "the base-10 logarithm", lambda grad, data: grad / math.log(10) / data, cost=6)
_row("log1p", np.log1p, "log(1 + x), accurate near zero,", lambda grad, data: grad / (1 + data),
     keeps_zero=True, cost=6)

_row("sin", np.sin, "the sine", lambda grad, data: grad * calls.cos(data), keeps_zero=True, cost=6)
_row("cos", np.cos, "the cosine", lambda grad, data: -grad * calls.sin(data), cost=6)
_row("tan", np.tan, "the tangent", lambda grad, out: grad * (1 + calls.square(out)), keeps_zero=True, cost=6)
_row("arcsin", np.arcsin, "the inverse sine", lambda grad, data: grad * calls.rsqrt((1 - data) * (1 + data)),
     keeps_zero=True, cost=6)
_row("arccos", np.arccos, "the inverse cosine", lambda grad, data: -grad * calls.rsqrt((1 - data) * (1 + data)),
     cost=6)
_row("arctan", np.arctan, "the inverse tangent",
     lambda grad, data: slope.over_square(grad, calls._hypot_scalar(data, 1)), keeps_zero=True, cost=6)
_row("sinh", np.sinh, "the hyperbolic sine", lambda grad, data: grad * calls.cosh(data), keeps_zero=True, cost=6)
_row("cosh", np.cosh, "the hyperbolic cosine", lambda grad, data: grad * calls.sinh(data), cost=6)
_row("tanh", np.tanh, "the hyperbolic tangent", lambda grad, out: calls._backward_tanh(grad, out),
     keeps_zero=True, cost=6, onednn="eltwise_tanh")
_row("arcsinh", np.arcsinh, "the inverse hyperbolic sine", lambda grad, data: grad / calls._hypot_scalar(data, 1),
     keeps_zero=True, cost=12)
_row("arccosh", np.arccosh, "the inverse hyperbolic cosine",
     lambda grad, data: grad * calls.rsqrt(data + 1) * calls.rsqrt(data - 1), cost=12)
_row("arctanh", np.arctanh, "the inverse hyperbolic tangent", lambda grad, data: grad / ((1 - data) * (1 + data)),
     keeps_zero=True, cost=10)
_row("degrees", np.degrees, "the angle in degrees", lambda grad: grad * math.degrees(1),
     keeps_zero=True, ufuncs=(np.degrees, np.rad2deg))
_row("radians", np.radians, "the angle in radians", lambda grad: grad * math.radians(1),
     keeps_zero=True, ufuncs=(np.radians, np.deg2rad))

_row("erf", special.erf, "the error function",
     lambda grad, data: grad * calls.exp(-calls.square(data)) * (2 / math.sqrt(math.pi)), in_npx=True, cost=10)
_row("erfinv", special.from_libm("erfinv"), "the inverse error function",
     lambda grad, out: grad * calls.exp(calls.square(out)) * (math.sqrt(math.pi) / 2), in_npx=True, cost=500)
_row("gamma", special.from_libm("gamma"), "the gamma function",
     lambda grad, data, out: grad * out * calls._digamma(data), in_npx=True, cost=200)
_row("gammaln", special.gammaln, "log(|gamma(x)|)", lambda grad, data: grad * calls._digamma(data),
     in_npx=True, cost=100)
_row("_digamma", special.digamma, "the derivative of gammaln")

_row("relu", lambda x: np.maximum(x, 0), "max(x, 0), which keeps NaN,",
     lambda grad, out: calls._backward_relu(grad, out),
     integers="exact", keeps_zero=True, in_npx=True, onednn="eltwise_relu")
_row("sigmoid", arithmetic.sigmoid, "1 / (1 + exp(-x))", lambda grad, out: calls._backward_sigmoid(grad, out),
     in_npx=True, cost=6, onednn="eltwise_logistic")
_row("softsign", arithmetic.softsign, "x / (1 + |x|)", lambda grad, data: slope.over_square(grad, 1 + calls.abs(data)),
     by_result=lambda grad, out: grad * calls.square(1 - calls.abs(out)), cost=2)
_row("softrelu", lambda x: np.logaddexp(x, 0), "", lambda grad, out: grad * -calls.expm1(-out),
     is_operator=False, cost=10, onednn="eltwise_soft_relu")
_row("gelu", special.gelu, "", slope.of_gelu,
     is_operator=False, keeps_zero=True, cost=10, onednn="eltwise_gelu_erf")
_row("leaky", lambda x, alpha: np.where(x > 0, x, alpha * x), "", slope.of_leaky,
     is_operator=False, onednn="eltwise_relu")
_row("elu", lambda x, alpha, scale: scale * np.where(x > 0, x, alpha * np.expm1(x)), "", slope.of_elu,
     is_operator=False, cost=6, onednn="eltwise_elu")
_row("hard_sigmoid", lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1), "",
     lambda grad, out, alpha, beta: calls._backward_relu(grad * alpha, out * (1 - out)),  # That is 0 at both limits.
     is_operator=False, onednn="eltwise_hardsigmoid")

# In a derivative, the other operand may be a number. Of equal operands, `lhs` counts as the extreme.
_row("add", np.add, "{} + {}", lambda grad: grad, lambda grad: grad,
     integers="exact", keeps_zero=True, commutes=True, algebra="sum", stems=("add", "plus"), onednn="binary_add")
_row("subtract", np.subtract, "{} - {}", lambda grad: grad, lambda grad: -grad,
     integers="exact", keeps_zero=True, algebra="sum", stems=("sub", "minus"), onednn="binary_sub")
_row("multiply", np.multiply, "{} * {}", lambda grad, rhs: grad * rhs, lambda grad, lhs: grad * lhs,
     integers="exact", keeps_zero=True, commutes=True, algebra="product", stems=("mul",), onednn="binary_mul")
_row("divide", arithmetic.divide, "{} / {}, truncated towards zero for integers",
     lambda grad, rhs: grad / rhs, slope.of_divisor,
     operands=2, integers="exact", algebra="quotient", ufuncs=(np.divide,), stems=("div",), cost=2, onednn="binary_div")
_row("mod", arithmetic.mod, "{} % {}, which has the divisor's sign and is 0 where the divisor is",
     slope.of_dividend, slope.of_modulus, operands=2, integers="exact", cost=24)
_row("power", arithmetic.power, "{} ** {}", slope.of_base, slope.of_exponent, operands=2, integers="exact", cost=8)
_row("maximum", np.maximum, "the greater of {} and {}, or NaN if either is",
     lambda grad, lhs, rhs: slope.unless_less(grad, lhs, rhs), lambda grad, lhs, rhs: slope.if_greater(grad, rhs, lhs),
     integers="exact", keeps_zero=True)
_row("minimum", np.minimum, "the lesser of {} and {}, or NaN if either is",
     lambda grad, lhs, rhs: slope.unless_less(grad, rhs, lhs), lambda grad, lhs, rhs: slope.if_greater(grad, lhs, rhs),
     integers="exact", keeps_zero=True)
_row("hypot", np.hypot, "sqrt({} ** 2 + {} ** 2)",
     lambda grad, lhs, rhs: slope.of_side(grad, lhs, rhs), lambda grad, lhs, rhs: slope.of_side(grad, rhs, lhs),
     keeps_zero=True, commutes=True, cost=10)

_truth("equal", np.equal, "1 where {} == {}, else 0", algebra="comparison")
_truth("not_equal", np.not_equal, "1 where {} != {}, else 0", algebra="comparison")
_truth("greater", np.greater, "1 where {} > {}, else 0", algebra="comparison")
_truth("greater_equal", np.greater_equal, "1 where {} >= {}, else 0", algebra="comparison")
_truth("lesser", np.less, "1 where {} < {}, else 0", algebra="comparison")
_truth("lesser_equal", np.less_equal, "1 where {} <= {}, else 0", algebra="comparison")
_truth("logical_and", np.logical_and, "1 where both {} and {} are non-zero, else 0")
_truth("logical_or", np.logical_or, "1 where {} or {} is non-zero, else 0")
_truth("logical_xor", np.logical_xor, "1 where just one of {} and {} is non-zero, else 0")

# NumPy's other ufuncs, which have no derivative, get their rows in numpy_only.py.
numpy_row(np.positive, lambda grad: grad)
numpy_row(np.conjugate, lambda grad: grad)
numpy_row(np.exp2, lambda grad, out: grad * out * math.log(2))
numpy_row(np.rint, is_step=True)
numpy_row(np.floor_divide, is_step=True)
numpy_row(np.heaviside, lambda grad: calls.zeros_like(grad), slope.of_level_at_zero)
numpy_row(np.fmax, slope.if_left_is_chosen, slope.unless_left_is_chosen)
numpy_row(np.fmin, slope.if_left_is_chosen, slope.unless_left_is_chosen)
numpy_row(np.copysign, slope.of_magnitude, lambda grad: calls.zeros_like(grad))
numpy_row(np.nextafter, lambda grad: grad, lambda grad: calls.zeros_like(grad))
numpy_row(np.spacing, is_step=True)
numpy_row(np.fmod, slope.of_dividend, slope.of_modulus)
numpy_row(np.remainder, slope.of_dividend, slope.of_modulus)
numpy_row(np.power, slope.of_base, slope.of_exponent, cost=8)
numpy_row(np.float_power, slope.of_base, slope.of_exponent, cost=8)
numpy_row(np.arctan2,
          lambda grad, lhs, rhs: slope.of_rise(grad, lhs, rhs), lambda grad, lhs, rhs: -slope.of_rise(grad, rhs, lhs),
          cost=8)
numpy_row(np.logaddexp,
          lambda grad, lhs, rhs: slope.of_term(grad, lhs, rhs), lambda grad, lhs, rhs: slope.of_term(grad, rhs, lhs))
numpy_row(np.logaddexp2,
          lambda grad, lhs, rhs: slope.of_term(grad, lhs, rhs, math.log(2)),
          lambda grad, lhs, rhs: slope.of_term(grad, rhs, lhs, math.log(2)))
# fmt: on
