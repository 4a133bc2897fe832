"""Metrics, against values worked out by hand or by NumPy."""

import json
import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mxlite import MXNetError, metric, nd

LABELS = [0, 1, 1, 1]
SCORES = [[0.7, 0.3], [0.4, 0.6], [0.9, 0.1], [0.2, 0.8]]
LIKELIHOODS = np.array([0.7, 0.6, 0.1, 0.8])
THREE_CLASSES = [[0.5, 0.3, 0.2], [0.1, 0.2, 0.7], [0.6, 0.1, 0.3], [0.1, 0.8, 0.1]]

CASES = [
    ("acc", {}, LABELS, SCORES, "accuracy", 0.75),
    ("Accuracy", {}, LABELS, [0, 0, 0, 1], "accuracy", 0.5),
    ("acc", {"axis": 0}, LABELS, np.transpose(SCORES), "accuracy", 0.75),
    ("top_k_acc", {"top_k": 2}, LABELS, THREE_CLASSES, "top_k_accuracy_2", 0.75),
    ("top_k_acc", {"top_k": 5}, LABELS, THREE_CLASSES, "top_k_accuracy_5", 1),
    ("f1", {}, LABELS, SCORES, "f1", 0.8),
    ("f1", {"average": "micro"}, np.reshape(LABELS, (4, 1)), SCORES, "f1", 0.8),
    ("f1", {}, [0], [[1, 0]], "f1", 0),
    ("mcc", {}, LABELS, SCORES, "mcc", 3**-0.5),
    ("mcc", {}, [1, 1, 1, 1], SCORES, "mcc", 0),
    ("pcc", {}, LABELS, SCORES, "pcc", 3**-0.5),
    ("pcc", {}, [0, 2, 10**7], [0, 2, 10**7], "pcc", 1),
    ("ce", {}, LABELS, SCORES, "cross-entropy", -np.log(LIKELIHOODS).mean()),
    ("nll_loss", {"eps": 0.5}, LABELS, SCORES, "nll-loss", -np.log(LIKELIHOODS + 0.5).mean()),
    ("perplexity", {"ignore_label": None}, LABELS, SCORES, "perplexity", LIKELIHOODS.prod() ** -0.25),
    ("perplexity", {"ignore_label": -1}, [[0, -1], [-1, 1]], SCORES, "perplexity", 0.56**-0.5),
    ("perplexity", {"ignore_label": 1, "axis": 0}, LABELS, np.transpose(SCORES), "perplexity", 1 / 0.7),
    ("mae", {}, [1, 2], [[2], [5]], "mae", 2),
    ("mae", {}, [1, 2], [[[2]], [[5]]], "mae", 2),
    ("mse", {}, [1, 2], [[2, 1], [5, 2]], "mse", 2.5),
    ("rmse", {}, [1, 2], [2, 5], "rmse", 5**0.5),
    ("pearsonr", {}, [1, 2, 3], [1, 3, 2], "pearsonr", 0.5),
    *((name, {}, LABELS, SCORES, name, 0.5) for name in ("loss", "torch", "caffe")),
]


@pytest.mark.parametrize(("key", "options", "label", "pred", "name", "score"), CASES)
def test_scores(key, options, label, pred, name, score):
    original = metric.create(key, **options)
    config = original.get_config()
    for made in (original, metric.create(config), metric.create(json.dumps(config))):
        assert math.isnan(made.get()[1])
        made.update([nd.array(label)], [nd.array(pred)])
        made.update(nd.array(label), nd.array(pred))
        assert made.get_name_value() == [(name, pytest.approx(score))]
        made.reset_local()
        assert math.isnan(made.get()[1])
        assert pickle.loads(pickle.dumps(made)).get_global_name_value() == [(name, pytest.approx(score))]
        made.reset()
        assert math.isnan(made.get_global()[1])


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 19), st.sampled_from(["f1", "mcc", "pearsonr"]))
def test_a_micro_average_does_not_depend_on_the_batches(cut, key):
    random = np.random.default_rng(cut)
    label = nd.array(random.integers(0, 2, 20))
    pred = nd.array(random.random(20) + 1e5 if key == "pearsonr" else random.random((20, 2)))
    whole, parts, last = (metric.create(key, average="micro") for _ in range(3))
    whole.update(label, pred)
    parts.update(label[:cut], pred[:cut])
    parts.reset_local()
    for made in (parts, last):
        made.update(label[cut:], pred[cut:])
    assert parts.get_global()[1] == pytest.approx(whole.get()[1])
    assert parts.get()[1] == pytest.approx(last.get()[1], nan_ok=True)


def test_a_macro_average_weighs_batches_equally():
    f1 = metric.F1()
    f1.update([nd.array(LABELS)], [nd.array(SCORES)])
    f1.update([nd.array([1])], [nd.array([[1, 0]])])
    assert f1.get() == ("f1", 0.4)


