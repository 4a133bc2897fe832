"""Indexing, numbering, summaries, patches, special functions and densities, against known values."""

import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mxlite as mx
from mxlite import nd
from mxlite._runtime import calls
from tests.ops.arrays import assert_close, call, counting, sample

A, INF, NAN = nd.array, math.inf, math.nan
M = counting(2, 3)

VALUES = {
    "gather_nd": (lambda: nd.gather_nd(M, A([[1, 0], [-1, 1]])), [5, 1]),
    "scatter_nd": (lambda: nd.scatter_nd(A([7, 8, 9]), A([[2, 0, 2]]), (4,)), [8, 0, 9, 0]),
    "scatter_set_nd": (lambda: nd._scatter_set_nd(M, A([9]), A([[0], [1]]), (2, 3)), [[0, 9, 2], [3, 4, 5]]),
    "batch_take": (lambda: nd.batch_take(M, A([5, -1])), [2, 3]),
    "index_copy": (lambda: nd.contrib.index_copy(M, A([1]), A([[9, 8, 7]])), [[0, 1, 2], [9, 8, 7]]),
    "fill_element": (lambda: nd.fill_element_0index(M, A([8, 9]), A([0, 2])), [[8, 1, 2], [3, 4, 9]]),
    "count_sketch": (lambda: nd.contrib.count_sketch(M, A([[1, 0, 1]]), A([[1, 1, -1]]), 2), [[1, -2], [4, -2]]),
    "boolean_mask": (lambda: nd.contrib.boolean_mask(M, A([0, 0.5])), [[3, 4, 5]]),
    "boolean_mask of none": (lambda: nd.contrib.boolean_mask(M, A([0, 0])).shape_array(), [0, 3]),
    "size_array": (M.size_array, [6]),
    "arange_like": (lambda: nd.contrib.arange_like(M, 1, 0.5, 2), [[1, 1, 1.5], [1.5, 2, 2]]),
    "index_array": (lambda: nd.contrib.index_array(M[:1], axes=(-1, 0)), [[[0, 0], [1, 0], [2, 0]]]),
    "cumsum": (lambda: nd.cumsum(M), [0, 1, 3, 6, 10, 15]),
    "cumsum converts first": (lambda: nd.cumsum(A([0.6, 0.6, 1.5]), dtype="int32"), [0, 0, 1]),
    "moments": (lambda: nd.stack(*nd.moments(M, 0)), [[1.5, 2.5, 3.5], [2.25] * 3]),
    "diag of a matrix": (lambda: M.diag(1), [1, 5]),
    "diag of a vector": (lambda: A([7]).diag(-1), [[0, 0], [7, 0]]),
    "histogram of a range": (lambda: nd.histogram(M, 3, (0, 4))[0], [2, 1, 2]),
    "histogram of edges": (lambda: nd.histogram(M, A([0, 1, 4]))[0], [1, 4]),
    "histogram of all": (lambda: nd.histogram(M, 2)[1], [0, 2.5, 5]),
    "split_v2 at indices": (lambda: M.split_v2((1,), axis=1)[1], [[1, 2], [4, 5]]),
    "split_v2 in sections": (lambda: nd.split_v2(M, 2, squeeze_axis=True)[1], [3, 4, 5]),
    "onehot_encode": (lambda: nd.onehot_encode(A([1, 0]), nd.ones((2, 2))), [[0, 1], [1, 0]]),
    "smooth_l1": (lambda: nd.smooth_l1(A([-1, 0.125]), 2), [0.875, 0.03125]),
    "quadratic": (lambda: nd.contrib.quadratic(A([2]), 1, 2, 3), [11]),
    "div_sqrt_dim": (lambda: nd.contrib.div_sqrt_dim(counting(4)), [0, 0.5, 1, 1.5]),
    "gamma": (lambda: nd.gamma(A([5, 0, -0.0, -1, 200, -INF])), [24, INF, -INF, NAN, INF, NAN]),
    "digamma at poles": (lambda: calls._digamma(A([0, -2])), [INF, INF]),
    "gammaln": (lambda: nd.gammaln(A([2, 0, -1, NAN])), [0, INF, INF, NAN]),
    "erfinv": (lambda: nd.erfinv(A([0, 1, -1, 2, NAN])), [0, INF, -INF, NAN, NAN]),
    "isnan": (lambda: nd.contrib.isnan(A([1, -INF, NAN])), [0, 0, 1]),
    "isinf": (lambda: nd.contrib.isinf(A([1, -INF, NAN])), [0, 1, 0]),
    "isfinite": (lambda: nd.contrib.isfinite(A([1, -INF, NAN])), [1, 0, 0]),
    "isinf of integers": (lambda: nd.contrib.isinf(A([255, 0], dtype="uint8")), [0, 0]),
    "all_finite": (lambda: nd.multi_all_finite(M, A([INF]), num_arrays=2), [0]),
    "allclose": (lambda: nd.contrib.allclose(M + 0.1, M, atol=0.2), 1),
    "multi_sum_sq": (lambda: nd.multi_sum_sq(M, A([2]), num_arrays=2), [55, 4]),
    "khatri_rao": (lambda: nd.khatri_rao(M, M), [[0, 1, 4], [0, 4, 10], [0, 4, 10], [9, 16, 25]]),
    "fft": (lambda: nd.contrib.fft(A([[1, 2, 0, 0]])), [[3, 0, 1, -2, -1, 0, 1, 2]]),
    "ifft": (lambda: nd.contrib.ifft(A([[3, 0, 1, -2, -1, 0, 1, 2]])), [[4, 8, 0, 0]]),
    "im2col": (lambda: nd.im2col(counting(1, 1, 2, 3), (2, 2)), [[[0, 1], [1, 2], [3, 4], [4, 5]]]),
}


