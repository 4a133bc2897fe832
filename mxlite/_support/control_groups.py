"""The quotas that Linux's control groups, in either version of their interface, put on this process."""

import math
import os
from collections.abc import Iterator

_UNLIMITED_BYTES = 1 << 62  # Version 1 spells no limit as a number above this.


def _text(*path: str) -> str:
    try:
        with open(os.path.join(*path), "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def _settings(root: str, controller: str, *names: str) -> Iterator[list[int]]:
    """Yield the numbers in the files of these names, for each group around this process that sets a limit there."""
    for line in _text(root, "proc/self/cgroup").splitlines():
        _, _, rest = line.partition(":")
        controllers, _, group = rest.partition(":")
        if controllers and controller not in controllers.split(","):
            continue
        levels = group.split("/")
        for depth in range(len(levels)):
            folder = os.path.join(root, "sys/fs/cgroup", controllers, *levels[: depth + 1])
            words = [word for name in names for word in _text(folder, name).split()]
            if words and all(word.isdecimal() for word in words):  # No limit is "max" or "-1".
                yield [int(word) for word in words]


def cpu_quota(root: str = "/") -> int | None:
    """Return how many CPUs' worth of time a container grants, or None if there is no limit."""
    settings = _settings(root, "cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us", "cpu.max")
    return min((max(1, math.floor(each[0] / each[1] + 0.5)) for each in settings if len(each) == 2), default=None)


def memory_quota(root: str = "/") -> int | None:
    """Return how many bytes a container grants, or None if there is no limit."""
    settings = _settings(root, "memory", "memory.limit_in_bytes", "memory.max")
    return min((each[0] for each in settings if each[0] < _UNLIMITED_BYTES), default=None)
