"""Finding the user's line behind a call."""

import os
import sys
from typing import NamedTuple

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Caller(NamedTuple):
    filename: str
    lineno: int


def find_caller() -> Caller:
    """Return the innermost frame outside mxlite."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return Caller(frame.f_code.co_filename, frame.f_lineno)
