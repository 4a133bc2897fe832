"""The order of the loops that walk several strided arrays together."""

from mxlite._runtime import Shape


def collapse(loops: list[tuple[int, list[int]]]) -> tuple[Shape, list[Shape]]:
    """Order loops as the output lies in memory, and merge those that every operand steps through evenly."""
    merged: list[tuple[int, list[int]]] = []
    for extent, strides in sorted(loops, key=lambda loop: -abs(loop[1][0])):
        if merged and merged[-1][1] == [stride * extent for stride in strides]:
            extent *= merged.pop()[0]
        merged.append((extent, strides))
    return tuple(extent for extent, _ in merged), list(zip(*(strides for _, strides in merged), strict=True))
