"""Holding a user's functions to their word."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from mxlite._runtime.encoding import Allocate, Values
from mxlite._runtime.foreign import blamed
from mxlite._runtime.spec import DType, Shape
from mxlite.errors import ExtensionError


@contextlib.contextmanager
def blaming(subject: str) -> Iterator[None]:
    """Name `subject` in whatever a user's code raises. The original is the cause, with its traceback."""
    try:
        yield
    except Exception as error:
        raise blamed(subject, error) from error


def shown(value: object) -> str:
    if isinstance(value, np.ndarray | np.generic):
        return f"{value.dtype}{list(value.shape)}"
    return "None" if value is None else f"a {type(value).__name__}"


def checked_values(subject: str, result: Any, shape: Shape, dtype: DType) -> Values:
    """Refuse a result unless it is exactly as promised. A cast or a broadcast would hide a mistake."""
    is_numpy = isinstance(result, np.ndarray | np.generic)
    if not is_numpy or (result.shape or (1,), result.dtype) != (shape or (1,), dtype):
        raise ExtensionError(f"{subject} returned {shown(result)}, expected a NumPy array of {dtype}{list(shape)}")
    return result.reshape(shape)  # type: ignore[no-any-return]


def write_bytes(subject: str, result: object, allocate: Allocate) -> None:
    if isinstance(result, bytes | bytearray):
        result = np.frombuffer(result, np.uint8)
    if not isinstance(result, np.ndarray) or (result.ndim, result.dtype) != (1, np.uint8):
        raise ExtensionError(f"{subject} returned {shown(result)}, expected bytes or a NumPy vector of uint8")
    allocate(len(result))[:] = result
