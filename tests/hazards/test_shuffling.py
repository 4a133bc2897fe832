"""NumPy's own shuffles swap rows through views, as they do not know our arrays."""

import operator

import numpy
import pytest

from mxlite import nd, np


@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize("source", [numpy.random.default_rng, numpy.random.RandomState])
@pytest.mark.parametrize("shape", [(9,), (9, 2), (7, 3, 2000)])
@pytest.mark.parametrize("make", [nd.array, np.array, lambda values: np.array(values.T.copy()).T[::-1]])
def test_a_shuffle_gives_numpys_order(source, shape, make):
    array = make(numpy.arange(numpy.prod(shape), dtype="float32").reshape(shape))
    expected = array.asnumpy()
    source(0).shuffle(expected)
    source(0).shuffle(array)
    numpy.testing.assert_array_equal(array.asnumpy(), expected)


def test_other_assignments_of_rows_stay_as_in_numpy():
    def assigned(x):
        x[0], x[1] = x[1], x[0]
        for i, j in (2, 3), (3, 2):
            operator.setitem(x, i, x[j])
        return x.tolist()

    assert assigned(np.eye(4)) == assigned(numpy.eye(4))
