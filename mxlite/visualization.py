"""Describing a symbol's layers: as a table, or as a Graphviz picture."""

import math
import re
from collections.abc import Mapping
from typing import Any

from mxlite._runtime import Shape
from mxlite._support.extras import require
from mxlite._support.text import format_table, printable
from mxlite.errors import InvalidTypeError
from mxlite.symbol import Symbol
from mxlite.symbol._graph import Entry, Graph, Node, by_variable
from mxlite.symbol._shapes import complete, infer_shapes, parse_shape

__all__ = ["plot_network", "print_summary"]

_WEIGHT = re.compile(r"(weight|bias|gamma|beta|parameters|(moving|running)_(mean|var))$")
_SHOWN_ATTRIBUTES = ("act_type", "pool_type", "kernel", "stride", "num_filter", "num_hidden")
_COLOURS = {"null": "#8dd3c7", "Convolution": "#fb8072", "FullyConnected": "#fb8072", "BatchNorm": "#bebada"}
_COLOURS |= {"Activation": "#ffffb3", "LeakyReLU": "#ffffb3", "Pooling": "#80b1d3"}


def _read(symbol: Symbol, shape: Mapping[str, Shape] | None) -> tuple[Graph, dict[Entry, Shape]]:
    if not isinstance(symbol, Symbol):
        raise InvalidTypeError(f"symbol is a {type(symbol).__name__}, expected a Symbol")
    graph = symbol._graph
    inferred = infer_shapes(graph, by_variable(graph, shape, parse_shape)) if shape else {}
    return graph, {entry: known for entry, partial in inferred.items() if (known := complete(partial))}


def _is_weight(node: Node) -> bool:
    return node.is_variable and bool(_WEIGHT.search(node.name))


def _per_sample(shape: Shape) -> str:
    return "x".join(map(str, shape[1:]))


def print_summary(
    symbol: Symbol, shape: Mapping[str, Shape] | None = None, line_length: int = 120, positions: object = None
) -> None:
    """Print each layer with its inputs. Given the `shape` of the data, also its output's shape and its parameter count.

    Columns take the width that they need. A shared parameter counts once, and auxiliary states do not count.
    """
    graph, shapes = _read(symbol, shape)
    uncounted = {node for node in graph.arguments if _is_weight(node)}
    rows: list[list[object]] = [["Layer (type)", "Output Shape", "Param #", "Previous Layer"]]
    total = 0
    for node in graph.nodes:
        if _is_weight(node):
            continue
        own = uncounted & {entry.node for entry in node.inputs}
        uncounted -= own
        total += (count := sum(math.prod(shapes.get(Entry(weight), (0,))) for weight in own))
        previous = ", ".join(source.name for source, _ in node.inputs if not _is_weight(source))
        title = f"{node.name}({node.operator.name})"
        rows.append([printable(title), _per_sample(shapes.get(Entry(node), ())), count, printable(previous)])
    print(f"{format_table(rows, [2])}\nTotal params: {total}")


def plot_network(
    symbol: Symbol,
    title: str = "plot",
    save_format: str = "pdf",
    shape: Mapping[str, Shape] | None = None,
    dtype: object = None,
    node_attrs: Mapping[str, str] | None = None,
    hide_weights: bool = True,
) -> Any:
    """Return a `graphviz.Digraph` of the layers. Given the `shape` of the data, each edge shows a sample's shape."""
    graphviz = require("graphviz", "graphviz", "plot_network")
    graph, shapes = _read(symbol, shape)
    picture = graphviz.Digraph(title, format=save_format, node_attr={"shape": "box", "style": "filled"})
    picture.attr(rankdir="BT")
    # Names need not be unique, so nodes go by number.
    shown = {node: f"n{index}" for index, node in enumerate(graph.nodes) if not (hide_weights and _is_weight(node))}
    for node, key in shown.items():
        lines = [node.name] if node.is_variable else [node.name, node.operator.name]
        lines += [f"{name}={node.attrs[name]}" for name in _SHOWN_ATTRIBUTES if name in node.attrs and node.inputs]
        # Graphviz reads backslashes, entities and a label in angle brackets as markup.
        label = r"\n".join(graphviz.escape(printable(line).replace("&", "&amp;")) for line in lines)
        style = {"fillcolor": _COLOURS.get(node.operator.name, "#fccde5"), **(node_attrs or {})}
        picture.node(key, graphviz.nohtml(label), _attributes=style)
        for entry in node.inputs:
            if entry.node in shown:
                picture.edge(shown[entry.node], key, _per_sample(shapes.get(entry, ())) or None)
    return picture
