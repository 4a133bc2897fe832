"""A product's operands as strided batches of matrices, also where they are read or written through moves."""

import math
from typing import NamedTuple, TypeAlias

from mxlite._backends.native.movement.moves import look_through
from mxlite._backends.native.pointwise.nests import Nest, UnwalkableError, box, cover
from mxlite._backends.native.pointwise.sweep import turns
from mxlite._runtime import Input, Shape
from mxlite._runtime.region import Leaf, Member

# Nested loops that one index runs through: the extent and stride of each, outermost first. After a transpose,
# an axis that a reshape has merged needs more than one.
Pieces: TypeAlias = list[tuple[int, int]]


class Stack(NamedTuple):
    """A batch of matrices, with strides in elements."""

    batch: Pieces
    rows: int
    columns: int
    row_stride: int
    column_stride: int
    offset: int = 0

    @property
    def has_contiguous_rows(self) -> bool:
        return self.columns == 1 or self.column_stride == 1

    @property
    def has_contiguous_lines(self) -> bool:
        return (self.rows > 1 and self.row_stride == 1) or (self.columns > 1 and self.column_stride == 1)

    @property
    def repeats_one_matrix(self) -> bool:
        return not any(stride for _, stride in self.batch)

    def stacked(self) -> "Stack | None":
        """Return all of its rows as one matrix, if they are evenly spaced."""
        rows = _merged([*self.batch, (self.rows, self.row_stride)]) or [(1, 1)]
        return self._replace(batch=[], rows=rows[0][0], row_stride=rows[0][1]) if len(rows) == 1 else None

    def transposed(self) -> "Stack":
        return Stack(self.batch, self.columns, self.rows, self.column_stride, self.row_stride, self.offset)


def _merged(pieces: Pieces) -> Pieces:
    result: Pieces = []
    for extent, stride in pieces:
        if result and result[-1][1] == extent * stride:
            result[-1] = result[-1][0] * extent, stride
        elif extent > 1:
            result.append((extent, stride))
    return result


def split(pieces: Pieces, shape: Shape) -> list[Pieces]:
    """Return the pieces of each axis, when the elements that `pieces` visits are read in C order as `shape`."""
    rest = _merged(pieces)
    axes: list[Pieces] = []
    for wanted in reversed(shape):
        axis: Pieces = []
        while wanted > 1:
            extent, stride = rest.pop()
            taken = min(extent, wanted)
            if extent % taken or wanted % taken:
                raise UnwalkableError(f"the reshape to {shape} cuts across transposed axes")
            axis.insert(0, (taken, stride))
            wanted //= taken
            if taken < extent:
                rest.append((extent // taken, stride * taken))
        axes.insert(0, axis)
    return axes


def read_through(operand: Member | Leaf, shape: Shape) -> tuple[Input, Pieces, int]:
    """Return the array beneath an operand's moves, where in it the elements of `shape` lie, and the first's offset."""
    if isinstance(operand, Leaf) and operand.spec.layout is None:
        spec = operand.spec
        return (
            Input(*operand),
            list(zip(spec.shape, spec.strides, strict=True)) if spec.strides else [(spec.size, 1)],
            0,
        )

    def read(nest: Nest) -> tuple[Input, Pieces, int]:
        leaf, (offset, strides) = look_through(operand, shape, nest)
        return Input(*leaf), list(zip(turns(nest), strides, strict=True)), offset

    first, *others = cover(box(shape), read)
    if others:
        raise UnwalkableError("it lies in several parts")
    return first


def same_order(first: Pieces, second: Pieces) -> bool:
    return _merged(first) == _merged(second)


def write_through(moved: Member) -> Pieces:
    """Return where each element of a result lands in the dense array that some moves make of it."""
    _, pieces, offset = read_through(moved, moved.output.shape)
    extents = [extent for extent, _ in pieces]
    landing = [(source, extent, math.prod(extents[index + 1 :])) for index, (extent, source) in enumerate(pieces)]
    landing.sort(reverse=True)
    if offset or not same_order([(extent, source) for source, extent, _ in landing], [(math.prod(extents), 1)]):
        raise UnwalkableError("it is no transpose")
    return [(extent, stride) for _, extent, stride in landing]


def as_stack(pieces: Pieces, batch: int, rows: int, columns: int) -> Stack:
    batch_pieces, *axes = split(pieces, (batch, rows, columns))
    if any(len(axis) > 1 for axis in axes):
        raise UnwalkableError("a matrix's rows or columns are not evenly spaced")
    row_stride, column_stride = (axis[0][1] if axis else 1 for axis in axes)
    return Stack(batch_pieces, rows, columns, row_stride, column_stride)


def broadcast(pieces: Pieces, shape: Shape, to: Shape) -> Pieces:
    """Return what the pieces of an array of `shape` become when it is stretched `to` another."""
    axes = split(pieces, (1,) * (len(to) - len(shape)) + shape)
    return [piece for axis, extent in zip(axes, to, strict=True) for piece in axis or [(extent, 0)]]
