"""A graph compiled to a flat list of calls into the dispatcher."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from mxlite._core import NDArray
from mxlite._ops.movement.convert import AmpCast, AmpMulticast
from mxlite._ops.movement.identity import Identity
from mxlite._runtime import Operator, Shape, calls, function
from mxlite._runtime.attributes import plain
from mxlite._runtime.config import settings
from mxlite._runtime.layer_errors import kept
from mxlite._runtime.steps import Constant, Step, Steps
from mxlite.errors import InvalidValueError, MXNetError
from mxlite.symbol._graph import ControlFlow, Entry, Graph, Node, as_declared
from mxlite.symbol._mixed_precision import PRECISION, in_precision, unless_idle
from mxlite.symbol._refitting import ShapeRule
from mxlite.symbol._shapes import blame, complete, infer_shapes, open_shape, show_shape


class Program:
    """Computes a graph's outputs from arrays of any shapes. It keeps no arrays, so threads may share it.

    `inputs` are the graph's variables in the order in which calls give them.
    """

    def __init__(self, graph: Graph, inputs: Sequence[Node], keeps_copies: bool = False) -> None:
        self._graph, self._inputs = graph, inputs
        self._calls: list[Step] = []
        self._open_shapes: list[Node] = []  # A run finds their shapes, and each node names its own.
        self._skips_copies = False

        originals: dict[Entry, Entry] = {}
        heads = set(graph.heads)
        for node in graph.nodes:
            reads = [originals.get(entry, entry) for entry in node.inputs]
            is_copy = isinstance(node.operator, Identity) and node.operator.is_identity
            may_skip = not keeps_copies and heads.isdisjoint(node.outputs)
            if is_copy and may_skip:
                self._skips_copies, originals[Entry(node)] = True, reads[0]
            elif not node.is_variable:
                call, arguments = self._bind(node, reads)
                if isinstance(node.operator, AmpCast | AmpMulticast) and may_skip:
                    self._skips_copies, call = True, unless_idle(node, call)
                gives_list = len(node.outputs) > 1 or isinstance(node.operator, ControlFlow)
                self._calls.append(Step(call, arguments, list(node.outputs) if gives_list else Entry(node), node))
        # A result never shares memory with an input.
        self._results: list[Hashable] = list(graph.heads)
        for place, head in enumerate(graph.heads):
            if head.node.is_variable:
                self._calls.append(Step(calls.identity, [head], place, head.node))
                self._results[place] = place
        self._steps = self._link(frozenset())

    def __call__(self, inputs: Sequence[NDArray]) -> list[NDArray]:
        if len(inputs) != len(self._inputs):
            raise InvalidValueError(f"the graph is given {len(inputs)} arrays, expected {len(self._inputs)}")
        if self._skips_copies and (settings().recording or settings().training):
            return self._with_copies(inputs)
        shapes = self._resolved(tuple(array.shape for array in inputs)) if self._open_shapes else ()
        if (names := kept.get()) is None:
            return self._steps(*inputs, *shapes)
        nodes = frozenset(step.node for step in self._calls if names.holds(step.node.name))
        return self._keeping(nodes)(*inputs, *shapes)

    def _link(self, in_float32: frozenset[Node]) -> Steps:
        """Return the steps, each in its node's precision unless that is kept `in_float32`."""
        steps = []
        for step in self._calls:
            precision = "float32" if step.node in in_float32 else step.node.attrs.get(PRECISION)
            steps.append(step._replace(call=in_precision(precision, step.call)) if precision else step)
        return Steps([*map(Entry, self._inputs), *self._open_shapes], steps, self._results, (MXNetError,), blame)

    @functools.cached_property
    def _keeping(self) -> Callable[[frozenset[Node]], Steps]:
        return functools.lru_cache(maxsize=2)(self._link)

    @functools.cached_property
    def _with_copies(self) -> "Program":
        """Dropout, BlockGrad and their like are mere copies only in prediction."""
        return Program(self._graph, self._inputs, keeps_copies=True)

    @functools.cached_property
    def _resolved(self) -> Callable[[tuple[Shape, ...]], list[Shape]]:
        rule = functools.partial(_resolve, self._inputs, self._open_shapes)
        return functools.lru_cache(maxsize=64)(ShapeRule(rule, self._graph))

    def _bind(self, node: Node, reads: list[Entry]) -> tuple[Callable[..., Any], Sequence[object]]:
        """Return what to call for a node, and its arguments."""
        operator = node.operator
        if isinstance(operator, ControlFlow):
            return operator.expand, reads
        call, attributes = function(type(operator)), _attribute_values(operator)
        if operator.is_variadic():
            return functools.partial(call, **attributes), reads
        values: dict[str, object] = {name: Constant(value) for name, value in attributes.items()}
        if open_shape(node):
            self._open_shapes.append(node)
            values["shape"] = node
        return call, [*(entry or Constant(None) for entry in as_declared(operator, reads)), *values.values()]


def _resolve(inputs: Sequence[Node], nodes: Sequence[Node], graph: Graph, given: Sequence[Shape]) -> list[Shape]:
    """Return the shapes of `nodes`, which are open, when the `inputs` have the `given` ones."""
    shapes = infer_shapes(graph, dict(zip(map(Entry, inputs), given, strict=True)))
    for node in nodes:
        if not complete(shape := shapes[Entry(node)]):
            raise InvalidValueError(f"{node}: nothing decides the extents that are 0 in {show_shape(shape)}")
    return [show_shape(shapes[Entry(node)]) for node in nodes]


@functools.lru_cache(maxsize=4096)
def _attribute_values(operator: Operator) -> dict[str, object]:
    """Return the attributes in positional order, up to the last that was given."""
    names = list(operator.attributes())
    while names and names[-1] not in vars(operator):
        names.pop()
    return {name: plain(getattr(operator, name)) for name in names}
