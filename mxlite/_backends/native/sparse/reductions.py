"""The builder of sums, means and norms of sparse arrays."""

import math

from mxlite import _core
from mxlite._backends.native.sparse.builder import sparse_kernel, unlocked
from mxlite._ops.family import members
from mxlite._ops.reductions.reduction import Norm, Reduction
from mxlite._ops.sparse.storage import SquareSum
from mxlite._runtime import Call, Decline, Plan


@sparse_kernel(*members(Reduction, lambda function: function in ("sum", "mean")), Norm, SquareSum)
def stored_total(op: Reduction | Norm | SquareSum, call: Call) -> Plan | Decline:
    (data,), (out,) = call.inputs, call.outputs
    if out.dtype != data.dtype:
        return Decline(f"out_dtype is {out.dtype}; only the data's {data.dtype} is supported")
    axes, inner = op.axes(data), tuple(range(1, data.ndim))
    kept_axis = {inner: 0, (0,): 1, (0, *inner): -1}.get(axes)
    if kept_axis is None:
        return Decline(f"the axes are {axes}; only the first, all others, or all are supported")
    power = op.ord if isinstance(op, Norm) else 2 if isinstance(op, SquareSum) else 0
    is_mean = isinstance(op, Reduction) and op.function == "mean"
    divisor = math.prod(data.shape[axis] for axis in axes) if is_mean else 1
    native = _core.sparse.sum(data, out, kept_axis, power, isinstance(op, Norm) and power == 2, divisor, call.threads)
    return Plan(unlocked(native, call), f"stored:{op.name}")
