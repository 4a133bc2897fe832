"""NumPy's ufuncs as operators. They are in no other namespace, and become nd's wherever those have a kernel."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy

from mxlite import _core
from mxlite._core import NDArray
from mxlite._ops.arithmetic import LONGEST_DOT, Array
from mxlite._ops.checks import broadcast_shapes
from mxlite._ops.family import members
from mxlite._ops.linalg.products import MatMul
from mxlite._ops.pointwise import derivatives
from mxlite._ops.pointwise.elementwise import Binary, Unary, WithScalar
from mxlite._runtime import Argument, Call, DType, Operator, Shape, Spec
from mxlite.errors import InvalidTypeError, InvalidValueError, UnsupportedError

# Where nd's function differs in name, and where it differs in value even for floating-point numbers.
# NumPy's power is the same, but five times as fast with AVX-512.
_ND_NAMES = {"absolute": "abs", "fabs": "abs", "deg2rad": "radians", "rad2deg": "degrees", "remainder": "mod"}
_UNLIKE = {"power", "mod", "rint", "sign", "equal", "not_equal", "greater", "greater_equal", "logical_not"}
_UNLIKE |= {"logical_and", "logical_or", "logical_xor"}
_ALIKE_FOR_INTEGERS = {"add", "subtract", "multiply", "maximum", "minimum", "negative", "abs", "square"}


_STEPS = {"floor", "ceil", "trunc", "rint", "sign", "floor_divide", "heaviside"}
_UNARY_RULES: dict[str, derivatives.Rule] = derivatives.UNARY | {
    "positive": lambda grad: grad,
    "conjugate": lambda grad: grad,
    "exp2": lambda grad, out: grad * out * math.log(2),
}


class UfuncCall(Operator):
    """A ufunc on arrays, which it promotes and broadcasts as NumPy does."""

    aliases = ()
    takes_complex = True

    ufunc: ClassVar[numpy.ufunc]
    function: ClassVar[str]  # nd's name for it.
    scalar_place: ClassVar[int] = -1

    def operands(self, arrays: Sequence[Any], of_scalar: Callable[[float], Any]) -> list[Any]:
        return list(arrays)

    def loop_dtypes(self, inputs: Sequence[Spec]) -> tuple[DType, ...]:
        """Return the dtypes in which the operands are read, and then the result's."""
        given = self.operands([spec.dtype for spec in inputs], type)
        try:
            return self.ufunc.resolve_dtypes((*given, None))
        except TypeError as error:
            raise InvalidTypeError(f"it does not take {' and '.join(map(str, given))}: {error}") from None

    def infer(self, *inputs: Spec) -> Spec:
        shape = inputs[0].shape if len(inputs) == 1 else broadcast_shapes(*(spec.shape for spec in inputs))
        return Spec(shape, self.loop_dtypes(inputs)[-1])

    def reference(self, *arrays: Array) -> Any:
        return self.ufunc(*self.operands(arrays, lambda scalar: scalar))

    def lowered(self, call: Call) -> Operator:
        dtype = call.inputs[0].dtype
        is_alike = self.function in _ALIKE_FOR_INTEGERS if dtype.kind in "iu" else self.function not in _UNLIKE
        is_native = call.settings.base_backend != "numpy" and _core.loops.has_function(self.function, dtype)
        if is_alike and is_native and {*self.loop_dtypes(call.inputs), call.inputs[-1].dtype} == {dtype}:
            for definition in members(self._family(), lambda function: function == self.function):
                is_placed = getattr(definition, "scalar_first", False) == (self.scalar_place == 0)
                if is_placed and getattr(definition, "broadcasts", True):
                    return definition(**vars(self))
        return self

    def _family(self) -> type[Operator]:
        return Unary if self.ufunc.nin == 1 else Binary if self.scalar_place < 0 else WithScalar


class _BesideScalar(UfuncCall):
    """A ufunc on an array and a Python number, which does not raise the array's precision."""

    scalar: Argument

    def operands(self, arrays: Sequence[Any], of_scalar: Callable[[float], Any]) -> list[Any]:
        operands = list(arrays)
        operands.insert(self.scalar_place, of_scalar(self.scalar))
        return operands


