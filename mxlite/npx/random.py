"""The seed, and the samplers that MXNet adds to NumPy's. They give float32 unless told otherwise."""

from typing import Any

import numpy

from mxlite import autograd, nd, np
from mxlite._ops.random.support import Support, rounded
from mxlite._runtime.dialect import np_class
from mxlite.context import Context
from mxlite.errors import InvalidTypeError, InvalidValueError

__all__ = ["bernoulli", "normal_n", "seed", "uniform_n"]


def seed(seed: int, ctx: Any = "all") -> None:
    """Start the numbers of `np.random`, dropout and initializers anew."""
    nd.random.seed(seed, ctx)


def _dtype(dtype: Any, out: Any = None) -> numpy.dtype[Any]:
    return numpy.dtype(out.dtype if out is not None else dtype or "float32")


def _delivered(samples: Any, dtype: Any, ctx: Context | None, out: Any = None, support: Support | None = None) -> Any:
    """Round samples into their support. They keep their gradients."""
    samples, dtype = np.asarray(samples), _dtype(dtype, out)
    values = rounded(samples.asnumpy(), dtype, support)
    result = np.array(values)
    if autograd.is_recording() and dtype.kind == "f":
        result = result + (samples - samples.detach()).astype(dtype)
    result = result._as(np_class())
    if out is not None:
        return result.copyto(out)
    return result if ctx is None else result.as_in_ctx(ctx)


def _unit(draw: Any, shape: tuple[int, ...]) -> Any:
    """Draw standard samples in float64, so that only the results are rounded."""
    return np.asarray(draw(shape=shape or 1, dtype="float64")).reshape(shape)


def _shape(batch_shape: Any, *parameters: Any) -> tuple[int, ...]:
    own: tuple[int, ...] = np.broadcast_shapes(*map(np.shape, parameters))
    return own if batch_shape is None else (*np.broadcast_shapes(batch_shape), *own)


def bernoulli(
    prob: Any = None, logit: Any = None, size: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None
) -> Any:
    """Draw ones with the probability `prob`, or with the sigmoid of `logit`, and otherwise zeros."""
    if (prob is None) == (logit is None):
        raise InvalidValueError("bernoulli: expected exactly one of prob and logit")
    prob = np.asarray(prob) if logit is None else (1 + np.tanh(np.asarray(logit) / 2)) / 2
    if not np.all((prob >= 0) & (prob <= 1)):
        raise InvalidValueError("bernoulli: a probability is not between 0 and 1")
    return _delivered(np.random.binomial(1, prob, size), dtype, ctx, out)


def uniform_n(low: Any = 0.0, high: Any = 1.0, batch_shape: Any = None, dtype: Any = None, ctx: Any = None) -> Any:
    """Draw `batch_shape` uniform samples for each pair of bounds. The batch's axes come first."""
    return _uniform(low, high, _shape(batch_shape, low, high), dtype, ctx)


def _uniform(low: Any, high: Any, shape: tuple[int, ...], dtype: Any, ctx: Any, out: Any = None) -> Any:
    if (dtype := _dtype(dtype, out)).kind != "f":
        raise InvalidTypeError(f"uniform: dtype is {dtype}, expected a floating-point one; see randint")
    unit, support = _unit(nd.random.uniform, shape), Support(np.asarray(low).asnumpy(), np.asarray(high).asnumpy())
    return _delivered(low * (1 - unit) + high * unit, dtype, ctx, out, support)


def normal_n(loc: Any = 0.0, scale: Any = 1.0, batch_shape: Any = None, dtype: Any = None, ctx: Any = None) -> Any:
    """Draw `batch_shape` normal samples for each mean and deviation, which get gradients."""
    return _normal(loc, scale, _shape(batch_shape, loc, scale), dtype, ctx)


def _normal(loc: Any, scale: Any, shape: tuple[int, ...], dtype: Any, ctx: Any, out: Any = None) -> Any:
    if np.any(np.less(scale, 0)):
        raise InvalidValueError("normal: scale is negative")
    return _delivered(loc + scale * _unit(nd.random.normal, shape), dtype, ctx, out)
