"""Linear algebra, against the identities that define it."""

import itertools

import numpy as np
import pytest

from mxlite import MXNetError, nd
from mxlite.nd import linalg
from tests.ops.arrays import assert_close, call, sample

A = sample(2, 4, 4) + 3 * np.eye(4)
DEFINITE = A @ A.mT


def test_products():
    b, c = sample(2, 3, 4), sample(2, 4, 3)
    assert_close(call(linalg.gemm, A, b, c, transpose_b=True, alpha=2, beta=3), 2 * A @ b.mT + 3 * c)
    assert_close(call(linalg.gemm, A, c, c * np.nan, beta=0), A @ c)
    assert_close(call(linalg.syrk, b, transpose=True, alpha=2), 2 * b.mT @ b)


@pytest.mark.parametrize(("transpose", "rightside", "lower"), list(itertools.product([False, True], repeat=3)))
def test_trsm_undoes_trmm(transpose, rightside, lower):
    options = {"transpose": transpose, "rightside": rightside, "lower": lower}
    triangle, b = np.tril(A) if lower else np.triu(A), sample(2, 3, 4) if rightside else sample(2, 4, 3)
    triangle = triangle.mT if transpose else triangle
    product = call(linalg.trmm, A, b, alpha=2, **options)
    assert_close(product, 2 * (b @ triangle if rightside else triangle @ b))
    assert_close(call(linalg.trsm, A, product, alpha=0.5, **options), b)


@pytest.mark.parametrize("lower", [True, False])
def test_cholesky(lower):
    factor = call(linalg.potrf, DEFINITE, lower=lower)
    assert_close(factor @ factor.mT if lower else factor.mT @ factor, DEFINITE)
    assert_close(call(linalg.potri, factor, lower=lower), call(linalg.inverse, DEFINITE))
    assert_close(2 * call(linalg.sumlogdiag, factor), call(linalg.slogdet, DEFINITE)[1])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("count", "size"), [(0, 2), (2, 0), (700, 1), (40, 32), (2, 33)])
def test_cholesky_solves_stacks_and_keeps_nan_to_its_matrix(count, size, dtype):
    root, b = sample(count, size, size), sample(count, size, 3).astype(dtype)
    a = (root @ root.mT + size * np.eye(size)).astype(dtype)
    expected = np.linalg.solve(a, b)
    b[:1] = expected[:1] = np.nan
    factor = linalg.potrf(nd.array(a, dtype=dtype))
    solved = linalg.trsm(factor, linalg.trsm(factor, nd.array(b, dtype=dtype)), transpose=True)
    np.testing.assert_allclose(solved.asnumpy(), expected, atol=1e-5)


def test_one_determinant_has_one_axis():
    assert_close(call(linalg.det, np.array([[1.0, 4], [2, 3]])), np.array([-5.0]))


def test_factorisations():
    q, lower = call(linalg.gelqf, A[:, :3])
    assert_close(np.tril(lower) @ q, A[:, :3])
    assert_close(q[0] @ q[0].T, np.eye(3))
    vectors, values = call(linalg.syevd, np.tril(DEFINITE))
    assert_close(vectors.mT * values[:, None] @ vectors, DEFINITE)
    assert (np.diff(values) > 0).all()
    assert_close(vectors.max(-1), np.abs(vectors).max(-1))


@pytest.mark.parametrize(
    ("part", "options", "entries"),
    [
        ("diag", {"offset": -1}, [4, 8]),
        ("trian", {}, [1, 4, 5, 7, 8, 9]),
        ("trian", {"lower": False}, [1, 2, 5, 3, 6, 9]),
        ("trian", {"offset": 1}, [2, 3, 6]),
        ("trian", {"offset": -1, "lower": False}, [4, 7, 8]),
    ],
)
def test_entries(part, options, entries):
    matrix = np.arange(1.0, 10).reshape(3, 3)
    packed = call(getattr(linalg, f"extract{part}"), matrix, **options)
    assert packed.tolist() == entries
    assert_close(call(getattr(linalg, f"make{part}"), packed, **options), matrix * np.isin(matrix, entries))


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("potrf", [-DEFINITE], "not positive definite"),
        ("inverse", [0 * A], "singular"),
        ("trsm", [0 * A, A], "singular"),
        ("trmm", [A, A[:, :3]], "B has shape"),
        ("det", [A[:, :3]], "square"),
        ("gelqf", [A[..., :3]], "no more rows"),
        ("maketrian", [A], "fill no triangle"),
    ],
)
def test_errors(name, inputs, message):
    with pytest.raises(MXNetError, match=message):
        call(getattr(linalg, name), *inputs)
