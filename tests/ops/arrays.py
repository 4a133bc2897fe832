"""Making and comparing the arrays of these tests."""

import math

import numpy as np

from mxlite import nd


def sample(*shape, low=-1.0, high=1.0):
    """Return float64 values that follow from the arguments."""
    return np.random.default_rng(shape).uniform(low, high, shape)


def counting(*shape):
    return nd.arange(math.prod(shape)).reshape(shape)


def call(function, *inputs, **attributes):
    """Run an operator on NumPy arrays, in their own dtypes."""
    result = function(*(nd.array(values, dtype=values.dtype) for values in inputs), **attributes)
    return [output.asnumpy() for output in result] if isinstance(result, list) else result.asnumpy()


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-13, strict=True)
