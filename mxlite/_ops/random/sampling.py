"""Operators that draw random numbers.

A distribution's parameters are run-time arguments or arrays, so their values are checked on each run.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.adjoints import reshaped
from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import check_alike, check_at_least, check_floating, checked_indices
from mxlite._ops.family import define
from mxlite._ops.movement.creation import FLOAT32, new_shape
from mxlite._ops.random import counting
from mxlite._ops.random.generator import generator
from mxlite._ops.random.support import POSITIVE, Support, known_extremes, rounded
from mxlite._ops.scalars import INT64
from mxlite._runtime import Argument, DType, Operator, Shape, Spec, calls, operator
from mxlite.context import Context
from mxlite.errors import InvalidTypeError, InvalidValueError

INT32: DType = np.dtype(np.int32)
_LARGEST_RATE = 1e18  # NumPy draws Poisson counts in int64.


class _Distribution(NamedTuple):
    name: str
    summary: str
    defaults: dict[str, int]  # Of its parameters, in order.
    requirement: str
    holds: Callable[..., Array]  # Whether finite parameters meet the requirement.
    draw: Callable[..., Array]  # Takes the result's spec, then the parameters.
    support: Callable[..., Support | None] = lambda *_: None  # Where rounding could leave it.
    # For numbers as parameters, it draws in place of `draw`, as the native kernel does. It takes a key first.
    counted: Callable[..., Array] | None = None

    def checked(self, parameters: Sequence[Array]) -> list[Array]:
        """Return valid parameters in float64."""
        values = [np.asarray(parameter, np.float64) for parameter in parameters]
        if (is_wrong := ~(np.isfinite(values).all(axis=0) & self.holds(*values))).any():
            pairs = zip(self.defaults, values, strict=True)
            found = " and ".join(f"{name} is {value[is_wrong][0]}" for name, value in pairs)
            raise InvalidValueError(f"{found}, expected finite and {self.requirement}")
        return [value + 0 for value in values]  # NumPy takes -0.0 for negative.

    def samples(self, result: Spec, parameters: Sequence[Array], key: int | None = None) -> Array:
        values = self.checked(parameters)
        if self.counted is None or np.ndim(values[0]):
            drawn = self.draw(result, *values)
        else:
            with np.errstate(all="ignore"):
                drawn = self.counted(counting.new_key() if key is None else key, result, *values)
        return rounded(drawn, result.dtype, self.support(*values))


def _uniform(result: Spec, low: Array, high: Array) -> Array:
    fraction = generator().random(result.shape)
    return low * (1 - fraction) + high * fraction


def _gamma_poisson(result: Spec, mean: Array, dispersion: Array) -> Array:
    """Draw Poisson counts whose rates vary round `mean` as a gamma distribution does."""
    noise = generator().gamma(1 / np.where(dispersion > 0, dispersion, 1), dispersion, result.shape)
    rates = mean * np.where(dispersion > 0, noise, 1)
    if not (rates <= _LARGEST_RATE).all():
        raise InvalidValueError("the parameters give counts beyond 1e18")
    return generator().poisson(rates)


_DISTRIBUTIONS = [
    _Distribution(
        "uniform",
        "the uniform distribution from {} up to but not including {}",
        {"low": 0, "high": 1},
        "the first not above the second",
        lambda low, high: low <= high,
        _uniform,
        Support,
        counting.uniform,
    ),
    _Distribution(
        "normal",
        "the normal distribution of mean {} and standard deviation {}",
        {"loc": 0, "scale": 1},
        "the deviation not negative",
        lambda _, scale: scale >= 0,
        lambda result, loc, scale: generator().normal(loc, scale, result.shape),
        counted=counting.normal,
    ),
    _Distribution(
        "gamma",
        "the gamma distribution of shape {} and scale {}",
        {"alpha": 1, "beta": 1},
        "both positive",
        lambda alpha, beta: (alpha > 0) & (beta > 0),
        lambda result, alpha, beta: generator().gamma(alpha, beta, result.shape),
        lambda *_: POSITIVE,
    ),
    _Distribution(
        "exponential",
        "the exponential distribution of rate {}",
        {"lam": 1},
        "positive",
        lambda lam: lam > 0,
        lambda result, lam: generator().exponential(1 / lam, result.shape),
    ),
    _Distribution(
        "poisson",
        "the Poisson distribution of mean {}",
        {"lam": 1},
        "from 0 to 1e18",
        lambda lam: (lam >= 0) & (lam <= _LARGEST_RATE),
        lambda result, lam: generator().poisson(lam, result.shape),
    ),
    _Distribution(
        "negative_binomial",
        "the negative binomial distribution: the failures before {} successes, each of probability {}",
        {"k": 1, "p": 1},
        "the first positive, the second above 0 and at most 1",
        lambda k, p: (k > 0) & (p > 0) & (p <= 1),
        lambda result, k, p: _gamma_poisson(result, k * (1 - p) / p, 1 / k),
    ),
    _Distribution(
        "generalized_negative_binomial",
        "the negative binomial distribution of mean {} and dispersion {}",
        {"mu": 1, "alpha": 1},
        "neither negative",
        lambda mu, alpha: (mu >= 0) & (alpha >= 0),
        _gamma_poisson,
    ),
]
_BY_NAME = {distribution.name: distribution for distribution in _DISTRIBUTIONS}
COUNTED: list[type[Operator]] = []  # The operators whose samples come from counters.


@functools.lru_cache(maxsize=256)
def reach(name: str, dtype: DType, first: float, second: float) -> tuple[float, float, bool]:
    """Check the parameters of a counted distribution. Return its samples' limits, and whether one may overflow."""
    distribution = _BY_NAME[name]
    if (support := distribution.support(*map(float, distribution.checked([first, second])))) is None:
        return -math.inf, math.inf, abs(first) + counting.LONGEST_TAIL * second > float(np.finfo(dtype).max)
    with np.errstate(all="ignore"):
        least, greatest = known_extremes(support, dtype)
    return float(least), float(greatest), max(abs(first), abs(second)) > float(np.finfo(dtype).max)


