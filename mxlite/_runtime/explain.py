"""Asking the dispatcher what it would do with a call."""

import contextlib
from typing import Any, NamedTuple

from mxlite import _core
from mxlite._runtime import config
from mxlite._runtime.config import available_backends
from mxlite._runtime.decision import Decision
from mxlite._runtime.entry import Stopped, function
from mxlite._runtime.operator import find_operator
from mxlite._runtime.route import Conversion, Description
from mxlite._runtime.spec import Spec
from mxlite._runtime.table import Row, rows
from mxlite._support.text import format_table
from mxlite.errors import InvalidTypeError, MXNetError


class Candidate(NamedTuple):
    """A row of the dispatch table, and what came of it."""

    backend: str
    name: str
    kind: str
    verdict: str  # "declined", "chosen", "not reached" or "excluded" (by the backend setting).
    reason: str


class Packing(NamedTuple):
    """Weights that the kernel reads in a form of its own."""

    inputs: tuple[str, ...]
    nbytes: int
    is_cached: bool  # If not, this call packs them.
    is_shared: bool  # If so, every call does.

    def __str__(self) -> str:
        subject = f"{', '.join(self.inputs)} ({self.nbytes:,} bytes)"
        if self.is_shared:
            return f"repack {subject} on every call: NumPy shares the memory and could change it"
        return f"no repack: packed {subject} is cached" if self.is_cached else f"repack {subject}, once"


class Explanation(NamedTuple):
    """The dispatcher's decision for one call. Printing it gives a report."""

    op: str
    backend: str
    kernel: str
    reason: str
    is_fallback: bool
    candidates: tuple[Candidate, ...]
    inputs: tuple[Spec, ...]
    outputs: tuple[Spec, ...] = ()  # None are known if only running it would tell.
    reorders: int = 0
    conversions: tuple[Conversion, ...] = ()
    packings: tuple[Packing, ...] = ()
    is_deferred: bool = False  # Whether it waits, so that the calls after it can be fused with it.
    joins: tuple[str, ...] = ()  # The region of waiting calls that it would join, whose kernel then does its work.
    precision_note: str = ""  # Why it stays in float32, if another precision was asked for.

    def __str__(self) -> str:
        table = format_table(
            [("->" if candidate.verdict == "chosen" else "", *candidate) for candidate in self.candidates]
        )
        lines = [
            f"{self.op} runs on {self.backend}: {self.kernel}{' (a fallback)' * self.is_fallback}",
            f"in:  {', '.join(map(str, self.inputs)) or 'nothing'}",
            f"out: {', '.join(map(str, self.outputs)) or 'what NumPy gives'}",
            table,
            *map(str, self.conversions),
            *(["the kernel reorders as it copies"] * (self.reorders > len(self.conversions))),
            *map(str, self.packings),
            *(["it waits, so that the calls after it can be fused with it"] * self.is_deferred),
            *([f"its input is still waiting, so it is fused instead: {' + '.join(self.joins)}"] if self.joins else []),
            *filter(None, [self.precision_note]),
        ]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return str(self)


def _candidates(description: Description) -> tuple[Candidate, ...]:
    decision = description.decision
    setting = decision.call.settings.backend
    verdicts = {row: ("declined", reason) for row, reason in decision.declined}
    verdicts[decision.row] = ("chosen", decision.plan.kernel)
    allowed = rows(type(decision.op), setting, decision.rare)
    every = [row for name in available_backends() for row in rows(type(decision.op), name, decision.rare)]

    def candidate(row: Row) -> Candidate:
        otherwise = ("not reached", "") if row in allowed else ("excluded", f"the backend is {setting}")
        return Candidate(row.backend, row.name, row.kind.value, *verdicts.get(row, otherwise))

    return tuple(map(candidate, dict.fromkeys([*verdicts, *allowed, *every])))


def _precision_note(decision: Decision) -> str:
    precision = decision.call.settings.precision
    if precision == "float32" or precision in decision.plan.kernel:
        return ""
    why = decision.plan.why_float32 or f"this kernel has no {precision} form"
    return f"{precision} was asked for, but it stays in float32: {why}"


def explain(op: Any, /, *args: Any, **kwargs: Any) -> Explanation:
    """Say how `op(*args, **kwargs)` would run, without running it.

    `op` is an operator of `nd` or its name, or any other function, such as one of `np` or `npx`. That is run up to
    its first operator, which is then explained.
    """
    if isinstance(op, str):
        op = function(find_operator(op))
    if isinstance(op, _core.Function):
        return _explanation(*_core.describe(op, args, kwargs), "out" in kwargs)
    refusal = InvalidTypeError(f"explain: {op!r} is not an operator, such as nd.Convolution, 'broadcast_add' or np.sum")
    # Only a dispatch stops the call, so one that is made for its effect, as `seed` and `save` are, would have it.
    is_action = getattr(op, "__annotations__", {}).get("return", Any) is None
    if is_action or not callable(op):
        raise refusal
    try:
        with config.Override(explaining=True, recording=False):
            op(*args, **kwargs)
    except Stopped as stop:
        (found,) = stop.args
        if isinstance(found, Explanation):
            return found
        return _explanation(*_in_present_state(found, [*args, *kwargs.values()]), "out" in kwargs)
    raise refusal


def _in_present_state(
    found: Description, arguments: list[Any]
) -> tuple[Description, list[bool], list[bool], Description | None]:
    """Add what is packed, shared and waiting, as `describe` does, if the operator's inputs are the arguments."""
    op, call = found.decision.op, found.decision.call
    inputs: list[Any] = [each for each in arguments if isinstance(each, _core.NDArray)]
    if tuple(each._spec for each in inputs) == found.inputs:
        for position in call.absent:
            inputs.insert(position, None)
        attributes = {name: value for name, value in vars(op).items() if name in op.attributes()}
        with contextlib.suppress(MXNetError):  # Under nd's rules the operator may not take them.
            _, cached, shared, joined = _core.describe(function(type(op)), tuple(inputs), attributes)
            if len(cached) == len(found.packings):
                return found, cached, shared, joined
    return found, [False] * len(found.packings), [False] * len(found.inputs), None


def _explanation(
    description: Description, cached: list[bool], shared: list[bool], joined: Description | None, has_out: bool
) -> Explanation:
    decision = description.decision
    packings = tuple(
        Packing(
            tuple(decision.input_name(source.position) for source in packed.sources),
            packed.nbytes,
            is_cached,
            any(shared[source.position] for source in packed.sources),
        )
        for packed, is_cached in zip(description.packings, cached, strict=True)
    )
    return Explanation(
        decision.op.name,
        decision.row.backend,
        decision.plan.kernel,
        decision.reason,
        decision.is_fallback,
        _candidates(description),
        description.inputs,
        description.outputs,
        description.reorders,
        description.conversions,
        packings,
        bool(description.is_deferred) and not any(shared) and not has_out,
        joined.fused if joined else (),
        _precision_note(decision),
    )
