"""Products and layers of float16 arrays, on the float32 kernels. Sums are carried in float32, and rounded once."""

import math

import numpy as np

from mxlite import _core
from mxlite._backends.geometry import ANY_LAYOUT, physical_shape, threads_for
from mxlite._ops.layers.convolution import Convolution, Deconvolution
from mxlite._ops.layers.fully_connected import FullyConnected
from mxlite._ops.linalg.products import BatchDot, Dot, MatMul
from mxlite._ops.movement.creation import FLOAT32
from mxlite._runtime import Call, Decline, Input, Operator, Packed, Plan, Spec, Storage, find_operator, kernel
from mxlite._runtime.decision import decide, shown_to
from mxlite._runtime.spec import contiguous_strides
from mxlite._runtime.table import rows

_ELEMENTS_PER_THREAD = 32 * 1024
# Casting fewer elements takes about a microsecond.
_LEAST_KEPT = 16 * 1024


def _widened(spec: Spec) -> Spec:
    """Return the form of a float32 copy. A transposed matrix stays so, and any other view becomes dense."""
    if spec.strides and spec.ndim > 1:
        *batch, column, row = contiguous_strides((*spec.shape[:-2], spec.shape[-1], spec.shape[-2]))
        if spec.strides == (*batch, row, column):
            return spec._replace(dtype=FLOAT32)
    return Spec(spec.shape, FLOAT32, spec.layout)


def _kept_if_weights(wanted: Input | Packed, call: Call) -> Input | Packed:
    """Keep the copy of an operand that dwarfs the other arrays, as casting it would take longer than the product."""
    if isinstance(wanted, Packed) or wanted.spec.layout:
        return wanted
    given = call.inputs[wanted.position]
    others = sum(spec.size for spec in (*call.inputs, *call.outputs)) - given.size
    is_whole = not given.strides or _widened(given).strides
    if not is_whole or given.size < _LEAST_KEPT or given.size < 4 * others:
        return wanted
    copying = call._replace(inputs=(given,), outputs=(wanted.spec,), has_destination=True, absent=())
    cast = decide(find_operator("_copyto")(), copying)
    if not cast.row.is_built_in or cast.row.backend != "loops":
        return wanted
    key = "widened", wanted.spec.strides
    return Packed(cast.plan.native, [Input(wanted.position, given)], given.size * FLOAT32.itemsize, key)


def _narrowed(plan: Plan, call: Call, wide_call: Call) -> Plan:
    (wide,) = plan.outputs or wide_call.outputs
    size = math.prod(physical_shape(wide))
    native = _core.half.narrowing(plan.native, size, threads_for(size, _ELEMENTS_PER_THREAD, call.threads))
    wanted = plan.inputs or [Input(*each) for each in enumerate(wide_call.inputs)]
    inputs = [_kept_if_weights(each, call) for each in wanted]
    return Plan(native, plan.kernel, inputs, [wide._replace(dtype=call.outputs[0].dtype)])


@kernel(
    *(Dot, BatchDot, MatMul, FullyConnected, Convolution, Deconvolution),
    backend="loops",
    storage=ANY_LAYOUT | Storage.STRIDED,
    priority=-1,
)
def widened(op: Operator, call: Call) -> Plan | Decline:
    """Ask the native builders about the same call in float32. The route casts the inputs, and weights as it packs."""
    if (dtype := call.inputs[0].dtype) != np.float16:
        return Decline(f"dtype is {dtype}; only float16 is widened")
    wide_call = call._replace(
        inputs=tuple(map(_widened, call.inputs)),
        outputs=(Spec(call.outputs[0].shape, FLOAT32),),
        has_destination=False,
        settings=call.settings._replace(precision="float32"),  # bfloat16 has fewer digits than the arrays.
    )
    reasons = []
    for row in rows(type(op), "loops"):
        if row.backend == "loops" and row.is_built_in and row.builder is not widened:
            answer = row.build(op, shown := shown_to(row, wide_call))
            if isinstance(answer, Plan):
                return _narrowed(answer, call, shown)
            if isinstance(answer, Decline):
                reasons.append(answer.reason)
    return Decline(f"in float32, {reasons[-1]}")
