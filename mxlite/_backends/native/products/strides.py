"""Following transposes and reshapes as index maps, so that a kernel can read or write through them."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from mxlite._backends.native.products.epilogue import UnfusableError
from mxlite._ops.movement.reshape import Reshaping
from mxlite._runtime import Input, Shape
from mxlite._runtime.chain import Leaf, Node, Repeat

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
        return Stack([], rows[0][0], self.columns, rows[0][1], self.column_stride) if len(rows) == 1 else None

    def transposed(self) -> "Stack":
        return Stack(self.batch, self.columns, self.rows, self.column_stride, self.row_stride)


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
                raise UnfusableError(f"the reshape to {shape} cuts across transposed axes")
            axis.insert(0, (taken, stride))
            wanted //= taken
            if taken < extent:
                rest.append((extent // taken, stride * taken))
        axes.insert(0, axis)
    return axes


def after_view(pieces: Pieces, view: Node) -> Pieces:
    """Return what `pieces` becomes in the result of a transpose or reshape."""
    if isinstance(view.op, Reshaping):
        return pieces
    shape = view.inputs[0].shape
    # The reference only shuffles strides, so these axis numbers come out in their new order.
    labelled = np.lib.stride_tricks.as_strided(np.empty(1, np.uint8), (2,) * len(shape), range(len(shape)))
    axes = split(pieces, shape)
    return [piece for axis in view.op.reference(labelled).strides for piece in axes[axis]]


def read_through(operand: Node | Leaf | Repeat) -> tuple[Input, Pieces]:
    """Return the array beneath an operand's pending views, and where in it the operand's elements lie."""
    if isinstance(operand, Leaf):
        spec = operand.spec
        return Input(*operand), list(zip(spec.shape, spec.strides, strict=True)) if spec.strides else [(spec.size, 1)]
    if not (isinstance(operand, Node) and operand.is_view):
        raise UnfusableError("it needs all of its operand first")
    source, pieces = read_through(operand.operands[0])
    return source, after_view(pieces, operand)


def write_through(size: int, views: Sequence[Node]) -> Pieces:
    """Return where each element of a result lands in the dense array that `views` make of it."""
    pieces = [(size, 1)]
    for view in views:
        pieces = after_view(pieces, view)
    extents = [extent for extent, _ in pieces]
    landing = [(source, extent, math.prod(extents[index + 1 :])) for index, (extent, source) in enumerate(pieces)]
    return [(extent, stride) for _, extent, stride in sorted(landing, reverse=True)]


def as_stack(pieces: Pieces, batch: int, rows: int, columns: int) -> Stack:
    batch_pieces, *axes = split(pieces, (batch, rows, columns))
    if any(len(axis) > 1 for axis in axes):
        raise UnfusableError("a matrix's rows or columns are not evenly spaced")
    row_stride, column_stride = (axis[0][1] if axis else 1 for axis in axes)
    return Stack(batch_pieces, rows, columns, row_stride, column_stride)


def broadcast(pieces: Pieces, shape: Shape, to: Shape) -> Pieces:
    """Return what the pieces of an array of `shape` become when it is stretched `to` another."""
    axes = split(pieces, (1,) * (len(to) - len(shape)) + shape)
    return [piece for axis, extent in zip(axes, to, strict=True) for piece in axis or [(extent, 0)]]
