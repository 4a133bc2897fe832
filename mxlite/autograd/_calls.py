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
from mxlite._runtime import Call, Operator
from mxlite._runtime.reference import argument_names, with_arguments
from mxlite._runtime.route import Description
from mxlite._runtime.sparse import densified
from mxlite.autograd._tape import Gradients, Node, carried, carried_spec, dense_specs, overwritten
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


# What gives a rule one of its arguments: None for the gradient of the only output, the place of an array that is read
# as it was saved, a constant in a tuple, or else a function of the node and its outputs' gradients.
_Reader: TypeAlias = int | tuple[object] | Callable[["CallNode", Gradients], Any] | None


class _Backward(NamedTuple):
    """What it takes to find the gradients of some of a call's inputs."""

    steps: list[tuple[Callable[..., Any], int, list[_Reader]]]  # Each rule, with the first input that it serves.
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
        steps = [
            (rule.compute, rule.position or 0, [self._reader(name, wanted) for name in rule.parameters]) for rule in due
        ]
        if not has_gradient(type(self.op)):
            steps = [(_refuse, 0, [])]
        elif len(self.outputs) > 1 and any("grads" not in rule.parameters for rule in due):
            steps.insert(0, (_refuse_later_outputs, 0, [self._reader("grads", wanted)]))
        return _Backward(steps, [place for place in places if self._as_read[place]])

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
            case "grad" if len(self.outputs) == 1 and not self.op.starts_gradient:
                return None
            case "grad":
                return lambda node, grads: zeros(carried_spec(node.outputs[0])) if grads[0] is None else grads[0]
            case "grads":
                return lambda node, grads: grads
            case "wanted":
                return (wanted,)
            case "specs" | "out_specs":
                return ([spec and carried_spec(spec) for spec in (self.specs if name == "specs" else self.outputs)],)
        places = self._places(name)
        if name in ("outs", "hidden") or (name != "out" and self.op.is_variadic()):
            return lambda node, grads: [node.form.load(node, place) for place in places]
        (place,) = places
        read, saved = self._as_read[place], [*self.specs, *self.outputs][place]
        if read and carried_spec(read).dtype == read.dtype == saved.dtype and not self._reads_dense:
            return place
        return lambda node, grads: node.form.load(node, place)

    def load(self, node: "CallNode", place: int) -> NDArray | None:
        if (read := self._as_read[place]) is None:
            return None
        array = _core.load_saved(node, place).astype(read.dtype, copy=False)
        return carried(densified(array) if self._reads_dense else array)


def _refuse(op: Operator) -> None:
    raise UnsupportedError(
        f"{op.name} has no gradient. Call `detach()` on its inputs, or write one with autograd.Function"
    )


def _refuse_later_outputs(op: Operator, grads: Gradients) -> Gradients:
    if any(grad is not None for grad in grads[1:]):
        raise UnsupportedError(f"only the first output of {op.name} has a gradient; `detach()` the others")
    return []


class CallNode(Node):
    """The core makes, runs and frees these, in kernels/python/dispatch/recording.cc."""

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

    def refuse_overwritten(self, place: int) -> None:
        op = self.form.op
        subject = "result" if place >= len(self.specs) else op.input_names()[0 if op.is_variadic() else place]
        raise overwritten(op.name, subject)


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
