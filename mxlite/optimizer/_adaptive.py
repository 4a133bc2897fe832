"""The optimizers that scale each element's step by the history of its gradient."""

import math
from typing import Any

from mxlite._ops.headroom import at_least_float32, updated_in_float32
from mxlite._runtime import calls
from mxlite._runtime.dialect import built_in
from mxlite.nd import NDArray, full
from mxlite.optimizer._base import Index, Optimizer, register, zeros_like


class _Adaptive(Optimizer):
    """Its state is a tuple of arrays like the weight."""

    _state_count = 2
    lazy_update = False

    @built_in
    def create_state(self, index: Index, weight: NDArray) -> tuple[NDArray, ...]:
        return tuple(zeros_like(weight, self.lazy_update) for _ in range(self._state_count))


@register
class Adam(_Adaptive):
    """Step by the gradient's average over the root of its square's, both corrected for bias. See `nd.adam_update`."""

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        lazy_update: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2, self.epsilon, self.lazy_update = beta1, beta2, epsilon, lazy_update

    @built_in
    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        shared, t = self._begin_update(index), self._index_update_count[index]
        shared["lr"] *= math.sqrt(1 - self.beta2**t) / (1 - self.beta1**t)
        shared.update(beta1=self.beta1, beta2=self.beta2, epsilon=self.epsilon, lazy_update=self.lazy_update)
        calls.adam_update(weight, grad, *state, out=(weight, *state), **shared)


@register
class AdamW(_Adaptive):
    """Adam whose decay stays out of the averages: each step also takes `learning_rate * wd` of the weight away.

    `epsilon` is added after the correction for bias, as in PyTorch.
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon

    @built_in
    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        shared, t = self._begin_update(index), self._index_update_count[index]
        correction = math.sqrt(1 - self.beta2**t)
        shared.update(eta=shared["lr"], lr=correction / (1 - self.beta1**t), epsilon=self.epsilon * correction)
        with updated_in_float32(weight, *state) as (weight, *state):
            grad = at_least_float32(grad)
            rescale = full(1, shared.pop("rescale_grad"), dtype=weight.dtype)
            outputs = weight, *state
            calls._adamw_update(
                weight, grad, *state, rescale, out=outputs, beta1=self.beta1, beta2=self.beta2, **shared
            )


@register
class Adamax(_Adaptive):
    """Adam that divides by a decaying maximum of the gradient's magnitude."""

    def __init__(self, learning_rate: float = 0.002, beta1: float = 0.9, beta2: float = 0.999, **kwargs: Any) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2 = beta1, beta2

    @built_in
    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        shared, t = self._begin_update(index), self._index_update_count[index]
        shared["lr"] /= 1 - self.beta1**t
        calls._adamax_update(weight, grad, *state, out=(weight, *state), beta1=self.beta1, beta2=self.beta2, **shared)


@register
class Nadam(_Adaptive):
    """Adam with Nesterov's momentum, which warms up at a pace set by `schedule_decay`."""

    _progress = (*Optimizer._progress, "m_schedule")

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        schedule_decay: float = 0.004,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2, self.epsilon, self.schedule_decay = beta1, beta2, epsilon, schedule_decay
        self.m_schedule = 1.0  # The product of the momenta so far. As in MXNet, all weights share one.

    @built_in
    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        shared, t = self._begin_update(index), self._index_update_count[index]
        now, ahead = (self.beta1 * (1 - 0.96 ** (step * self.schedule_decay) / 2) for step in (t, t + 1))
        self.m_schedule *= now
        correction = math.sqrt(1 - self.beta2**t)
        shared.update(lr=shared["lr"] * correction, epsilon=self.epsilon * correction)
        shared.update(grad_share=(1 - now) / (1 - self.m_schedule), mean_share=ahead / (1 - self.m_schedule * ahead))
        calls._nadam_update(weight, grad, *state, out=(weight, *state), beta1=self.beta1, beta2=self.beta2, **shared)


