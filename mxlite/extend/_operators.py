"""Users' operators: checked, registered as the built-in ones are, and put in the namespaces that exist already."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from operator import index
from types import ModuleType
from typing import Any

import numpy as np

from mxlite import _runtime, nd, symbol
from mxlite._runtime import Operator, Spec, canonical
from mxlite._runtime.attributes import describe, parse
from mxlite._runtime.foreign import blamed
from mxlite._runtime.operator import REQUIRED, Definition
from mxlite._runtime.sparse import Parts
from mxlite.errors import ExtensionError, InvalidTypeError, InvalidValueError, MXNetError, named
from mxlite.extend._checks import blaming, shown
from mxlite.extend._gradients import check_rules, guard_rules
from mxlite.symbol import _symbol

# Each namespace, and the prefix of the names that it has.
_NAMESPACES = ((nd, ""), (symbol, ""), (symbol.op, ""), (nd.contrib, "_contrib_"), (symbol.contrib, "_contrib_"))
_KEYWORDS = ("out", "name", "attr")  # Every operator's function takes these.
_MOST_PARAMETERS = 48  # The core's limit, which it would report only once the operator is registered.


def operator(name: str, inputs: Sequence[str] = (), aliases: Sequence[str] = ()) -> Callable[[Definition], Definition]:
    """Register the decorated subclass of `Operator`, and put its function in `nd` and `sym` under each name.

    An input named "bias?" is optional, and a last one named "*data" takes any number of arrays.
    """
    for label, words in (("inputs", inputs), ("aliases", aliases)):
        if not isinstance(words, list | tuple) or not all(isinstance(word, str) for word in words):
            raise InvalidTypeError(f"operator: {label} is {words!r}, expected a list of names")
    names = [name, *aliases]
    for word in names:
        if not isinstance(word, str) or not word.isidentifier():
            raise InvalidValueError(f"operator: a name is {word!r}, expected an identifier")

    def register(definition: Definition) -> Definition:
        try:
            _check(definition, inputs)
        except MXNetError as error:
            raise named(f"operator {name}", error) from None
        for namespace, short, _ in _places(names):
            if short in vars(namespace):
                raise InvalidValueError(f"operator {name}: {namespace.__name__}.{short} exists already")
        _runtime.operator(name, inputs, aliases)(definition)
        definition.is_built_in = False
        definition.infer, definition.reference = _checked_infer(definition), _checked_reference(definition.reference)
        if hasattr(definition, "sparse_reference"):
            definition.sparse_reference = _checked_sparse_reference(definition.sparse_reference)
        guard_rules(definition)
        for namespace, short, full in _places(names):
            is_eager = namespace in (nd, nd.contrib)
            setattr(namespace, short, _runtime.function(definition) if is_eager else _symbol.function(definition, full))
        return definition

    return register


def _places(names: Sequence[str]) -> Iterator[tuple[ModuleType, str, str]]:
    for namespace, prefix in _NAMESPACES:
        yield from ((namespace, name.removeprefix(prefix), name) for name in names if name.startswith(prefix))


def _check(definition: type[Operator], inputs: Sequence[str]) -> None:
    if not (isinstance(definition, type) and issubclass(definition, Operator)) or definition is Operator:
        raise InvalidTypeError(f"it decorates {definition!r}, expected a subclass of Operator")
    if "aliases" in vars(definition):
        raise InvalidValueError(f"{definition.__name__} is registered already; give aliases, or make a subclass")
    for method in ("infer", "reference"):
        if not callable(getattr(definition, method, None)):
            raise InvalidTypeError(f"{definition.__name__} has no method {method}")
    if definition.infer_stype is not Operator.infer_stype and not hasattr(definition, "sparse_reference"):
        raise InvalidTypeError(f"{definition.__name__} has infer_stype, but no method sparse_reference")

    input_names = [word.removesuffix("?") for word in inputs]
    if inputs and inputs[-1].startswith("*"):
        input_names[-1] = inputs[-1][1:]
    parameters = [*input_names, *_checked_attributes(definition)]
    for parameter in parameters:
        if not parameter.isidentifier():
            raise InvalidValueError(f"an input is {parameter!r}, expected a name such as data, bias? or a last *data")
        if parameter in _KEYWORDS or parameters.count(parameter) > 1:
            raise InvalidValueError(f"its function would have two parameters named {parameter}")
    if len(parameters) > _MOST_PARAMETERS:
        raise InvalidValueError(f"it has {len(parameters)} inputs and attributes, and may have {_MOST_PARAMETERS}")
    check_rules(definition, input_names)


def _checked_attributes(definition: type[Operator]) -> list[str]:
    for base in definition.__mro__[: definition.__mro__.index(Operator)]:
        try:  # They are text under `from __future__ import annotations`.
            base.__annotations__ = inspect.get_annotations(base, eval_str=True)
        except Exception as error:
            raise blamed(f"an annotation of {base.__name__}", error) from error
    for name, attribute in definition.attributes().items():
        if hasattr(Operator, name) or name in Operator.__annotations__:
            raise InvalidValueError(f"an attribute is named {name}, which Operator itself uses")
        try:
            describe(attribute.annotation)
        except (KeyError, TypeError):
            raise InvalidTypeError(
                f"the attribute {name} is annotated {attribute.annotation!r}, expected int, float, bool, str, DType, "
                "Argument, a Literal of strings, tuple[T, ...], or one of them | None"
            ) from None
        if attribute.default is not REQUIRED:
            setattr(definition, name, parse(f"the default of {name}", attribute.default, attribute.annotation))
    return list(definition.attributes())


def _guarded(method: Callable[..., Any], subject: str, op: Operator, inputs: Sequence[object]) -> Any:
    """Call a user's method. A ValueError or TypeError is how it refuses a call; the dispatcher names the operator."""
    try:
        return method(op, *inputs)
    except MXNetError:
        raise
    except (ValueError, TypeError) as error:
        raise (InvalidValueError if isinstance(error, ValueError) else InvalidTypeError)(str(error)) from error
    except Exception as error:
        raise blamed(subject, error) from error


