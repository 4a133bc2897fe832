"""The private operators that train the normalization layers, softmax, Dropout and the loss heads."""

import numpy as np

from tests.backends.kernels.case import SPECIAL_VALUES, Case, f32, typed
from tests.backends.machine import BEST_ISA

# Channels that fill their blocks and that do not; runs of a channel that are short and long.
IMAGE, PADDED, WIDE = f32(2, 16, 3, 5), f32(3, 22, 2, 3), f32(2, 3, 7, 9)
SPECIAL = f32(3, 8, 4, 5, planted=SPECIAL_VALUES)
ROWS = f32(37, 21)

# oneDNN has a real kernel for this gradient only with AVX-512.
SOFTMAX_BACKENDS = "loops onednn:dense" if BEST_ISA == "avx512" else "loops"

ALONG = [(IMAGE, 1), (PADDED, 1), (WIDE, 1), (SPECIAL, 1), (PADDED, 0), (PADDED, -1), (ROWS, 1)]


def vectors(data, axis, count):
    return [f32(data.shape[axis], low=0.1)] * count


def classes(*shape):
    return f32(*shape, low=-1, high=5, whole=True)


CASES = [
    *(
        Case("_BatchNormTraining", [data, *vectors(data, axis, 2)], "loops onednn:dense", axis=axis)
        for data, axis in ALONG
    ),
    Case("_BatchNormTraining", [IMAGE, *vectors(IMAGE, 1, 2)], "loops onednn:dense,nhwc", fix_gamma=True),
    # The batch's own statistics cannot be drawn, so tests/autograd/cases/normalization.py checks that mode.
    *(
        Case(
            "_backward_BatchNorm",
            [f32(*data.shape), data, *vectors(data, axis, 3)],
            "loops onednn:dense",
            axis=axis,
            use_global_stats=True,
        )
        for data, axis in ALONG
    ),
    Case("_backward_BatchNorm", [IMAGE, IMAGE, *vectors(IMAGE, 1, 3)], "loops", fix_gamma=True, use_global_stats=True),
    *(
        Case("_backward_LayerNorm", [f32(*data.shape), data, *vectors(data, -1, 1)], "loops onednn")
        for data in (f32(2, 3, 2, 22), SPECIAL, ROWS)
    ),
    *(
        Case("_backward_softmax", [data, f32(*data.shape, low=0, high=1)], "loops", axis=axis, scale=-0.5)
        for data, axis in ALONG
    ),
    *(
        Case("_backward_softmax", [head, result], SOFTMAX_BACKENDS, logarithm=logarithm)
        for logarithm, low, high in [(False, 0, 1), (True, -9, 0)]
        for head, result in [
            (ROWS, f32(37, 21, low=low, high=high)),
            (SPECIAL, f32(3, 8, 4, 5, low=low, high=high)),
            (ROWS, f32(37, 21, low=low, high=high, planted=(-np.inf,) * logarithm)),
            (f32(9, 1), f32(9, 1, low=low, high=high, planted=(np.nan,))),  # A softmax is NaN by whole rows.
        ]
    ),
    Case("_backward_LRN", [PADDED, PADDED], "loops", nsize=3, alpha=0.5),
    *(Case("_SeededDropout", [data], "loops", p=0.3, seed=2**32 - 99) for data in (PADDED, SPECIAL, f32(5000))),
    Case("_SeededDropout", [ROWS], "loops", p=1, seed=1),
    Case("_SeededDropout", [typed("float16", 9)], p=0.5, seed=1),
    Case("_backward_SoftmaxOutput", [f32(9, 4), classes(9)], "loops", smooth_alpha=0.1, normalization="batch"),
    Case(
        "_backward_SoftmaxOutput",
        [f32(2, 4, 3, 5), classes(2, 15)],
        "loops",
        multi_output=True,
        use_ignore=True,
        normalization="valid",
    ),
    Case("_attach_penalty", [ROWS, f32(21)]),
]
