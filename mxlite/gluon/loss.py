"""Losses. Each gives a value for each sample, and takes a `sample_weight` that broadcasts to the predictions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mxlite import symbol
from mxlite._core import NDArray
from mxlite._ops.headroom import at_least_float32
from mxlite._runtime.dialect import built_in, is_built_in, map_arrays
from mxlite.errors import check_choice
from mxlite.gluon._hybrid import HybridBlock

__all__ = [
    "CTCLoss",
    "CosineEmbeddingLoss",
    "HingeLoss",
    "HuberLoss",
    "KLDivLoss",
    "L1Loss",
    "L2Loss",
    "LogisticLoss",
    "Loss",
    "PoissonNLLLoss",
    "SDMLLoss",
    "SigmoidBCELoss",
    "SigmoidBinaryCrossEntropyLoss",
    "SoftmaxCELoss",
    "SoftmaxCrossEntropyLoss",
    "SquaredHingeLoss",
    "TripletLoss",
]

_TINY = 1e-12  # Keeps logarithms and quotients finite.
_HUGE = 3e38  # Finite in float32.


def _apply_weighting(F: Any, loss: Any, weight: float | None = None, sample_weight: Any = None) -> Any:
    loss = loss if sample_weight is None else F.broadcast_mul(loss, sample_weight)
    return loss if weight is None or weight == 1 else loss * weight


def _reshape_like(F: Any, x: Any, y: Any) -> Any:
    return F.reshape_like(x, y)


def _softplus(F: Any, x: Any) -> Any:
    return F.Activation(x, "softrelu")


def _weighted_logs(F: Any, weights: Any, logs: Any) -> Any:
    """Multiply, but let a weight of zero cancel the infinite logarithm of a probability of zero."""
    return weights * F.where(weights, logs, F.clip(logs, -_HUGE, _HUGE))


def _directions(F: Any, vectors: Any) -> Any:
    """Scale the last axis to length 1, unless it is all zeros. Squares of shares of the peak are in range."""
    peak = F.stop_gradient(F.max(F.abs(vectors), axis=-1, keepdims=True))
    is_zero = peak == 0
    shares = F.broadcast_div(vectors, peak + is_zero)
    return F.broadcast_mul(shares, F.rsqrt(F.sum(F.square(shares), axis=-1, keepdims=True) + is_zero))


class Loss(HybridBlock):
    """The base of losses. `weight` scales the result, and `batch_axis` numbers the samples.

    Built-in losses compute float16 in float32, and round the result.
    """

    _is_cast_to_float16 = False  # Symbols have no dtype to tell it.

    def __init__(self, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._weight, self._batch_axis = weight, batch_axis

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_axis={self._batch_axis}, w={self._weight})"

    def cast(self, dtype: Any) -> None:
        self._is_cast_to_float16 = np.dtype(dtype) == np.float16
        super().cast(dtype)

    @built_in
    def forward(self, x: Any, *args: Any) -> Any:
        is_array = isinstance(x, NDArray)
        is_half = x.dtype == np.float16 if is_array else self._is_cast_to_float16
        if not is_half or not is_built_in(self.hybrid_forward):
            return super().forward(x, *args)
        if is_array:
            return super().forward(*map_arrays(at_least_float32, (x, *args))).astype(np.float16)
        inputs = (
            each if not isinstance(each, symbol.Symbol) else symbol.amp_cast(each, dtype="float32")
            for each in (x, *args)
        )
        return symbol.amp_cast(super().forward(*inputs), dtype="float16")

    def _is_leaf(self) -> bool:
        return True

    def _conformed(self, args: Sequence[Any]) -> Sequence[Any]:
        """Give labels and weights the predictions' dtype, if that is floating-point."""
        dtype = args[0]._spec.dtype
        return map_arrays(lambda array: array.astype(dtype, copy=False), args) if dtype.kind == "f" else args

    def _per_sample(self, F: Any, terms: Any, sample_weight: Any) -> Any:
        return F.mean(_apply_weighting(F, terms, self._weight, sample_weight), axis=self._batch_axis, exclude=True)


class _Pointwise(Loss):
    """The mean over each sample of `_terms`, which compares each prediction with its label."""

    def _terms(self, F: Any, pred: Any, label: Any) -> Any:
        raise NotImplementedError

    @built_in
    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        return self._per_sample(F, self._terms(F, pred, _reshape_like(F, label, pred)), sample_weight)


