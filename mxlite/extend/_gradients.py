"""Users' gradient rules: checked when they are defined, and named when they fail."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from mxlite._core import NDArray
from mxlite._runtime import Operator, Spec
from mxlite.errors import ExtensionError, InvalidValueError
from mxlite.extend._checks import blaming

_READABLE = ("out", "outs", "hidden", "grad", "grads", "specs", "out_specs", "wanted")


def _is_rule(name: str) -> bool:
    return name == "gradient" or name.startswith("gradient_")


def check_rules(definition: type[Operator], input_names: Sequence[str]) -> None:
    """Refuse a rule that would never run, or whose parameters stand for nothing."""
    known = [*input_names, *_READABLE]
    for name, rule in inspect.getmembers(definition, inspect.isfunction):
        if not _is_rule(name):
            continue
        if name != "gradient" and name.removeprefix("gradient_") not in input_names:
            raise InvalidValueError(f"{name} is the rule of no input; its inputs are: {', '.join(input_names)}")
        for parameter in list(inspect.signature(rule).parameters)[1:]:
            if parameter not in known:
                raise InvalidValueError(f"{name} has a parameter {parameter}, expected any of {', '.join(known)}")


def guard_rules(definition: type[Operator]) -> None:
    """Wrap the class's own rules. Copying inherited ones into it would change which class's rules apply."""
    for name, rule in list(vars(definition).items()):
        if _is_rule(name) and inspect.isfunction(rule):
            setattr(definition, name, _guarded(name, rule))


def _guarded(name: str, rule: Callable[..., Any]) -> Callable[..., Any]:
    parameters = list(inspect.signature(rule).parameters)
    extended = list(dict.fromkeys([*parameters, "specs"]))  # Asking for specs keeps no array alive.

    @functools.wraps(rule)
    def guarded(op: Operator, *values: Any, **keywords: Any) -> Any:
        if keywords or 1 + len(values) != len(extended):  # A subclass's rule calls it, and not the backward pass.
            return rule(op, *values, **keywords)
        subject = f"{op.name}: its {name}"
        with blaming(subject):
            found = rule(op, *values[: len(parameters) - 1])
        first = 0 if name == "gradient" else op.input_names().index(name.removeprefix("gradient_"))
        specs = values[extended.index("specs") - 1][first:]
        _check_gradients(subject, found, specs if name == "gradient" or op.is_variadic() else specs[:1])
        return found

    signature = inspect.Signature([inspect.Parameter(word, inspect.Parameter.POSITIONAL_ONLY) for word in extended])
    vars(guarded)["__signature__"] = signature
    return guarded


def _check_gradients(subject: str, found: object, specs: Sequence[Spec | None]) -> None:
    grads = found if isinstance(found, list | tuple) else [found]
    if len(grads) > len(specs):
        raise ExtensionError(f"{subject} returned {len(grads)} gradients, expected at most {len(specs)}")
    for grad, spec in zip(grads, specs, strict=False):
        if grad is None or spec is None:
            continue
        if not isinstance(grad, NDArray):
            raise ExtensionError(f"{subject} returned a {type(grad).__name__}, expected an NDArray or None")
        if grad.shape != spec.shape:
            raise ExtensionError(f"{subject} returned shape {grad.shape} for an input of shape {spec.shape}")
