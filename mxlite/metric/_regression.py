"""Metrics that compare predicted numbers with the true ones."""

import math
from dataclasses import dataclass

import numpy as np

from mxlite._ops.headroom import precise, with_headroom
from mxlite.metric._base import (
    Arrays,
    EvalMetric,
    Names,
    PooledMetric,
    Values,
    alias,
    check_label_shapes,
    paired_values,
    register,
    shape_mismatch,
)


class _ErrorMetric(EvalMetric):
    """The mean over batches of some size of their errors. Every batch weighs the same, as in MXNet."""

    def update(self, labels: Arrays, preds: Arrays) -> None:
        for label, pred in paired_values(labels, preds):
            if (errors := self._errors(label, pred)).size:
                self._add_to_totals(with_headroom(self._size_of_errors)(errors), 1)

    def _errors(self, label: Values, pred: Values) -> Values:
        # Samples lie along the first axis, so it is on the right that a shape is extended.
        rank = max(label.ndim, pred.ndim)
        actual, predicted = (array.reshape(array.shape + (1,) * (rank - array.ndim)) for array in (label, pred))
        if label.squeeze().shape == pred.squeeze().shape:
            actual = label.reshape(predicted.shape)
        try:
            return np.asarray(np.subtract(actual, predicted, dtype=np.float64))
        except ValueError:
            raise shape_mismatch(self, label, pred) from None

    def _size_of_errors(self, errors: Values) -> float:
        raise NotImplementedError


@register
class MAE(_ErrorMetric):
    """The mean absolute error."""

    def __init__(self, name: str = "mae", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def _size_of_errors(self, errors: Values) -> float:
        return float(np.abs(errors).mean())


@register
class MSE(_ErrorMetric):
    """The mean squared error."""

    def __init__(self, name: str = "mse", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def _size_of_errors(self, errors: Values) -> float:
        return float(np.square(errors).mean())


@register
class RMSE(_ErrorMetric):
    """The root of each batch's mean squared error, averaged over the batches."""

    def __init__(self, name: str = "rmse", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def _size_of_errors(self, errors: Values) -> float:
        return float(np.sqrt(np.square(errors).mean()))


@dataclass(frozen=True)
class _Moments:
    """The means of labels and predictions, and the 2x2 sums of products about them, which a large mean cannot swamp."""

    count: int
    means: Values
    products: Values

    @classmethod
    @with_headroom
    def of(cls, label: Values, pred: Values) -> "_Moments":
        samples = precise(np.stack([label.ravel(), pred.ravel()]))
        means = samples.mean(axis=1, keepdims=True)
        centred = samples - means
        products = np.array([(centred * row).sum(axis=1) for row in centred])
        return cls(label.size, means.astype(np.longdouble), products.astype(np.longdouble))

    def __add__(self, other: "_Moments") -> "_Moments":
        count, shift = self.count + other.count, other.means - self.means
        share = other.count / count
        between = shift * shift.T * self.count * share
        return _Moments(count, self.means + shift * share, self.products + other.products + between)


@register
@alias("pearsonr")
class PearsonCorrelation(PooledMetric):
    """The linear correlation of labels and predictions, or NaN if either is constant."""

    def __init__(
        self, name: str = "pearsonr", output_names: Names = None, label_names: Names = None, average: str = "macro"
    ) -> None:
        super().__init__(name, output_names, label_names, average, has_global_stats=True)
        self._kwargs["average"] = average

    def update(self, labels: Arrays, preds: Arrays) -> None:
        for label, pred in paired_values(labels, preds):
            check_label_shapes(label, pred, shape=True)
            if label.size:
                self._add_summary(_Moments.of(label, pred))

    def _score_of_summary(self, summary: _Moments) -> float:
        spread = np.sqrt(summary.products.diagonal()).prod()
        return float(summary.products[0, 1] / spread) if spread else math.nan
