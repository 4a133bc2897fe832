"""NumPy's linear algebra, on np arrays."""

import typing as _typing

import numpy.linalg as _numpys
from numpy.linalg import LinAlgError

from mxlite.np._table import delegates as _delegates
from mxlite.np._ufuncs import UFUNCS as _UFUNCS

_NAMES = """
    cholesky cond cross det diagonal eig eigh eigvals eigvalsh inv lstsq matrix_norm matrix_power matrix_rank
    matrix_transpose multi_dot norm outer pinv qr slogdet solve svd svdvals tensordot tensorinv tensorsolve trace vecdot
    vector_norm
"""
globals().update(_delegates(_numpys, _NAMES))
matmul = _UFUNCS["matmul"]

__all__ = ["LinAlgError", "matmul"]
__all__ += _NAMES.split()

if _typing.TYPE_CHECKING:
    from mxlite._stubs.np_linalg import *  # noqa: F403
