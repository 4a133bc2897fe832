"""What operators need for csr and row_sparse arrays."""
