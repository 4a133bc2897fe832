"""`mxnet.np.linalg`."""

from typing import Any

from mxlite.alias._array import COPIERS, adopted, adopting
from mxlite.np import linalg as _linalg

__all__ = list(_linalg.__all__)

for _name in __all__:
    _member = getattr(_linalg, _name)
    if not isinstance(_member, type):
        _member = adopting(_member, _name in COPIERS)
        _member.__module__ = __name__  # For pickle.
    globals()[_name] = _member


def svd(a: Any, full_matrices: bool = False, **options: Any) -> Any:
    """As NumPy's `svd`, but by default the factors are the reduced ones."""
    return adopted(vars(_linalg)["svd"](a, full_matrices, **options))