class Sampler(Operator):
    is_random = True
    has_zero_gradient = True
    distribution: ClassVar[_Distribution]

    def _arguments(self) -> list[float]:
        return [getattr(self, name) for name in self.distribution.defaults]


class _OfShape(Sampler):
    shape: tuple[int, ...] | None = None
    ctx: Context | None = None
    dtype: DType | None = None

    def infer(self) -> Spec:
        return _floating(new_shape(self.shape), self.dtype)

    def reference(self) -> Array:
        return self.distribution.samples(self.infer(), self._arguments())


class _Like(Sampler):
    def infer(self, data: Spec) -> Spec:
        check_floating(data)
        return data

    def reference(self, data: Array) -> Array:
        return self.distribution.samples(data, self._arguments())


class _PerElement(Sampler):
    shape: tuple[int, ...] | None = ()
    dtype: DType | None = None

    def infer(self, *parameters: Spec) -> Spec:
        check_at_least(0, shape=self.shape or ())
        first = check_alike(dict(zip(self.inputs, parameters, strict=True)))
        return _floating(first.shape + (self.shape or ()), self.dtype)

    def reference(self, *parameters: Array) -> Array:
        spread = (..., *(None for _ in self.shape or ()))
        return self.distribution.samples(self.infer(*parameters), [parameter[spread] for parameter in parameters])


def _floating(shape: Shape, dtype: DType | None) -> Spec:
    result = Spec(shape, FLOAT32 if dtype is None else dtype)
    check_floating(result, "the result")
    return result


def _define_samplers(name: str, distribution: _Distribution) -> None:
    def doc(template: str, parameters: Sequence[str]) -> str:
        return template.format(distribution.summary.format(*(f"`{parameter}`" for parameter in parameters)))

    # Attributes are ordered from the last base to the first, so this puts the parameters ahead of `shape`.
    arguments = list(distribution.defaults)
    declared = {"__annotations__": dict.fromkeys(arguments, Argument), **distribution.defaults}
    with_arguments = type("_Arguments", (Sampler,), {"distribution": distribution, **declared})

    aliases = [f"random_{name}", *([name] if name in ("uniform", "normal") else [])]
    of_shape = define((_OfShape, with_arguments), f"_random_{name}", [], doc("Draw from {}.", arguments), aliases)
    like = doc("Draw from {}, in the shape and dtype of `data`.", arguments)
    of_data = define((_Like, with_arguments), f"_random_{name}_like", ["data"], like)
    COUNTED.extend([of_shape, of_data] if distribution.counted else [])
    inputs = ["mu", "sigma"] if name == "normal" else arguments
    per_element = doc("Draw `shape` values from {}, for each element of the parameters.", inputs)
    define(_PerElement, f"_sample_{name}", inputs, per_element, [f"sample_{name}"], distribution=distribution)


for _name, _distribution in _BY_NAME.items():
    _define_samplers(_name, _distribution)


@operator("_random_randint", aliases=["random_randint"])
class RandInt(Operator):
    """Draw integers evenly from `low` up to but not including `high`. The default dtype is int32."""

    is_random = True

    low: int
    high: int
    shape: tuple[int, ...] | None = None
    ctx: Context | None = None
    dtype: DType | None = None

    def infer(self) -> Spec:
        dtype = INT32 if self.dtype is None else self.dtype
        if dtype.kind not in "iu":
            raise InvalidTypeError(f"dtype is {dtype}, expected an integer one")
        if not np.iinfo(dtype).min <= self.low < self.high <= np.iinfo(dtype).max + 1:
            raise InvalidValueError(f"low is {self.low} and high is {self.high}, expected a rising range in {dtype}")
        return Spec(new_shape(self.shape), dtype)

    def reference(self) -> Array:
        return generator().integers(self.low, self.high, new_shape(self.shape))


