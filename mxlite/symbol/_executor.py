"""A graph with an array for each of its variables."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike

from mxlite import autograd, nd
from mxlite._core import NDArray
from mxlite._ops.movement.identity import Identity
from mxlite._runtime import Shape
from mxlite._runtime.attributes import parse
from mxlite.autograd._tape import origin_of
from mxlite.context import cpu
from mxlite.errors import InvalidTypeError, InvalidValueError, MXNetError, suggestion
from mxlite.symbol import _json
from mxlite.symbol._forms import Form, form_of, output_forms, reshaped
from mxlite.symbol._graph import (
    ControlFlow,
    Graph,
    Node,
    Partial,
    by_node,
    by_variable,
    describe,
    names_of,
    present,
)
from mxlite.symbol._program import Program
from mxlite.symbol._refitting import ShapeRule
from mxlite.symbol._shapes import parse_shape

Arrays: TypeAlias = Sequence[NDArray | None] | Mapping[str, NDArray] | None
Requests: TypeAlias = str | Sequence[str] | Mapping[str, str]


class Executor:
    """Runs a symbol on the arrays that `Symbol.bind` or `Symbol.simple_bind` gave it.

    Write to `arg_arrays` and `aux_arrays` in place. Each `forward` overwrites the arrays in `outputs`.
    """

    _ctx = cpu()  # MXNet's scripts read it, to place their arrays.

    def __init__(
        self, graph: Graph, arrays: Mapping[Node, NDArray], gradients: Mapping[Node, NDArray], grad_req: Requests
    ) -> None:
        self._graph, self._variables = graph, graph.arguments + graph.auxiliary
        self._names = names_of(self._variables)
        self._program, self._reshaping = Program(graph, self._variables), ShapeRule(reshaped, graph)
        requests = parse_requests(graph, grad_req)
        self._requests = {node.name: requests[node] for node in gradients if requests.get(node, "null") != "null"}
        # A prediction is not recorded, and `backward` repeats it, unless that could give other values.
        self._is_repeatable = all(map(_is_repeatable, graph.nodes))
        self._monitor: Callable[[], None] | None = None
        self._monitor_options: tuple[Any, bool] = None, False  # Whoever replaces this executor passes them on.
        own = [arrays[node] for node in self._variables]
        outputs = output_forms(graph, [*map(form_of, own)])
        self._hold(own, [gradients.get(node) for node in graph.arguments], outputs)

    def _hold(self, arrays: list[NDArray], gradients: list[NDArray | None], outputs: Sequence[Form]) -> None:
        """Take the arrays of the arguments and then of the states, and make the outputs."""
        count = len(gradients)
        self.arg_arrays, self.aux_arrays, self.grad_arrays = arrays[:count], arrays[count:], gradients
        self.arg_dict = dict(zip(self._names[:count], self.arg_arrays, strict=True))
        self.aux_dict = dict(zip(self._names[count:], self.aux_arrays, strict=True))
        self.grad_dict = dict(zip(self._names[:count], gradients, strict=True))
        self._recorded: list[NDArray] = []
        self.outputs = [zeros_for(head.node, *form) for head, form in zip(self._graph.heads, outputs, strict=True)]

    def __getstate__(self) -> tuple[Any, ...]:
        """Keep the graph and the arrays, but neither the compiled program, the tape nor a monitor."""
        arrays = self.arg_arrays + self.aux_arrays
        return _json.write(self._graph), arrays, self.grad_arrays, self._requests, self.outputs

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        text, arrays, gradients, requests, outputs = state
        graph = _json.read(text, "the pickled executor")
        bound = dict(zip(graph.arguments + graph.auxiliary, arrays, strict=True))
        Executor.__init__(self, graph, bound, present(graph.arguments, gradients), requests)
        self.outputs = outputs

    @property
    def output_dict(self) -> dict[str, NDArray]:
        """The outputs by name."""
        outputs = {head.name: output for head, output in zip(self._graph.heads, self.outputs, strict=True)}
        if len(outputs) < len(self.outputs):
            raise InvalidValueError("some outputs have the same name; read `outputs` by position")
        return outputs

    def forward(self, is_train: bool = False, **inputs: Any) -> list[NDArray]:
        """Copy `inputs` to the arguments of those names, compute `outputs` and return them."""
        for name, value in inputs.items():
            if not isinstance(value, NDArray | np.ndarray):
                raise InvalidTypeError(f"{name} is a {type(value).__name__}, expected an NDArray or a NumPy array")
            if name not in self.arg_dict:
                raise InvalidTypeError(f"there is no argument {name!r}.{suggestion(name, self.arg_dict)}")
            _assign(name, self.arg_dict[name], value)
        self._recorded = []
        with autograd.pause(is_train):
            records = self._requests and (is_train or not self._is_repeatable)
            results = self._record(is_train) if records else self._program(self.arg_arrays + self.aux_arrays)
            for index, result in enumerate(results):
                output = self.outputs[index]
                if result.shape == output.shape and result.dtype == output.dtype and type(result) is type(output):
                    result.copyto(output)
                else:
                    self.outputs[index] = result.copy()  # A graph may give one array twice, and backward may read it.
            if self._monitor:
                self._monitor()
        return self.outputs

    def _record(self, is_train: bool) -> list[NDArray]:
        """Run on the tape, through aliases, so that the user's own arrays are left off it."""
        aliases = {name: array.detach() for name, array in self.arg_dict.items()}
        for name, request in self._requests.items():
            autograd.mark_variables(aliases[name], cast(NDArray, self.grad_dict[name]), request)
        named = zip(self._names, self.arg_arrays, strict=False)
        arguments = [aliases[name] if name in self._requests else array for name, array in named]
        with autograd.record(is_train):
            self._recorded = self._program(arguments + self.aux_arrays)
        return self._recorded

    def backward(self, out_grads: NDArray | Arrays = None, is_train: bool = True) -> None:
        """Compute `grad_arrays` for the last `forward`. An output's own gradient is all ones unless it is given."""
        if not self._requests:
            return
        heads = self._recorded or self._record(is_train=False)
        if isinstance(out_grads, Mapping):
            out_grads = [out_grads.get(head.name) for head in self._graph.heads]
        grads = [out_grads] if isinstance(out_grads, NDArray) else list(out_grads or ())
        if len(grads) > len(heads):
            raise InvalidValueError(f"out_grads has {len(grads)} arrays, expected at most {len(heads)}")
        pairs = [(head, grad) for head, grad in itertools.zip_longest(heads, grads) if origin_of(head)]
        autograd.backward([head for head, _ in pairs], [grad for _, grad in pairs], True, is_train)

    def set_monitor_callback(
        self, callback: Callable[[str, NDArray], object] | None, monitor_all: bool = False
    ) -> None:
        """After each `forward`, call `callback` with the name and array of each operator's outputs.

        With `monitor_all` it sees the variables too. They are computed in a second run, on copies of the states.
        """
        self._monitor, self._monitor_options = None, (callback, monitor_all)
        if callback is None:
            return
        graph = self._graph
        entries = [entry for node in graph.nodes if monitor_all or not node.is_variable for entry in node.outputs]
        program = Program(Graph(entries), graph.arguments + graph.auxiliary)

        def monitor() -> None:
            arrays = program(self.arg_arrays + [state.copy() for state in self.aux_arrays])
            for entry, array in zip(entries, arrays, strict=True):
                callback(entry.name, array)

        self._monitor = monitor

    def copy_params_from(
        self,
        arg_params: Mapping[str, NDArray],
        aux_params: Mapping[str, NDArray] | None = None,
        allow_extra_params: bool = False,
    ) -> None:
        """Copy values to the arguments and auxiliary states of those names, in the dtypes that they were bound with."""
        for kind, params, bound in [("argument", arg_params, self.arg_dict), ("state", aux_params, self.aux_dict)]:
            for name, value in (params or {}).items():
                if name in bound:
                    _assign(name, bound[name], value)
                elif not allow_extra_params:
                    raise InvalidValueError(f"there is no {kind} {name!r}.{suggestion(name, bound)}")

    def reshape(self, partial_shaping: bool = False, allow_up_sizing: bool = False, **shapes: Shape) -> "Executor":
        """Return an executor for inputs of other `shapes`. It shares this one's arrays, unless they must grow.

        That takes `allow_up_sizing`, and a change to an array that is not named takes `partial_shaping`.
        """
        arrays, gradients = self.arg_arrays + self.aux_arrays, list(self.grad_arrays)
        given = by_variable(self._graph, shapes, _parse_new_shape)
        changes, outputs = self._reshaping(
            [*(array.shape for array in arrays), *(tuple(n or 0 for n in new or ()) for new in given.values())],
            tuple((array.dtype, array.stype) for array in arrays),
            tuple((entry, new and tuple(n is not None for n in new)) for entry, new in given.items()),
            bool(partial_shaping),
            bool(allow_up_sizing),
        )
        for place, shape in changes:
            node = self._variables[place]
            arrays[place] = _resized(node, arrays[place], shape)
            if place < len(gradients) and (gradient := gradients[place]) is not None:
                gradients[place] = _resized(node, gradient, shape)
        executor = object.__new__(Executor)
        vars(executor).update(vars(self))  # All that does not depend on shapes is shared.
        executor._hold(arrays, gradients, outputs)
        executor.set_monitor_callback(*self._monitor_options)
        return executor

    def debug_str(self) -> str:
        """Describe the graph, node by node."""
        return describe(self._graph)


