"""The hazards that the other files try in depth on nd, once through each front end."""

import weakref

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from tests.hazards.front_ends import FRONT_ENDS, Bound, Np
from tests.hazards.oracle import array, assert_close, batch_norm, conv, relu, sample, softmax, statistics, weights
from tests.hazards.test_caches import WRITES, values_of
from tests.hazards.test_threads import together

# Large enough to pack weights and to be fused. Channels, height and width are equal, so a mistaken axis is no error.
X, W, STATISTICS = sample(2, 22, 22, 22), weights(22, 22, 3, 3), statistics(22)
Y = conv(X, W)


@pytest.fixture(params=FRONT_ENDS.values(), ids=FRONT_ENDS)
def bind(request):
    return request.param


def layer(F, x, w, bias=None, pad=(1, 1)):
    inputs = (x, w) if bias is None else (x, w, bias)
    return F.Convolution(*inputs, kernel=(3, 3), pad=pad, num_filter=22, no_bias=bias is None)


def normalized(F, x, w, *parameters, **attributes):
    return F.BatchNorm(layer(F, x, w), *parameters, **{"fix_gamma": False, "eps": 1e-3, **attributes})


def block(F, x, *parameters):
    return F.Activation(normalized(F, x, *parameters) + x, act_type="relu")


def block_values(x, w, *parameters):
    return relu(batch_norm(conv(x, w), parameters) + x)


def reused(F, x, w):
    y = layer(F, x, w)
    return F.relu(y + x) - y


def padded(F, x, w):
    y = F.exp(layer(F, x, w)) + 3
    return F.concat(F.sum(y, axis=1, keepdims=True), y, layer(F, y, w), dim=1)


def pooled(F, x):
    return F.Pooling(x, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pool_type="max", pooling_convention="full")


def window_maxima(x):
    wide = np.pad(x, [(0, 0), (0, 0), (1, 2), (1, 2)], constant_values=-np.inf)
    return np.max(np.lib.stride_tricks.sliding_window_view(wide, (3, 3), (2, 3)), (4, 5))[:, :, ::2, ::2]


FILLED, NEGATIVE, DOT = np.exp(Y) + 3, -1 - np.abs(X), X[:, :, :1, :1]
HOLED = np.where(np.arange(X.size).reshape(X.shape) % 9973, X, np.nan)
TINY = W * np.where(np.arange(22) == 3, 1e-39, 1).reshape(-1, 1, 1, 1)
# The program, its inputs and the right result.
VALUES = {
    "transposed operands": (
        lambda F, x, w: layer(F, F.transpose(x, (0, 3, 2, 1)), F.transpose(w, (1, 0, 3, 2))),
        [X, W],
        conv(X.transpose(0, 3, 2, 1), W.transpose(1, 0, 3, 2)),
    ),
    "one pixel, large padding": (lambda F, x, w: layer(F, x, w, pad=(5, 9)), [DOT, W], conv(DOT, W, (5, 9))),
    "padded channels": (padded, [X, W], np.concatenate([FILLED.sum(1, keepdims=True), FILLED, conv(FILLED, W)], 1)),
    "the residual is used later": (reused, [X, W], relu(Y + X) - Y),
    "the residual broadcasts": (
        lambda F, x, w, r: F.relu(F.broadcast_add(r, layer(F, x, w))),
        [X, W, X[0, 0, :, :1]],
        relu(Y + X[0, 0, :, :1]),
    ),
    "fix_gamma": (
        lambda *inputs: normalized(*inputs, fix_gamma=True),
        [X, W, *STATISTICS],
        batch_norm(Y, [1, *STATISTICS[1:]]),
    ),
    "BatchNorm's axis": (
        lambda *inputs: normalized(*inputs, axis=3),
        [X, W, *STATISTICS],
        batch_norm(Y, STATISTICS, 3),
    ),
    "NaN spreads": (lambda F, x, w: F.clip(F.relu(layer(F, x, w)), -1, 1), [HOLED, W], conv(HOLED, W).clip(0, 1)),
    "NaN in reductions": (lambda F, x: F.max(F.softmax(x, axis=1), axis=3), [HOLED], softmax(HOLED, 1).max(3)),
    "NaN in a layer": (lambda F, x: F.Activation(x, act_type="relu"), [HOLED], np.maximum(HOLED, 0)),
    "softmax of -1e30": (lambda F, x: F.softmax(x), [np.full(X.shape, -1e30)], np.full(X.shape, 1 / 22)),
    "softrelu of 100": (lambda F, x: F.Activation(x, act_type="softrelu"), [X * 0 + 100], X * 0 + 100),
    "pooling edges": (pooled, [NEGATIVE], window_maxima(NEGATIVE)),
    "denormal weights": (layer, [X, TINY], conv(X, TINY)),
}


