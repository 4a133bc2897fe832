"""`np.linalg` on symbols."""

from typing import Any

from mxlite.errors import UnsupportedError
from mxlite.symbol._np_symbol import function, node
from mxlite.symbol._symbol import apply

_NAMES = (
    "cholesky",
    "det",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "slogdet",
    "solve",
    "svd",
    "tensorinv",
    "tensorsolve",
)
globals().update({name: function(f"_npi_{name}") for name in _NAMES})
pinv = function("_npi_pinv_scalar_rcond")

__all__ = ["inv", "norm", "pinv"]
__all__ += _NAMES


def inv(a: Any) -> Any:
    """Invert each matrix."""
    return apply("_linalg_inverse", a).as_np_ndarray()


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """Give the Euclidean, spectral or nuclear norm, or along one axis that of any finite order."""
    if ord in (None, "fro"):
        return node("_npi_norm", x, axis=axis, keepdims=keepdims, flag=-2 if axis is None else 1)
    if ord in (2, "nuc") and not isinstance(axis, int):
        return node("_npi_norm", x, axis=axis, keepdims=keepdims, flag=2 if ord == "nuc" else -1 if axis is None else 0)
    if not isinstance(axis, int) or isinstance(ord, str) or abs(ord) == float("inf"):
        raise UnsupportedError(f"norm: ord is {ord!r} and axis is {axis}, expected a finite order and one axis")
    return node("_npi_norm", x, ord=ord, axis=(axis,), keepdims=keepdims)
