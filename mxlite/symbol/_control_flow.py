"""The operators that run graphs of their own: `_foreach`, `_while_loop` and `_cond`."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mxlite import nd
from mxlite._core import NDArray
from mxlite._ops.movement.creation import FLOAT32
from mxlite._runtime import DType
from mxlite.errors import InvalidTypeError, InvalidValueError
from mxlite.nd._control_flow import cond, foreach, while_loop
from mxlite.symbol._dtypes import infer_dtypes
from mxlite.symbol._graph import ControlFlow, Entry, Graph, Item, Partial, check_nesting
from mxlite.symbol._program import Program
from mxlite.symbol._shapes import complete, infer_shapes, merge


class _Subgraphs(ControlFlow):
    """The inputs and then the outputs of the node are numbered together, as ports.

    A subclass says which port each variable and each output of its graphs stands for. Inference follows from that.
    """

    num_args: int
    num_outputs: int

    def _feeds(self) -> list[Sequence[int]]:
        """Return for each graph the input that each of its variables reads."""
        raise NotImplementedError

    def _yields(self, outputs: range) -> list[Sequence[int | None]]:
        """Return for each graph the port of each of its outputs, or None for a condition."""
        raise NotImplementedError

    def _carried(self, outputs: range) -> list[tuple[int, int]]:
        """Pair the input of each state of a loop with its output."""
        return []

    def _stacked(self, outputs: range) -> list[int]:
        """Return the ports whose first axis counts the steps, which the graphs do not see."""
        return []

    def output_names(self) -> list[str]:
        return ["output"] if self.num_outputs == 1 else [f"output{index}" for index in range(self.num_outputs)]

    def attach(self, subgraphs: Sequence[Graph], input_count: int) -> None:
        inner = (node.operator for graph in subgraphs for node in graph.nodes)
        self.nesting = 1 + max((each.nesting for each in inner if isinstance(each, ControlFlow)), default=0)
        check_nesting(self.nesting)
        self._outputs = range(input_count, input_count + self.num_outputs)
        feeds, yields = self._feeds(), self._yields(self._outputs)
        found = [(len(graph.variables), len(graph.heads)) for graph in subgraphs]
        expected = [(len(feed), len(ports)) for feed, ports in zip(feeds, yields, strict=True)]
        if found != expected:
            raise InvalidValueError(f"its subgraphs have (inputs, outputs) {found}, expected {expected}")
        if any(not 0 <= port < input_count for feed in feeds for port in feed):
            raise InvalidValueError(f"its subgraphs read the inputs {feeds}, but it has {input_count}")
        self.subgraphs, self._feed_ports = subgraphs, feeds
        self._links = [
            [(Entry(node), port) for node, port in zip(graph.variables, feed, strict=True)]
            + [(head, port) for head, port in zip(graph.heads, ports, strict=True) if port is not None]
            for graph, feed, ports in zip(subgraphs, feeds, yields, strict=True)
        ]
        self._state_ports = self._carried(self._outputs)
        # Inference visits a node several times, which nesting would multiply.
        self.shapes, self.dtypes = functools.lru_cache(64)(self._shapes), functools.lru_cache(64)(self._dtypes)

    @functools.cached_property
    def _programs(self) -> list[Program]:
        return [Program(graph, graph.variables) for graph in self.subgraphs]

    def _run(self, index: int, inputs: Sequence[NDArray]) -> list[NDArray]:
        return self._programs[index]([inputs[port] for port in self._feed_ports[index]])

    def _spread(
        self,
        ports: list[Item | None],
        infer: Callable[[Graph, Mapping[Entry, Item | None]], Mapping[Entry, Item]],
        join: Callable[[str, Item | None, Item | None], Item | None],
    ) -> None:
        """Pass what is known of the ports through the graphs, until that adds nothing."""
        before = None
        while (current := list(map(str, ports))) != before:  # As text, since NumPy takes None for float64.
            before = current
            for graph, links in zip(self.subgraphs, self._links, strict=True):
                found = infer(graph, {entry: ports[port] for entry, port in links if entry.node.is_variable})
                for entry, port in links:
                    ports[port] = join(entry.name, ports[port], found.get(entry))
            for index, (first, last) in enumerate(self._state_ports):
                ports[first] = ports[last] = join(f"state {index}", ports[last], ports[first])

    def _shapes(self, inputs: tuple[Partial | None, ...]) -> list[Partial | None]:
        ports = [*inputs, *[None] * self.num_outputs]
        stacked, steps = self._stacked(self._outputs), getattr(self, "max_iterations", None)
        vectors = set()  # As in `nd`, a vector's elements have shape (1,).
        for port in stacked:
            if shape := ports[port]:
                steps, ports[port] = steps or shape[0], shape[1:] or (1,)
                vectors |= {port} if len(shape) == 1 else set()
        self._spread(ports, infer_shapes, merge)
        for port in stacked:
            if shape := ports[port]:
                ports[port] = (steps,) if port in vectors else (steps, *shape)
        return ports

    def _dtypes(self, inputs: tuple[DType | None, ...], default: DType | None) -> list[DType | None]:
        ports = [*inputs, *[None] * self.num_outputs]
        self._spread(ports, functools.partial(infer_dtypes, default=default), _same_dtype)
        return ports


def _same_dtype(name: str, old: DType | None, new: DType | None) -> DType | None:
    if old is not None and new is not None and old != new:
        raise InvalidTypeError(f"{name!r} has dtype {old}, expected {new}")
    return new if old is None else old


class Foreach(_Subgraphs):
    """Its inputs are the data, the states and the rest. The `locs` are their positions among the body's variables."""

    name = "_foreach"

    num_out_data: int
    in_state_locs: tuple[int, ...]
    in_data_locs: tuple[int, ...]
    remain_locs: tuple[int, ...]

    def _feeds(self) -> list[Sequence[int]]:
        locs = self.in_data_locs + self.in_state_locs + self.remain_locs
        if sorted(locs) != list(range(len(locs))):
            raise InvalidValueError(f"the locs are {locs}, expected each variable of the body once")
        return [sorted(range(len(locs)), key=locs.__getitem__)]

    def _yields(self, outputs: range) -> list[Sequence[int | None]]:
        return [outputs]

    def _carried(self, outputs: range) -> list[tuple[int, int]]:
        first = len(self.in_data_locs)
        return _states(range(first, first + len(self.in_state_locs)), outputs, self.num_out_data)

    def _stacked(self, outputs: range) -> list[int]:
        return [*range(len(self.in_data_locs)), *outputs[: self.num_out_data]]

    def expand(self, *inputs: NDArray) -> list[NDArray]:
        data_end = len(self.in_data_locs)
        states_end = data_end + len(self.in_state_locs)

        def body(data: list[NDArray], states: list[NDArray]) -> tuple[list[NDArray], list[NDArray]]:
            results = self._run(0, [*data, *states, *inputs[states_end:]])
            return results[: self.num_out_data], results[self.num_out_data :]

        outputs, states = foreach(body, inputs[:data_end], inputs[data_end:states_end])
        return [*outputs, *states]


