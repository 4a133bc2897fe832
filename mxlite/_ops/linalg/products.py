"""Matrix products."""

import functools
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.adjoints import reshaped, summed_to, with_axes_kept
from mxlite._ops.arithmetic import Array, matrix_product, widened
from mxlite._ops.checks import (
    broadcast_shapes,
    check_axis,
    check_floating,
    check_numeric,
    check_rank,
    check_same_dtype,
    check_shape,
    numbered,
)
from mxlite._ops.sparse.products import csr_times, transposed_as_csr
from mxlite._runtime import Operator, Shape, Spec, calls, function, operator
from mxlite._runtime.config import Settings
from mxlite._runtime.sparse import Parts
from mxlite.errors import InvalidValueError


class Dimensions(NamedTuple):
    """`batch` products of an (m, k) matrix and a (k, n) one. A transposed operand is stored as (k, m) or (n, k)."""

    batch: int
    m: int
    k: int
    n: int


class _Factor(NamedTuple):
    """The axes of one operand, by the part that they play in a product."""

    batch: Shape
    free: Shape
    contracted: int


class _Transposing(Operator):
    """A product of matrices that may be stored transposed. Its gradients are two more of the same kind."""

    transpose_a: bool = False
    transpose_b: bool = False

    def _multiply(self, a: NDArray, b: NDArray, transpose_a: bool, transpose_b: bool) -> NDArray:
        return function(type(self))(a, b, **vars(self) | {"transpose_a": transpose_a, "transpose_b": transpose_b})

    def _of_left(self, grad: NDArray, right: NDArray) -> NDArray:
        if self.transpose_a:
            return self._multiply(right, grad, self.transpose_b, True)
        return self._multiply(grad, right, False, not self.transpose_b)

    def _of_right(self, grad: NDArray, left: NDArray) -> NDArray:
        if self.transpose_b:
            return self._multiply(grad, left, True, self.transpose_a)
        return self._multiply(left, grad, not self.transpose_a, False)


