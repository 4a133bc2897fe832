"""Finding or making the array of each of a graph's variables, for `Symbol.bind` and `Symbol.simple_bind`."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.movement.creation import FLOAT32
from mxlite._runtime import DType, Shape
from mxlite.errors import InvalidTypeError, InvalidValueError, listed
from mxlite.symbol._dtypes import infer_dtypes, parse_dtype
from mxlite.symbol._executor import Arrays, Executor, Requests, parse_requests, zeros_for
from mxlite.symbol._forms import infer_from
from mxlite.symbol._graph import Entry, Graph, Node, Partial, by_node, by_variable, names_of
from mxlite.symbol._shapes import complete, infer_shapes, is_complete, parse_shape
from mxlite.symbol._stypes import StorageTypes, declared_stype


def bind(graph: Graph, args: Arrays, args_grad: Arrays, grad_req: Requests, aux_states: Arrays) -> Executor:
    arrays = _match("args", graph.arguments, args) | _match("aux_states", graph.auxiliary, aux_states)
    if missing := [node for node in graph.variables if node not in arrays]:
        labels = label_nodes(graph)
        if needed := [node for node in missing if node not in labels]:
            raise InvalidValueError(f"no array is given for {listed(names_of(needed))}")
        shapes = {Entry(node): array.shape for node, array in arrays.items()}
        dtypes = {Entry(node): np.dtype(array.dtype) for node, array in arrays.items()}
        arrays |= {node: zeros_for(node, shape, dtype) for node, shape, dtype in _specs(graph, missing, shapes, dtypes)}
    gradients = _match("args_grad", graph.arguments, args_grad)
    for node, gradient in gradients.items():
        if gradient.shape != (shape := arrays[node].shape):
            raise InvalidValueError(f"the gradient of {node.name!r} has shape {gradient.shape}, expected {shape}")
    return Executor(graph, arrays, gradients, grad_req)


def simple_bind(
    graph: Graph,
    shapes: Mapping[str, object],
    dtypes: Mapping[str, object],
    grad_req: Requests,
    shared: Mapping[str, NDArray],
    shared_gradients: Mapping[str, NDArray | None],
    given_stypes: Mapping[str, str] | None = None,
    held_dense: Container[str] = (),
) -> Executor:
    """Bind new arrays of zeros, or for the names in `shared`, those arrays.

    The arrays in `held_dense` are dense whatever their variables declare, which then concerns only their gradients.
    """
    # As in MXNet, names that the graph lacks are passed over: scripts give a label's shape to graphs without one.
    names = set(names_of(graph.variables))
    known_shapes = by_variable(graph, {name: shapes[name] for name in shapes.keys() & names}, parse_shape)
    known_dtypes = by_variable(graph, {name: dtypes[name] for name in dtypes.keys() & names}, parse_dtype)
    for node in graph.variables:
        if node.name in shared:
            known_shapes[Entry(node)] = shared[node.name].shape
            known_dtypes[Entry(node)] = np.dtype(shared[node.name].dtype)
    stypes = {node: (given_stypes or {}).get(node.name) or declared_stype(node) for node in graph.variables}
    by_name, arrays = dict(shared), {}
    for node, shape, dtype in _specs(graph, graph.variables, known_shapes, known_dtypes):
        if node.name not in by_name:
            by_name[node.name] = zeros_for(node, shape, dtype, None if node.name in held_dense else stypes[node])
        arrays[node] = by_name[node.name]  # Variables of one name are one array.
    requests = parse_requests(graph, grad_req)
    wanted = [node for node in graph.arguments if requests.get(node, "null") != "null"]
    own = {name: array for name, array in shared_gradients.items() if array is not None and name in shared}
    sparse = StorageTypes(graph, stypes, *infer_from(graph, arrays)).with_sparse_gradients() if wanted else set()
    for node in (node for node in wanted if node.name not in own):
        array = arrays[node]
        own[node.name] = zeros_for(node, array.shape, array.dtype, "row_sparse" if node in sparse else None)
    gradients = {node: own[node.name] for node in wanted}
    return Executor(graph, arrays, gradients, grad_req)


def _specs(
    graph: Graph, nodes: Sequence[Node], known_shapes: Mapping[Entry, Any], known_dtypes: Mapping[Entry, DType | None]
) -> list[tuple[Node, Shape, DType]]:
    shapes, dtypes = infer_shapes(graph, known_shapes), infer_dtypes(graph, known_dtypes, FLOAT32)
    if not all(Entry(node) in shapes for node in nodes):
        shapes = infer_shapes(graph, {**known_shapes, **_label_shapes(graph, shapes)})
    if unknown := [node for node in nodes if not is_complete(shapes.get(Entry(node)))]:
        raise InvalidValueError(f"the shapes that are given do not decide those of {listed(names_of(unknown))}")
    return [(node, complete(shapes[Entry(node)]) or (), dtypes[Entry(node)]) for node in nodes]


def label_nodes(graph: Graph) -> set[Node]:
    """Return the nodes that serve only as labels of output layers, on which no result depends."""
    needed = {head.node for head in graph.heads}
    for node in reversed(graph.nodes):
        if node in needed:
            is_output_layer = node.operator.name.endswith("Output")
            needed.update(entry.node for entry in (node.inputs[:1] if is_output_layer else node.inputs))
    return set(graph.nodes) - needed


def _label_shapes(graph: Graph, shapes: Mapping[Entry, Partial]) -> dict[Entry, Partial]:
    """Shape the labels that are reshaped before they are used. No result depends on which shape of that size it is."""
    labels, found = label_nodes(graph), dict(shapes)
    for node in reversed(graph.nodes):
        if node in labels and node.operator.is_view and Entry(node) in found:
            found.setdefault(node.inputs[0], found[Entry(node)])
    return {entry: shape for entry, shape in found.items() if entry.node.is_variable}


def _match(what: str, nodes: Sequence[Node], given: Arrays) -> dict[Node, NDArray]:
    arrays = {} if given is None else by_node(what, nodes, given)
    for node, array in arrays.items():
        if not isinstance(array, NDArray):
            raise InvalidTypeError(f"{node.name!r} in {what} is a {type(array).__name__}, expected an NDArray")
    return arrays
