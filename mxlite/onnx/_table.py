"""The table of spellings: for each ONNX operator, a function of `np`, `npx` or `nd` calls.

    @row("Tile", since=6)
    def _tile(x: Array, repeats: Ints) -> Array: ...

    @row("FastGelu", domain="com.microsoft")
    def _fast_gelu(x: Array, bias: Array = None, *, approximate: Literal["tanh"] = "tanh") -> Array: ...

Positional parameters are the node's inputs. Each is an np array, a list for a sequence, or None if it is left out. A
row must not write to them. Keyword-only parameters are the attributes, under ONNX's names. A model is refused at load
if it has any other attribute, or a value outside a `Literal`. Two such parameters are special: `outputs` gets the
number of the node's outputs, and `opset` the version of its domain.

`Annotated[T, Reader(f)]` gives the row `f(value)` in place of an input or attribute. For a constant that happens once,
at load, where `f` may raise `UnsupportedError`. `Ints` and the others below are such types.

A node whose inputs are all constants runs once, at load. A new file of rows is imported in `__init__.py`.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, TypeVar, get_args, get_origin

import numpy

from mxlite import np as _np
from mxlite import npx as _npx
from mxlite.onnx._model import dtype_of

np: Any = _np
npx: Any = _npx
Array: TypeAlias = Any
Function: TypeAlias = Callable[..., Any]
F = TypeVar("F", bound=Function)


class Reader(NamedTuple):
    """How a row wants a value. `read` is given an array of ours or of NumPy's, or an attribute's value."""

    read: Function
    only_if_known: bool = False  # If so, an array that each run computes reaches the row as it is.


def _operand(x: Array) -> Any:
    return x.item() if x.ndim == 0 and x.dtype.kind == "f" else np.asarray(x)


Ints: TypeAlias = Annotated[Any, Reader(lambda x: tuple(map(int, x.reshape(-1).tolist())))]
Floats: TypeAlias = Annotated[Any, Reader(lambda x: tuple(x.reshape(-1).tolist()))]
Number: TypeAlias = Annotated[Any, Reader(lambda x: x.item())]
# A constant float is a Python number, which kernels keep in a register.
Operand: TypeAlias = Annotated[Any, Reader(_operand, only_if_known=True)]
DType: TypeAlias = Annotated[Any, Reader(dtype_of)]


@dataclass(frozen=True)
class Row:
    function: Function
    since: int
    outputs: int | None
    host: bool
    measures: bool
    fills: bool
    is_random: bool
    is_lazy: bool
    declines: Callable[[Mapping[str, Any]], str | None] | None
    inputs: tuple[inspect.Parameter, ...]
    attributes: Mapping[str, inspect.Parameter]

    def __hash__(self) -> int:
        return id(self)


ROWS: dict[tuple[str, str], list[Row]] = {}


def row(
    *names: str,
    domain: str = "",
    since: int = 1,
    outputs: int | None = 1,
    host: bool = False,
    measures: bool = False,
    fills: bool = False,
    is_random: bool = False,
    is_lazy: bool = False,
    declines: Callable[[Mapping[str, Any]], str | None] | None = None,
) -> Callable[[F], F]:
    """Spell the operators of these `names`, from opset `since` until another row takes over.

    outputs: The most that a node may have, or None for any number. Unless it is 1, the function returns a sequence.
    host: The function takes NumPy's arrays too, and keeps small values small. So it can serve shape arithmetic.
    measures: It reads only a shape, and returns an int or a tuple of them. Shape arithmetic starts there.
    fills: Its result has the shape that it is given. So it is shape arithmetic if that comes from counting axes.
    is_random: It runs every time, even on constants.
    is_lazy: It returns an object with an `array`, which is computed only for readers that cannot look into it.
    declines: Given a node's attributes at load, it returns the reason why they are unsupported, if they are.
    """

    def add(function: F) -> F:
        parameters = inspect.signature(function).parameters.values()
        inputs = tuple(each for each in parameters if each.kind is not each.KEYWORD_ONLY)
        attributes = {each.name: each for each in parameters if each.kind is each.KEYWORD_ONLY}
        new = Row(function, since, outputs, host, measures, fills, is_random, is_lazy, declines, inputs, attributes)
        for name in names:
            ROWS.setdefault((domain, name), []).append(new)
        return function

    return add


LOOKERS: dict[str, Function] = {}


def looks_into(name: str) -> Callable[[F], F]:
    """Serve the nodes of a standard operator that have a lazy input. The row still checks and reads the attributes."""

    def add(function: F) -> F:
        LOOKERS[name] = function
        return function

    return add


def find_row(domain: str, name: str, opset: int) -> Row | None:
    rows = [each for each in ROWS.get((domain, name), ()) if each.since <= opset]
    return max(rows, key=lambda each: each.since, default=None)


def reader_of(parameter: inspect.Parameter) -> Reader | None:
    return get_args(parameter.annotation)[1] if get_origin(parameter.annotation) is Annotated else None


def choices_of(parameter: inspect.Parameter) -> tuple[Any, ...]:
    return get_args(parameter.annotation) if get_origin(parameter.annotation) is Literal else ()


def namespace(x: Array) -> Any:
    """Return the module whose functions a `host` row calls on `x`."""
    return numpy if type(x) is numpy.ndarray else np


def cast(x: Array, dtype: Any) -> Array:
    return x if x.dtype == dtype else x.astype(dtype)
