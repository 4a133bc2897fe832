"""Writing the members of a region as passes of the block interpreter."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mxlite._backends.formula import Derived, Formula, PerRow, Reshaped, Source, Term
from mxlite._backends.native.movement.moves import look_through
from mxlite._backends.native.pointwise.nests import (
    Address,
    Nest,
    UnwalkableError,
    address,
    box,
    broadcast,
    cover,
    locate,
    reshaped,
)
from mxlite._backends.native.pointwise.sweep import Instruction, Operand, Pass, array, scalar, turns
from mxlite._core.pointwise import SourceKind
from mxlite._ops.movement.creation import FLOAT32
from mxlite._runtime import DType, Input, Packed, Shape, Spec
from mxlite._runtime.region import Leaf, Member, MisfitError
from mxlite._runtime.spec import contiguous_strides

_BLOCK = Source(SourceKind.BLOCK)


class Arrays:
    """The inputs of a plan. Each is listed once, after the kernel's `own`."""

    def __init__(self, *own: Input | Packed) -> None:
        self.inputs = list(own)
        self._by_position: dict[int, list[int]] = {}
        self._derived: dict[Member, int] = {}

    def given(self, wanted: Input) -> int:
        places = self._by_position.setdefault(wanted.position, [])
        for place in places:
            if self.inputs[place] == wanted:
                return place
        places.append(len(self.inputs))
        self.inputs.append(wanted)
        return places[-1]

    def derived(self, member: Member, term: Derived) -> int:
        if member not in self._derived:
            packed = term.make(member.op, member.call)
            sources = [Input(leaf_of(member, position).position, spec) for position, spec in packed.sources]
            self._derived[member] = len(self.inputs)
            self.inputs.append(packed._replace(sources=sources))
        return self._derived[member]


def leaf_of(member: Member, position: int) -> Leaf:
    """Return an operand that must have its values before the region runs."""
    if isinstance(operand := member.operands[position], Member):
        raise MisfitError(operand if operand.only_moves else member, "it needs all of that array first")
    return operand


class Domain(NamedTuple):
    """The indices that a program runs over. Each member has a value for every index, or for every row."""

    shape: Shape
    order: Sequence[int] | None = None  # The axes, outermost first. By default the passes follow the first output.
    columns: Sequence[int] = ()  # The last of those, which make up a row.
    has_whole_rows: bool = False
    is_attached: bool = False  # A product runs it, a block at a time.


class Block(NamedTuple):
    """A member's values, as they lie in the memory of the product that runs the program."""

    member: Member
    spec: Spec


class Program(NamedTuple):
    members: Sequence[Member]  # Without those that only move leaves, which are read through.
    outputs: Sequence[tuple[Member, int] | Block]  # With each member, its place among the kernel's outputs.
    start: Block | None = None  # The values that the product has made.

    @property
    def cost(self) -> int:
        return max(1, sum(member.form.cost for member in self.members if not member.is_move))

    def passes(self, domain: Domain, arrays: Arrays) -> list[tuple[Pass, int]]:
        """Return each pass, and how many of its axes count through rows."""
        first = self.outputs[0][0]
        try:
            return cover(box(domain.shape, order=domain.order), lambda nest: _Writer(domain, nest, arrays).write(self))
        except UnwalkableError as error:
            raise MisfitError(blame_moves(self.members, first), str(error)) from None


def blame_moves(members: Sequence[Member], otherwise: Member) -> Member:
    """Return a move that the members read through, as it is the likeliest reason that they cannot be walked."""
    return next((source for member in members for source in member.sources if source.only_moves), otherwise)


def _is_total(member: Member) -> bool:
    return isinstance(member.form, Formula) and member.form.is_total


def _flat(nest: Nest, shape: Shape) -> Address:
    return address(nest, contiguous_strides(shape))


def _without(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))


