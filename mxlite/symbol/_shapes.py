"""Shape inference over a graph, with no rule but each operator's `infer` and `parameters`.

Shapes flow forwards. An extent that is not known is tried with two stand-ins, and what comes out the same both times is
known. When that leaves inputs open, the extents around them are tried in their place, and one that alone fits is right.
"""

import functools
import itertools
import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import cast

import numpy as np

from mxlite._core import Extent
from mxlite._ops.movement.creation import FLOAT32
from mxlite._runtime import Operator, Shape, Spec
from mxlite._runtime.attributes import parse
from mxlite.errors import InvalidTypeError, InvalidValueError, MXNetError, UnsupportedError
from mxlite.symbol._graph import ControlFlow, Entry, Graph, Item, Node, Partial, as_declared, has_np_nodes

_STAND_INS = (5040, 10080)  # Most groups, strides and splits divide them.
_INT32 = np.dtype(np.int32)


def parse_shape(name: str, shape: object) -> Partial | None:
    """Read a shape in which, as in MXNet, 0 or -1 is an unknown extent and () is an unknown shape."""
    extents = parse(f"the shape of {name}", shape, tuple[int, ...] | None)
    if extents and min(extents) < -1:
        raise InvalidValueError(f"the shape of {name} is {extents}, expected no negative extent")
    return tuple(extent if extent > 0 else None for extent in extents) if extents else None


def show_shape(shape: Partial | None) -> Shape:
    return tuple(extent or 0 for extent in shape or ())


def complete(shape: Partial | None) -> Shape | None:
    """Return `shape` if all of it is known."""
    return None if shape is None or None in shape else cast(Shape, shape)


def is_complete(shape: Partial | None) -> bool:
    """Tell whether all of `shape` is known. That of a 0-d array is false, though complete."""
    return complete(shape) is not None


def open_shape(node: Node) -> Partial | None:
    """Return the shape of a node such as `zeros((0, 8))`, whose users decide its unknown extents. Others have none."""
    shape = None if node.inputs else getattr(node.operator, "shape", None)
    return parse_shape(node.name, shape) if shape and min(shape) <= 0 else None


def infer_shapes(graph: Graph, known: Mapping[Entry, Partial | None]) -> dict[Entry, Partial]:
    """Return all that follows from the `known` shapes, and for other variables from those they were declared with."""
    shapes = {entry: shape for entry, shape in known.items() if shape is not None}
    for node in graph.variables:
        if Entry(node) not in shapes and (declared := parse_shape(node.name, node.attrs.get("__shape__"))):
            shapes[Entry(node)] = declared
    if (scalars := [node for node in graph.variables if node.attrs.get("__shape__") == "()"]) and has_np_nodes(graph):
        shapes = dict.fromkeys(map(Entry, scalars), ()) | shapes  # Elsewhere, () says that the shape is unknown.
    return _Solver(graph, shapes).solve()


def blame(node: Node, error: MXNetError) -> MXNetError:
    """Return `error` with the names of the node and of its inputs."""
    inputs = ", ".join(f"{name} is {entry.name!r}" for name, entry in node.named_inputs().items())
    cause = str(error).removeprefix(f"{node.operator.name}: ")
    return type(error)(f"{node}: {cause} ({inputs})" if inputs else f"{node}: {cause}")


def merge(name: str, old: Partial | None, new: Partial | None) -> Partial | None:
    """Return what two accounts of one shape tell together."""
    if old is None or new is None:
        return old if new is None else new
    if not _agree(old, new):
        raise InvalidValueError(f"{name!r} has shape {show_shape(old)}, expected {show_shape(new)}")
    return tuple(b if a is None else a for a, b in zip(old, new, strict=True))


class _Agenda:
    """A queue that holds no node twice."""

    def __init__(self) -> None:
        self._queue: deque[Node] = deque()
        self._members: set[Node] = set()

    def add(self, node: Node) -> None:
        if node not in self._members:
            self._members.add(node)
            self._queue.append(node)

    def pop(self) -> Node:
        self._members.remove(self._queue[0])
        return self._queue.popleft()

    def __bool__(self) -> bool:
        return bool(self._queue)


