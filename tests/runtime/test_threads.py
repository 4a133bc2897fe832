"""How many threads kernels use."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import mxlite as mx
from mxlite import nd
from mxlite._runtime.threads import cpu_quota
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


@pytest.mark.parametrize(
    ("groups", "files", "quota"),
    [
        ("", {}, None),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/", {"cpu.max": "400000 100000"}, 4),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/pod/box", {"pod/cpu.max": "200000 100000", "pod/box/cpu.max": "800000 100000"}, 2),
        ("0::/not/mounted", {"cpu.max": "300000 100000"}, 3),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        (
            "4:memory:/box\n3:cpu,cpuacct:/box",
            {"cpu,cpuacct/box/cpu.cfs_quota_us": "100000", "cpu,cpuacct/box/cpu.cfs_period_us": "50000"},
            2,
        ),
    ],
)
def test_container_quotas(tmp_path, groups, files, quota):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(tmp_path) == quota
