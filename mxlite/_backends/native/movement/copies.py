"""Builders for the operators that only move data: conversions, rearrangements, joins and fills."""

from collections.abc import Sequence

from mxlite._backends.dtypes import refuse_dtypes
from mxlite._backends.geometry import resized
from mxlite._backends.native.pointwise.sweep import Pass, filling, native_kernel, padding_passes, passes, whole_passes
from mxlite._backends.native.pointwise.views import (
    ANY_STORAGE,
    Span,
    View,
    argument,
    array_view,
    blocks_nest,
    constant,
    scalar_view,
    strided_view,
    whole,
)
from mxlite._ops.layers.loss import CopyingHead
from mxlite._ops.movement.convert import Convert
from mxlite._ops.movement.creation import Fill
from mxlite._ops.movement.identity import Identity
from mxlite._ops.movement.join import Concat, Stack
from mxlite._ops.movement.rearrange import Rearrange
from mxlite._ops.movement.reshape import Reshaping
from mxlite._ops.movement.strided import Strided
from mxlite._runtime import Call, Decline, Input, Plan, Spec, Storage, kernel


@kernel(Convert, backend="loops", storage=ANY_STORAGE)
def convert(op: Convert, call: Call) -> Plan | Decline:
    return _copy(call, call.inputs[0], call.outputs[0], call.outputs[0])


@kernel(Identity, CopyingHead, backend="loops", storage=ANY_STORAGE)
def identity(op: Identity | CopyingHead, call: Call) -> Plan | Decline:
    if isinstance(op, Identity) and not op.is_identity:
        return Decline(f"{op} changes its input")
    data, out = call.inputs[0], call.outputs[0]
    if not call.has_destination:
        out = out._replace(layout=data.layout)
    return _copy(call, data, out, out)


@kernel(Reshaping, backend="loops", storage=ANY_STORAGE)
def reshape(op: Reshaping, call: Call) -> Plan | Decline:
    # Whichever side is contiguous takes the other's shape.
    data, out = call.inputs[0], call.outputs[0]
    if data.storage is Storage.DENSE:
        return _copy(call, out.dense(), out, out)
    return _copy(call, data, data.dense(), out.dense())


@kernel(Rearrange, backend="loops", storage=ANY_STORAGE)
def rearrange(op: Rearrange, call: Call) -> Plan | Decline:
    data, *others = call.inputs
    if refusal := refuse_dtypes(data):
        return refusal
    if data.element_strides() is None:
        data = data.dense()
    stand_ins = (Strided(other.shape, (0,) * other.ndim) for other in others)
    views = op.reference(Strided(data.shape, data.element_strides() or ()), *stand_ins)
    work: list[Pass] = []
    for position, (out, view) in enumerate(
        zip(call.outputs, views if isinstance(views, list) else [views], strict=True)
    ):
        source = strided_view(0, data.dtype, view.strides, view.offset)
        work += whole_passes("copy", out, [source], position)
    return Plan(native_kernel(work, call.threads), "strided_copy", [Input(0, data)])


@kernel(Concat, backend="loops", storage=ANY_STORAGE)
def concat(op: Concat, call: Call) -> Plan | Decline:
    out = call.outputs[0]
    axis = op.dim % out.ndim
    opaque = [spec for spec in call.inputs if spec.layout]
    if not call.has_destination and opaque:
        out = out._replace(layout=resized(max(opaque, key=lambda spec: spec.size), out.shape).layout)
    views = [array_view(position, spec) for position, spec in enumerate(call.inputs)]
    return _join(call, out, axis, views, [spec.shape[axis] for spec in call.inputs])


@kernel(Stack, backend="loops", storage=ANY_STORAGE)
def stack(op: Stack, call: Call) -> Plan | Decline:
    out = call.outputs[0]
    axis = op.axis % out.ndim
    views = [array_view(position, spec) for position, spec in enumerate(call.inputs)]
    views = [view._replace(axes=(*view.axes[:axis], (), *view.axes[axis:])) for view in views]
    return _join(call, out, axis, views, [1] * len(views))


@kernel(Fill, backend="loops", storage=ANY_STORAGE)
def fill(op: Fill, call: Call) -> Plan | Decline:
    out = call.outputs[0]
    if refusal := refuse_dtypes(out):
        return refusal
    value = scalar_view(argument(0) if op.constant is None else constant(op.constant), out.dtype, out.ndim)
    native = native_kernel(whole_passes("copy", out, [value]), call.threads)
    native = filling(native, out.dtype) if op.constant is None else native
    return Plan(native, "fill", inputs=[])


def _copy(call: Call, source: Spec, target: Spec, out: Spec) -> Plan | Decline:
    """Copy the first input, seen as `source`, to `out`, seen as `target`."""
    if refusal := refuse_dtypes(source, target):
        return refusal
    reorders = _reorders(source, target)
    if source.layout is not None and source.layout == target.layout:
        # The padding holds zeros already, so it is copied with the rest.
        source, target = (Spec(target.layout.physical_shape, spec.dtype) for spec in (source, target))
    view = array_view(0, source)
    if not blocks_nest([view, array_view(0, target)]):
        return Decline(f"the blocks of {source.layout_name} and {target.layout_name} do not nest")
    native = native_kernel(whole_passes("copy", target, [view]), call.threads)
    name = "reorder" if reorders else "copy" if source.dtype == target.dtype else "cast"
    return Plan(native, name, [Input(0, call.inputs[0])], [out], reorders)


def _join(call: Call, out: Spec, axis: int, views: Sequence[View], extents: Sequence[int]) -> Plan | Decline:
    """Copy each of `views` to the next stretch of `axis`."""
    if refusal := refuse_dtypes(out):
        return refusal
    target = array_view(0, out)
    block, _ = target.axes[axis][0]
    if any(extent % block for extent in extents[:-1]) or not all(blocks_nest([target, view]) for view in views):
        out = out.dense()
        target = array_view(0, out)
    work = list(padding_passes(out))
    box = whole(out.shape)
    start = 0
    for view, extent in zip(views, extents, strict=True):
        box[axis] = Span(0, extent)
        work += passes("copy", box, target.starting_at(axis, start), [view])
        start += extent
    reorders = sum(_reorders(spec, out) for spec in call.inputs)
    return Plan(native_kernel(work, call.threads), "join", outputs=[out], reorders=reorders)


def _reorders(source: Spec, target: Spec) -> int:
    """Return 1 if a copy from `source` to `target` converts between layouts, else 0."""
    if source.layout is None and target.layout is None:
        return 0
    return int(source.layout_name != target.layout_name and not source.same_memory(target._replace(dtype=source.dtype)))
