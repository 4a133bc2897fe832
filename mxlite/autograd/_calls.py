"""The node of an operator's call, which saves what the operator's gradient rules name, and runs them.

Calls that share a route differ only in their values and arguments. So all else is worked out once, as a `Form`.
"""

import functools
import inspect
import weakref
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple, TypeAlias, cast

from mxlite import _core
from mxlite._core import NDArray
from mxlite._ops.adjoints import zeros
from mxlite._runtime import Call, DType, Operator
from mxlite._runtime.reference import argument_names, with_arguments
from mxlite._runtime.route import Description
from mxlite._runtime.sparse import densified
from mxlite.autograd._tape import Gradients, Node, carried_spec, dense_specs, overwritten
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


# It gives a rule one of its arguments, from the node and its outputs' gradients.
_Reader: TypeAlias = Callable[["CallNode", Gradients], Any]


class _Backward(NamedTuple):
    """What it takes to find the gradients of some of a call's inputs."""

    rules: list[tuple[_Rule, list[_Reader]]]
    places: list[int]  # Of the arrays that they read: inputs by position, and then outputs.


class _Backwards(dict[tuple[bool, ...], _Backward]):
    """A form's backward steps, by which inputs want their gradients."""

    def __init__(self, form: "Form") -> None:
        self._form = weakref.proxy(form)

    def __missing__(self, wanted: tuple[bool, ...]) -> _Backward:
        return self.setdefault(wanted, self._form.backward(wanted))


class Form:
    """All that the tape needs of a call but its arrays and arguments."""

    def __init__(
        self,
        op: Operator,
        inputs: Sequence[NDArray | None],
        outputs: Sequence[NDArray],
        reads_dense: bool = False,
        call: Call | None = None,
    ) -> None:
        self.op, self.argument_names = op, argument_names(op)
        self.specs, self.outputs = dense_specs(inputs), dense_specs(outputs)
        self.absent, self._reads_dense = call.absent if call else (), reads_dense
        # Rules take one dtype, so they read an input as the kernel did. A dialect may have promoted it.
        self._as_read = [*(call.inputs if call and not call.absent else self.specs)[: len(inputs)], *self.outputs]
        self.backwards = _Backwards(self)

    def backward(self, wanted: tuple[bool, ...]) -> _Backward:
        rules = [] if self.op.has_zero_gradient else _rules(type(self.op))
        due = [rule for rule in rules if (any(wanted) if rule.position is None else wanted[rule.position])]
        places = {place for rule in due for name in rule.parameters for place in self._places(name)}
        return _Backward(
            [(rule, [self._reader(name, wanted) for name in rule.parameters]) for rule in due],
            [place for place in places if self._as_read[place]],
        )

    def _places(self, name: str) -> Sequence[int]:
        """Return the arrays that a rule's parameter stands for."""
        count, names = len(self.specs), self.op.input_names()
        if name in ("out", "outs"):
            return range(count, count + (1 if name == "out" else len(self.outputs)))
        if name == "hidden":
            return range(count + 1, count + len(self.outputs))
        if name not in names or name == "grad":
            return ()
        return range(count) if self.op.is_variadic() else [names.index(name)]

    def _reader(self, name: str, wanted: Sequence[bool]) -> _Reader:
        match name:
            case "grad":
                return lambda node, grads: zeros(carried_spec(node.outputs[0])) if grads[0] is None else grads[0]
            case "grads":
                return lambda node, grads: grads
            case "wanted":
                return lambda node, grads: wanted
            case "specs" | "out_specs":
                specs = [spec and carried_spec(spec) for spec in (self.specs if name == "specs" else self.outputs)]
                return lambda node, grads: specs
        loaders = [self._loader(place, name) for place in self._places(name)]
        if name in ("outs", "hidden") or (name != "out" and self.op.is_variadic()):
            return lambda node, grads: [load(node, grads) for load in loaders]
        return loaders[0]

    def _loader(self, place: int, name: str) -> _Reader:
        if (read := self._as_read[place]) is None:
            return lambda node, grads: None
        output, reads_dense = place - len(self.specs), self._reads_dense
        stored = self.specs[place] if output < 0 else read
        casts: list[DType] = [read.dtype] if read.dtype != stored.dtype else []
        casts += [carried.dtype] if (carried := carried_spec(read)) is not read else []

        def load(node: CallNode, grads: Gradients) -> NDArray:
            array: NDArray | None = node.saved[place].load()
            if array is None:
                raise overwritten(node.form.op.name, name if output < 0 else "result")
            array._origin = node.inputs[place] if output < 0 else (node, output)
            array = densified(array) if reads_dense else array
            for dtype in casts:
                array = array.astype(dtype)
            return array

        return load


class CallNode(Node):
    """Only the core makes these, in kernels/python/dispatch/recording.cc."""

    __slots__ = ("arguments", "form", "saved")

    arguments: Sequence[float]
    form: Form
    saved: Sequence[Any]  # By place, with None for what no rule reads.

    @property
    def _op(self) -> Operator:
        """The operator, with this call's arguments."""
        return with_arguments(self.form.op, self.form.argument_names, self.arguments)

    @property
    def has_zero_gradient(self) -> bool:
        return self.form.op.has_zero_gradient

    @property
    def starts_gradient(self) -> bool:
        return self.form.op.starts_gradient

    @property
    def takes_sparse_gradient(self) -> bool:
        return self.form.op.takes_sparse_gradient

    def free(self) -> None:
        self.inputs, self.is_freed, self.saved = (), True, ()

    def gradients(self, grads: Gradients, wanted: tuple[bool, ...]) -> Gradients:
        form = self.form
        op = self._op if self.arguments else form.op
        rules = form.backwards[wanted].rules
        if not rules and not has_gradient(type(op)):
            raise UnsupportedError(
                f"{op.name} has no gradient. Call `detach()` on its inputs, or write one with autograd.Function"
            )
        results: list[NDArray | None] = [None] * len(wanted)
        for (compute, position, parameters), readers in rules:
            if len(grads) > 1 and "grads" not in parameters and any(grad is not None for grad in grads[1:]):
                raise UnsupportedError(f"only the first output of {op.name} has a gradient; `detach()` the others")
            found = compute(op, *[read(self, grads) for read in readers])
            first = position or 0
            if isinstance(found, (list, tuple)):
                results[first : first + len(found)] = found
            else:
                results[first] = found
        return results


def record_call(description: Description, arguments: Sequence[float], arrays: list[Any], inputs: int) -> Form:
    """Record the first call of a route, and return the form from which the core records later ones.

    The first `inputs` of the arrays are its inputs, and the rest its outputs.
    """
    decision = description.decision
    for position in decision.call.absent:
        arrays.insert(position, None)
        inputs += 1
    reads_dense = bool(decision.sparse) and (decision.op.saves_dense or not decision.row.is_sparse)
    form = Form(decision.op, arrays[:inputs], arrays[inputs:], reads_dense, decision.call)
    _core.record_node(form, arguments, arrays)
    return form
