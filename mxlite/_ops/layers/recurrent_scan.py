"""One recurrent cell run over a whole sequence, and its gradient. RNN is a stack of these scans."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, cast

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.arithmetic import Array, sigmoid, widened
from mxlite._ops.checks import check_at_least, check_floating, check_numeric, check_rank, check_same_dtype, check_shape
from mxlite._ops.movement.sequence import whole_lengths
from mxlite._runtime import Operator, Shape, Spec, calls, operator
from mxlite.errors import InvalidTypeError

Mode: TypeAlias = Literal["rnn_relu", "rnn_tanh", "lstm", "gru"]

GATES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}
WEIGHTS = ("i2h_weight", "h2h_weight", "i2h_bias", "h2h_bias")

# What a scan keeps for its gradient. `gates` has each step's activated gates. The other two have a row for each
# boundary between steps, in the order of time; a GRU keeps its candidate's recurrent term in `cells`.
_HISTORY = ("gates", "states", "cells")


class Scanning(Operator):
    """What a scan and its gradient share. Both take their many inputs by name."""

    mode: Mode
    state_size: int
    projection_size: int | None = None
    reverse: bool = False
    clip_min: float | None = None
    clip_max: float | None = None
    clip_nan: bool = False
    use_sequence_length: bool = False

    def _named(self, inputs: Sequence[Any]) -> dict[str, Any]:
        return {name: each for name, each in zip(self.input_names(), inputs, strict=True) if each is not None}

    def shapes(self, data: Spec) -> dict[str, Shape]:
        """Return the shape of each array that these attributes call for. That of a gradient is its array's."""
        steps, batch, features = data.shape
        size, width = self.state_size, self.projection_size or self.state_size
        rows = GATES[self.mode] * size
        return {
            "data": data.shape,
            "i2h_weight": (rows, features),
            "h2h_weight": (rows, width),
            "i2h_bias": (rows,),
            "h2h_bias": (rows,),
            "state": (1, batch, width),
            **({"state_cell": (1, batch, size)} if self.mode == "lstm" else {}),
            **({"h2r_weight": (width, size)} if self.projection_size else {}),
            **({"sequence_length": (batch,)} if self.use_sequence_length else {}),
            "output": (steps, batch, width),
            "gates": (steps, batch, rows),
            "states": (steps + 1, batch, width),
            "cells": (steps + 1, batch, size),
        }

    def _infer(self, inputs: Sequence[Spec | None], outputs: Sequence[str]) -> list[Spec]:
        """Validate the inputs, and describe those of `outputs` that these attributes call for."""
        arrays = self._named(inputs)
        data = arrays["data"]
        check_floating(data)
        check_rank(data, 3, 3)
        check_at_least(1, state_size=self.state_size)
        if self.projection_size is not None:
            check_at_least(1, projection_size=self.projection_size)
        if "sequence_length" in arrays:
            check_numeric(arrays["sequence_length"], "sequence_length")
        check_same_dtype({name: array for name, array in arrays.items() if name != "sequence_length"})
        shapes = self.shapes(data)
        reason = f"{self.mode} has state_size {self.state_size} and projection_size {self.projection_size}"
        for name in self.input_names():
            shape = shapes.get(name.removesuffix("_grad"))
            if (shape is None) == (name in arrays):
                raise InvalidTypeError(f"{name} is {'missing' if shape else 'given but would be unused'}: {reason}")
            if shape:
                check_shape(name, arrays[name], shape, f"{reason}, and data is {data.shape}")
        return [Spec(shapes[name], data.dtype) for name in outputs if name in shapes]

    def _steps(self, data: Array, lengths: Array | None) -> list[tuple[int, int, int, Array]]:
        """List each step in its turn, with the boundaries before and after it, and the sequences that it is in."""
        count, batch, _ = data.shape
        ends = np.full(batch, count) if lengths is None else whole_lengths("sequence_length", lengths, 0, count)
        order = reversed(range(count)) if self.reverse else range(count)
        return [(step, step + self.reverse, step + 1 - self.reverse, (step < ends)[:, None]) for step in order]

    def _ends(self) -> tuple[int, int]:
        """Return the boundaries at which the scan begins and ends."""
        return (-1, 0) if self.reverse else (0, -1)


