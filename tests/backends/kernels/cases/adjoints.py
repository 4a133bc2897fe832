"""Rows for the private operators that the gradients of elementwise and indexing operators call."""

import numpy as np

from tests.backends.kernels.case import Case, f32, typed

IMAGE = f32(2, 11, 3, 3)

CASES = [
    Case("_digamma", [f32(40, low=-4, high=20)]),
    Case("_backward_relu", [IMAGE, f32(2, 11, 3, 3, planted=(np.nan, 0))], "loops"),
    Case("_backward_sigmoid", [IMAGE, IMAGE], "loops"),
    Case("_backward_tanh", [IMAGE, IMAGE], "loops"),
    Case("_backward_clip", [f32(9, planted=(np.nan, np.inf)), f32(9, planted=(np.nan, np.inf))], a_min=1, a_max=-1),
    Case("_backward_clip", [IMAGE, f32(2, 11, 3, 3, planted=(np.nan, -1, 0.5))], a_min=-1, a_max=0.5),
    *(
        Case(f"_backward_{name}", [IMAGE, f32(2, 11, 3, 3, planted=(np.nan,)), f32(11, 1, 1)], "loops")
        for name in ("greater", "greater_equal", "divisor")
    ),
    Case("_backward_take", [f32(2, 3, 4, 5), typed("int32", 3, 4, low=-9, high=9)], extent=6, axis=1, mode="wrap"),
    Case("_backward_pick", [f32(2, 1, 5), f32(2, 5, high=6)], extent=4, axis=1),
    Case("_backward_gather_nd", [f32(7, 3), f32(1, 7)], "loops", shape=(2, 3)),
]
