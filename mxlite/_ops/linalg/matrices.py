"""Linear algebra on the matrices in the last two axes. `products.py` has gemm2."""

import contextlib
from collections.abc import Iterator

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.adjoints import reshaped
from mxlite._ops.arithmetic import Array, widened
from mxlite._ops.checks import check_floating, check_rank, check_same_dtype, check_shape
from mxlite._ops.linalg.products import Gemm2
from mxlite._ops.reference_gradient import with_reference_gradient
from mxlite._runtime import Operator, Spec, calls, function, operator
from mxlite.errors import InvalidValueError


@with_reference_gradient
@operator("_linalg_gemm", inputs=["A", "B", "C"], aliases=["linalg_gemm"])
class Gemm(Operator):
    """Return `linalg.gemm2` of `A` and `B`, plus `beta` times `C`."""

    transpose_a: bool = False
    transpose_b: bool = False
    alpha: float = 1.0
    beta: float = 1.0
    axis: int = -2

    def _product(self) -> Gemm2:
        return Gemm2(**{name: getattr(self, name) for name in Gemm2.attributes()})

    def infer(self, a: Spec, b: Spec, c: Spec) -> Spec:
        product: Spec = self._product().infer(a, b)
        check_shape("C", c, product.shape, f"it is added to the product of A {a.shape} and B {b.shape}")
        check_same_dtype({"A": a, "C": c})
        return product

    def reference(self, a: Array, b: Array, c: Array) -> Array:
        product = self._product().reference(a, b)
        return product + self.beta * widened(c) if self.beta else product  # As in BLAS, a beta of 0 hides NaN.

    def reference_gradient(self, grad: Array, a: Array, b: Array, c: Array) -> list[Array]:
        g, a, b = (np.moveaxis(operand, self.axis, -2) for operand in (self.alpha * grad, a, b))
        of_a, of_b = g @ (b if self.transpose_b else b.mT), (a if self.transpose_a else a.mT) @ g
        factors = of_a.mT if self.transpose_a else of_a, of_b.mT if self.transpose_b else of_b
        return [*(np.moveaxis(factor, -2, self.axis) for factor in factors), self.beta * grad]


@operator("_linalg_syrk", inputs=["A"], aliases=["linalg_syrk"])
class Syrk(Operator):
    """Return `alpha * A @ A.T`, or `alpha * A.T @ A` if `transpose`."""

    transpose: bool = False
    alpha: float = 1.0

    def infer(self, a: Spec) -> Spec:
        _check_matrices(a)
        return Spec(a.shape[:-2] + (a.shape[-1 if self.transpose else -2],) * 2, a.dtype)

    def reference(self, a: Array) -> Array:
        a = widened(a.mT if self.transpose else a)
        return self.alpha * (a @ a.mT)

    def gradient_A(self, grad: NDArray, A: NDArray) -> NDArray:
        both = _plus_transpose(grad)
        return calls._linalg_gemm2(*(A, both) if self.transpose else (both, A), alpha=self.alpha)


class _Triangular(Operator):
    transpose: bool = False
    rightside: bool = False
    lower: bool = True
    alpha: float = 1.0

    def _apply(self, triangle: Array, b: Array, is_lower: bool) -> Array:
        raise NotImplementedError

    def infer(self, a: Spec, b: Spec) -> Spec:
        size = check_square(a)
        check_rank(b, 2, name="B")
        check_same_dtype({"A": a, "B": b})
        matrix = (b.shape[-2], size) if self.rightside else (size, b.shape[-1])
        check_shape("B", b, a.shape[:-2] + matrix, f"A {a.shape} is on its {'right' if self.rightside else 'left'}")
        return b.dense()

    def reference(self, a: Array, b: Array) -> Array:
        # Acting from the right is acting from the left on the transposes.
        a, b, flips = _triangle(a, self.lower), widened(b), self.transpose != self.rightside
        result = self._apply(a.mT if flips else a, b.mT if self.rightside else b, self.lower != flips)
        return self.alpha * (result.mT if self.rightside else result)

    def _of_b(self, grad: NDArray, a: NDArray, alpha: float) -> NDArray:
        return function(type(self))(a, grad, not self.transpose, self.rightside, self.lower, alpha)

    def _of_a(self, grad: NDArray, factor: NDArray, scale: float) -> NDArray:
        """Return `scale` times the gradient of A in the product of its triangle and `factor`."""
        pair = (factor, grad) if self.rightside != self.transpose else (grad, factor)
        whole = calls._linalg_gemm2(*pair, self.rightside, not self.rightside)
        return function(ScaleTriangles)(whole, scale * self.lower, scale, scale * (not self.lower))


