"""The operator definitions, a file for each family. Importing this package registers them all."""

from mxlite.ops import (  # noqa: F401
    activation,
    convert,
    convolution,
    creation,
    elementwise,
    gather,
    identity,
    join,
    normalization,
    optimizer,
    pooling,
    products,
    rearrange,
    reduction,
    reshape,
    resize,
    sampling,
    softmax,
    sorting,
)
