"""MXNet's profiler interface, over `mx.profile`."""

import contextlib
import json
import threading
import time
from collections import defaultdict
from typing import Any, Literal

from mxlite._runtime.attributes import parse
from mxlite._runtime.profile import Profile, recording, save_trace

__all__ = [
    "Counter",
    "Domain",
    "Event",
    "Frame",
    "Marker",
    "Task",
    "dump",
    "dumps",
    "pause",
    "resume",
    "set_config",
    "set_state",
]

_profile = Profile()
_marks: list[dict[str, Any]] = []  # The user's own entries in the trace.
_running: contextlib.ExitStack | None = None
_filename = "profile.json"


def set_config(filename: str = "profile.json", **options: object) -> None:
    """Name the trace that `dump` writes. Every call is recorded, whatever the other options say."""
    global _filename
    _filename = filename


def set_state(state: str = "stop", profile_process: str = "worker") -> None:
    """'run' or 'stop' recording the calls of all threads."""
    global _running
    if parse("state", state, Literal["run", "stop"]) == "stop" and _running is not None:
        stopping, _running = _running, None
        stopping.close()
    elif state == "run" and _running is None:
        _running = contextlib.ExitStack()
        _running.enter_context(recording(_profile))


def pause(profile_process: str = "worker") -> None:
    """Stop recording until `resume`."""
    set_state("stop")


def resume(profile_process: str = "worker") -> None:
    """Record again after `pause`."""
    set_state("run")


def dump(finished: bool = True, profile_process: str = "worker") -> None:
    """Write what was recorded as a Chrome trace, and stop if `finished`."""
    _settle(stops=finished)
    save_trace(_filename, [*_profile._slices(), *_marks])


def dumps(reset: bool = False, format: str = "table", sort_by: str = "total", ascending: bool = False) -> str:
    """Return each operator's time as mxlite's 'table', the costliest first, or as 'json' in milliseconds."""
    _settle(stops=False)
    text = _profile.summary() if parse("format", format, Literal["table", "json"]) == "table" else _as_json()
    if reset:
        _profile.events.clear()
        _profile.plannings.clear()
        _marks.clear()
    return text


def _settle(stops: bool) -> None:
    """Let waiting calls run and be recorded."""
    if _running is not None:
        set_state("stop")
        set_state("stop" if stops else "run")


def _as_json() -> str:
    times = defaultdict(list)
    for event in _profile.events:
        times[event.title].append(event.seconds * 1e3)
    operators = {
        name: {"Count": len(ms), "Total": sum(ms), "Min": min(ms), "Max": max(ms), "Avg": sum(ms) / len(ms)}
        for name, ms in times.items()
    }
    return json.dumps({"Time": {"operator": operators}, "Unit": {"Time": "ms"}}, indent=1)


class _Named:
    def __init__(self, domain: "Domain | None", name: str) -> None:
        self.domain, self.name = domain, name

    def __str__(self) -> str:
        return self.name

    def _mark(self, phase: str, **fields: object) -> None:
        if _running is not None:
            place = {"ts": time.monotonic() * 1e6, "tid": threading.get_native_id()}
            _marks.append({"name": self.name, "cat": str(self.domain), "ph": phase, **place, **fields})


class Task(_Named):
    """A span of time that the trace shows beside the calls."""

    def start(self) -> None:
        self._mark("B")

    def stop(self) -> None:
        self._mark("E")


Frame = Task


class Event(Task):
    """A span that belongs to no domain."""

    def __init__(self, name: str) -> None:
        super().__init__(None, name)


class Marker(_Named):
    """An instant in the trace."""

    def mark(self, scope: str = "process") -> None:
        self._mark("i", s=parse("scope", scope, Literal["global", "process", "thread"])[0])


class Counter(_Named):
    """A number that the trace plots over time."""

    def __init__(self, domain: "Domain", name: str, value: int | None = None) -> None:
        super().__init__(domain, name)
        self.set_value(value or 0)

    def set_value(self, value: int) -> None:
        self._value = int(value)
        self._mark("C", args={self.name: self._value})

    def increment(self, value_change: int) -> None:
        self.set_value(self._value + value_change)

    def decrement(self, value_change: int) -> None:
        self.increment(-value_change)

    def __iadd__(self, value_change: int) -> "Counter":
        self.increment(value_change)
        return self

    def __isub__(self, value_change: int) -> "Counter":
        self.decrement(value_change)
        return self


class Domain(_Named):
    """A category of tasks, counters and markers."""

    def __init__(self, name: str) -> None:
        super().__init__(None, name)

    def new_task(self, name: str) -> Task:
        return Task(self, name)

    new_frame = new_task

    def new_counter(self, name: str, value: int | None = None) -> Counter:
        return Counter(self, name, value)

    def new_marker(self, name: str) -> Marker:
        return Marker(self, name)
