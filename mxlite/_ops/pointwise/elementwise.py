"""Operators that compute each element from the elements at the same position in their inputs."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from mxlite._core import NDArray
from mxlite._ops import arithmetic
from mxlite._ops.arithmetic import Array, as_real, widened
from mxlite._ops.checks import broadcast_shapes, check_alike, check_floating, check_numeric, check_same_dtype, numbered
from mxlite._ops.family import Composite, define
from mxlite._ops.pointwise import derivatives, special
from mxlite._ops.scalars import as_dtype, saturated
from mxlite._ops.sparse.stored import OfStored, OfStoredByArguments, aligned, common_stype, dense, stored_as_needed
from mxlite._runtime import Argument, DType, Operator, Spec, calls, operator
from mxlite._runtime.sparse import Parts
from mxlite.errors import InvalidValueError

# A NumPy formula, and the words that describe its result.
_Formula = tuple[Callable[..., Array], str]

# Integers are computed as they are.
_EXACT: dict[str, _Formula] = {
    "abs": (np.abs, "the magnitude"),
    "sign": (np.sign, "the sign, as -1, 0 or 1,"),
    "negative": (np.negative, "the negative"),
    "relu": (lambda x: np.maximum(x, 0), "max(x, 0), which keeps NaN,"),
    "square": (np.square, "the square"),
    "logical_not": (np.logical_not, "the logical opposite, as 0 or 1,"),
}
# Integers stay as they are.
_ROUNDING: dict[str, _Formula] = {
    "round": (arithmetic.round_half_away, "the nearest integer, with halves going away from zero,"),
    "rint": (arithmetic.round_half_down, "the nearest integer, with halves going down,"),
    "floor": (np.floor, "the floor"),
    "ceil": (np.ceil, "the ceiling"),
    "trunc": (np.trunc, "the integer part"),
}
# Integers are computed in float64, and the result is truncated.
_REAL: dict[str, _Formula] = {
    "reciprocal": (np.reciprocal, "1 / x"),
    "sqrt": (np.sqrt, "the square root"),
    "rsqrt": (lambda x: 1 / np.sqrt(x), "1 / sqrt(x)"),
    "cbrt": (np.cbrt, "the cube root"),
    "rcbrt": (lambda x: 1 / np.cbrt(x), "1 / cbrt(x)"),
    "exp": (np.exp, "the exponential"),
    "expm1": (np.expm1, "exp(x) - 1, accurate near zero,"),
    "log": (np.log, "the natural logarithm"),
    "log2": (np.log2, "the base-2 logarithm"),
    "log10": (np.log10, "the base-10 logarithm"),
    "log1p": (np.log1p, "log(1 + x), accurate near zero,"),
    "sin": (np.sin, "the sine"),
    "cos": (np.cos, "the cosine"),
    "tan": (np.tan, "the tangent"),
    "arcsin": (np.arcsin, "the inverse sine"),
    "arccos": (np.arccos, "the inverse cosine"),
    "arctan": (np.arctan, "the inverse tangent"),
    "sinh": (np.sinh, "the hyperbolic sine"),
    "cosh": (np.cosh, "the hyperbolic cosine"),
    "tanh": (np.tanh, "the hyperbolic tangent"),
    "arcsinh": (np.arcsinh, "the inverse hyperbolic sine"),
    "arccosh": (np.arccosh, "the inverse hyperbolic cosine"),
    "arctanh": (np.arctanh, "the inverse hyperbolic tangent"),
    "degrees": (np.degrees, "the angle in degrees"),
    "radians": (np.radians, "the angle in radians"),
    "sigmoid": (arithmetic.sigmoid, "1 / (1 + exp(-x))"),
    "softsign": (arithmetic.softsign, "x / (1 + |x|)"),
    "erf": (special.erf, "the error function"),
    "erfinv": (special.erfinv, "the inverse error function"),
    "gamma": (special.gamma, "the gamma function"),
    "gammaln": (special.gammaln, "log(|gamma(x)|)"),
    "_digamma": (special.digamma, "the derivative of gammaln"),
}
_UNARY = _EXACT | _ROUNDING | _REAL
_STEPS = {*_ROUNDING, "sign", "logical_not"}
_KEEP_ZERO = {*_ROUNDING, "abs", "sign", "negative", "relu", "square", "sqrt", "cbrt", "expm1", "log1p", "degrees"}
_KEEP_ZERO |= {"radians", "sin", "tan", "arcsin", "arctan", "sinh", "tanh", "arcsinh", "arctanh"}

_ARITHMETIC: dict[str, _Formula] = {
    "add": (np.add, "{} + {}"),
    "subtract": (np.subtract, "{} - {}"),
    "multiply": (np.multiply, "{} * {}"),
    "divide": (arithmetic.divide, "{} / {}, truncated towards zero for integers"),
    "mod": (arithmetic.mod, "{} % {}, which has the divisor's sign and is 0 where the divisor is"),
    "power": (arithmetic.power, "{} ** {}"),
    "maximum": (np.maximum, "the greater of {} and {}, or NaN if either is"),
    "minimum": (np.minimum, "the lesser of {} and {}, or NaN if either is"),
    "hypot": (lambda a, b: np.hypot(as_real(a), as_real(b)), "sqrt({} ** 2 + {} ** 2)"),
}
# These give 0 or 1 in the operands' dtype, and take bool too.
_PREDICATES: dict[str, _Formula] = {
    "equal": (np.equal, "1 where {} == {}, else 0"),
    "not_equal": (np.not_equal, "1 where {} != {}, else 0"),
    "greater": (np.greater, "1 where {} > {}, else 0"),
    "greater_equal": (np.greater_equal, "1 where {} >= {}, else 0"),
    "lesser": (np.less, "1 where {} < {}, else 0"),
    "lesser_equal": (np.less_equal, "1 where {} <= {}, else 0"),
    "logical_and": (np.logical_and, "1 where both {} and {} are non-zero, else 0"),
    "logical_or": (np.logical_or, "1 where {} or {} is non-zero, else 0"),
    "logical_xor": (np.logical_xor, "1 where just one of {} and {} is non-zero, else 0"),
}
_BINARY = _ARITHMETIC | _PREDICATES
_HALF_NORMALS = 2.0**-14, 65504.0  # The magnitudes that float16 holds with all its digits.


class Unary(OfStored):
    """A function of one array, in that array's dtype."""

    function: ClassVar[str]

    def infer(self, data: Spec) -> Spec:
        if self.function != "logical_not":
            check_numeric(data)
        return data

    def keeps_zero(self, data: Spec) -> bool:
        return self.function in _KEEP_ZERO

    def reference(self, data: Array) -> Array:
        if self.function in _ROUNDING and data.dtype.kind != "f":
            return data
        formula, _ = _UNARY[self.function]
        return formula(as_real(data) if self.function in _REAL else data)


