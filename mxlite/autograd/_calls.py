"""The node of an operator's call, which saves what the operator's gradient rules name, and runs them."""

import functools
import inspect
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any, NamedTuple, cast

from mxlite import _core
from mxlite._core import NDArray
from mxlite._ops.adjoints import zeros
from mxlite._runtime import Call, Operator
from mxlite._runtime.reference import argument_names, with_arguments
from mxlite._runtime.route import Description
from mxlite._runtime.sparse import densified
from mxlite.autograd._tape import Gradients, Node, carried, carried_spec, origin_of, overwritten
from mxlite.errors import UnsupportedError


class _Rule(NamedTuple):
    compute: Callable[..., Any]
    position: int | None  # Of the one input whose gradient it gives. None if it gives all.
    parameters: tuple[str, ...]


def _find_rules(definition: type[Operator]) -> list[_Rule]:
    """Return the rules of the nearest class that has any, so that a subclass may change their form."""
    positions = {"gradient": None} | {f"gradient_{name}": place for place, name in enumerate(definition.input_names())}
    nearest: Container[str] = next((vars(base) for base in definition.__mro__ if vars(base).keys() & positions), {})
    names = ["gradient"] if "gradient" in nearest else [name for name in positions if name != "gradient"]
    methods = {name: getattr(definition, name) for name in names if getattr(definition, name, None)}
    return [
        _Rule(method, positions[name], tuple(inspect.signature(method).parameters)[1:])
        for name, method in methods.items()
    ]


_rules = cast(Callable[[type[Operator]], list[_Rule]], functools.cache(_find_rules))


def has_gradient(definition: type[Operator]) -> bool:
    return definition.has_zero_gradient or bool(_rules(definition))


class CallNode(Node):
    __slots__ = ("_call", "_op", "_reads_dense", "_saved")

    def __init__(
        self,
        op: Operator,
        inputs: Sequence[NDArray | None],
        outputs: Sequence[NDArray],
        reads_dense: bool,
        call: Call | None = None,
    ) -> None:
        super().__init__(inputs, outputs)
        self._op, self._call, self._reads_dense = op, call, reads_dense
        # Inputs by position, and then outputs.
        arrays = [*inputs, *outputs]
        wanted = [origin is not None and getattr(origin[0], "request", "") != "null" for origin in self.inputs]
        places = {place for rule in self._due(wanted) for name in rule.parameters for place in self._places(name)}
        self._saved = {place: _core.Saved(array) for place in places if (array := arrays[place]) is not None}

    @property
    def has_zero_gradient(self) -> bool:
        return self._op.has_zero_gradient

    @property
    def takes_sparse_gradient(self) -> bool:
        return self._op.takes_sparse_gradient

    def free(self) -> None:
        super().free()
        self._saved = {}

    def gradients(self, grads: Gradients, wanted: Sequence[bool]) -> Gradients:
        op = self._op
        results: list[NDArray | None] = [None] * len(wanted)
        if op.has_zero_gradient:
            return results
        if not _rules(type(op)):
            raise UnsupportedError(
                f"{op.name} has no gradient. Call `detach()` on its inputs, or write one with autograd.Function"
            )
        for rule in self._due(wanted):
            if "grads" not in rule.parameters and any(grad is not None for grad in grads[1:]):
                raise UnsupportedError(f"only the first output of {op.name} has a gradient; `detach()` the others")
            found = rule.compute(op, *(self._argument(name, grads, wanted) for name in rule.parameters))
            found = found if isinstance(found, list | tuple) else [found]
            first = rule.position or 0
            results[first : first + len(found)] = found
        return results

    def _due(self, wanted: Sequence[bool]) -> Iterator[_Rule]:
        if not self._op.has_zero_gradient:
            for rule in _rules(type(self._op)):
                if any(wanted) if rule.position is None else wanted[rule.position]:
                    yield rule

    def _places(self, name: str) -> Sequence[int]:
        """Return the arrays that a rule's parameter stands for."""
        count, names = len(self.specs), self._op.input_names()
        if name in ("out", "outs"):
            return range(count, count + (1 if name == "out" else len(self.outputs)))
        if name == "hidden":
            return range(count + 1, count + len(self.outputs))
        if name not in names or name == "grad":
            return ()
        return range(count) if self._op.is_variadic() else [names.index(name)]

    def _argument(self, name: str, grads: Gradients, wanted: Sequence[bool]) -> object:
        match name:
            case "grad":
                return zeros(carried_spec(self.outputs[0])) if grads[0] is None else grads[0]
            case "grads":
                return grads
            case "wanted":
                return wanted
            case "specs":
                return [spec and carried_spec(spec) for spec in self.specs]
            case "out_specs":
                return list(map(carried_spec, self.outputs))
        arrays = [self._load(place, name) for place in self._places(name)]
        return arrays if name in ("outs", "hidden") or (name != "out" and self._op.is_variadic()) else arrays[0]

    def _load(self, place: int, name: str) -> NDArray | None:
        count = len(self.specs)
        if place < count and self.specs[place] is None:
            return None
        array = self._saved[place].load()
        if array is None:
            raise overwritten(self._op.name, name if place < count else "result")
        array._origin = self.inputs[place] if place < count else (self, place - count)
        # Rules take one dtype, so they read an input as the kernel did. A dialect may have promoted it.
        if (
            place < count
            and (call := self._call)
            and not call.absent
            and self.specs[place] != (read := call.inputs[place])
        ):
            array = array.astype(read.dtype, copy=False)
        return carried(densified(array) if self._reads_dense else array)


def record_call(description: Description, arguments: Sequence[float], inputs: list[Any], results: Any) -> None:
    """Put a call that has run on the tape, if one of its inputs is."""
    if any(map(origin_of, inputs)):
        decision = description.decision
        for position in decision.call.absent:
            inputs.insert(position, None)
        op = with_arguments(decision.op, argument_names(decision.op), arguments)
        reads_dense = bool(decision.sparse) and (op.saves_dense or not decision.row.is_sparse)
        CallNode(op, inputs, results if isinstance(results, list) else [results], reads_dense, decision.call)
