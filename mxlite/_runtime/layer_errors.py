"""What a lower precision costs each layer, and keeping the worst ones in float32."""

import contextlib
import contextvars
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mxlite._runtime import config
from mxlite._runtime.caller import find_layer
from mxlite._runtime.decision import Decision
from mxlite._runtime.reference import Values
from mxlite._support.text import format_table
from mxlite.errors import InvalidTypeError, InvalidValueError, listed


class LayerError(NamedTuple):
    """One layer's worst call, against float32 on the same inputs."""

    name: str  # That of the graph's node or of the block, or else the line of the call.
    op: str
    line: str  # That of the call, if a block of the user's made it.
    kernel: str
    calls: int
    error: float  # The norm of the difference over that of the float32 result. It is inf if NaN or inf differ.
    largest_difference: float


class PrecisionErrors:
    """The layers that ran in a lower precision inside `with mx.precision_errors()`. Printing it gives a table."""

    def __init__(self) -> None:
        self._layers: dict[tuple[str, str, str], LayerError] = {}

    @property
    def layers(self) -> list[LayerError]:
        """The worst comes first."""
        return sorted(self._layers.values(), key=lambda layer: -layer.error)

    def worst(self, count: int) -> list[str]:
        """Return the names of the `count` worst layers, for `mx.keep_float32`."""
        return list(dict.fromkeys(layer.name for layer in self.layers))[:count]

    def _add(self, call: LayerError) -> None:
        earlier = self._layers.get(key := (call.name, call.op, call.line), call._replace(calls=0))
        self._layers[key] = max(earlier, call, key=lambda layer: layer.error)._replace(calls=earlier.calls + 1)

    def __str__(self) -> str:
        if not self._layers:
            return "No layer ran in a lower precision. Under mx.precision, mx.explain says why one stays in float32."
        rows = [
            [name, f"{op} at {line}" if line else op, kernel, calls, f"{error:.3%}", f"{difference:.2g}"]
            for name, op, line, kernel, calls, error, difference in self.layers
        ]
        return format_table([["layer", "operator", "kernel", "calls", "error", "largest difference"], *rows], [3, 4, 5])


_reports: contextvars.ContextVar[tuple[PrecisionErrors, ...]] = contextvars.ContextVar("mxlite_errors", default=())


@contextlib.contextmanager
def precision_errors() -> Iterator[PrecisionErrors]:
    """Compare each layer that this thread or task runs in a lower precision with float32, on the same inputs."""
    report = PrecisionErrors()
    token = _reports.set((*_reports.get(), report))
    try:
        with config.Override(check=config.settings().check or config.ONLY_LOWERED):
            yield report
    finally:
        _reports.reset(token)


@np.errstate(all="ignore")
def _distances(actual: Values, expected: Values) -> tuple[float, float]:
    """Return the relative error and the largest difference."""
    agrees = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    gaps = np.where(agrees, 0, np.fmin(np.abs(np.subtract(actual, expected, dtype=np.float64)), np.inf))
    norm = np.sqrt(np.square(expected, dtype=np.float64).sum(where=np.isfinite(expected)))
    error = float(np.sqrt(np.square(gaps).sum()) / norm) if gaps.any() else 0.0
    return error, float(gaps.max())


def note_error(decision: Decision, actual: Values, expected: Values) -> None:
    """Tell the open reports of a call in a lower precision."""
    if not (reports := _reports.get()):
        return
    distances = _distances(actual, expected)
    name, line = find_layer()
    for report in reports:
        report._add(LayerError(name, decision.op.name, line, decision.plan.kernel, 1, *distances))


def _stem(name: str) -> str:
    """A built-in block calls its node NAME_fwd. So one name serves whether or not it is hybridized."""
    return name.removesuffix("_fwd")


class Kept:
    """The names that `keep_float32` was given."""

    def __init__(self, names: Iterable[str], outer: "Kept | None") -> None:
        self._stems, self._outer = {_stem(name) for name in names}, outer
        self.unmet = set(self._stems)

    def holds(self, name: str) -> bool:
        self.unmet.discard(stem := _stem(name))
        return (self._outer is not None and self._outer.holds(name)) or stem in self._stems


kept: contextvars.ContextVar[Kept | None] = contextvars.ContextVar("mxlite_kept", default=None)


@contextlib.contextmanager
def keep_float32(names: str | Iterable[str]) -> Iterator[None]:
    """Run the Gluon blocks and the graphs' nodes of these names in float32, in this thread or task."""
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if not isinstance(name, str):
            raise InvalidTypeError(f"keep_float32: a name is a {type(name).__name__}, expected a string")
        if re.search(r"(\.py|>):\d+$", name):
            raise InvalidValueError(f'keep_float32: {name} is a line; put that call under mx.precision("float32")')
    token = kept.set(own := Kept(names, kept.get()))
    try:
        yield
    finally:
        kept.reset(token)
    if own.unmet:
        message = f"keep_float32: no block or node ran under the name {listed(sorted(own.unmet))}"
        warnings.warn(message, stacklevel=3)
