"""NumPy's `histogram`, on NumPy's arrays, with a loop of our own for evenly spaced bins."""

from typing import Any

import numpy

from mxlite import _core


def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    is_plain = type(a) is numpy.ndarray and a.dtype.char in "fd" and type(bins) is int and not density
    if is_plain and (weights is None or (type(weights) is numpy.ndarray and weights.shape == a.shape)):
        edges = numpy.histogram_bin_edges(a, bins, range)
        totals = _core.np.totals_in_bins(a.ravel(), edges.astype(float), None if weights is None else weights.ravel())
        if totals is not None:
            return totals, edges
    return numpy.histogram(a, bins, range, density, weights)
