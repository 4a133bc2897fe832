"""The heads that end a network. Their attributes and labels mostly shape the gradient, not the prediction."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from mxlite._core import NDArray, is_recording
from mxlite._ops.arithmetic import Array, sigmoid, widened
from mxlite._ops.checks import check_floating, check_rank, check_shape
from mxlite._ops.family import Composite
from mxlite._ops.headroom import at_least_float32
from mxlite._ops.layers.softmax import log_softmax, softmax
from mxlite._ops.movement.gather import positions
from mxlite._ops.movement.identity import Identity
from mxlite._ops.sparse.stored import OfStored
from mxlite._runtime import Operator, Shape, Spec, calls, operator
from mxlite._runtime.config import UNRECORDED, Settings
from mxlite.errors import InvalidValueError

_Normalization = Literal["null", "batch", "valid"]


class _Head(Operator):
    """An operator on `data` and `label` whose result is like `data`. It starts a gradient, and ignores the one given.

    It is a call of its own only on the tape. Elsewhere it is the operator that predicts, which may fuse.
    """

    starts_gradient = True

    def label_shapes(self, data: Spec) -> list[Shape]:
        """Return the shapes that the label may have. A symbol infers the first."""
        return [data.shape[:-1] or (1,)]

    def parameters(self, data: Spec) -> dict[str, Shape]:
        return {"label": self.label_shapes(data)[0]}

    def infer(self, data: Spec, label: Spec) -> Spec:
        check_floating(data)
        if label.shape not in (shapes := self.label_shapes(data)):
            expected = " or ".join(map(str, dict.fromkeys(shapes)))
            raise InvalidValueError(f"label has shape {label.shape}, expected {expected} for data {data.shape}")
        return data

    def expands(self, settings: Settings) -> bool:
        return not settings.recording


class CopyingHead(_Head):
    """A head that predicts its data."""

    def reference(self, data: Array, label: Array) -> Array:
        return data

    def expand(self, data: NDArray, label: NDArray) -> NDArray:
        return calls._copy(data)


class _CrossEntropy(Operator):
    """The attributes that SoftmaxOutput and its gradient share."""

    grad_scale: float = 1.0
    ignore_label: float = -1.0
    multi_output: bool = False
    use_ignore: bool = False
    preserve_shape: bool = False
    normalization: _Normalization = "null"
    out_grad: bool = False
    smooth_alpha: float = 0.0

    def lines(self, data: Spec) -> Shape:
        """Return the shape of `data` in three axes, of which the middle one runs over the classes."""
        if self.multi_output:
            return *data.shape[:2], math.prod(data.shape[2:])
        first = data.ndim - 1 if self.preserve_shape else 1
        return math.prod(data.shape[:first]), math.prod(data.shape[first:]), 1


@operator("SoftmaxOutput", inputs=["data", "label"], aliases=["Softmax"])
class SoftmaxOutput(_Head, _CrossEntropy):
    """Return the softmax of each whole sample; along axis 1 with `multi_output`, or the last with `preserve_shape`.

    Its gradient is that of the cross-entropy with `label`, which holds classes, or probabilities shaped like `data`.
    """

    def label_shapes(self, data: Spec) -> list[Shape]:
        if not self.multi_output:
            return [*super().label_shapes(data), data.shape]
        check_rank(data, 2)
        batch, _, *rest = data.shape
        return [(batch, math.prod(rest)), (batch, *rest), (batch, 1, *rest), data.shape]

    def expand(self, data: NDArray, label: NDArray) -> NDArray:
        if self.multi_output or self.preserve_shape or data.ndim == 2:
            return calls.softmax(data, axis=1 if self.multi_output else -1)
        return calls.reshape_like(calls.softmax(calls.Flatten(data)), data)

    def reference(self, data: Array, label: Array) -> Array:
        return softmax(data.reshape(self.lines(data)), 1).reshape(data.shape)

    def gradient_data(self, grad: NDArray, label: NDArray, out: NDArray) -> NDArray:
        if label.shape == out.shape:
            found: NDArray = (out - label.astype(out.dtype, copy=False)) * self.grad_scale
        else:
            found = calls._backward_SoftmaxOutput(out, label, **vars(self))
        return found * grad if self.out_grad else found


@operator("_backward_SoftmaxOutput", inputs=["result", "label"])
class SoftmaxOutputBackward(_CrossEntropy):
    """Return the gradient of `SoftmaxOutput` for labels that are classes. One out of range is no class's."""

    def factor(self, result: Spec) -> float:
        """Return what the gradient is multiplied by, apart from the count of valid labels."""
        if self.normalization == "valid" or not result.size:
            return self.grad_scale
        batch, _, positions = self.lines(result)
        return self.grad_scale / positions / (batch if self.normalization == "batch" else 1)

    def targets(self, result: Spec) -> tuple[float, float]:
        """Return the probability that the labelled class should have, and that of each other one."""
        smoothing = 0 if self.multi_output else self.smooth_alpha  # As in MXNet.
        return 1 - smoothing, smoothing / max(self.lines(result)[1] - 1, 1)

    def infer(self, result: Spec, label: Spec) -> Spec:
        check_floating(result, "result")
        check_rank(result, 2 if self.multi_output else 1, name="result")
        batch, classes, positions = self.lines(result)
        if label.size != batch * positions:
            raise InvalidValueError(
                f"label has shape {label.shape}, expected a class for each of {batch * positions} softmaxes over "
                f"{classes} values. For a softmax along the last axis of {result.shape}, give preserve_shape=True"
            )
        return result

    def reference(self, result: Array, label: Array) -> Array:
        batch, classes, positions = lines = self.lines(result)
        chosen = np.trunc(label.astype(np.float64)).reshape(batch, 1, positions)
        is_valid = chosen != np.trunc(self.ignore_label)
        errors = result.reshape(lines) - np.where(np.arange(classes)[:, None] == chosen, *self.targets(result))
        errors *= self.factor(result) / (max(is_valid.sum(), 1) if self.normalization == "valid" else 1)
        errors = np.where(np.isnan(chosen), np.nan, errors)
        return np.where(is_valid | (not self.use_ignore), errors, 0).reshape(result.shape)


