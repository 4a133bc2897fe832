"""Rows for the loss heads, each with the loss whose gradient it starts."""

import numpy as np

from mxlite._ops.layers.softmax import log_softmax
from tests.autograd.case import Case, f32

SCORES, MAPS = f32(6, 4), f32(2, 4, 3)


def classes(*shape, low=0):
    return f32(*shape, low=low, high=4, whole=True)


def cross_entropy(axis=1, smoothing=0, divisor=lambda label: 1):
    """Return the loss for labels that are classes, of which -1 is ignored."""

    def objective(data, label):
        logarithms = np.moveaxis(log_softmax(data, axis), axis, -1)
        targets = np.where(np.arange(4) == label[..., None], 1 - smoothing, smoothing / 3)
        return -(targets * logarithms)[label != -1].sum() / divisor(label)

    return objective


def softmax_output(inputs, objective, **attributes):
    return Case("SoftmaxOutput", inputs, objective=objective, accepts="auto loops onednn", **attributes)


def regression(name, loss):
    def objective(data, label):
        return loss(data, label).sum() * 3 / 4

    return Case(name, [SCORES, f32(6, 4, low=0, high=1)], constants=(1,), grad_scale=3, objective=objective)


def hinge(power):
    def objective(data, label):
        signs = np.where(np.arange(4) == label[:, None], 1, -1)
        return 2 * (np.maximum(0.5 - signs * data, 0) ** power).sum()

    attributes = {"margin": 0.5, "regularization_coefficient": 2, "use_linear": power == 1}
    return Case("SVMOutput", [SCORES, classes(6)], objective=objective, **attributes)


CASES = [
    softmax_output([SCORES, classes(6)], cross_entropy()),
    softmax_output([SCORES, classes(6)], cross_entropy(smoothing=0.1), smooth_alpha=0.1),
    softmax_output(
        [SCORES, classes(6)], cross_entropy(divisor=lambda label: 6 / 2), grad_scale=2, normalization="batch"
    ),
    softmax_output([MAPS, classes(2, 3)], cross_entropy(divisor=lambda label: 3), multi_output=True),
    softmax_output(
        [f32(3, 5, 4), classes(3, 5, low=-1)],
        cross_entropy(axis=2, divisor=lambda label: (label != -1).sum()),
        preserve_shape=True,
        use_ignore=True,
        normalization="valid",
    ),
    # Probabilities as labels need not sum to 1.
    softmax_output(
        [SCORES, f32(6, 4, low=0, high=1)],
        lambda data, label: np.log(np.exp(data).sum(1)).sum() - (data * label).sum(),
        constants=(1,),
    ),
    regression("LinearRegressionOutput", lambda data, label: (data - label) ** 2 / 2),
    regression("MAERegressionOutput", lambda data, label: np.abs(data - label)),
    regression("LogisticRegressionOutput", lambda data, label: np.logaddexp(data, 0) - data * label),
    hinge(1),
    hinge(2),
    Case("make_loss", [SCORES], objective=np.sum),
    Case("MakeLoss", [SCORES], grad_scale=2, objective=lambda data: 2 * data.sum()),
    Case("MakeLoss", [SCORES], normalization="batch", objective=lambda data: data.sum() / 6),
    Case(
        "MakeLoss",
        [SCORES],
        normalization="valid",
        valid_thresh=0.5,
        objective=lambda data: data.sum() / (data > 0.5).sum(),
    ),
    Case("softmax_cross_entropy", [SCORES, classes(6)]),
    # A penalty is not the gradient of the output, so tests/ops/layers/test_training.py checks one that is not zero.
    Case("_attach_penalty", [SCORES, f32(4, low=0, high=1, whole=True)]),
]
