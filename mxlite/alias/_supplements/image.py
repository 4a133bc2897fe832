"""The private helper of `mxnet.image` that GluonCV calls."""

from collections.abc import Sequence

from mxlite._ops.vision.image_resampling import Interpolation
from mxlite.errors import InvalidValueError
from mxlite.io._geometry import chosen_interp

__all__ = ["_get_interp_method"]


def _get_interp_method(interp: int, sizes: Sequence[int] = ()) -> int:
    """Resolve `interp` as `imresize` does. `sizes` holds the old height and width, then the new."""
    chosen = chosen_interp(interp, sizes[:2], sizes[2:])
    if chosen not in list(Interpolation):
        raise InvalidValueError(f"interp is {interp!r}, expected 0 to 4, 9 or 10")
    return int(chosen)
