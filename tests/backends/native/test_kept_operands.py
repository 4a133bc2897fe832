"""A product keeps its right operand packed if that is a weight, however it is viewed, and soon stops if it is not."""

import numpy
import pytest

import mxlite as mx
from mxlite import _core, nd, np
from tests.backends.kernels.harness import assert_close

WEIGHTS = {
    "plain": lambda w: w,
    "transposed": lambda w: w.T,
    "columns": lambda w: w[:, 7:90],
    "rows, transposed": lambda w: w[13:].T,
    "flipped": lambda w: w[::-1],
    "stepped": lambda w: w[:, ::2],
    "transposed by a copy": lambda w: nd.transpose(w),
}


@pytest.fixture(autouse=True)
def native():
    _core.clear_routes()
    with mx.backend("auto"):
        yield


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "float32")


def repacks(compute):
    before = mx.stats()["repacks"]
    compute().wait_to_read()
    return mx.stats()["repacks"] - before


@pytest.mark.parametrize("rows", [(40,), (3, 50), (5, 1)], ids=str)
@pytest.mark.parametrize("view", WEIGHTS.values(), ids=WEIGHTS)
def test_a_weight_is_packed_once_and_again_after_a_write(view, rows):
    x, w = normal(*rows, 130), normal(130, 130)
    assert [repacks(lambda: x @ view(w)) for _ in range(3)] == [1, 0, 0]
    for _ in range(2):
        assert_close((x @ view(w) + 1).asnumpy(), x.asnumpy().astype("f8") @ view(w).asnumpy() + 1)
        w[20] += 1


@pytest.mark.parametrize("view", WEIGHTS.values(), ids=WEIGHTS)
def test_one_row_reads_the_weight_where_it_lies(view):
    x, w = normal(1, 130), normal(130, 130)
    with mx.profile() as profile:
        result = (x @ view(w)).asnumpy()
    assert_close(result, x.asnumpy().astype("f8") @ view(w).asnumpy())
    (event,) = profile.events
    assert event.kernel.startswith("matrix_vector") and not event.repacks
    assert not event.reorders


def test_results_are_soon_not_packed_and_a_later_weight_still_is():
    x, w = normal(20, 100), normal(100, 100)
    assert [repacks(lambda: x @ (w + 1)) for _ in range(5)] == [1, 1, 0, 0, 0]
    assert [repacks(lambda: x @ w) for _ in range(4)] == [0, 1, 0, 0]


def test_memory_that_numpy_shares_is_never_kept():
    x, values = normal(20, 100), numpy.ones((100, 100), "float32")
    w = np.asarray(values)
    assert repacks(lambda: x @ w) == 0
    values[:] = 0
    assert not (x @ w).any()