@pytest.mark.parametrize(("program", "inputs", "expected"), VALUES.values(), ids=VALUES)
def test_values(bind, program, inputs, expected):
    assert_close(bind(program, array(inputs[0], "nChw8c"), *inputs[1:]).run(), expected)


def test_views_of_a_result(bind):
    net = bind(layer, X, W)
    y, expected = net.run(), Y.copy()
    for values in (y, expected):
        values[1][3:9] *= 3
        values.reshape((44, -1))[2] = 5
    y[1].T[0] = 7
    if bind is Np:  # Only NumPy's transposes are views.
        expected[1].T[0] = 7
    assert_close(y, expected)
    assert_close(net.run(), Y)


def test_changed_weights_and_statistics_are_used(bind):
    net = bind(block, X[:1], W, *STATISTICS)
    net.run().wait_to_read()
    for turn, write in enumerate(["assignment", "view", "in place", "out", "optimizer", "brief export"]):
        for changed in (net.parameters[0], net.parameters[1 + turn % 4]):
            WRITES[write](changed)
            assert_close(net.run(), block_values(X[:1], *values_of(net.parameters)))
            assert changed.layout == "dense"


def test_runs_that_differ_in_values_layout_shape_or_mode(bind):
    net = bind(lambda *inputs: normalized(*inputs, momentum=1), X, W, *STATISTICS)
    for scale, layout, batch in [(1, "dense", 2), (2, "dense", 2), (-1, "nChw16c", 2), (3, "nhwc", 1), (1, "dense", 2)]:
        assert_close(net.run(array(X[:batch] * scale, layout)), batch_norm(Y[:batch] * scale, STATISTICS))
    own = [*STATISTICS[:2], Y.mean((0, 2, 3)), Y.var((0, 2, 3))]
    assert_close(net.run(is_training=True), batch_norm(Y, own))
    assert_close(net.run(), batch_norm(Y, STATISTICS))


def test_scalars_that_python_calls_equal(bind):
    for zero in (0.0, -0.0, 0):
        result = bind(lambda F, x, zero=zero: x * zero, np.ones((2, 3))).run()
        assert (np.signbit(result.asnumpy()) == np.signbit(zero)).all()


def test_a_result_is_the_next_input(bind):
    net = bind(lambda F, x, w: F.transpose(layer(F, x, w), (0, 2, 1, 3)), X, W)
    assert_close(net.run(net.run()), conv(Y.swapaxes(1, 2), W).swapaxes(1, 2))


def test_inputs_are_overwritten_before_the_result_is_read(bind):
    net = bind(block, X, W, *STATISTICS)
    result = net.run()
    for overwritten in (net.data, *net.parameters):
        overwritten[:] = 9
    assert_close(result, block_values(X, W, *STATISTICS))


