"""Encoded layouts: bytes that only their own kernels understand, and whose number may depend on the values.

Sparse storage and users' own layouts are such. An encoded buffer never changes while it has two holders.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray as NumPyArray

from mxlite.errors import InvalidValueError

Values: TypeAlias = NumPyArray[Any]
Allocate: TypeAlias = Callable[[int], Values]  # Gives an output that many bytes, as an array of uint8.


class Encoding(NamedTuple):
    name: str
    storage: Any  # The member of `Storage` by which rows of the table ask for it.
    # From logical values to bytes, which it gets room for from `allocate`.
    encode: Callable[[Values, Allocate], object]
    # From bytes, a shape and a dtype to logical values.
    decode: Callable[[Values, tuple[int, ...], Any], Values]
    # Raises unless it can hold that shape.
    check: Callable[[tuple[int, ...]], object] = len
    # A subclass of NDArray. With one, the encoding is a storage type: an array has it for life, and is never viewed.
    array_type: type | None = None


encodings: dict[str, Encoding] = {}


def add_encoding(encoding: Encoding) -> None:
    if encoding.name in encodings:
        raise InvalidValueError(f"a layout named {encoding.name!r} exists already")
    encodings[encoding.name] = encoding
