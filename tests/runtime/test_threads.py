"""How many threads kernels use."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import mxlite as mx
from mxlite import nd
from mxlite._support.control_groups import cpu_quota
from tests.processes import output_of
from tests.runtime.watching import counting

SHOW_COUNT = "import mxlite; print(mxlite.get_num_threads())"


@pytest.fixture(autouse=True)
def restored_count():
    before = mx.get_num_threads()
    yield
    mx.set_num_threads(before)


def test_the_default_follows_omp_num_threads_affinity_and_quota():
    cpus = os.sched_getaffinity(0)
    assert output_of(SHOW_COUNT, OMP_NUM_THREADS="3") == "3"
    assert output_of(f"import os; os.sched_setaffinity(0, [{min(cpus)}]); {SHOW_COUNT}") == "1"
    assert int(output_of(SHOW_COUNT)) == min(len(cpus), cpu_quota() or len(cpus))


@pytest.mark.parametrize("count", [1, 3, 8])
def test_a_count_holds_on_every_thread(count):
    with ThreadPoolExecutor(1) as other:
        other.submit(mx.get_num_threads).result()
        mx.set_num_threads(np.int64(count))
        assert mx.get_num_threads() == other.submit(mx.get_num_threads).result() == count
    x = nd.ones((1001, 301))
    assert (nd.sum(x + x, axis=0).asnumpy() == 2002).all()
    assert (nd.dot(x, x, transpose_a=True).asnumpy() == 1001).all()


def test_threadpoolctl_is_obeyed_and_gets_plans_of_its_own():
    mx.set_num_threads(2)
    x = nd.ones((1000, 300))
    x + x
    with threadpool_limits(1, user_api="openmp"), counting() as change:
        assert mx.get_num_threads() == 1
        result = x + x
    assert change["plan_misses"] == 1
    assert (result.asnumpy() == 2).all()
    assert mx.get_num_threads() == 2


@pytest.mark.parametrize(("count", "error"), [(0, ValueError), (10**9, ValueError), (2.0, TypeError), ("2", TypeError)])
def test_a_wrong_count_is_refused(count, error):
    with pytest.raises(error, match=f"count is {count!r}"):
        mx.set_num_threads(count)
