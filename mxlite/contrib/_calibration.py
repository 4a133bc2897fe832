"""Finding the range of values that each quantized tensor's codes should cover."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray as Array

from mxlite.errors import InvalidValueError
from mxlite.nd import NDArray

Range = tuple[float, float]

_BINS = 4096
_STEPS = 255
# Divergence alone would cut deep into a tensor that has a few very common values, as flat backgrounds give.
_MOST_CLIPPED = 1e-3


class Collector:
    """Notes the extremes of some tensors. `readers` names, for each of those, a layer that reads it."""

    def __init__(self, readers: Mapping[str, str]) -> None:
        self.include_layer = dict(readers)
        self.min_max_dict: dict[str, Range] = {}

    def collect(self, name: str, array: NDArray) -> None:
        """Take one batch of a tensor. This suits an executor's `set_monitor_callback`, with `monitor_all`."""
        if name in self.include_layer and array.size:
            values = array.asnumpy()
            low, high = float(values.min()), float(values.max())
            if not math.isfinite(high - low):
                raise InvalidValueError(
                    f"cannot calibrate {self.include_layer[name]}: its input {name!r} holds NaN or infinity"
                )
            least, most = self.min_max_dict.get(name, (low, high))
            self.min_max_dict[name] = min(least, low), max(most, high)
            self._count(name, values, max(-low, high))

    def _count(self, name: str, values: Array[np.float32], peak: float) -> None:
        pass

    def ranges(self) -> dict[str, Range]:
        return self.min_max_dict


class EntropyCollector(Collector):
    """Also counts magnitudes, and gives up the rarest large ones where finer steps keep more information."""

    def __init__(self, readers: Mapping[str, str]) -> None:
        super().__init__(readers)
        self._histograms: dict[str, tuple[Array[np.int64], float]] = {}

    def _count(self, name: str, values: Array[np.float32], peak: float) -> None:
        if not peak:
            return
        counts, limit = self._histograms.get(name, (np.zeros(_BINS, np.int64), peak))
        while limit < peak:
            counts, limit = np.pad(counts[::2] + counts[1::2], (0, _BINS // 2)), 2 * limit
        shares = np.abs(values[values != 0]) / np.float64(limit)  # Zero has a code of its own in any range.
        bins = np.minimum((shares * _BINS).astype(np.intp), _BINS - 1)
        self._histograms[name] = counts + np.bincount(bins, minlength=_BINS), limit

    def ranges(self) -> dict[str, Range]:
        narrowed = {name: _narrowed(*self.min_max_dict[name], *seen) for name, seen in self._histograms.items()}
        return self.min_max_dict | narrowed


def _narrowed(low: float, high: float, counts: Array[np.int64], limit: float) -> Range:
    def cut_at(end: int) -> Range:
        return max(min(low, 0), -end * limit / _BINS), min(max(high, 0), end * limit / _BINS)

    def loss(end: int) -> float:
        least, most = cut_at(end)
        return _divergence(counts, end, (most - least) / _STEPS / (limit / _BINS))

    totals = np.cumsum(counts)
    first, last = np.searchsorted(totals, [totals[-1] * (1 - _MOST_CLIPPED), totals[-1]]) + 1
    return cut_at(min(range(last, first - 1, -16), key=loss))


def _divergence(counts: Array[np.int64], end: int, bins_per_step: float) -> float:
    """Return the Kullback-Leibler divergence between the values clipped at bin `end`, and what codes keep of them."""
    clipped = counts[:end].astype(np.float64)
    clipped[-1] += counts[end:].sum()
    used = np.flatnonzero(clipped)
    codes = (used / bins_per_step).astype(np.intp)
    spread = np.maximum(np.bincount(codes, counts[used])[codes] / np.bincount(codes)[codes], 1e-4)
    wanted, kept = clipped[used] / clipped.sum(), spread / spread.sum()
    return float(wanted @ np.log(wanted / kept))
