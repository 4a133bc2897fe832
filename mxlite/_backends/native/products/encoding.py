"""The precision in which a native layer or product multiplies, and how its weights are packed for that."""

from typing import NamedTuple

from mxlite import _core
from mxlite._backends.native.products.geometry import Geometry
from mxlite._backends.native.products.strides import Stack
from mxlite._backends.precision import asks_int8, bars_int8
from mxlite._runtime import Call

_MOST_WINOGRAD_CHANNELS = 1800  # Four times a sum must fit in int32.


class Encoding(NamedTuple):
    """The struct of that name in kernels/native/products/kernels.h."""

    precision: str
    is_integer: bool = False
    by_winograd: bool = False
    matrix: Stack | None = None


def suits_integer_winograd(geometry: Geometry) -> bool:
    """Tell whether it is faster than the direct method in int8. The sums are the same."""
    is_plain = geometry.kernel == (1, 3, 3) and geometry.stride == geometry.dilation == (1, 1, 1)
    if not is_plain or geometry.groups > 1 or geometry.output[0] > 1 or _core.products.int8_terms_per_word() > 2:
        return False
    return 16 <= geometry.channels <= _MOST_WINOGRAD_CHANNELS and min(geometry.output[1:]) > 2


def why_float32(geometry: Geometry, call: Call) -> str:
    """Say why the direct kernel cannot use the precision that was asked for, or nothing."""
    if call.settings.precision == "float32":
        return "no other precision was asked for"
    if geometry.is_transposed:
        return f"a deconvolution has no {call.settings.precision} form"
    if asks_int8(call):
        return bars_int8(call, geometry.channels // geometry.groups, geometry.filters // geometry.groups, geometry.taps)
    return "" if _core.products.has_bfloat16() else "this CPU has no bfloat16 instructions"
