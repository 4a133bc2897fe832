"""Small weights: encoded layouts of arrays that are logically float32.

Each line along the last axis is a run of blocks, the last of them padded with zeros, and lines follow one another.
Those are the bytes that safetensors and GGUF files hold, so an array can lie in a mapped file. The layout `name.T`
is that of a matrix whose transpose has the layout `name`.

A small array is read-only, and the core never converts one in place. So its aliases and transposes share its bytes.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mxlite import _core
from mxlite._runtime.encoding import Allocate, Encoding, Values, add_encoding
from mxlite._runtime.spec import DType, Shape, Spec, Storage
from mxlite.errors import InvalidTypeError, InvalidValueError

TRANSPOSED = ".T"
# float16 rounds a smaller scale by over 3%. A block may have one, if some other block of its array is larger.
_LEAST_SCALE = 2.0**-20
_BLOCK = 32
_CHUNK = 1 << 16  # Values are encoded so many at a time, which keeps the temporaries in the cache.
_HALF = np.dtype("<f2")


class Format(NamedTuple):
    block: int  # In elements.
    block_bytes: int
    encode: Callable[[Values], Values]  # From a row of float32 for each block, to one of uint8.
    decode: Callable[[Values], Values]
    steps: int = 0  # If blocks have scales, how many of them their greatest magnitude is.

    def line_bytes(self, length: int) -> int:
        return -(-length // self.block) * self.block_bytes

    def nbytes(self, shape: Shape) -> int:
        return math.prod(shape[:-1]) * self.line_bytes(shape[-1])


def _require_in_range(values: Values, rounded: Values) -> None:
    if (lost := np.isfinite(values) & ~np.isfinite(rounded)).any():
        raise InvalidValueError(f"{values[lost][0]!s} is beyond its range")


def _encode_bfloat16(values: Values) -> Values:
    bits = values.view(np.uint32)
    halves = (np.where(np.isnan(values), bits | 0x400000, bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype("<u2")
    _require_in_range(values, _decode_bfloat16(halves))
    return halves.view(np.uint8)


def _decode_bfloat16(blocks: Values) -> Values:
    return (blocks.view("<u2").astype(np.uint32) << 16).view(np.float32)


def _encode_float16(values: Values) -> Values:
    _require_in_range(values, halves := values.astype(_HALF))
    return halves.view(np.uint8)


def _steps(values: Values, scales: Values) -> Values:
    """Return the values in units of their blocks' scales."""
    steps: Values = values * np.where(np.abs(scales) < 1e-30, 0, 1 / scales)
    return steps


def _check_scales(values: Values, steps: int) -> None:
    """Raise unless float16 can hold the largest scale."""
    if not np.isfinite(peak := np.maximum(values.max(initial=0), -values.min(initial=0))):
        raise InvalidValueError("it cannot hold NaN or infinity")
    if np.isinf(_HALF.type(peak / steps)) or 0 < peak < _LEAST_SCALE * steps:
        raise InvalidValueError(f"values of up to {peak!s} need a scale beyond the range of float16")


def _encode_q8(values: Values) -> Values:
    scales = np.abs(values).max(1, keepdims=True) / 127
    steps = _steps(values, scales)
    codes = np.trunc(steps + np.copysign(np.nextafter(np.float32(0.5), np.float32(0)), steps))  # Ties go outwards.
    return np.hstack([scales.astype(_HALF).view(np.uint8), codes.astype(np.int8).view(np.uint8)])


def _encode_q4(values: Values) -> Values:
    """The value of the greatest magnitude gets the code of -8, which has no positive twin."""
    scales = np.take_along_axis(values, np.abs(values).argmax(1, keepdims=True), 1) / -8
    codes = np.minimum(_steps(values, scales) + 8.5, 15).astype(np.uint8)
    return np.hstack([scales.astype(_HALF).view(np.uint8), codes[:, :16] | codes[:, 16:] << 4])


def _scales(blocks: Values) -> Values:
    return blocks[:, :2].copy().view(_HALF).astype(np.float32)


def _decode_q4(blocks: Values) -> Values:
    values: Values = (np.hstack([blocks[:, 2:] & 15, blocks[:, 2:] >> 4]).view(np.int8) - 8) * _scales(blocks)
    return values