class WhileLoop(_Subgraphs):
    """The `input_locs` are inputs of the node, and `func_var_locs` are the states' positions among the body's."""

    name = "_while_loop"

    num_out_data: int
    max_iterations: int
    cond_input_locs: tuple[int, ...]
    func_input_locs: tuple[int, ...]
    func_var_locs: tuple[int, ...]

    def _feeds(self) -> list[Sequence[int]]:
        if self.max_iterations < 1:
            raise InvalidValueError(f"max_iterations is {self.max_iterations}, expected at least 1")
        if any(not 0 <= loc < len(self.func_input_locs) for loc in self.func_var_locs):
            raise InvalidValueError(f"func_var_locs is {self.func_var_locs}, expected positions in func_input_locs")
        return [self.cond_input_locs, self.func_input_locs]

    def _yields(self, outputs: range) -> list[Sequence[int | None]]:
        return [[None], outputs]

    def _carried(self, outputs: range) -> list[tuple[int, int]]:
        return _states([self.func_input_locs[loc] for loc in self.func_var_locs], outputs, self.num_out_data)

    def _stacked(self, outputs: range) -> list[int]:
        return list(outputs[: self.num_out_data])

    def expand(self, *inputs: NDArray) -> list[NDArray]:
        ports = [port for port, _ in self._state_ports]

        def run(index: int, states: Sequence[NDArray]) -> list[NDArray]:
            current = dict(enumerate(inputs)) | dict(zip(ports, states, strict=True))
            return self._run(index, list(current.values()))

        def body(*states: NDArray) -> tuple[list[NDArray], list[NDArray]]:
            results = run(1, states)
            return results[: self.num_out_data], results[self.num_out_data :]

        first = [inputs[port].copy() for port in ports]  # They are the results if no step runs.
        outputs, states = while_loop(lambda *states: run(0, states)[0], body, first, self.max_iterations)
        return [*(outputs or self._padding(inputs)), *states]

    def _padding(self, inputs: Sequence[NDArray]) -> list[NDArray]:
        shapes = self.shapes(tuple(array.shape for array in inputs))
        dtypes = self.dtypes(tuple(np.dtype(array.dtype) for array in inputs), FLOAT32)
        return [nd.zeros(complete(shapes[port]) or 0, dtype=dtypes[port]) for port in self._stacked(self._outputs)]


class Cond(_Subgraphs):
    """The `locs` are the inputs of the node that the condition and each branch read."""

    name = "_cond"

    cond_input_locs: tuple[int, ...]
    then_input_locs: tuple[int, ...]
    else_input_locs: tuple[int, ...]

    def _feeds(self) -> list[Sequence[int]]:
        return [self.cond_input_locs, self.then_input_locs, self.else_input_locs]

    def _yields(self, outputs: range) -> list[Sequence[int | None]]:
        return [[None], outputs, outputs]

    def expand(self, *inputs: NDArray) -> Any:
        return cond(self._run(0, inputs)[0], lambda: self._run(1, inputs), lambda: self._run(2, inputs))


def _states(inputs: Sequence[int], outputs: range, stacked_count: int) -> list[tuple[int, int]]:
    if stacked_count < 0 or stacked_count + len(inputs) != len(outputs):
        raise InvalidValueError(f"it has {len(outputs)} outputs, expected {stacked_count} and {len(inputs)} states")
    return list(zip(inputs, outputs[stacked_count:], strict=True))


DEFINITIONS = {definition.name: definition for definition in (Foreach, WhileLoop, Cond)}
