"""Operators that compute each element from the elements at the same position in their inputs."""

import functools
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.adjoints import reshaped, summed_to
from mxlite._ops.arithmetic import Array, as_real, widened
from mxlite._ops.checks import broadcast_shapes, check_alike, check_floating, check_numeric, check_same_dtype, numbered
from mxlite._ops.family import Composite, define
from mxlite._ops.pointwise import derivatives
from mxlite._ops.pointwise.functions import FUNCTIONS, Function
from mxlite._ops.scalars import as_dtype, saturated
from mxlite._ops.sparse.stored import OfStored, OfStoredByArguments, aligned, common_stype, dense, stored_as_needed
from mxlite._runtime import Argument, DType, Operator, Spec, calls, function, operator
from mxlite._runtime.sparse import Parts
from mxlite.errors import InvalidTypeError, InvalidValueError

_HALF_NORMALS = 2.0**-14, 65504.0  # The magnitudes that float16 holds with all its digits.


class Pointwise(Operator):
    """An operator that applies a row of the table of functions."""

    function: ClassVar[str]

    @property
    def row(self) -> Function:
        return FUNCTIONS[self.function]

    def _check_dtype(self, operand: Spec, name: str = "data") -> None:
        if self.row.integers != "truth":
            check_numeric(operand, name)


class Unary(Pointwise, OfStored):
    """A function of one array, in that array's dtype."""

    def infer(self, data: Spec) -> Spec:
        self._check_dtype(data)
        return data

    def keeps_zero(self, data: Spec) -> bool:
        return self.row.keeps_zero

    def reference(self, data: Array) -> Array:
        return self.row.values(data)


class Binary(Pointwise):
    """A function of two arrays of one dtype, which the result has too."""

    saves_dense = True

    broadcasts: ClassVar[bool]

    def infer(self, lhs: Spec, rhs: Spec) -> Spec:
        operands = {"lhs": lhs, "rhs": rhs}
        shape = broadcast_shapes(lhs.shape, rhs.shape) if self.broadcasts else check_alike(operands).shape
        check_same_dtype(operands)
        self._check_dtype(lhs, "lhs")
        return Spec(shape, lhs.dtype)

    def reference(self, lhs: Array, rhs: Array) -> Array:
        return self.row.values(lhs, rhs)

    def infer_stype(self, lhs: Spec, rhs: Spec) -> str | None:
        stypes, algebra = {lhs.stype, rhs.stype}, self.row.algebra
        if "default" not in stypes:
            return lhs.stype if self.row.keeps_zero and len(stypes) == 1 and not self.broadcasts else None
        if algebra == "sum":
            return "default"
        if algebra == "product" and not self.broadcasts:
            return rhs.stype if lhs.stype == "default" else lhs.stype
        is_scaled = self.broadcasts and algebra in ("product", "quotient") and lhs.stype == "csr"
        return "csr" if is_scaled and broadcast_shapes(lhs.shape, rhs.shape) == lhs.shape else None

    def sparse_reference(self, lhs: Parts | Array, rhs: Parts | Array) -> Parts | Array:
        if isinstance(lhs, Parts) and isinstance(rhs, Parts):
            lhs, rhs = aligned([lhs, rhs])
            return lhs.with_data(self.reference(lhs.data, rhs.data))
        if self.row.algebra == "sum":
            return self.reference(dense(lhs), dense(rhs))
        stored, other = (lhs, rhs) if isinstance(lhs, Parts) else (rhs, lhs)  # Only a product has it on the right.
        other = dense(other)
        stored = stored_as_needed(stored, self.reference(np.zeros_like(other), other))
        return stored.with_data(self.reference(stored.data, np.broadcast_to(other, stored.shape)[stored.places]))