def test_small_types_do_not_overflow():
    mse, loss = metric.MSE(), metric.Loss()
    mse.update(nd.array([0], dtype="uint8"), nd.array([200], dtype="uint8"))
    loss.update(None, nd.full(100, 1000, dtype="float16"))
    assert (mse.get()[1], loss.get()[1]) == (40000, 1000)


def test_composites_route_arrays_by_name():
    both = metric.create([metric.Accuracy(output_names=["p"], label_names=["y"]), metric.Loss(output_names=["l"])])
    both.update_dict({"z": nd.ones(1), "y": nd.array(LABELS)}, {"l": nd.ones(2), "p": nd.array(SCORES)})
    assert both.get() == both.get_global() == (["accuracy", "loss"], [0.75, 1])
    assert str(both) == "EvalMetric: {'accuracy': 0.75, 'loss': 1.0}"
    assert metric.create(both.get_config()).get_metric(1).output_names == ["l"]
    with pytest.raises(ValueError, match="there are 2 metrics"):
        both.get_metric(2)


def test_functions_become_metrics():
    def total(label, pred):
        return pred.sum(), label.size

    made = metric.create([lambda label, pred: label.max(), metric.np(total, allow_extra_outputs=True)])
    made.update([nd.array([1, 3])], [nd.array([4, 6])])
    made.get_metric(1).update([nd.ones(2)], [nd.ones(2), nd.ones(9)])
    assert made.get_name_value() == [("custom(<lambda>)", 3), ("total", 3)]


def test_subclasses_register_and_keep_their_own_totals():
    @metric.register
    @metric.alias("rows")
    class RowCount(metric.EvalMetric):
        def __init__(self, step=1):
            super().__init__("rows")
            self.step = step

        def update(self, labels, preds):
            self.sum_metric += len(preds[0])
            self.num_inst += self.step

    made = metric.create('["ROWS", {"step": 2}]')
    made.update([], [nd.ones(6)])
    assert made.get() == made.get_global() == ("rows", 3)
    with pytest.warns(UserWarning, match="replaces"):
        metric.register(type("Other", (RowCount,), {}), "rowcount")


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: metric.create("acuracy"), AssertionError, "Did you mean 'accuracy'"),
        (lambda: metric.create(3), AssertionError, "expected a name"),
        (lambda: metric.create("{oops"), ValueError, "not valid JSON"),
        (lambda: metric.create(metric.MAE(), 1), AssertionError, "only a name"),
        (lambda: metric.register(int), AssertionError, "subclass of EvalMetric"),
        (lambda: metric.F1(average="mean"), ValueError, "'macro' or 'micro'"),
        (lambda: metric.F1().update(nd.arange(3), nd.ones((3, 2))), ValueError, "3 classes"),
        (lambda: metric.Accuracy().update([], [nd.ones(2)]), ValueError, "length 0"),
        (lambda: metric.Accuracy().update(nd.ones(3), nd.ones((2, 2))), ValueError, r"\(3,\) do not fit"),
        (lambda: metric.Accuracy().update(nd.ones(3), nd.ones(2)), ValueError, "no classes along axis 1"),
        (lambda: metric.MSE().update(nd.ones(3), nd.ones(2)), ValueError, "do not fit"),
        (lambda: metric.CrossEntropy().update(-nd.ones(1), nd.ones((1, 2))), IndexError, "a label is -1"),
    ],
)
def test_bad_input_is_explained(call, kind, message):
    with pytest.raises(kind, match=message) as caught:
        call()
    assert isinstance(caught.value, MXNetError)


@pytest.mark.parametrize("name", ["acc", "top_k_acc", "f1", "mcc", "pcc", "ce", "mae", "mse", "rmse", "loss"])
def test_a_prediction_of_nan_makes_the_score_nan(name):
    score = metric.create(name)
    score.update([nd.array([0, 1])], [nd.array([[np.nan, 0], [0, 1]])])
    score.update([nd.array([0, 1])], [nd.array([[1, 0], [0, 1]])])
    assert np.isnan(score.get()[1])


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_scores_hold_at_any_scale(scale):
    error, correlation = metric.RMSE(), metric.PearsonCorrelation(average="micro")
    for shift in (0, 3):
        labels = (np.arange(3.0) + shift) * scale
        error.update([labels], [labels + scale])
        correlation.update([labels], [-labels])
    assert (error.get()[1] / scale, correlation.get()[1]) == pytest.approx((1, -1))


def test_scores_of_float16_add_up_in_float64():
    score = metric.create(lambda label, pred: pred.max())
    for _ in range(3):
        score.update([nd.ones(1)], [nd.full(1, 40000, dtype="float16")])
    assert score.get()[1] == 40000
