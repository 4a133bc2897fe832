"""Builders of the native kernels for csr and row_sparse arrays. Importing this package registers them."""

from mxlite._backends.native.sparse import conversions, elementwise, products, reductions, updates

__all__ = ["conversions", "elementwise", "products", "reductions", "updates"]