def _rows(sequence: Array) -> Array:
    steps, batch, features = sequence.shape
    return sequence.reshape(steps * batch, features)


@operator("_rnn_scan", inputs=["data", *WEIGHTS, "state", "state_cell?", "h2r_weight?", "sequence_length?"])
class Scan(Scanning):
    """Run one direction of one layer of an RNN. Return its output, its last states, and its history if it `saves`."""

    saves: bool = False

    def infer(self, *inputs: Spec | None) -> list[Spec]:
        return self._infer(inputs, ["output", "state", "state_cell", *_HISTORY * self.saves])

    def reference(self, *inputs: Array | None) -> list[Array]:
        arrays = {name: widened(array) for name, array in self._named(inputs).items()}
        data = arrays["data"]
        shapes, (first, last) = self.shapes(data), self._ends()
        output, states, cells = (np.zeros(shapes[name], data.dtype) for name in ("output", "states", "cells"))
        states[first], cells[first] = arrays["state"], arrays.get("state_cell", 0)
        gates = (_rows(data) @ arrays["i2h_weight"].T + arrays["i2h_bias"]).reshape(shapes["gates"])
        for step, before, after, is_running in self._steps(data, arrays.get("sequence_length")):
            recurrent = states[before] @ arrays["h2h_weight"].T + arrays["h2h_bias"]
            active, state, cell = self._step(gates[step], recurrent, states[before], cells[before])
            if self.projection_size:
                state = state @ arrays["h2r_weight"].T
            gates[step] = np.where(is_running, np.concatenate(active, axis=1), 0)
            output[step] = np.where(is_running, state, 0)
            states[after] = np.where(is_running, state, states[before])
            cells[after] = np.where(is_running, cell, cells[before])
        results = [output, states[None, last], *[cells[None, last]] * (self.mode == "lstm")]
        return [*results, gates, states, cells] if self.saves else results

    def _step(self, incoming: Array, recurrent: Array, state: Array, cell: Array) -> tuple[list[Array], Array, Array]:
        """Return the activated gates, and the next rows of `states` and `cells`."""
        sums = np.split(incoming + recurrent, GATES[self.mode], axis=1)
        if self.mode == "gru":
            reset, update, term = sigmoid(sums[0]), sigmoid(sums[1]), recurrent[:, 2 * self.state_size :]
            candidate = np.tanh(incoming[:, 2 * self.state_size :] + reset * term)
            return [reset, update, candidate], (1 - update) * candidate + update * state, term
        if self.mode != "lstm":
            state = np.tanh(sums[0]) if self.mode == "rnn_tanh" else np.maximum(sums[0], 0)
            return [state], state, cell
        admit, forget, candidate, emit = sigmoid(sums[0]), sigmoid(sums[1]), np.tanh(sums[2]), sigmoid(sums[3])
        cell = forget * cell + admit * candidate
        if self.clip_min is not None and self.clip_max is not None:
            cell = np.minimum((np.fmax if self.clip_nan else np.maximum)(cell, self.clip_min), self.clip_max)
        return [admit, forget, candidate, emit], emit * np.tanh(cell), cell

    def gradient(
        self,
        grads: Sequence[NDArray | None],
        outs: Sequence[NDArray],
        data: NDArray,
        i2h_weight: NDArray,
        h2h_weight: NDArray,
        i2h_bias: NDArray,
        h2h_bias: NDArray,
        h2r_weight: NDArray | None,
        sequence_length: NDArray | None,
    ) -> list[NDArray]:
        if not self.saves:
            raise InvalidTypeError("saves is False, so the scan kept nothing for its gradient")
        results, history = outs[: -len(_HISTORY)], outs[-len(_HISTORY) :]
        heads = [calls.zeros_like(out) if grad is None else grad for out, grad in zip(results, grads, strict=False)]
        attributes = {name: getattr(self, name) for name in Scanning.attributes()}
        arrays = data, i2h_weight, h2h_weight, i2h_bias, h2h_bias, *history, *heads
        found = calls._backward_rnn_scan(*arrays, h2r_weight=h2r_weight, sequence_length=sequence_length, **attributes)
        return cast(list[NDArray], found)


