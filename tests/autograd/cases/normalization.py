"""Rows for the normalization layers, softmax, activations and Dropout."""

from tests.autograd.case import Case, f32

IMAGE, WIDE, ROWS = f32(2, 6, 3, 4), f32(2, 3, 7, 9), f32(5, 19)
NATIVE = "auto loops onednn"


def affine(data, axis=1):
    return [data, f32(data.shape[axis], low=0.5), f32(data.shape[axis])]


def batch_norm(data, axis=1, name="BatchNorm", **others):
    moving = [f32(data.shape[axis]), f32(data.shape[axis], low=0.5)]
    constants = (3, 4) if others.get("training") else ()
    return Case(
        name, [*affine(data, axis), *moving], constants=constants, axis=axis, second=True, accepts=NATIVE, **others
    )


CASES = [
    *(
        batch_norm(data, axis, fix_gamma=False, training=training)
        for data, axis in [(IMAGE, 1), (WIDE, 1), (IMAGE, 0), (IMAGE, 2), (IMAGE, -1), (ROWS, 1)]
        for training in (False, True)
    ),
    *(batch_norm(IMAGE, training=training) for training in (False, True)),
    batch_norm(IMAGE, fix_gamma=False, use_global_stats=True, training=True),
    batch_norm(IMAGE, fix_gamma=False, output_mean_var=True, outputs=1, training=True),
    Case("_BatchNormTraining", affine(IMAGE), outputs=1, accepts=NATIVE),
    *(
        Case("LayerNorm", affine(data, axis), axis=axis, second=True, accepts=NATIVE)
        for data, axis in [(ROWS, -1), (IMAGE, -1), (IMAGE, 1), (ROWS, 0)]
    ),
    Case("LayerNorm", affine(ROWS), output_mean_var=True, outputs=1),
    *(Case("InstanceNorm", affine(data), second=True, accepts=NATIVE) for data in (IMAGE, WIDE)),
    Case("GroupNorm", [IMAGE, f32(3), f32(3)], num_groups=3, second=True, accepts=NATIVE),
    *(
        Case("L2Normalization", [IMAGE], mode=mode, second=True, accepts=NATIVE)
        for mode in ("instance", "channel", "spatial")
    ),
    Case("LRN", [IMAGE], nsize=3, alpha=0.5, second=True, accepts=NATIVE),
    Case("_backward_LRN", [f32(2, 2, 3, 1)] * 2, nsize=7, alpha=0.5),
    Case("_backward_BatchNorm", [ROWS, ROWS, f32(19), f32(19), f32(19, low=0.5)], use_global_stats=True),
    Case("_backward_LayerNorm", [ROWS, ROWS, f32(19)], second=True),
    Case("_backward_GroupNorm", [IMAGE, IMAGE, f32(3)]),
    *(
        Case(name, [data], second=True, accepts=NATIVE, **attributes)
        for name in ("softmax", "log_softmax", "softmin")
        for data, attributes in [(ROWS, {}), (IMAGE, {"axis": 1}), (IMAGE, {"axis": 2, "temperature": 0.7})]
    ),
    Case("softmax", [ROWS, f32(5, low=0, high=20, whole=True)], use_length=True, accepts=NATIVE),
    Case("softmax", [ROWS], dtype="float64"),
    *(Case("_backward_softmax", [ROWS, ROWS], scale=0.5, logarithm=logarithm) for logarithm in (False, True)),
    *(Case("SoftmaxActivation", [IMAGE], mode=mode, accepts=NATIVE) for mode in ("instance", "channel")),
    *(
        Case("Activation", [IMAGE], act_type=name, second=True)
        for name in ("relu", "sigmoid", "tanh", "softrelu", "softsign")
    ),
    *(
        Case("LeakyReLU", [IMAGE], act_type=name, second=True, accepts=NATIVE)
        for name in ("leaky", "rrelu", "elu", "selu", "gelu")
    ),
    Case("LeakyReLU", [IMAGE], act_type="rrelu", training=True, draws=True),
    Case("LeakyReLU", [IMAGE], act_type="rrelu", lower_bound=0.25, upper_bound=0.25, training=True),
    *(
        Case("LeakyReLU", [IMAGE, gamma], act_type="prelu", second=True, accepts=NATIVE)
        for gamma in (f32(6), f32(1), f32(1, 6, 1, 4))
    ),
    Case("hard_sigmoid", [IMAGE], alpha=0.4),
    *(Case("Dropout", [IMAGE], p=0.3, training=training, second=True, accepts=NATIVE) for training in (False, True)),
    Case("Dropout", [IMAGE], mode="always", axes=(0, 2), accepts=NATIVE),
    Case("_SeededDropout", [IMAGE], p=0.3, seed=5, accepts=NATIVE),
]
