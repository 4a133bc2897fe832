"""A run's results as text."""

import statistics
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from mxlite._support.text import format_seconds, format_table
from mxlite.bench.results import ALTERNATING, NEW_SHAPES, PEERS, PLAIN_NUMPY, Result, Run

Row: TypeAlias = Mapping[str, Result]  # By runner.

TITLES = {
    "tiny": "Tiny calls, 16 to 64 elements",
    "large": "Large calls, 0.2 to 2 million elements",
    "reorder": "Reorders of 1x64x56x56, beside a plain copy in NumPy",
    "fallback": "Fallbacks: an operator that has only its NumPy reference",
}

FIRST_CALL, NEW_SHAPE, REPEATED = "first call", "new shape", "repeated"

_LEGEND = (
    "Times are medians for one call; +-% is half the distance between the quartiles.\n"
    "A ratio is a share of plain NumPy's time. The backend 'numpy' is mxlite running its NumPy references."
)


def headline(run: Run) -> str:
    machine = run.machine
    threads = f"{machine['threads']} thread{'s' * (machine['threads'] > 1)}"
    onednn = f"oneDNN {machine['onednn']}" if machine["onednn"] else "no oneDNN"
    torch = f", PyTorch {machine['torch']}" if "torch" in machine else ""
    return f"mxlite {machine['mxlite']}, NumPy {machine['numpy']}{torch}, {onednn}; {machine['cpu']}, {threads}"


def warnings(run: Run) -> Iterator[str]:
    if disturbed := sum(timing.is_disturbed for _, timing in run.results.values()):
        share = f"{disturbed} of {len(run.results)} results"
        yield f"The machine was busy: threads had to wait for a CPU in {share}, whose times may be far too high."


def ratio(row: Row, runner: str, baseline: str = PLAIN_NUMPY) -> float:
    return row[runner].timing.median / row[baseline].timing.median


def backends_of(row: Row) -> list[str]:
    return [runner for runner in row if runner not in PEERS]


def sweeps(run: Run) -> dict[str, dict[int, Row]]:
    """Return the sweep's rows by operator, then by rising size."""
    by_name: dict[str, dict[int, Row]] = {}
    for (name, size), row in run.section("sweep").items():
        by_name.setdefault(name, {})[size] = row
    return by_name


def shape_costs(run: Run) -> dict[str, dict[str, Row]]:
    """Return rows by backend, then by call. Each holds the peers' results and the backend's three."""
    first, new = run.section("shapes", cold=True), run.section(NEW_SHAPES)
    by_backend: dict[str, dict[str, Row]] = {}
    for call, row in run.section("shapes").items():
        for backend in backends_of(row):
            own = {FIRST_CALL: first[call][backend], NEW_SHAPE: new[call][backend], REPEATED: row[backend]}
            by_backend.setdefault(backend, {})[call[0]] = {peer: row[peer] for peer in PEERS if peer in row} | own
    return by_backend


def _time(result: Result) -> str:
    spread = "busy" if result.timing.is_disturbed else f"+-{result.timing.spread:.0%}"
    return f"{format_seconds(result.timing.median)} {spread:>5}"


def _ratio_text(value: float) -> str:
    return f"{value:4.{2 if value < 9.995 else 1 if value < 99.95 else 0}f}"


def _table(title: str, rows: Sequence[Sequence[object]], numeric: range | None = None) -> str:
    table = format_table(rows, range(1, len(rows[0])) if numeric is None else numeric)
    return f"{title}\n{textwrap.indent(table, '  ')}"


def _beside_numpy(title: str, rows: Mapping[str, Row], summarise: bool = False) -> str:
    backends = backends_of(next(iter(rows.values())))
    lines = [["", PLAIN_NUMPY, *backends]]
    for name, row in rows.items():
        cells = (f"{_time(row[backend])} {_ratio_text(ratio(row, backend))}" for backend in backends)
        lines.append([name, _time(row[PLAIN_NUMPY]), *cells])
    if summarise:
        ratios = [[ratio(row, backend) for row in rows.values()] for backend in backends]
        lines.append(["geometric mean", "", *(_ratio_text(statistics.geometric_mean(column)) for column in ratios)])
        lines.append(["worst", "", *(_ratio_text(max(column)) for column in ratios)])
    return _table(title, lines)


def _call_sections(run: Run) -> Iterator[str]:
    for section, title in TITLES.items():
        if warm := {name: row for (name, _), row in run.section(section).items()}:
            yield _beside_numpy(title, warm, summarise=section in ("tiny", "large"))
        if cold := run.section(section, cold=True):
            lines = [[name, *map(_time, row.values())] for (name, _), row in cold.items()]
            yield _table("The same, cold: with no plan in the cache", [["", *next(iter(cold.values()))], *lines])


