"""A graph compiled to a flat list of calls into the dispatcher."""

import functools
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, TypeAlias

from mxlite._core import NDArray
from mxlite._ops.movement.convert import AmpCast, AmpMulticast
from mxlite._ops.movement.identity import Identity
from mxlite._runtime import Operator, Shape, calls, function
from mxlite._runtime.attributes import plain
from mxlite._runtime.caller import runs_layers
from mxlite._runtime.config import settings
from mxlite._runtime.layer_errors import Kept, kept
from mxlite.errors import InvalidValueError, MXNetError
from mxlite.symbol._graph import ControlFlow, Entry, Graph, Node, as_declared
from mxlite.symbol._mixed_precision import PRECISION, in_precision, unless_idle
from mxlite.symbol._refitting import ShapeRule
from mxlite.symbol._shapes import blame, complete, infer_shapes, open_shape, show_shape

# What to call, what picks its arguments from the slots, where the results go, the slots that no later step reads,
# and the node. Python unpacks a plain tuple faster than a named one.
_Step: TypeAlias = tuple[Callable[..., Any], Callable[[list[Any]], Sequence[Any]], int | slice, list[int], Node]


class Program:
    """Computes a graph's outputs from arrays of any shapes. It keeps no arrays, so threads may share it.

    A run works on a list of slots, which hold the inputs, the attributes' values and each step's results.
    `inputs` are the graph's variables in the order in which calls give them.
    """

    def __init__(self, graph: Graph, inputs: Sequence[Node], keeps_copies: bool = False) -> None:
        self._graph, self._inputs = graph, inputs
        self._slots: list[Any] = [None] * len(inputs)
        self._steps: list[_Step] = []
        self._open_shapes: dict[Node, int] = {}
        self._bare_calls: dict[Node, Callable[..., Any]] = {}  # Those of nodes with a precision, without it.
        self._skips_copies = False

        slot_of = {Entry(node): slot for slot, node in enumerate(inputs)}
        last_use: dict[int, _Step] = {}
        heads = set(graph.heads)
        for node in graph.nodes:
            reads = [slot_of[entry] for entry in node.inputs]
            is_copy = isinstance(node.operator, Identity) and node.operator.is_identity
            may_skip = not keeps_copies and heads.isdisjoint(node.outputs)
            if is_copy and may_skip:
                self._skips_copies = True
                slot_of[Entry(node)] = reads[0]
            elif not node.is_variable:
                call, arguments = self._bind(node, reads)
                if isinstance(node.operator, AmpCast | AmpMulticast) and may_skip:
                    self._skips_copies, call = True, unless_idle(node, call)
                elif PRECISION in node.attrs:
                    self._bare_calls[node] = call
                    call = in_precision(node.attrs[PRECISION], call)
                writes = self._add_step(node, call, arguments)
                slot_of.update(zip(node.outputs, writes, strict=True))
                last_use.update(dict.fromkeys([*reads, *writes], self._steps[-1]))
        # A result never shares memory with an input.
        self._results = [
            self._add_step(head.node, calls.identity, [slot_of[head]])[0] if head.node.is_variable else slot_of[head]
            for head in graph.heads
        ]
        for slot in last_use.keys() - {*self._results, *range(len(inputs))}:
            *_, spent, _ = last_use[slot]
            spent.append(slot)

    def __call__(self, inputs: Sequence[NDArray]) -> list[NDArray]:
        if len(inputs) != len(self._inputs):
            raise InvalidValueError(f"the graph is given {len(inputs)} arrays, expected {len(self._inputs)}")
        if self._skips_copies and (settings().recording or settings().training):
            return self._with_copies(inputs)
        slots = self._slots.copy()
        slots[: len(inputs)] = inputs
        if self._open_shapes:
            shapes = self._resolved(tuple(array.shape for array in inputs))
            for slot, shape in zip(self._open_shapes.values(), shapes, strict=True):
                slots[slot] = shape
        steps = self._steps if (names := kept.get()) is None else self._steps_keeping(names)
        for call, fetch, target, spent, node in steps:
            try:
                slots[target] = call(*fetch(slots))
            except MXNetError as error:
                raise blame(node, error) from None
            for slot in spent:
                slots[slot] = None
        return [slots[slot] for slot in self._results]

    def _steps_keeping(self, names: Kept) -> list[_Step]:
        """Return the steps, with those of the named nodes in float32."""
        steps = self._steps.copy()
        for place, (call, fetch, target, spent, node) in enumerate(steps):
            if names.holds(node.name):
                steps[place] = in_precision("float32", self._bare_calls.get(node, call)), fetch, target, spent, node
        return steps

    @functools.cached_property
    def _with_copies(self) -> "Program":
        """Dropout, BlockGrad and their like are mere copies only in prediction."""
        return Program(self._graph, self._inputs, keeps_copies=True)

    @functools.cached_property
    def _resolved(self) -> Callable[[tuple[Shape, ...]], list[Shape]]:
        rule = functools.partial(_resolve, self._inputs, list(self._open_shapes))
        return functools.lru_cache(maxsize=64)(ShapeRule(rule, self._graph))

    def _new_slot(self, value: object = None) -> int:
        self._slots.append(value)
        return len(self._slots) - 1

    def _bind(self, node: Node, reads: list[int]) -> tuple[Callable[..., Any], list[int]]:
        """Return what to call for a node, and the slots of its arguments."""
        operator = node.operator
        if isinstance(operator, ControlFlow):
            return operator.expand, reads
        call, attributes = function(type(operator)), _attribute_values(operator)
        if operator.is_variadic():
            return functools.partial(call, **attributes), reads
        slots = {name: self._new_slot(value) for name, value in attributes.items()}
        if open_shape(node):
            self._open_shapes[node] = slots["shape"]
        inputs = [self._new_slot() if slot is None else slot for slot in as_declared(operator, reads)]
        return call, [*inputs, *slots.values()]

    def _add_step(self, node: Node, call: Callable[..., Any], reads: list[int]) -> list[int]:
        writes = [self._new_slot() for _ in node.output_names]
        gives_list = len(writes) > 1 or isinstance(node.operator, ControlFlow)
        # With one index an itemgetter would give the item, and not a sequence.
        fetch = itemgetter(*reads) if len(reads) > 1 else itemgetter(_span(reads))
        self._steps.append((call, fetch, _span(writes) if gives_list else writes[0], [], node))
        return writes


runs_layers(Program.__call__, "node")


def _resolve(inputs: Sequence[Node], nodes: Sequence[Node], graph: Graph, given: Sequence[Shape]) -> list[Shape]:
    """Return the shapes of `nodes`, which are open, when the `inputs` have the `given` ones."""
    shapes = infer_shapes(graph, dict(zip(map(Entry, inputs), given, strict=True)))
    for node in nodes:
        if not complete(shape := shapes[Entry(node)]):
            raise InvalidValueError(f"{node}: nothing decides the extents that are 0 in {show_shape(shape)}")
    return [show_shape(shapes[Entry(node)]) for node in nodes]


def _span(slots: Sequence[int]) -> slice:
    return slice(slots[0], slots[-1] + 1) if slots else slice(0)


@functools.lru_cache(maxsize=4096)
def _attribute_values(operator: Operator) -> dict[str, object]:
    """Return the attributes in positional order, up to the last that was given."""
    names = list(operator.attributes())
    while names and names[-1] not in vars(operator):
        names.pop()
    return {name: plain(getattr(operator, name)) for name in names}