class L2Loss(_Pointwise):
    """Half the squared error."""

    def __init__(self, weight: float = 1.0, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def _terms(self, F: Any, pred: Any, label: Any) -> Any:
        return F.square(pred - label) * 0.5


class L1Loss(_Pointwise):
    """The absolute error."""

    def _terms(self, F: Any, pred: Any, label: Any) -> Any:
        return F.abs(pred - label)


class HuberLoss(_Pointwise):
    """The absolute error, with a parabola in its place within `rho` of zero."""

    def __init__(self, rho: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._rho = rho

    def _terms(self, F: Any, pred: Any, label: Any) -> Any:
        return F.smooth_l1(pred - label, scalar=self._rho**-0.5) if self._rho else F.abs(pred - label)


class HingeLoss(_Pointwise):
    """How far `pred * label` falls short of `margin`, for labels of -1 and 1."""

    def __init__(self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def _terms(self, F: Any, pred: Any, label: Any) -> Any:
        return F.relu(self._margin - pred * label)


class SquaredHingeLoss(HingeLoss):
    """The square of each term of `HingeLoss`."""

    def _terms(self, F: Any, pred: Any, label: Any) -> Any:
        return F.square(super()._terms(F, pred, label))


class LogisticLoss(_Pointwise):
    """The cross-entropy of logits, for labels that are 'signed' (-1 and 1) or 'binary' (0 and 1)."""

    def __init__(
        self, weight: float | None = None, batch_axis: int = 0, label_format: str = "signed", **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        check_choice("label_format", label_format, ["signed", "binary"])
        self._is_signed = label_format == "signed"

    def _terms(self, F: Any, pred: Any, label: Any) -> Any:
        share = (label + 1) * 0.5 if self._is_signed else label
        return share * _softplus(F, -pred) + (1 - share) * _softplus(F, pred)


class SigmoidBinaryCrossEntropyLoss(Loss):
    """The cross-entropy of logits, or `from_sigmoid` of probabilities. `pos_weight` scales that of positive labels."""

    def __init__(
        self, from_sigmoid: bool = False, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_sigmoid = from_sigmoid

    @built_in
    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None, pos_weight: Any = None) -> Any:
        label = _reshape_like(F, label, pred)
        if self._from_sigmoid:
            if_positive, if_negative = -F.log(pred + _TINY), -F.log(1 - pred + _TINY)
        else:
            if_positive, if_negative = _softplus(F, -pred), _softplus(F, pred)
        terms = _apply_weighting(F, label * if_positive, None, pos_weight) + (1 - label) * if_negative
        return self._per_sample(F, terms, sample_weight)


class SoftmaxCrossEntropyLoss(Loss):
    """The cross-entropy of scores along `axis`, or `from_logits` of log-probabilities.

    A label is the index of a class, or without `sparse_label` a distribution.
    """

    def __init__(
        self,
        axis: int = -1,
        sparse_label: bool = True,
        from_logits: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._axis, self._sparse_label, self._from_logits = axis, sparse_label, from_logits

    @built_in
    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        logs = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        if self._sparse_label:
            likelihoods = F.pick(logs, label, axis=self._axis, keepdims=True)
        else:
            likelihoods = F.sum(_weighted_logs(F, _reshape_like(F, label, logs), logs), axis=self._axis, keepdims=True)
        return self._per_sample(F, -likelihoods, sample_weight)


SigmoidBCELoss = SigmoidBinaryCrossEntropyLoss
SoftmaxCELoss = SoftmaxCrossEntropyLoss


class KLDivLoss(Loss):
    """The divergence of a distribution from log-probabilities, or without `from_logits` from scores along `axis`."""

    def __init__(
        self, from_logits: bool = True, axis: int = -1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._axis = from_logits, axis

    @built_in
    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        logs = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        ratios = F.log(label + _TINY) - logs
        terms = _weighted_logs(F, label + F.zeros_like(ratios), ratios)  # Labels may broadcast.
        terms = _apply_weighting(F, terms, self._weight, sample_weight)
        return F.sum(terms, axis=self._batch_axis, exclude=True)


class CTCLoss(Loss):
    """Connectionist temporal classification. The last class is the blank, and labels are padded with -1."""

    def __init__(
        self, layout: str = "NTC", label_layout: str = "NT", weight: float | None = None, **kwargs: Any
    ) -> None:
        check_choice("layout", layout, ["NTC", "TNC"])
        check_choice("label_layout", label_layout, ["NT", "TN"])
        super().__init__(weight, label_layout.index("N"), **kwargs)
        self._layout = layout

    @built_in
    def hybrid_forward(
        self,
        F: Any,
        pred: Any,
        label: Any,
        pred_lengths: Any = None,
        label_lengths: Any = None,
        sample_weight: Any = None,
    ) -> Any:
        losses = F.CTCLoss(
            pred if self._layout == "TNC" else F.swapaxes(pred, 0, 1),
            F.swapaxes(label, 0, 1) if self._batch_axis else label,
            data_lengths=pred_lengths,
            label_lengths=label_lengths,
            use_data_lengths=pred_lengths is not None,
            use_label_lengths=label_lengths is not None,
            blank_label="last",
        )
        return _apply_weighting(F, losses, self._weight, sample_weight)


class TripletLoss(Loss):
    """How far the squared distance to `negative` falls short of that to `positive` plus `margin`."""

    def __init__(self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    @built_in
    def hybrid_forward(self, F: Any, pred: Any, positive: Any, negative: Any, sample_weight: Any = None) -> Any:
        near, far = (_reshape_like(F, other, pred) for other in (positive, negative))
        excess = (far - near) * ((pred - near) + (pred - far))  # The squares themselves would cancel, or overflow.
        shortfall = F.relu(F.sum(excess, axis=self._batch_axis, exclude=True) + self._margin)
        return _apply_weighting(F, shortfall, self._weight, sample_weight)


class PoissonNLLLoss(Loss):
    """The negative log-likelihood of counts, as one mean over the batch. `compute_full` adds Stirling's term."""

    def __init__(
        self,
        weight: float | None = None,
        from_logits: bool = True,
        batch_axis: int = 0,
        compute_full: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._compute_full = from_logits, compute_full

    @built_in
    def hybrid_forward(self, F: Any, pred: Any, target: Any, sample_weight: Any = None, epsilon: float = 1e-8) -> Any:
        counts = _reshape_like(F, target, pred)
        rate, log_rate = (F.exp(pred), pred) if self._from_logits else (pred, F.log(pred + epsilon))
        terms = rate - _weighted_logs(F, counts, log_rate)
        if self._compute_full:
            safe = F.maximum(counts, 1)
            terms = terms + (counts > 1) * ((safe + 0.5) * F.log(safe) - safe + math.log(2 * math.pi) / 2)
        return F.mean(_apply_weighting(F, terms, self._weight, sample_weight))


class CosineEmbeddingLoss(Loss):
    """One less the cosine of two vectors where the label is 1, and its excess over `margin` where that is -1."""

    def __init__(self, weight: float | None = None, batch_axis: int = 0, margin: float = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    @built_in
    def hybrid_forward(self, F: Any, input1: Any, input2: Any, label: Any, sample_weight: Any = None) -> Any:
        input1, label = _reshape_like(F, input1, input2), F.reshape(label, (-1, 1))
        cosine = F.reshape(F.sum(_directions(F, input1) * _directions(F, input2), axis=-1), (-1, 1))
        losses = (label == 1) * (1 - cosine) + (label == -1) * F.relu(cosine - self._margin)
        losses = losses + 0 * label  # Comparisons would hide a label of NaN.
        return _apply_weighting(F, losses, self._weight, sample_weight)


class SDMLLoss(Loss):
    """Smoothed deep metric learning: row i of `x1` should be nearest to row i of `x2`. It cannot be hybridized."""

    def __init__(
        self, smoothing_parameter: float = 0.3, weight: float = 1.0, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self.kl_loss = KLDivLoss()
        self.smoothing_parameter = smoothing_parameter

    @built_in
    def hybrid_forward(self, F: Any, x1: Any, x2: Any) -> Any:
        distances = F.square(x1.expand_dims(1) - x2.expand_dims(0)).sum(axis=2)
        elsewhere = self.smoothing_parameter / (len(x1) - 1)
        targets = F.eye(len(x1), dtype=x1.dtype) * (1 - self.smoothing_parameter - elsewhere) + elsewhere
        return self.kl_loss(F.log_softmax(-distances, axis=1), targets)
