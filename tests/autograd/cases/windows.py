"""Convolution, deconvolution, pooling and the fully connected layer."""

from tests.autograd.case import Case, f32
from tests.backends.kernels.cases.layers import convolution, deconvolution
from tests.backends.kernels.cases.windows import filter_gradient, pooling_gradient

NATIVE = "auto onednn loops"
IMAGE = f32(2, 5, 7, 6)


def twice(row):
    return Case(row.name, row.inputs, accepts=NATIVE, second=True, **row.attributes)


CASES = [
    twice(convolution(f32(2, 3, 9, 8), 5, (3, 3), stride=(2, 2), pad=(1, 1))),
    twice(convolution(f32(2, 33, 8, 8), 35, (3, 3), pad=(1, 1), bias=False)),
    twice(convolution(f32(2, 19, 6, 5), 7, (1, 1), stride=(2, 2))),
    twice(convolution(f32(1, 1, 9, 9), 1, (3, 2), stride=(2, 1), dilate=(2, 3), pad=(0, 2))),
    twice(convolution(f32(2, 6, 6, 6), 9, (3, 3), groups=3)),
    twice(convolution(IMAGE, 5, (3, 3), groups=5, stride=(2, 2), pad=(1, 1))),
    twice(convolution(f32(2, 3, 3, 3), 4, (1, 1), pad=(2, 1))),
    twice(convolution(f32(2, 6, 17), 5, (4,), stride=(3,), dilate=(2,), pad=(2,))),
    twice(convolution(f32(1, 4, 5, 4, 6), 6, (2, 3, 3), groups=2, pad=(1, 0, 1), stride=(2, 1, 2))),
    twice(deconvolution(f32(2, 6, 4, 5), 9, (3, 2), groups=3, stride=(2, 3), adj=(1, 2), bias=True)),
    twice(deconvolution(f32(1, 3, 4, 4), 5, (3, 3), stride=(2, 2), dilate=(2, 3), pad=(1, 2))),
    twice(deconvolution(f32(1, 3, 4, 4), 5, (3, 3), stride=(2, 1), target_shape=(8, 5))),
    twice(deconvolution(f32(2, 5, 7), 3, (2,), stride=(3,), bias=True)),
    twice(deconvolution(f32(1, 4, 3, 2, 3), 6, (2, 3, 2), stride=(2, 1, 2), pad=(0, 1, 0))),
    twice(filter_gradient(f32(2, 4, 6, 7), 6, (3, 2), groups=2, stride=(2, 2), pad=(1, 0))),
    *(
        Case("Pooling", [data], accepts=NATIVE, second=True, pool_type=pool_type, **window)
        for pool_type in ("max", "avg", "sum")
        for data, window in (
            (IMAGE, {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1)}),
            (IMAGE, {"kernel": (3, 2), "pad": (1, 1), "count_include_pad": False}),
            (IMAGE, {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "pooling_convention": "full"}),
            (IMAGE, {"global_pool": True}),
            (IMAGE, {"kernel": (2, 2), "layout": "NHWC"}),
            (f32(2, 3, 8), {"kernel": (3,), "stride": (2,), "pooling_convention": "same"}),
            (f32(1, 3, 4, 5, 4), {"kernel": (2, 3, 2), "stride": (2, 2, 1)}),
        )
    ),
    *(
        Case("Pooling", [f32(2, 3, 5, 4, low=0.5)], second=True, pool_type="lp", p_value=p, kernel=(2, 2))
        for p in (1, 2, 3)
    ),
    twice(pooling_gradient(IMAGE, "avg", kernel=(3, 3), pad=(1, 1))),
    Case("_backward_max_pooling", [f32(2, 5, 6, 5), IMAGE], constants=[1], kernel=(2, 2)),
    Case("_backward_backward_max_pooling", [IMAGE, IMAGE], constants=[1], kernel=(2, 2)),
    Case("FullyConnected", [f32(5, 33), f32(17, 33), f32(17)], accepts=NATIVE, second=True, num_hidden=17),
    Case("FullyConnected", [f32(2, 5, 3, 2), f32(9, 30), f32(9, 1)], accepts=NATIVE, second=True, num_hidden=9),
    Case("FullyConnected", [f32(2, 3, 5), f32(6, 5), f32(6)], accepts=NATIVE, second=True, num_hidden=6, flatten=False),
    Case("FullyConnected", [f32(7), f32(3, 1)], accepts=NATIVE, num_hidden=3, no_bias=True),
]
