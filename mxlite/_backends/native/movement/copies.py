"""Builders for the operators that only move data: conversions, rearrangements, joins and fills."""

import functools
from collections.abc import Sequence

from mxlite._backends.dtypes import refuse_dtypes
from mxlite._backends.formula import Formula, argument, constant, fusible
from mxlite._backends.geometry import resized
from mxlite._backends.native.movement.moves import Join, Views, fusible_move, in_view
from mxlite._backends.native.pointwise.nests import Nest, blocks, blocks_nest, box, locate, reshaped
from mxlite._backends.native.pointwise.sweep import (
    ANY_STORAGE,
    Operand,
    Pass,
    array,
    copies,
    filling,
    native_kernel,
    padding_passes,
    scalar,
)
from mxlite._ops.layers.loss import CopyingHead
from mxlite._ops.movement.convert import Convert
from mxlite._ops.movement.creation import Fill
from mxlite._ops.movement.identity import Identity
from mxlite._ops.movement.join import Concat, Stack
from mxlite._ops.movement.rearrange import Rearrange
from mxlite._ops.movement.reshape import Reshaping
from mxlite._ops.movement.strided import Strided
from mxlite._runtime import Call, Decline, Input, Operator, Plan, Shape, Spec, Storage, kernel
from mxlite._runtime.plan import Fusible


@kernel(Convert, backend="loops", storage=ANY_STORAGE)
def convert(op: Convert, call: Call) -> Plan | Decline:
    data, out = call.inputs[0], call.outputs[0]
    if data.dtype != out.dtype and not call.has_destination:
        out = out._replace(layout=data.layout)
    fuses = None if _reorders(data, out) else fusible(Formula("copy", out.dtype, [0]), call)
    return _copy(call, data, out, out, fuses)


@kernel(Identity, CopyingHead, backend="loops", storage=ANY_STORAGE)
def identity(op: Identity | CopyingHead, call: Call) -> Plan | Decline:
    if isinstance(op, Identity) and not op.is_identity:
        return Decline(f"{op} changes its input")
    data, out = call.inputs[0], call.outputs[0]
    if not call.has_destination:
        out = out._replace(layout=data.layout)
    return _copy(call, data, out, out, fusible_move(None, call))


@kernel(Reshaping, backend="loops", storage=ANY_STORAGE)
def reshape(op: Reshaping, call: Call) -> Plan | Decline:
    # Whichever side is contiguous takes the other's shape.
    data, out = call.inputs[0], call.outputs[0]
    if data.storage is Storage.DENSE:
        return _copy(call, out.dense(), out, out, fusible_move(None, call))
    return _copy(call, data, data.dense(), out.dense(), fusible_move(None, call))


@kernel(Rearrange, backend="loops", storage=ANY_STORAGE)
def rearrange(op: Rearrange, call: Call) -> Plan | Decline:
    data, *others = call.inputs
    if data.element_strides() is None:
        data = data.dense()
    outputs = list(call.outputs)
    # A part of an image is an image, and the next layer reads it so.
    if data.layout_name == "nhwc" and not (op.is_view or call.has_destination) and outputs[0].ndim == data.ndim:
        outputs = [out.in_layout("nhwc") for out in outputs]
    form = Views(functools.partial(_rearranged, tuple(other.shape for other in others)))
    return copy_views(op, call, form, data, outputs, "strided_copy")


def _rearranged(others: Sequence[Shape], op: Rearrange, data: Strided, out: Spec) -> Sequence[Strided]:
    views = op.reference(data, *(Strided(shape, (0,) * len(shape)) for shape in others))
    return views if isinstance(views, list) else [views]


def copy_views(op: Operator, call: Call, form: Views, data: Spec, outputs: Sequence[Spec], name: str) -> Plan | Decline:
    if refusal := refuse_dtypes(data):
        return refusal
    views = form.make(op, Strided(data.shape, data.element_strides() or ()), outputs[0])

    def read(out: Spec, view: Strided, nest: Nest) -> Operand:
        return array(0, data.dtype, in_view(nest, out.shape, view))

    work: list[Pass] = []
    for position, (out, view) in enumerate(zip(outputs, views, strict=True)):
        work += [*copies(out, functools.partial(read, out, view), position=position), *padding_passes(out, position)]
    return Plan(native_kernel(work, call.threads), name, [Input(0, data)], outputs, fuses=fusible_move(form, call))