class _Product(_Transposing):
    """A product whose operands, read in C order, are stacks of equally many matrices."""

    forward_stype: Literal["default", "csr", "row_sparse"] | None = None

    def _batch_rank(self, operand: Spec) -> int:
        raise NotImplementedError

    def _factors(self, lhs: Spec, rhs: Spec) -> tuple[_Factor, _Factor]:
        def factor(operand: Spec, contracts_first: bool) -> _Factor:
            rank = self._batch_rank(operand)
            batch, matrix = operand.shape[:rank], operand.shape[rank:]
            return _Factor(batch, matrix[1:], matrix[0]) if contracts_first else _Factor(batch, matrix[:-1], matrix[-1])

        return factor(lhs, self.transpose_a), factor(rhs, not self.transpose_b)

    def dimensions(self, lhs: Spec, rhs: Spec) -> Dimensions:
        a, b = self._factors(lhs, rhs)
        return Dimensions(math.prod(a.batch), math.prod(a.free), a.contracted, math.prod(b.free))

    def _shape(self, lhs: Spec, rhs: Spec) -> Shape:
        a, b = self._factors(lhs, rhs)
        if a.batch != b.batch:
            raise InvalidValueError(f"lhs {lhs.shape} and rhs {rhs.shape} have different batch axes")
        _check_contraction(lhs, rhs, a.contracted, b.contracted)
        return a.batch + a.free + b.free or (1,)

    def infer(self, lhs: Spec, rhs: Spec) -> Spec:
        _check_dtypes(lhs, rhs)
        result = Spec(self._shape(lhs, rhs), lhs.dtype)
        return result.in_stype(self.forward_stype or "default").dense()  # The storage type may refuse the shape.

    def _usual_stype(self, lhs: Spec, rhs: Spec) -> str | None:
        """Return what `infer_stype` does without a `forward_stype`."""
        return None

    def infer_stype(self, lhs: Spec, rhs: Spec) -> str | None:
        usual = self._usual_stype(lhs, rhs)
        return None if usual is None and self.forward_stype == "default" else self.forward_stype or usual

    def expands(self, settings: Settings) -> bool:
        return self.forward_stype not in (None, "default")

    def expand(self, lhs: NDArray, rhs: NDArray) -> NDArray:
        """Kernels make a dense result or the usual one. Any other is a conversion of the dense one."""
        stype = self.infer_stype(lhs._spec, rhs._spec)
        is_usual = self.forward_stype == self._usual_stype(lhs._spec, rhs._spec)
        product = function(type(self))(lhs, rhs, self.transpose_a, self.transpose_b, None if is_usual else "default")
        return product if is_usual else calls.cast_storage(product, stype)

    def _multiply(self, a: NDArray, b: NDArray, transpose_a: bool, transpose_b: bool) -> NDArray:
        return function(type(self))(a, b, transpose_a, transpose_b, "default")

    def reference(self, lhs: Array, rhs: Array) -> Array:
        batch, m, k, n = self.dimensions(lhs, rhs)
        a = lhs.reshape(batch, k, m).mT if self.transpose_a else lhs.reshape(batch, m, k)
        b = rhs.reshape(batch, n, k).mT if self.transpose_b else rhs.reshape(batch, k, n)
        return matrix_product(a, b).reshape(self._shape(lhs, rhs))

    def _matrix_shapes(self, lhs: Spec, rhs: Spec) -> tuple[Shape, Shape, Shape]:
        """Return the shapes of the operands and the result, with the free axes of each operand merged into one."""
        batch, (_, m, k, n) = lhs.shape[: self._batch_rank(lhs)], self.dimensions(lhs, rhs)
        left, right = (k, m) if self.transpose_a else (m, k), (n, k) if self.transpose_b else (k, n)
        return batch + left, batch + right, (*batch, m, n)

    def gradient_lhs(self, grad: NDArray, rhs: NDArray, specs: Sequence[Spec]) -> NDArray:
        _, right, result = self._matrix_shapes(*specs)
        return reshaped(self._of_left(reshaped(_dense(grad), result), _shaped(rhs, right)), specs[0].shape)

    def gradient_rhs(self, grad: NDArray, lhs: NDArray, specs: Sequence[Spec]) -> NDArray:
        if lhs.stype == "csr" and not self.transpose_b:  # It stores the rows that the product read.
            return calls.dot(lhs, grad if grad.stype != "csr" else _dense(grad), not self.transpose_a)
        left, _, result = self._matrix_shapes(*specs)
        return reshaped(self._of_right(reshaped(_dense(grad), result), _shaped(lhs, left)), specs[1].shape)


@operator("dot", inputs=["lhs", "rhs"])
class Dot(_Product):
    """Sum products over the last axis of `lhs` and the first of `rhs`, at any rank.

    `transpose_a` and `transpose_b` choose the axis at the other end. Two vectors give shape (1,).
    One operand may be csr. Then `dot(csr, x)` is dense, `dot(csr, x, transpose_a=True)` is row_sparse, and
    `dot(dense, csr)` is csr, unless `forward_stype` names another storage type. `x` is dense or row_sparse.
    """

    takes_sparse_gradient = True

    def _batch_rank(self, operand: Spec) -> int:
        return 0

    def _usual_stype(self, lhs: Spec, rhs: Spec) -> str | None:
        match lhs.stype, rhs.stype, self.transpose_b:
            case "csr", "default" | "row_sparse", False:
                return "row_sparse" if self.transpose_a else "default"
            case "csr", "default", True:
                return "default"
            case "default", "csr", _:
                return "csr" if lhs.ndim == 2 and not self.transpose_a else "default"
        return None

    def sparse_gradients(self, lhs: Spec, rhs: Spec) -> list[str]:
        return ["rhs"] if lhs.stype == "csr" and not (self.transpose_a or self.transpose_b) else []

    def sparse_reference(self, lhs: Parts | Array, rhs: Parts | Array) -> Parts | Array:
        specs = [Spec(operand.shape, np.dtype(float)) for operand in (lhs, rhs)]
        (_, m, k, n), shape = self.dimensions(*specs), self._shape(*specs)
        if isinstance(lhs, Parts):
            other = rhs.reshape(n, k).T if self.transpose_b and not isinstance(rhs, Parts) else rhs
            return csr_times(lhs, self.transpose_a, other, shape)
        assert isinstance(rhs, Parts)
        other = lhs.reshape(k, m) if self.transpose_a else lhs.reshape(m, k).T
        product = transposed_as_csr(csr_times(rhs, not self.transpose_b, other, (n, m)))
        return product if shape == (m, n) and not self.transpose_b else product.dense().reshape(shape)


