"""`np.random` on symbols."""

from typing import Any

from mxlite.symbol._np_symbol import node, sampler
from mxlite.symbol._symbol import Symbol

__all__ = ["choice", "exponential", "gamma", "gumbel", "logistic", "lognormal", "normal", "pareto", "power", "rand"]
__all__ += ["randint", "rayleigh", "uniform", "weibull"]

exponential = sampler("_npi_exponential", scale=1.0, size=None)
gamma = sampler("_npi_gamma", shape=None, scale=1.0, size=None, dtype=None)
gumbel = sampler("_npi_gumbel", loc=0.0, scale=1.0, size=None)
logistic = sampler("_npi_logistic", loc=0.0, scale=1.0, size=None)
normal = sampler("_npi_normal", loc=0.0, scale=1.0, size=None, dtype=None)
pareto = sampler("_npi_pareto", a=None, size=None)
power = sampler("_npi_powerd", a=None, size=None)
rayleigh = sampler("_npi_rayleigh", scale=1.0, size=None)
uniform = sampler("_npi_uniform", low=0.0, high=1.0, size=None, dtype=None)
weibull = sampler("_npi_weibull", a=None, size=None)


def choice(a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
    """Draw from a symbol, or from the integers below `a`, in proportion to the weights `p`."""
    inputs, count = ([a], "None") if isinstance(a, Symbol) else ([], a)
    weights = [] if p is None else [p]
    size = "None" if size is None else size
    places = node("_npi_choice", *inputs, *weights, a=count, size=size, replace=replace, weighted=bool(weights))
    return node("_npi_take", a, places) if inputs else places


def lognormal(mean: Any = 0.0, sigma: Any = 1.0, size: Any = None, dtype: Any = None) -> Any:
    """Draw samples whose logarithms are normal."""
    return node("_npi_exp", normal(mean, sigma, size, dtype))


def rand(*size: int) -> Any:
    """Draw samples from 0 up to 1."""
    return uniform(size=size or None)


def randint(low: int, high: int | None = None, size: Any = None, dtype: Any = None) -> Any:
    """Draw integers from `low` up to but not including `high`, or from 0 up to `low`."""
    low, high = (0, low) if high is None else (low, high)
    return node("_npi_random_randint", low=low, high=high, shape=() if size is None else size, dtype=dtype or "int64")