def _is_repeatable(node: Node) -> bool:
    operator = node.operator
    if isinstance(operator, ControlFlow):  # One without graphs runs the user's Python.
        return bool(operator.subgraphs) and all(_is_repeatable(n) for graph in operator.subgraphs for n in graph.nodes)
    return operator.is_identity if isinstance(operator, Identity) else not (operator.is_random or operator.mutates)


def parse_requests(graph: Graph, grad_req: Requests) -> dict[Node, str]:
    nodes = graph.arguments
    requests = dict.fromkeys(nodes, grad_req) if isinstance(grad_req, str) else by_node("grad_req", nodes, grad_req)
    for request in set(requests.values()):
        parse("grad_req", request, Literal["null", "write", "add"])
    return requests


def _assign(name: str, array: NDArray, value: Any) -> None:
    if value.shape != array.shape:
        raise InvalidValueError(f"{name!r} has shape {value.shape}, expected {array.shape}, with which it was bound")
    if value is not array:
        array[:] = value


def _parse_new_shape(name: str, shape: object) -> Partial | None:
    """Read the shape that a bound array is to have. Here 0 is an empty axis, and only -1 is unknown."""
    if (partial := parse_shape(name, shape)) is None:
        return None
    return tuple(new and known for new, known in zip(parse(name, shape, tuple[int, ...]), partial, strict=True))


def _resized(node: Node, array: NDArray, shape: Shape) -> NDArray:
    size = math.prod(shape)
    if array.stype == "default" and 0 < size <= array.size:
        return array.reshape(-1)[:size]._view(shape)
    return zeros_for(node, shape, array.dtype, array.stype)


def zeros_for(node: Node, shape: Shape, dtype: DTypeLike | None, stype: str | None = None) -> NDArray:
    """Make the array of a variable or an output. A failure names the node, and not the operator that fills arrays."""
    try:
        return nd.zeros(shape, dtype=dtype, stype=stype) if shape else nd.zeros(1, dtype=dtype)._view(())
    except MXNetError as error:
        subject = f"variable {node.name!r}" if node.is_variable else node
        raise type(error)(f"{subject}: {str(error).removeprefix('_zeros: ')}") from None
