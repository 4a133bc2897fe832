"""Inference over a graph at new shapes. Like planning, it is recorded on extents, and the core replays it."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from mxlite._core import Formula
from mxlite._runtime import Shape
from mxlite.symbol._graph import ControlFlow, Graph

Result = TypeVar("Result")

_KEPT_FORMULAS = 16
_LARGEST_EXTENT = 2**63 - 1


class ShapeRule(Generic[Result]):
    """Calls `rule(graph, shapes, *context)`, which must depend on nothing else. Nobody may change its results.

    Other shapes of the same ranks, with an equal context, run no Python unless the rule would take another path.
    """

    def __init__(self, rule: Callable[..., Result], graph: Graph) -> None:
        self._rule, self._graph = rule, graph
        self._formulas: list[tuple[object, Formula]] = []  # The newest first. Threads replace it whole.
        # Users' rules see plain integers, and control flow keeps the shapes that it has seen.
        self._is_recordable = all(
            node.operator.is_built_in and not isinstance(node.operator, ControlFlow) for node in graph.nodes
        )

    def __call__(self, shapes: Sequence[Shape], *context: object) -> Result:
        numbers, ranks = [*itertools.chain.from_iterable(shapes)], tuple(map(len, shapes))
        if not self._is_recordable or max(numbers, default=0) > _LARGEST_EXTENT:
            return self._rule(self._graph, shapes, *context)
        result: Result
        for key, formula in self._formulas:
            if key == (ranks, context) and (result := formula(numbers)) is not None:
                return result

        def on_extents(extents: list[Any]) -> Result:
            rest = iter(extents)
            return self._rule(self._graph, [tuple(itertools.islice(rest, rank)) for rank in ranks], *context)

        try:
            formula = Formula(on_extents, numbers)
        except Exception:
            pass  # If the shapes are at fault, the plain call words the error.
        else:
            self._formulas = [((ranks, context), formula), *self._formulas[: _KEPT_FORMULAS - 1]]
            result = formula(numbers)
            return result
        result = self._rule(self._graph, shapes, *context)
        self._is_recordable = False
        return result
