"""Losses and the clipping of gradients give the answer wherever it fits, and pass NaN on."""

import math

import numpy as np
import pytest

from mxlite import gluon, nd
from mxlite import np as mnp
from mxlite.gluon import loss
from tests.ops.extremes import SCALES, array, assert_rounded, differentiated, drawn

SCORES, SIGNS = drawn((4, 50), "float16", 3), np.sign(drawn((4, 50), "float16", seed=1))
SHARES = (SIGNS + 1) / 2
OUTLIER = np.where(np.arange(50) == 0, 400, SCORES)

LOSSES = {
    "l2": (loss.L2Loss, [OUTLIER, SIGNS]),
    "l1": (loss.L1Loss, [OUTLIER, SIGNS]),
    "huber": (loss.HuberLoss, [OUTLIER, SIGNS]),
    "hinge": (loss.HingeLoss, [OUTLIER, SIGNS]),
    "squared_hinge": (loss.SquaredHingeLoss, [OUTLIER, SIGNS]),
    "logistic": (loss.LogisticLoss, [OUTLIER, SIGNS]),
    "sigmoid": (loss.SigmoidBCELoss, [OUTLIER, SHARES]),
    "from_sigmoid": (lambda: loss.SigmoidBCELoss(from_sigmoid=True), [np.where(SCORES > 5, 0.5, SHARES), SHARES]),
    "softmax": (loss.SoftmaxCELoss, [SCORES, np.arange(4)]),
    "dense_softmax": (lambda: loss.SoftmaxCELoss(sparse_label=False), [SCORES, SHARES]),
    "divergence": (lambda: loss.KLDivLoss(from_logits=False), [SCORES, SHARES / 32]),
    "triplet": (loss.TripletLoss, [OUTLIER, SIGNS, SIGNS[::-1]]),
    "poisson": (lambda: loss.PoissonNLLLoss(from_logits=False), [SHARES, SHARES]),
    "cosine": (loss.CosineEmbeddingLoss, [OUTLIER, OUTLIER * SIGNS, SIGNS[:, 0]]),
    "ctc": (loss.CTCLoss, [SCORES.reshape(4, 10, 5), SHARES[:, :3]]),
}


@pytest.mark.parametrize("hybridized", [False, True])
@pytest.mark.parametrize("name", LOSSES)
def test_float16_follows_float64(name, hybridized):
    make, inputs = LOSSES[name]
    block = make()
    block.hybridize(hybridized)
    expected, found = (differentiated(block, inputs, 1, dtype)[:2] for dtype in ("float64", "float16"))
    assert found[0].dtype == np.float16
    for half, double in zip(found, expected, strict=True):
        assert_rounded(half, double.asnumpy())


@pytest.mark.parametrize("name", LOSSES)
def test_nan_reaches_the_loss_and_the_gradient(name):
    make, (pred, *others) = LOSSES[name]
    pred = pred.copy()
    pred.flat[1] = np.nan
    for found in differentiated(make(), [pred, *others], 1, "float32")[:2]:
        assert np.isnan(found.asnumpy()).any()


def test_a_loss_within_a_hybridized_block_that_was_cast_computes_in_float32():
    class Model(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.loss = loss.L2Loss()

        def hybrid_forward(self, F, x):
            return self.loss(x, F.zeros_like(x))

    model = Model()
    model.cast("float16")
    model.hybridize()
    found = model(array(OUTLIER, "float16"))
    assert found.dtype == np.float16
    assert_rounded(found, np.square(OUTLIER).mean(1) / 2)


def test_np_predictions_of_float16_do_not_round_their_classes():
    scores = mnp.zeros((1, 3000), dtype="float16")
    scores[0, 2999] = 100
    found = loss.SoftmaxCELoss()(scores, mnp.array([2999]))
    assert (type(found), found.dtype, found.item()) == (mnp.ndarray, np.float16, 0)


@pytest.mark.parametrize(("dtype", "scale"), SCALES)
def test_the_cosine_holds_at_any_scale(dtype, scale):
    block = lambda a, b: loss.CosineEmbeddingLoss()(a, b, nd.ones(1, dtype=dtype))  # noqa: E731
    found, grad, _ = differentiated(block, np.array([[[3, 4]], [[1, 0]]]) * scale, 1, dtype)
    assert_rounded(found, 0.4)
    assert_rounded(grad, np.array([-0.128, 0.096]) / scale)


def test_a_vector_of_zeros_is_at_a_right_angle_and_is_drawn_to_the_other():
    found, grad, other, _ = differentiated(loss.CosineEmbeddingLoss(), [[[0, 0]], [[3, 4]], [1]], 1, "float32")
    assert_rounded(found, 1)
    assert_rounded(grad, np.array([-0.6, -0.8]))
    assert_rounded(other, 0)


@pytest.mark.parametrize("make", [lambda: loss.SoftmaxCELoss(sparse_label=False), lambda: loss.KLDivLoss(False)])
def test_a_class_that_is_ruled_out_costs_nothing_unless_it_is_labelled(make):
    found, grad, _ = differentiated(make(), [[[0, 0, -np.inf]], [[1, 0, 0]]], 1, "float32")
    assert_rounded(found, math.log(2))
    assert_rounded(grad, np.array([-0.5, 0.5, 0]))
    assert make()(nd.array([[0, -np.inf]]), nd.array([[0, 1]])).asscalar() == np.inf


def test_small_losses_do_not_cancel():
    assert_rounded(loss.LogisticLoss()(nd.array([[20]]), nd.array([[1]])), math.exp(-20))
    assert_rounded(loss.TripletLoss()(*(nd.array([[x, y]]) for x, y in [(1e6, 0), (0, 2), (0, 1)])), 4)


@pytest.mark.parametrize(("dtype", "scale"), [*SCALES, ("float16", 16000), ("float32", 8e37)])
def test_clipping_holds_at_any_scale(dtype, scale):
    arrays, most = [array([3 * scale, 4 * scale], dtype) for _ in range(4)], min(scale, 1e-3)
    assert gluon.utils.clip_global_norm(arrays, most) == pytest.approx(10 * scale, rel=1e-3, abs=0)
    assert_rounded(arrays[0], np.array([0.3, 0.4]) * most)


def test_clipping_passes_nan_on():
    arrays = [nd.array([np.inf]), nd.array([np.nan]), nd.ones(1)]
    assert np.isnan(gluon.utils.clip_global_norm(arrays, 1, check_isfinite=False).asscalar())
    assert np.isnan(arrays[2].asscalar())
