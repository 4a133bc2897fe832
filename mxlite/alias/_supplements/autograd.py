"""`mxnet.autograd.get_symbol`, and `NDArray`, which `import *` brings too."""

import itertools
from typing import Any

from mxlite._core import NDArray
from mxlite.autograd._calls import CallNode
from mxlite.autograd._tape import Node, Variable, as_arrays, origin_of
from mxlite.errors import UnsupportedError

__all__ = ["NDArray", "get_symbol"]


def get_symbol(x: NDArray) -> Any:
    """Return the recorded calls that made `x` as a symbol, whose variables are named var0, var1 and so on.

    The tape does not tell constants apart, so each use of an array that is not recorded has a variable of its own.
    """
    # Here, so that `import mxnet.autograd` does not load symbols.
    from mxlite.symbol import var
    from mxlite.symbol._symbol import apply

    variables = (var(f"var{number}") for number in itertools.count())
    if (head := origin_of(*as_arrays("x", x))) is None:
        return next(variables)
    nodes, unvisited = set[Node](), [head[0]]
    while unvisited:
        if (node := unvisited.pop()) not in nodes:
            nodes.add(node)
            unvisited += [source for source, _ in filter(None, node.inputs)]
    symbols: dict[Node, Any] = {}
    for node in sorted(nodes, key=lambda node: node.age):
        if isinstance(node, Variable) or node.is_freed:
            symbols[node] = [next(variables) for _ in node.outputs]
        elif isinstance(node, CallNode):
            inputs = [
                spec and (symbols[origin[0]][origin[1]] if origin else next(variables))
                for origin, spec in zip(node.inputs, node.specs, strict=True)
            ]
            symbols[node] = apply(node._op.name, *inputs, **vars(node._op))
        else:
            raise UnsupportedError(
                "get_symbol: a view, a write or a Function is among the recorded steps, expected operators alone. "
                "In place of a view, call nd.Reshape or nd.slice"
            )
    return symbols[head[0]][head[1]]
