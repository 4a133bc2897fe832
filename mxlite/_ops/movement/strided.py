"""The geometry of a view, with no memory behind it."""

from collections.abc import Sequence
from dataclasses import dataclass

from mxlite._runtime import Shape


@dataclass
class Strided:
    """It has those methods of NumPy's arrays that `Rearrange` needs. Unlike theirs, they pin no extent."""

    shape: Shape
    strides: Shape  # In elements, like the offset.
    offset: int = 0

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def transpose(self, axes: Sequence[int] | None) -> "Strided":
        order = range(self.ndim)[::-1] if axes is None else axes
        shape, strides = (tuple(each[axis] for axis in order) for each in (self.shape, self.strides))
        return Strided(shape, strides, self.offset)

    def swapaxes(self, first: int, second: int) -> "Strided":
        return self.transpose([{first: second, second: first}.get(axis, axis) for axis in range(self.ndim)])

    def squeeze(self, axis: int) -> "Strided":
        return self.transpose([other for other in range(self.ndim) if other != axis])

    def broadcast_to(self, shape: Shape) -> "Strided":
        strides = (stride if extent > 1 else 0 for extent, stride in zip(self.shape, self.strides, strict=True))
        return Strided(shape, tuple(strides), self.offset)

    def __getitem__(self, key: tuple[slice | None, ...]) -> "Strided":
        axes, rest, offset = [], list(zip(self.shape, self.strides, strict=True)), self.offset
        for part in key:
            extent, stride = (1, 0) if part is None else rest.pop(0)
            first, count, step = chosen(extent, part or slice(None))
            axes.append((count, stride * step))
            offset += first * stride
        shape, strides = zip(*axes, *rest, strict=True) if axes or rest else ((), ())
        return Strided(shape, strides, offset)


def chosen(extent: int, part: slice) -> tuple[int, int, int]:
    """Return the first index that a slice chooses, how many it does, and its step."""
    step = 1 if part.step is None else part.step
    low, high = (0, extent) if step > 0 else (-1, extent - 1)

    def clipped(bound: int | None, default: int) -> int:
        return default if bound is None else min(max(bound + extent if bound < 0 else bound, low), high)

    first, stop = clipped(part.start, low if step > 0 else high), clipped(part.stop, high if step > 0 else low)
    return first, max(-((first - stop) // step), 0), step
