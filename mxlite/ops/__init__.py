"""The operator definitions, a file for each family. Importing this package registers them all."""

from mxlite.ops import (
    activation,
    convert,
    convolution,
    creation,
    elementwise,
    gather,
    identity,
    join,
    normalization,
    pooling,
    products,
    rearrange,
    reduction,
    reshape,
    softmax,
)

__all__ = [
    "activation",
    "convert",
    "convolution",
    "creation",
    "elementwise",
    "gather",
    "identity",
    "join",
    "normalization",
    "pooling",
    "products",
    "rearrange",
    "reduction",
    "reshape",
    "softmax",
]