@operator("_linalg_trmm", inputs=["A", "B"], aliases=["linalg_trmm"])
class Trmm(_Triangular):
    """Return `alpha * T @ B`, or `alpha * B @ T` if `rightside`. T is a triangle of `A`, transposed on request."""

    def _apply(self, triangle: Array, b: Array, is_lower: bool) -> Array:
        return triangle @ b

    def gradient_A(self, grad: NDArray, B: NDArray) -> NDArray:
        return self._of_a(grad, B, self.alpha)

    def gradient_B(self, grad: NDArray, A: NDArray) -> NDArray:
        return self._of_b(grad, A, self.alpha)


@operator("_linalg_trsm", inputs=["A", "B"], aliases=["linalg_trsm"])
class Trsm(_Triangular):
    """Solve `T @ X = alpha * B`, or `X @ T` if `rightside`. T is a triangle of `A`, transposed on request."""

    def _apply(self, triangle: Array, b: Array, is_lower: bool) -> Array:
        return _substitute(triangle, b, is_lower)

    def gradient(self, grad: NDArray, A: NDArray, out: NDArray) -> list[NDArray]:
        unscaled = self._of_b(grad, A, 1.0)
        return [self._of_a(unscaled, out, -1.0), unscaled if self.alpha == 1 else unscaled * self.alpha]


class _Square(Operator):
    def infer(self, a: Spec) -> Spec:
        check_square(a)
        return a.dense()


@operator("linalg.scale_triangles", inputs=["A"])
class ScaleTriangles(_Square):
    """Scale what lies below, on and above each matrix's diagonal. A factor of 0 gives 0 for any value."""

    below: float
    diagonal: float
    above: float

    def reference(self, a: Array) -> Array:
        rows, columns = np.indices(a.shape[-2:])
        factors = np.array([self.below, self.diagonal, self.above])[np.sign(columns - rows) + 1]
        return np.where(factors == 0, 0, a) * factors

    def gradient_A(self, grad: NDArray) -> NDArray:
        return function(ScaleTriangles)(grad, self.below, self.diagonal, self.above)


@operator("_linalg_potrf", inputs=["A"], aliases=["linalg_potrf"])
class Potrf(_Square):
    """Return the Cholesky factor L of a positive definite `A = L @ L.T`, or L.T unless `lower`."""

    lower: bool = True

    def reference(self, a: Array) -> Array:
        with _failing_as("A is not positive definite"):
            return np.linalg.cholesky(widened(a), upper=not self.lower)

    def gradient_A(self, grad: NDArray, out: NDArray) -> NDArray:
        """Return the symmetric one, as `A` is taken to be."""
        lower, scaled = self.lower, function(ScaleTriangles)
        grad = scaled(grad, float(lower), 1.0, float(not lower))
        inner = scaled(calls._linalg_gemm2(out, grad, lower, not lower), 0.5, 0.25, 0.0)
        half = calls._linalg_trsm(out, inner, transpose=lower, lower=lower)
        return _plus_transpose(calls._linalg_trsm(out, half, transpose=not lower, rightside=True, lower=lower))


