"""The update steps of optimizers.

Each returns the new weight, so `out=weight` updates it in place, and each changes its states in place.
The states of a float16 weight may be float32.
A negative limit, such as `clip_gradient`, stands for none. `lazy_update` concerns row_sparse gradients only.
The order of the attributes is also that in which kernels/native/updates/update_rules.h reads them.
"""

from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import check_alike, check_floating, check_rank, check_shape
from mxlite._ops.family import define
from mxlite._ops.headroom import with_headroom
from mxlite._runtime import Argument, Operator, Spec, operator
from mxlite._runtime.sparse import Parts
from mxlite.errors import InvalidTypeError

# These hold one value, and the others one for each weight.
_SINGLE_VALUES = ("rescale_grad", "r1", "r2")


def _clip(values: Array, limit: float) -> Array:
    return np.clip(values, -limit, limit) if limit >= 0 else values


def _bias_correction(beta: float, t: float) -> float:
    """Return `1 - beta ** t`. Python's own power may raise, turn complex, or build a vast integer."""
    return 1 - float(np.float64(beta) ** np.float64(t))


def _average(average: Array, values: Array, decay: float) -> Array:
    return decay * average + (1 - decay) * values


class Update(Operator):
    """An update that treats each weight alone. `step` takes the inputs, and returns the output and the states."""

    step: ClassVar[Callable[..., Sequence[Array]]]

    def infer(self, *inputs: Spec) -> list[Spec]:
        arrays = dict(zip(self.inputs, inputs, strict=True))
        check_floating(arrays["weight"], "weight")
        for name in _SINGLE_VALUES:
            if name in arrays:
                check_shape(name, arrays.pop(name), (1,), "it is one number")
        weight, states = arrays["weight"], {name: arrays[name] for name in self.mutates}
        if weight.dtype == np.float16:
            arrays |= {name: Spec(state.shape, weight.dtype) for name, state in states.items() if state.dtype == "f4"}
        return [check_alike(arrays), *states.values()]

    @with_headroom
    def reference(self, *inputs: Array) -> Sequence[Array]:
        return self.step(*inputs)


class LazyUpdate(Update):
    """An update that takes a row_sparse gradient, and then leaves alone the rows that it does not store.

    The weight and the states may be row_sparse too. Their new values store every row, so that later updates find room.
    """

    def is_lazy(self, weight_stype: str, state_stypes: Sequence[str]) -> bool:
        """As in MXNet, a dense state beside a row_sparse weight turns `lazy_update` off."""
        asked: bool | None = getattr(self, "lazy_update", None)
        return asked is None or (asked and set(state_stypes) <= {weight_stype})

    def infer_stype(self, weight: Spec, grad: Spec, *states: Spec) -> list[str] | None:
        stypes = [array.stype for array in (weight, *states)]
        return stypes if grad.stype == "row_sparse" and "csr" not in stypes else None

    def sparse_reference(self, weight: Parts | Array, grad: Parts, *states: Parts | Array) -> list[Parts | Array]:
        given = [weight, *states]
        stypes = [array.stype if isinstance(array, Parts) else "default" for array in given]
        arrays = [array.dense() if isinstance(array, Parts) else array.copy() for array in given]
        rows, values = (grad.indices, grad.data) if self.is_lazy(stypes[0], stypes[1:]) else (..., grad.dense())
        results = self.reference(arrays[0][rows], values, *(state[rows] for state in arrays[1:]))
        for array, result in zip(arrays, results, strict=True):
            array[rows] = result
        return [
            array if stype == "default" else Parts(array.shape, array, np.arange(len(array)))
            for array, stype in zip(arrays, stypes, strict=True)
        ]


@operator("sgd_update", inputs=["weight", "grad"])
class Sgd(LazyUpdate):
    """Return `weight - lr * (rescale_grad * grad + wd * weight)`. Pass `out=weight` to update it in place.

    Unless `clip_gradient` is negative, it limits the magnitude of the rescaled gradient.
    """

    lr: Argument
    wd: Argument = 0
    rescale_grad: Argument = 1
    clip_gradient: Argument = -1
    lazy_update: bool = True

    def step(self, weight: Array, grad: Array) -> list[Array]:
        return [weight - self.lr * (_clip(self.rescale_grad * grad, self.clip_gradient) + self.wd * weight)]


