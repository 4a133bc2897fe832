"""Declining the dtypes that a kernel lacks."""

from mxlite._ops.movement.creation import FLOAT32
from mxlite._runtime import DTYPES, Decline, Spec


def require_float32(*specs: Spec) -> Decline | None:
    for spec in specs:
        if spec.dtype != FLOAT32:
            return Decline(f"dtype is {spec.dtype}; only float32 is supported")
    return None


def require_numbers(*specs: Spec) -> Decline | None:
    """Decline all but the dtypes of kernels/native/numbers.h."""
    for spec in specs:
        if spec.dtype.name not in ("float32", "float64", "int32", "int64"):
            return Decline(f"there is no loop for {spec.dtype}")
    return None


def refuse_dtypes(*specs: Spec) -> Decline | None:
    """Decline those that only np arrays can have."""
    for spec in specs:
        if spec.dtype not in DTYPES:
            return Decline(f"no loop for {spec.dtype}")
    return None
