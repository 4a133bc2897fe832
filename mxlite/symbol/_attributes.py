"""A node's attributes, which are text: the operator's own, and the user's between double underscores."""

import functools
from collections.abc import Callable, Mapping

from mxlite import attribute
from mxlite._runtime import Operator
from mxlite._runtime.attributes import parse, plain
from mxlite._runtime.operator import find_operator
from mxlite.errors import InvalidValueError
from mxlite.symbol._graph import ControlFlow, Entry, Node

# MXNet stores these between double underscores, as it does all that is not the operator's, and shows them both ways.
HINTS = ("ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage", "profiler_scope")


MAX_OUTPUTS = 100_000  # A damaged count must not fill the memory with names.
_OUTPUT_COUNTS = {"num_outputs": 1, "sections": 0}  # The attributes that give it, and their least values.


def is_reserved(key: str) -> bool:
    """Tell whether an attribute's name is of the form that no operator reads."""
    return len(key) > 4 and key.startswith("__") and key.endswith("__")


def reserved(key: str) -> str:
    return key if is_reserved(key) else f"__{key}__"


def variable(name: str, attrs: Mapping[str, str]) -> Node:
    return Node(name, {reserved(key) if key in HINTS else key: value for key, value in attrs.items()})


def shown(attrs: Mapping[str, str]) -> dict[str, str]:
    """Return the attributes with each hint under both of its names."""
    return {**attrs, **{hint: attrs[reserved(hint)] for hint in HINTS if reserved(hint) in attrs}}


def user_attrs(attr: Mapping[str, str] | None) -> dict[str, str]:
    """Return the scope's attributes and `attr`, under names that no operator reads."""
    return {reserved(key): str(value) for key, value in attribute.current().get(attr).items()}


def as_text(definition: type[Operator], given: Mapping[str, object]) -> dict[str, str]:
    """Spell attributes as MXNet reads them."""
    declared, attrs = definition.attributes(), {}
    for key, value in given.items():
        if key in HINTS or is_reserved(key):
            attrs[reserved(key)] = str(value)
        elif key == "dtype" and key in declared:
            if value is not None:
                attrs[key] = str(parse(key, value, declared[key].annotation))
        # To MXNet a shape of "None" is unknown, not empty.
        elif value is not None or (key in declared and declared[key].default not in (None, ())):
            simple = plain(value)
            if key in declared and float in map(type, simple if isinstance(simple, tuple) else [simple]):
                simple = plain(parse(key, simple, declared[key].annotation))  # MXNet reads no "4.0" as an integer.
            attrs[key] = str(simple)
    return attrs


def parse_operator(definition: type[Operator], attrs: Mapping[str, str]) -> Operator:
    """Return the operator that a node's attributes describe. Like nodes share one, and so what is cached for it."""
    own = tuple(
        (key, value)
        for key, value in attrs.items()
        # As in MXNet, the executor decides the device, and a dtype of None means the default.
        if not is_reserved(key) and key != "ctx" and (key, value) != ("dtype", "None")
    )
    return (_parse if issubclass(definition, ControlFlow) else _parse_once)(definition, own)


def applied(operator: str, name: str, /, *inputs: Entry, **attributes: object) -> Entry:
    """Return the first output of a new node, for code that rewrites graphs."""
    attrs = {key: str(value) for key, value in attributes.items()}
    return Entry(Node(name, attrs, parse_operator(find_operator(operator), attrs), inputs))


def _parse(definition: type[Operator], attrs: tuple[tuple[str, str], ...]) -> Operator:
    operator = definition(**dict(attrs))
    for name, least in _OUTPUT_COUNTS.items():
        if not least <= (count := getattr(operator, name, least)) <= MAX_OUTPUTS:
            raise InvalidValueError(f"{name} is {count}, expected {least} to {MAX_OUTPUTS:,}")
    return operator


_parse_once: Callable[..., Operator] = functools.lru_cache(maxsize=4096)(_parse)
