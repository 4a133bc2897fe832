"""NumPy's random numbers, as np arrays. The same seed gives the same numbers as there."""

import functools
import typing as _typing
from typing import Any

import numpy

from mxlite._ops.random import generator
from mxlite.np._delegation import delegate

_NAMES = """
    beta binomial bytes chisquare choice dirichlet exponential f gamma geometric gumbel hypergeometric laplace logistic
    lognormal logseries multinomial multivariate_normal negative_binomial noncentral_chisquare noncentral_f normal
    pareto permutation poisson power rand randint randn random random_sample rayleigh shuffle standard_cauchy
    standard_exponential standard_gamma standard_normal standard_t triangular uniform vonmises wald weibull zipf
"""


def seed(seed: Any = None) -> None:
    """Start this module's numbers anew, those of `nd.random`, and NumPy's own, with which other libraries shuffle."""
    numpy.random.seed(seed)
    generator.reseed(seed).legacy = numpy.random.RandomState(seed)


def _uniform(source: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    """NumPy's sum can round up to `high`, which is excluded."""
    samples = source.uniform(low, high, size)
    low, high = numpy.asarray(low, float), numpy.asarray(high, float)
    if not (is_excluded := samples == high).any():
        return samples
    kept = numpy.where(is_excluded, numpy.nextafter(high, low), samples)
    return kept if isinstance(samples, numpy.ndarray) else float(kept)


def _sampler(source: Any, name: str) -> Any:
    return functools.partial(_uniform, source) if name == "uniform" else getattr(source, name)


def _draw(name: str, *args: Any, **options: Any) -> Any:
    return _sampler(generator.stream().legacy, name)(*args, **options)


@functools.cache
def _method(name: str) -> Any:
    """Return a method of NumPy's generators, which takes its generator by keyword, so that an array may come first."""

    def call(*args: Any, _source: Any, **options: Any) -> Any:
        return _sampler(_source, name)(*args, **options)

    return delegate(f"random.{name}", call, computes=False, writes_first=name == "shuffle")


class _Wrapper:
    def __init__(self, source: Any) -> None:
        self._source = source

    # pandas and scikit-learn take a `random_state` only if `isinstance` finds it to be NumPy's.
    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._source)

    def __reduce__(self) -> tuple[Any, ...]:
        return _wrap, (type(self), self._source)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        member = getattr(self._source, name)
        return functools.partial(_method(name), _source=self._source) if callable(member) else member


def _wrap(kind: type[_Wrapper], source: Any) -> _Wrapper:
    wrapper = object.__new__(kind)
    wrapper._source = source
    return wrapper


class Generator(_Wrapper):
    """NumPy's `Generator`, with np arrays for its results."""

    def __init__(self, bit_generator: Any) -> None:
        super().__init__(numpy.random.Generator(bit_generator))

    def spawn(self, n_children: int) -> "list[Generator]":
        """Return independent generators."""
        return list(map(default_rng, self._source.spawn(n_children)))


class RandomState(_Wrapper):
    """NumPy's `RandomState`, with np arrays for its results."""

    def __init__(self, seed: Any = None) -> None:
        super().__init__(numpy.random.RandomState(seed))


def default_rng(seed: Any = None) -> Generator:
    """Return a generator of its own, as NumPy's `default_rng` does."""
    return seed if isinstance(seed, Generator) else Generator(numpy.random.default_rng(seed).bit_generator)


for _name in _NAMES.split():
    globals()[_name] = delegate(f"random.{_name}", functools.partial(_draw, _name), False, _name == "shuffle")

__all__ = ["Generator", "RandomState", "default_rng", "seed"]
__all__ += _NAMES.split()

if _typing.TYPE_CHECKING:
    from mxlite._stubs.np_random import *  # noqa: F403