class Product(UfuncCall):
    """NumPy's `matmul`."""

    name, inputs, ufunc, function = "np.matmul", ("lhs", "rhs"), numpy.matmul, "matmul"

    def infer(self, *inputs: Spec) -> Spec:
        lhs, rhs = inputs
        if 0 in (lhs.ndim, rhs.ndim) or lhs.shape[-1] != rhs.shape[-2:][0]:
            raise InvalidValueError(f"shapes {lhs.shape} and {rhs.shape} have no common axis to sum over")
        shape: Shape = MatMul.batch_shape(lhs, rhs) + lhs.shape[-2:-1] + rhs.shape[-2:][1:]
        return Spec(shape, self.loop_dtypes(inputs)[-1])

    def lowered(self, call: Call) -> Operator:
        is_float32 = {spec.dtype.name for spec in call.inputs} == {"float32"}
        is_faster = call.outputs[0].shape and call.settings.base_backend != "numpy"
        # NumPy's loop may add the terms one after another, and drift.
        return MatMul() if is_float32 and (is_faster or call.inputs[0].shape[-1] > LONGEST_DOT) else self

    def gradient_lhs(self, grad: NDArray, rhs: NDArray, specs: Sequence[Spec]) -> NDArray:
        return MatMul().gradient_lhs(*_in_dtype_of(grad, rhs), specs)

    def gradient_rhs(self, grad: NDArray, lhs: NDArray, specs: Sequence[Spec]) -> NDArray:
        return MatMul().gradient_rhs(*_in_dtype_of(grad, lhs), specs)


def _in_dtype_of(grad: NDArray, other: NDArray) -> tuple[NDArray, NDArray]:
    if "c" in (grad._spec.dtype.kind, other._spec.dtype.kind):
        raise UnsupportedError("a call on complex numbers has no gradient. Call `detach()` on its inputs")
    return grad, other.astype(grad.dtype, copy=False)


def _promoting(method: derivatives.Rule) -> derivatives.Rule:
    """Let one of nd's rules, which takes arrays of one dtype, read operands that were promoted."""

    def promoted(op: Operator, *given: Any) -> Any:
        grad = next(array for array in given if isinstance(array, NDArray))
        return method(op, *(_in_dtype_of(grad, each)[1] if isinstance(each, NDArray) else each for each in given))

    vars(promoted).update(vars(method))
    return promoted


def define(ufunc: numpy.ufunc, scalar_place: int = -1) -> type[Operator]:
    """Return the operator for a ufunc's calls on arrays, or for those with a number as operand `scalar_place`."""
    function = _ND_NAMES.get(ufunc.__name__, ufunc.__name__)
    inputs = ("lhs", "rhs") if ufunc.nin == 2 and scalar_place < 0 else ("data",)
    rules: dict[str, derivatives.Rule] = {}
    if ufunc.nin == 1 and function in _UNARY_RULES:
        rules["data"] = derivatives.of_one(_UNARY_RULES[function])
    elif function in derivatives.BINARY and scalar_place < 0:
        rules = {name: derivatives.of_operand(derivatives.BINARY[function][at], at) for at, name in enumerate(inputs)}
    elif function in derivatives.BINARY:
        rule = derivatives.BINARY[function][1 - scalar_place]
        rules["data"] = derivatives.beside_scalar(rule, ("lhs", "rhs")[scalar_place])
    namespace: dict[str, Any] = {f"gradient_{name}": _promoting(rule) for name, rule in rules.items()}
    namespace["has_zero_gradient"] = function in _STEPS or not any(types[-1] in "fd" for types in ufunc.types)
    namespace |= {"name": f"np.{ufunc.__name__}", "inputs": inputs, "ufunc": ufunc, "function": function}
    base = UfuncCall if scalar_place < 0 else _BesideScalar
    return type(ufunc.__name__, (base,), namespace | {"scalar_place": scalar_place})
