"""Builders for take, Embedding, gather_nd, pick and one_hot, and for their gradients."""

import math

from mxlite import _core
from mxlite._backends.dtypes import require_float32, require_numbers
from mxlite._backends.geometry import around, threads_for
from mxlite._ops.movement.gather import (
    Embedding,
    GatherND,
    GatherNDBackward,
    OneHot,
    Pick,
    PickBackward,
    Take,
    TakeBackward,
)
from mxlite._runtime import Call, Decline, Input, Plan, Spec, kernel

INDEX_DTYPES = ("float32", "float64", "int32", "int64")

# In slices plus whole cache lines, at 1.7 to 2.6 ns each.
GRAIN = 2048


@kernel(Take, Embedding, backend="loops")
def gather(op: Take | Embedding, call: Call) -> Plan | Decline:
    order, axis, mode = ((0, 1), op.axis, op.mode) if isinstance(op, Take) else ((1, 0), 0, "clip")
    table, indices = (call.inputs[position] for position in order)
    if declined := _declined(indices):
        return declined
    outer, extent, inner = around(table.shape, axis % table.ndim)
    slice_bytes = inner * table.dtype.itemsize
    threads = threads_for_slices(call, outer * indices.size, slice_bytes)
    native = _core.movement.gather((outer, extent, indices.size, slice_bytes), False, mode, indices.dtype, threads)
    return Plan(native, "gather", [Input(position, call.inputs[position]) for position in order])


@kernel(TakeBackward, backend="loops")
def gather_backward(op: TakeBackward, call: Call) -> Plan | Decline:
    head, indices = call.inputs
    if declined := _declined(indices, head):
        return declined
    outer, extent, inner = around(call.outputs[0].shape, op.axis)
    slice_bytes = inner * head.dtype.itemsize
    threads = threads_for_slices(call, outer * (indices.size + extent), slice_bytes)
    native = _core.movement.gather((outer, extent, indices.size, slice_bytes), True, op.mode, indices.dtype, threads)
    return Plan(native, "gather_backward")


@kernel(Pick, PickBackward, backend="loops")
def pick(op: Pick | PickBackward, call: Call) -> Plan | Decline:
    values, indices = call.inputs
    if declined := _declined(indices, values):
        return declined
    is_backward = isinstance(op, PickBackward)
    whole = call.outputs[0] if is_backward else values
    lines = around(whole.shape, op.axis % whole.ndim)
    threads = threads_for_slices(call, indices.size, (lines.extent if is_backward else 1) * whole.dtype.itemsize)
    native = _core.movement.pick(lines, is_backward, op.mode, indices.dtype, threads)
    return Plan(native, "pick_backward" if is_backward else "pick")


@kernel(GatherND, GatherNDBackward, backend="loops")
def gather_nd(op: GatherND | GatherNDBackward, call: Call) -> Plan | Decline:
    values, indices = call.inputs
    is_backward = isinstance(op, GatherNDBackward)
    if declined := _declined(indices, *[values] * is_backward):
        return declined
    table, rank = call.outputs[0] if is_backward else values, int(indices.shape[0])
    extent, count = math.prod(table.shape[:rank]), math.prod(indices.shape[1:])
    slice_bytes = math.prod(table.shape[rank:]) * table.dtype.itemsize
    threads = threads_for_slices(call, count + extent * is_backward, slice_bytes)
    slices = 1, extent, count, slice_bytes
    native = _core.movement.gather_nd(slices, table.shape[:rank], is_backward, indices.dtype, threads)
    return Plan(native, "gather_backward" if is_backward else "gather")


@kernel(OneHot, backend="loops")
def one_hot(op: OneHot, call: Call) -> Plan | Decline:
    (indices,), (out,) = call.inputs, call.outputs
    if declined := _declined(indices) or require_numbers(out):
        return declined
    threads = threads_for_slices(call, indices.size, op.depth * out.dtype.itemsize)
    return Plan(_core.movement.one_hot(indices.size, op.depth, out.dtype, indices.dtype, threads), "one_hot")


def _declined(indices: Spec, *floats: Spec) -> Decline | None:
    if indices.dtype.name not in INDEX_DTYPES:
        return Decline(f"there is no loop for indices of {indices.dtype}")
    return require_float32(*floats)


def threads_for_slices(call: Call, slices: int, slice_bytes: int) -> int:
    return threads_for(slices * (1 + slice_bytes // 64), GRAIN, call.threads)
