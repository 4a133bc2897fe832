"""Layers give the answer wherever it fits, pass NaN on, and drop no gradient."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import autograd, nd
from tests.ops.extremes import SCALES, array, assert_rounded, differentiated, drawn


@pytest.fixture(autouse=True, params=["auto", "loops", "numpy"])
def backend(request):
    with mx.backend(request.param):
        yield


def batch_norm(x, gamma, beta, **attributes):
    return nd.BatchNorm(x, gamma, beta, nd.zeros_like(gamma), nd.ones_like(gamma), fix_gamma=False, **attributes)


# Each with a shape, the axes of its statistics and that of its parameters.
NORMS = {
    "layer": (nd.LayerNorm, (5, 3, 37), (2,), 2),
    "layer-columns": (lambda *inputs, eps: nd.LayerNorm(*inputs, axis=1, eps=eps), (2, 9, 37), (1,), 1),
    "instance": (nd.InstanceNorm, (2, 3, 70), (2,), 1),
    "group": (lambda *inputs, eps: nd.GroupNorm(*inputs, num_groups=3, eps=eps), (2, 3, 9), (2,), 1),
    "batch": (batch_norm, (4, 3, 70), (0, 2), 1),
    "batch-columns": (batch_norm, (40, 3, 2), (0, 2), 1),
}
# The data's scale and mean, and the head gradient's scale.
RANGES = [(dtype, scale, 0, 1) for dtype, scale in SCALES]
RANGES += [("float16", 1, 300, 1), ("float32", 1, 1e6, 1), ("float64", 1, 1e14, 1), ("float32", 5e37, 0, 1e10)]
RANGES += [("float32", 1e17, 0, 1e-10), ("float32", 1e10, 0, 1e30), ("float32", 1e-12, 0, 1e-33)]


@pytest.mark.parametrize(("dtype", "scale", "mean", "head_scale"), RANGES)
@pytest.mark.parametrize("name", NORMS)
def test_standardising(name, dtype, scale, mean, head_scale):
    layer, shape, axes, axis = NORMS[name]
    x, head = drawn(shape, dtype, scale, mean), drawn(shape, dtype, head_scale, seed=1)
    gamma, beta = drawn((2, shape[axis]), dtype)
    others = tuple(other for other in range(3) if other != axis)
    offsets = x - x.flat[0]
    offsets -= offsets.mean(axes, keepdims=True)
    deviation = np.sqrt(np.square(offsets).mean(axes, keepdims=True))
    unit, scaled = offsets / deviation, head * np.expand_dims(gamma, others)
    expected = [
        unit * np.expand_dims(gamma, others) + np.expand_dims(beta, others),
        (scaled - scaled.mean(axes, keepdims=True) - unit * (scaled * unit).mean(axes, keepdims=True)) / deviation,
        (head * unit).sum(others),
        head.sum(others),
    ]
    found = differentiated(lambda *inputs: layer(*inputs, eps=0), [x, gamma, beta], head, dtype)
    for pair in zip(found, expected, strict=True):
        assert_rounded(*pair)


@pytest.mark.parametrize("name", NORMS)
def test_standardising_passes_nan_on(name):
    layer, shape, _, axis = NORMS[name]
    x = drawn(shape, "float32")
    x[0, 0, 0] = np.nan
    found = differentiated(lambda *inputs: layer(*inputs, eps=1e-3), [x, *np.ones((2, shape[axis]))], 1, "float32")
    for result in found[:2]:
        assert np.isnan(result.asnumpy()[0, 0, 0])
        assert np.isfinite(result.asnumpy()[-1, -1, -1])


def test_a_moving_variance_of_float16_takes_a_share_of_one_that_it_cannot_hold():
    one, mean, variance = (nd.full(1, value, dtype="float16") for value in (1, 0, 0))
    with autograd.record():
        nd.BatchNorm(array([[400], [-400]], "float16"), one, one, mean, variance)
    assert variance.asscalar() == 16000


@pytest.mark.parametrize(("dtype", "scale"), SCALES)
def test_l2_normalization(dtype, scale):
    x, head = drawn((3, 20), dtype, scale), drawn((3, 20), dtype, seed=1)
    length = np.sqrt(np.square(x).sum(1, keepdims=True))
    unit = x / length
    result, grad = differentiated(lambda data: nd.L2Normalization(data, eps=0), [x], head, dtype)
    assert_rounded(result, unit)
    assert_rounded(grad, (head - unit * (head * unit).sum(1, keepdims=True)) / length)


def test_l2_normalization_is_linear_at_zero():
    result, grad = differentiated(nd.L2Normalization, [np.zeros((1, 3))], [1, 2, 3], "float32")
    assert_rounded(result, 0)
    assert_rounded(grad, np.array([1e5, 2e5, 3e5]))


@pytest.mark.parametrize(("dtype", "scale"), SCALES)
def test_local_response(dtype, scale):
    x, head = drawn((2, 2, 3, 3), dtype, scale), drawn((2, 2, 3, 3), dtype, seed=1)
    base = np.square(x).sum(1, keepdims=True)
    with mx.backend("numpy"):  # There is no native loop for a knorm of 0.
        result, grad = differentiated(lambda data: nd.LRN(data, 3, 0.5, 0, 3), [x], head, dtype)
    assert_rounded(result, x * base**-0.5)
    assert_rounded(grad, head * base**-0.5 - x * (head * x).sum(1, keepdims=True) * base**-1.5)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_softmax_with_a_temperature(dtype):
    top = float(np.finfo(dtype).max)
    x = array([[top, -top] * 10], dtype)
    assert_rounded(nd.softmax(x, temperature=0.01), np.array([0.1, 0] * 10))
    assert_rounded(nd.log_softmax(x, temperature=4), np.array([0, -top / 2] * 10) - np.log(10))
    large = 2.0 ** np.finfo(dtype).nmant
    assert_rounded(nd.softmin(array([large, large + 1], dtype), temperature=3), 1 / (1 + np.exp([-1 / 3, 1 / 3])))


@pytest.mark.parametrize("attributes", [{}, {"length": nd.array([2]), "use_length": True}])
def test_the_gradient_of_softmax_does_not_read_a_result_that_float16_rounded(attributes):
    _, grad = differentiated(lambda x: nd.softmax(x, **attributes), [[[0, 20]]], [60000, 0], "float16")
    assert_rounded(grad[:, :1], 60000 * np.exp(-20.0))


def test_attention_scores_of_float16_are_scaled_before_they_are_rounded():
    scores = nd.contrib.interleaved_matmul_selfatt_qk(nd.full((1, 1, 192), 40, dtype="float16"), heads=1)
    assert_rounded(scores, 40 * 40 * 8)


def test_a_recurrent_network_keeps_the_history_of_float16_in_float32():
    def network(data, weights):
        state = nd.zeros((1, 1, 1), dtype=data.dtype)
        return nd.RNN(data, weights, state, state_size=1, num_layers=1, mode="rnn_tanh")

    _, grad, _ = differentiated(network, [[[[5]]], [1, 0, 0, 0]], 1000, "float16")
    np.testing.assert_allclose(grad.asscalar(), 1000 / np.cosh(5) ** 2, rtol=3e-3)


def relu_network(data):
    return nd.RNN(data.reshape(4, 1, 1), nd.ones(4), nd.zeros((1, 1, 1)), state_size=1, num_layers=1, mode="rnn_relu")


def image(data):
    return data.reshape(1, 1, 2, 2)


PASSING_NAN = {
    "rnn_relu": relu_network,
    "mae": lambda x: nd.MAERegressionOutput(x, nd.zeros(4)),
    "svm": lambda x: nd.SVMOutput(x.reshape(1, 4), nd.zeros(1), use_linear=True),
    "ctc": lambda x: nd.CTCLoss(x.reshape(1, 1, 4), nd.array([[1, 2]])),
    "cross_entropy": lambda x: nd.softmax_cross_entropy(x.reshape(1, 4), nd.ones(1)),
    "distance": lambda x: nd.Correlation(image(x), nd.ones((1, 1, 2, 2)), max_displacement=0, is_multiply=False),
    "iou": lambda x: nd.contrib.box_iou(x.reshape(1, 4), nd.array([[0, 0, 2, 2]])),
    "l2": lambda x: nd.L2Normalization(x.reshape(1, 4)),
    "softmax": nd.softmax,
    "region": lambda x: nd.ROIPooling(image(x).clip(0, 1), nd.array([[np.nan, 0, 0, 1, 1]]), (1, 1), 1),
}


@pytest.mark.parametrize("name", PASSING_NAN)
def test_nan_reaches_the_result_and_the_gradient(name):
    for found in differentiated(PASSING_NAN[name], [[np.nan, 1, 2, 3]], 1, "float32"):
        assert np.isnan(found.asnumpy()).any()


def test_a_class_of_nan_reaches_its_own_row_of_the_gradient():
    _, grad, _ = differentiated(nd.SoftmaxOutput, [np.zeros((2, 2)), [np.nan, 1]], 1, "float32")
    np.testing.assert_array_equal(grad.asnumpy(), [[np.nan, np.nan], [0.5, -0.5]])


def test_detections_show_nan():
    anchors, nan = nd.array([[[0, 0, 1, 1]]]), float("nan")
    found = nd.contrib.MultiBoxDetection(nd.array([[[0], [0.5], [nan]]]), nd.zeros((1, 4)), anchors)
    assert np.isnan(found.asnumpy()[0, 0, 1])
    offsets, *_ = nd.contrib.MultiBoxTarget(anchors, nd.array([[[0, nan, 0, 1, 1]]]), nd.zeros((1, 2, 1)))
    assert np.isnan(offsets.asnumpy()).all()


@pytest.mark.parametrize(("dtype", "scale"), SCALES)
def test_boxes_overlap_at_any_scale(dtype, scale):
    boxes = array(np.array([[0, 0, 2, 2], [1, 0, 4, 2]]) * scale, dtype)
    assert_rounded(nd.contrib.box_iou(boxes, boxes), np.array([[1, 0.25], [0.25, 1]]))


def test_equal_boxes_are_at_the_peak_of_their_overlap():
    _, *grads = differentiated(nd.contrib.box_iou, [[[0, 0, 2, 3]]] * 2, 1, "float32")
    assert not any(grad.asnumpy().any() for grad in grads)


def test_matches_are_refused_by_their_values():
    scores = nd.zeros((1, 3000), dtype="float16")
    scores[0, 7] = 1
    assert nd.contrib.bipartite_matching(scores, threshold=0.5)[0].asscalar() == 7
    scores[0, 2999] = 2
    with pytest.raises(mx.MXNetError, match="2999"):
        nd.contrib.bipartite_matching(scores, threshold=0.5)


def test_adaptive_pooling_of_a_tall_image_is_accurate_and_its_gradient_local():
    assert_rounded(nd.contrib.AdaptiveAvgPooling2D(nd.full((1, 1, 50000, 2), 0.1)), 0.1)
    pool = lambda x: nd.contrib.AdaptiveAvgPooling2D(x, output_size=(1, 2))  # noqa: E731
    _, grad = differentiated(pool, [np.ones((1, 1, 1, 4))], [np.nan, 2], "float32")
    np.testing.assert_array_equal(grad.asnumpy().ravel(), [np.nan, np.nan, 1, 1])


@pytest.mark.parametrize("aligned", [True, False, None])
def test_aligned_regions_give_their_coordinates_a_gradient(aligned):
    data, head = array(drawn((2, 3, 9, 8), "float64"), "float64"), drawn((3, 3, 2, 2), "float64", seed=1)
    rois = np.array([[0, 1.37, 2.13, 9.71, 12.29, 31], [1, -1.17, 3.31, 19.43, 4.47, -70], [-1, 1, 1, 5, 5, 0]])

    def pool(regions):
        if aligned is None:
            return nd.contrib.RROIAlign(data, regions, (2, 2), 0.5)
        return nd.contrib.ROIAlign(data, regions[:, :5], (2, 2), 0.5, aligned=aligned)

    _, grad = differentiated(pool, [rois], head, "float64")
    for column, step in enumerate(np.eye(6)[1:] * 1e-6, 1):
        change = (pool(array(rois + step, "float64")) - pool(array(rois - step, "float64"))).asnumpy()
        np.testing.assert_allclose(grad.asnumpy()[:, column], (change * head).sum((1, 2, 3)) / 2e-6, atol=1e-6)