@operator("batch_dot", inputs=["lhs", "rhs"])
class BatchDot(_Product):
    """Multiply the matrices in the last two axes of `lhs` and `rhs`, whose leading axes are equal."""

    def _batch_rank(self, operand: Spec) -> int:
        check_rank(operand, 3, name="an operand")
        return operand.ndim - 2

    def gradient_lhs(self, grad: NDArray, rhs: NDArray) -> NDArray:  # type: ignore[override]
        return self._of_left(grad, rhs)

    def gradient_rhs(self, grad: NDArray, lhs: NDArray) -> NDArray:  # type: ignore[override]
        return self._of_right(grad, lhs)


@operator("_matmul", inputs=["lhs", "rhs"])
class MatMul(Operator):
    """Return `lhs @ rhs` by NumPy's rules: the leading axes broadcast. Two vectors give shape (1,)."""

    @staticmethod
    def batch_shape(lhs: Spec, rhs: Spec) -> Shape:
        return broadcast_shapes(lhs.shape[:-2], rhs.shape[:-2])

    def dimensions(self, lhs: Spec, rhs: Spec) -> Dimensions:
        m, n = math.prod(lhs.shape[-2:-1]), math.prod(rhs.shape[-2:][1:])
        return Dimensions(math.prod(self.batch_shape(lhs, rhs)), m, lhs.shape[-1], n)

    def infer(self, lhs: Spec, rhs: Spec) -> Spec:
        _check_dtypes(lhs, rhs)
        _check_contraction(lhs, rhs, lhs.shape[-1], rhs.shape[-2:][0])
        return Spec(self.batch_shape(lhs, rhs) + lhs.shape[-2:-1] + rhs.shape[-2:][1:] or (1,), lhs.dtype)

    def reference(self, lhs: Array, rhs: Array) -> Array:
        return matrix_product(lhs, rhs)

    def _matrix_shapes(self, lhs: Spec, rhs: Spec) -> tuple[Shape, Shape, Shape]:
        """Return the shapes of the operands and the result, with the axes that a vector lacks."""
        _, m, k, n = self.dimensions(lhs, rhs)
        return (*lhs.shape[:-2], m, k), (*rhs.shape[:-2], k, n), (*self.batch_shape(lhs, rhs), m, n)

    def gradient_lhs(self, grad: NDArray, rhs: NDArray, specs: Sequence[Spec]) -> NDArray:
        left, right, result = self._matrix_shapes(*specs)
        product = calls._matmul(reshaped(grad, result), calls.SwapAxis(reshaped(rhs, right), -1, -2))
        return reshaped(summed_to(product, left), specs[0].shape)

    def gradient_rhs(self, grad: NDArray, lhs: NDArray, specs: Sequence[Spec]) -> NDArray:
        left, right, result = self._matrix_shapes(*specs)
        if len(right) == 2:  # One product then sums over the batch too.
            rows = math.prod(left[:-1])
            left, result = (rows, left[-1]), (rows, result[-1])
        product = calls._matmul(calls.SwapAxis(reshaped(lhs, left), -1, -2), reshaped(grad, result))
        return reshaped(summed_to(product, right), specs[1].shape)


