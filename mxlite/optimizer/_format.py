"""The format of saved states: plain values and arrays, from which loading can run no code.

    "mxlite states\\n", the version (uint32), the length of the JSON (uint64), JSON, array data, CRC-32 of all before

Numbers are little-endian. In the JSON, an object with one key stands for what JSON lacks:
{"tuple": items}, {"dict": [[key, value], ...]}, and for arrays {kind: [dtype, shape]}, whose data follow in order.
"""

import io
import json
import math
import struct
import zlib
from typing import Any

import numpy as np

from mxlite import _core
from mxlite._runtime.dialect import as_np
from mxlite.errors import FileError, InvalidTypeError
from mxlite.nd import NDArray

_MAGIC = b"mxlite states\n"
_VERSION = 1
_HEADER = struct.Struct(f"<{len(_MAGIC)}sIQ")
_CHECKSUM = struct.Struct("<I")
_PICKLE = b"\x80"
_NUMBER_KINDS = "biufc"
_NUMBER_NAMES = {dtype.name for dtype in map(np.dtype, "?bhilBHILefdgFDG")}
_ARRAY_KINDS = ("nd", "np", "csr", "row_sparse", "numpy", "scalar")


def is_storable(value: Any) -> bool:
    """Tell whether `encode` takes `value`."""
    if isinstance(value, dict):
        return is_storable(list(value.items()))
    if type(value) in (list, tuple):  # A named tuple would come back without its names.
        return all(map(is_storable, value))
    if isinstance(value, np.ndarray | np.number | np.bool_):
        return value.dtype.kind in _NUMBER_KINDS
    return isinstance(value, NDArray | int | float | str | None)


def _to_json(value: Any, data: list[bytes]) -> Any:
    if isinstance(value, dict):
        return {"dict": [[_to_json(key, data), _to_json(item, data)] for key, item in value.items()]}
    if type(value) in (list, tuple):
        items = [_to_json(item, data) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if not is_storable(value):
        raise InvalidTypeError(
            f"cannot save a state of type {type(value).__name__}, expected arrays, numbers, strings, None, "
            "and plain tuples, lists or dicts of those"
        )
    if not isinstance(value, NDArray | np.ndarray | np.number | np.bool_):
        return value
    array = value.asnumpy() if isinstance(value, NDArray) else np.asarray(value)
    data.append(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())
    return {_kind(value): [array.dtype.name, array.shape]}


def _kind(array: object) -> str:
    if not isinstance(array, NDArray):
        return "numpy" if isinstance(array, np.ndarray) else "scalar"
    if array.stype != "default":
        return array.stype
    return "np" if isinstance(array, _core.ndarray) else "nd"


def _from_json(value: Any, data: io.BytesIO) -> Any:
    if isinstance(value, list):
        return [_from_json(item, data) for item in value]
    if not isinstance(value, dict):
        return value
    match list(value.items()):
        case [("tuple", list(items))]:
            return tuple(_from_json(items, data))
        case [("dict", list(pairs))]:
            return dict(_from_json(pairs, data))
        case [(kind, [str(name), list(shape)])] if kind in _ARRAY_KINDS and name in _NUMBER_NAMES:
            stored = np.dtype(name).newbyteorder("<")
            size = math.prod(map(int, shape)) * stored.itemsize
            array = np.frombuffer(data.read(max(size, 0)), stored).reshape(shape).astype(name)
            if kind in ("numpy", "scalar"):
                return array if kind == "numpy" else array[()]
            values = _core.copy_of(array, array.dtype)
            return values if kind == "nd" else as_np(values) if kind == "np" else values.tostype(kind)
    raise ValueError(f"{value!r:.100} is no known kind of value")


def encode(value: object) -> bytes:
    data: list[bytes] = []
    text = json.dumps(_to_json(value, data), separators=(",", ":")).encode()
    content = b"".join([_HEADER.pack(_MAGIC, _VERSION, len(text)), text, *data])
    return content + _CHECKSUM.pack(zlib.crc32(content))


def decode(content: bytes) -> Any:
    if content.startswith(_PICKLE):
        raise FileError(
            "the states are a pickle, as MXNet wrote them, and mxlite loads none because a pickle can run any code. "
            "Go on from the parameters alone, which restarts momentum"
        )
    if not content.startswith(_MAGIC) or len(content) < _HEADER.size + _CHECKSUM.size:
        raise FileError(f"these are not saved optimizer states: their {len(content)} bytes begin {content[:20]!r}")
    _, version, length = _HEADER.unpack_from(content)
    if version != _VERSION:
        raise FileError(f"the states are in format {version}, but this version of mxlite reads only {_VERSION}")
    if not content.endswith(_CHECKSUM.pack(zlib.crc32(memoryview(content)[: -_CHECKSUM.size]))):
        raise FileError("the states are damaged or cut short: their checksum is wrong")
    data = io.BytesIO(content)
    data.seek(_HEADER.size)
    try:
        value = _from_json(json.loads(data.read(length)), data)
    except (ValueError, TypeError, OverflowError, RecursionError, SyntaxError) as error:
        raise FileError(f"the states are damaged: {error}") from None
    if data.tell() != len(content) - _CHECKSUM.size:
        raise FileError("the states are damaged: their arrays do not add up to their length")
    return value
