"""A depthwise layer in one kernel with the convolution that makes its image."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from tests.backends.kernels.harness import assert_close
from tests.backends.machine import MACHINES, machine


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def convolve(data, filters, kernel, groups=1, **attributes):
    weight, bias = nd.array(normal(filters, data.shape[1] // groups, *kernel)), nd.array(normal(filters))
    return nd.Convolution(data, weight, bias, kernel=kernel, num_filter=filters, num_group=groups, **attributes)


def depthwise(data, kernel=(3, 3), **attributes):
    return convolve(data, data.shape[1], kernel, data.shape[1], **attributes)


def swish(x):
    return x * nd.sigmoid(x)


def check(block, data):
    """Compare a block's results with the references', and tell whether its two layers ran as one."""
    with mx.backend("loops"), mx.profile() as profile:
        results = [each.asnumpy() for each in block(nd.array(data))]
    with mx.backend("numpy"):
        for result, expected in zip(results, block(nd.array(data)), strict=True):
            assert_close(result, expected.asnumpy())
    return any(event.kernel.startswith("direct_and_depthwise") for event in profile.events)


@pytest.mark.parametrize("settings", MACHINES, ids=str)
@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((1, 8, 130, 33), {"pad": (1, 1)}),
        ((1, 8, 131, 34), {"stride": (2, 2), "pad": (1, 1)}),
        ((7, 8, 31, 20), {"kernel": (5, 5), "pad": (2, 2)}),
        ((2, 8, 100, 23), {"kernel": (2, 3), "stride": (3, 1)}),
        ((2, 8, 100, 23), {"dilate": (2, 2), "pad": (7, 1)}),
        ((40, 8, 2, 60), {"kernel": (7, 7), "pad": (3, 3)}),
    ],
    ids=str,
)
def test_every_window(settings, shape, window):
    with machine(*settings):
        is_fused = check(lambda x: [swish(depthwise(swish(convolve(x, 35, (1, 1))), **window))], normal(*shape))
    assert is_fused or settings[1] > 2


@pytest.mark.parametrize("filters", [2, 24])
def test_a_stem_and_residuals_on_both_layers(filters):
    size = 260 if filters == 2 else 76

    def block(x):
        first, second = (nd.array(normal(1, filters, size, size) * factor) for factor in (1, 2))
        image = nd.relu(convolve(x, filters, (3, 3), stride=(2, 2), pad=(1, 1)) + first)
        return [depthwise(image, pad=(1, 1)) + second]

    with machine(MACHINES[0][0], 2):
        assert check(block, normal(1, 3, 2 * size, 2 * size))


def test_nan_reaches_only_its_windows():
    data = normal(1, 8, 80, 60)
    data[0, 3, 40, 0] = np.nan
    with machine(MACHINES[0][0], 2):
        assert check(lambda x: [nd.relu(depthwise(nd.relu(convolve(x, 32, (1, 1))), pad=(1, 1)))], data)


def test_an_image_that_others_need_is_stored():
    def reads_it_later(x):
        image = nd.relu(convolve(x, 32, (1, 1)))
        return [depthwise(image, pad=(1, 1)), image]

    def adds_it(x):
        image = nd.relu(convolve(x, 32, (1, 1)))
        return [depthwise(image, pad=(1, 1)) + image]

    check(reads_it_later, normal(1, 8, 80, 60))
    assert not check(adds_it, normal(1, 8, 80, 60))
