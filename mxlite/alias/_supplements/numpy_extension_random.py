"""`mxnet.npx.random`."""

from mxlite.alias._array import handing_out
from mxlite.npx import random as _ours

__all__ = list(_ours.__all__)
globals().update({name: handing_out(getattr(_ours, name), __name__) for name in __all__})