class WithScalar(Pointwise):
    """A function of an array and a number."""

    scalar_first: ClassVar[bool]
    rounds_scalar = False  # Whether the number takes the array's dtype even if it is lost there, as in NumPy.

    scalar: Argument = 1
    is_int: bool = True

    def infer(self, data: Spec) -> Spec:
        self._check_dtype(data)
        return data

    def reference(self, data: Array) -> Array:
        scalar = self._operand(data.dtype)
        return self.row.values(scalar, data) if self.scalar_first else self.row.values(data, scalar)

    def _operand(self, dtype: DType) -> Any:
        """Return the number in `dtype`, unless that is float16 and would lose it: the answer may still fit."""
        is_lost = dtype == np.float16 and not _HALF_NORMALS[0] <= abs(self.scalar) <= _HALF_NORMALS[1]
        return np.float64(self.scalar) if is_lost and not self.rounds_scalar else as_dtype(self.scalar, dtype)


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


class OfNumPy(Pointwise):
    """A ufunc that only np has. Its operands have the dtype of one of its loops, which decides the result's."""

    takes_complex = True

    def infer(self, *operands: Spec) -> Spec:
        (ufunc,), dtypes = self.row.ufuncs, (operands[0].dtype, operands[-1].dtype)[: self.row.operands]
        if (loop := loop_dtypes(ufunc, *dtypes))[:-1] != dtypes:
            raise InvalidTypeError(f"it has no loop for {' and '.join(map(str, dtypes))}; convert with astype")
        return Spec(broadcast_shapes(operands[0].shape, operands[-1].shape), loop[-1])


def loop_dtypes(ufunc: np.ufunc, *operands: DType | type) -> tuple[DType, ...]:
    """Return the dtypes in which NumPy reads the operands, and then the result's. A type stands for a number."""
    try:
        return ufunc.resolve_dtypes((*operands, None))
    except TypeError as error:
        raise InvalidTypeError(f"it does not take {' and '.join(map(str, operands))}: {error}") from None


_SCALAR_BASES = {"product": _Scaling, "quotient": _Scaling, "sum": _Shifting, "comparison": _Comparing}
# By function and form, the first operator for "arrays" that broadcast, for a "scalar_second" and so on.
FORMS: dict[str, dict[str, type[Pointwise]]] = {}


def _define(row: Function, form: str, bases: Any, names: Sequence[str], inputs: str, doc: str, **members: Any) -> None:
    doc = doc if row.words else f"As NumPy's ufunc `{row.reference.__name__}`, on operands of one dtype."
    members = {"function": row.name, "has_zero_gradient": row.has_zero_gradient} | members
    definition: Any = define(bases, names[0], inputs.split(), doc, names[1:], **members)
    FORMS.setdefault(row.name, {}).setdefault(form, definition)


def define_unary(row: Function, name: str, *mixins: type) -> None:
    doc = f"Return {row.words} of each element x of `data`."
    rules = {"gradient_data": derivatives.of_one(*row.derivatives)} if row.derivatives else {}
    _define(row, "arrays", (*mixins, Unary), [name], "data", doc, **rules)


def define_binary(row: Function, names: Sequence[str], broadcasts: bool, *mixins: type) -> None:
    shapes = "The shapes broadcast as in NumPy." if broadcasts else "The shapes must be equal."
    doc = f"Return {row.words.format('`lhs`', '`rhs`')}. {shapes}"
    members: dict[str, Any] = {"takes_sparse_gradient": row.algebra == "sum" and not broadcasts}
    for position, rule in enumerate(row.derivatives):
        method = derivatives.of_operand(rule, position) if broadcasts else derivatives.of_one(rule)
        members[("gradient_lhs", "gradient_rhs")[position]] = method
    form = "arrays" if broadcasts else "same_shape"
    _define(row, form, (*mixins, Binary), names, "lhs rhs", doc, broadcasts=broadcasts, **members)


def define_with_scalar(row: Function, names: Sequence[str], scalar_first: bool, *mixins: type) -> None:
    doc = f"Return {row.words.format(*['`data`', '`scalar`'][:: -1 if scalar_first else 1])}. "
    doc += "The scalar takes the array's dtype first, unless that is float16 and it is out of range."
    members: dict[str, Any] = {"scalar_first": scalar_first}
    if rules := row.derivatives:
        members["gradient_data"] = derivatives.beside_scalar(rules[scalar_first], "lhs" if scalar_first else "rhs")
    base = WithScalar if scalar_first else _SCALAR_BASES.get(row.algebra, WithScalar)
    _define(row, "scalar_first" if scalar_first else "scalar_second", (*mixins, base), names, "data", doc, **members)


