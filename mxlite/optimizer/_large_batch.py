"""Gradient descent for large batches and delayed gradients, which adjusts the rate or the gradient of each step."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from mxlite._ops.checks import check_at_least
from mxlite._ops.headroom import at_least_float32, updated_in_float32
from mxlite._runtime import calls
from mxlite._runtime.dialect import built_in
from mxlite._runtime.sparse import densified
from mxlite.errors import check_choice
from mxlite.nd import NDArray
from mxlite.optimizer._base import Index, Optimizer, register, zeros_like
from mxlite.optimizer._descent import SGD

_WARMUP_POWERS = {"linear": 1, "power2": 2, "sqrt": 0.5}


def _norm(array: NDArray) -> float:
    return float(calls.norm(at_least_float32(array)).asscalar())


@register
class LARS(SGD):
    """`SGD` whose rate for each array is scaled by `eta * |weight| / (|grad| + wd * |weight| + eps)`.

    That leaves out arrays whose name in `param_idx2name` ends in gamma, beta or bias, and only a _weight decays.
    With `momentum_correction`, the momentum so far is scaled along with each change of the learning rate.
    """

    _progress = (*Optimizer._progress, "_last_rates")

    def __init__(
        self,
        momentum: float = 0.0,
        lazy_update: bool = True,
        eta: float = 0.001,
        eps: float = 0,
        momentum_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(momentum, lazy_update, **kwargs)
        self.eta, self.eps, self.momentum_correction = eta, eps, momentum_correction
        self._last_rates: dict[Index, float] = {}

    def set_wd_mult(self, args_wd_mult: Mapping[Any, float]) -> None:
        super().set_wd_mult(args_wd_mult)
        self.wd_mult = {name: 0.0 for name in self.idx2name.values() if name.endswith("_gamma")} | self.wd_mult

    @built_in
    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        shared, rate = self._begin_update(index), self.learning_rate
        if not self.idx2name.get(index, str(index)).endswith(("gamma", "beta", "bias")):
            size, slope = _norm(weight), _norm(grad) * abs(self.rescale_grad)
            if size and slope:
                shared["lr"] *= self.eta * size / (slope + shared["wd"] * size + self.eps)
        last_rate, self._last_rates[index] = self._last_rates.get(index), rate
        correction = rate / last_rate if self.momentum_correction and last_rate else 1
        self._step(index, weight, grad, state, shared, momentum=self.momentum * correction)


@register
class LBSGD(SGD):
    """`SGD` that steps once in `batch_scale` updates, by the mean of their gradients, at `batch_scale` times the rate.

    That factor grows from 1 over `warmup_epochs`, as `warmup_strategy` says: 'linear', 'power2' or 'sqrt'.
    With 'lars' it is instead the ratio of the weight's norm to the gradient's, held between 0.01 and 100.
    """

    def __init__(
        self,
        momentum: float = 0.0,
        multi_precision: bool = False,
        warmup_strategy: str = "linear",
        warmup_epochs: int = 5,
        batch_scale: int = 1,
        updates_per_epoch: int = 32,
        begin_epoch: int = 0,
        num_epochs: int = 60,
        **kwargs: Any,
    ) -> None:
        super().__init__(momentum, multi_precision=multi_precision, **kwargs)
        check_choice("warmup_strategy", warmup_strategy, [*_WARMUP_POWERS, "lars"])
        check_at_least(1, batch_scale=batch_scale)
        self.warmup_strategy, self.warmup_epochs, self.num_epochs = warmup_strategy, warmup_epochs, num_epochs
        self.batch_scale, self.updates_per_epoch = batch_scale, updates_per_epoch
        self.init_updates = begin_epoch * updates_per_epoch

    @built_in
    def create_state(self, index: Index, weight: NDArray) -> Any:
        """Return the momentum, and the sum of the gradients since the last step."""
        return super().create_state(index, weight), zeros_like(weight) if self.batch_scale > 1 else None

    @built_in
    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        rate = self._get_lr(index)  # As in MXNet, a scheduler is asked before the update is counted.
        shared, (momentum, total) = self._begin_update(index), state
        count = self.init_updates + self._index_update_count[index] - self.begin_num_update
        grad = at_least_float32(grad)
        if total is not None:
            total += grad
            if count % self.batch_scale:
                return
            grad = total / self.batch_scale
            total[:] = 0
        shared["lr"] = rate * self._rate_factor(count, weight, grad, shared["wd"])
        with updated_in_float32(weight) as (wide,):
            self._step(index, wide, grad, momentum, shared)

    def _rate_factor(self, count: int, weight: NDArray, grad: NDArray, wd: float) -> float:
        if self.warmup_strategy == "lars":
            size = _norm(weight)
            return float(np.clip(size / math.sqrt(_norm(grad) ** 2 + wd * size**2 + 1e-18), 0.01, 100))
        progress = count / max(self.warmup_epochs * self.updates_per_epoch, count)
        return 1 + (self.batch_scale - 1) * math.pow(progress, _WARMUP_POWERS[self.warmup_strategy])


@register
class DCASGD(SGD):
    """`SGD` that makes up for a delayed gradient, by adding `lamda * grad ** 2` times the weight's last change."""

    def __init__(self, momentum: float = 0.0, lamda: float = 0.04, **kwargs: Any) -> None:
        super().__init__(momentum, lazy_update=False, **kwargs)
        self.lamda = lamda

    @built_in
    def create_state(self, index: Index, weight: NDArray) -> Any:
        """Return the momentum, and the weight before its last change."""
        return super().create_state(index, weight), at_least_float32(densified(weight)).copy()

    @built_in
    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        shared, (momentum, previous) = self._begin_update(index), state
        grad = at_least_float32(densified(grad)) * shared.pop("rescale_grad")
        if (limit := shared.pop("clip_gradient")) >= 0:
            grad = calls.clip(grad, -limit, limit)
        with updated_in_float32(weight) as (wide,):
            grad = grad + self.lamda * grad * grad * (densified(wide) - previous)
            wide.copyto(previous)
            self._step(index, wide, grad, momentum, shared)
