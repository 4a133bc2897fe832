"""Random arrays.

A distribution's parameters are numbers, or else arrays of one shape; then `shape` values are drawn for each of
their elements. `shape` and `dtype` default to those of `out`, or to one float32 value.
"""

import operator
from typing import Any, TypeAlias, TypeGuard

from numpy.typing import DTypeLike

from mxlite._core import NDArray
from mxlite._ops.random.generator import reseed
from mxlite._runtime.attributes import parse
from mxlite.context import Context
from mxlite.errors import InvalidTypeError, InvalidValueError
from mxlite.nd._creation import ShapeLike, dtype_for, placed
from mxlite.nd._operators import entry_point

__all__ = [
    "exponential",
    "exponential_like",
    "gamma",
    "gamma_like",
    "generalized_negative_binomial",
    "generalized_negative_binomial_like",
    "multinomial",
    "negative_binomial",
    "negative_binomial_like",
    "normal",
    "normal_like",
    "poisson",
    "poisson_like",
    "randint",
    "randn",
    "seed",
    "shuffle",
    "uniform",
    "uniform_like",
]

_Parameter: TypeAlias = float | NDArray

exponential_like = entry_point("_random_exponential_like")
gamma_like = entry_point("_random_gamma_like")
generalized_negative_binomial_like = entry_point("_random_generalized_negative_binomial_like")
negative_binomial_like = entry_point("_random_negative_binomial_like")
normal_like = entry_point("_random_normal_like")
poisson_like = entry_point("_random_poisson_like")
uniform_like = entry_point("_random_uniform_like")
shuffle = entry_point("_shuffle")


def seed(seed_state: int, ctx: Context | str = "all") -> None:
    """Restart the random numbers of every thread, so that the same calls give the same values again.

    They are not MXNet's values for that seed. Each process forked afterwards gets a repeatable stream of its own.
    """
    if ctx != "all":
        parse("ctx", ctx, Context)
    try:
        reseed(operator.index(seed_state) % 2**128)
    except TypeError:
        raise InvalidTypeError(f"seed: seed_state is {seed_state!r:.100}, expected an integer") from None


def _shape_for(shape: ShapeLike | None, out: NDArray | None, leading_axes: int = 0) -> ShapeLike | None:
    return out.shape[leading_axes:] if shape is None and isinstance(out, NDArray) else shape


def _is_array(parameter: _Parameter) -> TypeGuard[NDArray]:
    return issubclass(type(parameter), NDArray)  # An np scalar passes `isinstance`, but is a number.


def _draw(
    distribution: str,
    parameters: list[_Parameter],
    shape: ShapeLike | None,
    dtype: DTypeLike | None,
    ctx: Context | None,
    out: NDArray | None,
) -> NDArray:
    arrays, dtype = [parameter for parameter in parameters if _is_array(parameter)], dtype_for(dtype, out)
    if not arrays:
        draw = entry_point(f"_random_{distribution}")
        return placed(draw(*parameters, _shape_for(shape, out), ctx, dtype, out=out), ctx)
    if len(arrays) < len(parameters):
        raise InvalidTypeError(f"{distribution}: the parameters mix an NDArray with a number, expected one kind")
    parse("ctx", ctx, Context | None)
    return entry_point(f"_sample_{distribution}")(*arrays, _shape_for(shape, out, arrays[0].ndim), dtype, out=out)


def uniform(
    low: _Parameter = 0,
    high: _Parameter = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Draw evenly from `low` up to but not including `high`."""
    return _draw("uniform", [low, high], shape, dtype, ctx, out)


def normal(
    loc: _Parameter = 0,
    scale: _Parameter = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Draw from the normal distribution of mean `loc` and standard deviation `scale`."""
    return _draw("normal", [loc, scale], shape, dtype, ctx, out)


def randn(*shape: int, loc: _Parameter = 0, scale: _Parameter = 1, **options: Any) -> NDArray:
    """Call `normal` with a shape that is given extent by extent."""
    return normal(loc, scale, shape or None, **options)


def gamma(
    alpha: _Parameter = 1,
    beta: _Parameter = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Draw from the gamma distribution of shape `alpha` and scale `beta`."""
    return _draw("gamma", [alpha, beta], shape, dtype, ctx, out)


def exponential(
    scale: _Parameter = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Draw from the exponential distribution of mean `scale`."""
    if _is_array(scale):
        return _draw("exponential", [scale.astype("float64").reciprocal()], shape, dtype, ctx, out)
    if not (mean := parse("scale", scale, float)) > 0:
        raise InvalidValueError(f"exponential: scale is {scale}, expected a positive number")
    return _draw("exponential", [1 / mean], shape, dtype, ctx, out)


def poisson(
    lam: _Parameter = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Draw from the Poisson distribution of mean `lam`."""
    return _draw("poisson", [lam], shape, dtype, ctx, out)


def negative_binomial(
    k: _Parameter = 1,
    p: _Parameter = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Draw the number of failures before `k` successes, each of probability `p`."""
    return _draw("negative_binomial", [k, p], shape, dtype, ctx, out)


def generalized_negative_binomial(
    mu: _Parameter = 1,
    alpha: _Parameter = 1,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Draw from the negative binomial distribution of mean `mu` and variance `mu + alpha * mu ** 2`."""
    return _draw("generalized_negative_binomial", [mu, alpha], shape, dtype, ctx, out)


def randint(
    low: int,
    high: int,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    ctx: Context | None = None,
    out: NDArray | None = None,
    name: str | None = None,
) -> NDArray:
    """Draw integers evenly from `low` up to but not including `high`. The default dtype is int32."""
    draw = entry_point("_random_randint")
    return placed(draw(low, high, _shape_for(shape, out), ctx, dtype_for(dtype, out, "int32"), out=out), ctx)


def multinomial(
    data: NDArray,
    shape: ShapeLike | None = None,
    get_prob: bool = False,
    out: NDArray | list[NDArray] | None = None,
    dtype: DTypeLike = "int32",
    name: str | None = None,
) -> Any:
    """Draw `shape` positions along the last axis of `data` for each of its rows, in proportion to their values.

    With `get_prob`, return the positions and the logarithms of their values.
    """
    return entry_point("_sample_multinomial")(data, shape, get_prob, dtype, out=out)