@kernel(Concat, backend="loops", storage=ANY_STORAGE)
def concat(op: Concat, call: Call) -> Plan | Decline:
    out = call.outputs[0]
    axis = op.dim % out.ndim
    opaque = [spec for spec in call.inputs if spec.layout]
    if not call.has_destination and opaque:
        out = out._replace(layout=resized(max(opaque, key=lambda spec: spec.size), out.shape).layout)
    return _join(call, out, Join(axis, [spec.shape[axis] for spec in call.inputs]))


@kernel(Stack, backend="loops", storage=ANY_STORAGE)
def stack(op: Stack, call: Call) -> Plan | Decline:
    out = call.outputs[0]
    return _join(call, out, Join(op.axis % out.ndim, [1] * len(call.inputs)))


@kernel(Fill, backend="loops", storage=ANY_STORAGE)
def fill(op: Fill, call: Call) -> Plan | Decline:
    out = call.outputs[0]
    if refusal := refuse_dtypes(out):
        return refusal
    value = functools.partial(scalar, argument(0) if op.constant is None else constant(op.constant), out.dtype)
    native = native_kernel([*copies(out, value), *padding_passes(out)], call.threads)
    native = filling(native, out.dtype) if op.constant is None else native
    return Plan(native, "fill", inputs=[])


def _copy(call: Call, source: Spec, target: Spec, out: Spec, fuses: Fusible | None) -> Plan | Decline:
    """Copy the first input, seen as `source`, to `out`, seen as `target`."""
    if refusal := refuse_dtypes(source, target):
        return refusal
    reorders = _reorders(source, target)
    if source.layout is not None and source.layout == target.layout:
        # The padding holds zeros already, so it is copied with the rest.
        source, target = (Spec(target.layout.physical_shape, spec.dtype) for spec in (source, target))
    if not blocks_nest([source, target]):
        return Decline(f"the blocks of {source.layout_name} and {target.layout_name} do not nest")
    work = copies(target, lambda nest: array(0, source.dtype, locate(nest, source)))
    native = native_kernel([*work, *padding_passes(target)], call.threads)
    name = "reorder" if reorders else "copy" if source.dtype == target.dtype else "cast"
    return Plan(native, name, [Input(0, call.inputs[0])], [out], reorders, fuses)


def _join(call: Call, out: Spec, join: Join) -> Plan | Decline:
    """Copy each input to the next stretch of the axis."""
    if refusal := refuse_dtypes(out):
        return refusal
    axis, block = join.axis, blocks(out, join.axis)[0]
    is_walkable = all(spec.ndim == out.ndim and blocks_nest([out, spec]) for spec in call.inputs if spec.layout)
    if any(extent % block for extent in join.extents[:-1]) or not is_walkable:
        out = out.dense()

    def read(position: int, start: int, shape: Shape, nest: Nest) -> Operand:
        spec, starts = call.inputs[position], (*nest.starts[:axis], nest.starts[axis] - start, *nest.starts[axis + 1 :])
        return array(position, spec.dtype, locate(reshaped(Nest(starts, nest.loops), shape, spec.shape), spec))

    work, start = list(padding_passes(out)), 0
    for position, extent in enumerate(join.extents):
        shape = (*out.shape[:axis], extent, *out.shape[axis + 1 :])
        nest = box(shape, tuple(start if each == axis else 0 for each in range(out.ndim)))
        work += copies(out, functools.partial(read, position, start, shape), nest)
        start += extent
    reorders = sum(_reorders(spec, out) for spec in call.inputs)
    return Plan(native_kernel(work, call.threads), "join", None, [out], reorders, fusible_move(join, call))


def _reorders(source: Spec, target: Spec) -> int:
    """Return 1 if a copy from `source` to `target` converts between layouts, else 0."""
    if source.layout is None and target.layout is None:
        return 0
    return int(source.layout_name != target.layout_name and not source.same_memory(target._replace(dtype=source.dtype)))
