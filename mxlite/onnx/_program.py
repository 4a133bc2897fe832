"""A graph as a flat list of calls, and the plain values on which its shape arithmetic runs."""

import functools
from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy

from mxlite._runtime.caller import runs_layers
from mxlite.errors import InvalidValueError, MXNetError
from mxlite.onnx._table import Function, Reader, np

# What a row raises for inputs that do not fit it.
FAILURES = (MXNetError, ValueError, IndexError, TypeError, ArithmeticError)
_REMEMBERED = 512


class Label(NamedTuple):
    """A node, as profiles and errors name it."""

    operator: str
    name: str

    def blame(self, error: Exception) -> MXNetError:
        kind = type(error) if isinstance(error, MXNetError) else InvalidValueError
        return kind(f"{self.operator} {self.name!r}: {error}")


class Step(NamedTuple):
    call: Function
    reads: Sequence[int]
    writes: int | range
    node: Label


class Program:
    """Computes a graph's outputs. A run works on its own list of slots, so threads may share a program."""

    def __init__(
        self, slots: list[Any], inputs: list[int], steps: list[Step], results: list[int], output_types: list[Any]
    ) -> None:
        self.output_types = output_types
        self._slots, self._inputs, self._results = slots, inputs, results
        self._steps: list[tuple[Function, Function, int | slice, list[int], Label]] = []
        needed = set(results)
        for call, reads, writes, node in reversed(steps):
            written = [writes] if isinstance(writes, int) else writes
            if needed.isdisjoint(written):
                continue
            spent = list({*reads, *written} - needed)
            needed.update(reads)
            # With one index an itemgetter would give the item, and not a sequence.
            span = slice(reads[0], reads[0] + 1) if reads else slice(0)
            fetch = itemgetter(*reads) if len(reads) > 1 else itemgetter(span)
            target = writes if isinstance(writes, int) else slice(writes.start, writes.stop)
            self._steps.append((call, fetch, target, spent, node))
        self._steps.reverse()

    def __call__(self, *inputs: Any) -> list[Any]:
        slots, scalar = self._slots.copy(), numpy.generic
        for slot, value in zip(self._inputs, inputs, strict=True):
            slots[slot] = value
        for call, fetch, target, spent, node in self._steps:
            try:
                result = call(*fetch(slots))
            except FAILURES as error:
                raise node.blame(error) from None
            slots[target] = np.asarray(result) if isinstance(result, scalar) else result
            del result  # Or it would outlive its slot.
            for slot in spent:
                slots[slot] = None
        return [slots[slot] for slot in self._results]


runs_layers(Program.__call__, "node")


def as_array(value: Any) -> Any:
    """Return a 0-d array for a scalar, which is what np gives for an element."""
    return np.asarray(value) if isinstance(value, numpy.generic) else value


class _Packed(NamedTuple):
    data: bytes
    dtype: str
    shape: tuple[int, ...]


def frozen(array: Any) -> Any:
    """Return a small array of NumPy's as a plain value, which can be a key. Extents are an int or a tuple of them."""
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


def from_host(reader: Reader | None) -> Function:
    """Return what gives a plain value to a row."""
    if reader is None or reader.only_if_known:
        read = reader.read if reader else np.asarray
        return functools.lru_cache(_REMEMBERED)(lambda plain: read(np.array(thawed(plain))))
    return functools.lru_cache(_REMEMBERED)(lambda plain: reader.read(thawed(plain)))