class Binary(Operator):
    """A function of two arrays of one dtype, which the result has too."""

    saves_dense = True

    function: ClassVar[str]
    broadcasts: ClassVar[bool]

    def infer(self, lhs: Spec, rhs: Spec) -> Spec:
        operands = {"lhs": lhs, "rhs": rhs}
        shape = broadcast_shapes(lhs.shape, rhs.shape) if self.broadcasts else check_alike(operands).shape
        check_same_dtype(operands)
        if self.function in _ARITHMETIC:
            check_numeric(lhs, "lhs")
        return Spec(shape, lhs.dtype)

    def reference(self, lhs: Array, rhs: Array) -> Array:
        formula, _ = _BINARY[self.function]
        return formula(lhs, rhs)

    def infer_stype(self, lhs: Spec, rhs: Spec) -> str | None:
        stypes = {lhs.stype, rhs.stype}
        if "default" not in stypes:
            keeps_zero = self.function in ("add", "subtract", "multiply", "maximum", "minimum", "hypot")
            return lhs.stype if keeps_zero and len(stypes) == 1 and not self.broadcasts else None
        if self.function in ("add", "subtract"):
            return "default"
        if self.function == "multiply" and not self.broadcasts:
            return rhs.stype if lhs.stype == "default" else lhs.stype
        is_scaled = self.broadcasts and self.function in ("multiply", "divide") and lhs.stype == "csr"
        return "csr" if is_scaled and broadcast_shapes(lhs.shape, rhs.shape) == lhs.shape else None

    def sparse_reference(self, lhs: Parts | Array, rhs: Parts | Array) -> Parts | Array:
        if isinstance(lhs, Parts) and isinstance(rhs, Parts):
            lhs, rhs = aligned([lhs, rhs])
            return lhs.with_data(self.reference(lhs.data, rhs.data))
        if self.function in ("add", "subtract"):
            return self.reference(dense(lhs), dense(rhs))
        stored, other = (lhs, rhs) if isinstance(lhs, Parts) else (rhs, lhs)  # Only a product has it on the right.
        other = dense(other)
        stored = stored_as_needed(stored, self.reference(np.zeros_like(other), other))
        return stored.with_data(self.reference(stored.data, np.broadcast_to(other, stored.shape)[stored.places]))


class WithScalar(Operator):
    """A function of an array and a number."""

    function: ClassVar[str]
    scalar_first: ClassVar[bool]

    scalar: Argument = 1
    is_int: bool = True

    def infer(self, data: Spec) -> Spec:
        if self.function in _ARITHMETIC:
            check_numeric(data)
        return data

    def reference(self, data: Array) -> Array:
        formula, _ = _BINARY[self.function]
        scalar = self._operand(data.dtype)
        return formula(scalar, data) if self.scalar_first else formula(data, scalar)

    def _operand(self, dtype: DType) -> Any:
        """Return the number in `dtype`, unless that is float16 and would lose it: the answer may still fit."""
        if dtype == np.float16 and not _HALF_NORMALS[0] <= abs(self.scalar) <= _HALF_NORMALS[1]:
            return np.float64(self.scalar)
        return as_dtype(self.scalar, dtype)


