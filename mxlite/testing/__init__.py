"""The harness that checks mxlite's own kernels, for yours too. It needs no test framework."""

from mxlite.testing._case import SPECIAL_VALUES, Case, Sample, f32, typed
from mxlite.testing._harness import check
from mxlite.testing._values import assert_close, error_scale, in_layout, reference

__all__ = [
    "SPECIAL_VALUES",
    "Case",
    "Sample",
    "assert_close",
    "check",
    "error_scale",
    "f32",
    "in_layout",
    "reference",
    "typed",
]
