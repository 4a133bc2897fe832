"""Regions on the oneDNN backend: what becomes post-ops, what goes to the native rows, and the values of both."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from mxlite._core import active_isa, onednn
from tests.backends.kernels.harness import assert_close

pytestmark = pytest.mark.skipif(not onednn.available, reason="this build has no oneDNN")

IS_PORTABLE = active_isa() == "portable"  # Below AVX2, oneDNN has fewer post-ops.
CHANNELS = 44  # Not a whole number of vectors.


def draw(*shape, seed=0):
    return nd.array(np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32))


def convolution(channels, size, groups=1, **attributes):
    weight = draw(CHANNELS, channels // groups, *size) / 8
    attributes |= {"kernel": size, "num_filter": CHANNELS, "num_group": groups}
    return lambda x: nd.Convolution(x, weight, draw(CHANNELS), **attributes)


# The shape of the data, a function that makes the leader, and the axis of the result's channels.
LEADERS = {
    "3x3": ((2, 24, 19, 18), lambda: convolution(24, (3, 3), pad=(1, 1)), 1),
    "1x1": ((2, 64, 39, 38), lambda: convolution(64, (1, 1), stride=(2, 2)), 1),
    "groups": ((2, 48, 19, 18), lambda: convolution(48, (3, 3), groups=2), 1),
    "depthwise": ((2, 44, 69, 68), lambda: convolution(44, (3, 3), groups=44), 1),
    "1-d": ((2, 24, 500), lambda: convolution(24, (3,)), 1),
    "layer": (
        (3, 150, 130),
        lambda: lambda x: nd.FullyConnected(x, draw(CHANNELS, 130), draw(CHANNELS), num_hidden=CHANNELS, flatten=False),
        2,
    ),
    "dot": ((450, 130), lambda: lambda x: nd.dot(x, draw(130, CHANNELS)), 1),
    "batch_dot": ((3, 150, 130), lambda: lambda x: nd.batch_dot(x, draw(3, CHANNELS, 130), transpose_b=True), 2),
}


def normalized(y, axis, fix_gamma=False):
    gamma, beta, mean, root = (draw(y.shape[axis], seed=seed) for seed in range(4))
    variance = nd.array(root.asnumpy() ** 2 + 0.1)
    return nd.BatchNorm(y, gamma, beta, mean, variance, axis=axis, fix_gamma=fix_gamma)


def per_channel(y, axis):
    return draw(CHANNELS, *[1] * (y.ndim - axis - 1))


# What follows, and how many calls oneDNN's primitive then runs.
ENDINGS = {
    "residual block": (lambda y, axis: nd.relu(normalized(y, axis) + draw(*y.shape)), 4),
    "fixed gamma": (lambda y, axis: nd.LeakyReLU(normalized(y, axis, fix_gamma=True), slope=0.1), 3),
    "broadcasts": (lambda y, axis: nd.add_n(y, draw(*y.shape)) * per_channel(y, axis) / draw(1) - draw(1, seed=1), 5),
    "subtracted": (lambda y, axis: per_channel(y, axis) - nd.relu(y), 2),
    "read twice": (lambda y, axis: y * nd.sigmoid(y), 1),
    "other axis": (lambda y, axis: normalized(y, 0), 1),
    "gelu": (lambda y, axis: nd.LeakyReLU(normalized(y, axis), act_type="gelu") * 2, 2),
}


def run(function, backend="onednn"):
    with mx.backend(backend), mx.profile() as profile:
        (result := function()).wait_to_read()
    return result.asnumpy(), [(event.backend, len(event.fused) or 1, event.kernel) for event in profile.events]


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("leader", LEADERS)
def test_what_follows_a_leader_becomes_post_ops_as_far_as_it_can(leader, ending):
    (shape, make, axis), (finish, fused) = LEADERS[leader], ENDINGS[ending]
    x, layer = draw(*shape), make()
    result, events = run(lambda: finish(layer(x), axis))
    assert_close(result, run(lambda: finish(layer(x), axis), "numpy")[0])
    assert IS_PORTABLE or events[0][:2] == ("onednn", fused)


@pytest.mark.parametrize("activation", [nd.relu, nd.LeakyReLU], ids=["relu", "leaky"])
@pytest.mark.parametrize("leader", LEADERS)
def test_fused_activations_keep_nan_infinities_and_the_sign_of_zero(leader, activation):
    shape, make, _ = LEADERS[leader]
    x, layer = draw(*shape), make()
    extremes = nd.array(np.resize(np.float32([np.nan, np.inf, -np.inf, -3e38, 3e38, -1e10, 1e10]), layer(x).shape))
    result, events = run(lambda: activation(layer(x) + extremes))
    expected, _ = run(lambda: activation(layer(x) + extremes), "numpy")
    assert IS_PORTABLE or [event[:2] for event in events] == [("onednn", 3)]
    np.testing.assert_allclose(result, expected, rtol=1e-6)
    assert not np.signbit(result[result == 0]).any()


def test_filters_of_one_sign_send_the_whole_region_to_its_reference():
    x, weight = nd.full((1, 512, 9, 9), 0.1), nd.full((CHANNELS, 512, 3, 3), 0.1)

    def block():
        y = nd.Convolution(x, weight, kernel=(3, 3), num_filter=CHANNELS, no_bias=True)
        return nd.relu(normalized(y, 1) + draw(*y.shape))

    before = mx.stats()["fallbacks"]
    result, events = run(block)
    assert IS_PORTABLE or (events[0][:2], mx.stats()["fallbacks"] - before) == (("onednn", 4), 1)
    assert_close(result, run(block, "numpy")[0])


def test_new_statistics_and_a_residual_that_is_the_destination():
    x, layer = draw(2, 24, 19, 18), convolution(24, (3, 3), pad=(1, 1))
    parameters = [nd.ones(CHANNELS) for _ in range(4)]

    def block():
        total = draw(2, CHANNELS, 19, 18).to_layout("nhwc")
        total += nd.BatchNorm(layer(x), *parameters, fix_gamma=False)
        return total

    for parameter in parameters:
        parameter *= 3
        assert_close(run(block)[0], run(block, "numpy")[0])


def test_regions_that_onednn_does_not_lead_fuse_on_the_native_rows():
    q, k, v = (draw(4, 96, 64, seed=seed) for seed in range(3))

    def attend():
        return nd.batch_dot(nd.softmax(nd.batch_dot(q, k, transpose_b=True) / 8), v)

    def chain():
        return nd.LayerNorm(nd.tanh(q + k) * v, draw(64), draw(64, seed=1))

    for function, kernel in (attend, "attention"), (chain, "sweep"):
        result, ((backend, fused, name),) = run(function)
        assert (backend, fused, name.partition(":")[0]) == ("loops", 4, kernel)
        assert_close(result, run(function, "numpy")[0])


@pytest.mark.parametrize("leader", ["3x3", "1x1", "groups", "layer"])
def test_bfloat16_rounds_the_operands_and_keeps_nan_in_its_windows(leader):
    if not onednn.has_bfloat16():
        pytest.skip("this CPU has no bfloat16 instructions")
    shape, make, _ = LEADERS[leader]
    x, layer = draw(*shape), make()
    x[1, 4, 4] = np.nan
    exact, _ = run(lambda: nd.relu(layer(x)))
    with mx.precision("bfloat16"):
        result, ((backend, fused, kernel),) = run(lambda: nd.relu(layer(x)))
    assert (backend, fused) == ("onednn", 2) and kernel.endswith("bfloat16")
    np.testing.assert_array_equal(np.isnan(result), np.isnan(exact))
    assert 1e-4 < np.nanmax(np.abs(result - exact)) / np.nanmax(exact) < 1e-2


def test_narrow_groups_get_no_post_ops_that_run_element_by_element():
    x, layer = draw(2, 44, 39, 38), convolution(44, (3, 3), groups=22)
    result, events = run(lambda: nd.relu(normalized(layer(x), 1)))
    assert_close(result, run(lambda: nd.relu(normalized(layer(x), 1)), "numpy")[0])
    assert not [kernel for _, calls, kernel in events if calls > 1 and ":gemm:" in kernel]
