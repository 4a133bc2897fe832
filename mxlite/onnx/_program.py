"""A graph as a flat list of calls, and the plain values on which its shape arithmetic runs."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy

from mxlite._runtime.steps import Step, Steps
from mxlite.errors import InvalidValueError, MXNetError
from mxlite.onnx._table import Function, Reader, np

# What a row raises for inputs that do not fit it.
FAILURES = (MXNetError, ValueError, IndexError, TypeError, ArithmeticError)
_REMEMBERED = 512


class _PartError(ValueError):
    """The part of a composed function that has this place raised `error`."""

    def __init__(self, place: int, error: Exception) -> None:
        self.place, self.error = place, error


class Label(NamedTuple):
    """A node, as profiles and errors name it."""

    operator: str
    name: str
    parts: Mapping[int, "Label"] = {}  # The nodes that are composed into its step, by their place among its inputs.

    def blame(self, error: Exception) -> MXNetError:
        if isinstance(error, _PartError):
            return self.parts[error.place].blame(error.error)
        kind = type(error) if isinstance(error, MXNetError) else InvalidValueError
        return kind(f"{self.operator} {self.name!r}: {error}")


class Program(Steps):
    """Computes a graph's outputs."""

    def __init__(self, inputs: list[Any], steps: list[Step], results: list[Any], output_types: list[Any]) -> None:
        super().__init__(inputs, steps, results, FAILURES, Label.blame, np.asarray)
        self.output_types = output_types


def as_array(value: Any) -> Any:
    """Return a 0-d array for a scalar, which is what np gives for an element."""
    return np.asarray(value) if isinstance(value, numpy.generic) else value


class _Packed(NamedTuple):
    data: bytes
    dtype: str
    shape: tuple[int, ...]


def frozen(array: Any) -> Any:
    """Return a small array of NumPy's as a plain value, which can be a key. Extents are an int or a tuple of them."""
    if isinstance(array, int | tuple):
        return array
    if array.dtype == numpy.int64 and array.ndim < 2:
        return tuple(array.tolist()) if array.ndim else int(array)
    return _Packed(array.tobytes(), array.dtype.str, array.shape)


def thawed(plain: Any) -> Any:
    if type(plain) is _Packed:
        return numpy.frombuffer(plain.data, plain.dtype).reshape(plain.shape)
    return numpy.array(plain, numpy.int64)


def on_host(function: Function, readers: Sequence[Reader | None]) -> Function:
    """Return a row as a function of plain values. Like nodes share it, so a new shape costs one real call for all."""

    def argument(plain: Any, reader: Reader | None) -> Any:
        if plain is None:
            return None
        return thawed(plain) if reader is None or reader.only_if_known else reader.read(thawed(plain))

    @functools.lru_cache(_REMEMBERED)
    def call(*plains: Any) -> Any:
        with numpy.errstate(all="ignore"):
            return frozen(function(*map(argument, plains, readers)))

    return call


def composed(function: Function, parts: Sequence[tuple[Function | None, Any]]) -> Function:
    """Return `function` of its parts, as a function of plain values that remembers its results.

    A part is a function and the places of its arguments, or else None and a constant.
    """

    @functools.lru_cache(_REMEMBERED)
    def call(*plains: Any) -> Any:
        arguments: list[Any] = []
        try:
            for part, given in parts:
                arguments.append(part(*(plains[place] for place in given)) if part else given)
        except FAILURES as error:
            raise _PartError(len(arguments), error) from None
        return function(*arguments)

    return call


def from_host(reader: Reader | None) -> Function:
    """Return what gives a plain value to a row."""
    if reader is None or reader.only_if_known:
        read = reader.read if reader else np.asarray
        return functools.lru_cache(_REMEMBERED)(lambda plain: read(np.array(thawed(plain))))
    return functools.lru_cache(_REMEMBERED)(lambda plain: reader.read(thawed(plain)))
