"""float16 products and layers, which run on the float32 kernels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxlite as mx
from mxlite import nd
from tests.backends.machine import MACHINES, machine


def in_np(function):
    return lambda *arrays: function(*(array.as_np_ndarray() for array in arrays))


def convolution(x, w):
    return nd.Convolution(x, w, kernel=(3, 3), num_filter=w.shape[0], num_group=x.shape[1] // w.shape[1], no_bias=True)


PRODUCTS = {
    "dot": (nd.dot, (37, 300), (300, 70)),
    "transposed": (lambda a, b: nd.dot(a, b, transpose_a=True, transpose_b=True), (40, 9), (33, 40)),
    "vectors": (nd.dot, (5000,), (5000,)),
    "one_row": (nd.dot, (1, 200), (200, 150)),
    "few_rows": (nd.dot, (7, 200), (200, 150)),
    "one_column": (in_np(lambda a, b: a @ b), (200, 150), (150,)),
    "batch_dot": (nd.batch_dot, (3, 170, 20), (3, 20, 140)),
    "transposed_view": (in_np(lambda a, b: a @ b.T), (2, 200), (150, 200)),
    "other_views": (in_np(lambda a, b: a[:, ::-1, 1:] @ b[::2].T), (2, 5, 21), (18, 20)),
    "fully_connected": (lambda x, w, b: nd.FullyConnected(x, w, b, num_hidden=50), (6, 3, 30), (50, 90), (50,)),
    "convolution": (convolution, (1, 32, 18, 18), (32, 32, 3, 3)),
    "depthwise": (lambda x, w: convolution(x.to_layout("nChw8c"), w), (2, 12, 7, 7), (12, 1, 3, 3)),
    "deconvolution": (lambda x, w: nd.Deconvolution(x, w, kernel=(2, 2), num_filter=5), (1, 6, 4, 4), (6, 5, 2, 2)),
}


def operands(name):
    rng = np.random.default_rng(0)
    return [nd.array(rng.standard_normal(shape), dtype="float16") for shape in PRODUCTS[name][1:]]


def assert_rounded_once(name, result, arrays):
    with mx.backend("numpy"):
        expected = PRODUCTS[name][0](*(array.astype("float64") for array in arrays)).asnumpy()
    assert result.dtype == np.float16
    assert_allclose(result.asnumpy(), expected, rtol=2**-11, atol=2e-5 * np.abs(expected).max())


@pytest.mark.parametrize("name", PRODUCTS)
def test_they_run_natively_and_round_once(name):
    arrays = operands(name)
    for isa, threads in MACHINES:
        with machine(isa, threads):
            before = mx.stats()["fallbacks"]
            result = PRODUCTS[name][0](*arrays)
            assert mx.stats()["fallbacks"] == before
            assert_rounded_once(name, result, arrays)


@pytest.mark.parametrize("name", ["dot", "one_row", "few_rows", "transposed_view", "fully_connected", "convolution"])
def test_weights_stay_packed_until_they_change(name):
    arrays, product = operands(name), PRODUCTS[name][0]
    for _ in range(3):
        product(*arrays).wait_to_read()
    before = mx.stats()["repacks"]
    product(*arrays).wait_to_read()
    assert mx.stats()["repacks"] == before
    arrays[1][3] *= -2
    assert_rounded_once(name, product(*arrays), arrays)


def test_the_destination_may_be_an_operand():
    values = np.random.default_rng(0).integers(-3, 4, (40, 40))
    x = nd.array(values, dtype="float16")
    nd.dot(x, x, out=x)
    assert (x.asnumpy() == values @ values).all()


def test_new_shapes_are_refitted():
    values = np.random.default_rng(0).integers(-3, 4, (200, 150))
    weight, inputs = nd.array(values, dtype="float16"), [nd.ones((rows, 200), dtype="float16") for rows in range(5, 12)]
    before = mx.stats()["plan_misses"]
    results = [nd.dot(data, weight) for data in inputs]
    assert mx.stats()["plan_misses"] <= before + 3
    assert all((result.asnumpy() == values.sum(0)).all() for result in results)
