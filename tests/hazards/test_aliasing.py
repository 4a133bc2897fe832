"""A call whose output overlaps an input acts as if the inputs were copied first."""

import numpy as np
import pytest

from mxlite import nd
from mxlite._runtime import invoke
from tests.hazards.oracle import LAYOUTS, array, assert_close, conv, nd_conv, sample, softmax, weights

each_size = pytest.mark.parametrize("size", [5, 160])


@pytest.mark.parametrize("request_", ["write", "add"])
@pytest.mark.parametrize("shift", range(len(LAYOUTS)))
@pytest.mark.parametrize(
    ("function", "expected", "count"),
    [(nd.add_n, lambda *terms: sum(terms), 4), (nd.elemwise_sub, np.subtract, 2), (nd.broadcast_sub, np.subtract, 2)],
    ids=["add_n", "elemwise_sub", "broadcast_sub"],
)
def test_out_is_any_input(function, expected, count, shift, request_):
    values = [sample(2, 22, 24, 24, seed=seed) for seed in range(count)]
    for target in range(count):
        arrays = [array(each, LAYOUTS[(place // 2 + shift) % len(LAYOUTS)]) for place, each in enumerate(values)]
        invoke(function, *arrays, out=arrays[target], req=request_)
        assert_close(arrays[target], expected(*values) + (values[target] if request_ == "add" else 0))


@each_size
def test_out_is_every_input(size):
    values = sample(size, size)
    x = array(values)
    assert_close(nd.add_n(x, x, x, out=x), 3 * values)
    assert_close(nd.dot(x, x, out=x), 9 * values @ values)


@each_size
@pytest.mark.parametrize("target", [0, 1])
def test_out_is_a_factor(size, target):
    a, b = sample(size, size), sample(size, size, seed=1)
    factors = [array(a), array(b)]
    nd.dot(*factors, out=factors[target])
    assert_close(factors[target], a @ b)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_out_is_the_image_of_a_convolution(layout):
    x, w = sample(1, 32, 14, 14), weights(32, 32, 3, 3)
    data, weight = array(x, layout), array(w)
    for _ in range(2):
        nd_conv(data, weight, out=data)
    assert_close(data, conv(conv(x, w), w))


def test_out_is_the_weight_of_a_convolution():
    x, w = sample(48, 48, 3, 3), weights(48, 48, 3, 3)
    weight = array(w)
    for _ in range(2):
        nd_conv(array(x), weight, out=weight)
    assert_close(weight, conv(x, conv(x, w)))


@each_size
def test_out_is_the_input_of_a_rearrangement(size):
    values = sample(size, size)
    for function, expected in ((nd.transpose, values.T), (nd.softmax, softmax(values))):
        x = array(values)
        function(x, out=x)
        assert_close(x, expected)


@pytest.mark.parametrize("size", [10, 300_000])
@pytest.mark.parametrize(
    ("write", "source"),
    [
        ("v[1:] +=", "v[:-1]"),
        ("v[:-1] -=", "v[1:]"),
        ("v[1:] =", "v[:-1]"),
        ("v[::-1] =", "v"),
        ("v[::2] =", "v[: len(v) // 2]"),
        ("v *=", "v[3:4]"),
    ],
)
def test_overlapping_views(write, source, size):
    values = sample(size)
    v = array(values)
    exec(f"{write} {source}", {"v": v})
    exec(f"{write} {source}.copy()", {"v": values})
    assert_close(v, values)


def test_two_arrays_over_one_numpy_buffer():
    memory = sample(50_000).astype(np.float32)
    expected = memory[1:].astype(np.float64) + memory[:-1]
    later, earlier = nd.from_numpy(memory[1:]), nd.from_numpy(memory[:-1])
    later += earlier
    assert_close(later, expected)


@pytest.mark.parametrize("stypes", [["default"], ["row_sparse"], ["row_sparse", "default"]])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("size", [3, 151])
def test_a_partial_sum_does_not_overflow(size, dtype, stypes):
    values = np.ones((size, size), dtype)
    values[0], values[-1, ::2] = 0, 2.0 ** (np.finfo(dtype).maxexp - 1)
    terms = [values, values, values * 0, -values]
    arrays = [nd.array(term, dtype=dtype).tostype(stypes[at % len(stypes)]) for at, term in enumerate(terms)]
    np.testing.assert_array_equal(nd.add_n(*arrays).asnumpy(), values)
    np.testing.assert_array_equal(nd.add_n(*arrays, out=arrays[1]).asnumpy(), values)
