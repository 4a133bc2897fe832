"""Windows on np arrays. They are read-only unless asked to be writable, and always where they overlap."""

import numpy.lib.stride_tricks as _numpys

from mxlite.np._delegation import delegate as _delegate

sliding_window_view = _delegate("lib.stride_tricks.sliding_window_view", _numpys.sliding_window_view, computes=False)

__all__ = ["sliding_window_view"]
