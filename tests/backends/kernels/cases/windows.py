"""The operators that the gradients of convolution and pooling call."""

import numpy as np

from mxlite._runtime import Spec, find_operator
from tests.backends.kernels.case import SPECIAL_VALUES, Case, f32, typed
from tests.backends.kernels.cases.layers import deconvolution

SAME = {"pad": (1, 1)}


def _result(name, *inputs, **attributes):
    specs = (Spec(sample.shape, np.dtype(sample.dtype)) for sample in inputs)
    return typed(inputs[0].dtype, *find_operator(name)(**attributes).infer(*specs).shape)


def filter_gradient(data, filters, kernel, groups=1, accepts="onednn loops", **window):
    weight = data._replace(shape=(filters, data.shape[1] // groups, *kernel))
    window |= {"kernel": kernel, "num_group": groups}
    output = _result("Convolution", data, weight, num_filter=filters, no_bias=True, **window)
    return Case("_backward_Convolution_weight", [output, data], accepts, **window)


def pooling_gradient(data, pool_type, accepts="onednn loops", **window):
    output = _result("Pooling", data, pool_type=pool_type, **window)
    if pool_type == "max":
        return Case("_backward_max_pooling", [output, data], accepts, **window)
    accepts = "loops" if pool_type == "sum" else accepts
    return Case("_backward_sum_pooling", [output], accepts, pool_type=pool_type, extents=data.shape[2:], **window)


CASES = [
    filter_gradient(f32(3, 3, 19, 18), 22, (7, 7), stride=(2, 2), pad=(3, 3)),
    filter_gradient(f32(2, 45, 5, 6), 70, (1, 1), stride=(2, 2)),
    filter_gradient(f32(2, 70, 17, 17), 19, (3, 3), stride=(2, 2), **SAME),
    filter_gradient(f32(1, 1, 9, 9), 1, (3, 2), stride=(2, 1), dilate=(2, 3), pad=(0, 2)),
    filter_gradient(f32(2, 12, 6, 6), 18, (3, 3), groups=3),
    filter_gradient(f32(2, 22, 6, 6), 22, (3, 3), groups=22, **SAME),
    filter_gradient(f32(2, 117, 9, 11), 117, (3, 5), groups=117, stride=(2, 3), dilate=(2, 1), pad=(4, 3)),
    filter_gradient(f32(70, 5, 150), 5, (4,), groups=5, accepts="loops", pad=(7,)),
    filter_gradient(f32(2, 9, 4, 3, 5), 9, (2, 3, 3), groups=9, pad=(1, 0, 1), stride=(2, 1, 2)),
    filter_gradient(f32(1, 6, 5, 5), 12, (3, 3), groups=6, stride=(2, 2)),
    filter_gradient(f32(2, 6, 17), 5, (4,), stride=(3,), dilate=(2,), pad=(2,)),
    filter_gradient(f32(2, 2, 610), 3, (600,)),
    filter_gradient(f32(1, 4, 5, 4, 6), 6, (2, 3, 3), groups=2, pad=(1, 0, 1), stride=(2, 1, 2)),
    filter_gradient(f32(2, 16, 1, 1), 8, (3, 3), pad=(5, 4)),
    # Winograd's tiles of 4 and of 2.
    filter_gradient(f32(3, 67, 15, 16), 83, (3, 3), **SAME),
    filter_gradient(f32(40, 50, 4, 4), 65, (3, 3)),
    filter_gradient(f32(2, 32, 8, 8, planted=(np.nan,)), 32, (3, 3), **SAME),
    filter_gradient(typed("float64", 1, 3, 5, 5), 4, (3, 3), accepts=""),
    deconvolution(f32(2, 67, 7, 8), 83, (3, 3), bias=True, **SAME),
    deconvolution(f32(20, 50, 2, 2), 65, (3, 3), **SAME),
    deconvolution(f32(1, 32, 6, 6, planted=SPECIAL_VALUES), 32, (3, 3)),
    deconvolution(f32(1, 32, 12, 12), 32, (3, 3), pad=(3, 1)),
    deconvolution(f32(1, 32, 8, 8), 32, (3, 3), target_shape=(9, 7)),
    deconvolution(f32(3, 19, 10, 10), 70, (3, 3), stride=(2, 2), adj=(1, 1), bias=True, **SAME),
    deconvolution(f32(2, 45, 3, 3), 22, (1, 1), stride=(2, 2), adj=(1, 0)),
    *(
        case
        for pool_type in ("max", "avg", "sum")
        for case in (
            pooling_gradient(f32(2, 22, 7, 6, whole=True), pool_type, kernel=(3, 3), stride=(2, 2), **SAME),
            pooling_gradient(f32(1, 45, 30, 30), pool_type, kernel=(3, 3), count_include_pad=False, **SAME),
            pooling_gradient(f32(2, 3, 9, 9), pool_type, kernel=(2, 2), stride=(3, 3)),
            pooling_gradient(f32(2, 19, 3, 2), pool_type, global_pool=True),
            pooling_gradient(f32(1, 6, 8), pool_type, kernel=(3,), stride=(2,), pooling_convention="full"),
            pooling_gradient(
                f32(1, 9, 4, 5, 4), pool_type, kernel=(2, 3, 2), stride=(2, 2, 1), pooling_convention="same"
            ),
            pooling_gradient(
                f32(1, 3, 6), pool_type, "loops", kernel=(2,), stride=(3,), pad=(2,), pooling_convention="full"
            ),
        )
    ),
    pooling_gradient(f32(1, 3, 4, 4, planted=(np.nan, -np.inf) * 18 + (np.inf,)), "max", kernel=(2, 2)),
    Case("_backward_backward_max_pooling", [f32(2, 3, 5, 5), f32(2, 3, 5, 5, whole=True)], kernel=(2, 2), **SAME),
]
