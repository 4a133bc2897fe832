"""The probability densities of the distributions that `sampling.py` draws from."""

import math
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import check_alike, check_floating, check_same_dtype
from mxlite._ops.family import define
from mxlite._ops.pointwise.special import digamma, gammaln
from mxlite._ops.reference_gradient import with_reference_gradient
from mxlite._runtime import Operator, Spec, operator
from mxlite.errors import InvalidValueError


def _times_log(factor: Array, x: Array) -> Array:
    """Return factor * log(x), and 0 where `factor` is, as x ** 0 is 1 even at 0."""
    return np.where(factor == 0, 0, factor * np.log(x))


def _over(factor: Array, x: Array) -> Array:
    """Return the derivative of `_times_log` by `x`."""
    return np.where(factor == 0, 0, factor / x)


def _within(is_possible: Array, logarithm: Array) -> Array:
    return np.where(is_possible, logarithm, -np.inf)


def _negative_binomial(x: Array, k: Array, p: Array) -> Array:
    return _within(x >= 0, gammaln(x + k) - gammaln(x + 1) - gammaln(k) + k * np.log(p) + _times_log(x, 1 - p))


def _negative_binomial_slopes(x: Array, k: Array, p: Array) -> list[Array]:
    return [0, digamma(x + k) - digamma(k) + np.log(p), k / p - _over(x, 1 - p)]


def _generalized_slopes(x: Array, mu: Array, alpha: Array) -> list[Array]:
    p = 1 / (1 + mu * alpha)
    _, by_k, by_p = _negative_binomial_slopes(x, 1 / alpha, p)
    return [0, -by_p * alpha * p**2, -by_p * mu * p**2 - by_k / alpha**2]


class _Formula(NamedTuple):
    """Both functions take the sample and then the parameters."""

    parameters: list[str]
    logarithm: Callable[..., Array]
    slopes: Callable[..., list[Array]]  # The logarithm's derivative by each argument. That by a count is zero.


_DENSITIES = {
    "uniform": _Formula(
        ["low", "high"],
        lambda x, low, high: _within((low <= x) & (x <= high), -np.log(high - low)),
        lambda x, low, high: [0, 1 / (high - low), 1 / (low - high)],
    ),
    "normal": _Formula(
        ["mu", "sigma"],
        lambda x, mu, sigma: -np.square((x - mu) / sigma) / 2 - np.log(sigma * math.sqrt(2 * math.pi)),
        lambda x, mu, sigma: [(mu - x) / sigma**2, (x - mu) / sigma**2, (np.square((x - mu) / sigma) - 1) / sigma],
    ),
    "gamma": _Formula(
        ["alpha", "beta"],
        lambda x, a, rate: _within(x >= 0, a * np.log(rate) + _times_log(a - 1, x) - rate * x - gammaln(a)),
        lambda x, a, rate: [_over(a - 1, x) - rate, np.log(rate * x) - digamma(a), a / rate - x],
    ),
    "exponential": _Formula(
        ["lam"],
        lambda x, lam: _within(x >= 0, np.log(lam) - lam * x),
        lambda x, lam: [-lam, 1 / lam - x],
    ),
    "poisson": _Formula(
        ["lam"],
        lambda x, lam: _within(x >= 0, _times_log(x, lam) - lam - gammaln(x + 1)),
        lambda x, lam: [0, _over(x, lam) - 1],
    ),
    "negative_binomial": _Formula(["k", "p"], _negative_binomial, _negative_binomial_slopes),
    "generalized_negative_binomial": _Formula(
        ["mu", "alpha"],
        lambda x, mu, alpha: _negative_binomial(x, 1 / alpha, 1 / (1 + mu * alpha)),
        _generalized_slopes,
    ),
}


class _Density(Operator):
    distribution: ClassVar[str]

    is_log: bool = False

    def infer(self, sample: Spec, *parameters: Spec) -> Spec:
        first = check_alike(dict(zip(self.inputs[1:], parameters, strict=True)))
        _check_sample(sample, first, first.shape in (sample.shape, sample.shape[:-1]))
        return sample

    @staticmethod
    def _arguments(sample: Array, *parameters: Array) -> list[Array]:
        spread = (..., *[None] * (sample.ndim - parameters[0].ndim))
        return [sample.astype(np.float64), *(values[spread].astype(np.float64) for values in parameters)]

    def reference(self, *inputs: Array) -> Array:
        logarithm = _DENSITIES[self.distribution].logarithm(*self._arguments(*inputs))
        return logarithm if self.is_log else np.exp(logarithm)

    def reference_gradient(self, grad: Array, *inputs: Array) -> list[Array]:
        formula, arguments = _DENSITIES[self.distribution], self._arguments(*inputs)
        logarithm = formula.logarithm(*arguments)
        grad = grad if self.is_log else grad * np.exp(logarithm)
        terms = (np.where(logarithm == -np.inf, 0, grad * slope) for slope in formula.slopes(*arguments))
        return [term if term.ndim == array.ndim else term.sum(-1) for term, array in zip(terms, inputs, strict=True)]


def _check_sample(sample: Spec, parameter: Spec, fits: bool) -> None:
    check_floating(sample, "sample")
    check_same_dtype({"sample": sample, "the parameter": parameter})
    if not fits:
        raise InvalidValueError(
            f"sample has shape {sample.shape}, expected that of the parameters, {parameter.shape}, "
            "with at most one more axis, for several samples"
        )


for _name, _formula in _DENSITIES.items():
    _doc = f"""Return the {_name.replace("_", " ")} density at `sample`, or with `is_log` its logarithm.

    `sample` has the parameters' shape, and may have one more axis.{" `beta` is a rate." * (_name == "gamma")}"""
    _inputs, _alias = ["sample", *_formula.parameters], f"random_pdf_{_name}"
    with_reference_gradient(define(_Density, f"_{_alias}", _inputs, _doc, [_alias], distribution=_name))


@with_reference_gradient
@operator("_random_pdf_dirichlet", inputs=["sample", "alpha"], aliases=["random_pdf_dirichlet"])
class DirichletDensity(Operator):
    """Return the Dirichlet density at the rows of `sample`, or with `is_log` its logarithm.

    `sample` has the shape of `alpha`, and may have one more axis before the last.
    """

    is_log: bool = False

    def infer(self, sample: Spec, alpha: Spec) -> Spec:
        _check_sample(sample, alpha, alpha.shape in (sample.shape, sample.shape[:-2] + sample.shape[-1:]))
        return Spec(sample.shape[:-1] or (1,), sample.dtype)

    def reference(self, sample: Array, alpha: Array) -> Array:
        alpha = (alpha if alpha.ndim == sample.ndim else alpha[..., None, :]).astype(np.float64)
        logarithm = (_times_log(alpha - 1, sample.astype(np.float64)) - gammaln(alpha)).sum(-1) + gammaln(alpha.sum(-1))
        return logarithm if self.is_log else np.exp(logarithm)

    def reference_gradient(self, grad: Array, sample: Array, alpha: Array) -> list[Array]:
        grad = (grad if self.is_log else grad * self.reference(sample, alpha)).reshape(*sample.shape[:-1], 1)
        is_shared = alpha.ndim < sample.ndim
        alpha = alpha[..., None, :] if is_shared else alpha
        of_alpha = grad * (np.log(sample) - digamma(alpha) + digamma(alpha.sum(-1, keepdims=True)))
        return [grad * _over(alpha - 1, sample), of_alpha.sum(-2) if is_shared else of_alpha]
