"""The references of neural-network layers, against their definitions written as plain loops."""

import math

import numpy as np
import pytest

from mxlite import autograd, nd
from tests.ops.arrays import assert_close, call, sample

# The image, kernel, stride, dilation, padding and number of groups.
WINDOWS = [
    ((7,), (3,), (2,), (2,), (1,), 1),
    ((5, 6), (3, 2), (1, 2), (1, 1), (0, 0), 2),
    ((4, 5), (2, 3), (3, 2), (2, 1), (2, 1), 2),
    ((3, 4, 3), (2, 1, 2), (1, 2, 1), (1, 1, 2), (1, 0, 1), 1),
]


@pytest.mark.parametrize(("image", "kernel", "stride", "dilate", "pad", "groups"), WINDOWS)
def test_convolution(image, kernel, stride, dilate, pad, groups):
    x, w, bias = sample(2, 4, *image), sample(6, 4 // groups, *kernel), sample(6)
    axes = zip(image, kernel, stride, dilate, pad, strict=True)
    expected = np.empty((2, 6, *(len(range(-p, n + p - d * (k - 1), s)) for n, k, s, d, p in axes)))
    for n, f, *place in np.ndindex(expected.shape):
        total = bias[f]
        for c, *tap in np.ndindex(w.shape[1:]):
            at = np.multiply(place, stride) + np.multiply(tap, dilate) - pad
            if (at >= 0).all() and (at < image).all():
                total += w[(f, c, *tap)] * x[(n, f // (6 // groups) * w.shape[1] + c, *at)]
        expected[(n, f, *place)] = total
    window = {"kernel": kernel, "stride": stride, "dilate": dilate, "pad": pad, "num_group": groups}
    assert_close(call(nd.Convolution, x, w, bias, num_filter=6, **window), expected)


@pytest.mark.parametrize(("image", "kernel", "stride", "dilate", "pad", "groups"), WINDOWS)
def test_deconvolution_is_the_transpose_of_convolution(image, kernel, stride, dilate, pad, groups):
    window = {"kernel": kernel, "stride": stride, "dilate": dilate, "pad": pad, "num_group": groups}
    w, size = sample(6, 4 // groups, *kernel), 4 * math.prod(image)
    matrix = call(nd.Convolution, np.eye(size).reshape(size, 4, *image), w, num_filter=6, no_bias=True, **window)
    y, bias = sample(1, *matrix.shape[1:]), sample(4)
    expected = (matrix.reshape(size, -1) @ y.ravel()).reshape(4, -1) + bias[:, None]
    adj = [(n + 2 * p - d * (k - 1) - 1) % s for n, k, s, d, p in zip(image, kernel, stride, dilate, pad, strict=True)]
    result = call(nd.Deconvolution, y, w, bias, num_filter=4, adj=adj, no_bias=False, **window)
    assert_close(result, expected.reshape(1, 4, *image))


def test_target_shape_crops_the_odd_element_from_the_front():
    x, w = np.float32([[[1, 10]]]), np.float32([[[1, 2, 3]]])
    options = {"kernel": 3, "stride": 2, "num_filter": 1}
    assert call(nd.Deconvolution, x, w, **options).tolist() == [[[1, 2, 13, 20, 30]]]
    assert call(nd.Deconvolution, x, w, target_shape=4, **options).tolist() == [[[2, 13, 20, 30]]]


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({}, [-1, -3]),
        ({"pooling_convention": "full"}, [-1, -3, -5]),
        ({"pooling_convention": "same"}, [-1, -3, -5]),
        ({"pad": 1}, [-1, -2, -4]),
        ({"pool_type": "sum", "pad": 1}, [-3, -9, -15]),
        ({"pool_type": "avg", "pad": 1}, [-1, -3, -5]),
        ({"pool_type": "avg", "pad": 1, "count_include_pad": False}, [-1.5, -3, -5]),
        ({"pool_type": "avg", "pad": 1, "pooling_convention": "full"}, [-1, -3, -5, -3]),
        ({"pool_type": "avg", "pooling_convention": "full"}, [-2, -4, -5.5]),
        ({"pool_type": "lp", "p_value": 2}, [math.sqrt(14), math.sqrt(50)]),
        ({"pool_type": "avg", "global_pool": True, "pad": 1}, [-3.5]),
    ],
)
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_pooling(attributes, expected, rank):
    shape, ones = (1, 1, -1) + (1,) * (rank - 1), (1,) * (rank - 1)
    window = {"kernel": (3, *ones), "stride": (2, *ones), "pad": (attributes.get("pad", 0),) + (0,) * (rank - 1)}
    result = call(nd.Pooling, -np.arange(1.0, 7).reshape(shape), **attributes | window)
    assert_close(result, np.float64(expected).reshape(shape))


def test_the_average_of_a_window_without_data_is_zero():
    result = call(nd.Pooling, np.float32([[[5]]]), kernel=1, pad=1, pool_type="avg", count_include_pad=False)
    assert result.tolist() == [[[0, 5, 0]]]


def test_a_vast_stride_takes_no_memory():
    attributes = {"kernel": (1, 1), "stride": (2**20, 2**20), "pool_type": "sum", "pooling_convention": "full"}
    assert call(nd.Pooling, np.ones((1, 1, 2, 2)), **attributes).tolist() == [[[[1, 0], [0, 0]]]]


def test_a_vast_window_is_cut_to_the_image_or_refused():
    vast, x = (2**20,) * 3, np.ones((1, 9, 1, 1, 2))
    result = call(nd.Pooling, x, kernel=vast, pool_type="sum", pooling_convention="same")
    assert result.reshape(9, 2).tolist() == [[2, 1]] * 9
    with pytest.raises(MemoryError, match="too large"):
        call(nd.Pooling, x, kernel=vast, stride=vast, pad=vast)


def test_max_pooling_keeps_nan_and_infinity():
    x = np.float32([[[np.nan, -1, -2, np.nan, -np.inf, -np.inf, 3, 4]]])
    np.testing.assert_array_equal(call(nd.Pooling, x, kernel=2, stride=2), [[[np.nan, np.nan, -np.inf, 4]]])
    assert call(nd.Pooling, x, kernel=1, pad=1)[0, 0, 0] == np.finfo(np.float32).min  # It meets only padding.


def test_the_gradient_of_max_pooling_reaches_a_nan():
    x = nd.array([[[1, np.nan, np.nan, 2, -np.inf, -np.inf]]])
    x.attach_grad()
    with autograd.record():
        y = nd.Pooling(x, kernel=3, stride=3, pad=1, pooling_convention="full")
    y.backward()
    assert x.grad.asnumpy().tolist() == [[[0, 1, 1, 0, 0, 1]]]


@pytest.mark.parametrize(("flatten", "subscripts"), [(True, "abc,hbc->ah"), (False, "abc,hc->abh")])
def test_fully_connected(flatten, subscripts):
    x, w, bias = sample(2, 3, 4), sample(5, 3, 4) if flatten else sample(5, 4), sample(5)
    result = call(nd.FullyConnected, x, w.reshape(5, -1), bias, num_hidden=5, flatten=flatten)
    assert_close(result, np.einsum(subscripts, x, w) + bias)


@pytest.mark.parametrize(
    ("function", "attributes", "subscripts"),
    [
        (nd.dot, {}, "abk,kcd->abcd"),
        (nd.dot, {"transpose_a": True}, "kab,kc->abc"),
        (nd.dot, {"transpose_b": True}, "ak,cdk->acd"),
        (nd.dot, {}, "k,kc->c"),
        (nd.dot, {}, "k,k->"),
        (nd.batch_dot, {}, "abck,abkd->abcd"),
        (nd.batch_dot, {"transpose_a": True, "transpose_b": True}, "akc,adk->acd"),
        (nd.linalg_gemm2, {"axis": 0, "transpose_b": True}, "cak,dak->cad"),
        (nd._matmul, {}, "ack,kd->acd"),
        (nd._matmul, {}, "k,akd->ad"),
        (nd._matmul, {}, "ack,k->ac"),
        (nd._matmul, {}, "k,k->"),
    ],
)
def test_product(function, attributes, subscripts):
    extents = {"a": 2, "b": 3, "c": 4, "d": 5, "k": 6}
    lhs, rhs = (sample(*map(extents.get, axes)) for axes in subscripts.split("->")[0].split(","))
    assert_close(call(function, lhs, rhs, **attributes), np.atleast_1d(np.einsum(subscripts, lhs, rhs)))


@pytest.mark.parametrize("fix_gamma", [True, False])
def test_batch_norm(fix_gamma):
    x, (gamma, beta, mean, variance) = sample(2, 3, 4), sample(4, 3, low=0.5, high=2)
    outputs = call(nd.BatchNorm, x, gamma, beta, mean, variance, fix_gamma=fix_gamma, output_mean_var=True)
    for c in range(3):
        deviation = math.sqrt(variance[c] + 1e-3)
        assert_close(outputs[0][:, c], (x[:, c] - mean[c]) / deviation * (1 if fix_gamma else gamma[c]) + beta[c])
        assert_close(np.array([outputs[1][c], outputs[2][c]]), np.array([mean[c], 1 / deviation]))


def test_batch_norm_takes_float32_parameters_for_float16():
    result = call(nd.BatchNorm, np.float16([[7]]), *np.float32([[1], [1], [1], [4]]), eps=0)
    assert (result.dtype, result.item()) == (np.float16, 4)


def test_layer_and_instance_norm():
    x, (gamma, beta) = sample(2, 3, 4), sample(2, 3, 1)
    for function, axis, attributes in ((nd.LayerNorm, 1, {"axis": 1}), (nd.InstanceNorm, 2, {})):
        standard = (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 0.1)
        assert_close(call(function, x, gamma.ravel(), beta.ravel(), eps=0.1, **attributes), standard * gamma + beta)


@pytest.mark.parametrize(("mode", "axis"), [("instance", (1, 2)), ("channel", 1), ("spatial", 2)])
def test_l2_normalization(mode, axis):
    x = sample(2, 3, 4)
    assert_close(call(nd.L2Normalization, x, eps=0, mode=mode), x / np.linalg.norm(x, axis=axis, keepdims=True))


@pytest.mark.parametrize("nsize", [1, 3, 11])
def test_lrn(nsize):
    x = sample(2, 4, 2, 3)
    sums = np.stack([(x[:, max(c - nsize // 2, 0) : c + nsize // 2 + 1] ** 2).sum(1) for c in range(4)], 1)
    assert_close(call(nd.LRN, x, nsize=nsize, alpha=0.5), x / (2 + 0.5 / nsize * sums) ** 0.75)


@pytest.mark.parametrize(
    ("function", "act_type", "formula"),
    [
        (nd.Activation, "sigmoid", lambda x: 1 / (1 + math.exp(-x))),
        (nd.Activation, "tanh", math.tanh),
        (nd.Activation, "softrelu", lambda x: math.log1p(math.exp(x))),
        (nd.Activation, "softsign", lambda x: x / (1 + abs(x))),
        (nd.LeakyReLU, "leaky", lambda x: max(x, x / 4)),
        (nd.LeakyReLU, "rrelu", lambda x: max(x, x * 0.2295)),
        (nd.LeakyReLU, "elu", lambda x: x if x > 0 else math.expm1(x) / 4),
        (nd.LeakyReLU, "selu", lambda x: 1.0507009873554805 * x if x > 0 else 1.7580993408473766 * math.expm1(x)),
        (nd.LeakyReLU, "gelu", lambda x: x * (1 + math.erf(x / math.sqrt(2))) / 2),
    ],
)
def test_activation(function, act_type, formula):
    x = [-100, -1.5, 0, 0.3, 100, math.nan]
    assert_close(call(function, np.array(x), act_type=act_type), np.array([formula(value) for value in x]))


@pytest.mark.parametrize(
    ("gamma", "expected"),
    [([2], [[-2, 1], [-4, -6]]), ([2, 3], [[-2, 1], [-6, -9]]), ([[[2, 3]]], [[-2, 1], [-4, -9]])],
)
def test_prelu(gamma, expected):
    x = np.float32([[[-1, 1], [-2, -3]]])
    assert call(nd.LeakyReLU, x, np.float32(gamma), act_type="prelu").tolist() == [expected]


def test_softmax_family():
    x = sample(3, 4)
    expected = np.exp(x / 2) / np.exp(x / 2).sum(0)
    assert_close(call(nd.softmax, x, axis=0, temperature=2), expected)
    assert_close(call(nd.softmin, -x, axis=0, temperature=2), expected)
    assert_close(call(nd.log_softmax, x, axis=0, temperature=2), np.log(expected))


def test_softmax_of_extreme_values():
    assert call(nd.softmax, np.float32([-1e30, -1e30])).tolist() == [0.5, 0.5]
    assert call(nd.log_softmax, np.float32([0, 1000])).tolist() == [-1000, 0]
    assert np.isnan(call(nd.softmax, np.float32([0, np.nan]))).all()


def test_softmax_ignores_all_beyond_each_length():
    x = np.float32([[3, 3, np.nan]] * 3)
    assert call(nd.softmax, x, np.int32([2, 1, 0]), use_length=True).tolist() == [[0.5, 0.5, 0], [1, 0, 0], [0, 0, 0]]


def test_dropout_is_the_identity_unless_always_on():
    x = np.ones((2000, 2))
    assert_close(call(nd.Dropout, x, p=0.75), x)
    nd.random.seed(0)
    dropped = call(nd.Dropout, x, p=0.75, mode="always", axes=1)
    assert {tuple(row) for row in dropped.tolist()} == {(0, 0), (4, 4)}
    assert dropped.mean() == pytest.approx(1, abs=0.15)
    assert not call(nd.Dropout, x, p=1, mode="always").any()


def test_pooling_takes_any_number_of_zeros_for_no_padding():
    pooled = nd.Pooling(nd.array([[[1, 2, 3]]]), kernel=2, stride=2, pad=(0, 0, 0), pooling_convention="same")
    assert pooled.asnumpy().tolist() == [[[2, 3]]]


def test_a_matrix_of_slopes_spans_samples_and_channels():
    result = nd.LeakyReLU(-nd.ones((2, 2, 2)), nd.array([[1, 2], [3, 4]]), act_type="prelu")
    assert result.asnumpy().tolist() == [[[-1, -1], [-2, -2]], [[-3, -3], [-4, -4]]]
