"""Builders of our own kernels, which users know as the backend `loops`. Importing this package registers them."""

# ruff: noqa: F401
from mxlite._backends.native import half, random, recurrent, small, sparse, updates
from mxlite._backends.native.layers import (
    compositions,
    local_response,
    normalization,
    normalization_training,
    pooling,
    resampling,
    statistics,
)
from mxlite._backends.native.movement import copies, counting, enlarging, gather, pixel_blocks, sequences
from mxlite._backends.native.pointwise import elementwise, regions
from mxlite._backends.native.products import attention, layers, matrices, triangular
from mxlite._backends.native.reductions import ordered, reduction