class _WithMomentum(Update):
    mutates = ("mom",)

    lr: Argument
    momentum: Argument = 0
    wd: Argument = 0
    rescale_grad: Argument = 1
    clip_gradient: Argument = -1

    def _gradient_with_decay(self, weight: Array, grad: Array) -> Array:
        return _clip(self.rescale_grad * grad, self.clip_gradient) + self.wd * weight


@operator("sgd_mom_update", inputs=["weight", "grad", "mom"])
class Momentum(_WithMomentum, LazyUpdate):
    """Scale `mom` by `momentum`, add the step of `sgd_update` to it, and return `weight + mom`."""

    lazy_update: bool = True

    def step(self, weight: Array, grad: Array, mom: Array) -> list[Array]:
        mom = self.momentum * mom - self.lr * self._gradient_with_decay(weight, grad)
        return [weight + mom, mom]


@operator("nag_mom_update", inputs=["weight", "grad", "mom"])
class Nesterov(_WithMomentum):
    """Update `mom` as `sgd_mom_update` does, and return the result of `sgd_update` plus `momentum * mom`."""

    def step(self, weight: Array, grad: Array, mom: Array) -> list[Array]:
        descent = self.lr * self._gradient_with_decay(weight, grad)
        mom = self.momentum * mom - descent
        return [weight + (self.momentum * mom - descent), mom]


@operator("signsgd_update", inputs=["weight", "grad"])
class SignSgd(Update):
    """Return `weight - lr * (sign(grad) + wd * weight)`, whatever `rescale_grad` and `clip_gradient` are."""

    lr: Argument
    wd: Argument = 0
    rescale_grad: Argument = 1
    clip_gradient: Argument = -1

    def step(self, weight: Array, grad: Array) -> list[Array]:
        return [weight - self.lr * (np.sign(grad) + self.wd * weight)]


@operator("signum_update", inputs=["weight", "grad", "mom"])
class Signum(_WithMomentum):
    """Average the negated gradient in `mom`, and return `weight + lr * (sign(mom) - wd_lh * weight)`."""

    wd_lh: Argument = 0

    def step(self, weight: Array, grad: Array, mom: Array) -> list[Array]:
        mom = _average(mom, -self._gradient_with_decay(weight, grad), self.momentum)
        return [weight + self.lr * (np.sign(mom) - self.wd_lh * weight), mom]


class _WithMoments(Update):
    mutates = ("mean", "var")

    lr: Argument
    beta1: Argument = 0.9
    beta2: Argument = 0.999
    epsilon: Argument = 1e-8
    wd: Argument = 0

    def _descent_and_moments(self, grad: Array, mean: Array, var: Array) -> tuple[Array, Array, Array]:
        mean, var = _average(mean, grad, self.beta1), _average(var, grad * grad, self.beta2)
        return self.lr * mean / (np.sqrt(var) + self.epsilon), mean, var


@operator("adam_update", inputs=["weight", "grad", "mean", "var"])
class Adam(_WithMoments, LazyUpdate):
    """Average the gradient in `mean` and its square in `var`, and return `weight - lr * mean / (sqrt(var) + epsilon)`.

    The gradient is `rescale_grad * grad + wd * weight`, clipped. The caller corrects the averages' bias through `lr`.
    """

    rescale_grad: Argument = 1
    clip_gradient: Argument = -1
    lazy_update: bool = True

    def step(self, weight: Array, grad: Array, mean: Array, var: Array) -> list[Array]:
        grad = _clip(self.rescale_grad * grad + self.wd * weight, self.clip_gradient)
        descent, mean, var = self._descent_and_moments(grad, mean, var)
        return [weight - descent, mean, var]


@operator("_nadam_update", inputs=["weight", "grad", "mean", "var"])
class Nadam(_WithMoments):
    """Apply `adam_update`, but step along `grad_share * gradient + mean_share * mean` in place of `mean`."""

    rescale_grad: Argument = 1
    clip_gradient: Argument = -1
    grad_share: Argument
    mean_share: Argument

    def step(self, weight: Array, grad: Array, mean: Array, var: Array) -> list[Array]:
        grad = _clip(self.rescale_grad * grad + self.wd * weight, self.clip_gradient)
        mean, var = _average(mean, grad, self.beta1), _average(var, grad * grad, self.beta2)
        direction = self.grad_share * grad + self.mean_share * mean
        return [weight - self.lr * direction / (np.sqrt(var) + self.epsilon), mean, var]


