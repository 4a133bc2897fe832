"""The order of the loops that walk several strided arrays together. Each is an extent, and a stride for each array."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

Loop: TypeAlias = tuple[int, Sequence[int]]


def in_memory_order(loops: Sequence[Loop]) -> list[Loop]:
    """Order loops as the first array that none of them stretches lies in memory."""
    arrays = zip(*(strides for _, strides in loops), strict=True)
    first = next((place for place, strides in enumerate(arrays) if all(strides)), 0)
    return sorted(loops, key=lambda loop: -abs(loop[1][first]))


def merged(loops: Iterable[Loop]) -> list[Loop]:
    """Merge the neighbours that every array steps through evenly."""
    result: list[Loop] = []
    for extent, strides in loops:
        if result and list(result[-1][1]) == [stride * extent for stride in strides]:
            extent *= result.pop()[0]
        result.append((extent, strides))
    return result
