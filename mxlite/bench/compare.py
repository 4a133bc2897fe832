"""Telling whether one run is slower than another by more than their noise."""

import statistics
from typing import NamedTuple

from mxlite._support.text import format_seconds, format_table
from mxlite.bench.results import PEERS, PLAIN_NUMPY, Key, Run, Timing

# Between runs of the same code on a shared Zen 3 with 2 threads, a result's fastest round changed by up to 2 times,
# while `_noise` was about 1.8.
DEFAULT_THRESHOLD = 0.25


class Comparison(NamedTuple):
    """What became of mxlite's results. Plain NumPy's only measure the machine, and PyTorch's are left out."""

    old: Run
    new: Run
    drift: float  # Plain NumPy's new time over its old.
    noise: float  # The factor by which a typical result varies within the noisier run.
    slower: list[Key]
    faster: list[Key]
    unchanged: list[Key]
    unclear: list[Key]  # Changed, but the slower run's threads had to wait for a CPU.
    only_old: list[Key]
    only_new: list[Key]

    def __str__(self) -> str:
        parts = [
            f"{title}:\n{format_table(rows, numeric)}"
            for title, rows, numeric in (
                ("The runs' machines differ", self._machine_changes(), ()),
                ("Only in the old run", [["", key] for key in self.only_old], ()),
                ("Only in the new run", [["", key] for key in self.only_new], ()),
                ("Unclear, as the slower run had to wait for a CPU", list(map(self._change, self.unclear)), (2, 4, 5)),
                ("Faster", list(map(self._change, self.faster)), (2, 4, 5)),
                ("Slower", list(map(self._change, self.slower)), (2, 4, 5)),
            )
            if rows
        ]
        counts = ", ".join(
            f"{len(getattr(self, name))} {name}" for name in ("slower", "faster", "unclear", "unchanged")
        )
        conditions = f"Plain NumPy took {self.drift:.2f} of its old time, and the noise is {self.noise - 1:.0%}."
        return "\n\n".join([*parts, f"{counts}. {conditions}"])

    def _machine_changes(self) -> list[list[object]]:
        old, new = self.old.machine, self.new.machine
        return [
            ["", name, f"{old.get(name)} -> {new.get(name)}"] for name in old | new if old.get(name) != new.get(name)
        ]

    def _change(self, key: Key) -> list[object]:
        (old_path, old), (new_path, new) = self.old.results[key], self.new.results[key]
        times = format_seconds(old.median), "->", format_seconds(new.median), f"x{new.median / old.median:.2f}"
        return ["", key, *times, f"{old_path} -> {new_path}" * (old_path[:3] != new_path[:3])]


def _noise(run: Run) -> float:
    """Pool the noise of all results, as one alone can be steady by luck. Few rounds understate it."""
    timings = [timing for _, timing in run.results.values() if not timing.is_disturbed]
    factors = [(timing.upper_quartile / timing.fastest) ** (1 + 1 / timing.rounds) for timing in timings]
    return float(statistics.median(factors or [1]))


def _is_slower(timing: Timing, other: Timing, noise: float, allowance: float) -> bool:
    """Disturbances only add time, so ask whether even the fastest round loses to most rounds of the other run."""
    return timing.fastest > max(other.upper_quartile, other.fastest * noise) * allowance


def compare(old: Run, new: Run, threshold: float = DEFAULT_THRESHOLD) -> Comparison:
    """Sort the results. `threshold` is the share of time by which a change must exceed the noise."""
    pairs = {key: (old.results[key].timing, new.results[key].timing) for key in old.results if key in new.results}
    controls = [after.median / before.median for key, (before, after) in pairs.items() if key.runner == PLAIN_NUMPY]
    drift = statistics.median(controls) if controls else 1.0
    noise = max(_noise(old), _noise(new))

    def only_in(run: Run) -> list[Key]:
        return [key for key in run.results if key not in pairs and key.runner not in PEERS]

    comparison = Comparison(old, new, drift, noise, [], [], [], [], only_in(old), only_in(new))
    for key, (before, after) in pairs.items():
        if key.runner in PEERS:
            continue
        # Drift can excuse a change, but never makes one.
        if _is_slower(after, before, noise, (1 + threshold) * max(drift, 1)):
            (comparison.unclear if after.is_disturbed else comparison.slower).append(key)
        elif _is_slower(before, after, noise, (1 + threshold) / min(drift, 1)):
            (comparison.unclear if before.is_disturbed else comparison.faster).append(key)
        else:
            comparison.unchanged.append(key)
    return comparison
