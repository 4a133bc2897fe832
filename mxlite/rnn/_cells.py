"""Cells that add one step of a recurrent network to a graph."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

from mxlite import initializer, nd, symbol
from mxlite._ops.layers.recurrent import RNN
from mxlite.errors import InvalidValueError, UnsupportedError
from mxlite.gluon.rnn import _steps as steps
from mxlite.gluon.rnn import _unrolling as unrolling
from mxlite.gluon.rnn._steps import Step
from mxlite.nd import NDArray
from mxlite.symbol import Symbol

_WEIGHTS = ("i2h_weight", "i2h_bias", "h2h_weight", "h2h_bias")


class RNNParams:
    """The variables of a cell by name. Cells that are given the same one share them."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._params: dict[str, Symbol] = {}

    def get(self, name: str, **kwargs: Any) -> Symbol:
        if (full_name := self._prefix + name) not in self._params:
            self._params[full_name] = symbol.var(full_name, **kwargs)
        return self._params[full_name]


class BaseRNNCell(unrolling.Unrolling):
    """Called with an input and a list of states, it returns the output and the next states."""

    _gate_names: Any = ()

    def __init__(self, prefix: str = "", params: RNNParams | None = None) -> None:
        self._prefix, self._params = prefix, params or RNNParams(prefix)
        self.reset()

    def reset(self) -> None:
        """Forget the last sequence."""
        self._counter, self._state_numbers = -1, itertools.count()
        for cell in self._inner_cells():
            cell.reset()

    def _inner_cells(self) -> list["BaseRNNCell"]:
        return []

    @property
    def params(self) -> Any:
        return self._params

    @property
    def state_info(self) -> list[dict[str, Any]]:
        """The shape and layout of each state, with 0 for the batch size."""
        return self._state_info(0)

    @property
    def state_shape(self) -> list[tuple[int, ...]]:
        return [info["shape"] for info in self.state_info]

    def begin_state(self, func: Callable[..., Symbol] = symbol.zeros, **kwargs: Any) -> list[Symbol]:
        """Return the first states, which `func` makes from a name, a shape and `kwargs`."""
        return [
            func(name=f"{self._prefix}begin_state_{next(self._state_numbers)}", **(kwargs | (info or {})))
            for info in self.state_info
        ]

    def _first_states(self, timeline: unrolling.Timeline) -> list[Any]:
        return self.begin_state()

    def _get_activation(self, inputs: Symbol, activation: Any, **kwargs: Any) -> Any:
        return steps.activate(symbol, inputs, activation, **kwargs)

    def _by_gate(self, prefix: str, weight: str) -> list[str]:
        source, kind = weight.split("_")
        return [f"{prefix}{source}{gate}_{kind}" for gate in self._gate_names]

    def unpack_weights(self, args: Mapping[str, NDArray]) -> dict[str, NDArray]:
        """Return `args` with the cell's weights split by gate, a form that fused and unfused cells share."""
        args = dict(args)
        for cell in self._inner_cells():
            args = cell.unpack_weights(args)
        for weight in _WEIGHTS if self._gate_names else ():
            args |= _split(args.pop(self._prefix + weight), self._by_gate(self._prefix, weight))
        return args

    def pack_weights(self, args: Mapping[str, NDArray]) -> dict[str, NDArray]:
        """Undo `unpack_weights`."""
        args = dict(args)
        for cell in self._inner_cells():
            args = cell.pack_weights(args)
        for weight in _WEIGHTS if self._gate_names else ():
            args[self._prefix + weight] = nd.concatenate(list(map(args.pop, self._by_gate(self._prefix, weight))))
        return args


def _split(stacked: NDArray, names: list[str]) -> dict[str, NDArray]:
    size = len(stacked) // len(names)
    return {name: stacked[index * size : (index + 1) * size].copy() for index, name in enumerate(names)}


class _GatedCell(BaseRNNCell):
    _kind: ClassVar[str]

    def __init__(self, num_hidden: int, prefix: str, params: RNNParams | None, **inits: Any) -> None:
        super().__init__(prefix, params)
        self._num_hidden, self._gate_names = num_hidden, steps.GATE_NAMES[self._kind]
        self._weights = {name: self.params.get(name, init=inits.get(name)) for name in _WEIGHTS}

    def _state_info(self, batch_size: int) -> list[dict[str, Any]]:
        return [{"shape": (0, self._num_hidden), "__layout__": "NC"} for _ in range(2 if self._kind == "lstm" else 1)]

    def _begin_step(self, inputs: Symbol, states: Any) -> tuple[str, list[Symbol]]:
        """Return the start of the step's names, and its sums."""
        self._counter += 1
        name = f"{self._prefix}t{self._counter}_"
        return name, self._sums(name, inputs, states[0])

    def _sums(self, name: str, inputs: Symbol, hidden: Symbol) -> list[Symbol]:
        return steps.linear(symbol, name, self._weights, len(self._gate_names) * self._num_hidden, inputs, hidden)


