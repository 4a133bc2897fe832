"""Rounding samples to their dtype without leaving their distribution's support."""

import functools
from typing import Any, NamedTuple

import numpy as np

from mxlite._ops.arithmetic import Array
from mxlite._runtime import DType
from mxlite.errors import InvalidValueError


class Support(NamedTuple):
    """The values from `start` to `stop`, in either direction. `stop` is left out, and so is `start` if `is_open`."""

    start: Any
    stop: Any
    is_open: bool = False


POSITIVE = Support(0, np.inf, is_open=True)


def rounded(samples: Array, dtype: DType, support: Support | None = None) -> Array:
    """Return each sample as the nearest value of `dtype` in `support`. Refuse those that `dtype` cannot hold."""
    with np.errstate(all="ignore"):
        values = np.asarray(samples).astype(dtype)
        fits = np.isfinite(values) if dtype.kind == "f" else values == samples
        if not fits.all():
            found = np.asarray(samples)[~fits][0]
            raise InvalidValueError(f"a sample is {found}, which {dtype} cannot hold; give a wider dtype")
        if support is None:
            return values
        if np.ndim(support.start) or np.ndim(support.stop):
            return values.clip(*_extremes(support, dtype))
        numbers = Support(float(support.start), float(support.stop), support.is_open)
        return np.asarray(values.clip(*known_extremes(numbers, dtype)))


def _extremes(support: Support, dtype: DType) -> tuple[Array, Array]:
    """Return the least and the greatest value of `dtype` in `support`. Equal bounds stand for that one value."""
    start, stop = np.asarray(support.start, np.float64), np.asarray(support.stop, np.float64)
    direction = np.where(start <= stop, 1, -1)
    onward = (direction * np.inf).astype(dtype)
    first = start.astype(dtype)
    first = np.where(((first - start) * direction < 0) | support.is_open, np.nextafter(first, onward), first)
    # The rounded `stop` is left out too, as a comparison in `dtype` could not tell it from `stop`.
    last = np.nextafter(stop.astype(dtype), -onward)
    if (is_empty := ((stop - first) * direction <= 0) & (start != stop)).any():
        start, stop = (np.broadcast_to(bound, is_empty.shape)[is_empty][0] for bound in (start, stop))
        raise InvalidValueError(f"{dtype} has no value from {start} up to {stop}; give a wider dtype")
    last = np.where((last - first) * direction < 0, first, last)
    first, last = (np.where(start == stop, start.astype(dtype), bound) for bound in (first, last))
    return np.minimum(first, last), np.maximum(first, last)


known_extremes = functools.lru_cache(maxsize=64)(_extremes)
