"""What oneDNN serves besides the layers, and the edges at which it must be repaired or declined."""

import numpy as np

from tests.backends.kernels.case import SPECIAL_VALUES, Case, f32, typed

IMAGE = f32(2, 22, 5, 6)
UNBLOCKED = "onednn:dense,nhwc"
EXTREMES = f32(2, 16, 3, 3, planted=(*SPECIAL_VALUES, 0, 100, -100))
# Huge results get their own row, as the tolerance follows the largest.
HUGE = f32(40, planted=(1e30, -1e30, 3e38, -3e38))

ACTIVATIONS = [
    *(("Activation", {"act_type": name}) for name in ("relu", "sigmoid", "tanh", "softrelu")),
    *(("LeakyReLU", {"act_type": name}) for name in ("leaky", "rrelu", "elu", "gelu")),
    ("LeakyReLU", {"slope": 0}),
    *((name, {}) for name in ("relu", "sigmoid", "tanh", "hard_sigmoid")),
]


def batch_norm(data, accepts, axis=1, **attributes):
    channels = data.shape[axis]
    inputs = [data, f32(channels), f32(channels), f32(channels), f32(channels, low=0.1)]
    return Case("BatchNorm", inputs, accepts, axis=axis, **attributes)


def layer_norm(data, accepts, axis=-1, **attributes):
    return Case("LayerNorm", [data, f32(data.shape[axis]), f32(data.shape[axis])], accepts, axis=axis, **attributes)