FORMATS = {
    "bfloat16": Format(1, 2, _encode_bfloat16, _decode_bfloat16),
    "float16": Format(1, 2, _encode_float16, lambda blocks: blocks.view(_HALF).astype(np.float32)),
    "q8": Format(_BLOCK, 2 + _BLOCK, _encode_q8, lambda blocks: blocks[:, 2:].view(np.int8) * _scales(blocks), 127),
    "q4": Format(_BLOCK, 2 + _BLOCK // 2, _encode_q4, _decode_q4, 8),
}
NAMES = frozenset(name + suffix for name in FORMATS for suffix in ("", TRANSPOSED))


def is_small(spec: Spec) -> bool:
    return spec.storage is Storage.SMALL


def format_name(spec: Spec) -> str:
    return spec.layout_name.removesuffix(TRANSPOSED)


def is_transposed(spec: Spec) -> bool:
    return spec.layout_name.endswith(TRANSPOSED)


def transposed(spec: Spec) -> Spec:
    """Return the spec under which a matrix's bytes are its transpose."""
    return Spec(spec.shape[::-1], spec.dtype).in_layout(format_name(spec) + TRANSPOSED * (not is_transposed(spec)))


def to_bytes(array: _core.NDArray) -> Values:
    """Return a read-only vector of uint8 on the array's own memory."""
    return _core.encoded_bytes(array)


def from_bytes(name: str, shape: Shape, data: Values) -> _core.NDArray:
    """Make an array on the very memory of a vector of uint8, such as a mapped file's. That must never change."""
    spec = Spec(shape, np.dtype(np.float32)).in_layout(name)
    if data.size != (expected := FORMATS[format_name(spec)].nbytes(shape[::-1] if is_transposed(spec) else shape)):
        raise InvalidValueError(f"{spec} takes {expected:,} bytes, but there are {data.size:,}")
    is_usable = data.flags.c_contiguous and data.ctypes.data % _HALF.alignment == 0
    return _core.frozen(_core.borrow_encoded(spec, data if is_usable else data.copy()))


def _encode(name: str, transposes: bool, values: Values, allocate: Allocate) -> None:
    if values.dtype != np.float32:
        raise InvalidTypeError(f"layout {name} is for float32, but the dtype is {values.dtype}")
    form, oriented = FORMATS[name], values.T if transposes else values
    count, length = math.prod(oriented.shape[:-1]), oriented.shape[-1]
    lines, step = oriented.reshape(count, length), _CHUNK // (length or 1) + 1
    encoded = allocate(form.nbytes(lines.shape)).reshape(count, form.line_bytes(length))
    try:
        with np.errstate(all="ignore"):
            if form.steps:
                _check_scales(lines, form.steps)
            for first in range(0, count, step):
                padded = np.pad(lines[first : first + step], [(0, 0), (0, -length % form.block)])
                encoded[first : first + step].ravel()[:] = form.encode(padded.reshape(-1, form.block)).ravel()
    except InvalidValueError as error:
        raise InvalidValueError(f"layout {name}: {error}") from None


def _decode(name: str, transposes: bool, data: Values, shape: Shape, dtype: DType) -> Values:
    form, (*outer, length) = FORMATS[name], shape[::-1] if transposes else shape
    with np.errstate(all="ignore"):
        blocks = form.decode(data[: form.nbytes((*outer, length))].reshape(-1, form.block_bytes))
    lines = blocks.reshape(*outer, length + -length % form.block)[..., :length]
    return lines.T if transposes else lines


def _check(name: str, transposes: bool, shape: Shape) -> None:
    if not shape or (transposes and len(shape) != 2):
        raise InvalidValueError(
            f"layout {name} needs {'2 axes' if transposes else 'an axis'}, but the shape is {shape}"
        )


for _name in FORMATS:
    for _transposes in False, True:
        _functions: list[Any] = [functools.partial(each, _name, _transposes) for each in (_encode, _decode, _check)]
        add_encoding(Encoding(_name + TRANSPOSED * _transposes, Storage.SMALL, *_functions))