@operator("SoftmaxActivation", inputs=["data"])
class SoftmaxActivation(Composite):
    """Return the softmax along the last axis ('instance'), or along axis 1 ('channel')."""

    mode: Literal["instance", "channel"] = "instance"

    def infer(self, data: Spec) -> Spec:
        check_floating(data)
        check_rank(data, 2 if self.mode == "channel" else 1)
        return data

    def expand(self, data: NDArray) -> NDArray:
        return calls.softmax(data, axis=1 if self.mode == "channel" else -1)


class _Regression(_Head):
    grad_scale: float = 1.0

    def label_shapes(self, data: Spec) -> list[Shape]:
        return [data.shape[:1] if data.shape[1:] == (1,) else data.shape]

    def infer(self, data: Spec, label: Spec) -> Spec:
        check_floating(data)
        if (label.shape[0], label.size) != (data.shape[0], data.size):
            check_shape("label", label, data.shape, "it holds a target for each element of data")
        return data

    def _slope(self, error: NDArray) -> NDArray:
        return error

    def gradient_data(self, label: NDArray, out: NDArray) -> NDArray:
        error = out - label.astype(out.dtype, copy=False)._view(out.shape)
        return self._slope(error) * (self.grad_scale / (math.prod(out.shape[1:]) or 1))


@operator("LinearRegressionOutput", inputs=["data", "label"])
class LinearRegressionOutput(_Regression, CopyingHead):
    """Return a copy of `data`, as the prediction of a network that learns by squared error."""


@operator("MAERegressionOutput", inputs=["data", "label"])
class MAERegressionOutput(_Regression, CopyingHead):
    """Return a copy of `data`, as the prediction of a network that learns by absolute error."""

    def _slope(self, error: NDArray) -> NDArray:
        return calls.sign(error) - (error == 0)  # As in MXNet, an exact prediction counts as too low.


@operator("LogisticRegressionOutput", inputs=["data", "label"])
class LogisticRegressionOutput(_Regression):
    """Return the sigmoid of `data`, as the prediction of a network that learns by cross-entropy."""

    def expand(self, data: NDArray, label: NDArray) -> NDArray:
        return calls.sigmoid(data)

    def reference(self, data: Array, label: Array) -> Array:
        return sigmoid(widened(data))


