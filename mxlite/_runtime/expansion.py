"""Calls that are served by other calls, and not by a kernel."""

from collections.abc import Callable, Sequence
from typing import Any

from mxlite._core import NDArray
from mxlite._runtime.decision import Decision
from mxlite._runtime.reference import argument_names, with_arguments
from mxlite.errors import InvalidValueError, MXNetError, named


def deliver(results: Sequence[NDArray], destinations: Sequence[NDArray], adds: bool = False) -> None:
    """Write or add each result to its destination, once all of them are known to fit."""
    pairs = list(zip(results, destinations, strict=False))
    for result, destination in pairs:
        if result.shape != destination.shape:
            raise InvalidValueError(f"out has shape {destination.shape}, expected the result's {result.shape}")
    for result, destination in pairs:
        if adds:
            destination += result
        else:
            result.copyto(destination)


def expander(decision: Decision, adds: bool) -> Callable[..., Any]:
    """Return what the core calls in place of a route's steps."""
    expand, names, absent = decision.plan.expansion, argument_names(decision.op), decision.call.absent
    assert expand is not None

    def run(arguments: Sequence[float], inputs: list[NDArray | None], destinations: Sequence[NDArray]) -> Any:
        for position in absent:
            inputs.insert(position, None)
        try:
            results = expand(with_arguments(decision.op, names, arguments), *inputs)
            results = [results] if isinstance(results, NDArray) else list(results)
            deliver(results, destinations, adds)
        except MXNetError as error:
            raise named(decision.op.name, error) from error.__cause__
        return results if len(results) > 1 else results[0]

    return run