class _Solver:
    """Visits a node again only when a shape beside it has gained an extent, so the work is linear."""

    def __init__(self, graph: Graph, shapes: dict[Entry, Partial]) -> None:
        self._shapes = shapes
        self._users: defaultdict[Entry, list[Node]] = defaultdict(list)
        self._settled = set(graph.variables)
        self._ready, self._stuck = _Agenda(), _Agenda()
        for node in graph.nodes:
            self._ready.add(node)
            for entry in node.inputs:
                self._users[entry].append(node)

    def solve(self) -> dict[Entry, Partial]:
        while self._ready or self._stuck:
            visit, node = (self._forwards, self._ready.pop()) if self._ready else (self._sideways, self._stuck.pop())
            if node not in self._settled:
                try:
                    visit(node)
                except MXNetError as error:
                    raise blame(node, error) from None
        return self._shapes

    def _learn(self, entries: Sequence[Entry], shapes: Sequence[Partial | None]) -> None:
        for entry, shape in zip(entries, shapes, strict=True):
            old = self._shapes.get(entry)
            if shape != old and (merged := merge(entry.name, old, shape)) is not None and merged != old:
                self._shapes[entry] = merged
                for node in (entry.node, *self._users[entry]):
                    self._ready.add(node)

    def _known(self, entries: Sequence[Entry]) -> list[Partial | None]:
        return [self._shapes.get(entry) for entry in entries]

    def _forwards(self, node: Node) -> None:
        operator = node.operator
        if isinstance(operator, ControlFlow):
            self._learn([*node.inputs, *node.outputs], operator.shapes(tuple(self._known(node.inputs))))
            return
        if shape := open_shape(node):
            self._learn(node.outputs, [shape])
            return
        inputs = self._known(node.inputs)
        if inputs and inputs[0] and not all(map(is_complete, inputs[1:])):
            self._learn_parameters(node, inputs[0])
            inputs = self._known(node.inputs)
        if operator.has_dynamic_shape:
            return
        if all(map(is_complete, inputs)):
            self._settled.add(node)
            self._learn(node.outputs, _infer(operator, cast(tuple[Shape, ...], tuple(inputs))))
            return
        self._stuck.add(node)
        if None not in inputs:
            first, second = (_attempt(operator, _filled(inputs, {}, stand_in)) for stand_in in _STAND_INS)
            if first and second:
                # A slice stops at the end of its axis, which only a short one shows.
                short = _attempt(operator, _filled(inputs, {}, 1))
                alike = [short] if short and list(map(len, short)) == list(map(len, first)) else []
                self._learn(node.outputs, list(map(_common, first, second, *alike)))

    def _learn_parameters(self, node: Node, data: Partial) -> None:
        trials = _distinct(_filled([data], {}, stand_in)[0] for stand_in in _STAND_INS)
        try:
            results = [node.operator.parameters(Spec(shape, FLOAT32)) for shape in trials]
        except MXNetError:
            if complete(data):
                raise
            return
        for name, entry in node.named_inputs().items():
            # A shape that is known is left to `infer`, which may accept others than the usual one.
            if name in results[0] and not complete(self._shapes.get(entry)):
                self._learn([entry], [_common(results[0][name], results[-1][name])])

    def _sideways(self, node: Node) -> None:
        inputs, outputs = self._known(node.inputs), self._known(node.outputs)
        has_weights = type(node.operator).parameters is not Operator.parameters
        if inputs[0] is None and has_weights:  # Weights do not tell the rank of data.
            return
        for found in _deductions(node.operator, inputs, outputs):
            if found != inputs:
                self._learn(node.inputs, found)
                return


def _deductions(
    operator: Operator, inputs: Sequence[Partial | None], outputs: Sequence[Partial | None]
) -> Iterator[list[Partial | None]]:
    """Yield fuller shapes for `inputs`, with the ranks and extents that the operator leaves no choice about."""

    def fits(shapes: Sequence[Shape]) -> bool:
        results = _attempt(operator, shapes)
        return results is not None and all(
            known is None or _agree(known, result) for known, result in zip(outputs, results, strict=True)
        )

    def rank_is_free(shapes: Sequence[Shape]) -> bool:
        pairs = list(zip(inputs, shapes, strict=True))
        return fits([shape if known else (1, *shape) for known, shape in pairs]) or fits(
            [shape if known else (*shape, 1) for known, shape in pairs]
        )

    if None not in inputs and (solved := _solved(operator, inputs, outputs[0])) and fits(solved):
        yield [*solved]
    neighbours = _distinct(shape for shape in (*inputs, *outputs) if shape)
    if len(neighbours) > 1 and all(itertools.starmap(_agree, itertools.combinations(neighbours, 2))):
        neighbours.append(tuple(next(filter(None, extents), None) for extents in zip(*neighbours, strict=True)))
    for neighbour in _distinct(neighbours):
        ranked = [shape or (None,) * len(neighbour) for shape in inputs]
        axes = sorted({axis for shape in ranked for axis, extent in enumerate(shape) if extent is None})
        known = {axis: extent for axis, extent in enumerate(neighbour) if extent is not None}
        guesses = [{axis: extent for axis, extent in known.items() if axis in axes}]
        if None not in inputs:  # An operator may move an axis.
            guesses += [{axis: extent} for axis in axes for extent in known.values()]
            guesses += [_traced(operator, ranked, axes, known)] if len(axes) > 1 and neighbour == outputs[0] else []
        for guess in guesses:
            shapes = _filled(ranked, guess)
            if fits(shapes) and not (None in inputs and rank_is_free(shapes)):
                forced = {
                    axis: n
                    for axis, n in guess.items()
                    # A split or a reshape may ask only for a multiple.
                    if not any(fits(_filled(ranked, guess | {axis: other})) for other in (n + 1, 2 * n))
                }
                yield [tuple(forced.get(axis) if n is None else n for axis, n in enumerate(shape)) for shape in ranked]