@operator(
    "_backward_rnn_scan",
    inputs=["data", *WEIGHTS, *_HISTORY, "output_grad", "state_grad", "state_cell_grad?", *Scan.inputs[-2:]],
)
class ScanBackward(Scanning):
    """Return the gradients of a scan's inputs, from its history and the gradients of its results."""

    def infer(self, *inputs: Spec | None) -> list[Spec]:
        return self._infer(inputs, Scan.input_names()[:-1])

    def reference(self, *inputs: Array | None) -> list[Array]:
        arrays = {name: widened(array) for name, array in self._named(inputs).items()}
        data, gates, states, cells = (arrays[name] for name in ("data", *_HISTORY))
        state_grad, cell_grad = arrays["state_grad"][0], arrays.get("state_cell_grad", np.zeros_like(cells[:1]))[0]
        incoming, recurrent = np.zeros_like(gates), np.zeros_like(gates)
        projection = arrays.get("h2r_weight")
        projection_grad = None if projection is None else np.zeros_like(projection)
        for step, before, after, is_running in reversed(self._steps(data, arrays.get("sequence_length"))):
            active = np.split(gates[step], GATES[self.mode], axis=1)
            grad = np.where(is_running, state_grad + arrays["output_grad"][step], 0)
            if projection is not None:
                projection_grad += grad.T @ (active[3] * np.tanh(cells[after]))
                grad = grad @ projection
            carried = 0
            if self.mode == "lstm":
                sums, earlier = self._lstm_step(grad, cell_grad, active, cells[before], cells[after])
                cell_grad = np.where(is_running, earlier, cell_grad)
            elif self.mode == "gru":
                sums, carried = self._gru_step(grad, active, states[before], cells[after]), grad * active[1]
            else:
                (state,) = active  # Where a relu's is not positive, it is zero or NaN.
                sums = [grad * (1 - state**2) if self.mode == "rnn_tanh" else np.where(state > 0, grad, state)]
            incoming[step] = recurrent[step] = np.where(is_running, np.concatenate(sums, axis=1), 0)
            if self.mode == "gru":
                recurrent[step, :, 2 * self.state_size :] *= active[0]
            state_grad = np.where(is_running, recurrent[step] @ arrays["h2h_weight"] + carried, state_grad)
        incoming, recurrent, previous = map(_rows, (incoming, recurrent, states[1:] if self.reverse else states[:-1]))
        return [
            (incoming @ arrays["i2h_weight"]).reshape(data.shape),
            incoming.T @ _rows(data),
            recurrent.T @ previous,
            incoming.sum(0, np.float64),
            recurrent.sum(0, np.float64),
            state_grad[None],
            *[cell_grad[None]] * (self.mode == "lstm"),
            *[projection_grad] * (projection is not None),
        ]

    def _lstm_step(
        self, grad: Array, cell_grad: Array, active: list[Array], before: Array, after: Array
    ) -> tuple[list[Array], Array]:
        """Return the gradients of the gates' sums, and that of the cell `before` the step."""
        admit, forget, candidate, emit = active
        squashed = np.tanh(after)
        cell_grad = cell_grad + grad * emit * (1 - squashed**2)
        if self.clip_min is not None and self.clip_max is not None:
            cell_grad = np.where((after <= self.clip_min) | (after >= self.clip_max), 0, cell_grad)
        sums = [
            cell_grad * candidate * admit * (1 - admit),
            cell_grad * before * forget * (1 - forget),
            cell_grad * admit * (1 - candidate**2),
            grad * squashed * emit * (1 - emit),
        ]
        return sums, cell_grad * forget

    def _gru_step(self, grad: Array, active: list[Array], state: Array, term: Array) -> list[Array]:
        """Return the gradients of the gates' sums."""
        reset, update, candidate = active
        inner = grad * (1 - update) * (1 - candidate**2)
        return [inner * term * reset * (1 - reset), grad * (state - candidate) * update * (1 - update), inner]
