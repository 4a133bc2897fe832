"""Rows for control flow, sequences and optionals. A graph reaches a row as a function, and a sequence as a list."""

import itertools
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from mxlite.onnx._model import dtype_of
from mxlite.onnx._movement import along, split
from mxlite.onnx._table import Array, DType, Function, Number, np, row


@row("If", outputs=None)
def _if(condition: Number, *, then_branch: Function, else_branch: Function) -> Any:
    return then_branch() if condition else else_branch()


@row("Loop", outputs=None)
def _loop(most: Number = None, condition: Array = None, *state: Any, body: Any, outputs: int) -> list[Any]:
    scans, going = [], np.array(True) if condition is None else condition
    for trip in itertools.count() if most is None else range(most):
        # Without a condition it is a counted loop, whatever its body says.
        if (condition is not None or most is None) and not going.item():
            break
        going, *results = body(np.array(trip, "int64"), going, *state)
        state, scanned = tuple(results[: len(state)]), results[len(state) :]
        scans.append(scanned)
    if not scans:
        return [*state, *_no_steps(body, 1 + len(state), outputs - len(state))]
    return [*state, *map(np.stack, zip(*scans, strict=True))]


def _no_steps(body: Any, first: int, count: int) -> list[Array]:
    """Return what some outputs of a body stack up to when it never runs."""
    kinds = [each.tensor_type for each in body.func.output_types[first:][: max(count, 0)]]
    return [
        np.zeros((0, *(max(dim.dim_value, 0) for dim in each.shape.dim)), dtype_of(each.elem_type)) for each in kinds
    ]


@row("Scan", since=9, outputs=None)
def _scan(
    *inputs: Array,
    body: Any,
    num_scan_inputs: int,
    scan_input_axes: Any = None,
    scan_input_directions: Any = None,
    scan_output_axes: Any = None,
    scan_output_directions: Any = None,
    outputs: int,
) -> list[Array]:
    def oriented(arrays: Any, axes: Any, directions: Any) -> Any:
        return zip(arrays, axes or [0] * len(arrays), directions or [0] * len(arrays), strict=True)

    count, scans = len(inputs) - num_scan_inputs, []
    state, fed = inputs[:count], oriented(inputs[count:], scan_input_axes, scan_input_directions)
    sources = [np.moveaxis(x, axis, 0)[:: -1 if backwards else 1] for x, axis, backwards in fed]
    if len(lengths := {len(each) for each in sources}) != 1:
        raise ValueError(f"the scanned inputs have lengths {sorted(lengths)}, expected one length")
    for step in range(lengths.pop()):
        results = body(*state, *(each[step, ...] for each in sources))
        state = results[:count]
        scans.append(results[count:])
    stacks = [*map(np.stack, zip(*scans, strict=True))] if scans else _no_steps(body, count, outputs - count)
    made = oriented(stacks, scan_output_axes, scan_output_directions)
    return [*state, *(np.moveaxis(x[::-1] if backwards else x, 0, axis) for x, axis, backwards in made)]


row("Optional")(lambda x=None, *, type=None: x)
row("OptionalHasElement")(lambda x=None: np.array(x is not None))
row("SequenceConstruct")(lambda *xs: list(xs))
row("SequenceLength", measures=True)(lambda sequence: len(sequence))


@row("OptionalGetElement")
def _element(x: Any) -> Any:
    if x is None:
        raise ValueError("the optional is empty")
    return x


@row("SequenceEmpty")
def _empty(*, dtype: DType = None) -> list[Array]:
    return []


@row("SequenceAt")
def _at(sequence: list[Array], position: Number) -> Array:
    return sequence[position]


@row("SequenceInsert")
def _insert(sequence: list[Array], x: Array, position: Number = None) -> list[Array]:
    position = len(sequence) if position is None else position
    if abs(position) > len(sequence):
        raise IndexError(f"position {position} is outside a sequence of {len(sequence)}")
    return [*sequence[:position], x, *sequence[position:]]


@row("SequenceErase")
def _erase(sequence: list[Array], position: Number = None) -> list[Array]:
    rest = sequence.copy()
    del rest[-1 if position is None else position]
    return rest


@row("ConcatFromSequence")
def _join(sequence: list[Array], *, axis: int, new_axis: int = 0) -> Array:
    return (np.stack if new_axis else np.concatenate)(sequence, axis)


@row("SplitToSequence")
def _to_sequence(x: Array, sizes: Array = None, *, axis: int = 0, keepdims: int = 1) -> list[Array]:
    axis = normalize_axis_index(axis, x.ndim)
    if sizes is None and not keepdims:
        return [x[(*along(axis, place), ...)] for place in range(x.shape[axis])]
    if sizes is not None and sizes.ndim:
        return split(x, sizes.tolist(), axis=axis)
    size = 1 if sizes is None else sizes.item()
    return [x[along(axis, slice(start, start + size))] for start in range(0, x.shape[axis], size)]