def _traced(
    operator: Operator, inputs: Sequence[Partial], axes: Sequence[int], output: Mapping[int, int]
) -> dict[int, int]:
    """Mark each of the open `axes` with an extent of its own, and give it that of the output where the mark appears."""
    marks = {axis: _STAND_INS[0] * (axis + 1) for axis in axes}
    results = _attempt(operator, _filled(inputs, marks))
    places = {extent: place for place, extent in enumerate(results[0] if results else ()) if place in output}
    return {axis: output[places[mark]] for axis, mark in marks.items() if mark in places}


def _solved(operator: Operator, inputs: Sequence[Partial | None], output: Partial | None) -> list[Shape] | None:
    """Solve for the one unknown extent, where an extent of the output grows in step with it, as in a flattening."""
    # Both directions of a recurrent layer have weights of one size.
    most = 2 if operator.name == "_rnn_param_concat" else 1
    if output is None or not 0 < sum(shape.count(None) for shape in inputs if shape) <= most:
        return None
    if operator.is_view and len(inputs) == 1 and (whole := complete(output)):  # It keeps the size.
        extent = math.prod(whole) // math.prod(_filled(inputs, {}, 1)[0])
        return _filled(inputs, {}, extent) if extent else None
    first, second = _STAND_INS
    results = [_attempt(operator, _filled(inputs, {}, stand_in)) for stand_in in _STAND_INS]
    for wanted, low, high in zip(output, *(result[0] if result else () for result in results), strict=False):
        if wanted is not None and low != high:
            extent = first + (wanted - low) * (second - first) // (high - low)
            # Strides and rounding give one output for several extents.
            return _filled(inputs, {}, extent) if extent > 0 and high - low >= second - first else None
    return None


def _filled(shapes: Sequence[Partial | None], by_axis: Mapping[int, int], rest: int = _STAND_INS[0]) -> list[Shape]:
    return [tuple(by_axis.get(axis, rest) if n is None else n for axis, n in enumerate(s or ())) for s in shapes]


def _distinct(items: Iterable[Item]) -> list[Item]:
    """Drop repeats without hashing, which would pin a recorded extent to its value."""
    found: list[Item] = []
    for item in items:
        if item not in found:
            found.append(item)
    return found


def _agree(first: Partial, second: Partial) -> bool:
    return len(first) == len(second) and all(a == b or None in (a, b) for a, b in zip(first, second, strict=True))


def _common(*shapes: Shape) -> Partial | None:
    if len(set(map(len, shapes))) > 1:
        return None
    return tuple(extents[0] if len(_distinct(extents)) == 1 else None for extents in zip(*shapes, strict=True))


def _attempt(operator: Operator, shapes: Sequence[Shape]) -> list[Shape] | None:
    try:
        return _infer(operator, tuple(shapes))
    except MXNetError:
        return None


def infer_specs(operator: Operator, inputs: Sequence[Spec]) -> list[Spec]:
    inferred = operator.infer(*as_declared(operator, inputs))
    specs = [inferred] if isinstance(inferred, Spec) else list(inferred)
    del specs[len(specs) - len(operator.mutates) :]  # The new values of states are no outputs.
    if len(specs) != len(operator.output_names()):
        raise UnsupportedError(f"it has {len(specs)} outputs without names, so it cannot be part of a graph")
    return specs


def _infer(operator: Operator, shapes: tuple[Shape, ...]) -> list[Shape]:
    is_recorded = Extent in map(type, itertools.chain.from_iterable(shapes))
    return (_output_shapes.__wrapped__ if is_recorded else _output_shapes)(operator, shapes)


@functools.lru_cache(maxsize=4096)
def _output_shapes(operator: Operator, shapes: tuple[Shape, ...]) -> list[Shape]:
    """Return the shapes of the outputs. They do not depend on dtypes, so any that the operator accepts will do."""
    if len(usual := operator.usual_dtypes()) >= len(shapes) > 0:
        return [spec.shape for spec in infer_specs(operator, list(map(Spec, shapes, usual)))]
    refusals = []
    own = getattr(operator, "dtype", None) or FLOAT32
    for first, rest in [(FLOAT32, FLOAT32), (FLOAT32, own), (FLOAT32, _INT32), (_INT32, _INT32)]:
        specs = [Spec(shape, rest if position else first) for position, shape in enumerate(shapes)]
        try:
            return [spec.shape for spec in infer_specs(operator, specs)]
        except InvalidTypeError as error:
            refusals.append(error)
    raise refusals[0]