@operator("_linalg_gemm2", inputs=["A", "B"], aliases=["linalg_gemm2"])
class Gemm2(_Transposing):
    """Return `alpha` times the products of the matrices in `A` and `B`, whose other axes are equal.

    The rows of each matrix lie along `axis`, and its columns along the last axis.
    """

    alpha: float = 1.0
    axis: int = -2

    def infer(self, a: Spec, b: Spec) -> Spec:
        check_floating(a, "A")
        check_same_dtype({"A": a, "B": b})
        check_rank(a, 2, name="A")
        axis = check_axis(self.axis, a.ndim)
        if axis == a.ndim - 1:
            raise InvalidValueError(f"axis is {self.axis}, expected one before the last, which holds the columns")
        outer, inner = a.shape[:axis], a.shape[axis + 1 : -1]
        if (b.ndim, b.shape[:axis], b.shape[axis + 1 : -1]) != (a.ndim, outer, inner):
            raise InvalidValueError(f"A {a.shape} and B {b.shape} have different batch axes")
        m, k = (a.shape[-1], a.shape[axis]) if self.transpose_a else (a.shape[axis], a.shape[-1])
        rows, n = (b.shape[-1], b.shape[axis]) if self.transpose_b else (b.shape[axis], b.shape[-1])
        _check_contraction(a, b, k, rows)
        return Spec((*outer, m, *inner, n), a.dtype)

    def reference(self, a: Array, b: Array) -> Array:
        a, b = (np.moveaxis(operand, self.axis, -2) for operand in (a, b))
        product = matrix_product(a.mT if self.transpose_a else a, b.mT if self.transpose_b else b)
        return np.moveaxis(self.alpha * product, -2, self.axis)

    def gradient_A(self, grad: NDArray, B: NDArray) -> NDArray:
        return self._of_left(grad, B)

    def gradient_B(self, grad: NDArray, A: NDArray) -> NDArray:
        return self._of_right(grad, A)


@operator("khatri_rao", inputs=["*args"])
class KhatriRao(Operator):
    """Return the matrix whose column j is the Kronecker product of column j of each matrix."""

    num_args: int | None = None

    def infer(self, *args: Spec) -> Spec:
        columns = args[0].shape[-1]
        for name, matrix in numbered(args).items():
            check_shape(name, matrix, (matrix.shape[0], columns), "all inputs are matrices with equally many columns")
            check_numeric(matrix, name)
        check_same_dtype(numbered(args))
        return Spec((math.prod(matrix.shape[0] for matrix in args), columns), args[0].dtype)

    def reference(self, first: Array, *others: Array) -> Array:
        result = widened(first)
        for matrix in others:
            result = (result[:, None] * matrix).reshape(len(result) * len(matrix), matrix.shape[1])
        return result

    def gradient(self, grad: NDArray, args: Sequence[NDArray]) -> list[NDArray]:
        # Each matrix gets an axis of its own for its rows, so that the product broadcasts.
        whole = (*(len(matrix) for matrix in args), grad.shape[1])
        factors = [
            with_axes_kept(matrix, whole, [axis for axis in range(len(args)) if axis != own])
            for own, matrix in enumerate(args)
        ]
        results = []
        for own, matrix in enumerate(args):
            terms = functools.reduce(calls.broadcast_mul, factors[:own] + factors[own + 1 :], reshaped(grad, whole))
            results.append(reshaped(summed_to(terms, factors[own].shape), matrix.shape))
        return results


def _dense(array: NDArray) -> NDArray:
    return array if array.stype == "default" else calls.cast_storage(array, "default")


def _shaped(array: NDArray, shape: Shape) -> NDArray:
    """Return `array` in `shape`. Sparse storage has no views, so it stays only if the shape does."""
    return array if array.shape == shape else reshaped(_dense(array), shape)


def _check_dtypes(lhs: Spec, rhs: Spec) -> None:
    check_same_dtype({"lhs": lhs, "rhs": rhs})
    check_numeric(lhs, "lhs")


def _check_contraction(lhs: Spec, rhs: Spec, ours: int, theirs: int) -> None:
    if ours != theirs:
        raise InvalidValueError(
            f"shapes {lhs.shape} and {rhs.shape} do not multiply: the axes to sum over have extents {ours} and {theirs}"
        )
