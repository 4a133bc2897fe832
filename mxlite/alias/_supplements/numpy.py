"""`mxnet.np`."""

import sys

from mxlite import nd, npx  # noqa: F401 (npx sets `nd.np`, so it must come first)
from mxlite.alias import _numpy

vars(nd)["np"] = sys.modules[__name__]  # `F.np`

globals().update(_numpy.NAMES)
__all__ = list(_numpy.NAMES)