class _Writer:
    """Writes the pass of one nest.

    Pointwise calls and reshapes keep the order of the elements. So all the members of one size are at the same place
    in that order at each point of the nest, whatever their shapes.
    """

    def __init__(self, domain: Domain, nest: Nest, arrays: Arrays) -> None:
        self._domain, self._nest, self._arrays = domain, nest, arrays
        self._rows = _without(domain.shape, domain.columns)
        self._inputs: list[Operand] = []
        self._instructions: list[Instruction] = []
        self._loads: dict[Source, list[int]] = {}
        self._values: dict[Member, int] = {}
        self._spread: dict[Member, int] = {}

    def write(self, program: Program) -> tuple[Pass, int]:
        if program.start:
            self._values[program.start.member] = self._load(self._in_block(program.start))
        for member in program.members:
            self._values[member] = self._compute(member)
        outputs: list[Operand] = []
        results: list[int] = []
        for output in program.outputs:
            member = output[0]
            outputs.append(self._in_block(output) if isinstance(output, Block) else self._stored(*output))
            value = self._values[member] if member in self._values else self._moved(member, member.output.shape)
            is_plain_copy = len(program.outputs) == 1 and not (self._instructions or program.start or _is_total(member))
            if value in results or (value < 0 and not is_plain_copy):
                value = self._emit(Instruction("copy", member.output.dtype, [value], 0.0, outputs[-1].is_per_row))
            results.append(value)
        whole = Pass(turns(self._nest), self._inputs, self._instructions, outputs, results)
        return (whole.collapsed(), 0) if self._domain.order is None else self._in_rows(whole, program)

    def _in_rows(self, whole: Pass, program: Program) -> tuple[Pass, int]:
        count = sum(loop.axis not in self._domain.columns for loop in self._nest.loops)
        loops = whole.loops()
        rows, columns = whole.merged(loops[:count]), whole.merged(loops[count:])
        along_rows = [member for member in program.members if not member.is_move and member.form.axes]
        width = math.prod(self._domain.shape[axis] for axis in self._domain.columns)
        if along_rows and (len(columns) > 1 or columns[0][0] != width):
            raise MisfitError(blame_moves(program.members, along_rows[0]), "its rows do not lie evenly")
        return whole.with_loops(rows + columns), len(rows)

    def _is_per_row(self, member: Member) -> bool:
        size = member.output.size
        if size == math.prod(self._domain.shape):
            return False
        if self._domain.has_whole_rows and size == math.prod(self._rows):
            return True
        raise MisfitError(member, f"it has shape {member.output.shape}, where the region has {self._domain.shape}")

    def _over(self, shape: Shape, is_per_row: bool = False) -> Nest:
        if is_per_row:
            return reshaped(broadcast(self._nest, self._rows), self._rows, shape)
        return reshaped(self._nest, self._domain.shape, shape)

    def _follows_rows(self, nest: Nest, shape: Shape) -> bool:
        """Tell whether an array of `shape` that is stretched to meet `nest` has one value for each row."""
        return _flat(broadcast(nest, shape), shape) == _flat(self._over(self._rows, True), self._rows)

    def _in_block(self, block: Block) -> Operand:
        return Operand(_BLOCK, FLOAT32, *locate(self._over(block.spec.shape), block.spec))

    def _stored(self, member: Member, position: int) -> Operand:
        if _is_total(member):
            function = member.form.function
            divisor = member.call.inputs[0].size if function == "mean" else 1
            kind = {"max": SourceKind.MAX, "min": SourceKind.MIN}.get(function, SourceKind.SUM)
            return scalar(Source(kind, position, divisor), member.output.dtype, self._nest)
        spec, is_per_row = member.output, self._is_per_row(member)
        return array(position, spec.dtype, locate(self._over(spec.shape, is_per_row), spec))._replace(
            is_per_row=is_per_row
        )

    def _load(self, operand: Operand) -> int:
        known = self._loads.setdefault(operand.source, []) if operand.source.kind is SourceKind.ARRAY else []
        for value in known:
            if self._inputs[~value] == operand:
                return value
        known.append(~len(self._inputs))
        self._inputs.append(operand)
        return known[-1]

    def _emit(self, instruction: Instruction) -> int:
        self._instructions.append(instruction)
        return len(self._instructions) - 1

    def _cast(self, value: int, dtype: DType) -> int:
        held = self._inputs[~value] if value < 0 else self._instructions[value]
        return value if held.dtype == dtype else self._emit(Instruction("copy", dtype, [value], 0.0, held.is_per_row))

    def _moved(self, operand: Member | Leaf, shape: Shape, nest: Nest | None = None, is_per_row: bool = False) -> int:
        leaf, found = look_through(operand, shape, nest or self._over(shape))
        position = self._arrays.given(Input(*leaf))
        return self._load(array(position, leaf.spec.dtype, found)._replace(is_per_row=is_per_row))

    def _compute(self, member: Member) -> int:
        """Return a member's value. That of a total is what it adds up."""
        if any(map(_is_total, member.sources)):
            raise MisfitError(member, "it needs a total, which is known only at the end")
        if _is_total(member):
            shape = member.call.inputs[0].shape
            if self._domain.is_attached or math.prod(shape) != math.prod(self._domain.shape):
                raise MisfitError(member, "a total needs a sweep over its whole input")
            return self._read(member, 0, shape, self._over(shape), False)
        is_per_row = self._is_per_row(member)
        if member.is_move:
            if member.form is not None:
                raise MisfitError(member, "it changes the order of the elements")
            return self._values[member.sources[0]]
        formula: Formula = member.form
        shape = member.call.inputs[0].shape if formula.axes else member.output.shape
        if not formula.axes:
            nest = self._over(shape, is_per_row)
        elif not self._domain.has_whole_rows or math.prod(shape) != math.prod(self._domain.shape):
            raise MisfitError(member, "it needs whole rows")
        elif not self._follows_rows(nest := self._over(shape), _without(shape, formula.axes)):
            raise MisfitError(member, f"it works along axes {formula.axes} of {shape}, and the region along others")
        reads_rows = is_per_row and not formula.axes
        values = [self._term(member, term, formula.dtype, nest, reads_rows) for term in formula.terms]
        if formula.function != "copy":
            dtype = formula.dtype if formula.result is None else formula.result
            values[0] = self._emit(Instruction(formula.function, dtype, [*values], formula.parameter, is_per_row))
        return self._cast(values[0], member.output.dtype)

    def _term(self, member: Member, term: Term, dtype: DType, nest: Nest, is_per_row: bool) -> int:
        if isinstance(term, Source):
            source = term._replace(position=term.position + member.first_argument)
            return self._load(scalar(source, dtype, nest)._replace(is_per_row=is_per_row))
        if isinstance(term, PerRow):
            shape = member.call.inputs[term.position].shape
            return self._cast(self._read(member, term.position, shape, self._over(shape, True), True), np.dtype("i8"))
        if isinstance(term, Derived):
            strides, offset = contiguous_strides(term.shape), term.part * math.prod(term.shape)
            found = address(broadcast(nest, term.shape), strides, offset)
            value = self._load(
                array(self._arrays.derived(member, term), FLOAT32, found)._replace(is_per_row=is_per_row)
            )
        else:
            position, shape = term if isinstance(term, Reshaped) else (term, member.call.inputs[term].shape)
            value = self._read(member, position, shape, nest, is_per_row)
            value = self._cast(value, member.call.inputs[position].dtype)  # As a dialect's promotion asks.
        return self._cast(value, dtype)

    def _read(self, member: Member, position: int, shape: Shape, nest: Nest, is_per_row: bool) -> int:
        """Return the value of an input that is stretched from `shape` to meet `nest`."""
        operand = member.operands[position]
        if isinstance(operand, Leaf) or operand.only_moves:
            return self._moved(operand, shape, broadcast(nest, shape), is_per_row)
        if operand not in self._values:
            raise MisfitError(member, "it reads a result from another stage of the kernel")
        if self._is_per_row(operand) == is_per_row:
            return self._values[operand]
        if is_per_row or not self._follows_rows(nest, shape):
            raise MisfitError(member, f"it stretches {shape} across rows")
        if operand not in self._spread:
            self._spread[operand] = self._emit(Instruction("spread", operand.output.dtype, [self._values[operand]]))
        return self._spread[operand]
