"""The builder for bilinear resizing and adaptive pooling, and their gradients. Channels-last data stays so."""

from mxlite import _core
from mxlite._backends.dtypes import require_float32
from mxlite._backends.geometry import ANY_LAYOUT, threads_for
from mxlite._ops.vision.resizing import AdaptiveAvgPooling2D, BilinearResize2D, ResamplingBackward
from mxlite._runtime import Call, Decline, Input, Plan, kernel

# In elements read and written.
GRAIN = 32768
# A kernel holds tables of about 32 bytes for each row and column.
LONGEST_SIDE = 2**16


@kernel(BilinearResize2D, AdaptiveAvgPooling2D, ResamplingBackward, backend="loops", storage=ANY_LAYOUT)
def resample(op: BilinearResize2D | AdaptiveAvgPooling2D | ResamplingBackward, call: Call) -> Plan | Decline:
    layout = "nhwc" if call.inputs[0].layout else "dense"
    data, out = call.inputs[0].in_layout(layout), call.outputs[0].in_layout(layout)
    if declined := require_float32(data):
        return declined
    is_backward = isinstance(op, ResamplingBackward)
    old, new = (out.shape[2:], data.shape[2:]) if is_backward else (data.shape[2:], out.shape[2:])
    if any(side > LONGEST_SIDE for side in old + new):
        return Decline(f"the images are {old} and {new}; only sides up to {LONGEST_SIDE} are supported")
    batch, channels = data.shape[:2]
    resize = (batch, *old, channels, *new) if data.layout else (batch * channels, *old, 1, *new)
    native = _core.layers.resample(
        op.method, resize, is_backward, threads_for(data.size + out.size, GRAIN, call.threads)
    )
    return Plan(native, f"resample{'_backward' * is_backward}:{op.method}", [Input(0, data)], [out])
