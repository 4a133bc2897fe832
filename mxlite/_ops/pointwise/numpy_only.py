"""The operators of the ufuncs that nd lacks or defines otherwise. The registry loads them when one is asked for."""

import numpy as np

from mxlite._ops.pointwise.elementwise import OfNumPy, define_binary, define_unary, define_with_scalar
from mxlite._ops.pointwise.functions import FUNCTIONS, Function, numpy_row


def _is_pointwise(ufunc: object) -> bool:
    """Tell whether it makes one element of one or two. ldexp and isnat read an operand in a dtype of its own."""
    return isinstance(ufunc, np.ufunc) and ufunc.nout == 1 and not ufunc.signature and ufunc not in (np.ldexp, np.isnat)


def _rows() -> dict[np.ufunc, Function]:
    rows = {ufunc: row for row in FUNCTIONS.values() for ufunc in row.ufuncs}
    for ufunc in filter(_is_pointwise, vars(np).values()):
        if ufunc not in rows:
            rows[ufunc] = numpy_row(ufunc, is_step=not any(types[-1] in "fd" for types in ufunc.types))
    return rows


ROWS = _rows()

for _row in ROWS.values():
    if _row.name.startswith("np.") and _row.operands == 1:
        define_unary(_row, _row.name, OfNumPy)
    elif _row.name.startswith("np."):
        define_binary(_row, [_row.name], True, OfNumPy)
        define_with_scalar(_row, [f"{_row.name}_scalar"], False, OfNumPy)
        define_with_scalar(_row, [f"np.r{_row.name.removeprefix('np.')}_scalar"], True, OfNumPy)
