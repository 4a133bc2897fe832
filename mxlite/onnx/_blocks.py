"""The row of MatMulNBits, whose weights are blocks of 2, 4 or 8 bits with a scale and a zero point each."""

import functools
from typing import Any, Literal

import numpy

from mxlite._runtime import small
from mxlite.onnx._codes import Codes, Stored
from mxlite.onnx._table import Array, cast, np, npx, row

_SMALL_BLOCK = small.FORMATS["q4"].block


def _unpacked(packed: Any, bits: int) -> Any:
    """Return the codes in each row of bytes, of which the low bits come first."""
    codes = packed[..., None] >> numpy.arange(0, 8, bits, dtype=numpy.uint8) & (1 << bits) - 1
    return codes.reshape(len(packed), -1)


@functools.cache  # So that a node's reader is the same object on each run.
def _reader(depth: int, count: int, bits: int, block: int) -> Any:
    blocks = -(-depth // block)

    def by_row(name: str, array: Array, length: int) -> Any:
        if array.size != count * length:
            reason = f"K is {depth}, N is {count}, bits is {bits} and block_size is {block}"
            raise ValueError(f"{name} has {array.size} elements, expected {count * length}: {reason}")
        return array.asnumpy().reshape(count, length)

    def read(stored: Stored, scales: Array, zeros: Array, groups: Array) -> Array:
        if not stored.codes.size:  # The projection is left out.
            return np.zeros((count, depth), "float32")
        codes = _unpacked(by_row("B", stored.codes, blocks * block * bits // 8), bits).reshape(count, blocks, block)
        scales = by_row("scales", scales, blocks).astype(numpy.float32)[..., None]
        if not numpy.isfinite(scales).all():
            raise ValueError("a scale is not finite")
        if zeros is None:
            zeros = numpy.full((count, blocks), 1 << bits - 1, numpy.uint8)
        elif zeros.dtype == numpy.uint8:
            zeros = _unpacked(by_row("zero_points", zeros, -(-blocks * bits // 8)), bits)[:, :blocks]
        else:
            zeros = by_row("zero_points", zeros, blocks)
        if groups is not None and ((places := groups.asnumpy()[:depth]) != numpy.arange(depth) // block).any():
            steps = codes.reshape(count, -1)[:, :depth].astype(numpy.int16) - zeros[:, places]
            return np.array(steps * scales[:, places, 0], "float32", order="C")
        steps = codes.astype(numpy.int16) - zeros[..., None]
        held = _as_small(steps, scales, depth)
        return np.array((steps * scales).reshape(count, -1)[:, :depth], "float32", order="C") if held is None else held

    return read


def _as_small(steps: Any, scales: Any, depth: int) -> Array:
    """Return `steps * scales` in the smallest layout that holds it exactly, or None if there is none."""
    count, _, block = steps.shape
    with numpy.errstate(over="ignore"):
        halves = scales.astype("<f2")
    if block % _SMALL_BLOCK or steps.dtype.kind == "f" or (halves != scales).any():
        return None
    kept = -(-depth // _SMALL_BLOCK)
    steps = numpy.where(numpy.arange(steps[0].size) < depth, steps.reshape(count, -1), 0)
    steps = steps.reshape(count, -1, _SMALL_BLOCK)[:, :kept]
    low, high = steps.min(), steps.max()
    if low >= -8 and high < 8:
        first, second = numpy.split((steps + 8).astype(numpy.uint8), 2, -1)
        name, codes = "q4", first | second << 4
    elif low >= -128 and high < 128:
        name, codes = "q8", steps.astype(numpy.int8).view(numpy.uint8)
    else:
        return None
    heads = halves.view(numpy.uint8).repeat(block // _SMALL_BLOCK, 1)[:, :kept]
    return np.asarray(small.from_bytes(name, (count, depth), numpy.concatenate([heads, codes], -1).ravel()))


def _bad_sizes(attributes: Any) -> str | None:
    block, extents = attributes.get("block_size", 0), [attributes.get(name, 0) for name in "KN"]
    return None if block > 0 and block % 8 == 0 and min(extents) > 0 else f"block_size={block} and [K, N]={extents}"


@row("MatMulNBits", domain="com.microsoft", declines=_bad_sizes)
def _multiply(
    a: Array,
    b: Codes,
    scales: Array,
    zeros: Array = None,
    groups: Array = None,
    bias: Array = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: Literal[2, 4, 8] = 4,
    accuracy_level: int = 0,  # It permits rounding `a`, which is never done.
    weight_prepacked: Literal[0] = 0,
) -> Array:
    weight = (b if isinstance(b, Stored) else Stored(b)).made(_reader(K, N, bits, block_size), scales, zeros, groups)
    bias = None if bias is None else cast(bias, "float32")
    y = npx.fully_connected(cast(a, "float32"), weight, bias, num_hidden=N, no_bias=bias is None, flatten=False)
    return cast(y, a.dtype)
