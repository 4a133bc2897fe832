"""NumPy's functions on symbols, which is what `F.np` is while a block's shapes are inferred or it is exported."""

from math import e, inf, nan, pi

from numpy import bool_, float16, float32, float64, int8, int32, int64, newaxis, uint8

from mxlite.symbol.np import linalg, random
from mxlite.symbol.np._functions import FUNCTIONS as _FUNCTIONS

__all__ = ["bool_", "e", "float16", "float32", "float64", "inf", "int8", "int32", "int64", "linalg", "nan", "newaxis"]
__all__ += ["pi", "random", "uint8"]
__all__ += sorted(_FUNCTIONS)
globals().update(_FUNCTIONS)
