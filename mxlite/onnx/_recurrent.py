"""Rows for recurrent layers. The usual cells are scans of the RNN operator, and the others run a step at a time."""

import functools
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

from mxlite import autograd
from mxlite._runtime import calls
from mxlite.onnx._table import Array, Function, Ints, Reader, np, npx, row

Direction: TypeAlias = Literal["forward", "reverse", "bidirectional"]
_ACTIVATIONS = {"relu": npx.relu, "sigmoid": npx.sigmoid, "tanh": np.tanh}


def _reordered(order: Sequence[int]) -> Reader:
    """Read each direction's weights or biases with their gates in a scan's order."""

    def read(stack: Array) -> list[Array]:
        directions = (np.split(each, len(order)) for each in np.asarray(stack))
        return [np.concatenate([gates[place] for place in order]) for gates in directions]

    return Reader(read)


Weights: TypeAlias = Annotated[Any, _reordered([0])]
GruWeights: TypeAlias = Annotated[Any, _reordered([1, 0, 2])]
GruBiases: TypeAlias = Annotated[Any, _reordered([1, 0, 2, 4, 3, 5])]
LstmWeights: TypeAlias = Annotated[Any, _reordered([0, 2, 3, 1])]
LstmBiases: TypeAlias = Annotated[Any, _reordered([0, 2, 3, 1, 4, 6, 7, 5])]


class Cell(NamedTuple):
    """One direction of a layer."""

    w: Array
    r: Array
    w_bias: Array
    r_bias: Array
    activations: tuple[str, ...]
    clip: float | None
    direction: int

    def activate(self, which: int, sums: Array) -> Array:
        return _ACTIVATIONS[self.activations[which]](sums if self.clip is None else sums.clip(-self.clip, self.clip))

    def recur(self, state: Array) -> Array:
        return state @ self.r.T + self.r_bias


def _scanned(mode: str, cell: Cell, x: Array, states: list[Array], lengths: Ints, reverse: bool) -> list[Array]:
    results: Any = calls._rnn_scan(
        *(each.as_nd_ndarray() for each in (x, *cell[:4], *(state[None] for state in states))),
        sequence_length=np.array(lengths).as_nd_ndarray() if lengths else None,
        mode=mode,
        state_size=cell.r.shape[1],
        reverse=reverse,
        use_sequence_length=bool(lengths),
        saves=autograd.is_recording(),
    )
    return [results[0].as_np_ndarray(), *(each.as_np_ndarray()[0] for each in results[1 : 1 + len(states)])]


def _stepped(step: Function, cell: Cell, x: Array, states: list[Array], lengths: Ints, reverse: bool) -> list[Array]:
    incoming, outputs, order = x @ cell.w.T + cell.w_bias, [], -1 if reverse else 1
    for time in range(len(x))[::order]:
        running = np.array(lengths)[:, None] > time if lengths else True
        after = step(cell, incoming[time], *states)
        outputs.append(np.where(running, after[0], 0))
        states = [np.where(running, new, old) for new, old in zip(after, states, strict=True)]
    return [np.stack(outputs[::order]), *states]


def _layer(
    step: Function,
    modes: Mapping[tuple[str, ...], str],
    x: Array,
    weights: tuple[Any, Any, Any],
    lengths: Ints,
    states: list[Array],
    activations: tuple[str, ...],
    clip: float | None,
    direction: Direction,
    hidden_size: int | None,
    layout: int,
) -> list[Array]:
    """Run a layer. `modes` names the scan that does what `step` would, for each set of activations that has one."""
    if layout:
        x, *states = (None if each is None else each.swapaxes(0, 1) for each in (x, *states))
    (w, r, biases), (steps, batch, _), count = weights, x.shape, 2 if direction == "bidirectional" else 1
    rows, size = r[0].shape
    if len(w) != count or len(r) != count or hidden_size not in (None, size):
        raise ValueError(f"R has shape {(len(r), rows, size)}, for direction {direction} and hidden_size {hidden_size}")
    if lengths is not None and (len(lengths) != batch or not all(0 <= each <= steps for each in lengths)):
        raise ValueError(f"sequence_lens is {lengths}, expected {batch} lengths of at most {steps}")
    lengths = lengths if lengths and min(lengths) < steps else None
    if lengths:  # A NaN in the padding would reach the gradient of the weights.
        x = np.where(np.arange(steps)[:, None, None] < np.array(lengths)[:, None], x, 0)
    results, needed = [], len(activations) // count
    for index in range(count):
        bias = np.zeros(2 * rows, x.dtype) if biases is None else biases[index]
        names = tuple(name.lower() for name in activations[index * needed : (index + 1) * needed])
        cell = Cell(w[index], r[index], bias[:rows], bias[rows:], names, clip, index)
        first = [np.zeros((batch, size), x.dtype) if each is None else each[index] for each in states]
        mode = modes.get(names) if clip is None else None
        run = functools.partial(_scanned, mode) if mode else functools.partial(_stepped, step)
        results.append(run(cell, x, first, lengths, index == 1 or direction == "reverse"))
    outputs, *last = zip(*results, strict=True)
    if lengths and not min(lengths):  # As in ONNX Runtime, a sequence with no steps ends in zeros.
        last = [tuple(np.where(np.array(lengths)[:, None] > 0, state, 0) for state in each) for each in last]
    y = np.stack(outputs, 1)
    return [y.transpose(2, 0, 1, 3) if layout else y, *(np.stack(each, layout) for each in last)]


