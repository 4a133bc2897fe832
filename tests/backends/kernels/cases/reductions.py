"""The native loops that combine many elements."""

from tests.backends.kernels.case import SPECIAL_VALUES, Case, f32, typed

IMAGE = f32(2, 16, 5, 9)
PADDED = f32(2, 22, 3, 7)
SPECIAL = f32(3, 8, 4, 11, planted=SPECIAL_VALUES)


def parameters(data, axis, count):
    return [data, *[f32(data.shape[axis], low=0.1)] * count]


CASES = [
    *(
        Case(name, [IMAGE], "loops", axis=axis, keepdims=keepdims)
        for name in ("sum", "max")
        for axis in (None, 0, 1, 3, (2, 3), (0, 2, 3))
        for keepdims in (False, True)
    ),
    *(Case(name, [PADDED], "loops", axis=1, exclude=True) for name in ("mean", "min")),
    *(Case(name, [SPECIAL], "loops", axis=2) for name in ("sum", "nansum", "prod", "nanprod", "min", "argmax")),
    *(Case("norm", [IMAGE], "loops", ord=order, axis=(1, 3)) for order in (1, 2)),
    *(
        Case(name, [typed(dtype, 3, 8, 21, low=-9, high=9, whole=True)], "loops", axis=1)
        for name in ("sum", "max", "prod", "argmin")
        for dtype in ("float64", "int32", "int64")
    ),
    Case("sum", [f32(3, 4)], "loops", axis=(0, 1), exclude=True),
    Case("prod", [IMAGE], axis=(0, 2)),
    Case("argmax", [IMAGE], "loops"),
    Case("argmax_channel", [IMAGE], "loops"),
    *(Case("softmax", [data], "loops", axis=axis) for data in (IMAGE, PADDED, SPECIAL) for axis in (0, 1, 3)),
    *(Case(name, [SPECIAL], "loops", axis=2, temperature=0.3) for name in ("log_softmax", "softmin")),
    *(
        Case("LayerNorm", parameters(data, axis, 2), "loops", axis=axis)
        for data in (PADDED, SPECIAL)
        for axis in (1, 3)
    ),
    *(
        Case("BatchNorm", parameters(data, axis, 4), "loops", axis=axis, fix_gamma=False)
        for data in (PADDED, SPECIAL)
        for axis in (0, 1, 3)
    ),
    *(
        Case("Pooling", [PADDED], "loops", pool_type=pool_type, **window)
        for pool_type in ("max", "avg", "sum")
        for window in (
            {"global_pool": True},
            {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "pooling_convention": "full"},
        )
    ),
    Case("Pooling", [SPECIAL], "loops", kernel=(2, 3), stride=(1, 3), pooling_convention="same"),
    Case(
        "Pooling",
        [f32(1, 3, 4, 5, 6)],
        "loops",
        pool_type="avg",
        kernel=(2, 3, 2),
        pad=(1, 1, 0),
        count_include_pad=False,
    ),
    *(Case("take", [IMAGE, f32(2, 3, low=-9, high=20)], "loops", axis=1, mode=mode) for mode in ("clip", "wrap")),
    Case("take", [typed("int8", 9), typed("int64", 9, low=-9, high=9)], "loops", mode="raise"),
    *(
        Case("_backward_take", [f32(2, 3, 4, 5), f32(3, 4, low=-9, high=9)], "loops", extent=6, axis=1, mode=mode)
        for mode in ("clip", "wrap")
    ),
    Case(
        "_backward_take",
        [f32(3, 700, 17), typed("int64", 700, low=-50, high=50)],
        "loops",
        extent=50,
        axis=1,
        mode="raise",
    ),
    Case("pick", [IMAGE, f32(2, 5, 9, low=-9, high=20)], "loops", axis=1, keepdims=True),
    Case("pick", [f32(5000, 3), typed("int32", 5000, low=-9, high=9)], "loops", mode="wrap"),
    Case("_backward_pick", [f32(2, 1, 5, 9), f32(2, 5, 9, low=-9, high=20)], "loops", extent=7, axis=1),
    Case("_backward_pick", [f32(301, 1), typed("int64", 301, high=300)], "loops", extent=250, mode="wrap"),
    Case("Embedding", [f32(2, 3, 5, low=-2, high=12), f32(10, 6)], "loops", input_dim=10, output_dim=6),
]
