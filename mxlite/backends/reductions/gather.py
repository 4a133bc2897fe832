"""The builder for take and Embedding."""

from mxlite import _core
from mxlite.backends.reductions.geometry import around, threads_for
from mxlite.dispatch import Call, Decline, Input, Plan, kernel
from mxlite.ops.gather import Embedding, Take

INDEX_DTYPES = ("float32", "float64", "int32", "int64")

# In slices plus whole cache lines, at 1.7 to 2.6 ns each.
GRAIN = 2048


@kernel(Take, Embedding, backend="loops")
def gather(op: Take | Embedding, call: Call) -> Plan | Decline:
    order, axis, mode = ((0, 1), op.axis, op.mode) if isinstance(op, Take) else ((1, 0), 0, "clip")
    table, indices = (call.inputs[position] for position in order)
    if indices.dtype.name not in INDEX_DTYPES:
        return Decline(f"there is no loop for indices of {indices.dtype}")
    outer, extent, inner = around(table.shape, axis % table.ndim)
    slice_bytes = inner * table.dtype.itemsize
    threads = threads_for(outer * indices.size * (1 + slice_bytes // 64), GRAIN, call.threads)
    native = _core.reductions.gather((outer, extent, indices.size, slice_bytes), mode, indices.dtype, threads)
    return Plan(native, "gather", [Input(position, call.inputs[position]) for position in order])
