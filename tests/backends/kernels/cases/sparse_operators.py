"""The operators that exist for sparse arrays, here on dense ones."""

from tests.backends.kernels.case import Case, f32

MATRIX = f32(6, 5)

CASES = [
    Case("_sparse_retain", [MATRIX, f32(4, low=0, high=5, whole=True)]),
    Case("_square_sum", [MATRIX], axis=1, keepdims=True),
    Case("_backward_square_sum", [f32(5), MATRIX], axis=0),
    Case("_contrib_SparseEmbedding", [f32(2, 3, low=-2, high=8), MATRIX], "loops", input_dim=6, output_dim=5),
    Case("_backward_SparseEmbedding", [f32(2, 3, 5), f32(2, 3, low=-2, high=8)], extent=6),
    Case("_contrib_getnnz", [MATRIX], axis=1),
]
