"""The kernels that read small weights give what float32 gives for the decoded ones."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from mxlite._runtime.small import FORMATS
from tests.backends.machine import ISAS, machine

every_format = pytest.mark.parametrize("layout", FORMATS)
every_machine = pytest.mark.parametrize(("isa", "threads"), list(zip(ISAS, [1, 64, 3], strict=False)))


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def small(values, layout):
    """Return the array, and its values by the reference."""
    array = nd.array(values).to_layout(layout)
    with mx.backend("numpy"):
        return array, array.asnumpy()


def served(call, kernel):
    with mx.profile() as profile:
        result = call().asnumpy()
    assert [event.kernel.partition("_")[0] for event in profile.events] == [kernel]
    assert not profile.events[0].extra_work or kernel == "decode"
    return result


@every_machine
@every_format
@pytest.mark.parametrize("suffix", ["", ".T"])
def test_decoding_and_gathering_are_exact(isa, threads, layout, suffix):
    values = normal(301, 475) * np.logspace(-7, 3, 475, dtype=np.float32)
    weights, expected = small(values, layout + suffix)
    axis, indices = int(bool(suffix)), np.int32([[7, 0, 300], [7, 1, 2]])
    with machine(isa, threads):
        np.testing.assert_array_equal(served(lambda: weights.to_layout("dense"), "decode"), expected)
        taken = served(lambda: nd.take(weights, nd.array(indices, dtype="int32"), axis=axis), "gather")
    np.testing.assert_array_equal(taken, expected.take(indices, axis))


@every_machine
@every_format
@pytest.mark.parametrize("transposes", [False, True])
@pytest.mark.parametrize(("depth", "columns"), [(1, 1), (31, 5), (64, 96), (1100, 203)])
def test_products(isa, threads, layout, transposes, depth, columns):
    weights, decoded = small(normal(columns, depth) if transposes else normal(depth, columns), layout)
    with machine(isa, threads):
        for rows in 1, 2, 3, 7, 29, 61:
            left = normal(rows, depth)
            actual = served(lambda left=left: nd.dot(nd.array(left), weights, transpose_b=transposes), "product")
            expected = left.astype(np.float64) @ (decoded.T if transposes else decoded)
            np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-6 * depth**0.5 * np.abs(decoded).max())


@every_format
@pytest.mark.parametrize("rows", [1, 700])
def test_a_layer_takes_its_bias_and_the_calls_after_it(layout, rows):
    (weights, decoded), left, bias, other = (
        small(normal(70, 90), layout),
        normal(rows, 90),
        normal(70),
        normal(rows, 70),
    )
    left[0, 3] = np.nan
    result = nd.FullyConnected(nd.array(left), weights, nd.array(bias), num_hidden=70)
    actual = nd.tanh(nd.relu(result + nd.array(other))).asnumpy()
    np.testing.assert_allclose(actual, np.tanh(np.maximum(left @ decoded.T + bias + other, 0)), atol=1e-4)


@every_format
def test_a_matrix_times_a_vector(layout):
    (weights, decoded), vector = small(normal(70, 90), layout), normal(90)
    np.testing.assert_allclose(
        served(lambda: nd.dot(weights, nd.array(vector)), "product"), decoded @ vector, atol=1e-4
    )
