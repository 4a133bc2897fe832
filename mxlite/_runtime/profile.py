"""Recording what the dispatcher runs: profiles, the dispatch log, and the counters."""

import contextlib
import contextvars
import os
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from mxlite import _core
from mxlite._runtime.caller import Caller, find_caller, find_node
from mxlite._runtime.route import Description
from mxlite._runtime.spec import Spec
from mxlite._support.files import PathLike, atomic_write
from mxlite._support.text import format_seconds, format_table


class Event(NamedTuple):
    """One call that ran. Its time includes its conversions and packing."""

    op: str
    backend: str
    kernel: str
    reason: str  # Why no earlier kernel ran; empty when the first choice did.
    seconds: float
    start: float  # On the clock of time.monotonic.
    inputs: tuple[Spec, ...]
    outputs: tuple[Spec, ...]
    reorders: int
    repacks: int
    is_fallback: bool
    filename: str
    lineno: int
    thread: int
    fused: tuple[str, ...]  # Every call of the region, if the kernel ran several. `op` is its leader, or its first.
    ended: str  # Why a call that waited for others to join it was run; empty if it did not wait.
    is_densified: bool = False  # Whether it ran on dense copies of sparse arrays.
    extra_work: tuple[str, ...] = ()  # Each of its reorders and repacks, in words.
    node: str = ""  # The node of a symbol or of an ONNX model that made the call.

    @property
    def title(self) -> str:
        return " + ".join(self.fused) or self.op

    def __str__(self) -> str:
        counts = (("reorder", self.reorders), ("repack", self.repacks))
        return "".join(
            [
                f"{self.title}({', '.join(map(str, self.inputs))}) -> {', '.join(map(str, self.outputs))}",
                f" by {self.backend} {self.kernel} in {format_seconds(self.seconds)}",
                *(f", {count} {noun}{'s' * (count > 1)}" for noun, count in counts if count),
                f", at {self.filename}:{self.lineno}",
                f" (fallback: {self.reason})" if self.is_fallback or self.is_densified else "",
            ]
        )


class Planning(NamedTuple):
    """One call or region that found no plan in the cache. Its time is no part of any event's."""

    op: str
    is_refit: bool  # Whether the core fitted an earlier plan to new extents, without Python.
    seconds: float
    start: float
    filename: str
    lineno: int
    thread: int


class Profile:
    """The calls that ran inside `with mx.profile()`. Printing it gives the summary."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.plannings: list[Planning] = []

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"plannings": []} | state)  # Pickles of 0.1.0 have none.

    def summary(self) -> str:
        """Return a table by operator and kernel, the costliest first, and the causes of what was slow."""
        groups: dict[tuple[str, str, str], list[Event]] = defaultdict(list)
        for event in self.events:
            groups[event.title, event.backend, event.kernel].append(event)
        total = _seconds(self.events)

        def row(labels: Sequence[str], events: list[Event]) -> list[object]:
            counts = (sum(getattr(event, name) for event in events) for name in ("reorders", "repacks", "is_fallback"))
            share = _seconds(events) / total if total else 0
            return [*labels, len(events), format_seconds(_seconds(events)), f"{share:.1%}", *counts]

        header = ["operator", "backend", "kernel", "calls", "time", "share", "reorders", "repacks", "fallbacks"]
        ranked = sorted(groups.items(), key=lambda group: -_seconds(group[1]))
        rows: list[Sequence[object]] = [header]
        for (title, *labels), events in [*ranked, (("total", "", ""), self.events)]:
            first, *more = _in_lines(title)
            rows += [row([first, *labels], events), *([line, *[""] * (len(header) - 1)] for line in more)]
        fallbacks = [
            f"{event.op} at {event.filename}:{event.lineno}: {event.reason}"
            for event in self.events
            if event.is_fallback or event.is_densified
        ]
        endings = [event.ended for event in self.events if event.ended]
        extras = [
            f"{event.op} at {event.filename}:{event.lineno}: {work}"
            for event in self.events
            for work in event.extra_work
        ]
        sections = map(
            _tally, ["Fallbacks", "Reorders and repacks", "Regions ended because"], [fallbacks, extras, endings]
        )
        parts = [format_table(rows, range(3, len(header))), self._nodes(), *sections, self._planning()]
        return "\n\n".join(filter(None, parts))

    def _nodes(self, most: int = 10) -> str:
        by_node: dict[str, list[Event]] = defaultdict(list)
        for event in self.events:
            if event.node:
                by_node[event.node].append(event)
        ranked = sorted(by_node.items(), key=lambda group: -_seconds(group[1]))[:most]
        rows = [["", format_seconds(_seconds(events)), node] for node, events in ranked]
        return f"Costliest nodes:\n{format_table(rows, range(1, 2))}" if rows else ""

    def _planning(self) -> str:
        """Return the time spent on planning at each of the user's lines, the costliest first."""
        if not self.plannings:
            return ""
        by_line: dict[str, list[Planning]] = defaultdict(list)
        for planning in self.plannings:
            by_line[f"{planning.filename}:{planning.lineno}"].append(planning)

        def row(plannings: list[Planning], place: str) -> list[object]:
            refits = sum(planning.is_refit for planning in plannings)
            return ["", format_seconds(_seconds(plannings)), len(plannings) - refits, refits, place]

        rows: list[Sequence[object]] = [["", "time", "plans", "refits", "for"]]
        for line, plannings in sorted(by_line.items(), key=lambda group: -_seconds(group[1])):
            rows.append(row(plannings, f"{', '.join(dict.fromkeys(each.op for each in plannings))} at {line}"))
        return f"Planning:\n{format_table([*rows, row(self.plannings, 'all lines')], range(1, 4))}"

    def save_trace(self, path: PathLike) -> None:
        """Write the events and plannings as a Chrome trace, which ui.perfetto.dev opens."""
        save_trace(path, self._slices())

    def _slices(self) -> list[dict[str, Any]]:
        runs = [
            _slice(
                event,
                event.title,
                event.backend,
                **{name: getattr(event, name) for name in ("kernel", "reason", "ended", "reorders", "repacks")},
                **({"node": event.node} if event.node else {}),
                inputs=list(map(str, event.inputs)),
                outputs=list(map(str, event.outputs)),
            )
            for event in self.events
        ]
        plans = [_slice(p, f"{'refit' if p.is_refit else 'plan'} {p.op}", "planning") for p in self.plannings]
        return runs + plans

    def __str__(self) -> str:
        return self.summary()


