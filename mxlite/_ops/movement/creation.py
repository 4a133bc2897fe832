"""Operators that make an array from attributes alone, or from another's shape or diagonal."""

import math
from typing import ClassVar

import numpy as np

from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import check_at_least, check_axes, check_fits
from mxlite._ops.family import define
from mxlite._ops.reference_gradient import with_reference_gradient
from mxlite._ops.scalars import as_dtype
from mxlite._runtime import Argument, DType, Operator, Shape, Spec, operator
from mxlite._runtime.sparse import Parts
from mxlite.context import Context
from mxlite.errors import InvalidValueError

FLOAT32: DType = np.dtype(np.float32)


def new_shape(shape: Shape | None) -> Shape:
    """Return the shape that a `shape` attribute asks for. No array is without axes."""
    check_at_least(0, shape=shape or ())
    return shape or (1,)


def counted(first: float, step: float, steps: Array, dtype: DType) -> Array:
    """Return `first + step * steps`, if `dtype` holds that. An integer one truncates `first` and `step`."""
    if dtype.kind != "f":
        first, step = np.trunc([first, step]).astype(np.longdouble)  # It holds every int64.
    return _in_range(first + step * steps, dtype)


def _in_range(values: Array, dtype: DType) -> Array:
    check_fits("the range", values, dtype)
    result = values.astype(dtype)
    if (lost := values[np.isinf(result) & np.isfinite(values)]).size:
        raise InvalidValueError(f"the range reaches {lost[-1]}, which is infinite in {dtype}; use a wider dtype")
    return result


class Fill(Operator):
    """An array that holds one value throughout. An input, if there is one, gives only its shape and dtype."""

    takes_complex = True
    has_zero_gradient = True

    constant: ClassVar[int | None]  # None if the value is the operator's one argument.


class _FillShape(Fill):
    shape: tuple[int, ...] | None = None
    ctx: Context | None = None
    dtype: DType = FLOAT32

    def infer(self) -> Spec:
        return Spec(new_shape(self.shape), self.dtype)

    def reference(self) -> Array:
        return np.full(new_shape(self.shape), self.constant, self.dtype)


class _FillLike(Fill):
    dtype: DType | None = None  # MXNet ignores it, and GluonCV gives it.

    def infer(self, data: Spec) -> Spec:
        return data

    def reference(self, data: Array) -> Array:
        return np.full_like(data, self.constant)


@operator("zeros_like", inputs=["data"])
class ZerosLike(_FillLike):
    """Return zeros in the shape, dtype and storage type of `data`."""

    constant = 0

    def infer_stype(self, data: Spec) -> str:
        return data.stype

    def sparse_reference(self, data: Parts) -> Parts:
        return Parts.at(data.stype, data.shape, data.indices[:0], data.data[:0])


@operator("_full")
class Full(_FillShape):
    """Return an array filled with `value`."""

    constant = None

    value: Argument

    def reference(self) -> Array:
        check_fits("value", self.value, self.dtype)
        return np.full(new_shape(self.shape), as_dtype(self.value, self.dtype))


define(_FillShape, "_zeros", [], "Return an array of zeros.", ["_zeros_without_dtype"], constant=0)
define(_FillShape, "_ones", [], "Return an array of ones.", constant=1)
define(_FillLike, "ones_like", ["data"], "Return ones in the shape and dtype of `data`.", constant=1)


