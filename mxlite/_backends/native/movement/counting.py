"""The builder for arange and arange_like."""

from mxlite import _core
from mxlite._backends.dtypes import require_numbers
from mxlite._backends.native.pointwise.sweep import ANY_STORAGE
from mxlite._ops.movement.creation import Arange
from mxlite._ops.movement.numbering import ArangeLike
from mxlite._runtime import Call, Decline, Plan, kernel


@kernel(Arange, ArangeLike, backend="loops", storage=ANY_STORAGE)
def counting(op: Arange | ArangeLike, call: Call) -> Plan | Decline:
    out = call.outputs[0].dense()
    if declined := require_numbers(out):
        return declined
    first, step = (op.first, op.step) if isinstance(op, Arange) else (None, 0.0)
    return Plan(_core.movement.counting(out.size, op.repeat, first, step, out.dtype), "counting", [], [out])