@operator("SVMOutput", inputs=["data", "label"])
class SVMOutput(CopyingHead):
    """Return a copy of `data`, as the scores of a network that learns by hinge loss."""

    margin: float = 1.0
    regularization_coefficient: float = 1.0
    use_linear: bool = False

    def gradient_data(self, label: NDArray, out: NDArray) -> NDArray:
        # One class against the rest: the labelled score should exceed the margin, as should minus each other.
        signs = calls.one_hot(label, out.shape[-1], on_value=-1, off_value=1, dtype=out.dtype)._view(out.shape)
        shortfall = calls.relu(self.margin + signs * out)
        return signs * (calls.sign(shortfall) if self.use_linear else 2 * shortfall) * self.regularization_coefficient


@operator("MakeLoss", inputs=["data"])
class MakeLoss(Identity):
    """Return a copy of `data`, marked as a loss whose gradient is `grad_scale`.

    `normalization` divides that by the batch size, or by the number of elements above `valid_thresh`.
    """

    starts_gradient = True

    grad_scale: float = 1.0
    valid_thresh: float = 0.0
    normalization: _Normalization = "null"

    def gradient(self, data: NDArray) -> NDArray:
        scale = self.grad_scale / (max(len(data), 1) if self.normalization == "batch" else 1)
        if self.normalization != "valid":
            return calls._full(shape=data.shape, dtype=data.dtype, value=scale)
        count = calls.sum(calls.Cast(data > self.valid_thresh, "float64"))
        return calls.ones_like(data) * calls.Cast(scale / calls._maximum_scalar(count, 1), data.dtype)


@operator("make_loss", inputs=["data"])
class MakeUnitLoss(Identity, OfStored):
    """Return a copy of `data`, marked as a loss whose gradient is 1."""

    starts_gradient = True

    def gradient(self, specs: Sequence[Spec]) -> NDArray:
        return calls._ones(shape=specs[0].shape, dtype=specs[0].dtype)


@operator("IdentityAttachKLSparseReg", inputs=["data", "moving_avg?"])
class IdentityAttachKLSparseReg(Composite):
    """Return a copy of `data`, whose gradient gains a penalty for activations that are not sparse."""

    auxiliary = ("moving_avg",)

    sparseness_target: float = 0.1
    penalty: float = 1e-3
    momentum: float = 0.9

    def used_inputs(self) -> list[str]:
        return self.input_names()

    def parameters(self, data: Spec) -> dict[str, Shape]:
        check_rank(data, 2)
        return {"moving_avg": data.shape[1:2]}

    def infer(self, data: Spec, moving_avg: Spec | None = None) -> Spec:
        return data

    def expand(self, data: NDArray, moving_avg: NDArray | None = None) -> NDArray:
        if not is_recording():
            return calls._copy(data)
        with UNRECORDED:
            average = calls.mean(at_least_float32(data), 0)
            if moving_avg is not None:
                average = at_least_float32(moving_avg) * self.momentum + average * (1 - self.momentum)
                average.copyto(moving_avg)
            slopes = (1 - self.sparseness_target) / (1 - average) - self.sparseness_target / average
        return calls._attach_penalty(data, slopes * self.penalty)


@operator("_attach_penalty", inputs=["data", "label"])
class AttachPenalty(CopyingHead):
    """Return a copy of `data`, whose gradient has `label` added to that of each sample."""

    def label_shapes(self, data: Spec) -> list[Shape]:
        return [data.shape[1:]]

    def gradient_data(self, grad: NDArray, label: NDArray) -> NDArray:
        return grad + label


@operator("softmax_cross_entropy", inputs=["data", "label"])
class SoftmaxCrossEntropy(Operator):
    """Sum, over the rows of a matrix, -log of the softmax at the row's `label`."""

    def parameters(self, data: Spec) -> dict[str, Shape]:
        return {"label": data.shape[:1]}

    def infer(self, data: Spec, label: Spec) -> Spec:
        check_floating(data)
        check_rank(data, 2, 2)
        check_shape("label", label, data.shape[:1], f"it holds a class for each row of data {data.shape}")
        return Spec((1,), data.dtype)

    def reference(self, data: Array, label: Array) -> Array:
        classes = positions(label, data.shape[1], "raise")
        return -log_softmax(data, 1)[np.arange(len(data)), classes].sum()

    def gradient_data(self, grad: NDArray, data: NDArray, label: NDArray) -> NDArray:
        return calls._backward_SoftmaxOutput(calls.softmax(data), label) * grad
