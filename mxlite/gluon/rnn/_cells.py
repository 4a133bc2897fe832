"""Blocks that compute one step of a recurrent network."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

from mxlite import nd
from mxlite._runtime.dialect import built_in, handed_out
from mxlite.gluon._block import Block
from mxlite.gluon._hybrid import HybridBlock
from mxlite.gluon.rnn import _steps as steps
from mxlite.gluon.rnn import _unrolling as unrolling
from mxlite.gluon.rnn._steps import Step


def make_states(
    names: Iterable[str], infos: list[dict[str, Any]], func: Callable[..., Any], options: dict[str, Any]
) -> list[Any]:
    described = ({key: value for key, value in (info or {}).items() if key != "__layout__"} for info in infos)
    return [handed_out(func(name=name, **(info | options))) for name, info in zip(names, described, strict=True)]


class RecurrentCell(unrolling.Unrolling, Block):
    """Called with an input and a list of states, it returns the output and the next states."""

    def __init__(self, prefix: str | None = None, params: Any = None) -> None:
        super().__init__(prefix=prefix, params=params)
        self.reset()

    def reset(self) -> None:
        """Forget the last sequence."""
        self._counter, self._state_count = -1, 0
        for child in self._children.values():
            if isinstance(child, RecurrentCell):
                child.reset()

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        """Describe the shape and layout of each state."""
        return self._state_info(batch_size)

    def begin_state(self, batch_size: int = 0, func: Callable[..., Any] = nd.zeros, **kwargs: Any) -> list[Any]:
        """Return the first states, which `func` makes from a name, a shape and `kwargs`."""
        infos, start = self.state_info(batch_size), self._state_count
        self._state_count += len(infos)  # States that are variables need names of their own.
        names = (f"{self.prefix}begin_state_{number}" for number in range(start, self._state_count))
        return make_states(names, infos, func, kwargs)

    def _first_states(self, timeline: unrolling.Timeline) -> list[Any]:
        like = {"dtype": timeline.first.dtype, "ctx": timeline.first.context} if timeline.F is nd else {}
        return self.begin_state(batch_size=timeline.batch_size, func=timeline.F.zeros, **like)

    def _get_activation(self, F: Any, inputs: Any, activation: Any, **kwargs: Any) -> Any:
        return steps.activate(F, inputs, activation, **kwargs)

    @built_in
    def forward(self, *args: Any) -> Any:
        self._counter += 1
        return super().forward(*args)


class HybridRecurrentCell(RecurrentCell, HybridBlock):
    """A cell that defines `hybrid_forward`."""

    def _remembers(self) -> bool:
        """Return whether a step depends on earlier ones other than through the states."""
        return any(isinstance(child, HybridRecurrentCell) and child._remembers() for child in self._children.values())

    def hybridize(self, active: bool = True, *args: Any, **kwargs: Any) -> None:
        super().hybridize(active, *args, **kwargs)
        # A trace of one step would replay each step as the first. The cells within still have traces of their own.
        self._active = active and not self._remembers()


class GatedCell(HybridRecurrentCell):
    """A cell of one `_kind`, whose gates start from linear functions of the input and of the first state."""

    _kind: ClassVar[str]
    _activation: Any = "tanh"
    _recurrent_activation: Any = "sigmoid"
    _gate_axis = 1

    def _declare(self, hidden_size: int, **parameters: tuple[tuple[int, ...], Any]) -> None:
        """Make the parameters, from the shape and the initializer of each."""
        self._hidden_size = hidden_size
        for name, (shape, init) in parameters.items():
            setattr(self, name, self.params.get(name, shape=shape, init=init, allow_deferred_init=True))

    def _rows(self, hidden_size: int) -> int:
        return len(steps.GATE_NAMES[self._kind]) * hidden_size

    def _alias(self) -> str:
        return self._kind

    def _states_of(self, shape: tuple[int, ...], layout: str) -> list[dict[str, Any]]:
        return [{"shape": shape, "__layout__": layout} for _ in range(2 if self._kind == "lstm" else 1)]

    def _sums(self, F: Any, name: str, weights: Mapping[str, Any], inputs: Any, hidden: Any) -> list[Any]:
        return steps.linear(F, name, weights, self._rows(self._hidden_size), inputs, hidden)

    def _step(self, F: Any, name: str, weights: Mapping[str, Any], sums: list[Any], states: Any) -> Step:
        if self._kind == "lstm":
            return steps.lstm(F, name, sums, states, self._activation, self._recurrent_activation, self._gate_axis)
        if self._kind == "gru":
            return steps.gru(F, name, sums, states, self._activation, self._gate_axis)
        return steps.plain(F, name, sums, self._activation)

    @built_in
    def hybrid_forward(self, F: Any, inputs: Any, states: Any, *listed: Any, **named: Any) -> Step:
        # Gluon passes parameters by name, and a user's subclass may pass them on in order.
        name, weights = f"t{self._counter}_", dict(zip(self._reg_params, listed, strict=False)) | named
        return self._step(F, name, weights, self._sums(F, name, weights, inputs, states[0]), states)


class _DenseCell(GatedCell):
    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self._input_size, rows = input_size, self._rows(hidden_size)
        self._declare(
            hidden_size,
            i2h_weight=((rows, input_size), i2h_weight_initializer),
            h2h_weight=((rows, hidden_size), h2h_weight_initializer),
            i2h_bias=((rows,), i2h_bias_initializer),
            h2h_bias=((rows,), h2h_bias_initializer),
        )

    def _state_info(self, batch_size: int) -> list[dict[str, Any]]:
        return self._states_of((batch_size, self._hidden_size), "NC")

    def __repr__(self) -> str:
        rows, features = self._reg_params["i2h_weight"].shape
        activation = f", {self._activation}" if self._kind == "rnn" else ""
        return f"{type(self).__name__}({features or None} -> {rows}{activation})"


class RNNCell(_DenseCell):
    """An Elman cell: `activation` of the sum of a linear function of the input and one of the state."""

    _kind = "rnn"

    def __init__(self, hidden_size: int, activation: Any = "tanh", *args: Any, **kwargs: Any) -> None:
        super().__init__(hidden_size, *args, **kwargs)
        self._activation = activation


class LSTMCell(_DenseCell):
    """A long short-term memory, whose states are its output and its cell."""

    _kind = "lstm"

    def __init__(
        self, *args: Any, activation: Any = "tanh", recurrent_activation: Any = "sigmoid", **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self._activation, self._recurrent_activation = activation, recurrent_activation


class GRUCell(_DenseCell):
    """A gated recurrent unit, whose reset gate applies after the product with the state."""

    _kind = "gru"


class _Stack(unrolling.Stacking, RecurrentCell):
    @property
    def _cells(self) -> list[Any]:
        return list(self._children.values())

    def add(self, cell: RecurrentCell) -> None:
        """Put `cell` on top."""
        self.register_child(cell)

    def __getitem__(self, i: int) -> Any:
        return self._cells[i]

    def __len__(self) -> int:
        return len(self._children)


class SequentialRNNCell(_Stack):
    """Cells of which each takes the output of the one before."""

    @built_in
    def forward(self, *args: Any) -> Any:
        return self._step(*args)


class HybridSequentialRNNCell(_Stack, HybridRecurrentCell):
    """A `SequentialRNNCell` of hybrid cells."""

    @built_in
    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Step:
        return self._step(inputs, states)


class BidirectionalCell(unrolling.Bidirectional, HybridRecurrentCell):
    """Joins the outputs of `l_cell`, which runs forwards, and `r_cell`, which runs backwards. It can only unroll."""

    def __init__(self, l_cell: RecurrentCell, r_cell: RecurrentCell, output_prefix: str = "bi_") -> None:
        super().__init__(prefix="")
        self.l_cell, self.r_cell, self._output_prefix = l_cell, r_cell, output_prefix

    @property
    def _cells(self) -> list[Any]:
        return [self.l_cell, self.r_cell]


class DropoutCell(unrolling.Dropping, HybridRecurrentCell):
    """Dropout as a cell without states."""

    def __init__(self, rate: float, axes: tuple[int, ...] = (), prefix: str | None = None, params: Any = None) -> None:
        super().__init__(prefix, params)
        self._rate, self._axes = rate, axes

    def _alias(self) -> str:
        return "dropout"

    @built_in
    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Step:
        return self._drop(F, inputs), states


class ModifierCell(unrolling.Modifying, HybridRecurrentCell):
    """The base of cells that change what `base_cell` does."""

    def __init__(self, base_cell: RecurrentCell) -> None:
        super().__init__(prefix=base_cell.prefix + self._alias())
        self.base_cell = base_cell


class ZoneoutCell(unrolling.Zoning, ModifierCell):
    """In training, keeps elements of the last output and of the last states at the given rates."""

    def __init__(self, base_cell: RecurrentCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0) -> None:
        super().__init__(base_cell)
        self.zoneout_outputs, self.zoneout_states = zoneout_outputs, zoneout_states

    def _alias(self) -> str:
        return "zoneout"

    def _remembers(self) -> bool:
        return bool(self.zoneout_outputs) or super()._remembers()

    def reset(self) -> None:
        super().reset()
        self._previous_output = None

    @built_in
    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Step:
        return self._step(F, inputs, states)


class ResidualCell(unrolling.Residual, ModifierCell):
    """Adds the input to the output of `base_cell`."""

    @built_in
    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Step:
        return self._step(F, inputs, states)
