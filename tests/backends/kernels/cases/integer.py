"""Codes, and the layers that multiply them."""

import numpy as np

from tests.backends.kernels.case import Case, f32, typed


def codes(dtype, *shape):
    limits = np.iinfo(dtype)
    return typed(dtype, *shape, low=limits.min, high=limits.max + 1)


GRID = {"scale": 0.03, "zero_point": 7}
EXACT = {"zero_point": 100, "dtype": "int32", "no_bias": True}
WINDOW = {"kernel": (3, 3), "pad": (1, 1)}

CASES = [
    Case("_quantize", [f32(2, 11, 3, 3, low=-9, high=9, planted=(np.nan, np.inf, -np.inf))], "loops", **GRID),
    Case("_quantize", [f32(70, low=-300, high=300, whole=True)], "loops", scale=2, zero_point=-3, dtype="int8"),
    Case("_dequantize", [codes("int8", 2, 11, 3, 3)], "loops", **GRID),
    Case("_dequantize", [codes("uint8", 2, 11, 3, 3), f32(2, 11, 3, 3)], "loops", **GRID),
    Case("Pooling", [codes("uint8", 2, 19, 9, 8)], "loops", stride=(2, 2), **WINDOW),
    Case("Pooling", [codes("int8", 1, 3, 4, 5, 6)], "loops", kernel=(2, 3, 2), pad=(1, 0, 1)),
    Case("_int8_FullyConnected", [codes("uint8", 7, 40), f32(21, 40), f32(21)], "loops", num_hidden=21, **GRID),
    Case("_int8_FullyConnected", [codes("int8", 3, 5, 3), codes("int8", 70, 15)], "loops", num_hidden=70, **EXACT),
    *(
        Case("_int8_Convolution", inputs, "loops", num_filter=inputs[1].shape[0], **attributes)
        for inputs, attributes in [
            ([codes("uint8", 2, 3, 9, 8), f32(20, 3, 3, 3), f32(20)], GRID | WINDOW),
            ([codes("uint8", 2, 8, 9, 8), f32(20, 8, 1, 1), f32(20)], GRID | {"kernel": (1, 1), "stride": (2, 2)}),
            ([codes("int8", 2, 6, 9), codes("int8", 10, 3, 2)], EXACT | {"kernel": (2,), "num_group": 2}),
            ([codes("int8", 2, 19, 6, 9), f32(19, 1, 3, 3), f32(19)], GRID | WINDOW | {"num_group": 19}),
            ([codes("uint8", 1, 4, 5, 5), codes("int8", 4, 1, 3, 3)], EXACT | WINDOW | {"num_group": 4}),
        ]
    ),
]
