"""What a pointwise call computes, in a form that the block interpreter can run alone or among others."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mxlite._core import Role
from mxlite._core.pointwise import SourceKind
from mxlite._runtime import Call, DType, Packed, Shape, Spec
from mxlite._runtime.plan import Fusible
from mxlite._runtime.refitting import reaches

# Up to this size a call runs at once, as waiting would cost about as much as a pass over its arrays.
_SMALL_BYTES = 16 * 1024


class Source(NamedTuple):
    """An operand's values: an array or a run-time argument, by position, or a constant."""

    kind: SourceKind
    position: int = 0
    constant: float = 0.0


def argument(position: int, kind: SourceKind = SourceKind.ARGUMENT) -> Source:
    return Source(kind, position)


def constant(value: float) -> Source:
    return Source(SourceKind.CONSTANT, constant=value)


class Reshaped(NamedTuple):
    """An input, in the shape in which it broadcasts."""

    position: int
    shape: Shape


class PerRow(NamedTuple):
    """An input with one integer for each row."""

    position: int


class Derived(NamedTuple):
    """Number `part` of the float32 arrays of `shape` that `make(op, call)` derives from some inputs."""

    make: Callable[[Any, Call], Packed]
    shape: Shape
    part: int


Term: TypeAlias = int | Source | Reshaped | PerRow | Derived


class InnerLoop(NamedTuple):
    """One of NumPy's, by its place in `ufunc.types`."""

    ufunc: np.ufunc
    place: int


class Formula(NamedTuple):
    """A function of `terms`, which are first converted to `dtype`. An integer stands for the input at that position."""

    function: str | InnerLoop  # The names are those of kernels/native/pointwise/instructions.h.
    dtype: DType
    terms: Sequence[Term]
    cost: int = 1  # In multiples of an add's time.
    result: DType | None = None  # If it is not `dtype`.
    axes: Shape = ()  # For a function of whole rows, the axes of the first input that make up a row.
    parameter: float = 0.0
    is_total: bool = False  # It is the sum, mean, max or min of all its input, which only a sweep can end in.

    @property
    def runs_over_input(self) -> bool:
        """Whether a loop nest must visit the indices of its first input, and not of its result."""
        return self.is_total or bool(self.axes)


def is_large(*specs: Spec) -> bool:
    """Tell whether any of them is."""
    return reaches(sum(spec.size * spec.dtype.itemsize // (_SMALL_BYTES + 1) for spec in specs), 1)


def fusible(formula: Formula, call: Call) -> Fusible:
    """Let a call join regions, in which `formula` gives its values."""
    if formula.axes:
        return Fusible(Role.ROWS, formula, is_large(call.inputs[0]))
    return Fusible(Role.POINTWISE, formula, is_large(call.outputs[0], call.inputs[0]))
