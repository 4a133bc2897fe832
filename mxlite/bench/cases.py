"""Statements made ready for timing: run once, checked, and traced through the dispatcher."""

import contextlib
import time
import timeit
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mxlite import _core, nd
from mxlite._ops.arithmetic import Array
from mxlite._runtime import config
from mxlite._runtime.checking import first_difference
from mxlite._runtime.profile import profile
from mxlite.bench.results import PLAIN_NUMPY, Key, Taken
from mxlite.bench.workloads import Workload
from mxlite.errors import KernelMismatchError

_CHECKED_AT_ONCE = 1 << 22  # Elements. A comparison needs several times their memory.


def _clock() -> float:
    nd.waitall()
    return time.perf_counter()


class Statement(NamedTuple):
    """Source code that leaves its result in `z`, and the values of the names that it reads."""

    source: str
    names: Mapping[str, Any]
    setup: str = ""  # It runs before each timing, and serves one run of the source.
    calls: int = 1  # How many the source makes. Times are for one.

    def evaluate(self) -> Any:
        scope = dict(self.names)
        exec(self.source, scope)
        return scope["z"]

    def timer(self, cold: bool = False) -> timeit.Timer:
        """Return a timer whose loop holds the bare statement, with its names as local variables."""
        setup = f"{', '.join(self.names)}, = _values{'; _clear_routes()' * cold}\n{self.setup}"
        scope = {"_values": tuple(self.names.values()), "_clear_routes": _core.clear_routes}
        return timeit.Timer(self.source, setup, _clock, scope)


class Case(NamedTuple):
    key: Key
    statement: Statement
    taken: Taken = Taken()

    def cold(self) -> "Case":
        return self._replace(key=self.key._replace(cold=True))


@contextlib.contextmanager
def running_as(runner: str) -> Iterator[None]:
    """Select the runner's backend, without the guard rails that would be timed along with it."""
    backend = runner if runner in config.backend_names() else "auto"
    with config.backend(backend), config.on_fallback("allow"), config.log_dispatch(False), config.check_kernels(False):
        yield


def as_numpy(result: Any) -> list[Array]:
    """Return the values of one array or a list of them, from any library."""
    arrays = result if isinstance(result, list) else [result]
    return [array.asnumpy() if isinstance(array, nd.NDArray) else np.asarray(array) for array in arrays]


def check_result(subject: object, result: Any, expected: Any) -> None:
    for ours, theirs in zip(as_numpy(result), as_numpy(expected), strict=True):
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            raise KernelMismatchError(
                f"{subject} gave {ours.dtype} {ours.shape}, but NumPy gives {theirs.dtype} {theirs.shape}"
            )
        parts = ours.size // _CHECKED_AT_ONCE + 1
        for got, wanted in zip(np.array_split(ours.ravel(), parts), np.array_split(theirs.ravel(), parts), strict=True):
            if (index := first_difference(got, wanted)) is not None:
                raise KernelMismatchError(f"{subject} gave {got[index]} where NumPy gives {wanted[index]}")


def backend_case(key: Key, statement: Statement, expected: Any | None) -> Case:
    """Run a statement on the key's backend, and refuse it unless it gives what is `expected`, if anything is."""
    with running_as(key.runner), profile() as recording:
        result = statement.evaluate()
    taken = Taken()
    if recording.events:
        event = recording.events[-1]
        taken = Taken(event.backend, event.kernel, event.reorders, event.reason)
    if expected is not None:
        with running_as("numpy"):
            check_result(f"{key} ({taken})", result, expected)
    return Case(key, statement, taken)


def in_layout(values: Array, layout: str) -> nd.NDArray:
    array = nd.array(values, dtype=values.dtype)
    with running_as("auto"):
        return array if layout == "dense" else array.to_layout(layout)


def statements(workload: Workload) -> tuple[Statement, Statement]:
    """Return NumPy's statement and mxlite's, over equal inputs."""
    inputs = workload.inputs()
    arrays = {name: in_layout(values, workload.layout) for name, values in inputs.items()}
    return Statement(workload.numpy, {"np": np, **inputs}), Statement(workload.mxlite, {"nd": nd, **arrays})


def workload_cases(section: str, workload: Workload, backends: Sequence[str]) -> list[Case]:
    """Return the case of plain NumPy, then that of each backend."""
    theirs, ours = statements(workload)
    key = Key(section, workload.name, workload.size, PLAIN_NUMPY)
    # Both sides run once for each backend, so inputs that are updated in place stay equal.
    return [Case(key, theirs), *(backend_case(key._replace(runner=name), ours, theirs.evaluate()) for name in backends)]
