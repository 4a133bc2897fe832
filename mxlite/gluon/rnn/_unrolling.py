"""Running cells over a sequence, which is one array or symbol, or a list with one for each step."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from mxlite import nd, symbol
from mxlite._runtime.dialect import built_in
from mxlite.errors import FailedCheckError, UnsupportedError
from mxlite.gluon.rnn import _steps as steps
from mxlite.gluon.rnn._steps import Step


def is_merged(sequence: Any) -> bool:
    return isinstance(sequence, nd.NDArray | symbol.Symbol)


def state_info(cell: Any, batch_size: int = 0) -> list[dict[str, Any]]:
    """Ask a cell, which may be a user's, about its states. Gluon's cells have a method, and the others a property."""
    return list(info(batch_size) if callable(info := cell.state_info) else info)


class Timeline:
    """The length and layout of a sequence, and with `valid_length` the length of each sample in it."""

    def __init__(self, length: int, inputs: Any, layout: str, valid_length: Any = None) -> None:
        if length < 1 or not (is_merged(inputs) or len(inputs)):
            raise FailedCheckError("the sequence is empty or its length is not positive, expected at least one step")
        if not {"N", "T"} <= set(layout):
            raise FailedCheckError(f"layout is {layout!r}, expected one with N and T, such as 'NTC' or 'TNC'")
        self.first = first = inputs if is_merged(inputs) else inputs[0]
        self.F: Any = nd if isinstance(first, nd.NDArray) else symbol
        self.length, self.axis, self.valid_length = length, layout.find("T"), valid_length
        found = len(inputs) if first is not inputs else inputs.shape[self.axis] if self.F is nd else length
        if found != length:
            raise FailedCheckError(f"the sequence has {found} steps in layout {layout}, but length is {length}")
        # A symbol's batch size is inferred.
        self.batch_size = first.shape[layout.find("N") if first is inputs else 0] if self.F is nd else 0

    def shaped(self, sequence: Any, merged: bool | None) -> Any:
        """Return a sequence merged or as a list, or for None as it is."""
        if merged is None or bool(merged) == is_merged(sequence):
            return sequence
        if merged:
            return self.F.concat(*(self.F.expand_dims(step, self.axis) for step in sequence), dim=self.axis)
        parts = self.F.split(sequence, num_outputs=self.length, axis=self.axis, squeeze_axis=True)
        return [parts] if isinstance(parts, nd.NDArray) else list(parts)

    def masked(self, sequence: Any) -> Any:
        """Return a sequence with zeros after each sample's end."""
        if self.valid_length is None:
            return sequence
        return self.F.SequenceMask(self.shaped(sequence, True), self.valid_length, True, axis=self.axis)

    def reversed(self, sequence: Any) -> list[Any]:
        """Return the steps with each sample's own reversed."""
        parts = self.shaped(sequence, False)
        if self.valid_length is None:
            return list(reversed(parts))
        whole = self.F.SequenceReverse(self.F.stack(*parts), self.valid_length, True)
        return list(Timeline(self.length, whole, "TN").shaped(whole, False))

    def last(self, history: Sequence[Sequence[Any]]) -> list[Any]:
        """Return the states at each sample's end, from those after each step."""
        if self.valid_length is None:
            return list(history[-1])
        return [
            self.F.SequenceLast(self.F.stack(*over), self.valid_length, True) for over in zip(*history, strict=True)
        ]


class Unrolling:
    """A cell. A subclass is called with an input and a list of states, and returns the output and the next states."""

    __call__: Any
    reset: Any

    def _state_info(self, batch_size: int) -> list[dict[str, Any]]:
        raise NotImplementedError(f"{type(self).__name__} must define state_info")

    def _first_states(self, timeline: Timeline) -> list[Any]:
        raise NotImplementedError

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> Step:
        """Run `length` steps, from zeros or `begin_state`. Return the outputs, merged or listed, and the last states.

        With `valid_length`, a sample's outputs after its end are zeros, and its states are those at its end.
        """
        self.reset()
        timeline = Timeline(length, inputs, layout, valid_length)
        states = self._first_states(timeline) if begin_state is None else begin_state
        outputs, states = self._unroll(timeline, inputs, states, layout, merge_outputs)
        return timeline.shaped(outputs, merge_outputs), states

    def _unroll(self, timeline: Timeline, inputs: Any, states: Any, layout: str, merges: bool | None) -> Step:
        outputs, history = [], []
        for data in timeline.shaped(inputs, False):
            output, states = self(data, states)
            outputs.append(output)
            history.append(states)
        return timeline.masked(outputs), timeline.last(history)


def delegate(cell: Any, timeline: Timeline, inputs: Any, states: Any, layout: str, merges: bool | None) -> Step:
    # A user's own `unroll` need not take lengths.
    lengths = {} if timeline.valid_length is None else {"valid_length": timeline.valid_length}
    result: Step = cell.unroll(timeline.length, inputs, states, layout, merges, **lengths)
    return result


def _flattened(states: Any) -> list[Any]:
    return [state for part in states for state in _flattened(part)] if isinstance(states, list | tuple) else [states]


