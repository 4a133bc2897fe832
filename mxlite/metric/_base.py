"""What all metrics share: the two running totals, the registry, and the pairing of labels with predictions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from mxlite._support.by_name import Registry
from mxlite.errors import FailedCheckError, InvalidIndexError, InvalidValueError
from mxlite.nd import NDArray

Values: TypeAlias = np.ndarray[Any, Any]
Arrays: TypeAlias = NDArray | Sequence[NDArray]
Names: TypeAlias = Sequence[str] | None


class EvalMetric:
    """A running mean, `sum_metric / num_inst`. A subclass adds to both in `update`.

    With `has_global_stats=True` it also keeps `global_sum_metric` and `global_num_inst`, which `reset_local` spares.
    `output_names` and `label_names` choose the arrays that `update_dict` passes on.
    """

    # Subclasses also keep lists here, for several scores at once.
    name: Any
    sum_metric: Any
    num_inst: Any

    def __init__(self, name: object, output_names: Names = None, label_names: Names = None, **kwargs: Any) -> None:
        self.name = str(name)
        self.output_names = output_names
        self.label_names = label_names
        self._has_global_stats = kwargs.pop("has_global_stats", False)
        self._kwargs = kwargs
        self.reset()

    def __str__(self) -> str:
        return f"EvalMetric: {dict(self.get_name_value())}"

    def get_config(self) -> dict[str, Any]:
        """Return the settings, from which `create` makes a fresh metric."""
        names = {"name": self.name, "output_names": self.output_names, "label_names": self.label_names}
        return self._kwargs | {"metric": type(self).__name__} | names

    def update(self, labels: Arrays, preds: Arrays) -> None:
        """Count one batch: a list of labels, and a list with the prediction for each."""
        raise NotImplementedError(f"{type(self).__name__} does not define update")

    def update_dict(self, label: Mapping[str, NDArray], pred: Mapping[str, NDArray]) -> None:
        """Count one batch whose arrays are given by name."""
        self.update(_select(label, self.label_names), _select(pred, self.output_names))

    def reset(self) -> None:
        """Forget every batch."""
        self.sum_metric = self.global_sum_metric = 0.0
        self.num_inst = self.global_num_inst = 0

    def reset_local(self) -> None:
        """Forget every batch, except in the global score."""
        self.sum_metric, self.num_inst = 0.0, 0

    def get(self) -> tuple[Any, Any]:
        """Return the name and the score, which is NaN before the first batch. Both may be lists."""
        return self.name, self._score_of_totals(self.sum_metric, self.num_inst)

    def get_global(self) -> tuple[Any, Any]:
        """Like `get`, but over all the batches since `reset`."""
        if not self._has_global_stats:
            return self.get()
        return self.name, self._score_of_totals(self.global_sum_metric, self.global_num_inst)

    def get_name_value(self) -> list[tuple[str, Any]]:
        """Return what `get` does, as a list of pairs."""
        return name_value_pairs(*self.get())

    def get_global_name_value(self) -> list[tuple[str, Any]]:
        """Return what `get_global` does, as a list of pairs."""
        return name_value_pairs(*self.get_global()) if self._has_global_stats else self.get_name_value()

    def _score_of_totals(self, total: Any, count: Any) -> Any:
        return math.nan if count == 0 else total / count

    def _add_to_totals(self, total: Any, count: Any) -> None:
        # A NumPy number would make the total as narrow as itself.
        total, count = (each.item() if isinstance(each, np.generic) else each for each in (total, count))
        self.sum_metric += total
        self.num_inst += count
        self.global_sum_metric += total
        self.global_num_inst += count


class PooledMetric(EvalMetric):
    """A score that is no sum over samples, but follows from a summary of them.

    With `average="macro"` it is the mean of the batches' scores, and with `"micro"` the score of all their samples.
    """

    def __init__(self, name: str, output_names: Names, label_names: Names, average: str, **kwargs: Any) -> None:
        if average not in ("macro", "micro"):
            raise InvalidValueError(f"{name}: average is {average!r:.100}, expected 'macro' or 'micro'")
        self.average = average
        super().__init__(name, output_names, label_names, **kwargs)

    def reset(self) -> None:
        super().reset()
        self._summary = self._global_summary = None

    def reset_local(self) -> None:
        super().reset_local()
        self._summary = None

    def _add_summary(self, summary: Any) -> None:
        """Count a summary, which has a `count` of samples and can be added to another."""
        if self.average == "macro":
            self._add_to_totals(self._score_of_summary(summary), 1)
            return
        self._summary = local = summary if self._summary is None else self._summary + summary
        self._global_summary = whole = summary if self._global_summary is None else self._global_summary + summary
        self.sum_metric, self.num_inst = self._score_of_summary(local) * local.count, local.count
        self.global_sum_metric, self.global_num_inst = self._score_of_summary(whole) * whole.count, whole.count

    def _score_of_summary(self, summary: Any) -> float:
        raise NotImplementedError


registry = Registry(EvalMetric, "metric")
register = registry.register
alias = registry.alias


def check_label_shapes(labels: Any, preds: Any, wrap: bool = False, shape: bool = False) -> tuple[Any, Any]:
    """Return `labels` and `preds` if they agree in length, or with `shape` in shape. `wrap` lists a lone array."""
    if wrap and not shape:
        labels, preds = as_list(labels), as_list(preds)
    measure, found = ("shape", (labels.shape, preds.shape)) if shape else ("length", (len(labels), len(preds)))
    if found[0] != found[1]:
        raise InvalidValueError(f"the labels have {measure} {found[0]}, but the predictions have {measure} {found[1]}")
    return (as_list(labels), as_list(preds)) if wrap else (labels, preds)


def as_list(arrays: Any) -> Any:
    return [arrays] if isinstance(arrays, NDArray | np.ndarray) else arrays


def values_of(array: Any) -> Values:
    return array.asnumpy() if isinstance(array, NDArray) else np.asarray(array)


def paired_values(labels: Arrays, preds: Arrays) -> Iterator[tuple[Values, Values]]:
    """Yield each label with its prediction, as NumPy arrays."""
    for label, pred in zip(*check_label_shapes(labels, preds, wrap=True), strict=True):
        yield values_of(label), values_of(pred)


def name_value_pairs(names: Any, values: Any) -> list[tuple[str, Any]]:
    names, values = (item if isinstance(item, list) else [item] for item in (names, values))
    return list(zip(names, values, strict=False))


def shape_mismatch(metric: EvalMetric, label: Values, pred: Values) -> FailedCheckError:
    return FailedCheckError(f"{metric.name}: labels of shape {label.shape} do not fit predictions of {pred.shape}")


def check_class_axis(metric: EvalMetric, pred: Values, axis: int) -> None:
    if not -pred.ndim <= axis < pred.ndim or pred.shape[axis] == 0:
        raise InvalidIndexError(f"{metric.name}: predictions of shape {pred.shape} have no classes along axis {axis}")


def _select(arrays: Mapping[str, NDArray], names: Names) -> list[NDArray]:
    return [arrays[name] for name in (arrays if names is None else names)]
