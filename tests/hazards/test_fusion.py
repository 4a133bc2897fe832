"""Chains large enough to be fused give what their calls give one by one."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from tests.hazards.oracle import (
    LAYOUTS,
    array,
    assert_close,
    batch_norm,
    conv,
    nd_conv,
    nd_relu,
    relu,
    sample,
    softmax,
    statistics,
    weights,
)

# 19 million multiply-adds. Channels, height and width are equal, so that a mistaken axis is no error.
X, W, R = sample(2, 32, 32, 32), weights(32, 32, 3, 3), sample(2, 32, 32, 32, seed=1)
STATISTICS = statistics(32)
Y = conv(X, W)
NORMALIZED = batch_norm(Y, STATISTICS)


def convolved():
    return nd_conv(array(X), array(W))


def normalized(y, **attributes):
    return nd.BatchNorm(y, *map(array, STATISTICS), **{"fix_gamma": False, **attributes})


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_residual_in_any_layout_is_left_as_it_was(layout):
    residual = array(R, layout)
    assert_close(nd_relu(normalized(convolved()) + residual), relu(NORMALIZED + R))
    assert_close(nd_relu(residual + normalized(convolved())), relu(NORMALIZED + R))
    assert_close(nd_relu(residual - convolved()), relu(R - Y))
    assert_close(residual, R, 0)


@pytest.mark.parametrize("shape", [(1,), (32,), (32, 1), (32, 1, 1), (2, 1, 1, 1), (1, 32, 32, 32), (3, 1, 1, 1, 1)])
def test_a_residual_that_broadcasts(shape):
    residual = sample(*shape)
    assert_close(nd_relu(convolved() + array(residual)), relu(Y + residual))
    assert_close(nd_relu(convolved() * array(residual)), relu(Y * residual))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_residual_is_the_input(layout):
    x = array(X, layout)
    assert_close(nd_relu(nd_conv(x, array(W)) + x), relu(Y + X))
    x += nd_conv(x, array(W))
    assert_close(x, Y + X)


def test_the_residual_is_the_result_or_another_convolution():
    y = convolved()
    assert_close(nd_relu(y + y), relu(2 * Y))
    y = convolved()
    assert_close(nd_relu(y) + y, relu(Y) + Y)
    assert_close(nd_relu(normalized(convolved()) + convolved()), relu(NORMALIZED + Y))


@pytest.mark.parametrize("order", [1, -1])
def test_intermediates_are_read_later(order):
    y = convolved()
    z = normalized(y)
    total = z + array(R)
    results = [(y, Y), (z, NORMALIZED), (total, NORMALIZED + R), (nd_relu(total), relu(NORMALIZED + R))]
    for result, expected in results[::order]:
        assert_close(result, expected)


def test_steps_in_an_unusual_order():
    assert_close(normalized(nd_relu(convolved())), batch_norm(relu(Y), STATISTICS))
    assert_close(normalized(convolved() + array(R)), batch_norm(Y + R, STATISTICS))
    assert_close(normalized(normalized(convolved())), batch_norm(NORMALIZED, STATISTICS))
    assert_close((nd_relu(convolved() + array(R)) + array(X)) * -2, (relu(Y + R) + X) * -2)


def test_steps_in_place():
    y = convolved()
    twin, doubled = y.detach(), y * 2
    y += array(R)
    nd.Activation(y, act_type="relu", out=y)
    assert_close(twin, relu(Y + R))
    assert_close(doubled, 2 * Y)


def test_fix_gamma_ignores_gamma():
    weight, parameters = array(W), list(map(array, STATISTICS))
    for fix_gamma in (False, True, False):
        result = nd.BatchNorm(nd_conv(array(X), weight), *parameters, fix_gamma=fix_gamma)
        assert_close(result, batch_norm(Y, [1, *STATISTICS[1:]]) if fix_gamma else NORMALIZED)


@pytest.mark.parametrize("axis", [2, 3, -1, -3])
def test_batch_norm_on_another_axis(axis):
    assert_close(nd_relu(normalized(convolved(), axis=axis)), relu(batch_norm(Y, STATISTICS, axis)))


OVERWRITES = {
    "assignment": lambda x: x.__setitem__(slice(None), 9),
    "view": lambda x: x[1:].__imul__(9),
    "out": lambda x: nd.exp(x, out=x),
    "numpy": lambda x: np.asarray(x).fill(9),
}


@pytest.mark.parametrize("overwrite", OVERWRITES.values(), ids=OVERWRITES)
@pytest.mark.parametrize("victim", range(4), ids=["data", "weight", "residual", "gamma"])
@pytest.mark.parametrize("is_read_first", [False, True])
def test_an_input_is_overwritten_before_results_are_read(overwrite, victim, is_read_first):
    x, w, residual, *parameters = arrays = list(map(array, [X, W, R, *STATISTICS]))
    y = nd.BatchNorm(nd_conv(x, w), *parameters, fix_gamma=False)
    z = nd_relu(y + residual)
    if is_read_first:
        z.wait_to_read()
    overwrite(arrays[victim])
    assert_close(z, relu(NORMALIZED + R))
    assert_close(y, NORMALIZED)


@pytest.mark.parametrize("victim", range(3), ids=["data", "weight", "residual"])
def test_an_input_that_numpy_shares_is_overwritten(victim):
    shared = [values.astype(np.float32) for values in (X, W, R)]
    x, w, residual = map(nd.from_numpy, shared)
    z = nd_relu(nd_conv(x, w) + residual)
    shared[victim].fill(9)
    assert_close(z, relu(Y + R))


def test_an_error_comes_at_its_call_and_spares_the_chain():
    y = convolved()
    with pytest.raises(mx.MXNetError):
        y + nd.ones((5,))
    assert_close(nd_relu(y), relu(Y))


def test_nan_keeps_its_rule_after_a_convolution():
    x = X.copy()
    x[0, 3, 10, 10] = np.nan
    y = conv(x, W)
    assert_close(nd.relu(nd_conv(array(x), array(W))), relu(y))
    assert_close(nd.clip(nd_conv(array(x), array(W)), 0, 6), y.clip(0, 6))
    assert_close(nd_relu(nd_conv(array(x), array(W))), relu(y))


def test_a_dense_layer_with_a_residual():
    x, w, bias = sample(2, 64, 128), weights(128, 128), sample(128)
    data = array(x)
    y = nd.FullyConnected(data, array(w), array(bias), num_hidden=128, flatten=False)
    z = nd_relu(y * 0.5 + data)
    data[:] = 0
    assert_close(z, relu((x @ w.T + bias) * 0.5 + x))
    assert_close(y, x @ w.T + bias)


@pytest.mark.parametrize("mask_shape", [(2, 1, 1, 96), (1, 1, 96, 96), (2, 4, 96, 96), (2, 1, 96, 1)], ids=str)
@pytest.mark.parametrize("axis", [-1, 2])
def test_attention(mask_shape, axis):
    values = [sample(2, 96, 4, 32, seed=seed) for seed in range(3)]
    mask = np.where(sample(*mask_shape) > 1, -30.0, 0)
    q, k, v = (each.transpose(0, 2, 1, 3) for each in values)
    expected = softmax(q @ k.swapaxes(2, 3) * 0.125 + mask, axis)

    sources = list(map(array, values))
    query, key, value = (each.transpose((0, 2, 1, 3)).reshape((8, 96, 32)) for each in sources)
    scores = nd.batch_dot(query, key, transpose_b=True) * 0.125
    attention = nd.softmax(scores.reshape((2, 4, 96, 96)) + array(mask), axis=axis)
    context = nd.batch_dot(attention.reshape((8, 96, 96)), value).reshape((2, 4, 96, 32)).transpose((0, 2, 1, 3))
    for source in sources:
        source[:] = 0
    assert_close(context, (expected @ v).transpose(0, 2, 1, 3))
    assert_close(attention, expected)
    assert_close(key, k.reshape(8, 96, 32))
