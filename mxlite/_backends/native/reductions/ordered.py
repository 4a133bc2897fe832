"""Builders for cumsum, topk and argsort. Dense and channels-last data stay as they are."""

from mxlite import _core
from mxlite._backends.dtypes import require_numbers
from mxlite._backends.geometry import ANY_LAYOUT, AroundAxis, around, physical_shape, places_of, resized, threads_for
from mxlite._ops.reductions.sorting import Argsort, TopK, TopKBackward
from mxlite._ops.reductions.summary import CumSum
from mxlite._runtime import Call, Decline, Input, Plan, Spec, kernel

# In elements.
SUM_GRAIN, TOP_GRAIN = 16384, 32768
# Putting an element in order takes about as long as passing over this many.
COST_OF_CHOSEN = 128
# The longest lines whose positions each dtype holds. The kernel counts those of 4-byte data in 32 bits.
LONGEST_LINES = {"float32": 2**24 + 1, "int32": 2**31, "float64": 2**32, "int64": 2**32}


@kernel(CumSum, backend="loops", storage=ANY_LAYOUT)
def cumsum(op: CumSum, call: Call) -> Plan | Decline:
    (data,), (out,) = call.inputs, call.outputs
    if declined := require_numbers(out):
        return declined
    if data.dtype != out.dtype and not (data.dtype.kind in "biu" and out.dtype.kind == "i"):
        return Decline(f"dtype is {out.dtype}; only the data's {data.dtype} is supported")
    data, lines = _lines(data._replace(dtype=out.dtype), op.axis)
    native = _core.reductions.running_sum(lines, data.dtype, threads_for(data.size, SUM_GRAIN, call.threads))
    return Plan(native, "running_sum", [Input(0, data)], [_like(data, out)])


@kernel(TopK, TopKBackward, Argsort, backend="loops", storage=ANY_LAYOUT)
def top(op: TopK | TopKBackward | Argsort, call: Call) -> Plan | Decline:
    data, lines = _lines(call.inputs[0], op.axis)
    choice = op.ret_typ if isinstance(op, TopK) else "indices" if isinstance(op, Argsort) else "gradient"
    count = lines.extent if isinstance(op, Argsort) or op.k < 1 else op.k
    if declined := require_numbers(data, *call.outputs):
        return declined
    indices = call.outputs[-1].dtype
    if lines.extent > (longest := LONGEST_LINES[indices.name if choice in ("indices", "both") else "int64"]):
        return Decline(f"the axis has {lines.extent} positions; at most {longest} are supported")
    threads = threads_for(data.size + lines.outer * lines.inner * count * COST_OF_CHOSEN, TOP_GRAIN, call.threads)
    native = _core.reductions.top(lines, count, op.is_ascend, choice, data.dtype, indices, threads)
    inputs = [Input(position, _like(data, spec)) for position, spec in enumerate(call.inputs)]
    return Plan(native, f"top:{choice}", inputs, [_like(data, out) for out in call.outputs])


def _lines(data: Spec, axis: int | None) -> tuple[Spec, AroundAxis]:
    """Return the form in which to read `data`, and how the lines along `axis`, or the one of all, lie in it."""
    if axis is None:
        return data.dense(), AroundAxis(1, data.size, 1)
    data = data if data.layout_name == "nhwc" else data.dense()
    return data, around(physical_shape(data), places_of(data, axis % data.ndim)[0])


def _like(data: Spec, other: Spec) -> Spec:
    return resized(data, other.shape)._replace(dtype=other.dtype)
