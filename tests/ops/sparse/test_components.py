"""Components from outside are made canonical or refused, and nothing is made dense that would not fit."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from mxlite.nd.sparse import csr_matrix, row_sparse_array


@pytest.mark.parametrize(
    ("make", "components", "cause"),
    [
        (csr_matrix, ([1, 2], [0, 3], [0, 1, 2]), "indices holds 3"),
        (csr_matrix, ([1, 2], [0, -1], [0, 1, 2]), "indices holds -1"),
        (csr_matrix, ([1, 2], [0, 0.5], [0, 1, 2]), "whole numbers"),
        (csr_matrix, ([1, 2], [0, np.nan], [0, 1, 2]), "whole numbers"),
        (csr_matrix, ([1, 2], [0, 1], [0, 3, 2]), "indptr decreases"),
        (csr_matrix, ([1, 2], [0, 1], [1, 1, 2]), "indptr runs from 1"),
        (csr_matrix, ([1, 2], [0, 1], [0, 2]), "indptr has 2 entries"),
        (csr_matrix, ([1], [0, 1], [0, 1, 2]), "data has shape"),
        (csr_matrix, ([1], ([2], [0])), "row holds 2"),
        (csr_matrix, ([1], ([0, 1], [0])), "row has 2 entries"),
        (row_sparse_array, ([[1, 2, 3]], [2]), "indices holds 2"),
        (row_sparse_array, ([[1, 2, 3]], [0, 1]), "data has shape"),
        (row_sparse_array, ([[1, 2]], [0]), "data has shape"),
    ],
)
def test_malformed_components_are_refused(make, components, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        make(components, shape=(2, 3))


def test_indices_are_sorted_and_repeats_added():
    matrix = csr_matrix(([1, 2, 4], [2, 0, 2], [0, 3, 3]), shape=(2, 3))
    assert (matrix.indices.asnumpy().tolist(), matrix.data.asnumpy().tolist()) == ([0, 2], [2, 5])
    rows = row_sparse_array(([[1], [2], [4]], [2, 0, 2]), shape=(3, 1))
    assert (rows.indices.asnumpy().tolist(), rows.data.asnumpy().tolist()) == ([0, 2], [[2], [5]])


def test_later_writes_to_the_sources_do_not_reach_the_array():
    indices, data = nd.array([1], dtype="int64"), np.ones((1, 2), np.float32)
    rows = row_sparse_array((data, indices), shape=(2, 2))
    indices[:], data[:] = 99, 5
    assert rows.asnumpy().tolist() == [[0, 0], [1, 1]]


def test_a_damaged_scipy_matrix_is_refused():
    matrix = pytest.importorskip("scipy.sparse").csr_matrix(np.eye(2))
    matrix.indices[1] = 7
    with pytest.raises(mx.MXNetError, match="indices holds 7"):
        nd.array(matrix)


@pytest.mark.filterwarnings("ignore::mxlite.StorageFallbackWarning")
@pytest.mark.parametrize("densify", [np.asarray, nd.transpose, lambda a: a.tostype("default"), lambda a: a + 1])
def test_dense_values_beyond_memory_are_refused(densify):
    with pytest.raises(MemoryError, match=r"80,?000,?000,?000,?000 bytes") as caught:
        densify(csr_matrix(([1], [5], [0, 1, 1]), shape=(2, 10**13)))
    assert isinstance(caught.value, mx.MXNetError)


@pytest.mark.parametrize("backend", mx.available_backends())
def test_sparse_types_convert_without_a_dense_copy(backend):
    with mx.backend(backend):
        rows = csr_matrix(([7], ([3], [5])), shape=(10**6, 10**6)).tostype("row_sparse")
        matrix = rows.tostype("csr")
    assert rows.indices.asnumpy().tolist() == [3]
    assert (matrix.indices.asnumpy().tolist(), matrix[3].data.asnumpy().tolist()) == ([5], [7])
