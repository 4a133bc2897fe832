"""The nodes that MXNet's oneDNN fusion leaves in a graph. Each holds the plain calls that it stands for."""

from collections.abc import Mapping, Sequence

from mxlite._runtime.attributes import parse
from mxlite.errors import InvalidValueError
from mxlite.symbol._attributes import parse_operator
from mxlite.symbol._graph import Entry, Graph, Node

FUSED = ("_sg_mkldnn_conv", "_sg_mkldnn_fully_connected", "_sg_mkldnn_selfatt_qk", "_sg_mkldnn_selfatt_valatt")


def is_quantized(attrs: Mapping[str, str]) -> bool:
    """Such a node also reads and gives ranges, of which the plain calls within it know nothing."""
    return bool(parse("quantized", attrs.get("quantized", False), bool))


def inlined(name: str, subgraphs: Sequence[Graph], inputs: Sequence[Entry]) -> Node:
    """Return the last of a fused node's calls, which read its `inputs`. It gets the name, as outputs go by that."""
    if len(subgraphs) != 1:
        raise InvalidValueError(f"it has {len(subgraphs)} subgraphs, expected one")
    (graph,) = subgraphs
    last = graph.heads[0].node
    if last.is_variable or len(graph.heads) > 1 or len(last.output_names) > 1:
        raise InvalidValueError("its subgraph must end in one call, with one output")
    if len(graph.variables) != len(inputs):
        raise InvalidValueError(f"it has {len(inputs)} inputs, but its subgraph has {len(graph.variables)}")
    last.name = name
    for node in graph.nodes:
        if node.operator.name == "BatchNorm":  # Once fused, it uses its stored statistics even in training.
            node.attrs["use_global_stats"] = "True"
            node.operator = parse_operator(type(node.operator), node.attrs)
    return graph.copy(dict(zip(graph.variables, inputs, strict=True)))[0].node