def _checked_infer(definition: type[Operator]) -> Callable[..., Spec | list[Spec]]:
    infer = definition.infer

    @functools.wraps(infer)
    def checked(op: Operator, *inputs: Spec | None) -> Spec | list[Spec]:
        answer = _guarded(infer, "its infer", op, inputs)
        specs = [answer] if isinstance(answer, Spec) else answer
        try:
            specs = [Spec(tuple(map(index, spec.shape)), np.dtype(spec.dtype)) for spec in specs]
        except (TypeError, AttributeError):
            raise ExtensionError(f"its infer returned {answer!r:.200}, expected a Spec or a list of them") from None
        # A subclass may add to what `super().infer` gives it.
        if type(op) is definition and len(specs) != len(names := [*op.output_names(), *op.mutates]):
            raise ExtensionError(f"its infer returned {len(specs)} specs, but its output_names are {names}")
        return specs if len(specs) != 1 else specs[0]

    return checked


def _checked_reference(reference: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(reference)
    def checked(op: Operator, *inputs: object) -> Any:
        answer = _guarded(reference, "its reference", op, inputs)
        for result in answer if isinstance(answer, list | tuple) else [answer]:
            if not isinstance(result, np.ndarray | np.generic | int | float):
                raise ExtensionError(f"its reference returned {shown(result)}, expected a NumPy array")
        return answer

    return checked


def _canonical(result: object) -> object:
    """Kernels trust the components of a sparse array, so a user's are checked as a constructor's are."""
    if isinstance(result, np.ndarray | np.generic | int | float):
        return result
    if not isinstance(result, Parts):
        raise ExtensionError(f"its sparse_reference returned {shown(result)}, expected Parts or a NumPy array")
    with blaming("checking the result of its sparse_reference"):
        shape, data, indices = tuple(result.shape), np.asarray(result.data), np.asarray(result.indices)
        if result.indptr is None:
            return canonical.row_sparse(shape, data, indices)
        return canonical.csr(shape, data, indices, np.asarray(result.indptr))


def _checked_sparse_reference(reference: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(reference)
    def checked(op: Operator, *inputs: object) -> Any:
        answer = _guarded(reference, "its sparse_reference", op, inputs)
        return list(map(_canonical, answer)) if isinstance(answer, list | tuple) else _canonical(answer)

    return checked