def _shapes(run: Run) -> Iterator[str]:
    for backend, rows in shape_costs(run).items():
        lines = [["", *next(iter(rows.values())), "new less repeated"]]
        for name, row in rows.items():
            extra = row[NEW_SHAPE].timing.median - row[REPEATED].timing.median
            lines.append([name, *map(_time, row.values()), f"{'-' * (extra < 0)}{format_seconds(abs(extra))}"])
        yield _table(f"Changing shapes, on {backend}", lines)


def _alternation(run: Run) -> Iterator[str]:
    lines = []
    for (name, _), row in run.section("alternation").items():
        share = row[ALTERNATING].timing.median / (row[PLAIN_NUMPY].timing.median + row["auto"].timing.median)
        lines.append([name, *(_time(row[runner]) for runner in (PLAIN_NUMPY, "auto", ALTERNATING)), _ratio_text(share)])
    if lines:
        header = ["", PLAIN_NUMPY, "auto", "one of each", "over their sum"]
        yield _table("Alternating our matrix product with NumPy's", [header, *lines])


def _forced(row: Row) -> list[str]:
    """Return the forced backends, the fastest first. Of those that ran one kernel, only its owner counts."""
    forced = [backend for backend in backends_of(row) if backend != "auto"]
    owners = [name for name in forced if row[name].taken.backend == name or row[name].taken.backend not in forced]
    return sorted(owners, key=lambda backend: row[backend].timing.median)


def winners(rows: Mapping[int, Row]) -> dict[int, str]:
    """Return each size at which a forced backend takes the lead. A lead within the noise changes nothing."""
    changes, leader = {}, ""
    for size, row in rows.items():
        ranked = _forced(row)
        if ranked and (
            leader not in ranked or row[ranked[0]].timing.upper_quartile < row[leader].timing.lower_quartile
        ):
            changes[size] = leader = ranked[0]
    return changes


def ahead_of_numpy_from(rows: Mapping[int, Row], backend: str) -> int | None:
    """Return the size from which a backend is faster than plain NumPy at every size that was timed."""
    last_loss = max((size for size, row in rows.items() if ratio(row, backend) >= 1), default=0)
    return min((size for size in rows if size > last_loss), default=None)


def auto_behind(rows: Mapping[int, Row]) -> tuple[float, int] | None:
    """Return the most that `auto` loses to the best forced backend, and the size. One kernel cannot lose to itself."""
    losses = [
        (ratio(row, "auto", best) - 1, size)
        for size, row in rows.items()
        for best in _forced(row)[:1]
        if row["auto"].taken[:2] != row[best].taken[:2] and ratio(row, "auto", best) > 1
    ]
    return max(losses, default=None)


def _loss_text(rows: Mapping[int, Row]) -> str:
    if (worst := auto_behind(rows)) is None:
        return "none"
    loss, size = worst
    return f"{loss:.0%} at {size:,}{' (busy)' * rows[size]['auto'].timing.is_disturbed}"


def _sweep(run: Run, in_full: bool) -> Iterator[str]:
    if not (by_name := sweeps(run)):
        return
    largest, last_row = next(reversed(next(iter(by_name.values())).items()))
    backends = backends_of(last_row)
    starts, leads = [["", *backends]], [["", "fastest forced backend", "auto's worst loss to it"]]
    for name, rows in by_name.items():
        if in_full:
            yield _beside_numpy(f"Sweep of {name}, by elements", {f"{size:,}": row for size, row in rows.items()})
        sizes = [ahead_of_numpy_from(rows, backend) for backend in backends]
        starts.append([name, *(f"{size:,}" if size else "-" for size in sizes)])
        worst = _loss_text(rows) if "auto" in backends else "-"
        leads.append([name, ", ".join(f"{winner} from {size:,}" for size, winner in winners(rows).items()), worst])
    yield _table(f"Sweep from 1 to {largest:,} elements: the size from which each stays ahead of plain NumPy", starts)
    if backends != ["auto"]:
        yield _table("Sweep: who wins. Where auto takes the winner's own kernel, it has no loss", leads, range(0))


def _operator(run: Run) -> Iterator[str]:
    for (name, size), row in run.section("op").items():
        cold = run.section("op", cold=True)[name, size]
        fastest = min(row, key=lambda backend: row[backend].timing.median)
        lines = [
            [backend, _time(result), _ratio_text(ratio(row, backend, fastest)), _time(cold[backend]), result.taken]
            for backend, result in row.items()
        ]
        yield _table(name, [["backend", "warm", "over fastest", "cold", "kernel"], *lines], range(1, 4))
        reasons = [[name, taken.reason] for name, (taken, _) in row.items() if taken.reason and name != "numpy"]
        if reasons:
            yield _table("Why no earlier kernel ran", reasons, range(0))


def format_run(run: Run, full_sweep: bool = False) -> str:
    legend = _LEGEND.partition("\n")[0] if run.section("op") else _LEGEND
    parts = [*_call_sections(run), *_shapes(run), *_alternation(run), *_sweep(run, full_sweep), *_operator(run)]
    return "\n\n".join([f"{headline(run)}\n{legend}", *parts, *warnings(run)])
