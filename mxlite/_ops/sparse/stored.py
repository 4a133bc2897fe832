"""What the sparse forms of operators share: working on the stored values alone."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.arithmetic import Array
from mxlite._runtime import Operator, Shape, Spec, function
from mxlite._runtime.sparse import Parts


class OfStored(Operator):
    """A function of each element. Where it takes zero to zero, it keeps its input's storage type and indices."""

    saves_dense = True

    def keeps_zero(self, data: Spec) -> bool:
        return True

    def infer_stype(self, data: Spec) -> str | None:
        return data.stype if data.stype != "default" and self.keeps_zero(data) else None

    def sparse_reference(self, data: Parts) -> Parts:
        data = stored_as_needed(data, self.reference(np.zeros(1, data.data.dtype)))
        return data.with_data(self.reference(data.data))


class OfStoredByArguments(OfStored):
    """One whose arguments decide whether it keeps zero.

    A route serves all arguments alike. So each sparse call goes on to a variant, for which the answer is fixed.
    """

    expands_sparse = True

    @np.errstate(all="ignore")
    def keeps_zero(self, data: Spec) -> bool:
        return not np.asarray(self.reference(np.zeros(1, data.dtype))).astype(data.dtype).any()

    @classmethod
    @functools.cache
    def _variant(cls, keeps_zero: bool) -> Any:
        members = {"__doc__": cls.__doc__, "expands_sparse": False, "keeps_zero": lambda *_: keeps_zero}
        return function(type(cls.__name__, (cls,), members))

    def expand(self, data: NDArray) -> Any:
        return self._variant(self.keeps_zero(data._spec))(data, **vars(self))


def dense(array: Parts | Array) -> Array:
    return array.dense() if isinstance(array, Parts) else array


def stored_as_needed(array: Parts, of_zero: Array) -> Parts:
    """Return `array`, but storing every element if what a function makes `of_zero` is not all zero, as in 0 / 0."""
    if not np.any(of_zero):
        return array
    values = array.dense()
    values = values.ravel() if array.stype == "csr" else values
    return Parts.at(array.stype, array.shape, np.arange(len(values)), values)


def common_stype(arrays: Sequence[Spec]) -> str:
    """Return the storage type that all have, or 'default' if they differ."""
    return arrays[0].stype if len({array.stype for array in arrays}) == 1 else "default"


def aligned(arrays: Sequence[Parts]) -> list[Parts]:
    """Return the same arrays, each of which now stores all that any of them does."""
    own_keys = [array.keys for array in arrays]
    keys, results = np.unique(np.concatenate(own_keys)), []
    for array, own in zip(arrays, own_keys, strict=True):
        data = np.zeros((len(keys), *array.data.shape[1:]), array.data.dtype)
        data[np.searchsorted(keys, own)] = array.data
        results.append(Parts.at(array.stype, array.shape, keys, data))
    return results


def summed(array: Parts, axes: Shape) -> Array:
    """Return the dense sum over `axes`, in at least float64 or int64, with those axes kept."""
    wide = np.promote_types(array.data.dtype, np.float64) if array.data.dtype.kind == "f" else np.int64
    result = np.zeros([1 if axis in axes else extent for axis, extent in enumerate(array.shape)], wide)
    places = tuple(np.zeros_like(along) if axis in axes else along for axis, along in enumerate(array.places))
    inner = tuple(axis for axis in axes if axis >= len(places))
    np.add.at(result, places, array.data.sum(inner, wide, keepdims=True))
    return result


def chosen_rows(matrix: Parts, rows: Array) -> Parts:
    """Return the csr matrix of these rows, which may repeat and come in any order."""
    assert matrix.indptr is not None
    starts = matrix.indptr[rows]
    lengths = matrix.indptr[rows + 1] - starts
    indptr = np.concatenate([[0], lengths.cumsum()])
    entries = np.repeat(starts - indptr[:-1], lengths) + np.arange(indptr[-1])
    return Parts((len(rows), matrix.shape[1]), matrix.data[entries], matrix.indices[entries], indptr)
