"""A container's quotas, read from mock folders."""

import pytest

from mxlite._support.control_groups import cpu_quota, memory_quota
from tests.processes import output_of


def mock_root(root, groups, files):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return str(root)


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
def test_cpu_quotas(tmp_path, groups, files, quota):
    assert cpu_quota(mock_root(tmp_path, groups, files)) == quota


@pytest.mark.parametrize(
    ("groups", "files", "quota"),
    [
        ("", {}, None),
        ("0::/", {"memory.max": "max"}, None),
        ("0::/", {"memory.max": ""}, None),
        ("0::/pod/box", {"pod/memory.max": "5000", "pod/box/memory.max": "max"}, 5000),
        ("0::/pod/a box", {"pod/memory.max": "5000", "pod/a box/memory.max": "4000"}, 4000),
        ("0::/not/mounted", {"memory.max": "3000"}, 3000),
        ("4:memory:/", {"memory/memory.limit_in_bytes": "9223372036854771712"}, None),
        ("4:memory:/box\n3:cpu:/other\n0::/", {"memory/box/memory.limit_in_bytes": "2000"}, 2000),
        ("4:memory:/box\n3:cpu:/other", {"memory/other/memory.limit_in_bytes": "2000"}, None),
    ],
)
def test_memory_quotas(tmp_path, groups, files, quota):
    assert memory_quota(mock_root(tmp_path, groups, files)) == quota


def test_sizes_the_pool_and_threads_keep_to_the_quotas(tmp_path):
    root = mock_root(tmp_path, "0::/", {"memory.max": str(64 << 20), "cpu.max": "100000 100000"})
    code = f"""
        import pytest
        import mxlite as mx
        from mxlite import _core, nd
        from mxlite._runtime.threads import apply_quotas

        apply_quotas({root!r})
        for make in lambda: nd.ones(17 << 20), nd.sparse.zeros("csr", (17, 1 << 20)).asnumpy:
            with pytest.raises(MemoryError, match="may use 67,?108,?864"):
                make().sum()
        arrays = [nd.ones(1 << 18) for _ in range(32)]
        assert all(each.asnumpy().all() for each in arrays)
        del arrays
        print(mx.get_num_threads(), _core.counters()["pooled_bytes"])
    """
    threads, pooled = map(int, output_of(code).split())
    assert threads == 1 and 4 << 20 < pooled <= 8 << 20
