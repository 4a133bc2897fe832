"""The calls that follow a product: those that fit its registers, clip((sum + before) * scale + after + residual),
and then a tail of any others.

Only one call may scale, and the terms are not multiplied out. So the fused arithmetic is the unfused arithmetic
up to rounding, also where a scale is zero or infinite. An int8 kernel can also read its residual from codes, and
write codes.
"""

import math
from typing import NamedTuple

from mxlite._backends.formula import Formula, Source, Term
from mxlite._backends.native.pointwise.program import Arrays
from mxlite._backends.native.products.attached import Attached, lies_as, tail, tail_in_place
from mxlite._core import Role
from mxlite._core.pointwise import SourceKind
from mxlite._core.products import Change, Target
from mxlite._ops.layers.integer import Dequantize, Quantize
from mxlite._ops.layers.normalization import BatchNorm
from mxlite._runtime import DType, Input, Spec
from mxlite._runtime.region import Leaf, Member, MisfitError, Region

_ARITHMETIC = {
    "add": Change.ADD,
    "add_n": Change.ADD,
    "subtract": Change.SUBTRACT,
    "multiply": Change.MULTIPLY,
    "divide": Change.DIVIDE,
}


class Operand(NamedTuple):
    """An input of the plan, a run-time argument, or a constant."""

    input: int = -1
    per_channel: bool = False
    argument: int = -1
    constant: float = 0.0


_UNBOUNDED = Operand(constant=math.inf)


class Coding(NamedTuple):
    """What an array holds if it is not float32. For codes, `argument` is their scale, and the next their zero point."""

    dtype: DType
    argument: int


class EpilogueProgram(NamedTuple):
    """The struct of that name in kernels/native/products/epilogue.h."""

    stages: list[tuple[Target, Change, Operand, float]]
    residual: int = -1
    clips: bool = False
    low: Operand = Operand()
    high: Operand = Operand()
    tail: Attached = ()
    output: int = 0
    data_coding: Coding | None = None
    residual_coding: Coding | None = None
    out_coding: Coding | None = None


