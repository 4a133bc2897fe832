"""Uniform and normal samples as functions of a key and of their positions, so that threads can share an array.

This defines the values of kernels/native/random. A block of 512 bytes takes 64 counters, and Threefry-2x32 (Salmon et
al., 2011) turns each into a word for either half of the block. A float64 sample takes two neighbouring words.
"""

import math

import numpy as np

from mxlite._ops.arithmetic import Array
from mxlite._ops.random.generator import generator
from mxlite._runtime import Spec

LONGEST_TAIL = 8.5  # No normal sample lies more deviations from the mean.

_BLOCK_COUNTERS = 64
_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)


def new_key() -> int:
    """Take 64 bits from the current stream."""
    return int(generator().bit_generator.random_raw())


def threefry(key: int, counters: Array) -> tuple[Array, Array]:
    """Return two random words for each counter of 64 bits."""
    high, low = divmod(key, 2**32)
    keys = low, high, low ^ high ^ 0x1BD11BDA
    a, b = counters.astype(np.uint32) + np.uint32(low), (counters >> 32).astype(np.uint32) + np.uint32(high)
    for injection in range(1, 6):
        for rotation in _ROTATIONS[(injection - 1) % 2]:
            a += b
            b = (b << rotation | b >> (32 - rotation)) ^ a
        a += np.uint32(keys[injection % 3])
        b += np.uint32((keys[(injection + 1) % 3] + injection) % 2**32)
    return a, b


def _halves(key: int, result: Spec) -> list[Array]:
    """Return the bits for the first and the second half of each block, as one integer for each sample."""
    size = 8 if result.dtype == np.float64 else 4
    blocks = -(-result.size * size // (8 * _BLOCK_COUNTERS))
    counters = np.arange(blocks * _BLOCK_COUNTERS, dtype=np.uint64).reshape(blocks, _BLOCK_COUNTERS)
    return [words.view(f"u{size}") for words in threefry(key, counters)]


def _fractions(bits: Array) -> Array:
    return (bits >> 12) * 2.0**-52 if bits.itemsize == 8 else (bits >> 8) * 2.0**-24


def _joined(halves: list[Array], result: Spec) -> Array:
    return np.concatenate(halves, 1).ravel()[: result.size].reshape(result.shape)


def uniform(key: int, result: Spec, low: Array, high: Array) -> Array:
    fractions = _joined(list(map(_fractions, _halves(key, result))), result)
    return low * (1 - fractions) + high * fractions


def normal(key: int, result: Spec, loc: Array, scale: Array) -> Array:
    """Draw by the method of Box and Muller."""
    first, second = _halves(key, result)
    # In float32 the steps get finer near 0, which lengthens the tails.
    positive = 1 - _fractions(first) if first.itemsize == 8 else (first >> 1 | 1).astype(np.float32) * 2.0**-31
    radius = np.sqrt(-2 * np.log(positive))
    angle = _fractions(second).astype(radius.dtype) * (2 * math.pi)
    return loc + scale * _joined([radius * np.cos(angle), radius * np.sin(angle)], result).astype(np.float64)
