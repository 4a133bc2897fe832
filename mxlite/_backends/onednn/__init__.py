"""Kernel builders over oneDNN's primitives. Importing this package adds them to the dispatch table."""

from mxlite._backends.onednn import (
    activations,
    arithmetic,
    copies,
    normalization,
    products,
    recurrent,
    regions,
    windows,
)

__all__ = ["activations", "arithmetic", "copies", "normalization", "products", "recurrent", "regions", "windows"]
