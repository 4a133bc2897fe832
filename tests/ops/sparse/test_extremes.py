"""Sparse arrays give what dense ones do at the ends of the range, and in long sums."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from tests.ops.extremes import SCALES, array, assert_rounded, differentiated

STYPES = ["csr", "row_sparse"]


@pytest.fixture(autouse=True, params=["auto", "numpy"])
def backend(request):
    with mx.backend(request.param):
        yield


@pytest.mark.parametrize("width", [1, 20])
@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_products_keep_subnormals(dtype, transpose, width):
    tiny = np.finfo(dtype).smallest_subnormal
    found = nd.dot(array([[tiny]], dtype).tostype("csr"), nd.full((1, width), 3, dtype=dtype), transpose_a=transpose)
    assert (found.asnumpy() == 3 * tiny).all()


@pytest.mark.parametrize("width", [1, 3])
def test_long_products_are_accurate(width):
    count = 600_000
    tenths, ones = nd.full((1, count), 0.1), nd.ones((count, width))
    assert_rounded(nd.dot(tenths.tostype("csr"), ones), count / 10)
    assert_rounded(nd.dot(tenths.T.tostype("csr"), ones, transpose_a=True), count / 10)


@pytest.mark.parametrize("sparse_grad", [False, True])
@pytest.mark.parametrize(("dtype", "count"), [("float16", 5000), ("float32", 200_000)])
def test_a_row_that_is_looked_up_often_has_an_accurate_gradient(dtype, count, sparse_grad):
    def look_up(table):
        return nd.Embedding(nd.zeros(count), table, 1, 2, sparse_grad=sparse_grad)

    assert_rounded(differentiated(look_up, [[[0, 0]]], 0.1, dtype)[1], count / 10)


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("stype", STYPES)
@pytest.mark.parametrize(("dtype", "scale"), SCALES)
def test_norms_hold_at_any_scale(dtype, scale, stype, axis):
    values = np.array([[3.0, 4], [0, 0], [4, 3]])
    found = nd.norm(array(values * scale, dtype).tostype(stype), axis=axis)
    assert_rounded(found, np.linalg.norm(values, axis=axis) * scale)


@pytest.mark.parametrize("stype", STYPES)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_what_is_not_stored_is_an_ordinary_zero_beside_a_number(dtype, stype):
    dense = array([[0, 0, 0], [0, 2, np.nan]], dtype)
    for function in (lambda x: x / 0, lambda x: x * np.inf, lambda x: x * np.nan, nd.relu, lambda x: x.clip(-1, 1)):
        found = function(dense.tostype(stype))
        found.check_format()
        assert found.stype == stype
        np.testing.assert_array_equal(found.asnumpy(), function(dense).asnumpy())


@pytest.mark.parametrize("stype", STYPES)
def test_what_is_not_stored_is_an_ordinary_zero_beside_a_dense_array(stype):
    dense, other = nd.array([[0, 0, 0], [0, 2, 3]]), nd.array([[1, 1, np.nan], [np.inf, 2, 0]])
    np.testing.assert_array_equal((dense.tostype(stype) * other).asnumpy(), (dense * other).asnumpy())
    for divisor in (other[1:], other[:, 2:]):
        found = nd.broadcast_div(dense.tostype("csr"), divisor)
        np.testing.assert_array_equal(found.asnumpy(), (dense / divisor).asnumpy())


def test_float16_values_at_a_repeated_index_add_up():
    assert nd.sparse.row_sparse_array((np.ones((3000, 2), "float16"), [0] * 3000)).asnumpy().tolist() == [[3000] * 2]


def test_a_csr_matrix_times_an_array_with_no_axes():
    factor = mx.np.array(3, "float32").as_nd_ndarray()
    assert nd.broadcast_mul(nd.array([[0, 2]]).tostype("csr"), factor).asnumpy().tolist() == [[0, 6]]