class Grouping(Unrolling):
    """A cell of several `_cells`, whose states it lists one after the other."""

    _cells: Any

    def _state_info(self, batch_size: int) -> list[dict[str, Any]]:
        return [info for cell in self._cells for info in state_info(cell, batch_size)]

    def begin_state(self, *args: Any, **kwargs: Any) -> list[Any]:
        """Return the first states of all the cells."""
        return [state for cell in self._cells for state in cell.begin_state(*args, **kwargs)]

    def _shares(self, states: Sequence[Any]) -> Iterator[tuple[Any, list[Any]]]:
        states = _flattened(states)
        counts, remaining = [len(state_info(cell)) for cell in self._cells], iter(states)
        if len(states) != sum(counts):
            raise FailedCheckError(f"there are {len(states)} states, but the cells have {sum(counts)}")
        for cell, count in zip(self._cells, counts, strict=True):
            yield cell, list(itertools.islice(remaining, count))


class Stacking(Grouping):
    def _step(self, inputs: Any, states: Sequence[Any]) -> Step:
        next_states = []
        for cell, own in self._shares(states):
            inputs, after = cell(inputs, own)
            next_states += after
        return inputs, next_states

    def _unroll(self, timeline: Timeline, inputs: Any, states: Any, layout: str, merges: bool | None) -> Step:
        last_states = []
        for cell, own in self._shares(states):
            inputs, after = delegate(cell, timeline, inputs, own, layout, merges if cell is self._cells[-1] else None)
            last_states += after
        return inputs, last_states


class Bidirectional(Grouping):
    _output_prefix: str

    @built_in
    def __call__(self, inputs: Any, states: Any) -> Step:
        raise UnsupportedError("a BidirectionalCell needs the whole sequence; call its unroll")

    def _unroll(self, timeline: Timeline, inputs: Any, states: Any, layout: str, merges: bool | None) -> Step:
        (left, left_states), (right, right_states) = self._shares(states)
        parts, join = timeline.shaped(inputs, False), timeline.F.concat
        forwards, left_states = delegate(left, timeline, parts, left_states, layout, merges)
        backwards, right_states = delegate(right, timeline, timeline.reversed(parts), right_states, layout, False)
        backwards = timeline.shaped(timeline.reversed(backwards), is_merged(forwards))
        last = [*left_states, *right_states]
        if is_merged(forwards):
            return join(forwards, backwards, dim=2, name=f"{self._output_prefix}out"), last
        pairs = enumerate(zip(forwards, backwards, strict=True))
        return [join(*pair, dim=1, name=f"{self._output_prefix}t{t}") for t, pair in pairs], last


class Dropping(Unrolling):
    _rate: float
    _axes: Sequence[int] = ()

    def _state_info(self, batch_size: int) -> list[dict[str, Any]]:
        return []

    def _drop(self, F: Any, inputs: Any) -> Any:
        return F.Dropout(inputs, p=self._rate, axes=self._axes) if self._rate > 0 else inputs

    def _unroll(self, timeline: Timeline, inputs: Any, states: Any, layout: str, merges: bool | None) -> Step:
        inputs = timeline.shaped(inputs, merges)
        if is_merged(inputs):
            return self._drop(timeline.F, inputs), []
        return super()._unroll(timeline, inputs, states, layout, merges)


class Modifying(Unrolling):
    """A cell that changes what `base_cell` does, and has its parameters and states."""

    base_cell: Any

    @property
    def params(self) -> Any:
        return self.base_cell.params

    def _state_info(self, batch_size: int) -> list[dict[str, Any]]:
        return state_info(self.base_cell, batch_size)

    def begin_state(self, *args: Any, **kwargs: Any) -> list[Any]:
        """Return the first states of the cell within."""
        return list(self.base_cell.begin_state(*args, **kwargs))


class Zoning(Modifying):
    zoneout_outputs: float
    zoneout_states: float
    _previous_output: Any = None

    def _step(self, F: Any, inputs: Any, states: Sequence[Any]) -> Step:
        output, next_states = self.base_cell(inputs, states)
        self._previous_output = output = steps.zoneout(F, output, self._previous_output, self.zoneout_outputs)
        pairs = zip(next_states, states, strict=True)
        return output, [steps.zoneout(F, new, old, self.zoneout_states) for new, old in pairs]


def _plus_residual(F: Any, output: Any, inputs: Any) -> Any:
    return F.elemwise_add(output, inputs, name=f"{output.name}_plus_residual" if F is symbol else None)


class Residual(Modifying):
    def _step(self, F: Any, inputs: Any, states: Sequence[Any]) -> Step:
        output, next_states = self.base_cell(inputs, states)
        return _plus_residual(F, output, inputs), next_states

    def _unroll(self, timeline: Timeline, inputs: Any, states: Any, layout: str, merges: bool | None) -> Step:
        outputs, states = delegate(self.base_cell, timeline, inputs, states, layout, merges)
        inputs, add = timeline.shaped(timeline.masked(inputs), is_merged(outputs)), partial(_plus_residual, timeline.F)
        return add(outputs, inputs) if is_merged(outputs) else list(map(add, outputs, inputs)), states
