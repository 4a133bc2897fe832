"""How many threads kernels use."""

import math
import operator
import os
from collections.abc import Iterator

from mxlite import _core
from mxlite._runtime.config import variable
from mxlite.errors import InvalidTypeError, InvalidValueError

MAX_THREADS = 1024  # OpenMP ends the process when it cannot start a thread.


def set_num_threads(count: int) -> None:
    """Make kernels use up to `count` threads, whichever Python thread calls them."""
    if not hasattr(count, "__index__"):
        raise InvalidTypeError(f"set_num_threads: count is {count!r}, expected an integer")
    if not 1 <= count <= MAX_THREADS:
        raise InvalidValueError(f"set_num_threads: count is {count}, expected 1 to {MAX_THREADS}")
    _core.set_thread_count(operator.index(count))


def get_num_threads() -> int:
    """Return how many threads a kernel that is called from this thread may use."""
    return _core.thread_count()


def _words(*path: str) -> list[str]:
    try:
        with open(os.path.join(*path), encoding="utf-8") as file:
            return file.read().split()
    except OSError:
        return []


def _quotas(root: str) -> Iterator[float]:
    """Yield the CPU quota of each control group around this process, in either version of the interface."""
    for line in _words(root, "proc/self/cgroup"):
        _, _, rest = line.partition(":")
        controllers, _, group = rest.partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        levels = group.split("/")
        for depth in range(len(levels)):
            folder = os.path.join(root, "sys/fs/cgroup", controllers, *levels[: depth + 1])
            version_1 = _words(folder, "cpu.cfs_quota_us") + _words(folder, "cpu.cfs_period_us")
            match version_1 or _words(folder, "cpu.max"):
                case [quota, period] if quota.isdigit():  # No limit is "max" or "-1".
                    yield int(quota) / int(period)


def cpu_quota(root: str = "/") -> int | None:
    """Return how many CPUs' worth of time a container grants, or None if there is no limit."""
    return min((max(1, math.floor(quota + 0.5)) for quota in _quotas(root)), default=None)


# OpenMP itself honours OMP_NUM_THREADS and CPU affinity, but knows nothing of quotas.
if not variable("OMP_NUM_THREADS") and (_quota := cpu_quota()) and _quota < get_num_threads():
    set_num_threads(_quota)
