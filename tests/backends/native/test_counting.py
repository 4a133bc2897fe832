"""arange and arange_like have a kernel, which agrees with their references and refuses what they refuse."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd


def counts(dtype, start, step, repeat):
    like = nd.contrib.arange_like(nd.zeros((5, 7), dtype=dtype), start, step, repeat)
    return like.asnumpy(), nd.arange(start, start + 20 * step, step, repeat, dtype=dtype).asnumpy()


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
@pytest.mark.parametrize(("start", "step", "repeat"), [(0, 1, 1), (-2.7, 1.5, 3), (2**30 + 1, -7, 2), (0.1, 0.1, 40)])
def test_it_counts_as_the_reference_does(dtype, start, step, repeat):
    with mx.backend("numpy"):
        expected = counts(dtype, start, step, repeat)
    with mx.backend("loops"), mx.on_fallback("raise"):
        for found, wanted in zip(counts(dtype, start, step, repeat), expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-15, atol=1e-15, strict=True)


@pytest.mark.parametrize(
    ("dtype", "start", "step"), [("int32", 2**31 - 3, 1), ("int64", 0, 1e18), ("float32", 0, 1e38)]
)
def test_a_range_that_does_not_fit_is_refused(dtype, start, step):
    with mx.backend("loops"), pytest.raises(ValueError, match="the range reaches"):
        nd.contrib.arange_like(nd.zeros(20, dtype=dtype), start, step)