@pytest.mark.parametrize("requests", [("add", "add"), ("null", "add"), ("add", "write"), ("null", "write")], ids=str)
def test_gradients_add_up_whatever_else_is_requested(bind, requests):
    net = bind(layer, X, W, STATISTICS[0], requests=requests)
    for _ in range(3):
        net.backward()
    taps = np.lib.stride_tricks.sliding_window_view(np.pad(X.sum(0), [(0, 0), (1, 1), (1, 1)]), (22, 22), (1, 2))
    once = [np.broadcast_to(taps.sum((3, 4)), W.shape), np.full(22, 2 * 22 * 22)]
    for request, gradient, expected in zip(requests, net.gradients, once, strict=True):
        if request != "null":
            assert_close(gradient, expected * (3 if request == "add" else 1))


def test_an_empty_batch_gives_an_empty_result(bind):
    def program(F, *inputs):
        y = F.softmax(pooled(F, block(F, *inputs)), axis=1)
        return F.sum(F.concat(y, y, dim=1), axis=2)

    net = bind(program, X, W, *STATISTICS)
    assert net.run(nd.zeros((0, 22, 22, 22))).asnumpy().shape == (0, 44, 12)
    assert net.run(array(X)).shape == (2, 44, 12)


def test_a_full_reduction_has_the_dialects_shape(bind):
    assert_close(bind(lambda F, x: F.sum(x), NEGATIVE).run(), NEGATIVE.sum().reshape(() if bind is Np else (1,)))


def test_a_shape_that_overflows_is_refused(bind):
    with pytest.raises(mx.MXNetError, match="too large"):
        bind(lambda F, x: F.one_hot(x, 2**62), DOT).run()


def test_threads_share_weights(bind):
    net = bind(block, X, W, *STATISTICS)
    if isinstance(net, Bound):  # It has one set of outputs, so it serves one thread at a time.
        results = [together(lambda: net.run(array(X)).copy())[0] for _ in range(2)]
    else:
        results = together(*[lambda: net.run(array(X))] * 3)
    for result in results:
        assert_close(result, block_values(X, W, *STATISTICS))


def test_a_broadcast_never_runs_a_scalar_reference_loop(bind, backend):
    net = bind(lambda F, x, w, a, b: F.broadcast_add(F.broadcast_add(a, b), layer(F, x, w)), X, W, DOT, X[:1, :1])
    with mx.profile() as profile:
        assert_close(net.run(), DOT + X[:1, :1] + Y)
    assert not [event for event in profile.events if "ref" in event.kernel and backend != "numpy"]


def test_old_input_sizes_are_forgotten(bind):
    net = bind(lambda F, x: x + 1, np.ones((1, 2)))
    first = weakref.ref(net.run(nd.ones((2, 2))))
    for rows in range(3, 24):
        assert net.run(nd.ones((rows, 2))).shape == (rows, 2)
    assert first() is None


NP_STRIDES = {
    "transposed": lambda np, a: a.swapaxes(2, 3),
    "broadcast": lambda np, a: np.broadcast_to(a[:1, :, :1], a.shape),
    "reversed": lambda np, a: a[::-1, :, ::-1],
}


@pytest.mark.parametrize("arrange", NP_STRIDES.values(), ids=NP_STRIDES)
def test_strided_operands_in_np(arrange):
    x, w = (arrange(mx.np, array(values).as_np_ndarray()) for values in (X, W))
    assert_close(layer(Np.F, x, w), conv(arrange(np, X), arrange(np, W)))


NP_ALIASES = {
    "subtract": lambda np, a, b: np.subtract(b, a, out=a),
    "matmul": lambda np, a, b: np.matmul(a, b, out=b),
    "dot": lambda np, a, b: np.dot(a, a, out=a),
    "transposed": lambda np, a, b: np.add(a.T, b, out=a),
    "shifted": lambda np, a, b: a[1:].__iadd__(a[:-1]),
}


@pytest.mark.parametrize("call", NP_ALIASES.values(), ids=NP_ALIASES)
def test_out_overlaps_an_input_in_np(call):
    a, b = sample(160, 160), sample(160, 160, seed=1)
    assert_close(call(mx.np, array(a).as_np_ndarray(), array(b).as_np_ndarray()), call(np, a, b))