class _Scaling(WithScalar, OfStored):
    """A product or quotient. What is not stored stays zero, whatever the number is."""

    takes_sparse_gradient = True


class _Shifting(WithScalar):
    def infer_stype(self, data: Spec) -> str:
        return "default"

    def sparse_reference(self, data: Parts) -> Array:
        return self.reference(data.dense())


class _Comparing(WithScalar, OfStoredByArguments):
    pass


_SCALAR_BASES: dict[str, type[WithScalar]] = {"multiply": _Scaling, "divide": _Scaling}
_SCALAR_BASES |= {"add": _Shifting, "subtract": _Shifting}
_SCALAR_BASES |= {function: _Comparing for function in _PREDICATES if not function.startswith("logical")}


def _unary(name: str, function: str, rule: derivatives.Rule | None) -> None:
    doc = f"Return {_UNARY[function][1]} of each element x of `data`."
    members: dict[str, Any] = {"has_zero_gradient": function in _STEPS}
    if rule:
        members = {"gradient_data": derivatives.of_one(rule)}
    define(Unary, name, ["data"], doc, function=function, **members)


def _binary(function: str, names: Sequence[str], broadcasts: bool) -> None:
    shapes = "The shapes broadcast as in NumPy." if broadcasts else "The shapes must be equal."
    doc = f"Return {_BINARY[function][1].format('`lhs`', '`rhs`')}. {shapes}"
    members: dict[str, Any] = {"has_zero_gradient": function in _PREDICATES, "broadcasts": broadcasts}
    members["takes_sparse_gradient"] = function in ("add", "subtract") and not broadcasts
    for position, rule in enumerate(derivatives.BINARY.get(function, ())):
        members[("gradient_lhs", "gradient_rhs")[position]] = derivatives.of_operand(rule, position)
    define(Binary, names[0], ["lhs", "rhs"], doc, names[1:], function=function, **members)


def _with_scalar(function: str, stem: str, scalar_first: bool = False) -> None:
    prefix, operands = ("r", ["`scalar`", "`data`"]) if scalar_first else ("", ["`data`", "`scalar`"])
    doc = f"Return {_BINARY[function][1].format(*operands)}. "
    doc += "The scalar takes the array's dtype first, unless that is float16 and it is out of range."
    alias = f"_{prefix.upper()}{stem.title().replace('_', '')}Scalar"
    members: dict[str, Any] = {"has_zero_gradient": function in _PREDICATES, "scalar_first": scalar_first}
    if rules := derivatives.BINARY.get(function):
        members["gradient_data"] = derivatives.beside_scalar(rules[scalar_first], "lhs" if scalar_first else "rhs")
    base = WithScalar if scalar_first else _SCALAR_BASES.get(function, WithScalar)
    define(base, f"_{prefix}{stem}_scalar", ["data"], doc, [alias], function=function, **members)


def _define_families() -> None:
    for function in _UNARY:
        _unary(function, function, derivatives.UNARY.get(function))
    _unary("fix", "trunc", None)
    for function in ("round", "sign"):  # Straight-through estimators, which let the gradient pass unchanged.
        _unary(f"_contrib_{function}_ste", function, lambda grad: grad)
    _binary("add", ["_grad_add"], broadcasts=False)

    # MXNet spells the four basic operations in up to two ways each, and the others as we do.
    spellings = {"add": ["add", "plus"], "subtract": ["sub", "minus"], "multiply": ["mul"], "divide": ["div"]}
    for function in _BINARY:
        stems = spellings.get(function, [function])
        same_shape = [f"elemwise_{stems[0]}"] if function in spellings else []
        same_shape += [*(f"_{stem}" for stem in stems), f"_{stems[-1].title()}"]
        _binary(function, same_shape, broadcasts=False)
        _binary(function, [f"broadcast_{stem}" for stem in stems], broadcasts=True)
        _with_scalar(function, stems[-1])
        if function in ("subtract", "divide", "mod", "power"):
            _with_scalar(function, stems[-1], scalar_first=True)


_define_families()


