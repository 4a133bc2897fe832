"""Loss heads, Crop, GroupNorm, and the other spellings of common layers."""

import math

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from mxlite._runtime import Spec, find_operator
from tests.ops.arrays import assert_close, call, counting, sample

X = sample(2, 3, 4)


@pytest.mark.parametrize(
    ("function", "label", "attributes", "axes"),
    [
        (nd.SoftmaxOutput, [(2, 3)], {}, (1, 2)),
        (nd.SoftmaxOutput, [(2, 3)], {"preserve_shape": True}, 2),
        (nd.Softmax, [(2, 1, 4)], {"multi_output": True}, 1),
        (nd.SoftmaxActivation, [], {}, 2),
        (nd.SoftmaxActivation, [], {"mode": "channel"}, 1),
    ],
)
def test_softmax_heads(function, label, attributes, axes):
    assert_close(call(function, X, *map(np.zeros, label), **attributes), np.exp(X) / np.exp(X).sum(axes, keepdims=True))


@pytest.mark.parametrize(
    ("name", "attributes", "data", "label"),
    [
        ("SoftmaxOutput", {}, (2, 3, 4), (2, 3)),
        ("SoftmaxOutput", {"multi_output": True}, (2, 3, 4, 5), (2, 20)),
        ("LinearRegressionOutput", {}, (2, 1), (2,)),
        ("LogisticRegressionOutput", {}, (2, 3), (2, 3)),
        ("SVMOutput", {}, (2, 3), (2,)),
    ],
)
def test_label_shapes(name, attributes, data, label):
    assert find_operator(name)(**attributes).parameters(Spec(data, X.dtype)) == {"label": label}
    with pytest.raises(ValueError, match=r"label has shape \(7,\)"):
        getattr(nd, name)(nd.ones(data), nd.ones(7), **attributes)


def test_regression_heads():
    assert_close(call(nd.MAERegressionOutput, X, np.zeros((2, 12))), X)
    assert_close(call(nd.LogisticRegressionOutput, X, X), 1 / (1 + np.exp(-X)))


def test_a_pending_label_is_not_taken_for_the_data():
    with mx.backend("auto"):
        label = nd.FullyConnected(nd.ones((256, 256)), nd.ones((256, 256)), no_bias=True, num_hidden=256)
        assert not nd.LinearRegressionOutput(nd.zeros((256, 256)), label).asnumpy().any()


def test_cross_entropy_holds_for_a_class_that_is_very_unlikely():
    loss = call(nd.softmax_cross_entropy, np.array([[0.0, 0], [0, 100]]), np.array([1.0, 0]))
    assert_close(loss, np.array([math.log(2) + 100]))


def test_crop():
    image = counting(1, 1, 4, 5)
    assert nd.Crop(image, h_w=(1, 2), center_crop=True).asnumpy().tolist() == [[[[6, 7]]]]
    assert nd.Crop(image, nd.ones((2, 2, 2, 1)), offset=(2, 4)).asnumpy().tolist() == [[[[14], [19]]]]
    with pytest.raises(ValueError, match="does not lie within"):
        nd.Crop(image, h_w=(2, 2), offset=(3, 0))


def test_group_norm_has_one_gamma_for_each_group():
    groups, gamma, beta = X.reshape(2, 2, 6), np.array([2.0, 3]), np.array([1.0, -1])
    standard = (groups - groups.mean(2, keepdims=True)) / groups.std(2, keepdims=True)
    result = call(nd.GroupNorm, X.reshape(2, 4, 3), gamma, beta, num_groups=2, eps=0)
    assert_close(result, (standard * gamma[:, None] + beta[:, None]).reshape(2, 4, 3))


def test_old_pooling_sees_padding_and_overhang_as_zeros():
    image = -nd.ones((1, 1, 1, 3))
    assert nd.Pooling_v1(image, (1, 2), pad=(0, 1)).asnumpy().tolist() == [[[[0, -1, -1, 0]]]]
    assert nd.Pooling_v1(image, (1, 2), "avg", False, "full", (1, 2)).asnumpy().tolist() == [[[[-1, -0.5]]]]


def test_pooling_with_channels_last():
    assert_close(call(nd.Pooling, X, kernel=2, layout="NWC"), np.maximum(X[:, 1:], X[:, :-1]))


@pytest.mark.parametrize("normalize", [nd.BatchNorm_v1, nd.contrib.SyncBatchNorm, nd.contrib.BatchNormWithReLU])
def test_variants_fuse(normalize):
    image, weight, vector = nd.ones((1, 32, 32, 32)), nd.ones((32, 32, 3, 3)), nd.ones(32)
    with mx.backend("loops"), mx.profile() as profile:
        result = normalize(nd.Convolution_v1(image, weight, vector, (3, 3), num_filter=32), *[vector] * 4, eps=3)
    assert len(profile.events) == 1
    np.testing.assert_allclose(result.asnumpy(), 145, rtol=1e-5)


def test_batch_norm_variants():
    arrays, attributes = (X, *sample(4, 3, low=0)), {"eps": 0.1, "fix_gamma": False}
    expected = call(nd.BatchNorm, *arrays, **attributes)
    assert_close(call(nd.contrib.SyncBatchNorm, *arrays, **attributes, key="a"), expected)
    assert_close(call(nd.contrib.BatchNormWithReLU, *arrays, **attributes), expected.clip(0))


@pytest.mark.parametrize("normalize", [nd.BatchNorm_v1, nd.contrib.SyncBatchNorm])
def test_older_spellings_of_batch_norm_give_the_variance_itself(normalize):
    with mx.autograd.train_mode():
        *_, variance = normalize(nd.array(X), *[nd.ones(3)] * 4, output_mean_var=True)
    np.testing.assert_allclose(variance.asnumpy(), X.var((0, 2)), rtol=1e-5)