@operator("_adamax_update", inputs=["weight", "grad", "mean", "peak"])
class Adamax(Update):
    """Apply `adam_update`, but divide by `peak`, a maximum of the gradient's magnitude that decays by `beta2`."""

    mutates = ("mean", "peak")

    lr: Argument
    beta1: Argument = 0.9
    beta2: Argument = 0.999
    wd: Argument = 0
    rescale_grad: Argument = 1
    clip_gradient: Argument = -1

    def step(self, weight: Array, grad: Array, mean: Array, peak: Array) -> list[Array]:
        grad = _clip(self.rescale_grad * grad + self.wd * weight, self.clip_gradient)
        mean, peak = _average(mean, grad, self.beta1), np.maximum(self.beta2 * peak, np.abs(grad))
        # An element that has had no gradient yet stays as it is, and does not become 0 / 0.
        return [weight - self.lr * (mean / (peak + (peak == 0))), mean, peak]


@operator("_adadelta_update", inputs=["weight", "grad", "squared_grads", "squared_steps"])
class AdaDelta(Update):
    """Step by the gradient times the root of the ratio of the two averages of squares, and by `wd * weight`."""

    mutates = ("squared_grads", "squared_steps")

    rho: Argument = 0.9
    epsilon: Argument = 1e-5
    wd: Argument = 0
    rescale_grad: Argument = 1
    clip_gradient: Argument = -1

    def step(self, weight: Array, grad: Array, squared_grads: Array, squared_steps: Array) -> list[Array]:
        grad = _clip(self.rescale_grad * grad, self.clip_gradient)
        squared_grads = _average(squared_grads, grad * grad, self.rho)
        step = grad / np.sqrt(squared_grads + self.epsilon) * np.sqrt(squared_steps + self.epsilon)
        return [weight - (step + self.wd * weight), squared_grads, _average(squared_steps, step * step, self.rho)]


@operator("_adamw_update", inputs=["weight", "grad", "mean", "var", "rescale_grad"])
class AdamW(_WithMoments):
    """Adam with `wd * weight` added to the step and not to the gradient, and the whole scaled by `eta`.

    Nothing changes if `rescale_grad` is 0, infinite or NaN.
    """

    eta: Argument
    clip_gradient: Argument = -1

    def step(self, weight: Array, grad: Array, mean: Array, var: Array, rescale_grad: Array) -> list[Array]:
        if not 0 < abs(rescale_grad.item()) < np.inf:
            return [weight, mean, var]
        descent, mean, var = self._descent_and_moments(_clip(rescale_grad * grad, self.clip_gradient), mean, var)
        return [weight - self.eta * (descent + self.wd * weight), mean, var]


@operator("rmsprop_update", inputs=["weight", "grad", "n"])
class RmsProp(Update):
    """Average the square of `adam_update`'s gradient in `n`; return `weight - lr * gradient / sqrt(n + epsilon)`."""

    mutates = ("n",)

    lr: Argument
    gamma1: Argument = 0.95
    epsilon: Argument = 1e-8
    wd: Argument = 0
    rescale_grad: Argument = 1
    clip_gradient: Argument = -1
    clip_weights: Argument = -1

    def step(self, weight: Array, grad: Array, n: Array) -> list[Array]:
        grad = _clip(self.rescale_grad * grad + self.wd * weight, self.clip_gradient)
        n = _average(n, grad * grad, self.gamma1)
        return [_clip(weight - self.lr * grad / np.sqrt(n + self.epsilon), self.clip_weights), n]


