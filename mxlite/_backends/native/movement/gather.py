"""Builders for take, Embedding and pick, and for their gradients."""

from mxlite import _core
from mxlite._backends.dtypes import require_float32
from mxlite._backends.geometry import around, threads_for
from mxlite._ops.movement.gather import Embedding, Pick, PickBackward, Take, TakeBackward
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
    threads = _threads(call, outer * indices.size, slice_bytes)
    native = _core.movement.gather((outer, extent, indices.size, slice_bytes), False, mode, indices.dtype, threads)
    return Plan(native, "gather", [Input(position, call.inputs[position]) for position in order])


@kernel(TakeBackward, backend="loops")
def gather_backward(op: TakeBackward, call: Call) -> Plan | Decline:
    head, indices = call.inputs
    if declined := _declined(indices, head):
        return declined
    outer, extent, inner = around(call.outputs[0].shape, op.axis)
    slice_bytes = inner * head.dtype.itemsize
    threads = _threads(call, outer * (indices.size + extent), slice_bytes)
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
    threads = _threads(call, indices.size, (lines.extent if is_backward else 1) * whole.dtype.itemsize)
    native = _core.movement.pick(lines, is_backward, op.mode, indices.dtype, threads)
    return Plan(native, "pick_backward" if is_backward else "pick")


def _declined(indices: Spec, *floats: Spec) -> Decline | None:
    if indices.dtype.name not in INDEX_DTYPES:
        return Decline(f"there is no loop for indices of {indices.dtype}")
    return require_float32(*floats)


def _threads(call: Call, slices: int, slice_bytes: int) -> int:
    return threads_for(slices * (1 + slice_bytes // 64), GRAIN, call.threads)
