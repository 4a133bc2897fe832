"""Operators whose results are shapes or positions."""

import math

import numpy as np

from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import check_at_least, check_axis, check_numeric, check_shape, checked_indices
from mxlite._ops.movement.creation import counted
from mxlite._ops.scalars import INT64, as_indices
from mxlite._runtime import Argument, Operator, Shape, Spec, operator
from mxlite.context import Context
from mxlite.errors import InvalidIndexError, InvalidValueError


@operator("shape_array", inputs=["data"])
class ShapeArray(Operator):
    """Return the shape of `data` as an int64 vector."""

    has_zero_gradient = True

    def infer(self, data: Spec) -> Spec:
        return Spec((data.ndim,), INT64)

    def reference(self, data: Array) -> Array:
        return np.array(data.shape)


@operator("size_array", inputs=["data"])
class SizeArray(Operator):
    """Return the number of elements of `data` as one int64."""

    has_zero_gradient = True

    def infer(self, data: Spec) -> Spec:
        return Spec((1,), INT64)

    def reference(self, data: Array) -> Array:
        return np.array([data.size])


@operator("_contrib_arange_like", inputs=["data"])
class ArangeLike(Operator):
    """Count from `start` by `step`, giving each value `repeat` times, to fill the shape of `data` or its `axis`."""

    has_zero_gradient = True

    start: Argument = 0
    step: Argument = 1
    repeat: int = 1
    ctx: Context | None = None
    axis: int | None = None

    def infer(self, data: Spec) -> Spec:
        check_numeric(data)
        check_at_least(1, repeat=self.repeat)
        return Spec(data.shape if self.axis is None else (data.shape[check_axis(self.axis, data.ndim)],), data.dtype)

    def reference(self, data: Array) -> Array:
        result = self.infer(data)
        return counted(self.start, self.step, np.arange(result.size) // self.repeat, data.dtype).reshape(result.shape)


@operator("_contrib_index_array", inputs=["data"])
class IndexArray(Operator):
    """Add a last axis that holds, in int64, each element's position along `axes`, by default along all."""

    has_zero_gradient = True

    axes: tuple[int, ...] | None = None

    def _axes(self, data: Spec) -> list[int]:
        return [check_axis(axis, data.ndim, "axes") for axis in self.axes or range(data.ndim)]

    def infer(self, data: Spec) -> Spec:
        return Spec((*data.shape, len(self._axes(data))), INT64)

    def reference(self, data: Array) -> Array:
        return np.moveaxis(np.indices(data.shape)[self._axes(data)], 0, -1)


class _Raveling(Operator):
    """A conversion between coordinates in `shape` and positions in C order. The first extent may be -1, for any."""

    has_zero_gradient = True

    shape: tuple[int, ...]

    def _check(self, data: Spec) -> None:
        check_numeric(data)
        if not self.shape or min(self.shape[1:], default=1) < 1 or self.shape[0] < -1 or self._size >= 2**62:
            raise InvalidValueError(f"shape is {self.shape}, expected that of an array; only the first may be -1")

    @property
    def _size(self) -> int:
        return abs(math.prod(self.shape))

    @property
    def _extents(self) -> Shape:
        return (2**62 // self._size, *self.shape[1:]) if self.shape[0] == -1 else self.shape

    def _outside(self) -> InvalidIndexError:
        return InvalidIndexError(f"data holds an index that is out of range for shape {self.shape}")


@operator("_ravel_multi_index", inputs=["data"], aliases=["ravel_multi_index"])
class RavelMultiIndex(_Raveling):
    """Turn each column of `data`, which holds coordinates in `shape`, into a position in C order."""

    def infer(self, data: Spec) -> Spec:
        self._check(data)
        check_shape("data", data, (len(self.shape), data.shape[-1]), f"it has a row for each axis of {self.shape}")
        return Spec(data.shape[1:], data.dtype)

    def reference(self, data: Array) -> Array:
        try:
            flat = np.ravel_multi_index(tuple(as_indices(data)), self._extents)
        except ValueError:
            raise self._outside() from None
        return checked_indices(flat, data.dtype)


@operator("_unravel_index", inputs=["data"], aliases=["unravel_index"])
class UnravelIndex(_Raveling):
    """Turn positions in C order into coordinates in `shape`, which lie along a new first axis."""

    def infer(self, data: Spec) -> Spec:
        self._check(data)
        return Spec((len(self.shape), *data.shape), data.dtype)

    def reference(self, data: Array) -> Array:
        try:
            places = np.stack(np.unravel_index(as_indices(data), self._extents))
        except ValueError:
            raise self._outside() from None
        return checked_indices(places, data.dtype)
