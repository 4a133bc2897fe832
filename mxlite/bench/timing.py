"""Timing cases in interleaved rounds, so that a change in the machine's speed touches them all alike."""

import datetime
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np

from mxlite.bench.cases import Case, running_as, workload_cases
from mxlite.bench.machine import describe_machine, seconds_waited
from mxlite.bench.results import Key, Result, Run, Timing
from mxlite.bench.workloads import TINY

# Told what is under way, and the share of it that is done.
Progress: TypeAlias = Callable[[str, float], None]

MIN_ROUNDS = 3
_BATCH_SECONDS = 5e-4  # Far above the clock's resolution, yet mostly within one time slice of a busy machine.
_NEEDS_NO_WARMING_SECONDS = 0.02
_IDLE_POLL_SECONDS = 0.005
_IDLE_POLLS = 60


def no_progress(label: str, done: float) -> None:
    pass


class _Sampler:
    """Times one case, a batch of calls at a time."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.timer = case.statement.timer(case.key.cold)
        self.samples: list[float] = []
        self.waits: list[float] = []

    def sample(self) -> None:
        start, before = time.perf_counter(), seconds_waited()
        if not self.samples or min(self.samples) < _NEEDS_NO_WARMING_SECONDS:
            # Other cases have since taken the plan cache and the processor's caches, and let the threads sleep.
            self.timer.timeit(1)
        calls = 1 if self.case.key.cold or self.case.statement.setup else self._batch_size()
        self.samples.append(self.timer.timeit(calls) / calls)
        longest = max((total - before.get(thread, total) for thread, total in seconds_waited().items()), default=0)
        self.waits.append(longest / (time.perf_counter() - start))

    def _batch_size(self) -> int:
        if self.samples:
            return max(1, round(_BATCH_SECONDS / min(self.samples)))
        calls = 1
        while self.timer.timeit(calls) < _BATCH_SECONDS / 2:
            calls *= 4
        return calls

    def result(self) -> Result:
        times = [sample / self.case.statement.calls for sample in self.samples]
        lower, median, upper = np.quantile(times, [0.25, 0.5, 0.75]).tolist()
        waited = round(float(np.median(self.waits)), 3)
        return Result(self.case.taken, Timing(min(times), lower, median, upper, len(times), waited))


def _wait_until_idle() -> None:
    """Let spinning workers go to sleep. NumPy's hold their cores for a while after each matrix product."""
    for _ in range(_IDLE_POLLS):
        before = time.process_time()
        time.sleep(_IDLE_POLL_SECONDS)
        if time.process_time() - before < _IDLE_POLL_SECONDS / 10:
            return


def measure(cases: Sequence[Case], seconds: float, label: str, progress: Progress) -> dict[Key, Result]:
    """Time the cases for about `seconds`, but for at least MIN_ROUNDS. In a round, each runner takes one turn."""
    samplers = list(map(_Sampler, cases))
    turns: dict[str, list[_Sampler]] = {}
    for sampler in samplers:
        turns.setdefault(sampler.case.key.runner, []).append(sampler)
    start, sampled = time.monotonic(), 0

    def done() -> float:
        by_time = (time.monotonic() - start) / seconds if seconds else 1
        return min(1, by_time, sampled / (MIN_ROUNDS * len(samplers)))

    while samplers and done() < 1:
        for runner, turn in turns.items():
            progress(label, done())
            _wait_until_idle()
            with running_as(runner):
                for sampler in turn:
                    sampler.sample()
            sampled += len(turn)
    return {sampler.case.key: sampler.result() for sampler in samplers}


def control_cases() -> list[Case]:
    """Return work that mxlite has no part in. It tells a comparison how the machine's own speed has changed."""
    return [case for workload in TINY[:3] for case in workload_cases("control", workload, [])]


def new_run(results: Iterable[tuple[Key, Result]]) -> Run:
    now = datetime.datetime.now(datetime.timezone.utc)
    return Run(now.isoformat(timespec="seconds"), describe_machine(), dict(results))
