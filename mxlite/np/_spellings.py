"""NumPy's ufuncs as spellings of the registry's operators. Each promotes and broadcasts as NumPy does."""

import functools
from collections.abc import Hashable, Sequence
from typing import Any, cast

import numpy

from mxlite._core import Function
from mxlite._ops.checks import broadcast_shapes
from mxlite._ops.linalg.products import MatMul
from mxlite._ops.pointwise.elementwise import FORMS, WithScalar, loop_dtypes
from mxlite._ops.pointwise.numpy_only import ROWS
from mxlite._runtime import DType, Operator, Shape, Spec, function
from mxlite._runtime.operator import Spelling
from mxlite.errors import InvalidValueError, UnsupportedError


class _Ufunc(Spelling):
    """A ufunc on arrays, or with a Python number as operand `scalar_place`. A number does not raise the precision."""

    def __init__(self, ufunc: numpy.ufunc, definition: type[Operator], scalar_place: int = -1) -> None:
        super().__init__(f"np.{ufunc.__name__}", definition)
        self._ufunc, self._scalar_place = ufunc, scalar_place

    def _shape(self, inputs: Sequence[Spec]) -> Shape:
        return broadcast_shapes(inputs[0].shape, inputs[-1].shape)

    def plan(self, op: Operator, inputs: Sequence[Spec]) -> tuple[Operator, Sequence[DType], Spec]:
        shape = self._shape(inputs)
        operands: list[DType | type] = [spec.dtype for spec in inputs]
        if isinstance(op, WithScalar):
            operands.insert(self._scalar_place, type(op.scalar))
        *dtypes, result = loop_dtypes(self._ufunc, *operands)
        if any(dtype.kind == "c" for dtype in dtypes):
            op = _without_gradient(cast(Hashable, self.definition))(**vars(op))
        if isinstance(op, WithScalar):
            op.rounds_scalar = True
            del dtypes[self._scalar_place]
        return op, dtypes, Spec(shape, result)


class _Product(_Ufunc):
    def _shape(self, inputs: Sequence[Spec]) -> Shape:
        lhs, rhs = inputs
        if 0 in (lhs.ndim, rhs.ndim) or lhs.shape[-1] != rhs.shape[-2:][0]:
            raise InvalidValueError(f"shapes {lhs.shape} and {rhs.shape} have no common axis to sum over")
        return MatMul.batch_shape(lhs, rhs) + lhs.shape[-2:-1] + rhs.shape[-2:][1:]


def _refuse_gradient(op: Operator, grad: object) -> None:
    raise UnsupportedError("a call on complex numbers has no gradient. Call `detach()` on its inputs")


@functools.cache
def _without_gradient(definition: Any) -> Any:
    """Return an operator's variant for complex numbers, for which its derivatives do not hold."""
    return type(definition.__name__, (definition,), {"gradient": _refuse_gradient})


def spellings(ufunc: numpy.ufunc) -> tuple[Function, Function | None, Function | None]:
    """Return the functions for a ufunc's calls on arrays alone, with a number second, and with a number first."""
    forms = FORMS[ROWS[ufunc].name]
    arrays = function(_Ufunc(ufunc, forms["arrays"]))
    if ufunc.nin == 1:
        return arrays, None, None
    second = forms["scalar_second"]
    return arrays, function(_Ufunc(ufunc, second, 1)), function(_Ufunc(ufunc, forms.get("scalar_first", second), 0))


MATMUL = function(_Product(numpy.matmul, MatMul))
