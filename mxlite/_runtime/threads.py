"""How many threads kernels use, and the quotas that bound them and their memory."""

import contextlib
import operator
from collections.abc import Iterator

from mxlite import _core
from mxlite._runtime.config import variable
from mxlite._support.control_groups import cpu_quota, memory_quota
from mxlite.errors import InvalidTypeError, InvalidValueError

MAX_THREADS = 1024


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


@contextlib.contextmanager
def at_most(count: int) -> Iterator[None]:
    """Lower the calling thread's limit for a block."""
    before = get_num_threads()
    _core.set_own_thread_count(count := min(count, before))
    try:
        yield
    finally:
        if get_num_threads() == count:  # Otherwise `set_num_threads` has been called meanwhile.
            _core.set_own_thread_count(before)


def apply_quotas(root: str = "/") -> None:
    """Keep threads, size limits and the buffer pool within what a container grants."""
    if nbytes := memory_quota(root):
        _core.limit_memory(min(nbytes, _core.physical_memory))
    if cpus := cpu_quota(root):
        _core.limit_processors(min(cpus, MAX_THREADS))
        # OpenMP itself honours OMP_NUM_THREADS and CPU affinity, but knows nothing of quotas.
        if not variable("OMP_NUM_THREADS") and cpus < get_num_threads():
            set_num_threads(cpus)


apply_quotas()
