"""Convolution, deconvolution and the products."""

from tests.backends.kernels.case import SPECIAL_VALUES, Case, f32, typed


def convolution(data, filters, kernel, groups=1, bias=True, accepts="onednn loops", **attributes):
    inputs = [data, data._replace(shape=(filters, data.shape[1] // groups, *kernel), planted=())]
    return _filter("Convolution", inputs, filters, kernel, groups, bias, accepts, attributes)


def deconvolution(data, filters, kernel, groups=1, bias=False, accepts="onednn loops", **attributes):
    inputs = [data, data._replace(shape=(data.shape[1], filters // groups, *kernel), planted=())]
    return _filter("Deconvolution", inputs, filters, kernel, groups, bias, accepts, attributes)


def _filter(name, inputs, filters, kernel, groups, bias, accepts, attributes):
    inputs += [typed(inputs[0].dtype, filters)] * bias
    return Case(
        name, inputs, accepts, kernel=kernel, num_filter=filters, num_group=groups, no_bias=not bias, **attributes
    )


CASES = [
    convolution(f32(2, 3, 9, 8), 22, (3, 3), pad=(1, 1)),
    convolution(f32(1, 6, 7, 7), 6, (3, 3), pad=(1, 1), bias=False),
    convolution(f32(2, 45, 5, 6), 64, (1, 1), stride=(2, 2)),
    convolution(f32(1, 1, 9, 9), 1, (3, 2), stride=(2, 1), dilate=(2, 3), pad=(0, 2)),
    convolution(f32(2, 12, 6, 6), 18, (3, 3), groups=3),
    convolution(f32(2, 22, 6, 6), 22, (3, 3), groups=22, pad=(1, 1)),
    convolution(f32(1, 6, 5, 5), 12, (3, 3), groups=6, stride=(2, 2)),
    convolution(f32(2, 6, 17), 5, (4,), stride=(3,), dilate=(2,), pad=(2,)),
    convolution(f32(1, 4, 5, 4, 6), 6, (2, 3, 3), groups=2, pad=(1, 0, 1), stride=(2, 1, 2)),
    convolution(f32(2, 16, 1, 1), 8, (3, 3), pad=(5, 4)),
    convolution(f32(2, 16, 3, 3), 8, (1, 1), pad=(2, 1)),
    convolution(f32(2, 16, 4, 4), 24, (4, 4)),
    convolution(f32(1, 8, 9, 9, planted=SPECIAL_VALUES), 8, (3, 3), pad=(1, 1)),
    convolution(typed("float64", 1, 3, 5, 5), 4, (3, 3), accepts=""),
    convolution(typed("float16", 1, 3, 5, 5), 4, (3, 3), accepts=""),
    deconvolution(f32(2, 6, 5, 4), 22, (3, 3)),
    deconvolution(f32(1, 16, 4, 4), 16, (4, 4), stride=(2, 2), pad=(1, 1), bias=True),
    deconvolution(f32(2, 6, 4, 5), 9, (3, 2), groups=3, stride=(2, 3), adj=(1, 2), bias=True),
    deconvolution(f32(1, 8, 4, 4), 8, (4, 4), groups=8, stride=(2, 2), pad=(1, 1)),
    deconvolution(f32(1, 3, 4, 4), 5, (3, 3), stride=(2, 2), dilate=(2, 3)),
    deconvolution(f32(1, 3, 4, 4), 5, (3, 3), stride=(2, 2), target_shape=(8, 7)),
    deconvolution(f32(2, 5, 7), 3, (2,), stride=(3,), bias=True),
    deconvolution(f32(1, 4, 3, 2, 3), 6, (2, 3, 2), stride=(2, 1, 2), pad=(0, 1, 0)),
    Case("FullyConnected", [f32(5, 33), f32(17, 33), f32(17)], "onednn loops", num_hidden=17),
    Case("FullyConnected", [f32(1, 1), f32(1, 1)], "onednn loops", num_hidden=1, no_bias=True),
    Case("FullyConnected", [f32(7), f32(3, 1), f32(3)], "onednn loops", num_hidden=3),
    Case("FullyConnected", [f32(2, 22, 3, 2), f32(9, 132), f32(9)], "onednn loops", num_hidden=9),
    Case("FullyConnected", [f32(2, 16, 1, 1), f32(9, 16), f32(9)], "onednn loops", num_hidden=9),
    Case("FullyConnected", [f32(2, 3, 5), f32(6, 5), f32(6)], "onednn loops", num_hidden=6, flatten=False),
    Case("dot", [f32(9, 17), f32(17, 5)], "onednn loops"),
    Case("dot", [f32(6, 6), f32(6, 6)], "onednn loops", transpose_b=True),
    Case("dot", [f32(17, 9), f32(5, 17)], "onednn loops", transpose_a=True, transpose_b=True),
    Case("dot", [f32(7, 1), f32(1, 7)], "onednn loops", transpose_a=True, transpose_b=True),
    Case("dot", [f32(19), f32(19)], "onednn loops"),
    Case("dot", [f32(2, 3, 4), f32(4, 3, 2)], "onednn loops"),
    Case("dot", [f32(9, 9, planted=SPECIAL_VALUES), f32(9, 5)], "onednn loops"),
    Case("dot", [typed("int32", 3, 4), typed("int32", 4, 2)]),
    Case("batch_dot", [f32(3, 4, 9), f32(3, 9, 5)], "onednn loops"),
    Case("batch_dot", [f32(2, 3, 9, 4), f32(2, 3, 5, 9)], "onednn loops", transpose_a=True, transpose_b=True),
    Case("batch_dot", [f32(3, 4, 1), f32(3, 1, 1)], "onednn loops", transpose_b=True),
    Case("_linalg_gemm2", [f32(2, 3, 4), f32(2, 5, 4)], transpose_b=True, alpha=0.5),
    Case("_linalg_gemm2", [f32(4, 3), f32(4, 5)], transpose_a=True),
    Case("_matmul", [f32(2, 1, 4, 5), f32(3, 5, 6)], "onednn loops"),
    Case("_matmul", [f32(2, 3, 5), f32(5, 6)], "onednn loops"),
    Case("_matmul", [f32(5), f32(3, 5, 6)], "onednn loops"),
    Case("_matmul", [f32(2, 3, 5), f32(5)], "onednn loops"),
]
