"""Extreme arrays and values: empty, huge, NaN, denormal, and windows that hang over an edge."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from tests.hazards.oracle import LAYOUTS, array, assert_close, conv, nd_conv, relu, sample, sigmoid, softmax, weights


def test_an_empty_batch_gives_an_empty_result():
    x, per_channel = nd.zeros((0, 8, 6, 6)), [nd.ones((8,))] * 4
    assert nd_conv(x, nd.ones((4, 8, 3, 3))).asnumpy().shape == (0, 4, 6, 6)
    assert nd.BatchNorm(x, *per_channel).asnumpy().shape == x.shape
    assert nd.Pooling(x, kernel=(2, 2), stride=(2, 2)).asnumpy().shape == (0, 8, 3, 3)
    assert nd.FullyConnected(x, nd.ones((5, 288)), num_hidden=5, no_bias=True).asnumpy().shape == (0, 5)
    assert nd.max(x, axis=1).asnumpy().shape == (0, 6, 6)
    assert (x.to_layout("nChw8c") + 1).asnumpy().shape == x.shape
    for axis in (0, 1):
        assert nd.softmax(x, axis=axis).asnumpy().shape == x.shape


def test_an_empty_axis_adds_nothing():
    empty, x = nd.zeros((2, 0, 4, 4)), sample(2, 3, 4, 4)
    assert_close(nd.concat(empty, array(x, "nChw8c"), empty, dim=1), x, 0)
    assert_close(nd.sum(empty, axis=1), np.zeros((2, 4, 4)))
    assert_close(nd.sum(empty), np.zeros(1))
    assert_close(nd.prod(empty), np.ones(1))
    assert_close(nd.dot(nd.zeros((3, 0)), nd.zeros((0, 5)), out=nd.ones((3, 5))), np.zeros((3, 5)))


@pytest.mark.parametrize("function", [nd.max, nd.min, nd.argmax])
def test_an_empty_axis_has_no_extreme(function):
    with pytest.raises(mx.MXNetError, match=function.__name__):
        function(nd.zeros((2, 0)), axis=1)


def test_scalars_have_one_axis():
    x = nd.array([1, 2, 3])
    for result, value in ((x.sum(), 6), (x[1], 2), (nd.dot(x, x), 14)):
        assert_close(result, np.array([value]), 0)


NAN_RULES = {
    "relu": (nd.relu, relu),
    "clip": (lambda x: nd.clip(x, -1, 1), lambda x: x.clip(-1, 1)),
    "exp": (nd.exp, np.exp),
    "tanh": (lambda x: nd.Activation(x, act_type="tanh"), np.tanh),
    "sigmoid": (lambda x: nd.Activation(x, act_type="sigmoid"), sigmoid),
    "softrelu": (lambda x: nd.Activation(x, act_type="softrelu"), lambda x: np.log1p(np.exp(x))),
    "hard_sigmoid": (nd.hard_sigmoid, lambda x: (0.2 * x + 0.5).clip(0, 1)),
    "leaky": (nd.LeakyReLU, lambda x: np.maximum(x, x / 4)),
    "elu": (lambda x: nd.LeakyReLU(x, act_type="elu"), lambda x: np.where(x > 0, x, np.expm1(x) / 4)),
    "maximum": (lambda x: nd.maximum(x, nd.zeros_like(x)), relu),
    "maximum, second": (lambda x: nd.maximum(nd.zeros_like(x), x), relu),
    "max of channels": (lambda x: nd.max(x, axis=1), lambda x: x.max(1)),
    "min of rows": (lambda x: nd.min(x, axis=3), lambda x: x.min(3)),
    "softmax of channels": (lambda x: nd.softmax(x, axis=1), lambda x: softmax(x, 1)),
    "log_softmax of rows": (nd.log_softmax, lambda x: np.log(softmax(x))),
    "average Pooling": (
        lambda x: nd.Pooling(x, global_pool=True, pool_type="avg"),
        lambda x: x.mean((2, 3), keepdims=True),
    ),
    "Activation relu": (lambda x: nd.Activation(x, act_type="relu"), relu),
    "max Pooling": (
        lambda x: nd.Pooling(x, kernel=(2, 2), stride=(2, 2)),
        lambda x: x.reshape(2, 22, 20, 2, 20, 2).max((3, 5)),
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS[:3])
@pytest.mark.parametrize(("function", "expected"), NAN_RULES.values(), ids=NAN_RULES)
def test_nan_has_one_rule(function, expected, layout):
    x = sample(2, 22, 40, 40)
    x.flat[::997] = x.flat[-1] = np.nan
    assert_close(function(array(x, layout)), expected(x))


@pytest.mark.parametrize("rows", [1, 5000])
def test_large_values_do_not_overflow(rows):
    def tiled(*row):
        return np.tile(row, (rows, 2))

    assert_close(nd.softmax(array(tiled(-1e30, -1e30))), tiled(0.25, 0.25))
    assert_close(nd.softmax(array(tiled(1e30, -np.inf))), tiled(0.5, 0))
    assert_close(nd.Activation(array(tiled(100, -100)), act_type="softrelu"), tiled(100, 0))
    assert_close(nd.Activation(array(tiled(np.inf, -np.inf)), act_type="sigmoid"), tiled(1, 0))
    assert_close(nd.Activation(array(tiled(np.inf, -np.inf)), act_type="relu"), tiled(np.inf, 0))
    assert_close(nd.exp(array(tiled(np.inf, -np.inf, 0))), tiled(np.inf, 0, 1))


def test_infinity_spreads_no_further_than_the_window():
    x, w = sample(1, 64, 28, 28), weights(64, 64, 3, 3)
    x[0, 5, 9, 9] = np.inf
    with np.errstate(invalid="ignore"):
        assert_close(nd_conv(array(x), array(w)), conv(x, w))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("convention", "pad", "windows"), [("valid", 1, 7), ("full", 0, 7), ("full", 1, 8)])
def test_padding_is_never_the_maximum(layout, convention, pad, windows):
    x = -1 - np.abs(sample(2, 22, 14, 14))
    padded = np.pad(x, [(0, 0), (0, 0), (pad, 3), (pad, 3)], constant_values=-np.inf)
    expected = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3)).max((4, 5))[:, :, ::2, ::2]
    result = nd.Pooling(array(x, layout), kernel=(3, 3), stride=(2, 2), pad=(pad, pad), pooling_convention=convention)
    assert_close(result, expected[:, :, :windows, :windows], 1e-7)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_average_never_counts_the_overhang(layout):
    x = array(np.ones((2, 22, 14, 14)), layout)
    result = nd.Pooling(x, kernel=(3, 3), stride=(2, 2), pool_type="avg", pooling_convention="full")
    assert_close(result, np.ones((2, 22, 7, 7)))


def test_denormal_weights_leave_the_floating_point_mode_alone():
    x, w = sample(1, 32, 14, 14), weights(32, 32, 3, 3)
    w[::8] *= 1e-39
    assert_close(nd_conv(array(x), array(w)), conv(x, w))
    assert_close(nd.LeakyReLU(array(x), nd.full((32,), 1e-40), act_type="prelu"), relu(x))
    # By their bits, since a mode that takes denormals for zero would also call them equal.
    tiny = np.full(200_000, 1024, np.int32).view(np.float32)
    assert ((tiny * np.float32(2)).view(np.int32) == 2048).all()
    assert ((nd.array(tiny) * 2).asnumpy().view(np.int32) == 2048).all()


def available_bytes():
    with open("/proc/meminfo") as file:
        return next(int(line.split()[1]) * 1024 for line in file if line.startswith("MemAvailable"))


@pytest.mark.skipif(available_bytes() < 8e9, reason="needs 8 GB of free memory")
def test_more_elements_than_32_bits_count():
    x = nd.ones((2**16 + 1, 2**15), dtype="int8")
    x[-1, -1] = 5
    x += nd.ones((2**15,), dtype="int8")
    assert x.size > 2**31
    assert x.reshape((-1,))[x.size - 2 :].asnumpy().tolist() == [2, 6]
    assert x[:: 2**16, -1].asnumpy().tolist() == [2, 6]
    assert nd.max(x).asscalar() == 6
    assert nd.take(x, nd.array([2**16]))[0, -1].asscalar() == 6
    flat = x.as_np_ndarray().reshape(-1)
    assert flat[::-1][:2].tolist() == flat[[x.size - 1, 2**31]].tolist() == [6, 2]
    assert (x.as_np_ndarray().T[-1, :: 2**16] + 1).tolist() == [3, 7]


@pytest.mark.parametrize(
    "make",
    [
        lambda: nd.zeros((2**32, 2**32)),
        lambda: nd.empty((2**62,)),
        lambda: nd.empty((2**64,)),
        lambda: nd.ones((2**25, 2**25)),
        lambda: nd.ones((1, 1)).broadcast_to((2**32, 2**32)),
        lambda: nd.ones((4,)).reshape((2**62 + 1, 4)),
        lambda: nd.tile(nd.ones((4,)), (2**62,)),
        lambda: nd_conv(nd.ones((1, 1, 3, 3)), nd.ones((1, 1, 3, 3)), pad=(2**31, 2**31)),
    ],
)
def test_a_shape_beyond_the_machine_is_refused(make):
    with pytest.raises(mx.MXNetError) as refusal:
        make()
    assert isinstance(refusal.value, MemoryError | ValueError)
