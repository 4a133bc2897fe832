"""Where calls enter the dispatcher: operator functions, and the hooks that the core calls on a cache miss."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mxlite import _core
from mxlite._core import NDArray, Request
from mxlite._runtime import config
from mxlite._runtime.attributes import Argument, parse, plain
from mxlite._runtime.fusion import fuse
from mxlite._runtime.operator import REQUIRED, Operator, Spelling, built_in_name, find_operator
from mxlite._runtime.plan import Call
from mxlite._runtime.profile import observe, origin, planned
from mxlite._runtime.reference import argument_names
from mxlite._runtime.route import Destination, compose
from mxlite._runtime.spec import Spec
from mxlite._runtime.table import on_one_table
from mxlite.errors import InvalidTypeError, InvalidValueError, MXNetError, named

# A write into one of the call's inputs is the in-place request.
_REQUESTS = {"write": Request.WRITE, "inplace": Request.WRITE, "add": Request.ADD, "null": Request.NULL}


class Stopped(BaseException):
    """Carries what `explain` asks for out of a function, in place of running its first call."""


_functions: dict[type[Operator] | Spelling, _core.Function] = {}
_built_in: dict[str, _core.Function] = {}  # By first name. The core has `function` define each at its first use.


def function_named(name: str) -> _core.Function:
    """Return the callable of an operator, without loading its definition."""
    if (first := built_in_name(name)) is None:
        return function(find_operator(name))
    return _built_in.get(first) or _built_in.setdefault(first, _core.new_function(first))


def function(called: type[Operator] | Spelling) -> _core.Function:
    """Return the callable of an operator, or of a dialect's spelling of one."""
    if called in _functions:
        return _functions[called]
    definition = called.definition if isinstance(called, Spelling) else called
    inputs = [(name.strip("?"), name.endswith("?")) for name in definition.inputs if not name.startswith("*")]
    attributes = [
        (name, (0 if attribute.default is REQUIRED else attribute.default) if attribute.is_argument else None)
        for name, attribute in definition.attributes().items()
    ]
    name = definition.name
    is_announced = built_in_name(name) is not None and called is find_operator(name)
    result = function_named(name) if is_announced else _core.new_function(name)
    members = {
        "__qualname__": name,
        "__module__": "mxlite.nd",
        "__doc__": definition.__doc__,
        "_definition": definition,
    }
    for member, value in members.items():
        setattr(result, member, value)
    _core.define_function(result, called, inputs, definition.is_variadic(), attributes)
    return _functions.setdefault(called, result)


def invoke(function: _core.Function, /, *args: Any, req: str = "write", **kwargs: Any) -> Any:
    """Call an operator with a request for `out=`: 'write' (or 'inplace'), 'add', or 'null', which only validates."""
    request = _REQUESTS.get(str(req))
    if request is None:
        raise InvalidValueError(f"req is {req!r}, expected one of write, inplace, add, null")
    if request is not Request.WRITE and kwargs.get("out") is None:
        raise InvalidValueError(f"req is {req!r}, which needs out=")
    return _core.invoke(function, args, kwargs, request)


@contextlib.contextmanager
def _naming(definition: type[Operator] | Spelling, label: object) -> Iterator[None]:
    try:
        yield
    except MXNetError as error:
        subject = definition.name if label is None else f"{definition.name} {label!r}"
        raise named(subject, error) from error.__cause__


def _parse(definition: type[Operator], attributes: Mapping[str, object], label: object) -> Operator:
    with _naming(definition, label):
        return definition(**attributes)


def _parse_argument(definition: type[Operator], name: str, value: object, label: object) -> float:
    with _naming(definition, label):
        number: float = parse(name, value, Argument)
        return number


def _check_destinations(op: Operator, inferred: Sequence[Spec], destinations: Sequence[Destination]) -> None:
    if len(destinations) != len(inferred):
        raise InvalidValueError(f"out has {len(destinations)} arrays, expected {len(inferred)}")
    for result, (given, _) in zip(inferred, destinations, strict=True):
        if given.shape != result.shape and not op.has_dynamic_shape:
            raise InvalidValueError(f"out has shape {given.shape}, expected the result's {result.shape}")
        if given.dtype != result.dtype and not op.casts_to_out:
            raise InvalidTypeError(f"out has dtype {given.dtype}, expected the result's {result.dtype}")


def blank(spec: Spec) -> NDArray:
    """Return an array that is about to be overwritten. No kernel may read it before."""
    return _core.encode(spec, lambda allocate: allocate(0)) if spec.is_encoded else _core.empty(spec)


