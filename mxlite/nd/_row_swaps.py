"""Letting compiled code swap two rows, as NumPy's `shuffle` does.

It takes any array but its own for a list, and runs `x[i], x[j] = x[j], x[i]`. Rows are views, so the first write would
destroy what the second is to read, and the second would change nothing. So the first keeps the row that it overwrites.
Written in Python, that statement still does what it does in NumPy.
"""

import opcode
import sys
import threading

from mxlite._core import NDArray

_STORE = opcode.opmap["STORE_SUBSCR"]
_thread = threading.local()


def row_to_assign(array: NDArray, row: NDArray, other: NDArray, place: int, other_place: int, reads: int) -> NDArray:
    """Return the values for `row`, to which `other` is assigned. `reads` counts the thread's reads of rows."""
    caller = sys._getframe().f_back
    if caller is None or caller.f_code.co_code[caller.f_lasti] == _STORE:
        return other
    moment = id(array), id(caller), caller.f_lasti, reads
    first_write, kept = vars(_thread).pop("last", (None, other))
    if first_write == (moment, other_place, place):
        return kept  # type: ignore[no-any-return]
    _thread.last = (moment, place, other_place), row.copy()
    return other
