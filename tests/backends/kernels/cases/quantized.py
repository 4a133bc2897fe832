"""MXNet's quantized operators, which hand on codes with their ranges."""

from tests.backends.kernels.case import Case, f32, typed
from tests.backends.kernels.cases.integer import codes

ENDS = [f32(1, low=-2, high=-1), f32(1, low=1, high=2)]
IMAGE, SIGNED = codes("uint8", 2, 3, 4, 4), codes("int8", 2, 3, 4, 4)
RANGE = {"min_calib_range": -1, "max_calib_range": 2}
CHANNELS = f32(3, low=0.5, high=2)

CASES = [
    Case("_contrib_quantize", [f32(3, 5), *ENDS], out_type="int8"),
    Case("_contrib_quantize_v2", [IMAGE], out_type="uint8"),
    Case("_contrib_quantize_v2", [f32(3, 5)], **RANGE),
    Case("_quantize_result", [f32(3, 5), ENDS[1]], **RANGE),
    Case("_contrib_quantize_asym", [f32(3, 5)], **RANGE),
    Case("_contrib_requantize", [typed("int32", 3, 5, low=-(2**30), high=2**30), *ENDS], **RANGE),
    Case("_contrib_dequantize", [SIGNED, *ENDS]),
    Case("_contrib_quantized_act", [SIGNED, *ENDS], act_type="relu"),
    Case("_contrib_quantized_flatten", [IMAGE, *ENDS]),
    Case("_contrib_quantized_pooling", [IMAGE, *ENDS], kernel=(2, 2), pool_type="avg"),
    Case(
        "_contrib_quantized_embedding",
        [f32(3, low=0, high=4, whole=True), codes("int8", 4, 2), *ENDS],
        input_dim=4,
        output_dim=2,
    ),
    Case(
        "_contrib_quantized_conv",
        [IMAGE, codes("int8", 2, 3, 1, 1), codes("int8", 2), *ENDS * 3],
        kernel=(1, 1),
        num_filter=2,
    ),
    Case(
        "_contrib_quantized_fully_connected", [SIGNED, codes("int8", 2, 48), codes("int8", 2), *ENDS * 3], num_hidden=2
    ),
    Case("_contrib_quantized_batch_norm", [SIGNED, *[CHANNELS] * 4, *ENDS], **RANGE),
    Case("_contrib_quantized_elemwise_add", [IMAGE, SIGNED, *ENDS * 2], **RANGE),
    Case("_contrib_quantized_elemwise_mul", [SIGNED, SIGNED, *ENDS * 2]),
    Case("_contrib_quantized_concat", [IMAGE, SIGNED, *ENDS * 2], num_args=2),
    Case(
        "_contrib_quantized_rnn",
        [
            codes("uint8", 3, 1, 2),
            f32(48),
            f32(1, 1, 2),
            f32(1, 1, 2),
            f32(1, low=99, high=128),
            f32(1, low=99, high=128),
        ],
        mode="lstm",
        state_size=2,
        num_layers=1,
    ),
]
