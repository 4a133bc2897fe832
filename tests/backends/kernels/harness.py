"""The public harness, and the backends that our own kernels are checked on."""

import mxlite as mx
from mxlite.testing import assert_close, check, error_scale, in_layout, reference

__all__ = ["BACKENDS", "assert_close", "check", "error_scale", "in_layout", "reference"]

BACKENDS = [name for name in mx.available_backends() if name != "auto"]  # That one has no kernels of its own.