@register
class AdaGrad(Optimizer):
    """Divide the gradient by the root of the sum of its squares so far, plus `eps`."""

    def __init__(self, eps: float = 1e-7, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    @built_in
    def create_state(self, index: Index, weight: NDArray) -> NDArray:
        return zeros_like(weight, is_lazy=True)

    @built_in
    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        shared = self._begin_update(index)
        calls._sparse_adagrad_update(weight, grad, state, out=(weight, state), epsilon=self.float_stable_eps, **shared)


@register
class AdaDelta(_Adaptive):
    """Scale the gradient by the ratio of recent steps to recent gradients. It ignores the learning rate."""

    def __init__(self, rho: float = 0.9, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rho, self.epsilon = rho, epsilon

    @built_in
    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        shared = self._begin_update(index)
        del shared["lr"]
        calls._adadelta_update(weight, grad, *state, out=(weight, *state), rho=self.rho, epsilon=self.epsilon, **shared)


@register
class RMSProp(_Adaptive):
    """Divide the gradient by its recent magnitude. See `nd.rmsprop_update`, or if `centered` `rmspropalex_update`."""

    def __init__(
        self,
        learning_rate: float = 0.001,
        gamma1: float = 0.9,
        gamma2: float = 0.9,
        epsilon: float = 1e-8,
        centered: bool = False,
        clip_weights: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.gamma1, self.gamma2, self.epsilon = gamma1, gamma2, epsilon
        self.centered, self.clip_weights = centered, clip_weights

    @built_in
    def create_state(self, index: Index, weight: NDArray) -> tuple[NDArray, ...]:
        return tuple(zeros_like(weight) for _ in range(3 if self.centered else 1))

    @built_in
    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        shared = self._begin_update(index)
        shared.update(gamma1=self.gamma1, epsilon=self.epsilon, clip_weights=self.clip_weights or -1)
        if self.centered:
            calls.rmspropalex_update(weight, grad, *state, out=(weight, *state), gamma2=self.gamma2, **shared)
        else:
            calls.rmsprop_update(weight, grad, *state, out=(weight, *state), **shared)


@register
class Ftrl(_Adaptive):
    """Follow the regularised leader, with the L1 penalty `lamda1`. See `nd.ftrl_update`."""

    lazy_update = True

    def __init__(self, lamda1: float = 0.01, learning_rate: float = 0.1, beta: float = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.lamda1, self.beta = lamda1, beta
        self.lr = learning_rate  # As in MXNet, a scheduler keeps its own base_lr.

    @built_in
    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        shared = self._begin_update(index)
        calls.ftrl_update(weight, grad, *state, out=(weight, *state), lamda1=self.lamda1, beta=self.beta, **shared)


@register
class FTML(_Adaptive):
    """Follow the moving leader. See `nd.ftml_update`."""

    _state_count = 3

    def __init__(self, beta1: float = 0.6, beta2: float = 0.999, epsilon: float = 1e-8, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon

    @built_in
    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        shared, t = self._begin_update(index), self._index_update_count[index]
        shared.update(beta1=self.beta1, beta2=self.beta2, epsilon=self.epsilon, clip_grad=shared.pop("clip_gradient"))
        calls.ftml_update(weight, grad, *state, out=(weight, *state), t=t, **shared)


@register
class LAMB(_Adaptive):
    """Adam whose step for each array is in proportion to the array's norm, held between the bounds."""

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        bias_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2, self.epsilon, self.bias_correction = beta1, beta2, epsilon, bias_correction
        self.lower_bound, self.upper_bound = lower_bound, upper_bound

    @built_in
    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        shared, t = self._begin_update(index), self._index_update_count[index]
        lr = shared.pop("lr")
        shared.update(beta1=self.beta1, beta2=self.beta2, epsilon=self.epsilon, bias_correction=self.bias_correction)
        bounds = {"lower_bound": self.lower_bound or -1, "upper_bound": self.upper_bound or -1}
        with updated_in_float32(weight, *state) as (weight, *state):
            direction = zeros_like(weight)
            calls.lamb_update_phase1(weight, at_least_float32(grad), *state, out=(direction, *state), t=t, **shared)
            norms = calls.norm(weight), calls.norm(direction)
            calls.lamb_update_phase2(weight, direction, *norms, out=weight, lr=lr, **bounds)
