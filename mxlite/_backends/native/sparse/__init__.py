"""Builders of the native kernels for csr and row_sparse arrays."""
