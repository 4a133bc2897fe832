"""A graph with an array for each of its variables."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike

from mxlite import autograd, nd
from mxlite._core import NDArray
from mxlite._ops.movement.creation import FLOAT32
from mxlite._ops.movement.identity import Identity
from mxlite._runtime import DType, Shape
from mxlite._runtime.attributes import parse
from mxlite.autograd._tape import origin_of
from mxlite.context import cpu
from mxlite.errors import FailedCheckError, InvalidTypeError, InvalidValueError, MXNetError, suggestion
from mxlite.symbol import _json
from mxlite.symbol._dtypes import infer_dtypes
from mxlite.symbol._graph import (
    ControlFlow,
    Entry,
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
from mxlite.symbol._shapes import complete, infer_shapes, parse_shape
from mxlite.symbol._stypes import StorageTypes

Arrays: TypeAlias = Sequence[NDArray | None] | Mapping[str, NDArray] | None
Requests: TypeAlias = str | Sequence[str] | Mapping[str, str]


class Executor:
    """Runs a symbol on the arrays that `Symbol.bind` or `Symbol.simple_bind` gave it.

    Write to `arg_arrays` and `aux_arrays` in place. Each `forward` overwrites the arrays in `outputs`.
    """

    _ctx = cpu()  # MXNet's scripts read it, to place their arrays.

    def __init__(
        self,
        graph: Graph,
        arrays: Mapping[Node, NDArray],
        gradients: Mapping[Node, NDArray],
        grad_req: Requests,
        program: Program | None = None,
    ) -> None:
        self._graph = graph
        self._program = program or Program(graph, graph.arguments + graph.auxiliary)
        self.arg_arrays = [arrays[node] for node in graph.arguments]
        self.aux_arrays = [arrays[node] for node in graph.auxiliary]
        self.grad_arrays = [gradients.get(node) for node in graph.arguments]
        self.arg_dict = dict(zip(names_of(graph.arguments), self.arg_arrays, strict=True))
        self.aux_dict = dict(zip(names_of(graph.auxiliary), self.aux_arrays, strict=True))
        self.grad_dict = dict(zip(names_of(graph.arguments), self.grad_arrays, strict=True))
        requests = parse_requests(graph, grad_req)
        self._requests = {node.name: requests[node] for node in gradients if requests.get(node, "null") != "null"}
        self._recorded: list[NDArray] = []
        # A prediction is not recorded, and `backward` repeats it, unless that could give other values.
        self._is_repeatable = all(map(_is_repeatable, graph.nodes))
        self._monitor: Callable[[], None] | None = None
        self._monitor_options: tuple[Any, bool] = None, False  # Whoever replaces this executor passes them on.

        shapes, dtypes = infer_from(graph, arrays)
        stypes = StorageTypes(graph, {node: array.stype for node, array in arrays.items()}, shapes, dtypes)
        # An output whose shape depends on values is empty until the first run.
        self.outputs = [
            zeros_for(head.node, complete(shapes.get(head)) or 0, dtypes.get(head), stypes[head])
            for head in graph.heads
        ]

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
        named = zip(names_of(self._graph.arguments), self.arg_arrays, strict=True)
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
        graph = self._graph
        arrays = dict(zip(graph.arguments + graph.auxiliary, self.arg_arrays + self.aux_arrays, strict=True))
        gradients = present(graph.arguments, self.grad_arrays)
        given = by_variable(graph, shapes, _parse_new_shape)
        inferred = infer_shapes(graph, given)
        for node, array in arrays.items():
            # A variable that the new shapes say nothing about stays as it is.
            shape = complete(inferred.get(Entry(node))) or array.shape
            if shape == array.shape:
                continue
            change = f"{node.name!r} would go from shape {array.shape} to {shape}"
            if Entry(node) not in given and not partial_shaping:
                raise FailedCheckError(f"{change}, which loses its values; pass partial_shaping=True to allow that")
            if math.prod(shape) > array.size and not allow_up_sizing:
                raise FailedCheckError(f"{change}, which takes a new array; pass allow_up_sizing=True to allow that")
            arrays[node] = _resized(node, array, shape)
            if node in gradients:
                gradients[node] = _resized(node, gradients[node], shape)
        executor = Executor(graph, arrays, gradients, self._requests, self._program)
        executor.set_monitor_callback(*self._monitor_options)
        return executor

    def debug_str(self) -> str:
        """Describe the graph, node by node."""
        return describe(self._graph)


def infer_from(graph: Graph, arrays: Mapping[Node, NDArray]) -> tuple[dict[Entry, Partial], dict[Entry, DType]]:
    """Return the shapes and dtypes that follow from the arrays of the variables."""
    shapes = infer_shapes(graph, {Entry(node): array.shape for node, array in arrays.items()})
    return shapes, infer_dtypes(graph, {Entry(node): np.dtype(array.dtype) for node, array in arrays.items()}, FLOAT32)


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


def zeros_for(node: Node, shape: Shape | int, dtype: DTypeLike | None, stype: str | None = None) -> NDArray:
    """Make the array of a variable or an output. A failure names the node, and not the operator that fills arrays."""
    try:
        return nd.zeros(shape, dtype=dtype, stype=stype)
    except MXNetError as error:
        subject = f"variable {node.name!r}" if node.is_variable else node
        raise type(error)(f"{subject}: {str(error).removeprefix('_zeros: ')}") from None
