"""The precision in which a layer multiplies on oneDNN."""

import math

from mxlite._backends.precision import asks_int8, bars_int8
from mxlite._core import onednn
from mxlite._ops.layers.convolution import Convolution
from mxlite._ops.layers.fully_connected import FullyConnected
from mxlite._runtime import Call, Operator


def _why_float32(op: Operator, call: Call) -> str:
    """Say why the precision that was asked for cannot be used, or nothing."""
    if not isinstance(op, Convolution | FullyConnected):
        return f"{op.name} has no {call.settings.precision} form"
    filters, channels, *taps = call.inputs[1].shape
    if asks_int8(call):
        return bars_int8(call, channels, filters // getattr(op, "num_group", 1), math.prod(taps))
    if not onednn.has_bfloat16():
        return "this CPU has no bfloat16 instructions"
    return f"bfloat16 takes channels in pairs, and a group has {channels}" if channels % 2 else ""


def is_rounded(op: Operator, call: Call) -> bool:
    return asks_int8(call) and not _why_float32(op, call)


def floating_precision(op: Operator, call: Call) -> tuple[str, str]:
    """Return that of a layer which is not rounded to int8, and why it is float32 if another was asked for."""
    why = "" if call.settings.precision == "float32" else _why_float32(op, call)
    return "float32" if why else call.settings.precision, why
