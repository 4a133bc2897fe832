"""Strategies for arrays, and the comparison of a statement's outcome with NumPy's."""

import numpy
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from mxlite import _core, np

QUICK = settings(max_examples=60, deadline=None, derandomize=True, database=None)

DTYPES = [numpy.dtype(code).name for code in "?bhilBHILefdFD"]
# The dtypes with native kernels come oftener.
dtypes = st.sampled_from(["float32", "float64"] * 4 + DTYPES).map(numpy.dtype)
shapes = arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)

_TOLERANCES = {2: 4e-3, 4: 2e-5, 8: 1e-12}


@st.composite
def twins(draw, shape=shapes, dtype=dtypes):
    """Draw equal arrays of ours and of NumPy's, which lie in memory in the same way."""
    shape, dtype = (draw(each) if isinstance(each, st.SearchStrategy) else each for each in (shape, dtype))
    order = draw(st.one_of(st.just(range(len(shape))), st.permutations(range(len(shape)))))
    steps = [draw(st.sampled_from([1, 1, 1, -1, 2])) for _ in shape]
    whole = [shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
    rng = numpy.random.default_rng(draw(st.integers(0, 99)))
    values = rng.choice([0, 1, 2, 3, 0.5, 7.25, 100, -1, -2.5], whole)
    if dtype.kind in "fc" and draw(st.booleans()):
        values = numpy.where(rng.random(whole) < 0.2, rng.choice([numpy.nan, numpy.inf, -numpy.inf], whole), values)
    values = numpy.array((abs(values) if dtype.kind == "u" else values), dtype)
    key, back = (*(slice(None, None, step) for step in steps), ...), tuple(map(int, numpy.argsort(order)))
    return tuple(library.array(values)[key].transpose(back) for library in (np, numpy))


def assert_same(ours, theirs):
    if isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(theirs, numpy.ndarray | numpy.generic):
        assert _core.is_np(ours) and isinstance(ours, np.ndarray) == isinstance(theirs, numpy.ndarray)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if theirs.dtype.kind in "fc":
            tolerance = _TOLERANCES[theirs.real.dtype.itemsize]
            numpy.testing.assert_allclose(ours.asnumpy(), theirs, tolerance, tolerance)
        else:
            numpy.testing.assert_array_equal(ours.asnumpy(), theirs)
    else:
        assert ours == theirs


@numpy.errstate(all="ignore")
def assert_agree(function, *pairs):
    """Check that `function(library, *arrays)` gives NumPy's result or kind of error, and leaves the same arrays."""
    ours, theirs = zip(*pairs, strict=True)
    try:
        expected = function(numpy, *theirs)
    except (ValueError, TypeError, IndexError, OverflowError) as error:
        # A call may be wrong in both shape and dtype, and either may be found first.
        kinds = next(each for each in (IndexError, OverflowError, (ValueError, TypeError)) if isinstance(error, each))
        with pytest.raises(kinds):
            function(np, *ours)
    else:
        assert_same(function(np, *ours), expected)
    assert_same(ours, theirs)