@operator("rmspropalex_update", inputs=["weight", "grad", "n", "g", "delta"])
class CenteredRmsProp(Update):
    """RMSProp that divides by the gradient's deviation from its average `g`, with the momentum `gamma2` in `delta`."""

    mutates = ("n", "g", "delta")

    lr: Argument
    gamma1: Argument = 0.95
    gamma2: Argument = 0.9
    epsilon: Argument = 1e-8
    wd: Argument = 0
    rescale_grad: Argument = 1
    clip_gradient: Argument = -1
    clip_weights: Argument = -1

    def step(self, weight: Array, grad: Array, n: Array, g: Array, delta: Array) -> list[Array]:
        grad = _clip(self.rescale_grad * grad + self.wd * weight, self.clip_gradient)
        n, g = _average(n, grad * grad, self.gamma1), _average(g, grad, self.gamma1)
        variance = np.maximum(n - g * g, 0)  # Rounding takes that of a steady gradient below zero.
        delta = self.gamma2 * delta - self.lr * grad / np.sqrt(variance + self.epsilon)
        return [_clip(weight + delta, self.clip_weights), n, g, delta]


@operator("_sparse_adagrad_update", inputs=["weight", "grad", "history"])
class AdaGrad(LazyUpdate):
    """Add the squared gradient to `history`; return `weight - lr * (grad / sqrt(history + epsilon) + wd * weight)`."""

    mutates = ("history",)

    lr: Argument
    epsilon: Argument = 1e-7
    wd: Argument = 0
    rescale_grad: Argument = 1
    clip_gradient: Argument = -1

    def step(self, weight: Array, grad: Array, history: Array) -> list[Array]:
        grad = _clip(self.rescale_grad * grad, self.clip_gradient)
        history = history + grad * grad
        return [weight - self.lr * (grad / np.sqrt(history + self.epsilon) + self.wd * weight), history]


@operator("_contrib_group_adagrad_update", inputs=["weight", "grad", "history"])
class GroupAdaGrad(LazyUpdate):
    """Add each row's mean squared gradient to `history`, and return `weight - lr * grad / sqrt(history + epsilon)`."""

    mutates = ("history",)

    lr: Argument
    rescale_grad: Argument = 1
    clip_gradient: Argument = -1
    epsilon: Argument = 1e-5

    def infer(self, *inputs: Spec) -> list[Spec]:
        weight, grad, history = inputs
        check_rank(weight, 2, 2, "weight")
        check_shape("history", history, (weight.shape[0], 1), f"it has a value for each row of {weight.shape}")
        return [super().infer(weight, grad, Spec(weight.shape, history.dtype))[0], history]

    def step(self, weight: Array, grad: Array, history: Array) -> list[Array]:
        grad = _clip(self.rescale_grad * grad, self.clip_gradient)
        history = history + np.square(grad).sum(1, keepdims=True) / max(grad.shape[1], 1)
        return [weight - self.lr * grad / np.sqrt(history + self.epsilon), history]


@operator("ftrl_update", inputs=["weight", "grad", "z", "n"])
class Ftrl(LazyUpdate):
    """Follow the regularised leader: the weight is 0 while the adjusted sum of gradients `z` is within `lamda1`."""

    mutates = ("z", "n")

    lr: Argument
    lamda1: Argument = 0.01
    beta: Argument = 1
    wd: Argument = 0
    rescale_grad: Argument = 1
    clip_gradient: Argument = -1

    def step(self, weight: Array, grad: Array, z: Array, n: Array) -> list[Array]:
        grad = _clip(self.rescale_grad * grad, self.clip_gradient)
        old_root, n = np.sqrt(n), n + grad * grad
        z = z + (grad - (np.sqrt(n) - old_root) * weight / self.lr)
        solution = (np.sign(z) * self.lamda1 - z) / ((self.beta + np.sqrt(n)) / self.lr + self.wd)
        return [np.where(np.abs(z) <= self.lamda1, 0, solution), z, n]


@operator("ftml_update", inputs=["weight", "grad", "d", "v", "z"])
class Ftml(Update):
    """Follow the moving leader (Zheng and Kwok, 2017). `t` counts the updates from 1."""

    mutates = ("d", "v", "z")

    lr: Argument
    beta1: Argument = 0.6
    beta2: Argument = 0.999
    epsilon: Argument = 1e-8
    t: Argument
    wd: Argument = 0
    rescale_grad: Argument = 1
    clip_grad: Argument = -1

    def step(self, weight: Array, grad: Array, d: Array, v: Array, z: Array) -> list[Array]:
        grad = _clip(self.rescale_grad * grad + self.wd * weight, self.clip_grad)
        v = _average(v, grad * grad, self.beta2)
        first, second = (_bias_correction(beta, self.t) for beta in (self.beta1, self.beta2))
        new_d = (np.sqrt(v / second) + self.epsilon) * first / self.lr
        z = _average(z, grad, self.beta1) - (new_d - self.beta1 * d) * weight
        return [-z / new_d, new_d, v, z]