@pytest.mark.parametrize("name", VALUES)
def test_values(name):
    compute, expected = VALUES[name]
    np.testing.assert_array_equal(compute().asnumpy().astype(float), np.array(expected, float), strict=True)


@pytest.mark.parametrize(
    ("cause", "attempt"),
    [
        ("index 3 is out of range", lambda: nd.gather_nd(M, A([[0], [3]]))),
        ("expected 1 to 2 rows", lambda: nd.gather_nd(M, nd.zeros((3, 1)))),
        ("index 4 is out of range", lambda: nd.scatter_nd(A([1]), A([[4]]), (4,))),
        ("index 0 is out of range", lambda: nd.scatter_nd(A([1]), A([[0]]), (0,))),
        ("data has shape (2,), expected (1,)", lambda: nd.scatter_nd(A([1, 2]), A([[0]]), (4,))),
        ("index has shape (3,), expected (2,)", lambda: nd.contrib.boolean_mask(M, A([1, 1, 1]))),
        ("out of range for shape (2, 3)", lambda: nd.unravel_index(A([6]), (2, 3))),
        ("out of range for shape (2, 3)", lambda: nd.ravel_multi_index(A([[0], [3]]), (2, 3))),
        ("float32 cannot hold exactly", lambda: nd.ravel_multi_index(A([[9999], [1]]), (10000, 10000))),
        ("no such diagonal", lambda: M.diag(3)),
        ("edges of the bins do not rise", lambda: nd.histogram(M, A([2, 1]))),
        ("expected two finite numbers", lambda: nd.histogram(M, 2, (1, 0))),
        ("does not divide into 2", lambda: M.split_v2(2, axis=1)),
        ("expected them to rise", lambda: M.split_v2((2, 1), axis=1)),
        ("rhs has shape (1, 1), expected (1, 3)", lambda: M.slice_assign(A([[1]]), (0,), (1,))),
        ("expected (1, 4, 2)", lambda: nd.col2im(nd.ones((1, 4, 3)), (2, 3), (2, 2))),
        ("init_output is False", lambda: nd.all_finite(M, init_output=False)),
    ],
)
def test_bad_calls(cause, attempt):
    with pytest.raises(mx.MXNetError, match=re.escape(cause)):
        attempt()


def test_slice_assignment_writes_through_views():
    x = nd.zeros((2, 4))
    row = x[1]
    assert x.slice_assign(A([[1, 2]]), (1, 3), (2, 0), (1, -2)) is x
    assert row.slice_assign_scalar(7, (0,), (1,)) is row
    assert x.asnumpy().tolist() == [[0, 0, 0, 0], [7, 2, 0, 1]]


