"""What a row of the kernel suite is written with."""

from mxlite.testing import SPECIAL_VALUES, Case, Sample, f32, typed

__all__ = ["SPECIAL_VALUES", "Case", "Sample", "f32", "typed"]
