"""The linalg operators that take a diagonal or a triangle out of square matrices, or make matrices of one."""

import math

import numpy as np

from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import check_floating, check_rank
from mxlite._ops.linalg.matrices import check_square
from mxlite._ops.reference_gradient import with_reference_gradient
from mxlite._runtime import Operator, Shape, Spec, operator
from mxlite.errors import InvalidValueError


class _Entries(Operator):
    """A set of entries of a square matrix, which `offset` moves up and right, or down and left if negative."""

    offset: int = 0

    def count(self, side: int) -> int:
        """Return the number of entries, given that of those on the longest diagonal."""
        raise NotImplementedError

    def side(self, count: int) -> int:
        """Undo `count`, rounding down."""
        raise NotImplementedError

    def unmoved(self, side: int) -> Array:
        """Return the rows and columns of the entries, before `offset` moves them."""
        raise NotImplementedError

    def entries(self, size: int) -> tuple[Array, ...]:
        """Return the index of the entries in matrices of `size` rows."""
        rows, columns = self.unmoved(size - abs(self.offset))
        return (..., rows + max(-self.offset, 0), columns + max(self.offset, 0))


class _Diagonal(_Entries):
    def count(self, side: int) -> int:
        return side

    def side(self, count: int) -> int:
        return count

    def unmoved(self, side: int) -> Array:
        return np.diag_indices(side)


class _Triangle(_Entries):
    lower: bool = True

    def count(self, side: int) -> int:
        return side * (side + 1) // 2

    def side(self, count: int) -> int:
        return (math.isqrt(8 * count + 1) - 1) // 2

    def unmoved(self, side: int) -> Array:
        is_lower = self.offset < 0 if self.offset else self.lower
        return np.tril_indices(side)[:: 1 if is_lower else -1]


class _Extract(_Entries):
    def infer(self, a: Spec) -> Spec:
        size = check_square(a)
        if abs(self.offset) >= max(size, 1):
            raise InvalidValueError(f"offset is {self.offset}, which is outside the matrices of A {a.shape}")
        return Spec((*a.shape[:-2], self.count(size - abs(self.offset))), a.dtype)

    def reference(self, a: Array) -> Array:
        return a[self.entries(a.shape[-1])]

    def reference_gradient(self, grad: Array, a: Array) -> Array:
        result = np.zeros_like(a)
        result[self.entries(a.shape[-1])] = grad
        return result


class _Make(_Entries):
    def _shape(self, a: Spec) -> Shape:
        return a.shape[:-1] + (self.side(a.shape[-1]) + abs(self.offset),) * 2

    def infer(self, a: Spec) -> Spec:
        check_floating(a, "A")
        check_rank(a, 1, name="A")
        if self.count(self.side(a.shape[-1])) != a.shape[-1]:
            raise InvalidValueError(f"A has shape {a.shape}, but {a.shape[-1]} entries fill no triangle")
        return Spec(self._shape(a), a.dtype)

    def reference(self, a: Array) -> Array:
        result = np.zeros(self._shape(a), a.dtype)
        result[self.entries(result.shape[-1])] = a
        return result

    def reference_gradient(self, grad: Array, a: Array) -> Array:
        return grad[self.entries(grad.shape[-1])]


@with_reference_gradient
@operator("_linalg_extractdiag", inputs=["A"], aliases=["linalg_extractdiag"])
class ExtractDiag(_Extract, _Diagonal):
    """Return the diagonal of each square matrix that is `offset` above the main one."""


@with_reference_gradient
@operator("_linalg_makediag", inputs=["A"], aliases=["linalg_makediag"])
class MakeDiag(_Make, _Diagonal):
    """Return square matrices of zeros that have the last axis of `A` on the diagonal `offset` above the main one."""


@with_reference_gradient
@operator("_linalg_extracttrian", inputs=["A"], aliases=["linalg_extracttrian"])
class ExtractTrian(_Extract, _Triangle):
    """Return the entries of a triangle of each square matrix: a lower one by rows, an upper one by columns.

    It lies above the diagonal `offset` if that is positive, below it if negative, and otherwise as `lower` says.
    """


@with_reference_gradient
@operator("_linalg_maketrian", inputs=["A"], aliases=["linalg_maketrian"])
class MakeTrian(_Make, _Triangle):
    """Undo `linalg.extracttrian`, with zeros outside the triangle."""