@given(st.lists(st.integers(1, 5), min_size=1, max_size=4))
def test_ravel_undoes_unravel(shape):
    flat = counting(math.prod(shape))
    points = nd.unravel_index(flat, shape)
    assert nd.gather_nd(flat.reshape(shape), points).asnumpy().tolist() == flat.asnumpy().tolist()
    assert nd.ravel_multi_index(points, (-1, *shape[1:])).asnumpy().tolist() == flat.asnumpy().tolist()


def test_col2im_is_the_transpose_of_im2col():
    window = {"kernel": (2, 3), "stride": (2, 1), "dilate": (1, 2), "pad": (1, 1)}
    image, columns = sample(2, 3, 6, 7), sample(2, 18, 20)
    folded = call(nd.col2im, columns, output_size=(6, 7), **window)
    assert_close(np.vdot(call(nd.im2col, image, **window), columns), np.vdot(image, folded))


def test_erfinv_keeps_its_digits_near_zero_and_one():
    x = np.array([1e-300, -1e-9, 0.3, 0.5, -0.9, 1 - 1e-12])
    np.testing.assert_allclose(call(nd.erf, call(nd.erfinv, x)), x, rtol=1e-14)


def test_mixed_precision_casts_touch_only_float16_and_float32():
    arrays = [M.astype(dtype) for dtype in ("float16", "float32", "float64", "int32")]
    for narrow, common in (False, np.float32), (True, np.float16):
        outputs = nd.amp_multicast(*arrays, num_outputs=4, cast_narrow=narrow)
        assert [output.dtype for output in outputs] == [common, common, np.float64, np.int32]
    assert [nd.amp_cast(array, "float16").dtype for array in arrays[1:]] == [np.float16, np.float64, np.int32]


@pytest.mark.parametrize(
    ("name", "parameters", "at_two"),
    [
        ("uniform", (1, 5), 0.25),
        ("normal", (2, 2), 1 / math.sqrt(8 * math.pi)),
        ("gamma", (2, 3), 18 * math.exp(-6)),
        ("exponential", (3,), 3 * math.exp(-6)),
        ("poisson", (3,), 4.5 * math.exp(-3)),
        ("negative_binomial", (2, 0.3), 3 * 0.3**2 * 0.7**2),
        ("generalized_negative_binomial", (2, 0.5), 3 / 16),
    ],
)
def test_densities(name, parameters, at_two):
    density = getattr(nd, f"random_pdf_{name}")
    values = call(density, np.array([[2.0, -100]]), *(np.array([value], float) for value in parameters))
    assert_close(values, np.array([[at_two, 0]]))


def test_dirichlet_density():
    assert_close(call(nd.random_pdf_dirichlet, np.array([[0.25, 0.75]]), np.array([2.0, 1])), np.array([0.5]))


def test_hawkes_likelihood_of_two_events():
    inputs = [[1.5]], [0.5], [2], [[0]], [[1, 1, 9]], [[0, 0, 0]], [2], [3]
    likelihood, state = call(nd.contrib.hawkesll, *(np.array(values, float) for values in inputs))
    memory = math.exp(-4) + math.exp(-2)
    assert_close(state, np.array([[memory]]))
    assert_close(likelihood, np.array([math.log(1.5 * (1.5 + math.exp(-2))) - 4.5 - 0.5 * (2 - memory)]))


def test_unique_zipfian_draws_each_class_once():
    mx.random.seed(0)
    classes, trials = (part.asnumpy() for part in nd._sample_unique_zipfian(6, (500, 6)))
    assert (np.sort(classes) == np.arange(6)).all()
    assert trials.min() >= 6
    assert np.mean(classes[:, 0] == 0) == pytest.approx(math.log(2) / math.log(7), abs=0.07)


def test_an_error_that_quotes_a_long_list_is_short_and_keeps_its_cause():
    with pytest.raises(mx.MXNetError, match=r"shape is \(7, 7, .* \.\.\. .*7\), expected that of an array") as caught:
        nd.ravel_multi_index(nd.zeros((2, 1)), shape=(7,) * 3000)
    assert len(str(caught.value)) < 1500