@with_reference_gradient
@operator("_linalg_potri", inputs=["A"], aliases=["linalg_potri"])
class Potri(_Square):
    """Return the inverse of the matrix whose Cholesky factor is `A`."""

    lower: bool = True

    def reference(self, a: Array) -> Array:
        factor = _triangle(a if self.lower else a.mT, is_lower=True)
        inverse = _substitute(factor, np.eye(a.shape[-1], dtype=factor.dtype), is_lower=True)
        return inverse.mT @ inverse

    def reference_gradient(self, grad: Array, a: Array) -> Array:
        inverse, factor = self.reference(a), _triangle(a if self.lower else a.mT, is_lower=True)
        result = np.tril(-inverse @ (grad + grad.mT) @ inverse @ factor)
        return result if self.lower else result.mT


@with_reference_gradient
@operator("_linalg_inverse", inputs=["A"], aliases=["linalg_inverse"])
class Inverse(_Square):
    """Return the inverse of each matrix."""

    def reference(self, a: Array) -> Array:
        with _failing_as("A is singular"):
            return np.linalg.inv(widened(a))

    def reference_gradient(self, grad: Array, a: Array) -> Array:
        inverse = self.reference(a).mT
        return -inverse @ grad @ inverse


@with_reference_gradient
@operator("_linalg_det", inputs=["A"], aliases=["linalg_det"])
class Det(Operator):
    """Return the determinant of each matrix."""

    def output_names(self) -> list[str]:
        return ["output0"]  # MXNet numbers it, as it has further, hidden outputs.

    def infer(self, a: Spec) -> Spec:
        return _scalars(a)

    def reference(self, a: Array) -> Array:
        return np.linalg.det(widened(a))

    def reference_gradient(self, grad: Array, a: Array) -> Array:
        # The cofactors by singular values, as a singular matrix has them too.
        u, values, v = np.linalg.svd(a)
        others = np.where(np.eye(a.shape[-1], dtype=bool), 1, values[..., None, :]).prod(-1)
        return _each(grad, a) * _each(np.linalg.det(u @ v), a) * ((u * others[..., None, :]) @ v)


@operator("_linalg_sumlogdiag", inputs=["A"], aliases=["linalg_sumlogdiag"])
class SumLogDiag(Operator):
    """Return the sum of the logarithms of each square matrix's diagonal."""

    def infer(self, a: Spec) -> Spec:
        return _scalars(a)

    def reference(self, a: Array) -> Array:
        return np.log(widened(a.diagonal(0, -2, -1))).sum(-1)

    def gradient_A(self, grad: NDArray, A: NDArray) -> NDArray:
        scaled = function(ScaleTriangles)
        diagonal = calls.sum(scaled(A, 0.0, 1.0, 0.0), axis=-1, keepdims=True)
        return scaled(calls.broadcast_like(reshaped(grad, (*A.shape[:-2], 1, 1)) / diagonal, A), 0.0, 1.0, 0.0)


class _TwoOutputs(Operator):
    def output_names(self) -> list[str]:
        return ["output0", "output1"]


@with_reference_gradient
@operator("_linalg_slogdet", inputs=["A"], aliases=["linalg_slogdet"])
class SLogDet(_TwoOutputs):
    """Return the sign of each determinant, and the logarithm of its magnitude."""

    def infer(self, a: Spec) -> list[Spec]:
        return [_scalars(a)] * 2

    def reference(self, a: Array) -> list[Array]:
        return list(np.linalg.slogdet(widened(a)))

    def reference_gradient(self, of_sign: Array, grad: Array, a: Array) -> Array:
        return _each(grad, a) * Inverse().reference(a).mT


