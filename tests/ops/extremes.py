"""What the tests of very large and very small values share."""

import numpy as np

from mxlite import autograd, nd

# For each dtype, a size whose square overflows it and one whose square underflows.
SCALES = [("float16", 400.0), ("float16", 1e-3), ("float32", 1e25), ("float32", 1e-25)]
SCALES += [("float64", 1e200), ("float64", 1e-200)]
_TOLERANCES = {"float16": 2e-3, "float32": 2e-5, "float64": 1e-11}


def drawn(shape, dtype, scale=1.0, mean=0.0, seed=0):
    """Return values that `dtype` holds exactly, as long doubles, whose range no formula here exhausts."""
    return ((np.random.default_rng(seed).normal(size=shape) + mean) * scale).astype(dtype).astype(np.longdouble)


def array(values, dtype):
    return nd.array(np.asarray(values).astype(dtype), dtype=dtype)


def differentiated(function, inputs, head, dtype):
    """Return the result of `function`, and then the gradient of each input."""
    arrays = [array(values, dtype) for values in inputs]
    for each in arrays:
        each.attach_grad()
    with autograd.record():
        result = function(*arrays)
    result.backward(array(np.broadcast_to(head, result.shape), result.dtype))
    return [result, *(each.grad for each in arrays)]


def assert_rounded(found, expected):
    """Check that `found` is `expected`, but for the rounding of its dtype."""
    limits, found = np.finfo(found.dtype), found.asnumpy().astype(np.longdouble)
    allowed = _TOLERANCES[limits.dtype.name] * np.abs(expected).max() + limits.smallest_subnormal
    assert np.abs(found - expected).max() <= allowed
