"""Loops and branches over arrays, or over nested lists of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from mxlite._core import NDArray
from mxlite._runtime import calls
from mxlite.errors import FailedCheckError, InvalidValueError, MXNetError, named

# A leaf, or a list or tuple of these. Callers index what comes back, which a recursive type would not let them.
Nested: TypeAlias = Any


def flatten(nested: Nested, name: str, leaf: type[Any] = NDArray) -> list[Any]:
    """Return the leaves in order. `name` is for the error if one is not of the type `leaf`."""
    if isinstance(nested, leaf):
        return [nested]
    if not isinstance(nested, list | tuple):
        raise FailedCheckError(
            f"{name} holds a value of type {type(nested).__name__}, expected {leaf.__name__}s, alone or in nested lists"
        )
    return [found for item in nested for found in flatten(item, name, leaf)]


def regroup(leaves: Iterable[Any], like: Nested) -> Nested:
    """Undo `flatten`: return `leaves` in lists that are nested as `like` is."""

    def fill(model: Nested, remaining: Iterator[Any]) -> Nested:
        return [fill(item, remaining) for item in model] if isinstance(model, list | tuple) else next(remaining)

    return fill(like, iter(leaves))


def foreach(
    body: Callable[[Nested, Nested], tuple[Nested, Nested]], data: Nested, init_states: Nested
) -> tuple[Nested, Nested]:
    """Run `outputs, states = body(data[i], states)` for each `i` along the first axis.

    Return the outputs, stacked on a new first axis, and the last states. Each of the data, the states and
    the outputs is an array or a nested list of arrays. The first array of `data` sets the number of steps.
    """
    sequences = flatten(data, "foreach: data")
    flatten(init_states, "foreach: init_states")
    lengths = [sequence.shape[0] if sequence.shape else 0 for sequence in sequences]
    if not lengths or not 0 < lengths[0] <= min(lengths):
        raise InvalidValueError(
            f"foreach: data has lengths {lengths}, expected at least one step, and no array shorter than the first"
        )
    states, steps = init_states, []
    for index in range(lengths[0]):
        outputs, states = body(regroup([sequence[index] for sequence in sequences], data), states)
        steps.append(flatten(outputs, "foreach: the output of body"))
    return regroup(_stack(steps, "foreach"), outputs), states


def while_loop(
    cond: Callable[..., object],
    func: Callable[..., tuple[Nested, Nested]],
    loop_vars: Nested,
    max_iterations: int | NDArray | None = None,
) -> tuple[Nested, Nested]:
    """Run `outputs, loop_vars = func(*loop_vars)` while `cond(*loop_vars)` holds, at most `max_iterations` times.

    Return the outputs, stacked on a new first axis that zeros pad to `max_iterations`, and the last variables.
    If no step runs, the outputs are an empty list.
    """
    limit = _scalar(max_iterations, int, "while_loop: max_iterations")
    variables = _as_list(loop_vars)
    if not variables:
        raise InvalidValueError("while_loop: loop_vars is empty, expected at least one array")
    outputs: Nested = []
    steps: list[list[NDArray]] = []
    while len(steps) < limit and _scalar(cond(*variables), bool, "while_loop: the result of cond"):
        outputs, updated = func(*variables)
        outputs, updated = [] if outputs is None else outputs, _as_list(updated)
        if len(updated) != len(variables):
            raise InvalidValueError(f"while_loop: func returned {len(updated)} loop_vars, expected {len(variables)}")
        variables = updated
        steps.append(flatten(outputs, "while_loop: the output of func"))
    padded = [_pad(stacked, limit) for stacked in _stack(steps, "while_loop")]
    return regroup(padded, outputs), variables[0] if isinstance(loop_vars, NDArray) else variables


def cond(pred: object, then_func: Callable[[], Nested], else_func: Callable[[], Nested]) -> Nested:
    """Return `then_func()` if the one value in `pred` is not zero, and otherwise `else_func()`."""
    return then_func() if _scalar(pred, bool, "cond: pred") else else_func()


def _as_list(values: Nested) -> list[Nested]:
    if values is None:
        return []
    return list(values) if isinstance(values, list | tuple) else [values]


def _scalar(value: Any, kind: type[int], name: str) -> int:
    if isinstance(value, NDArray):
        if value.size != 1:
            raise InvalidValueError(f"{name} has shape {value.shape}, expected one value")
        value = value.asnumpy().item()
    try:
        return kind(value)
    except (TypeError, ValueError, OverflowError):
        raise InvalidValueError(f"{name} is {value!r:.200}, expected one {kind.__name__}") from None


def _stack(steps: Sequence[Sequence[NDArray]], loop: str) -> list[NDArray]:
    """Stack each output over the steps."""
    counts = sorted(set(map(len, steps)))
    if len(counts) > 1:
        raise InvalidValueError(f"{loop}: steps gave {counts[0]} and {counts[-1]} outputs, expected the same number")
    stacked = []
    for position, values in enumerate(zip(*steps, strict=True)):
        try:
            stacked.append(calls.stack(*values))
        except MXNetError as error:
            raise named(f"{loop}: the steps of output {position} cannot be joined", error) from None
    return stacked


def _pad(stacked: NDArray, length: int) -> NDArray:
    steps, *rest = stacked.shape
    if steps == length:
        return stacked
    padding = calls._zeros(shape=(length - steps, *rest), dtype=stacked.dtype)
    padded: NDArray = calls.concat(stacked, padding, dim=0)
    return padded
