"""Modules that compute in Python, such as a loss at the end of a `SequentialModule`."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from mxlite import metric, nd
from mxlite.errors import FailedCheckError
from mxlite.module._base import BaseModule
from mxlite.module._batches import arrays_of, describe
from mxlite.module._checkpoint import Params


def _view_of(name: str) -> Any:
    return property(lambda self: getattr(self, f"_{name}"))


class PythonModule(BaseModule):
    """A module without parameters. A subclass defines `_compute_output_shapes`, `forward` and `get_outputs`.

    To be trained through, it also defines `backward` and `get_input_grads`.
    """

    data_names = _view_of("data_names")
    output_names = _view_of("output_names")
    data_shapes = _view_of("data_shapes")
    label_shapes = _view_of("label_shapes")
    output_shapes = _view_of("output_shapes")

    def __init__(
        self,
        data_names: Sequence[str],
        label_names: Sequence[str] | None,
        output_names: Sequence[str],
        logger: Any = logging,
    ) -> None:
        super().__init__(logger)
        self._data_names, self._label_names = list(data_names), list(label_names or ())
        self._output_names = output_names
        self._data_shapes: Any = None
        self._label_shapes: Any = None
        self._output_shapes: Any = None

    def bind(
        self,
        data_shapes: Any,
        label_shapes: Any = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Any = None,
        grad_req: Any = "write",
    ) -> None:
        if self._stays_bound(force_rebind):
            return
        if grad_req != "write":
            raise FailedCheckError(f"grad_req is {grad_req!r}, but a PythonModule only writes its gradients")
        self._data_shapes = _matched("data_shapes", data_shapes, self._data_names)
        self._label_shapes = _matched("label_shapes", label_shapes, self._label_names) if label_shapes else None
        self.for_training, self.inputs_need_grad = for_training, inputs_need_grad
        self._output_shapes, self.binded = self._compute_output_shapes(), True

    def _compute_output_shapes(self) -> Any:
        """Return a name and a shape for each output, given `data_shapes` and `label_shapes`."""
        raise self._undefined("_compute_output_shapes")

    def get_params(self) -> tuple[Params, Params]:
        return {}, {}

    def init_params(self, *args: Any, **kwargs: Any) -> None:
        self.params_initialized = True

    def init_optimizer(self, *args: Any, **kwargs: Any) -> None:
        self.optimizer_initialized = True

    def update(self) -> None:
        """Do nothing, as there are no parameters."""

    def update_metric(self, eval_metric: metric.EvalMetric, labels: Any, pre_sliced: bool = False) -> None:
        if pre_sliced:
            raise FailedCheckError("a PythonModule takes no pre_sliced labels")
        if self._label_shapes is not None:
            eval_metric.update(labels, self.get_outputs())


def _matched(what: str, shapes: Any, names: list[str]) -> Any:
    descs = describe(what, shapes)
    if (given := [desc.name for desc in descs]) != names:
        raise FailedCheckError(f"{what} has the names {given}, expected {names}")
    return descs


class PythonLossModule(PythonModule):
    """Passes its scores on as they are. Their gradient is `grad_func(scores, labels)`."""

    def __init__(
        self,
        name: str = "pyloss",
        data_names: Sequence[str] = ("data",),
        label_names: Sequence[str] = ("softmax_label",),
        logger: Any = logging,
        grad_func: Callable[[Any, Any], Any] | None = None,
    ) -> None:
        if len(data_names) != 1 or len(label_names) != 1:
            raise FailedCheckError(f"data_names are {data_names} and label_names {label_names}, expected one of each")
        super().__init__(data_names, label_names, [f"{name}_output"], logger)
        self._name, self._grad_func = name, grad_func
        self._scores: Any = None
        self._labels: Any = None
        self._scores_grad: Any = None

    def _compute_output_shapes(self) -> Any:
        return [(self._output_names[0], self._data_shapes[0].shape)]

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        self._scores = arrays_of(data_batch, "data")[0]
        self._labels = next(iter(arrays_of(data_batch, "label")), None)

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return [self._scores if merge_multi_context else [self._scores]]

    def backward(self, out_grads: Any = None) -> None:
        if out_grads is not None or not self.for_training:
            raise FailedCheckError("a loss module's backward takes no out_grads, and needs it bound for training")
        self._backward_impl()

    def _backward_impl(self) -> None:
        """Set `_scores_grad` from `_scores` and `_labels`. A subclass may do so in place of a `grad_func`."""
        if self._grad_func is None:
            raise self._undefined("_backward_impl, and has no grad_func")
        grad = self._grad_func(self._scores, self._labels)
        self._scores_grad = grad if isinstance(grad, nd.NDArray) else nd.array(grad, dtype=self._scores.dtype)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        return [self._scores_grad if merge_multi_context else [self._scores_grad]]