@with_reference_gradient
@operator("_linalg_gelqf", inputs=["A"], aliases=["linalg_gelqf"])
class Gelqf(_TwoOutputs):
    """Return Q with orthonormal rows and a lower triangular L, such that `A = L @ Q`."""

    def infer(self, a: Spec) -> list[Spec]:
        _check_matrices(a)
        if a.shape[-2] > a.shape[-1]:
            raise InvalidValueError(f"A has shape {a.shape}, expected no more rows than columns")
        return [a.dense(), Spec((*a.shape[:-1], a.shape[-2]), a.dtype)]

    def reference(self, a: Array) -> list[Array]:
        return [factor.mT for factor in np.linalg.qr(widened(a).mT)]

    def reference_gradient(self, of_q: Array, of_l: Array, a: Array) -> Array:
        q, factor = self.reference(a)
        return _substitute(factor.mT, of_q + _mirrored(factor.mT @ of_l - of_q @ q.mT) @ q, is_lower=False)


@with_reference_gradient
@operator("_linalg_syevd", inputs=["A"], aliases=["linalg_syevd"])
class Syevd(_TwoOutputs):
    """Return the eigenvectors of a symmetric `A` as rows, and its ascending eigenvalues.

    Only the lower triangle is read. The entry of largest magnitude in each vector is positive.
    """

    def infer(self, a: Spec) -> list[Spec]:
        check_square(a)
        return [a.dense(), Spec(a.shape[:-1], a.dtype)]

    def reference(self, a: Array) -> list[Array]:
        with _failing_as("the eigenvalues of A do not converge"):
            values, vectors = np.linalg.eigh(widened(a))
        if a.size:
            vectors *= np.sign(np.take_along_axis(vectors, np.abs(vectors).argmax(-2, keepdims=True), -2))
        return [vectors.mT, values]

    def reference_gradient(self, of_vectors: Array, of_values: Array, a: Array) -> Array:
        """Return the symmetric one. Vectors that share an eigenvalue pass none between them."""
        vectors, values = self.reference(a)
        gaps, turns = values[..., :, None] - values[..., None, :], of_vectors @ vectors.mT
        inner = np.where(gaps == 0, 0, (turns - turns.mT) / (2 * gaps)) + of_values[..., None] * np.eye(a.shape[-1])
        return vectors.mT @ inner @ vectors


def _check_matrices(a: Spec) -> None:
    check_floating(a, "A")
    check_rank(a, 2, name="A")


def check_square(a: Spec) -> int:
    _check_matrices(a)
    if a.shape[-2] != a.shape[-1]:
        raise InvalidValueError(f"A has shape {a.shape}, expected square matrices in the last two axes")
    return a.shape[-1]


def _scalars(a: Spec) -> Spec:
    """Return the spec of one number for each square matrix."""
    check_square(a)
    return Spec(a.shape[:-2] or (1,), a.dtype)


def _triangle(a: Array, is_lower: bool) -> Array:
    return np.tril(widened(a)) if is_lower else np.triu(widened(a))


def _plus_transpose(a: NDArray) -> NDArray:
    return a + calls.SwapAxis(a, -1, -2)


def _mirrored(a: Array) -> Array:
    """Return the symmetric matrices that have the lower triangles of `a`."""
    return np.tril(a) + np.tril(a, -1).mT


def _each(numbers: Array, matrices: Array) -> Array:
    """Shape one number for each matrix so that it broadcasts."""
    return numbers.reshape(*matrices.shape[:-2], 1, 1)


def _substitute(triangle: Array, b: Array, is_lower: bool) -> Array:
    """Solve a triangular system. NumPy's solver never pivots an upper triangle, so a lower one is reversed."""
    if is_lower:
        return np.flip(_substitute(np.flip(triangle, (-2, -1)), np.flip(b, -2), is_lower=False), -2)
    with _failing_as("A is singular: its diagonal holds a zero"):
        return np.linalg.solve(triangle, b)


@contextlib.contextmanager
def _failing_as(message: str) -> Iterator[None]:
    try:
        yield
    except np.linalg.LinAlgError:
        raise InvalidValueError(message) from None