def _mutating_route(
    op: Operator,
    inputs: Sequence[Spec | None],
    outputs: Sequence[Spec],
    destinations: Sequence[Destination],
    request: Request,
    modes: int,
    threads: int,
) -> _core.Route:
    """Return a route that makes the call again, with the inputs that it mutates at the end of `out=`."""
    visible, names = outputs[: -len(op.mutates)], argument_names(op)
    states, adds = list(map(op.input_names().index, op.mutates)), request == Request.ADD
    if destinations:
        _check_destinations(op, visible, destinations)
    route = compose(op, _call(inputs, outputs, False, modes, threads), [], adds=False)
    made = [spec.in_stype(result.stype) for spec, result in zip(visible, route.description.outputs, strict=False)]

    def run(arguments: Sequence[float], arrays: list[NDArray], given: list[NDArray]) -> Any:
        results = given if given and not adds else list(map(blank, made))
        attributes = vars(op) | dict(zip(names, arguments, strict=True))
        function(type(op))(*arrays, **attributes, out=[*results, *(arrays[state] for state in states)])
        for destination, result in zip(given if adds else [], results, strict=False):
            destination += result
        return results if len(results) > 1 else results[0]

    route.expansion = run
    return route


def _unrecorded_route(
    op: Operator, inputs: Sequence[Spec | None], outputs: Sequence[Spec], request: Request, modes: int, threads: int
) -> _core.Route:
    """Return a route that makes a mutating call again with recording off, if that loses no gradient."""
    names = argument_names(op)

    def run(arguments: Sequence[float], arrays: list[NDArray], given: list[NDArray]) -> Any:
        if any(array._origin and not array._origin[0].is_freed for array in (*arrays, *given)):
            raise MXNetError(f"{op.name}: an update in place cannot be recorded; call it under `autograd.pause()`")
        attributes = vars(op) | dict(zip(names, arguments, strict=True))
        with config.UNRECORDED:
            return _core.invoke(function(type(op)), tuple(arrays), attributes | {"out": given or None}, request)

    route = compose(op, _call(inputs, outputs, False, modes, threads), [], adds=False)
    route.expansion = run
    return route


def _call(inputs: Sequence[Spec | None], outputs: Sequence[Spec], has_out: bool, modes: int, threads: int) -> Call:
    present = tuple(spec for spec in inputs if spec is not None)
    absent = tuple(position for position, spec in enumerate(inputs) if spec is None)
    return Call(present, tuple(outputs), has_out, config.decode(modes), threads, absent)


def _resolve(
    definition: type[Operator] | Spelling,
    attributes: Mapping[str, object],
    label: object,
    inputs: Sequence[Spec | None],
    given: Sequence[tuple[Spec, bool]],
    request: Request,
    modes: int,
    threads: int,
) -> _core.Route:
    """Validate a call that missed the cache, and decide its route."""
    if config.decode(modes).explaining or not definition.is_built_in:
        _core.require_plain()
    with _naming(definition, label):
        op = definition(**attributes)
        present = [spec for spec in inputs if spec]
        if isinstance(definition, Spelling):
            op, dtypes, inferred = definition.plan(op, present)
            pairs = zip(present, dtypes, strict=True)
            inputs = [spec if spec.dtype == dtype else Spec(spec.shape, dtype) for spec, dtype in pairs]
        elif not op.takes_complex and any(spec.dtype.kind == "c" for spec in present):
            raise InvalidTypeError("it does not take complex numbers; the functions of mxlite.np do")
        else:
            inferred = op.infer(*(spec and spec.dense() for spec in inputs))
        outputs: tuple[Spec, ...] = (inferred,) if isinstance(inferred, Spec) else tuple(inferred)
        for spec in outputs:
            _core.check_spec(_core.concrete(spec))  # A refit checks every spec of its route.
        destinations = [Destination(*destination) for destination in given]
        if op.mutates and config.decode(modes).recording:
            return _unrecorded_route(op, inputs, outputs, request, modes, threads)
        if op.mutates and len(destinations) != len(outputs):
            return _mutating_route(op, inputs, outputs, destinations, request, modes, threads)
        if destinations:
            _check_destinations(op, outputs, destinations)
            outputs = tuple(destination.spec for destination in destinations)
        call = _call(inputs, outputs, bool(destinations), modes, threads)
        route = compose(op.lowered(call), call, destinations, request == Request.ADD, present)
    if call.settings.explaining:
        raise Stopped(route.description)
    return route


_core.set_hooks(
    spec=Spec,
    plain=plain,
    parse=_parse,
    parse_argument=_parse_argument,
    resolve=on_one_table(_resolve),
    fuse=fuse,
    origin=origin,
    find_function=lambda name: function(find_operator(name)),
    observe=observe,
    planned=planned,
)