@operator("_sample_multinomial", inputs=["data"], aliases=["sample_multinomial"])
class Multinomial(Operator):
    """Draw `shape` positions along the last axis of `data` for each of its rows, in proportion to their values.

    `get_prob` adds an output that holds the logarithm of the value at each drawn position.
    """

    is_random = True

    shape: tuple[int, ...] | None = ()
    get_prob: bool = False
    dtype: DType = INT32

    def output_names(self) -> list[str]:
        return ["output0", "output1"] if self.get_prob else ["output"]

    def _result_shape(self, data: Spec) -> Shape:
        return data.shape[:-1] + (self.shape or ()) or (1,)

    def infer(self, data: Spec) -> Spec | list[Spec]:
        check_floating(data)
        check_at_least(0, shape=self.shape or ())
        if self.dtype.kind == "b":
            raise InvalidTypeError("indices cannot have dtype bool; use a numeric one")
        if data.shape[-1] == 0:
            raise InvalidValueError(f"data has shape {data.shape}, so there is no position to draw")
        drawn = Spec(self._result_shape(data), self.dtype)
        return [drawn, Spec(drawn.shape, data.dtype)] if self.get_prob else drawn

    def reference(self, data: Array) -> Array:
        rows = data.reshape(-1, data.shape[-1])
        bounds = rows.cumsum(1, np.float64)
        if not ((rows >= 0).all() and (bounds[:, -1] > 0).all() and np.isfinite(bounds[:, -1]).all()):
            raise InvalidValueError("data must hold probabilities: finite, not negative, and not all 0 in a row")
        draws = generator().random((len(rows), np.prod(self.shape or (), dtype=int)))
        drawn = np.empty(draws.shape, np.int64)
        for row, limits in enumerate(bounds / bounds[:, -1:]):
            drawn[row] = limits.searchsorted(draws[row], "right")
        shape = self._result_shape(data)
        positions = checked_indices(drawn, self.dtype).reshape(shape)
        if not self.get_prob:
            return positions
        return [positions, np.log(np.take_along_axis(rows, drawn, 1)).reshape(shape)]

    def gradient_data(self, grads: Sequence[NDArray | None], data: NDArray, out: NDArray) -> NDArray | None:
        if not self.get_prob or grads[1] is None:
            return None
        shape = math.prod(data.shape[:-1]), math.prod(self.shape or ())
        starts = calls._arange(start=0, stop=data.size, step=data.shape[-1], dtype=INT64)
        drawn = reshaped(out.detach().astype(INT64), shape) + reshaped(starts, (shape[0], 1))
        shares = reshaped(grads[1], shape) / calls.take(reshaped(data, (data.size,)), drawn)
        return reshaped(calls._backward_take(shares, drawn, extent=data.size), data.shape)


@operator("_sample_unique_zipfian")
class UniqueZipfian(Operator):
    """Fill each row of `shape` with different classes below `range_max`.

    Class c is drawn in proportion to log((c + 2) / (c + 1)). A second output counts the draws that each row took.
    """

    is_random = True

    range_max: int
    shape: tuple[int, ...]

    def output_names(self) -> list[str]:
        return ["output0", "output1"]

    def infer(self) -> list[Spec]:
        check_at_least(1, shape=self.shape)
        if len(self.shape) != 2 or self.shape[1] > self.range_max:
            raise InvalidValueError(f"shape is {self.shape}, expected rows of at most range_max, {self.range_max}")
        return [Spec(self.shape, INT64), Spec(self.shape[:1], INT64)]

    def reference(self) -> Array:
        rows, count = self.shape
        return [np.array(part) for part in zip(*(self._row(count) for _ in range(rows)), strict=True)]

    def _row(self, count: int) -> tuple[Array, Array]:
        drawn = firsts = np.empty(0, np.int64)
        while len(firsts) < count:
            more = (self.range_max + 1.0) ** generator().random(len(drawn) + count)
            drawn = np.concatenate([drawn, np.minimum(more.astype(np.int64), self.range_max) - 1])
            firsts = np.sort(np.unique(drawn, return_index=True)[1])[:count]
        return drawn[firsts], firsts[-1] + 1


@operator("_shuffle", inputs=["data"], aliases=["shuffle"])
class Shuffle(Operator):
    """Copy `data` with the slices along its first axis in a random order."""

    is_random = True

    def infer(self, data: Spec) -> Spec:
        return data

    def reference(self, data: Array) -> Array:
        return data[generator().permutation(len(data))]
