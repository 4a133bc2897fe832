"""`mxnet.np.random`: float32 samples, with MXNet's `dtype`, `ctx` and `out` arguments."""

import inspect
from collections.abc import Callable
from typing import Any

from mxlite import nd, np
from mxlite._ops.random.support import POSITIVE, Support
from mxlite.alias._array import handing_out
from mxlite.errors import InvalidValueError
from mxlite.npx import random as _ours
from mxlite.npx.random import _unit, seed

__all__ = ["choice", "exponential", "gumbel", "logistic", "lognormal", "multinomial", "multivariate_normal", "normal"]
__all__ += ["pareto", "power", "rand", "randn", "rayleigh", "seed", "shuffle", "uniform", "weibull"]

# Those that rounding could leave.
_SUPPORTS = dict.fromkeys(["chisquare", "gamma"], POSITIVE) | dict.fromkeys(["beta", "power"], Support(0, 1, True))

_delivered, _normal, _uniform = (handing_out(f, __name__) for f in (_ours._delivered, _ours._normal, _ours._uniform))
shuffle = vars(np.random)["shuffle"]


def _shape(size: Any, *parameters: Any) -> tuple[int, ...]:
    shape: tuple[int, ...] = np.broadcast_shapes(*map(np.shape, parameters), () if size is None else size)
    if size is not None and shape != np.broadcast_shapes(size):
        raise InvalidValueError(f"size is {size}, to which the distribution's parameters do not broadcast")
    return shape


def normal(
    loc: Any = 0.0, scale: Any = 1.0, size: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None
) -> Any:
    """Draw normal samples, through which gradients reach `loc` and `scale`."""
    return _normal(loc, scale, _shape(size, loc, scale), dtype, ctx, out)


def uniform(
    low: Any = 0.0, high: Any = 1.0, size: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None
) -> Any:
    """Draw samples from `low` up to but not including `high`."""
    return _uniform(low, high, _shape(size, low, high), dtype, ctx, out)


def rand(*size: int, **options: Any) -> Any:
    """Draw samples from 0 up to 1."""
    return uniform(size=size, **options)


def randn(*size: int, **options: Any) -> Any:
    """Draw standard normal samples."""
    return normal(size=size, **options)


def _from_uniform(name: str, transform: Callable[..., Any], **defaults: float | None) -> Callable[..., Any]:
    """Make a sampler by inverting the distribution, so that gradients reach its parameters. The last is positive."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    arguments: dict[str, Any] = defaults | dict.fromkeys(("size", "ctx", "out"))
    signature = inspect.Signature([inspect.Parameter(key, kind, default=value) for key, value in arguments.items()])

    def sample(*args: Any, **options: Any) -> Any:
        *parameters, size, ctx, out = (arguments | signature.bind(*args, **options).arguments).values()
        if parameters[-1] is None or not np.all(np.greater(parameters[-1], 0)):
            raise InvalidValueError(f"{name}: {list(defaults)[-1]} is {parameters[-1]}, expected positive numbers")
        unit = np.maximum(_unit(nd.random.uniform, _shape(size, *parameters)), 2.0**-53)
        return _delivered(transform(unit, *parameters), None, ctx, out, _SUPPORTS.get(name))

    sample.__name__, sample.__doc__ = name, f"Draw samples of the {name} distribution."
    vars(sample)["__signature__"] = signature
    return sample


exponential = _from_uniform("exponential", lambda u, scale: -np.log(u) * scale, scale=1.0)
gumbel = _from_uniform("gumbel", lambda u, loc, scale: loc - scale * np.log(-np.log(u)), loc=0.0, scale=1.0)
logistic = _from_uniform("logistic", lambda u, loc, scale: loc + scale * np.log(u / (1 - u)), loc=0.0, scale=1.0)
pareto = _from_uniform("pareto", lambda u, a: np.expm1(-np.log(u) / a), a=None)
power = _from_uniform("power", lambda u, a: np.exp(np.log(u) / a), a=None)
rayleigh = _from_uniform("rayleigh", lambda u, scale: scale * np.sqrt(-2 * np.log(u)), scale=1.0)
weibull = _from_uniform("weibull", lambda u, a: np.exp(np.log(-np.log(u)) / a), a=None)


def lognormal(
    mean: Any = 0.0, sigma: Any = 1.0, size: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None
) -> Any:
    """Draw samples whose logarithms are normal."""
    return _delivered(np.exp(normal(mean, sigma, size, "float64")), dtype, ctx, out, POSITIVE)


def multivariate_normal(mean: Any, cov: Any, size: Any = None, check_valid: Any = None, tol: Any = None) -> Any:
    """Draw `size` vectors for each mean and covariance, which may come in batches."""
    factor = vars(np.linalg)["cholesky"](np.asarray(cov, np.float64))
    shape = np.broadcast_shapes(np.shape(mean), factor.shape[:-1])
    unit = _unit(nd.random.normal, (*np.broadcast_shapes(() if size is None else size), *shape))
    return _delivered(mean + (factor @ unit[..., None])[..., 0], getattr(mean, "dtype", None), None)


def _sampler(name: str) -> Callable[..., Any]:
    draw = getattr(np.random, name)

    def sample(*args: Any, dtype: Any = None, ctx: Any = None, out: Any = None, **options: Any) -> Any:
        values = np.asarray(draw(*args, **options))
        own_dtype = values.dtype if values.dtype.kind != "f" else None
        return _delivered(values, dtype or own_dtype, ctx, out, _SUPPORTS.get(name))

    sample.__name__, sample.__doc__ = name, draw.__doc__
    return sample


def multinomial(n: int, pvals: Any, size: Any = None) -> Any:
    """Count the outcomes of `n` trials."""
    return _sampler("multinomial")(n, _probabilities(pvals), size)


def choice(a: Any, size: Any = None, replace: bool = True, p: Any = None, ctx: Any = None, out: Any = None) -> Any:
    """Draw from an array, or from the integers below `a`, in proportion to the weights `p`."""
    shares = None if p is None else np.asarray(p, np.float64) / np.sum(p, dtype=np.float64)
    if np.ndim(a) == 0:
        return _sampler("choice")(int(a), size, replace, shares, ctx=ctx, out=out)
    return np.take(a, _sampler("choice")(len(a), size, replace, shares, ctx=ctx), axis=0, out=out)


def _probabilities(given: Any) -> Any:
    """Take out the error of rounding to float32, for which NumPy would refuse them."""
    values = np.asarray(given, np.float64)
    return values / total if abs((total := values.sum()) - 1) < 1e-4 else values


_OTHERS = "beta chisquare gamma randint"
globals().update({name: _sampler(name) for name in _OTHERS.split()})
__all__ += _OTHERS.split()
