"""Finding the user's line, and the layer, behind a call."""

import contextlib
import os
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, NamedTuple

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_NOT_THE_USERS = _PACKAGE, contextlib.contextmanager.__code__.co_filename  # The end of our `with` can run calls.


class Caller(NamedTuple):
    filename: str
    lineno: int

    def __str__(self) -> str:
        return f"{self.filename}:{self.lineno}"


def find_caller() -> Caller:
    """Return the innermost frame outside mxlite."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_NOT_THE_USERS):
        frame = frame.f_back
    return Caller(frame.f_code.co_filename, frame.f_lineno)


_layer_variables: dict[CodeType, str] = {}


def runs_layers(function: Callable[..., Any], variable: str) -> None:
    """Declare that a local `variable` of `function` holds the block or node that it runs. Calls pay nothing for it."""
    _layer_variables[function.__code__] = variable


def find_node() -> str:
    """Return the name of the node of a graph that mxlite's own code is running, if any."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        if _layer_variables.get(frame.f_code) == "node" and (node := frame.f_locals.get("node")) is not None:
            return str(node.name)
        frame = frame.f_back
    return ""


def find_layer() -> tuple[str, str]:
    """Return the name of the innermost block or node, and the user's line within it, if any. Else name the line."""
    frame: FrameType | None = sys._getframe(1)
    caller, line = str(find_caller()), ""
    while frame is not None:
        layer = frame.f_locals.get(_layer_variables[frame.f_code]) if frame.f_code in _layer_variables else None
        if layer is not None and layer.name:
            return layer.name, line
        if not frame.f_code.co_filename.startswith(_PACKAGE):
            line = caller
        frame = frame.f_back
    return caller, ""
