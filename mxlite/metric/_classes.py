"""Metrics that compare predicted classes with the true ones. A NaN among either makes the score NaN."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mxlite._ops.scalars import as_indices
from mxlite.errors import FailedCheckError, InvalidValueError
from mxlite.metric._base import (
    Arrays,
    EvalMetric,
    Names,
    PooledMetric,
    Values,
    alias,
    check_class_axis,
    paired_values,
    register,
    shape_mismatch,
)


@register
@alias("acc")
class Accuracy(EvalMetric):
    """The share of right predictions. They are scores along `axis`, or classes if shaped like the labels."""

    def __init__(
        self, axis: int = 1, name: str = "accuracy", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, axis=axis, has_global_stats=True)
        self.axis = axis

    def update(self, labels: Arrays, preds: Arrays) -> None:
        for label, pred in paired_values(labels, preds):
            actual, predicted = _classes(self, label, pred, self.axis)
            self._add_to_totals(math.nan if _has_nan(label, pred) else (actual == predicted).sum(), actual.size)


@register
@alias("top_k_accuracy", "top_k_acc")
class TopKAccuracy(EvalMetric):
    """The share of samples whose label is among the `top_k` highest of their scores."""

    def __init__(
        self, top_k: int = 1, name: str = "top_k_accuracy", output_names: Names = None, label_names: Names = None
    ) -> None:
        if top_k < 1:
            raise FailedCheckError(f"{name}: top_k is {top_k}, expected at least 1")
        super().__init__(f"{name}_{top_k}", output_names, label_names, top_k=top_k, has_global_stats=True)
        self.top_k = top_k

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"name": self.name.removesuffix(f"_{self.top_k}")}

    def update(self, labels: Arrays, preds: Arrays) -> None:
        for label, pred in paired_values(labels, preds):
            if pred.ndim != 2 or label.size != len(pred):
                raise shape_mismatch(self, label, pred)
            check_class_axis(self, pred, 1)
            count = min(self.top_k, pred.shape[1])
            best = np.argpartition(pred, -count)[:, -count:]
            hits = math.nan if _has_nan(label, pred) else (best == _whole(label)[:, None]).sum()
            self._add_to_totals(hits, label.size)


@dataclass(frozen=True)
class _Confusion:
    """How often each class was the label, the prediction, and both. Its size does not grow with the classes' ids."""

    actual: Counter[int] = field(default_factory=Counter)
    predicted: Counter[int] = field(default_factory=Counter)
    right: Counter[int] = field(default_factory=Counter)
    has_nan: bool = False

    @classmethod
    def of(cls, actual: Values, predicted: Values, has_nan: bool) -> "_Confusion":
        right = actual[actual == predicted]
        return cls(Counter(actual.tolist()), Counter(predicted.tolist()), Counter(right.tolist()), has_nan)

    def __add__(self, other: "_Confusion") -> "_Confusion":
        counts = self.actual + other.actual, self.predicted + other.predicted, self.right + other.right
        return _Confusion(*counts, self.has_nan or other.has_nan)

    @property
    def count(self) -> int:
        return self.actual.total()

    def correlation(self, undefined: float) -> float:
        """Return Matthews' coefficient, or `undefined` if all labels or all predictions are one class."""

        def by_chance(first: Counter[int], second: Counter[int]) -> int:
            return sum(first[key] * second[key] for key in first)

        if self.has_nan:
            return math.nan
        spread = math.prod(self.count**2 - by_chance(side, side) for side in (self.actual, self.predicted))
        excess = self.right.total() * self.count - by_chance(self.actual, self.predicted)
        return excess / math.sqrt(spread) if spread else undefined


class _BinaryMetric(PooledMetric):
    """A score of class 1 against the other, from scores of shape (samples, 2)."""

    def __init__(self, name: str, output_names: Names, label_names: Names, average: str) -> None:
        super().__init__(name, output_names, label_names, average, has_global_stats=True)
        self._kwargs["average"] = average

    def update(self, labels: Arrays, preds: Arrays) -> None:
        batch = _Confusion()
        for label, pred in paired_values(labels, preds):
            actual, predicted = _classes(self, label, pred, 1, are_scores=True)
            if (count := len(np.unique(actual))) > 2:
                raise InvalidValueError(f"{self.name}: the labels have {count} classes, expected at most 2")
            batch += _Confusion.of(actual == 1, predicted == 1, _has_nan(label, pred))
        self._add_summary(batch)


@register
class F1(_BinaryMetric):
    """The harmonic mean of the precision and the recall of class 1."""

    def __init__(
        self, name: str = "f1", output_names: Names = None, label_names: Names = None, average: str = "macro"
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _score_of_summary(self, summary: _Confusion) -> float:
        if summary.has_nan:
            return math.nan
        return 2 * summary.right[1] / max(summary.actual[1] + summary.predicted[1], 1)


@register
class MCC(_BinaryMetric):
    """Matthews' correlation coefficient for two classes, or 0 where it is undefined."""

    def __init__(
        self, name: str = "mcc", output_names: Names = None, label_names: Names = None, average: str = "macro"
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _score_of_summary(self, summary: _Confusion) -> float:
        return summary.correlation(undefined=0.0)


@register
class PCC(PooledMetric):
    """Matthews' correlation coefficient for any number of classes, over all samples."""

    def __init__(
        self, name: str = "pcc", output_names: Names = None, label_names: Names = None, has_global_stats: bool = True
    ) -> None:
        super().__init__(name, output_names, label_names, "micro", has_global_stats=has_global_stats)

    def update(self, labels: Arrays, preds: Arrays) -> None:
        for label, pred in paired_values(labels, preds):
            self._add_summary(_Confusion.of(*_classes(self, label, pred, 1), _has_nan(label, pred)))

    def _score_of_summary(self, summary: _Confusion) -> float:
        return summary.correlation(undefined=math.nan)


def _classes(
    metric: EvalMetric, label: Values, pred: Values, axis: int, are_scores: bool = False
) -> tuple[Values, Values]:
    """Return the true and the predicted classes as two vectors."""
    predicted = pred
    if are_scores or pred.shape != label.shape:
        check_class_axis(metric, pred, axis)
        predicted = pred.argmax(axis)
    if predicted.size != label.size:
        raise shape_mismatch(metric, label, pred)
    return _whole(label), _whole(predicted)


def _whole(classes: Values) -> Values:
    return np.ravel(as_indices(np.nan_to_num(classes)))  # The callers look for NaN themselves.


def _has_nan(*arrays: Values) -> bool:
    return any(array.dtype.kind == "f" and np.isnan(array).any() for array in arrays)