def _slice(span: Event | Planning, name: str, category: str, **details: object) -> dict[str, Any]:
    timing = {"ph": "X", "ts": span.start * 1e6, "dur": span.seconds * 1e6, "tid": span.thread}
    return {"name": name, "cat": category, **timing, "args": details | {"source": f"{span.filename}:{span.lineno}"}}


def save_trace(path: PathLike, entries: Sequence[dict[str, Any]]) -> None:
    import json  # Here, as it is slow to load and seldom needed.

    origin = min((entry["ts"] for entry in entries), default=0)
    entries = [entry | {"ts": entry["ts"] - origin, "pid": os.getpid()} for entry in entries]
    with atomic_write(path) as file:
        file.write(json.dumps({"traceEvents": entries, "displayTimeUnit": "ns"}).encode())


def _in_lines(title: str, width: int = 64) -> list[str]:
    """Break the title of a long region between its calls."""
    first, *others = title.split(" + ")
    lines = [first]
    for name in others:
        lines += [f"{lines.pop()} + {name}" if len(lines[-1]) + len(name) < width else f"  + {name}"]
    return lines


def _tally(heading: str, lines: list[str]) -> str:
    rows = [("", f"{count}x", line) for line, count in Counter(lines).most_common()]
    return f"{heading}:\n{format_table(rows, [1])}" if rows else ""


def _seconds(spans: Sequence[Event | Planning]) -> float:
    return sum(span.seconds for span in spans)


_open_profiles: list[Profile] = []
_own_profiles: contextvars.ContextVar[tuple[Profile, ...]] = contextvars.ContextVar("mxlite_profiles", default=())


@contextlib.contextmanager
def recording(profile: Profile) -> Iterator[None]:
    """Give `profile` the calls of all threads that have none of their own."""
    _core.compute_pending("a profile began", False)
    _open_profiles.append(profile)
    _core.count_profiles(+1)
    try:
        yield
        _core.compute_pending("the profile ended", True)
    finally:
        _core.count_profiles(-1)
        _open_profiles.remove(profile)


@contextlib.contextmanager
def profile() -> Iterator[Profile]:
    """Record the calls of this thread or task, and of other threads that have no profile of their own."""
    own = Profile()
    token = _own_profiles.set((*_own_profiles.get(), own))
    try:
        with recording(own):
            yield own
    finally:
        _own_profiles.reset(token)


Origin: TypeAlias = tuple[Caller, str, tuple[Profile, ...]]


def origin() -> Origin:
    """Return whose a call is. The core keeps this with a call that waits, as another thread may run it."""
    return find_caller(), find_node(), _own_profiles.get()


def observe(
    description: Description, start: float, seconds: float, repacks: int, began: Origin | None, cause: str
) -> None:
    """Take the core's word of a run, which it sends while a profile is open or the log is on."""
    decision = description.decision
    caller, node, own_profiles = began or origin()
    event = Event(
        decision.op.name,
        decision.row.backend,
        decision.plan.kernel,
        (description.fallback or decision).reason,
        seconds,
        start,
        description.inputs,
        description.outputs,
        description.reorders,
        repacks,
        description.fallback is not None,
        *caller,
        threading.get_native_id(),
        description.fused,
        description.ended or cause,
        bool(decision.densified),
        (*map(str, description.conversions), *(_repacked(description) if repacks else ())),
        node,
    )
    publish(event, decision.call.settings.log, own_profiles)


def _repacked(description: Description) -> Iterator[str]:
    for packed in description.packings:
        weights = ", ".join(str(source.spec) for source in packed.sources)
        yield f"repack {weights}, which is new, has been written, or is shared with NumPy"


def publish(event: Event, is_logged: bool, own_profiles: Sequence[Profile]) -> None:
    if is_logged:
        print(f"mxlite: {event}", file=sys.stderr)
    for listener in _listeners(own_profiles):
        listener.events.append(event)


def planned(name: str, start: float, seconds: float, is_refit: bool) -> None:
    """Take the core's word of a planning or a refit, which it sends while a profile is open."""
    caller, _, own_profiles = origin()
    planning = Planning(name, is_refit, seconds, start, *caller, threading.get_native_id())
    for listener in _listeners(own_profiles):
        listener.plannings.append(planning)


def _listeners(own_profiles: Sequence[Profile]) -> list[Profile]:
    still_open = list(_open_profiles)  # A task can outlive the profile that it inherited.
    return [own for own in own_profiles if own in still_open] or still_open


def stats() -> dict[str, int]:
    """Return the process's counters since import, and the present sizes of its caches."""
    _core.compute_pending("the counters were read", False)
    return {**_core.counters(), "plans": _core.route_count()}