@operator("add_n", inputs=["*args"], aliases=["ElementWiseSum"])
class AddN(Operator):
    """Add any number of arrays of one shape and dtype, from first to last."""

    takes_sparse_gradient = True

    num_args: int | None = None

    def infer(self, *args: Spec) -> Spec:
        result = check_alike(numbered(args))
        check_numeric(result, "input 0")
        return result

    def reference(self, first: Array, *others: Array) -> Array:
        return sum(others, start=widened(first))

    def infer_stype(self, *args: Spec) -> str:
        return "row_sparse" if common_stype(args) == "row_sparse" else "default"

    def sparse_reference(self, *args: Parts | Array) -> Parts | Array:
        if all(isinstance(array, Parts) and array.stype == "row_sparse" for array in args):
            terms = aligned(args)
            return terms[0].with_data(self.reference(*(term.data for term in terms)))
        total = np.array(widened(dense(args[0])))
        for array in args[1:]:
            places, values = (array.places, array.data) if isinstance(array, Parts) else (..., array)
            total[places] += values
        return total

    def gradient(self, grad: NDArray, specs: Sequence[Spec]) -> list[NDArray]:
        return [grad] * len(specs)


@operator("clip", inputs=["data"])
class Clip(OfStoredByArguments):
    """Limit each element to the range from `a_min` to `a_max`. NaN stays NaN."""

    a_min: Argument
    a_max: Argument

    def infer(self, data: Spec) -> Spec:
        check_numeric(data)
        return data

    def reference(self, data: Array) -> Array:
        # Bounds saturate where operands wrap: a_max=300 leaves uint8 alone.
        return np.minimum(np.maximum(data, saturated(self.a_min, data.dtype)), saturated(self.a_max, data.dtype))

    def gradient_data(self, grad: NDArray, data: NDArray) -> NDArray:
        return calls._backward_clip(grad, data, self.a_min, self.a_max)


@operator("smooth_l1", inputs=["data"])
class SmoothL1(Operator):
    """Return (scalar * x) ** 2 / 2 where |x| < 1 / scalar ** 2, and elsewhere |x| - 0.5 / scalar ** 2."""

    scalar: Argument = 1

    def infer(self, data: Spec) -> Spec:
        check_numeric(data)
        return data

    def reference(self, data: Array) -> Array:
        size = np.abs(as_real(data))
        curvature = size.dtype.type(self.scalar) ** 2
        return np.where(size > 1 / curvature, size - 0.5 / curvature, curvature / 2 * np.square(size))

    def gradient_data(self, grad: NDArray, data: NDArray) -> NDArray:
        return grad * calls.clip(data * self.scalar**2, -1, 1)


@operator("_contrib_quadratic", inputs=["data"])
class Quadratic(OfStoredByArguments):
    """Return a * x ** 2 + b * x + c for each element x of `data`."""

    a: Argument = 0
    b: Argument = 0
    c: Argument = 0

    def infer(self, data: Spec) -> Spec:
        check_numeric(data)
        return data

    def keeps_zero(self, data: Spec) -> bool:
        return data.stype == "csr" and self.c == 0

    def reference(self, data: Array) -> Array:
        x = as_real(data)
        return (self.a * x + self.b) * x + self.c

    def gradient_data(self, grad: NDArray, data: NDArray) -> NDArray:
        return grad * (data * (2 * self.a) + self.b)


@operator("_contrib_div_sqrt_dim", inputs=["data"])
class DivSqrtDim(Composite):
    """Divide `data` by the square root of its last extent."""

    def infer(self, data: Spec) -> Spec:
        check_floating(data)
        return data

    def expand(self, data: NDArray) -> NDArray:
        return calls._div_scalar(data, math.sqrt(data.shape[-1]))


@operator("where", inputs=["condition", "x", "y"])
class Where(Operator):
    """Take from `x` where `condition` is non-zero, and elsewhere from `y`.

    `condition` has any dtype. It has the shape of `x` and `y`, or is a vector that chooses whole rows.
    """

    takes_complex = True

    def infer(self, condition: Spec, x: Spec, y: Spec) -> Spec:
        check_alike({"x": x, "y": y})
        if condition.shape not in (x.shape, x.shape[:1]):
            raise InvalidValueError(
                f"condition has shape {condition.shape}, expected that of x, {x.shape}, or {x.shape[:1]} to choose rows"
            )
        return x

    def reference(self, condition: Array, x: Array, y: Array) -> Array:
        return np.where(condition.reshape(condition.shape + (1,) * (x.ndim - condition.ndim)), x, y)

    def infer_stype(self, condition: Spec, x: Spec, y: Spec) -> str | None:
        return "default" if (condition.stype, x.stype, y.stype) == ("csr", "default", "default") else None

    def sparse_reference(self, condition: Parts, x: Array, y: Array) -> Array:
        result, places = y.copy(), condition.places
        result[places] = np.where(condition.data, x[places], y[places])
        return result

    def gradient_x(self, grad: NDArray, condition: NDArray) -> NDArray:
        return calls.where(condition, grad, calls.zeros_like(grad))

    def gradient_y(self, grad: NDArray, condition: NDArray) -> NDArray:
        return calls.where(condition, calls.zeros_like(grad), grad)
