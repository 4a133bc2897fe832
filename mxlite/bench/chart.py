"""A run's results as a picture. Only this file needs matplotlib, and imports it on use."""

import contextlib
import functools
import io
import itertools
import textwrap
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from mxlite._support.extras import require
from mxlite._support.files import atomic_write, check_writable
from mxlite._support.text import format_seconds
from mxlite.bench.report import (
    FIRST_CALL,
    NEW_SHAPE,
    REPEATED,
    TITLES,
    Row,
    backends_of,
    headline,
    ratio,
    shape_costs,
    sweeps,
    warnings,
)
from mxlite.bench.results import ALTERNATING, PLAIN_NUMPY, PYTORCH, Result, Run
from mxlite.errors import InvalidValueError

Axes: TypeAlias = Any
Panel: TypeAlias = Callable[[Axes], None]

SUFFIXES = (".png", ".svg", ".pdf")

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, VERMILION = "#0072B2", "#D55E00"
# `auto` rings the backend that it matches.
_STYLES: dict[str, dict[str, Any]] = {
    "auto": {"color": VERMILION, "marker": "o", "markersize": 9, "markerfacecolor": "none", "markeredgewidth": 1.5},
    "onednn": {"color": BLUE, "marker": "s", "markersize": 4.5},
    "loops": {"color": "#009E73", "marker": "D", "markersize": 4},
    "numpy": {"color": "#999999", "marker": "v", "markersize": 5},
    PLAIN_NUMPY: {"color": "#555555"},
    ALTERNATING: {"color": "#CC79A7"},
}
_SHAPE_COLOURS = {
    PLAIN_NUMPY: "#555555",
    PYTORCH: "#56B4E9",
    FIRST_CALL: "#F0D9A8",
    NEW_SHAPE: "#E69F00",
    REPEATED: VERMILION,
}
_PLUGIN_STYLE: dict[str, Any] = {"color": "#E69F00", "marker": "^", "markersize": 5}
_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "figure.constrained_layout.h_pad": 0.1,
    "figure.constrained_layout.w_pad": 0.1,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#E6E6E6",
}
_RATIO_LABEL = "time over plain NumPy's (lower is better)"


def check_chart(path: Path) -> None:
    """Raise the error that `drawing` would, before there are results to lose."""
    if path.suffix.lower() not in SUFFIXES:
        raise InvalidValueError(f"cannot draw {path}: its name must end in one of {', '.join(SUFFIXES)}")
    require("matplotlib.figure", "matplotlib", "a chart")
    check_writable(path)


@contextlib.contextmanager
def drawing(path: Path, inches: tuple[float, float]) -> Iterator[Any]:
    """Yield an empty figure in our style, and then save it in the format that `path` names."""
    import matplotlib
    from matplotlib.figure import Figure

    picture = io.BytesIO()
    with matplotlib.rc_context(_SETTINGS):
        yield (figure := Figure(figsize=inches, layout="constrained"))
        figure.savefig(picture, format=path.suffix[1:].lower(), dpi=130)
    with atomic_write(path) as file:
        file.write(picture.getvalue())


def _label_logarithmic(axis: Any, label: Callable[[float], str], steps: tuple[int, ...] = (1,)) -> None:
    """Put plain text on a logarithmic axis, whose own labels are mathtext."""
    from matplotlib.ticker import LogLocator, NullFormatter

    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_major_formatter(lambda value, _: label(value))
    axis.set_minor_formatter(NullFormatter())
    axis.grid(True)


def _count(value: float) -> str:
    scale, suffix = next((pair for pair in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if value >= pair[0]), (1, ""))
    return f"{value / scale:g}{suffix}"


def _whiskers(results: list[Result], scales: list[float]) -> list[list[float]]:
    """Return the distances from each median down and up to its quartiles."""
    timings = [(result.timing, scale) for result, scale in zip(results, scales, strict=True)]
    return [
        [(timing.median - timing.lower_quartile) / scale for timing, scale in timings],
        [(timing.upper_quartile - timing.median) / scale for timing, scale in timings],
    ]


def _ratios(rows: Mapping[Any, Row]) -> Iterator[tuple[list[float], list[list[float]], dict[str, Any]]]:
    """Yield each backend's ratios to plain NumPy, their whiskers, and its style."""
    baselines = [row[PLAIN_NUMPY].timing.median for row in rows.values()]
    for backend in backends_of(next(iter(rows.values()))):
        whiskers = _whiskers([row[backend] for row in rows.values()], baselines)
        style = {"label": backend, "elinewidth": 0.8, **_STYLES.get(backend, _PLUGIN_STYLE)}
        yield [ratio(row, backend) for row in rows.values()], whiskers, style


