"""The table of one program's times and differences in values, with a column for each backend and precision."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mxlite._ops.arithmetic import Array
from mxlite._runtime.checking import largest
from mxlite._runtime.config import REFERENCE
from mxlite._support.text import format_seconds, format_table

_MOST_FAULTS_SHOWN = 5  # For each runner.


class Runner(NamedTuple):
    backend: str
    precision: str

    def __str__(self) -> str:
        return self.backend if self.precision == "float32" else f"{self.backend} {self.precision}"


class Outcome(NamedTuple):
    """How a program ran."""

    seconds: float = 0
    values: Mapping[str, Sequence[Array]] = {}  # By the output's name, or by the line that read them.
    failure: str = ""
    errors: str = ""  # What a script that failed wrote to standard error.


class _Difference:
    """How far one run's values are from another's. `faults` has what no number can express."""

    def __init__(self, ours: Outcome, theirs: Outcome, baseline: Runner) -> None:
        self.absolute = self.relative = 0.0
        self.place = ""
        self.compared = 0
        self.faults: dict[str, str] = {}  # The first at each place.
        for place in dict.fromkeys([*theirs.values, *ours.values]):
            found, expected = ours.values.get(place, ()), theirs.values.get(place, ())
            if len(found) != len(expected):
                self.faults[place] = f"the count of arrays is {len(found)}, but {len(expected)} on {baseline}"
            for actual, wanted in zip(found, expected, strict=False):
                if fault := self._add(place, actual, wanted):
                    self.faults.setdefault(place, f"{fault} on {baseline}")

    @np.errstate(all="ignore")
    def _add(self, place: str, actual: Array, expected: Array) -> str:
        if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
            return f"{actual.dtype} {actual.shape}, but {expected.dtype} {expected.shape}"
        self.compared += 1
        differs = (actual != expected) & ~(np.isnan(actual) & np.isnan(expected))
        if not differs.any():
            return ""
        ours, theirs = actual[differs], expected[differs]
        wide = np.result_type(actual, np.float64 if actual.dtype.kind in "fc" else np.longdouble)
        gap = float(np.abs(ours.astype(wide) - theirs).max())
        if not (np.isnan(self.absolute) or gap <= self.absolute):
            self.absolute, self.place = gap, place
        self.relative = float(np.maximum(self.relative, np.divide(gap, largest(expected.astype(wide)))))
        lost = ~(np.isfinite(ours) & np.isfinite(theirs))
        return f"{ours[lost][0]} in {lost.sum()} of {actual.size} values, but {theirs[lost][0]}" if lost.any() else ""


def side_by_side(outcomes: Mapping[Runner, Outcome]) -> tuple[str, list[str]]:
    """Return the report, and the lines in it that tell of failures and of values that do not correspond."""
    finished = [runner for runner, outcome in outcomes.items() if not outcome.failure]
    faults = [f"{runner} failed: {outcome.failure}" for runner, outcome in outcomes.items() if outcome.failure]
    if not finished:
        return "\n".join(faults), faults
    baseline = next((runner for runner in finished if runner.backend == REFERENCE), finished[0])
    fastest = min(outcomes[runner].seconds for runner in finished)
    columns, remarks = [["", "time", "over the fastest", "largest difference", "relative"]], _survey(outcomes[baseline])
    for runner, outcome in outcomes.items():
        if outcome.failure:
            columns.append([str(runner), "failed", "", "", ""])
            continue
        cells = ["baseline", ""]
        if runner != baseline:
            found = _Difference(outcome, outcomes[baseline], baseline)
            cells = [f"{gap:.2g}" if found.compared else "-" for gap in (found.absolute, found.relative)]
            cells[0] += " (!)" * bool(found.faults)
            if found.place and len(outcome.values) > 1:
                remarks.append(f"{runner} differs most at {found.place}")
            lines = [f"(!) {runner} at {place}: {fault}" for place, fault in found.faults.items()]
            more = len(lines) - _MOST_FAULTS_SHOWN
            faults += lines[:_MOST_FAULTS_SHOWN] + [f"(!) {runner} at {more} more places"] * (more > 0)
        columns.append([str(runner), format_seconds(outcome.seconds), f"{outcome.seconds / fastest:.2f}", *cells])
    table = format_table(list(zip(*columns, strict=True)), range(1, len(columns)))
    return "\n\n".join(filter(None, [table, "\n".join(remarks), "\n".join(faults)])), faults


def _survey(baseline: Outcome) -> list[str]:
    """Say what was compared. NaN that every run has is agreement, but worth knowing."""
    count = sum(map(len, baseline.values.values()))
    if not count:
        return ["No array was read out, as by asnumpy or print, so there are no values to compare."]
    spoilt = [place for place, arrays in baseline.values.items() if any(np.isnan(array).any() for array in arrays)]
    return [f"Arrays compared: {count}", *(f"The baseline has NaN, first at {place}" for place in spoilt[:1])]