class RNNCell(_GatedCell):
    """An Elman cell."""

    _kind = "rnn"

    def __init__(self, num_hidden: int, activation: Any = "tanh", prefix: str = "rnn_", params: Any = None) -> None:
        super().__init__(num_hidden, prefix, params)
        self._activation = activation

    def __call__(self, inputs: Symbol, states: Any) -> Step:
        return steps.plain(symbol, *self._begin_step(inputs, states), self._activation)


class LSTMCell(_GatedCell):
    """A long short-term memory, whose forget gate's bias begins at `forget_bias`."""

    _kind = "lstm"

    def __init__(self, num_hidden: int, prefix: str = "lstm_", params: Any = None, forget_bias: float = 1.0) -> None:
        super().__init__(num_hidden, prefix, params, i2h_bias=initializer.LSTMBias(forget_bias))

    def __call__(self, inputs: Symbol, states: Any) -> Step:
        return steps.lstm(symbol, *self._begin_step(inputs, states), states)


class GRUCell(_GatedCell):
    """A gated recurrent unit."""

    _kind = "gru"

    def __init__(self, num_hidden: int, prefix: str = "gru_", params: Any = None) -> None:
        super().__init__(num_hidden, prefix, params)

    def __call__(self, inputs: Symbol, states: Any) -> Step:
        return steps.gru(symbol, *self._begin_step(inputs, states), states)


