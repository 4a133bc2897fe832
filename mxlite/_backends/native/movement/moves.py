"""Reading through the calls that only move elements: finding each element in the leaf that it came from."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mxlite._backends.formula import is_large
from mxlite._backends.native.pointwise.nests import (
    Address,
    Nest,
    UnwalkableError,
    address,
    confine,
    locate,
    reshaped,
    unravelled,
)
from mxlite._core import Role
from mxlite._ops.movement.strided import Strided
from mxlite._runtime import Call, Shape, Spec
from mxlite._runtime.plan import Fusible
from mxlite._runtime.region import Leaf, Member, MisfitError
from mxlite._runtime.spec import contiguous_strides

# A split into more parts is one pass, where waiting would make a region of each.
_MOST_PARTS = 4


class Views(NamedTuple):
    """`make(op, data, out)` gives each output's elements as a view of `data`, though perhaps in another shape."""

    make: Callable[[Any, Strided, Spec], Sequence[Strided]]


class Join(NamedTuple):
    """The inputs follow one another along `axis` of the output, and take up `extents` of it."""

    axis: int
    extents: Sequence[int]


def fusible_move(form: Views | Join | None, call: Call) -> Fusible | None:
    """Let a reader look through a call. With no form, it keeps the order of the elements."""
    has_blocks = any(spec.element_strides() is None for spec in call.inputs)
    if has_blocks or len(call.outputs) > _MOST_PARTS or (len(call.inputs) > 1 and not isinstance(form, Join)):
        return None
    return Fusible(Role.MOVE if form else Role.RESHAPE, form, is_large(call.outputs[0]))


def in_view(nest: Nest, shape: Shape, view: Strided) -> Address:
    return address(reshaped(nest, shape, view.shape), view.strides, view.offset)


def look_through(operand: Member | Leaf, shape: Shape, nest: Nest) -> tuple[Leaf, Address]:
    """Return the array, and the places in it, that hold what `nest` visits of `operand` seen in `shape`.

    A member that is no move counts as a dense leaf at position -1.
    """
    if isinstance(operand, Member) and not operand.is_move:
        operand = Leaf(-1, operand.output.dense())
    if isinstance(operand, Leaf):
        return operand, locate(reshaped(nest, shape, operand.spec.shape), operand.spec)
    try:
        if isinstance(operand.form, Join):
            return _in_part(operand, operand.form, reshaped(nest, shape, operand.output.shape))
        source, own = operand.operands[0], operand.call.inputs[0].shape
        if operand.form is None:
            return look_through(source, shape, nest)
        strides = source.spec.element_strides() if isinstance(source, Leaf) else None
        views = operand.form.make(operand.op, Strided(own, strides or contiguous_strides(own)), operand.output)
        found = in_view(nest, shape, views[operand.part])
        if isinstance(source, Leaf) and strides:
            return source, found
        return look_through(source, own, unravelled(nest, found, own))
    except UnwalkableError as error:
        raise MisfitError(operand, str(error)) from None


def _in_part(member: Member, join: Join, nest: Nest) -> tuple[Leaf, Address]:
    axis, shape, low, parts = join.axis, member.output.shape, 0, zip(member.operands, join.extents, strict=True)
    part, extent = next(parts)
    while nest.starts[axis] >= low + extent:
        low += extent
        part, extent = next(parts)
    confine(nest, axis, low, low + extent)
    starts = (*nest.starts[:axis], nest.starts[axis] - low, *nest.starts[axis + 1 :])
    return look_through(part, (*shape[:axis], extent, *shape[axis + 1 :]), Nest(starts, nest.loops))