CASES = [
    *(Case(name, [data], "onednn", **attributes) for name, attributes in ACTIVATIONS for data in (EXTREMES, HUGE)),
    *(Case(name, [f32(1, 3, 5)], UNBLOCKED, **attributes) for name, attributes in ACTIVATIONS),
    *(
        case
        for name in ("softmax", "log_softmax")
        for case in (
            Case(name, [f32(5, 37)], "onednn"),
            Case(name, [f32(9, 19, planted=SPECIAL_VALUES * 2)], "onednn"),
            Case(name, [f32(6, 2, planted=(-np.inf,) * 8)], "onednn"),
            Case(name, [f32(3, 5, low=-1e30, high=-1e30)], "onednn"),
            Case(name, [IMAGE], "onednn:nhwc", axis=1),
        )
    ),
    Case("Pooling", [f32(2, 22, 7, 6, high=-1)], "onednn", kernel=(3, 3), stride=(2, 2), pad=(1, 1)),
    Case("Pooling", [f32(1, 3, 6, 6, planted=SPECIAL_VALUES)], "onednn", kernel=(2, 2)),
    Case("Pooling", [f32(1, 6, 8, high=-1)], "onednn", kernel=(3,), stride=(2,), pooling_convention="full"),
    Case("Pooling", [f32(1, 9, 4, 5, 4)], "onednn", kernel=(2, 3, 2), stride=(2, 2, 1), pooling_convention="same"),
    Case("Pooling", [IMAGE], "onednn", pool_type="avg", global_pool=True),
    Case("Pooling", [f32(1, 3, 6, 6, planted=SPECIAL_VALUES)], "onednn", pool_type="avg", kernel=(2, 2)),
    *(
        Case(
            "Pooling",
            [f32(1, 6, 6, 8)],
            "" if (convention, pad, counted) == ("full", 1, True) else "onednn",
            pool_type="avg",
            kernel=(3, 3),
            stride=(2, 2),
            pad=(pad, pad),
            pooling_convention=convention,
            count_include_pad=counted,
        )
        for convention in ("valid", "full")
        for pad in (0, 1)
        for counted in (True, False)
    ),
    batch_norm(IMAGE, UNBLOCKED),
    batch_norm(IMAGE, UNBLOCKED, fix_gamma=False, eps=0),
    batch_norm(f32(2, 16, 3, planted=SPECIAL_VALUES), UNBLOCKED, fix_gamma=False),
    batch_norm(f32(1, 8, 2, 3, 2), UNBLOCKED, fix_gamma=False, eps=0.5),
    batch_norm(f32(5, 7), "onednn", fix_gamma=False),
    batch_norm(IMAGE, UNBLOCKED, axis=-1, fix_gamma=False),
    batch_norm(IMAGE, UNBLOCKED, axis=0),
    layer_norm(f32(5, 37), "onednn"),
    layer_norm(f32(9, 16, planted=SPECIAL_VALUES), "onednn", eps=0.1),
    layer_norm(f32(2, 3, 8), "onednn:dense"),
    layer_norm(IMAGE, "onednn:nhwc", axis=1),
    Case("LRN", [f32(2, 32, 3, 5)], "onednn loops", nsize=5, alpha=0.7),
    Case("LRN", [f32(1, 16, 3, 3, planted=(*SPECIAL_VALUES, 1e6))], "onednn loops", nsize=5, alpha=0.7, knorm=1),
    Case("LRN", [IMAGE], "loops", nsize=3, alpha=0.7, beta=0.5),
    *(Case("add_n", [IMAGE] * count, "onednn") for count in (1, 2, 3)),
    Case("add_n", [f32(37)] * 18, "onednn"),
    Case("add_n", [f32(37, planted=SPECIAL_VALUES)] * 3, "onednn"),
    *(
        case
        for name in ("broadcast_add", "broadcast_sub", "broadcast_mul", "broadcast_div")
        for case in (
            Case(name, [EXTREMES, EXTREMES], "onednn"),
            Case(name, [f32(2, 1, 3), f32(2, 1, 3)], UNBLOCKED),
            Case(name, [IMAGE, f32(22, 1, 1)], UNBLOCKED),
            Case(name, [f32(2, 16, 3, 4), f32(2, 1, 3, 4)], UNBLOCKED),
            Case(name, [f32(2, 16, 3, 4), f32(1, 16, 3, 4)], "onednn"),
            Case(name, [f32(2, 16, 3, 4), f32(16, 3, 4)], "onednn:dense"),
        )
    ),
    Case("broadcast_sub", [f32(1, 1, 3, 2), f32(3, 2)], UNBLOCKED),
    Case("broadcast_mul", [f32(1, 22, 1, 1), IMAGE], UNBLOCKED),
    Case("Concat", [f32(2, 3, 4, 5), f32(2, 6, 4, 5), f32(2, 22, 4, 5)], "onednn"),
    Case("Concat", [f32(2, 16, 4), f32(2, 3, 4)], "onednn"),
    Case("Concat", [f32(1, 22, 3, 2), f32(1, 22, 3, 5)], "onednn", dim=-1),
    Case("Concat", [IMAGE], "onednn", dim=0),
    Case("Concat", [f32(1), f32(5)], "onednn", dim=0),
    Case("_copyto", [EXTREMES], "onednn"),
    Case("_copyto", [f32(2, 45, 3)], "onednn"),
    Case("_copyto", [typed("int8", 2, 3, 2, 3, 2, low=-128, high=128)], "onednn"),
    Case("_copyto", [typed("int32", 2, 6, 3, low=-(2**31), high=2**31)]),
    Case("cast_storage", [IMAGE], "onednn", stype="default"),
    Case("Cast", [typed("uint8", 2, 3, 4, 4, low=0, high=256)], "onednn", dtype="float32"),
    Case("Cast", [typed("int32", 2, 3, 4, 4, low=-(2**31), high=2**31)], "onednn", dtype="float32"),
    *(Case("Cast", [f32(2, 6, 3, 3, low=0, high=100)], dtype=dtype) for dtype in ("int32", "uint8", "float16")),
    Case("Reshape", [IMAGE], "onednn", shape=(0, 11, -1)),
    Case("Flatten", [IMAGE], "onednn"),
    Case("expand_dims", [IMAGE], "onednn", axis=1),
    Case("squeeze", [f32(2, 6, 1, 3)], "onednn"),
    Case("reshape_like", [IMAGE, f32(4, 11, 30)], "onednn"),
]
