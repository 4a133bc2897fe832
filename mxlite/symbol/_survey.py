"""What a symbol file holds, whether or not mxlite can run it."""

from collections import Counter
from typing import NamedTuple

from mxlite._support.files import PathLike
from mxlite.symbol._json import all_nodes, unsupported
from mxlite.symbol._symbol import Symbol, read_graph


class Survey(NamedTuple):
    symbol: Symbol  # Lists its inputs and outputs and infers partial shapes, even if it cannot be bound.
    operators: Counter[str]
    unsupported: list[str]


def survey(fname: PathLike) -> Survey:
    graph = read_graph(fname)
    operators = Counter(node.operator.name for node in all_nodes(graph) if not node.is_variable)
    return Survey(Symbol(graph.heads), operators, unsupported(graph))