class FusedRNNCell(BaseRNNCell):
    """Layers that unroll as one RNN operator, with one flat vector of parameters."""

    def __init__(
        self,
        num_hidden: int,
        num_layers: int = 1,
        mode: str = "lstm",
        bidirectional: bool = False,
        dropout: float = 0.0,
        get_next_state: bool = False,
        forget_bias: float = 1.0,
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(f"{mode}_" if prefix is None else prefix, params)
        self._attributes: dict[str, Any] = {
            "state_size": num_hidden,
            "num_layers": num_layers,
            "bidirectional": bidirectional,
        }
        self._attributes |= {"p": dropout, "state_outputs": get_next_state, "mode": mode}
        RNN(**self._attributes)  # It checks them.
        self._gate_names = steps.GATE_NAMES[mode.partition("_")[0]]
        init = initializer.FusedRNN(None, num_hidden, num_layers, mode, bidirectional, forget_bias)
        self._parameter = self.params.get("parameters", init=init)

    @property
    def _operator(self) -> RNN:
        """It is made when needed, so that pickles hold only the attributes."""
        return RNN(**self._attributes)

    def __call__(self, inputs: Symbol, states: Any) -> Step:
        raise UnsupportedError("a FusedRNNCell needs the whole sequence; call its unroll, or unfuse it")

    def _state_info(self, batch_size: int) -> list[dict[str, Any]]:
        operator = self._operator
        shape = (operator.num_layers * operator.directions, 0, operator.state_size)
        return [{"shape": shape, "__layout__": "LNC"} for _ in operator.state_names]

    def _unroll(self, timeline: unrolling.Timeline, inputs: Any, states: Any, layout: str, merges: bool | None) -> Step:
        def swapped(sequence: Any) -> Any:
            return symbol.swapaxes(sequence, dim1=0, dim2=1) if timeline.axis else sequence

        data = swapped(timeline.shaped(inputs, True))
        outputs, *last = symbol.RNN(data, self._parameter, *states, name=f"{self._prefix}rnn", **self._attributes)
        return swapped(outputs), last

    def _blocks(self, features: int) -> Iterator[tuple[list[str], Any]]:
        for index, cell in enumerate(self._operator.layout(features)):
            layer, direction = divmod(index, self._operator.directions)
            for weight, block in cell.items():
                yield self._by_gate(f"{self._prefix}{'lr'[direction]}{layer}_", weight), block

    def unpack_weights(self, args: Mapping[str, NDArray]) -> dict[str, NDArray]:
        args = dict(args)
        flat = args.pop(self._parameter.name)
        least, more = (self._operator.layout(features)[-1]["h2h_bias"].end for features in (0, 1))
        features, rest = divmod(flat.size - least, more - least)
        if features < 1 or rest:
            raise InvalidValueError(f"{self._parameter.name} has {flat.size} values, which fits no {self._operator}")
        for names, block in self._blocks(features):
            args |= _split(block.of(flat), names)
        return args

    def pack_weights(self, args: Mapping[str, NDArray]) -> dict[str, NDArray]:
        args = dict(args)
        features = args[self._by_gate(f"{self._prefix}l0_", "i2h_weight")[0]].shape[1]
        in_order = sorted(self._blocks(features), key=lambda pair: pair[1].offset)
        flat = nd.concatenate([args.pop(name).reshape(-1) for names, _ in in_order for name in names])
        return args | {self._parameter.name: flat}

    def unfuse(self) -> "SequentialRNNCell":
        """Return a stack of cells that computes the same step by step, with the same unpacked weights."""
        operator, stack = self._operator, SequentialRNNCell()
        kind, _, activation = operator.mode.partition("_")
        make: Any = {"rnn": RNNCell, "lstm": LSTMCell, "gru": GRUCell}[kind]
        for layer in range(operator.num_layers):
            if layer and operator.p:
                stack.add(DropoutCell(operator.p, prefix=f"{self._prefix}_dropout{layer - 1}_"))
            cells = [
                make(operator.state_size, *filter(None, [activation]), prefix=f"{self._prefix}{direction}{layer}_")
                for direction in "lr"[: operator.directions]
            ]
            joined = f"{self._prefix}bi_l{layer}_"
            stack.add(BidirectionalCell(cells[0], cells[1], None, joined) if operator.bidirectional else cells[0])
        return stack


class _Group(unrolling.Grouping, BaseRNNCell):
    def __init__(self, params: RNNParams | None = None) -> None:
        self._cells = []
        super().__init__("", params)

    def _inner_cells(self) -> list[BaseRNNCell]:
        return list(self._cells)

    def _include(self, cell: BaseRNNCell) -> None:
        self._cells.append(cell)
        self.params._params.update(cell.params._params)


class SequentialRNNCell(unrolling.Stacking, _Group):
    """Cells of which each takes the output of the one before."""

    def add(self, cell: BaseRNNCell) -> None:
        self._include(cell)

    def __call__(self, inputs: Symbol, states: Any) -> Step:
        return self._step(inputs, states)


class BidirectionalCell(unrolling.Bidirectional, _Group):
    """Joins the outputs of `l_cell`, which runs forwards, and `r_cell`, which runs backwards. It can only unroll."""

    def __init__(
        self, l_cell: BaseRNNCell, r_cell: BaseRNNCell, params: Any = None, output_prefix: str = "bi_"
    ) -> None:
        super().__init__(params)
        self._output_prefix = output_prefix
        self._include(l_cell)
        self._include(r_cell)

    def _unroll(self, timeline: unrolling.Timeline, inputs: Any, states: Any, layout: str, merges: bool | None) -> Step:
        outputs, last = super()._unroll(timeline, inputs, states, layout, merges)
        return outputs, [own for _, own in self._shares(last)]  # As in MXNet, a list for each direction.


class DropoutCell(unrolling.Dropping, BaseRNNCell):
    """Dropout as a cell without states."""

    def __init__(self, dropout: float, prefix: str = "dropout_", params: Any = None) -> None:
        super().__init__(prefix, params)
        self.dropout = self._rate = dropout

    def __call__(self, inputs: Symbol, states: Any) -> Step:
        return self._drop(symbol, inputs), states


class ModifierCell(unrolling.Modifying, BaseRNNCell):
    """The base of cells that change what `base_cell` does."""

    def __init__(self, base_cell: BaseRNNCell) -> None:
        self.base_cell = base_cell
        super().__init__()

    def _inner_cells(self) -> list[BaseRNNCell]:
        return [self.base_cell]


class ZoneoutCell(unrolling.Zoning, ModifierCell):
    """In training, keeps elements of the last output and of the last states at the given rates."""

    def __init__(self, base_cell: BaseRNNCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0) -> None:
        super().__init__(base_cell)
        self.zoneout_outputs, self.zoneout_states = zoneout_outputs, zoneout_states

    def reset(self) -> None:
        super().reset()
        self._previous_output = None

    def __call__(self, inputs: Symbol, states: Any) -> Step:
        return self._step(symbol, inputs, states)


class ResidualCell(unrolling.Residual, ModifierCell):
    """Adds the input to the output of `base_cell`."""

    def __call__(self, inputs: Symbol, states: Any) -> Step:
        return self._step(symbol, inputs, states)