def _draw_calls(title: str, rows: Mapping[str, Row], axes: Axes) -> None:
    for ratios, whiskers, style in _ratios(rows):
        axes.errorbar(ratios, range(len(rows)), xerr=whiskers, linestyle="none", **style)
    axes.axvline(1, color="black", linewidth=0.8, label=PLAIN_NUMPY)
    axes.set(title=title, xscale="log", xlabel=_RATIO_LABEL, ylim=(len(rows) - 0.5, -0.5))
    axes.set_yticks(range(len(rows)), list(rows))
    axes.yaxis.grid(True)
    _label_logarithmic(axes.xaxis, "{:g}".format, (1, 3))


def _draw_sweep(name: str, rows: Mapping[int, Row], axes: Axes) -> None:
    for ratios, whiskers, style in _ratios(rows):
        axes.errorbar(list(rows), ratios, yerr=whiskers, linewidth=1, **style)
    axes.axhline(1, color="black", linewidth=0.8, label=PLAIN_NUMPY)
    axes.set(title=f"Sweep of {name}", xscale="log", yscale="log", xlabel="elements", ylabel="time over plain NumPy's")
    _label_logarithmic(axes.xaxis, _count)
    _label_logarithmic(axes.yaxis, "{:g}".format, (1, 3))


def _draw_shapes(backend: str, rows: Mapping[str, Row], axes: Axes) -> None:
    labels = list(next(iter(rows.values())))
    width = 0.8 / len(labels)
    for place, label in enumerate(labels):
        results = [row[label] for row in rows.values()]
        centres = [group - 0.4 + (place + 0.5) * width for group in range(len(rows))]
        medians, whiskers = [result.timing.median for result in results], _whiskers(results, [1] * len(rows))
        style = {"label": label, "color": _SHAPE_COLOURS[label], "error_kw": {"elinewidth": 0.8}}
        axes.bar(centres, medians, width, yerr=whiskers, **style)
    axes.set(title=f"Changing shapes, on {backend}", yscale="log", ylabel="time for one call")
    axes.set_xticks(range(len(rows)), list(rows))
    _label_logarithmic(axes.yaxis, format_seconds)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=len(labels), frameon=False, borderaxespad=0)


def _draw_times(title: str, row: Row, axes: Axes) -> None:
    results = list(row.values())
    medians = [result.timing.median for result in results]
    colours = [_STYLES.get(runner, _PLUGIN_STYLE)["color"] for runner in row]
    bars = axes.barh(list(row), medians, 0.6, xerr=_whiskers(results, [1] * len(row)), color=colours)
    labels = [f"{format_seconds(timing.median)}  {taken}" for taken, timing in results]
    axes.bar_label(bars, labels, padding=6)
    axes.set(title=textwrap.fill(title, 130), xlabel="time for one call")
    axes.set_xlim(0, 1.5 * max(result.timing.upper_quartile for result in results))
    axes.xaxis.set_major_formatter(lambda value, _: format_seconds(value) if value else "0")
    axes.locator_params("x", nbins=5)
    axes.invert_yaxis()


def _bands(run: Run) -> Iterator[tuple[float, list[Panel]]]:
    """Yield each row of panels, with its height in inches."""
    for pair in (("tiny", "large"), ("reorder", "fallback")):
        sections = {section: {name: row for (name, _), row in run.section(section).items()} for section in pair}
        if panels := [functools.partial(_draw_calls, TITLES[name], rows) for name, rows in sections.items() if rows]:
            yield 1.2 + 0.25 * max(map(len, sections.values())), list(panels)
    for backend, costs in itertools.islice(shape_costs(run).items(), 1):
        yield 3.0, [functools.partial(_draw_shapes, backend, costs)]
    swept: list[Panel] = [functools.partial(_draw_sweep, name, rows) for name, rows in sweeps(run).items()]
    for start in range(0, len(swept), 3):
        yield 2.7, swept[start : start + 3]
    for section, height, suffix in (("alternation", 1.9, f", alone and {ALTERNATING}"), ("op", 3.0, "")):
        if rows := run.section(section):
            yield height, [functools.partial(_draw_times, name + suffix, row) for (name, _), row in rows.items()]


def save_chart(run: Run, path: Path) -> None:
    heights, bands = zip(*_bands(run), strict=True)
    with drawing(path, (12, sum(heights) + 0.7)) as figure:
        figure.suptitle("\n".join([f"{headline(run)}. Whiskers span the quartiles.", *warnings(run)]))
        strips = figure.subfigures(len(bands), squeeze=False, height_ratios=heights)
        for (strip,), panels in zip(strips, bands, strict=True):
            for axes, draw in zip(strip.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
                draw(axes)
        shared = [axes.get_legend_handles_labels() for axes in figure.axes if not axes.get_legend()]
        handles, labels = shared[0] if shared else ((), ())
        if handles:
            figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
