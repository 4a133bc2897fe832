"""The builder for SequenceMask, SequenceLast and SequenceReverse, and for their gradients."""

import math

from mxlite import _core
from mxlite._backends.dtypes import require_numbers
from mxlite._backends.native.movement.gather import threads_for_slices
from mxlite._ops.movement.sequence import SequenceLast, SequenceLastBackward, SequenceMask, SequenceReverse
from mxlite._runtime import Call, Decline, Plan, kernel

_MOVES = {SequenceMask: "mask", SequenceReverse: "reverse", SequenceLast: "last", SequenceLastBackward: "last_backward"}


@kernel(*_MOVES, backend="loops")
def sequence(op: SequenceMask | SequenceReverse | SequenceLast | SequenceLastBackward, call: Call) -> Plan | Decline:
    if declined := require_numbers(*call.inputs):
        return declined
    move, (data, *lengths), (out,) = _MOVES[type(op)], call.inputs, call.outputs
    shape = data.shape if move == "last" else out.shape
    steps, batch, width = shape[op.axis], shape[1 - op.axis], math.prod(shape[2:])
    threads = threads_for_slices(call, out.size // width, width * data.dtype.itemsize)
    length_dtype = lengths[0].dtype if lengths else None
    native = _core.movement.sequence(move, steps, batch, width, op.axis == 1, data.dtype, length_dtype, threads)
    return Plan(native, f"sequence:{move}")
