"""The optimizers that give all elements of a weight the same rate."""

import math
from typing import Any

import numpy as np

from mxlite import nd
from mxlite._ops.headroom import at_least_float32, updated_in_float32
from mxlite._ops.random.generator import generator
from mxlite._runtime import calls
from mxlite._runtime.dialect import built_in
from mxlite.errors import InvalidValueError
from mxlite.nd import NDArray
from mxlite.optimizer._base import Index, Optimizer, register, zeros_like


class _WithMomentum(Optimizer):
    def __init__(self, momentum: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum

    @built_in
    def create_state(self, index: Index, weight: NDArray) -> NDArray | None:
        return zeros_like(weight) if self.momentum else None

    def _descend(
        self,
        plain: Any,
        with_momentum: Any,
        index: Index,
        weight: NDArray,
        grad: NDArray,
        state: Any,
        shared: dict[str, float],
        **more: float,
    ) -> None:
        """Call whichever of two operators fits the state. The second gets `more` attributes."""
        if state is None and self.momentum:
            raise InvalidValueError(f"momentum is {self.momentum}, but the state of weight {index!r} was made with 0")
        if state is None:
            plain(weight, grad, out=weight, **shared)
        else:
            with_momentum(weight, grad, state, out=(weight, state), **shared, **{"momentum": self.momentum, **more})


@register
class SGD(_WithMomentum):
    """Stochastic gradient descent, with `momentum` if that is not 0. See `nd.sgd_mom_update`.

    With `lazy_update`, the rows that a row_sparse gradient does not store get neither decay nor momentum.
    """

    def __init__(self, momentum: float = 0.0, lazy_update: bool = True, **kwargs: Any) -> None:
        super().__init__(momentum, **kwargs)
        self.lazy_update = lazy_update

    @built_in
    def create_state(self, index: Index, weight: NDArray) -> NDArray | None:
        return zeros_like(weight, self.lazy_update) if self.momentum else None

    @built_in
    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        self._step(index, weight, grad, state, self._begin_update(index))

    def _step(
        self, index: Index, weight: NDArray, grad: NDArray, state: Any, shared: dict[str, float], **more: float
    ) -> None:
        if not self.lazy_update:
            shared["lazy_update"] = False
        self._descend(calls.sgd_update, calls.sgd_mom_update, index, weight, grad, state, shared, **more)


@register
class ccSGD(SGD):
    """An old name of `SGD`."""


@register
class NAG(_WithMomentum):
    """Gradient descent with Nesterov's momentum. See `nd.nag_mom_update`."""

    @built_in
    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        self._descend(calls.sgd_update, calls.nag_mom_update, index, weight, grad, state, self._begin_update(index))


@register
class Signum(_WithMomentum):
    """Step by the sign of the gradient's moving average. See `nd.signum_update`."""

    def __init__(self, learning_rate: float = 0.01, momentum: float = 0.9, wd_lh: float = 0.0, **kwargs: Any) -> None:
        super().__init__(momentum, learning_rate=learning_rate, **kwargs)
        self.wd_lh = wd_lh

    @built_in
    def create_state(self, index: Index, weight: NDArray) -> NDArray | None:
        return zeros_like(weight) if self.momentum or self.wd_lh else None

    @built_in
    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        shared = self._begin_update(index)
        self._descend(calls.signsgd_update, calls.signum_update, index, weight, grad, state, shared, wd_lh=self.wd_lh)


@register
class SGLD(Optimizer):
    """Langevin dynamics: half a step of gradient descent, plus normal noise whose variance is the rate."""

    _progress = (*Optimizer._progress, "_seed")
    # Each draw of noise yields the seed of the next, so that saved states hold the stream's position.
    _seed: int | None = None

    @built_in
    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        shared = self._begin_update(index)
        stream = generator() if self._seed is None else np.random.default_rng(self._seed)
        noise = stream.normal(0, math.sqrt(shared["lr"]), weight.shape)
        self._seed = int(stream.integers(2**63))
        shared["lr"] /= 2
        with updated_in_float32(weight) as (weight,):
            calls.sgd_update(weight, at_least_float32(grad), out=weight, lazy_update=False, **shared)
            weight += nd.array(noise, dtype=weight.dtype)


@register
class Test(Optimizer):
    """Add the rescaled gradient to the weight, and keep a copy of the result as the state."""

    @built_in
    def create_state(self, index: Index, weight: NDArray) -> NDArray:
        return zeros_like(weight)

    @built_in
    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        with updated_in_float32(weight) as (wide,):
            wide += self.rescale_grad * at_least_float32(grad)
        weight.copyto(state)
