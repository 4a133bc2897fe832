"""Which layers and products `precision("int8")` rounds.

The rule reads only the weights' shape. So a result depends neither on its batch, nor on the CPU or the backend.
"""

from mxlite._ops.layers.integer import DEEPEST_INT8
from mxlite._runtime import Call

# Rounding a value of the data costs about as much as int8 saves on 16 of its multiply-adds, and scaling a sum likewise.
_FEWEST_USES = 32
_FEWEST_FILTERS = 16  # A vector of them.
# Without VNNI, fewer do not repay finding the scale of each row. tests/benchmarks/int8_layers.py measures them.
_FEWEST_WEIGHTS = 16_384
# Nor, for 3x3 filters, giving up Winograd's larger tiles in float32: 64 by 64 channels would take 1.15 to 1.4 as long.
_FEWEST_IN_3X3 = 9 * 128 * 128


def asks_int8(call: Call) -> bool:
    return call.settings.precision == "int8"


def bars_int8(call: Call, channels: int, filters: int, taps: int = 1) -> str:
    """Say why a layer with so many channels and filters in each group stays in float32, or nothing."""
    depth = channels * taps
    if call.settings.recording:
        return "the call is recorded"
    if depth > DEEPEST_INT8:
        return f"a sum of {depth} terms might not fit in int32"
    if filters < _FEWEST_FILTERS or filters * taps < _FEWEST_USES:
        return f"each value meets only {filters * taps} weights, so rounding it would cost more than it saves"
    fewest = _FEWEST_IN_3X3 if taps == 9 else _FEWEST_WEIGHTS if taps < 9 else _FEWEST_WEIGHTS // 2
    if depth < _FEWEST_USES or depth * filters < fewest:
        return f"{filters} sums of {depth} terms are too little work to repay rounding the data"
    return ""
