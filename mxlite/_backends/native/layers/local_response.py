"""The builder for LRN and its gradient, which work channels-last, as the convolutions around them do."""

from mxlite import _core
from mxlite._backends.dtypes import require_float32
from mxlite._backends.geometry import ANY_LAYOUT, threads_for
from mxlite._ops.layers.normalization import LRN, LRNBackward
from mxlite._runtime import Call, Decline, Input, Plan, kernel

GRAIN = 16384
# Within these, the loop's only danger is a large sum of squares, which it notices.
RANGES = {"alpha": (1e-9, 1e3), "beta": (0, 1.5), "knorm": (1e-6, 1e6)}


@kernel(LRN, LRNBackward, backend="loops", storage=ANY_LAYOUT)
def local_response(op: LRN | LRNBackward, call: Call) -> Plan | Decline:
    data = call.inputs[-1].in_layout("nhwc")
    if declined := require_float32(data):
        return declined
    for name, (least, most) in RANGES.items():
        if not least <= (value := getattr(op, name)) <= most:
            return Decline(f"{name} is {value}; only {least} to {most} is supported")
    channels, is_backward = data.shape[1], isinstance(op, LRNBackward)
    layer = channels, min(op.nsize // 2, channels - 1), op.knorm, op.alpha / op.nsize, op.beta
    threads = threads_for(data.size, GRAIN, call.threads)
    native = _core.layers.local_response(*layer, data.size // channels, is_backward, threads)
    inputs = [Input(position, data) for position in range(len(call.inputs))]
    return Plan(native, "local_response_backward" if is_backward else "local_response", inputs, [data])
