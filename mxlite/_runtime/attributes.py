"""Parsing attribute values, given as Python objects or as the strings of MXNet's symbol files.

An annotation is `int`, `float`, `bool`, `str`, `DType`, `Context`, `Argument`, a `Literal` of strings,
`tuple[T, ...]` (which also takes a bare `T`), or any of them `| None`.
"""

import ast
import re
import types
import typing
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np

from mxlite._core import Extent, NDArray
from mxlite._runtime.spec import DType
from mxlite.context import Context
from mxlite.errors import InvalidTypeError, InvalidValueError, MXNetError, suggestion

# A number that affects neither shapes nor the choice of kernel. It stays out of the plan's key and reaches
# the kernel on each run, so only `reference` may read it. An int stays an int.
Argument: TypeAlias = Annotated[float, "run-time argument"]

DTYPES = tuple(map(np.dtype, ["float16", "float32", "float64", "int8", "int32", "int64", "uint8", "bool"]))

_INT64 = range(-(2**63), 2**63)
_MAX_TEXT = 10_000  # Python's parser recurses, so longer text is refused unread.
_DTYPE_NAME = re.compile(r"[<>=|]?(?!a)[\w?]+")  # NumPy reads far more, and warns about some of it.
_NON_FINITE = re.compile(r"(?<=[(\[,])\s*([-+]?(?:inf|nan))\b")  # Python prints these, but has no literal for them.


class _MismatchError(Exception):
    """The value is not of the annotation's form."""


class _TooLongError(Exception):
    """The value is text past the limit."""


def plain(value: object) -> object:
    """Reduce `value` to None, numbers, strings and tuples where it can be, as a plan's key holds only those."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or type(value) in (bool, int, float, str, Extent):
        return value
    if isinstance(value, list | tuple | range):
        return tuple(map(plain, value))
    if isinstance(value, np.dtype) or (isinstance(value, type) and np.dtype(value) != object):
        return np.dtype(value).name
    if isinstance(value, Context):
        return str(value)
    if isinstance(value, str):
        return str.__str__(value)
    return next((kind(value) for kind in (int, float) if isinstance(value, kind)), value)


def parse(name: str, value: object, annotation: Any) -> Any:
    """Return `value` as the type that `annotation` names, or raise an error that names the attribute."""
    simple = plain(value)
    try:
        return _convert(simple, annotation)
    except _TooLongError:
        raise InvalidValueError(
            f"{name} is {value!r:.60}..., which as text is longer than the limit of {_MAX_TEXT:,} characters"
        ) from None
    except _MismatchError:
        shown = f"a {type(value).__name__}" if hasattr(simple, "shape") else f"{value!r:.200}"
        hint = suggestion(simple, _choices(annotation)) if isinstance(simple, str) else ""
        error = InvalidValueError if isinstance(simple, str) and annotation is not DType else InvalidTypeError
        raise error(f"{name} is {shown}, expected {describe(annotation)}.{hint}") from None


def describe(annotation: Any) -> str:
    """Say in words what an annotation accepts."""
    origin, members = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(map(describe, members))
    if origin is tuple:
        return f"a tuple, each item {describe(members[0])}"
    if origin is Literal or annotation == DType:
        return f"one of {', '.join(map(repr, _choices(annotation)))}"
    return _SCALARS[annotation][0]


def _choices(annotation: Any) -> list[str]:
    if annotation == DType:
        return [dtype.name for dtype in DTYPES]
    if typing.get_origin(annotation) is Literal:
        return list(typing.get_args(annotation))
    return [choice for member in typing.get_args(annotation) for choice in _choices(member)]


def _convert(value: object, annotation: Any) -> Any:
    origin, members = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return None if value is None or (isinstance(value, str) and value == "None") else _convert(value, members[0])
    if origin is tuple:
        items = _evaluate(value)
        return tuple(_convert(item, members[0]) for item in (items if isinstance(items, tuple) else [items]))
    if origin is Literal:
        return _require(value, isinstance(value, str) and value in members)
    return _SCALARS[annotation][1](value)


def _require(value: Any, holds: bool) -> Any:
    if not holds:
        raise _MismatchError
    return value


def _evaluate(value: object) -> object:
    if not isinstance(value, str):
        return value
    if len(value) > _MAX_TEXT:
        raise _TooLongError
    for kind in (int, float):  # Unlike a literal, these read "inf" and "007".
        try:
            return kind(value)
        except ValueError:
            continue
    literal = _NON_FINITE.sub(r"'\1'", re.sub(r"(?<=\d)L\b", "", value.strip()))  # Python 2 wrote 3L.
    try:
        return plain(ast.literal_eval(literal))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        raise _MismatchError from None


def _number(value: object) -> int | float:
    number = _evaluate(value)
    if isinstance(number, int):
        _require(number, number.bit_length() < 1024)
        return int(number) if int(number) in _INT64 else float(number)
    return float(_require(number, isinstance(number, float)))


def _integer(value: object) -> int:
    if type(value) is Extent:
        return value
    number = _number(value)
    return int(_require(number, number % 1 == 0 and int(number) in _INT64))


def _real(value: object) -> float:
    return value * 1.0 if type(value) is Extent else float(_number(value))


def _boolean(value: object) -> bool:
    number = _number(value.capitalize() if isinstance(value, str) else value)
    return bool(_require(number, number in (0, 1)))


def _dtype(value: object) -> DType:
    if isinstance(value, NDArray):  # As in MXNet, an array stands for its dtype.
        value = np.dtype(value.dtype).name
    try:
        dtype = np.dtype(_require(value, isinstance(value, str) and bool(_DTYPE_NAME.fullmatch(value)))).newbyteorder(
            "="
        )
    except (TypeError, ValueError, SyntaxError):
        raise _MismatchError from None
    return DTYPES[DTYPES.index(_require(dtype, dtype in DTYPES))]


def _context(value: object) -> Context:
    try:
        context = Context.from_text(_require(value, isinstance(value, str)))
    except MXNetError:
        raise _MismatchError from None
    return context.usable()


_SCALARS: dict[Any, tuple[str, Callable[[object], Any]]] = {
    int: ("an integer", _integer),
    float: ("a number", _real),
    Argument: ("a number", _number),
    bool: ("True or False", _boolean),
    str: ("a string", lambda value: _require(value, isinstance(value, str))),
    DType: ("a dtype", _dtype),
    Context: ("a context such as mx.cpu()", _context),
    types.NoneType: ("None", lambda value: _require(value, value is None)),
}
