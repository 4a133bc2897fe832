"""Masks, histograms and float64 products on arrays that are large enough for their own loops."""

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxlite as mx
from mxlite import np


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999, 1])
@pytest.mark.parametrize(("dtype", "part"), [("u1", ()), ("f4", ()), ("f8", ()), ("c16", ()), ("f4", (3,))])
def test_a_mask_gathers_and_scatters(dtype, part, share):
    rng = numpy.random.default_rng(0)
    for shape in (63,), (64,), (211, 333):
        values, draws = rng.uniform(1, 99, shape + part).astype(dtype), rng.random(shape)
        ours, mask = np.array(values), draws < share
        assert_array_equal(ours[np.array(draws) < share], values[mask], strict=True)
        before = ours + 1  # It may still wait when its input is written.
        expected = values + 1
        for array, key in (ours, np.array(mask)), (values, mask):
            array[key] = array[key] * 2
            array[~key] = 7
        assert_array_equal(ours, values, strict=True)
        assert_array_equal(before, expected)


def test_values_that_overlap_are_scattered_as_numpy_does():
    values = numpy.arange(200.0)
    ours, mask = np.array(values), values >= 10
    ours[np.array(mask)], values[mask] = ours[:190], values[:190]
    assert_array_equal(ours, values)
    with pytest.raises(ValueError, match="cannot assign"):
        ours[np.array(mask)] = np.ones(189)


@pytest.mark.parametrize("bounds", [None, (-1, 0.7), (3, 3)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_histogram_puts_values_on_edges_where_numpy_does(dtype, bounds):
    rng = numpy.random.default_rng(0)
    values = rng.normal(size=50000).astype(dtype)
    edges = numpy.histogram_bin_edges(values, 49, bounds)
    beside = numpy.nextafter(edges[1:-1], [[-9], [9]], dtype=dtype).ravel()
    values = numpy.concatenate([values, edges, beside, [numpy.nan, numpy.inf] * bool(bounds)]).astype(dtype)
    for weights in None, rng.integers(9, size=values.size).astype("f8"), numpy.ones(values.size, "i4"):
        found = np.histogram(np.array(values), 49, bounds, weights=None if weights is None else np.array(weights))
        for result, expected in zip(found, numpy.histogram(values, 49, bounds, weights=weights), strict=True):
            assert_array_equal(result, expected, strict=True)
    with pytest.raises(ValueError, match="not finite"):
        np.histogram(np.array([0, numpy.nan]))


@pytest.mark.parametrize("threads", [1, 3, 16])
@pytest.mark.parametrize("shape", [(9, 13), (301, 517), (4500, 21), (19, 9000)])
def test_a_float64_matrix_meets_a_vector_where_it_lies(shape, threads):
    matrix, before = numpy.random.default_rng(0).normal(size=shape), mx.get_num_threads()
    mx.set_num_threads(threads)
    try:
        for text in "a @ a[0]", "a[:, 0] @ a[:, 1:]", "a.T @ a[:, 2]", "a[1] @ a.T", "2 * a @ (a[3] + 1) + a[:, 0]":
            with mx.on_fallback("raise"):
                found = eval(text, {"a": np.array(matrix)})
            assert_allclose(found, eval(text, {"a": matrix}), rtol=0, atol=1e-10, strict=True)
    finally:
        mx.set_num_threads(before)


@pytest.mark.parametrize("left", ["a", "a[:, :, :1]", "a[::2]", "a[:, ::2]", "a[::-1, :1, :1]", "a.mT.copy().mT"])
def test_a_batch_shares_its_right_operand(left):
    rng = numpy.random.default_rng(0)
    given = {"a": rng.normal(size=(4, 6, 5, 7)), "b": rng.normal(size=(7, 3))}
    for right in "b", "b[:, :1]", "b[:, 0]":
        found = eval(f"{left} @ {right}", {name: np.array(values) for name, values in given.items()})
        assert_allclose(found, eval(f"{left} @ {right}", dict(given)), rtol=0, atol=1e-12, strict=True)


def test_large_weights_are_packed_only_when_they_come_again():
    rng = numpy.random.default_rng(0)
    rows, weights = rng.normal(size=(8, 1100)).astype("f4"), rng.normal(size=(1100, 1000)).astype("f4")
    ours = np.array(weights)
    with mx.backend("loops"), mx.profile() as profile:
        for _ in range(3):
            assert_allclose(np.array(rows) @ ours, rows @ weights, rtol=0, atol=1e-3)
    assert [event.repacks for event in profile.events] == [0, 1, 0]


def test_a_float64_product_joins_a_region_only_to_spare_its_matrix():
    values = numpy.random.default_rng(0).normal(size=(2100, 2100))
    matrix, vector = np.array(values), np.array(values[0])
    with mx.backend("loops"), mx.profile() as profile:
        vector += 2 * matrix @ vector
        vector += matrix @ vector
    assert [event.kernel.partition(":")[0] for event in profile.events] == ["sweep", "matrix_vector", "add"]
    expected = values[0] + 2 * values @ values[0]
    assert_allclose(vector, expected + values @ expected, rtol=0, atol=1e-8)