class Epilogue:
    """Absorbs calls one by one, for a kernel that makes `made`."""

    def __init__(
        self,
        made: Spec,
        channel_axis: int | None,
        arrays: Arrays,
        takes_codes: bool = False,
        takes_residual: bool = True,
    ) -> None:
        self._takes_codes, self._takes_residual = takes_codes, takes_residual
        self._made, self._channel_axis, self._arrays = made, channel_axis, arrays
        self._seen = made  # A view may have regrouped the leading axes of a dense result.
        self._program = EpilogueProgram([])
        self._is_scaled = False

    def add_bias(self, bias: Leaf) -> None:
        self._arithmetic(Change.ADD, self._vector(bias))

    def finish(self, region: Region, leader: Member, uses_registers: bool = True) -> EpilogueProgram:
        """Return the program for all the members that come after `leader`."""
        last = self._absorb_readers(region, leader) if uses_registers else leader
        done = last.ancestors() | {last}
        rest = [member for member in region.members if member not in done and not member.only_moves]
        if self._takes_codes and not last.is_stored and self._only_rounds(region.readers(last)):
            (codes,) = region.readers(last)
            if others := [member for member in rest if member is not codes]:
                raise MisfitError(others[0], "the kernel ends in codes")
            coding = Coding(codes.output.dtype, codes.first_argument)
            return self._program._replace(out_coding=coding, output=region.stored.index(codes))
        passes, output = tail(region, last, rest, self._made, self._channel_axis, self._arrays)
        return self._program._replace(tail=passes, output=output)

    def finish_in_place(self, region: Region, leader: Member, result: Member) -> EpilogueProgram:
        """Return the program that turns the sums into `result`, in memory of the kernel's own."""
        last = self._absorb_readers(region, leader)
        rest = (result.ancestors() | {result}) - (last.ancestors() | {last})
        members = [member for member in region.members if member in rest and not member.only_moves]
        return self._program._replace(tail=tail_in_place(last, members, self._made, self._arrays) if members else [])

    def _only_rounds(self, readers: list[Member]) -> bool:
        as_floats = readers[0].output._replace(dtype=self._made.dtype)
        return len(readers) == 1 and isinstance(readers[0].op, Quantize) and lies_as(as_floats, self._made)

    def _absorb_readers(self, region: Region, last: Member) -> Member:
        while not last.is_stored and len(readers := region.readers(last)) == 1 and self._absorb(readers[0]):
            last = readers[0]
        return last

    def _absorb(self, member: Member) -> bool:
        """Take in a call if it fits the registers, and otherwise change nothing."""
        if len(member.sources) > 1 or not lies_as(member.output, self._made):
            return False
        if member.role is Role.RESHAPE:
            return True
        shape, leaves = member.output.shape, [each for each in member.operands if isinstance(each, Leaf)]
        if shape != self._made.shape and (self._channel_axis != -1 or shape[-1:] != self._made.shape[-1:]):
            return False
        self._seen = self._made if shape == self._made.shape else member.output.dense()
        if isinstance(member.op, Dequantize) and self._takes_codes and leaves:
            return self._add_residual(leaves[0], Coding(leaves[0].spec.dtype, member.first_argument))
        if member.role is not Role.POINTWISE or any(leaf.spec.dtype != self._made.dtype for leaf in leaves):
            return False
        position = next(place for place, each in enumerate(member.operands) if isinstance(each, Member))
        if isinstance(member.op, BatchNorm):
            return position == 0 and self._normalize(member.op, leaves)
        formula: Formula = member.form
        if not isinstance(formula.function, str) or formula.dtype != self._made.dtype or position not in formula.terms:
            return False
        if formula.function == "copy":
            return True
        others = [term for term in formula.terms if term != position]
        if formula.function in _ARITHMETIC and len(others) == 1:
            return self._combine(_ARITHMETIC[formula.function], member, others[0], formula.terms[0] == position)
        numbers = [self._number(member, term) for term in others if isinstance(term, Source)]
        return len(numbers) == len(others) and self._clip(formula.function, numbers)

    def _combine(self, change: Change, member: Member, other: Term, is_first: bool) -> bool:
        is_shift = change in (Change.ADD, Change.SUBTRACT)
        if self._program.clips or not (is_first or change in (Change.ADD, Change.MULTIPLY)):
            return False
        if not is_shift and not self._can_scale():
            return False
        leaf = member.operands[other] if isinstance(other, int) else None
        if isinstance(other, Source):
            self._arithmetic(change, self._number(member, other))
        elif isinstance(leaf, Leaf) and self._is_vector(leaf.spec.shape):
            self._arithmetic(change, self._vector(leaf))
        elif isinstance(leaf, Leaf) and change == Change.ADD and leaf.spec.shape == self._seen.shape:
            return self._add_residual(leaf)
        else:
            return False
        return True

    def _add_residual(self, leaf: Leaf, coding: Coding | None = None) -> bool:
        if self._program.residual >= 0 or self._program.clips or not self._takes_residual:
            return False
        position = self._arrays.given(Input(leaf.position, self._seen._replace(dtype=leaf.spec.dtype)))
        self._program = self._program._replace(residual=position, residual_coding=coding)
        return True

    def _normalize(self, op: BatchNorm, parameters: list[Leaf]) -> bool:
        if op.parameter_axis(self._seen) != self._axis() or not self._can_scale():
            return False
        gamma, beta, mean, variance = parameters
        self._arithmetic(Change.SUBTRACT, self._vector(mean))
        self._arithmetic(Change.DIVIDE_BY_ROOT, self._vector(variance), op.eps)
        if not op.fix_gamma:
            self._program.stages.append((Target.SCALE, Change.MULTIPLY, self._vector(gamma), 0.0))
        self._arithmetic(Change.ADD, self._vector(beta))
        return True

    def _can_scale(self) -> bool:
        return not (self._is_scaled or self._program.clips or self._program.residual >= 0)

    def _arithmetic(self, change: Change, operand: Operand, epsilon: float = 0.0) -> None:
        if change in (Change.ADD, Change.SUBTRACT):
            target = Target.AFTER if self._is_scaled else Target.BEFORE
        else:
            target, self._is_scaled = Target.SCALE, True
        self._program.stages.append((target, change, operand, epsilon))

    def _clip(self, function: str, numbers: list[Operand]) -> bool:
        program = self._program
        if function == "minimum" and (not program.clips or program.high == _UNBOUNDED):  # As relu6 is often written.
            low, high = program.low if program.clips else Operand(constant=-math.inf), numbers[0]
        elif function in ("relu", "maximum", "clip") and not program.clips:
            low, high = (*(numbers or [Operand()]), _UNBOUNDED)[:2]
        else:
            return False
        self._program = program._replace(clips=True, low=low, high=high)
        return True

    def _axis(self) -> int | None:
        return None if self._channel_axis is None else self._channel_axis % self._seen.ndim

    def _is_vector(self, shape: tuple[int, ...]) -> bool:
        """Tell whether an operand of this shape broadcasts as one value, or as one a channel."""
        first_axis = self._seen.ndim - len(shape)
        return all(extent == 1 or axis == self._axis() for axis, extent in enumerate(shape, first_axis))

    def _vector(self, leaf: Leaf) -> Operand:
        position = self._arrays.given(Input(leaf.position, Spec(leaf.spec.shape, self._made.dtype)))
        return Operand(position, per_channel=leaf.spec.size > 1)

    @staticmethod
    def _number(member: Member, source: Source) -> Operand:
        if source.kind is SourceKind.CONSTANT:
            return Operand(constant=source.constant)
        return Operand(argument=member.first_argument + source.position)