@operator("_arange")
class Arange(Operator):
    """Count from `start` up to but not including `stop`, giving each value `repeat` times.

    Without `stop`, count from 0 to `start`. An integer dtype truncates the first value and the step, but not the count.
    """

    has_zero_gradient = True
    extent_attributes = ("start", "stop")

    start: float
    stop: float | None = None
    step: float = 1.0
    repeat: int = 1
    infer_range: bool = False
    ctx: Context | None = None
    dtype: DType = FLOAT32

    @property
    def first(self) -> float:
        return 0 if self.stop is None else self.start

    def _count(self) -> int:
        first, end = self.first, self.start if self.stop is None else self.stop
        if self.step == 0 or not abs(steps := (end - first) / self.step) < math.inf:
            raise InvalidValueError(f"step is {self.step}, which never leads from {first} to {end}")
        return max(math.ceil(steps), 0)

    def infer(self) -> Spec:
        if self.infer_range and self.stop is None:
            raise InvalidValueError("infer_range is True, but only `sym.arange` can infer a range; give a stop")
        check_at_least(1, repeat=self.repeat)
        if self.dtype == np.int64 and (bound := max(abs(self.start), abs(self.stop or 0))) >= 2**53:
            raise InvalidValueError(f"the range reaches {bound}, but counts exactly only below 2**53; add an offset")
        return Spec((self._count() * self.repeat,), self.dtype)

    def reference(self) -> Array:
        return counted(self.first, self.step, np.arange(self._count()), self.dtype).repeat(self.repeat)


@operator("_linspace")
class Linspace(Operator):
    """Return `num` evenly spaced values from `start` to `stop`, which is left out unless `endpoint`."""

    has_zero_gradient = True

    start: Argument
    stop: Argument
    num: int
    endpoint: bool = True
    ctx: Context | None = None
    dtype: DType = FLOAT32

    def infer(self) -> Spec:
        check_at_least(0, num=self.num)
        return Spec((self.num,), self.dtype)

    def reference(self) -> Array:
        scale = 2 if math.isinf(self.stop - self.start) else 1  # Half of the span always fits.
        return _in_range(
            np.linspace(self.start / scale, self.stop / scale, self.num, self.endpoint) * scale, self.dtype
        )


@operator("_eye")
class Eye(Operator):
    """Return an `N` by `M` matrix, square if `M` is 0, with ones on the diagonal `k` places above the main one."""

    has_zero_gradient = True
    extent_attributes = ("N", "M")

    N: int
    M: int = 0
    k: int = 0
    ctx: Context | None = None
    dtype: DType = FLOAT32

    def infer(self) -> Spec:
        check_at_least(0, N=self.N, M=self.M)
        return Spec((self.N, self.M or self.N), self.dtype)

    def reference(self) -> Array:
        return np.eye(self.N, self.M or self.N, self.k, self.dtype)


@with_reference_gradient
@operator("diag", inputs=["data"])
class Diag(Operator):
    """Make a matrix with a vector on its diagonal `k` places above the main one, or take that diagonal of an array.

    A diagonal runs along `axis1` and `axis2`, and becomes the last axis.
    """

    k: int = 0
    axis1: int = 0
    axis2: int = 1

    def infer(self, data: Spec) -> Spec:
        if data.ndim == 1:
            return Spec((data.size + abs(self.k),) * 2, data.dtype)
        axes = check_axes((self.axis1, self.axis2), data.ndim, "(axis1, axis2)")
        length = min(data.shape[axes[0]] + min(self.k, 0), data.shape[axes[1]] - max(self.k, 0))
        if length < 1 and self.k:
            raise InvalidValueError(f"k is {self.k}, but axes {axes} of data {data.shape} have no such diagonal")
        return Spec((*(extent for axis, extent in enumerate(data.shape) if axis not in axes), length), data.dtype)

    def reference(self, data: Array) -> Array:
        return np.diag(data, self.k) if data.ndim == 1 else data.diagonal(self.k, self.axis1, self.axis2)

    def reference_gradient(self, grad: Array, data: Array) -> Array:
        if data.ndim == 1:
            return grad.diagonal(self.k)
        result, steps = np.zeros_like(data), np.arange(grad.shape[-1])
        matrices = np.moveaxis(result, (self.axis1, self.axis2), (-2, -1))
        matrices[..., steps + max(-self.k, 0), steps + max(self.k, 0)] = grad
        return result