def _declines(attributes: Mapping[str, Any]) -> str | None:
    others = [name for name in attributes.get("activations", ()) if name.lower() not in _ACTIVATIONS]
    return f"activation {others[0]!r}" if others else None


def _activations(given: tuple[str, ...], usual: tuple[str, ...], direction: Direction) -> tuple[str, ...]:
    usual *= 2 if direction == "bidirectional" else 1
    if 0 < len(given) < len(usual):
        raise ValueError(f"activations is {given}, expected {len(usual)} names")
    return given[: len(usual)] or usual


@row("RNN", since=7, outputs=2, declines=_declines)
def _rnn(
    x: Array,
    w: Weights,
    r: Weights,
    b: Weights = None,
    lengths: Ints = None,
    state: Array = None,
    *,
    activations: tuple[str, ...] = (),
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    layout: Literal[0, 1] = 0,
) -> list[Array]:
    def step(cell: Cell, incoming: Array, state: Array) -> list[Array]:
        return [cell.activate(0, incoming + cell.recur(state))]

    modes: dict[tuple[str, ...], str] = {("tanh",): "rnn_tanh", ("relu",): "rnn_relu"}
    names = _activations(activations, ("tanh",), direction)
    return _layer(step, modes, x, (w, r, b), lengths, [state], names, clip, direction, hidden_size, layout)


@row("GRU", since=7, outputs=2, declines=_declines)
def _gru(
    x: Array,
    w: GruWeights,
    r: GruWeights,
    b: GruBiases = None,
    lengths: Ints = None,
    state: Array = None,
    *,
    activations: tuple[str, ...] = (),
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    layout: Literal[0, 1] = 0,
    linear_before_reset: int = 0,
) -> list[Array]:
    def step(cell: Cell, incoming: Array, state: Array) -> list[Array]:
        recurrent, last = cell.recur(state), 2 * state.shape[1]
        reset, update = np.split(cell.activate(0, incoming[:, :last] + recurrent[:, :last]), 2, 1)
        term = reset * recurrent[:, last:] if linear_before_reset else cell.recur(reset * state)[:, last:]
        return [(1 - update) * cell.activate(1, incoming[:, last:] + term) + update * state]

    usual: tuple[str, ...] = "sigmoid", "tanh"
    modes, names = {usual: "gru"} if linear_before_reset else {}, _activations(activations, usual, direction)
    return _layer(step, modes, x, (w, r, b), lengths, [state], names, clip, direction, hidden_size, layout)


@row("LSTM", since=7, outputs=3, declines=_declines)
def _lstm(
    x: Array,
    w: LstmWeights,
    r: LstmWeights,
    b: LstmBiases = None,
    lengths: Ints = None,
    state: Array = None,
    memory: Array = None,
    peepholes: Array = None,
    *,
    activations: tuple[str, ...] = (),
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
    layout: Literal[0, 1] = 0,
) -> list[Array]:
    def step(cell: Cell, incoming: Array, state: Array, memory: Array) -> list[Array]:
        def gate(sums: Array, peephole: int, memory: Array) -> Array:
            if peepholes is not None:
                sums = sums + peepholes[cell.direction].reshape(3, -1)[peephole] * memory
            return cell.activate(0, sums)

        admit, forget, candidate, emit = np.split(incoming + cell.recur(state), 4, 1)
        admit = gate(admit, 0, memory)
        memory = (1 - admit if input_forget else gate(forget, 2, memory)) * memory + admit * cell.activate(1, candidate)
        return [gate(emit, 1, memory) * _ACTIVATIONS[cell.activations[2]](memory), memory]

    usual: tuple[str, ...] = "sigmoid", "tanh", "tanh"
    modes = {usual: "lstm"} if peepholes is None and not input_forget else {}
    names = _activations(activations, usual, direction)
    return _layer(step, modes, x, (w, r, b), lengths, [state, memory], names, clip, direction, hidden_size, layout)
