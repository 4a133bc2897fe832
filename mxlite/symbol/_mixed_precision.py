"""Mixed precision in a graph. Its arrays are float32, and a layer's `__precision__` says how that layer multiplies."""

from collections.abc import Callable
from typing import Any

from mxlite._ops.movement.convert import AmpCast
from mxlite._runtime.config import precision
from mxlite.symbol._attributes import parse_operator
from mxlite.symbol._graph import Entry, Graph, Node

PRECISION = "__precision__"
LAYERS = ("Convolution", "FullyConnected")  # Those that have a bfloat16 kernel.

_FLOAT32, _FLOAT16, _BFLOAT16 = "0", "2", "12"  # As a variable's `__dtype__`.
_TO_FLOAT32 = {"dtype": "float32"}


def widened(graph: Graph) -> Graph:
    """Turn a graph that MXNet's `amp` converted into our form, by changing its nodes. Any other stays as it is."""
    bfloat16 = {node for node in graph.nodes if _narrows_to(node, "bfloat16", _BFLOAT16)}
    float16 = {node for node in graph.nodes if _narrows_to(node, "float16", _FLOAT16)}
    # Other float16 is the user's own choice. The conversion is known by how it names its casts.
    converted = {node for node in float16 if node.is_variable or node.name.endswith("_amp_cast_float16")}
    if all(node.is_variable for node in converted):
        converted.clear()
    if not (narrow := bfloat16 | converted):
        return graph
    for node in narrow:
        if node.is_variable:
            node.attrs["__dtype__"] = _FLOAT32
        else:
            node.attrs |= _TO_FLOAT32
            node.operator = parse_operator(AmpCast, _TO_FLOAT32)
    # Stored bfloat16 loads as float32, but stored float16 may be bound as it is.
    casts = {Entry(node): _widening(node) for node in converted if node.is_variable}
    for node in graph.nodes:
        if node.operator.name in LAYERS and any(entry.node in bfloat16 for entry in node.inputs):
            node.attrs[PRECISION] = "bfloat16"
        states = node.states()
        node.inputs = tuple(entry if entry in states else casts.get(entry, entry) for entry in node.inputs)
    return Graph(graph.heads)


def _narrows_to(node: Node, dtype: str, code: str) -> bool:
    if node.is_variable:
        return node.attrs.get("__dtype__") == code
    return node.operator.name == AmpCast.name and len(node.inputs) == 1 and node.attrs.get("dtype") == dtype


def _widening(variable: Node) -> Entry:
    operator = parse_operator(AmpCast, _TO_FLOAT32)
    return Entry(Node(f"{variable.name}_amp_cast_float32", _TO_FLOAT32, operator, variable.outputs))


def read_as_float32(graph: Graph) -> set[str]:
    """Name the variables that are declared as float32, and that nothing reads but casts to that."""
    others = [node for node in graph.nodes if not _narrows_to(node, "float32", _FLOAT32)]
    read = {entry.node for entry in (*graph.heads, *(entry for node in others for entry in node.inputs))}
    return {node.name for node in graph.variables if node not in read and node.attrs.get("__dtype__") == _FLOAT32}


def in_precision(name: str, call: Callable[..., Any]) -> Callable[..., Any]:
    """Return a layer's `call`, made under that precision whatever the caller's is."""
    setting = precision(name)

    def run(*arguments: Any) -> Any:
        with setting:
            return call(*arguments)

    return run


def unless_idle(cast: Node, call: Callable[..., Any]) -> Callable[..., Any]:
    """Return a cast's `call`, which hands on arrays that need no change. A copy of weights would be packed anew."""
    if isinstance(cast.operator, AmpCast):
        dtype = cast.operator.dtype.type
        return lambda data, name: data if data.dtype is dtype else call(data, name)
    if len(cast.inputs) == len(cast.output_names) > 1:
        return lambda *data: data if len({array.dtype for array in data}) == 1 else call(*data)
    return call
