"""Random sparse arrays, and the properties that every native kernel for them has."""

from typing import NamedTuple

import numpy as np

import mxlite as mx
from mxlite import nd
from mxlite._runtime.sparse import Parts, from_parts, parts_of
from tests.backends.machine import BEST_ISA, ISAS, machine

DTYPES = ["float32", "float64"]
TOLERANCES = {"float32": 2e-5, "float64": 1e-13}  # Of the largest finite result.
MACHINES = [(BEST_ISA, 2), *((isa, threads) for isa in ISAS for threads in (1, 8))]


class Sample(NamedTuple):
    """How to fill arrays."""

    density: float
    dtype: str
    is_finite: bool = True

    def __str__(self):
        return f"{self.density}-{self.dtype}{'' if self.is_finite else '-nan'}"

    def values(self, rng, shape):
        values = rng.standard_normal(shape).astype(self.dtype)
        values[rng.random(shape) < 0.05] = 0
        if not self.is_finite and values.size:
            values.flat[rng.integers(values.size, size=3)] = np.nan, np.inf, -np.inf
        return values

    def array(self, rng, stype, shape):
        """A sparse one stores some zeros too. Unless it is full, it has empty rows, and csr has skewed columns."""
        if stype == "default":
            return nd.array(self.values(rng, shape), dtype=self.dtype)
        if stype == "row_sparse":
            rows = np.flatnonzero(rng.random(shape[0]) < self.density)
            return from_parts(Parts(shape, self.values(rng, (len(rows), *shape[1:])), rows))
        chances = np.outer(rng.random(shape[0]) < 0.8, 2 * self.density * rng.random(shape[1]) ** 2)
        keys = np.flatnonzero((rng.random(shape) < chances) | (self.density == 1))
        return from_parts(Parts.at("csr", shape, keys, self.values(rng, keys.shape)))


SAMPLES = [
    Sample(0, "float32"),
    Sample(0.03, "float64"),
    Sample(0.4, "float32"),
    Sample(1, "float64"),
    Sample(0.4, "float32", is_finite=False),
]


def check_kernel(kernel, compute, arrays, like_dense=True, machines=MACHINES):
    """Check `compute(*arrays)`, which returns one array or several, and changes none of `arrays`.

    It runs the native `kernel` and no reference. It stores what the sparse reference stores, has the values of a dense
    computation, and has the same bits for every number of threads.
    """
    before = list(map(bits, arrays))
    with mx.backend("numpy"), np.errstate(all="ignore"):
        references = _listed(compute(*arrays))
        dense = _listed(compute(*(array.tostype("default") for array in arrays))) if like_dense else []
    for reference, expected in zip(references, dense, strict=like_dense):
        assert_close(reference.asnumpy(), expected.asnumpy())
    first = {}
    for isa, threads in machines:
        with machine(isa, threads), mx.backend("loops"), mx.profile() as profile:
            results = _listed(compute(*arrays))
        assert kernel in {event.kernel for event in profile.events}
        assert {event.backend for event in profile.events} <= {"loops", "any"}
        for result, reference in zip(results, references, strict=True):
            assert_stores_the_same(result, reference)
        assert first.setdefault(isa, list(map(bits, results))) == list(map(bits, results)), (isa, threads)
    assert list(map(bits, arrays)) == before


def check_quickly(kernel, compute, arrays, like_dense=True):
    """For arrays too small to be shared among threads, and loops that other tests run on each instruction set."""
    check_kernel(kernel, compute, arrays, like_dense, [(BEST_ISA, 1)])


def assert_stores_the_same(actual, expected):
    assert (actual.stype, actual.shape, actual.dtype) == (expected.stype, expected.shape, expected.dtype)
    (values, *places), (expected_values, *expected_places) = _components(actual), _components(expected)
    for ours, theirs in zip(places, expected_places, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert_close(values, expected_values)


def assert_close(actual, expected):
    tolerance = TOLERANCES[expected.dtype.name]
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, strict=True)


def bits(array):
    """The components' bytes. The sign of a NaN means nothing, so it is dropped."""
    values, *places = _components(array)
    return [component.tobytes() for component in (np.where(np.isnan(values), np.nan, values), *places)]


def _components(array):
    if array.stype == "default":
        return [array.asnumpy()]
    parts = parts_of(array)
    return [component for component in (parts.data, parts.indices, parts.indptr) if component is not None]


def _listed(results):
    return [results] if isinstance(results, nd.NDArray) else list(results)
