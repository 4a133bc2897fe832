"""The tiny and large calls of `mxlite bench dispatch`, beside NumPy and PyTorch."""

import pytest

from mxlite.bench.cases import Statement, check_result, statements
from mxlite.bench.workloads import LARGE, TINY

# A round of tiny calls is this many, to hide the cost of measuring: read its microseconds as nanoseconds a call.
TINY_BATCH = 1000

CALLS = [
    pytest.param(f"{title}: {workload.name}", workload, batch, id=f"{title} {workload.name}")
    for title, workloads, batch in ((f"{TINY_BATCH} tiny", TINY, TINY_BATCH), ("large", LARGE, 1))
    for workload in workloads
]


def statement_for(library, workload):
    if library == "torch":
        torch = pytest.importorskip("torch")
        tensors = {name: torch.from_numpy(values) for name, values in workload.inputs().items()}
        return Statement(workload.torch, {"torch": torch, **tensors})
    theirs, ours = statements(workload)
    return ours if library == "mxlite" else theirs


@pytest.mark.parametrize("library", ["mxlite", "numpy", "torch"])
@pytest.mark.parametrize(("group", "workload", "batch"), CALLS)
def test_call(benchmark, group, workload, batch, library):
    statement = statement_for(library, workload)
    check_result(library, statement.evaluate(), statement_for("numpy", workload).evaluate())
    benchmark.group = group
    benchmark(statement.timer().timeit, batch)
