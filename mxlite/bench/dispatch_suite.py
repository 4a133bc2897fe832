"""The standard suite: what calls, new shapes, reorders and fallbacks cost, and where each backend wins."""

from collections.abc import Collection, Sequence

from mxlite.bench import workloads
from mxlite.bench.cases import Case, Statement, workload_cases
from mxlite.bench.results import ALTERNATING, Run
from mxlite.bench.shapes import find_torch, shape_cases
from mxlite.bench.timing import Progress, control_cases, measure, new_run, no_progress
from mxlite.bench.workloads import Workload

_FIXED = {
    "tiny": workloads.TINY,
    "large": workloads.LARGE,
    "shapes": workloads.OPEN,
    "reorder": workloads.REORDERS,
    "fallback": workloads.FALLBACKS,
    "alternation": workloads.ALTERNATIONS,
}
SECTIONS = (*_FIXED, "sweep")

# Larger workloads are made and timed one at a time, so that their arrays are not all in memory at once.
LARGEST_SHARED_SIZE = 10**6
_SHARE_OF_A_LARGER_WORKLOAD = 0.1  # Of the time that all the others get together.


def _alternation_cases(workload: Workload) -> list[Case]:
    theirs, ours = workload_cases("alternation", workload, ["auto"])
    names = {**ours.statement.names, **{f"np_{name}": value for name, value in theirs.statement.names.items()}}
    both = Statement(f"{workload.mxlite}; np_z = np_np.dot(np_x, np_y)", names)
    return [theirs, ours, Case(ours.key._replace(runner=ALTERNATING), both, ours.taken)]


def _cases(section: str, workload: Workload, backends: Sequence[str]) -> list[Case]:
    if section == "alternation":
        return _alternation_cases(workload)
    if section == "shapes":
        return shape_cases(workload, backends)
    cases = workload_cases(section, workload, backends)
    if section in ("tiny", "large"):
        cases += [case.cold() for case in cases if case.taken.kernel]
    return cases


def run_suite(
    sections: Collection[str],
    backends: Sequence[str],
    seconds: float,
    max_size: int = LARGEST_SHARED_SIZE,
    progress: Progress = no_progress,
) -> Run:
    """Check and time the `sections`. Sweep sizes above LARGEST_SHARED_SIZE add to the `seconds` that it takes."""
    swept = [workload for size in workloads.sweep_sizes(max_size) for workload in workloads.sweep(size)]
    chosen = [
        (section, workload) for section in SECTIONS if section in sections for workload in _FIXED.get(section, swept)
    ]
    shared = [(section, workload) for section, workload in chosen if workload.size <= LARGEST_SHARED_SIZE]
    cases = control_cases()
    for number, (section, workload) in enumerate(shared):
        progress("checking results", number / len(shared))
        cases += _cases(section, workload, backends)
    results = measure(cases, seconds, "timing", progress)
    for section, workload in chosen[len(shared) :]:
        label = f"timing {workload.name} of {workload.size:,}"
        progress(label, 0)
        results |= measure(_cases(section, workload, backends), seconds * _SHARE_OF_A_LARGER_WORKLOAD, label, progress)
    run = new_run(results.items())
    if "shapes" in sections and (torch := find_torch()):
        run.machine["torch"] = str(torch.__version__)
    return run
