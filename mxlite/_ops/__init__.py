"""The operator definitions, a folder for each family. Importing this package registers them all."""

# ruff: noqa: F401
from mxlite._ops import updates
from mxlite._ops.layers import (
    attention,
    convolution,
    ctc,
    fully_connected,
    hawkes,
    integer,
    loss,
    normalization,
    normalization_training,
    pooling,
    quantized,
    recurrent,
    softmax,
    variants,
)
from mxlite._ops.linalg import entries, fourier, matrices, products
from mxlite._ops.movement import (
    convert,
    creation,
    gather,
    identity,
    join,
    numbering,
    patches,
    rearrange,
    reshape,
    resize,
    scatter,
    sequence,
)
from mxlite._ops.pointwise import activation, elementwise, slopes
from mxlite._ops.random import density, sampling
from mxlite._ops.reductions import reduction, sorting, summary
from mxlite._ops.sparse import storage
from mxlite._ops.vision import boxes, correlation, deformable, detection, image, image_color, regions, resizing, warping
