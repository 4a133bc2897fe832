"""np arrays are the chunks of a Dask array, and stay so."""

import dask.array as da
import numpy
import pytest
from dask.base import tokenize
from dask.sizeof import sizeof
from numpy.testing import assert_allclose

from mxlite import np
from tests.processes import output_of

VALUES = numpy.random.default_rng(0).normal(size=(8, 6)).astype("float32")
# `x` is the Dask array, and `whole` the array that it was made of.
EXPRESSIONS = """
    da.exp(x) * x + 1; da.where(x > 0, x, 0); x.astype("f8"); x + VALUES; x * whole; whole - x; numpy.add(whole, x)
    x.sum(); x.mean(1); x.std(0); x.max(0); x.argmin(); (x > 0).any(0); da.nanmean(x, 0); x.cumsum(0)
    x @ x.T; whole @ x.T; x[0] @ x.T; da.einsum("ij,kj->ik", x, x); da.linalg.svd(x.rechunk((4, 6)))[1]
    x[1:7:2, ::-1]; x[3, 2]; x[[1, 5, 2]]; x[x > 0]; x.reshape(4, 2, 6); x.rechunk((5, 2)); x.rechunk(-1)
    da.concatenate([x, x]); numpy.concatenate([whole, x]); da.stack([x, x]); da.pad(x, 1); da.percentile(x[0], [50])
    x.map_overlap(lambda chunk: chunk * 2, depth=1, boundary="reflect")
"""


@pytest.mark.parametrize(
    "text", [each.strip() for line in EXPRESSIONS.strip().splitlines() for each in line.split(";")]
)
def test_results_are_ours_and_agree_with_numpy(text):
    result, expected = (
        eval(text, globals(), {"x": da.from_array(whole, (3, 4)), "whole": whole}).compute(scheduler="threads")
        for whole in (np.array(VALUES), VALUES)
    )
    assert result.__array_namespace__() is np and (result.shape, result.dtype) == (expected.shape, expected.dtype)
    assert_allclose(result.asnumpy(), expected, atol=1e-5)


def test_dask_knows_an_array_by_its_values_and_size():
    x = np.array(VALUES).reshape(1, 2, 4, 6)
    assert tokenize(x) == tokenize(x.to_layout("nhwc"))
    assert len({tokenize(each) for each in (x, x + 1, x.T, x.astype("f8"), x.asnumpy())}) == 5
    assert sizeof(np.ones(1000)) > 8000


def test_dask_may_be_imported_later():
    code = """
        import sys
        from mxlite import np
        assert "dask" not in sys.modules
        import dask.array as da
        x = np.ones(4)
        print(type((da.from_array(x, 2) + x).compute()))
    """
    assert output_of(code) == "<class 'mxlite.np.ndarray'>"