@operator("lamb_update_phase1", inputs=["weight", "grad", "mean", "var"])
class LambDirection(Update):
    """Update Adam's moments, and return the direction `mean / (sqrt(var) + epsilon) + wd * weight`."""

    mutates = ("mean", "var")

    beta1: Argument = 0.9
    beta2: Argument = 0.999
    epsilon: Argument = 1e-6
    t: Argument
    bias_correction: bool = True
    wd: Argument
    rescale_grad: Argument = 1
    clip_gradient: Argument = -1

    def step(self, weight: Array, grad: Array, mean: Array, var: Array) -> list[Array]:
        grad = _clip(self.rescale_grad * grad, self.clip_gradient)
        mean, var = _average(mean, grad, self.beta1), _average(var, grad * grad, self.beta2)
        first, second = (_bias_correction(b, self.t) if self.bias_correction else 1 for b in (self.beta1, self.beta2))
        return [mean / first / (np.sqrt(var / second) + self.epsilon) + self.wd * weight, mean, var]


@operator("lamb_update_phase2", inputs=["weight", "g", "r1", "r2"])
class LambStep(Update):
    """Return `weight - lr * r1 / r2 * g`, with `r1` held between the bounds. If either norm is 0, their ratio is 1."""

    lr: Argument
    lower_bound: Argument = -1
    upper_bound: Argument = -1

    def step(self, weight: Array, g: Array, r1: Array, r2: Array) -> list[Array]:
        r1 = np.maximum(r1, self.lower_bound) if self.lower_bound >= 0 else r1
        r1 = np.minimum(r1, self.upper_bound) if self.upper_bound >= 0 else r1
        return [weight - self.lr * (r1 / r2 if r1 and r2 else 1) * g]


class MixedPrecision(Update):
    """Makes an update work on `weight32`, a float32 copy of the weight. Its states are float32 too."""

    # Whether the output is the new weight, of which `weight32` then keeps the exact value.
    returns_weight: ClassVar[bool]

    def infer(self, *inputs: Spec) -> list[Spec]:
        arrays = dict(zip(self.inputs, inputs, strict=True))
        weight, wide = arrays["weight"], np.dtype(np.float32)
        check_floating(weight, "weight")
        check_alike({name: arrays[name] for name in ("weight", "grad") if name in arrays})
        for name, array in arrays.items():
            if name not in ("weight", "grad", *_SINGLE_VALUES) and array.dtype != wide:
                raise InvalidTypeError(f"{name} has dtype {array.dtype}, expected float32")
        output, *states = super().infer(*(Spec(array.shape, wide) for array in inputs))
        return [weight if self.returns_weight else output, *states]

    def infer_stype(self, *inputs: Spec) -> None:
        return None

    def reference(self, *inputs: Array) -> Sequence[Array]:
        arrays = dict(zip(self.inputs, inputs, strict=True))
        arrays["weight"] = arrays.pop("weight32")
        results = super().reference(*arrays.values())
        return [*results, results[0]] if self.returns_weight else results


def _define_mixed_precision(name: str, update: type[Update], returns_weight: bool = True) -> None:
    inputs = list(update.inputs)
    inputs.insert(-1 if inputs[-1] == "rescale_grad" else len(inputs), "weight32")
    doc = f"Apply `{update.name}` to `weight32`, a float32 copy of the weight, with float32 states."
    mutates = (*update.mutates, "weight32") if returns_weight else update.mutates
    define((MixedPrecision, update), name, inputs, doc, mutates=mutates, returns_weight=returns_weight)


_define_mixed_precision("mp_sgd_update", Sgd)
_define_mixed_precision("mp_sgd_mom_update", Momentum)
_define_mixed_precision("mp_nag_mom_update", Nesterov)
_define_mixed_precision("_mp_adamw_update", AdamW)
_define_mixed_precision("mp_lamb_update_phase1", LambDirection, returns_weight=False)
_define_mixed_precision("mp_lamb_update_phase2", LambStep)
