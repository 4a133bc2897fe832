"""The references of products with a csr matrix. Only stored elements take part, so `0 * inf` makes no NaN."""

import math

import numpy as np

from mxlite._ops.arithmetic import Array
from mxlite._ops.headroom import precise
from mxlite._runtime import Shape
from mxlite._runtime.sparse import Parts

_TERMS_AT_ONCE = 1 << 22  # Bounds the memory of the products that wait to be summed.


def find_rows(table: Parts, rows: Array) -> tuple[Array, Array]:
    """Return which of `rows` a row_sparse array stores, and where those are in its data."""
    places = np.asarray(np.searchsorted(table.indices, rows))
    is_stored: Array = places < len(table.indices)
    is_stored[is_stored] = table.indices[places[is_stored]] == rows[is_stored]
    return is_stored, places[is_stored]


def csr_times(matrix: Parts, is_transposed: bool, other: Parts | Array, shape: Shape) -> Parts:
    """Return the product, of `shape`, with a dense or row_sparse array. It stores each row that has a term."""
    targets, sources = (matrix.indices, matrix.rows) if is_transposed else (matrix.rows, matrix.indices)
    factors = precise(matrix.data) if matrix.data.dtype.kind == "f" else matrix.data
    width = math.prod(shape[1:])
    if isinstance(other, Parts):
        is_stored, sources = find_rows(other, sources)
        targets, factors, other = targets[is_stored], factors[is_stored], other.data
    rows, slots = np.unique(targets, return_inverse=True)
    sums, step = np.zeros((len(rows), width), factors.dtype), _TERMS_AT_ONCE // max(width, 1) + 1
    other = other.reshape(len(other), width)
    for begin in range(0, len(slots), step):
        some = slice(begin, begin + step)
        np.add.at(sums, slots[some], factors[some, None] * other[sources[some]])
    return Parts(shape, sums.reshape(len(rows), *shape[1:]), rows)


def transposed_as_csr(matrix: Parts) -> Parts:
    """Return the transpose of a row_sparse matrix, each of whose rows then stores the same columns."""
    columns, rows = matrix.shape
    indptr = np.arange(rows + 1) * len(matrix.indices)
    return Parts((rows, columns), matrix.data.T.ravel(), np.tile(matrix.indices, rows), indptr)