def _define_mxnet_names(row: Function) -> None:
    stems = row.stems or (row.name,)
    if row.operands == 1:
        for stem in stems:
            define_unary(row, stem)
        return
    stem, title = stems[-1], stems[-1].title()
    define_binary(row, [f"elemwise_{stems[0]}"] * bool(row.stems) + [f"_{each}" for each in (*stems, title)], False)
    define_binary(row, [f"broadcast_{each}" for each in stems], True)
    define_with_scalar(row, [f"_{stem}_scalar", f"_{title.replace('_', '')}Scalar"], False)
    if not row.commutes and row.integers != "truth":
        define_with_scalar(row, [f"_r{stem}_scalar", f"_R{title}Scalar"], True)


for _row in FUNCTIONS.values():
    if _row.is_operator and not _row.name.startswith("np."):
        _define_mxnet_names(_row)
for _row in FUNCTIONS["round"], FUNCTIONS["sign"]:  # Straight-through estimators let the gradient pass unchanged.
    define_unary(_row._replace(derivatives=(lambda grad: grad,), is_step=False), f"_contrib_{_row.name}_ste")
define_binary(FUNCTIONS["add"], ["_grad_add"], False)


@operator("add_n", inputs=["*args"], aliases=["ElementWiseSum"])
class AddN(Operator):
    """Add any number of arrays of one shape and dtype, from first to last. A partial sum does not overflow."""

    takes_sparse_gradient = True

    num_args: int | None = None

    def infer(self, *args: Spec) -> Spec:
        result = check_alike(numbered(args))
        check_numeric(result, "input 0")
        return result

    def reference(self, first: Array, *others: Array) -> Array:
        total = sum(others, start=widened(first))
        if len(others) < 2 or np.isfinite(total).all():
            return total
        scale = 2 ** len(others).bit_length()
        return np.where(np.isfinite(total), total, sum(widened(term) / scale for term in (first, *others)) * scale)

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
        return total if np.isfinite(total).all() else self.reference(*map(dense, args))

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

    def gradient(self, grad: NDArray, condition: NDArray, wanted: Sequence[bool]) -> list[NDArray | None]:
        # Select takes 0 for a branch that is None. An array of zeros would end the region.
        select, nothing = function(Select), None
        if condition.stype != "default":
            select, nothing = calls.where, calls.zeros_like(grad)
        else:
            condition = condition if condition.dtype is np.bool_ else calls.Cast(condition.detach(), "bool")
            if condition.ndim != grad.ndim:
                condition = reshaped(condition, condition.shape + (1,) * (grad.ndim - condition.ndim))
        of_x = select(condition, grad, nothing) if wanted[1] else None
        return [None, of_x, select(condition, nothing, grad) if wanted[2] else None]


@operator("np.where", inputs=["condition", "x?", "y?"])
class Select(Operator):
    """As NumPy's `where`, which broadcasts and promotes. A number stands for a branch that is absent."""

    x_number: Argument = 0
    y_number: Argument = 0

    def infer(self, condition: Spec, x: Spec | None, y: Spec | None) -> Spec:
        if condition.dtype != np.bool_:
            raise InvalidTypeError(f"condition has dtype {condition.dtype}, expected bool")
        shape = functools.reduce(broadcast_shapes, (each.shape for each in (condition, x, y) if each))
        return Spec(shape, np.result_type(x.dtype if x else self.x_number, y.dtype if y else self.y_number))

    def reference(self, condition: Array, x: Array | None, y: Array | None) -> Array:
        return np.where(condition, self.x_number if x is None else x, self.y_number if y is None else y)

    def gradient_x(self, grad: NDArray, condition: NDArray, specs: Sequence[Spec]) -> NDArray:
        return summed_to(function(Select)(condition, grad), specs[1].shape)

    def gradient_y(self, grad: NDArray, condition: NDArray, specs: Sequence[Spec]) -> NDArray:
        return summed_to(function(Select)(condition, None, grad), specs[2].shape)
