"""Sample values, and right answers in float64 NumPy that share no code with mxlite."""

import math

import numpy as np

from mxlite import nd

LAYOUTS = ("dense", "nhwc", "nChw8c", "nChw16c")


def sample(*shape, seed=0):
    """Return float64 values that float32 holds exactly."""
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32).astype(np.float64)


def weights(*shape, seed=0):
    return (sample(*shape, seed=seed) / math.sqrt(math.prod(shape[1:]))).astype(np.float32).astype(np.float64)


def statistics(channels, seed=0):
    """Return a BatchNorm's gamma, beta, mean and variance."""
    gamma, beta, mean, variance = sample(4, channels, seed=seed)
    return [gamma, beta, mean, np.abs(variance) + 0.5]


def array(values, layout="dense"):
    return nd.array(values).to_layout(layout)


def assert_close(actual, expected, tolerance=1e-4):
    """Compare to a share of the largest value. NaN and infinity must be in the same places."""
    assert actual.shape == expected.shape
    scale = np.abs(expected).max(initial=0, where=np.isfinite(expected))
    np.testing.assert_allclose(actual.asnumpy(), expected, rtol=0, atol=tolerance * scale, equal_nan=True)


def nd_conv(x, weight, pad=None, **attributes):
    """Convolve without a bias, by default to the same size."""
    kernel = weight.shape[2:]
    pad = pad or tuple(extent // 2 for extent in kernel)
    return nd.Convolution(x, weight, kernel=kernel, pad=pad, num_filter=weight.shape[0], no_bias=True, **attributes)


def conv(x, weight, pad=None):
    kernel = weight.shape[2:]
    padded = np.pad(x, [(0, 0), (0, 0), *((side, side) for side in pad or [extent // 2 for extent in kernel])])
    size = [room - extent + 1 for room, extent in zip(padded.shape[2:], kernel, strict=True)]
    total = 0
    for tap in np.ndindex(kernel):
        window = padded[(..., *(slice(start, start + extent) for start, extent in zip(tap, size, strict=True)))]
        total = total + np.tensordot(weight[(..., *tap)], window, (1, 1))
    return total.swapaxes(0, 1)


def batch_norm(x, parameters, axis=1, eps=1e-3):
    gamma, beta, mean, variance = parameters
    return np.moveaxis((np.moveaxis(x, axis, -1) - mean) / np.sqrt(variance + eps) * gamma + beta, -1, axis)


def relu(x):
    return np.maximum(x, 0)


def nd_relu(x):
    return nd.Activation(x, act_type="relu")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)
