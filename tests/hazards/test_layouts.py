"""Hidden layouts stay hidden: views of opaque data, ambiguous strides and padded channels."""

import numpy as np
import pytest

from mxlite import nd
from tests.hazards.oracle import LAYOUTS, array, assert_close, conv, nd_conv, sample, sigmoid, softmax, weights


@pytest.fixture(params=["convolution", *LAYOUTS[1:]])
def opaque(request):
    """An array in a backend's layout, and its values."""
    x, w = sample(2, 22, 14, 14), weights(22, 22, 3, 3)
    if request.param == "convolution":
        return nd_conv(array(x), array(w)), conv(x, w)
    return array(x, request.param), x


VIEWS = {
    "index": lambda y: y[1],
    "slice": lambda y: y[1, 3:9],
    "reshape": lambda y: y.reshape((44, -1)),
    "view of a view": lambda y: y.reshape((4, 11, 196))[2][1:],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_view_and_its_base_see_each_others_writes(opaque, view):
    y, values = opaque
    values = np.ascontiguousarray(values)
    ours, theirs = view(y), view(values)
    assert_close(ours, theirs)
    ours *= 3
    theirs *= 3
    assert_close(y, values)
    nd.elemwise_add(y.to_layout("nChw8c"), y.to_layout("nhwc"), out=y)
    assert_close(ours, 2 * theirs)


def test_a_transpose_is_a_copy(opaque):
    y, values = opaque
    transposed = y[1].T
    assert_close(transposed, values[1].T)
    transposed[:] = 0
    assert_close(y, values)


def test_a_detached_array_follows_a_change_of_layout(opaque):
    y, values = opaque
    twin = y.detach()
    y[0] = values[0] = 7
    assert_close(twin, values)
    twin += 1
    assert_close(y, values + 1)


def test_a_reshaped_array_serves_as_weights(opaque):
    y, values = opaque
    x = sample(1, 49, 9, 9)
    assert_close(nd_conv(array(x), y.reshape((44, 49, 2, 2))), conv(x, values.reshape(44, 49, 2, 2)))


def test_an_opaque_array_serves_as_weights(opaque):
    y, values = opaque
    x = sample(1, 22, 15, 15)
    assert_close(nd_conv(array(x), y, pad=(0, 0)), conv(x, values, (0, 0)))


STRIDED = {
    "transposed": lambda a: np.ascontiguousarray(a.T).T,
    "broadcast": lambda a: np.broadcast_to(a[:1, :, :1], a.shape),
    "reversed": lambda a: a[::-1, :, ::-1],
    "stepped": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
}


@pytest.mark.parametrize("arrange", STRIDED.values(), ids=STRIDED)
def test_strided_numpy_sources(arrange):
    x, w = arrange(sample(2, 8, 9, 9).astype("f")), arrange(weights(16, 8, 3, 3).astype("f"))
    assert_close(nd_conv(nd.array(x), nd.array(w)), conv(x.astype("d"), w))


def test_transposed_and_broadcast_operands():
    x, w = sample(2, 20, 20, 32), weights(1, 32, 3, 3)
    result = nd_conv(array(x).transpose((0, 3, 1, 2)), array(w).broadcast_to((24, 32, 3, 3)))
    assert_close(result, conv(x.transpose(0, 3, 1, 2), np.broadcast_to(w, (24, 32, 3, 3))))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("data", "weight", "pad"),
    [
        ((1, 1, 7, 7), (1, 1, 3, 3), None),
        ((2, 1, 7, 7), (8, 1, 1, 1), None),
        ((2, 8, 1, 7), (1, 8, 1, 3), None),
        ((1, 16, 1, 1), (16, 16, 1, 1), None),
        ((1, 16, 1, 1), (16, 16, 1, 1), (3, 3)),
        ((2, 16, 1, 1), (8, 16, 3, 3), (5, 9)),
    ],
)
def test_axes_of_size_one(layout, data, weight, pad):
    x, w = sample(*data), weights(*weight)
    result, expected = nd_conv(array(x, layout), array(w, layout), pad), conv(x, w, pad)
    assert_close(nd.flatten(result), expected.reshape(len(x), -1))
    assert_close(result, expected)


# Each turns a zero in the padding into something else.
FILLERS = {
    "exp": (nd.exp, np.exp),
    "sigmoid": (lambda x: nd.Activation(x, act_type="sigmoid"), sigmoid),
    "add": (lambda x: x + 3, lambda x: x + 3),
    "divide": (lambda x: x / x, np.ones_like),
}


@pytest.mark.parametrize("layout", LAYOUTS[1:])
@pytest.mark.parametrize("space", [(9,), (6, 5), (3, 4, 3)], ids=str)
@pytest.mark.parametrize("channels", [3, 6, 22, 45, 64])
def test_padding_never_leaks(layout, space, channels):
    x, w = sample(2, channels, *space), weights(6, channels, *[3] * len(space))
    for ours, theirs in FILLERS.values():
        y, values = ours(array(x, layout)), theirs(x)
        assert_close(nd.sum(y, axis=1), values.sum(1))
        assert_close(nd.sum(y), values.sum().reshape(1))
        assert_close(nd.min(y, axis=1), values.min(1))
        assert_close(nd.softmax(y, axis=1), softmax(values, 1))
        assert_close(nd.concat(y, y, dim=1), np.concatenate([values, values], 1))
        assert_close(nd_conv(y, array(w)), conv(values, w))
