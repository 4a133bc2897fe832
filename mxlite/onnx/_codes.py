"""Integer codes with their scales and zero points, and how layers of them reach the int8 kernels."""

import functools
import math
import operator
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy
from numpy.lib.array_utils import normalize_axis_index

from mxlite._ops.layers.integer import DEEPEST_INT8
from mxlite._runtime import calls
from mxlite.onnx._table import Array, Function, Reader, cast, np

_BYTES = numpy.dtype("uint8"), numpy.dtype("int8")


class Stored:
    """Codes that are a constant of the model, with what a node has last made of them."""

    def __init__(self, codes: Array) -> None:
        self.codes = codes
        self._last: dict[Function, tuple[tuple[Any, ...], Any]] = {}

    def made(self, make: Function, *others: Any) -> Any:
        """Return `make(self, *others)`. Constants are the same objects on each run, so with those it runs once."""
        last = self._last.get(make)
        if last is None or not all(map(operator.is_, last[0], others)):
            last = self._last[make] = others, make(self, *others)
        return last[1]


class ZeroPoint(NamedTuple):
    value: Any  # An int, if all are the same. Otherwise an array of NumPy's.
    dtype: Any
    shape: tuple[int, ...]


def read_scale(array: Array) -> Any:
    if not (is_finite := numpy.isfinite(values := array.asnumpy())).all():
        raise ValueError(f"a scale is {values[~is_finite][0]}, expected a finite number")
    return values.item() if values.size == 1 and values.dtype == numpy.float32 and values.item() > 0 else array


def read_zero_point(array: Array) -> ZeroPoint:
    if array.size == 1:
        return ZeroPoint(array.item(), array.dtype, array.shape)
    values = array.asnumpy()
    is_uniform = values.size and values.min() == values.max()
    return ZeroPoint(values.item(0) if is_uniform else values, values.dtype, values.shape)


Codes: TypeAlias = Annotated[Any, Reader(Stored, only_if_known=True)]
# One constant, positive float32 is a Python number, as the kernels take it.
Scale: TypeAlias = Annotated[Any, Reader(read_scale, only_if_known=True)]
Zero: TypeAlias = Annotated[Any, Reader(read_zero_point)]


def spread(values: Any, shape: tuple[int, ...], axis: int, block: int = 0) -> Any:
    """Return scales or zero points so that they broadcast to `shape`. There is one for all, or each line or block."""
    if isinstance(values, int | float):
        return values
    if values.size == 1 and not block:
        return values.reshape(())
    axis = normalize_axis_index(axis, len(shape))
    expected = (*shape[:axis], -(-shape[axis] // block), *shape[axis + 1 :]) if block > 0 else (shape[axis],)
    if block < 0 or values.shape != expected:
        reason = f"the data has shape {shape}, axis is {axis} and block_size is {block}"
        raise ValueError(f"the scales or zero points have shape {values.shape}, expected {expected}: {reason}")
    if block:
        return np.take(np.asarray(values), np.arange(shape[axis]) // block, axis)
    return values.reshape(-1, *[1] * (len(shape) - axis - 1))


def spread_zero(zero: ZeroPoint | None, dtype: Any, shape: tuple[int, ...], axis: int, block: int = 0) -> Any:
    if zero is None:
        return 0
    if zero.dtype != dtype:
        raise TypeError(f"the zero point is {zero.dtype}, expected {numpy.dtype(dtype)} as the codes are")
    if isinstance(zero.value, int):
        if math.prod(zero.shape) != 1:
            spread(numpy.empty(zero.shape, bool), shape, axis, block)
        return zero.value
    return np.array(spread(zero.value, shape, axis, block))


class Filters(NamedTuple):
    """Weights as the kernels take them. Each stands for (code + offset) * scale, with those two by filter."""

    codes: Array
    offsets: Array  # None if they are all 0.
    scales: Any

    def sums(self, layer: Function, data: "Coded", dtype: Any, scale: float = 1, groups: int = 1) -> Array:
        """`layer` takes codes, weights, and the attributes of `OnCodes`."""
        call = functools.partial(layer, data.codes, scale=scale, zero_point=data.zero, dtype=dtype, no_bias=True)
        if self.offsets is None:
            return call(self.codes)
        totals = call(_ones((groups, *self.codes.shape[1:])))  # Of the data, in each window and group.
        totals = totals if groups in (1, len(self.codes)) else np.repeat(totals, len(self.codes) // groups, 1)
        return call(self.codes) + totals * cast(self.offsets, dtype)

    def values(self, layer: Function, data: "Coded", groups: int = 1) -> Array:
        if type(data.scale) is float:
            return self.sums(layer, data, "float32", data.scale, groups) * self.scales
        scales = data.scale * self.scales  # First, so that the kernel's registers have one scale to apply.
        return self.sums(layer, data, "float32", 1, groups) * scales


@functools.lru_cache(64)
def _ones(shape: tuple[int, ...]) -> Array:
    return np.ones(shape, "int8")


class Coded:
    """A lazy value: (codes - zero) * scale. A layer multiplies the codes, and any other reader gets `array`."""

    def __init__(
        self, codes: Any, scale: Any, zero: ZeroPoint | None, axis: int = 1, block: int = 0, dtype: Any = None
    ) -> None:
        self.is_stored = isinstance(codes, Stored)
        self.codes = codes = codes.codes if self.is_stored else codes
        if codes.dtype.kind not in "iu":
            raise TypeError(f"the codes are {codes.dtype}, expected integers")
        self.scale = spread(scale, codes.shape, axis, block)
        self.zero = spread_zero(zero, codes.dtype, codes.shape, axis, block)
        self.dtype = numpy.dtype(dtype or getattr(scale, "dtype", "float32"))
        self._filters: dict[int, Filters | None] = {}

    @property
    def is_data(self) -> bool:
        """Tell whether a kernel can read it: it has bytes, and one scale and zero point for all."""
        is_uniform = type(self.zero) is int and (type(self.scale) is float or self.scale.ndim == 0)
        return is_uniform and self.codes.dtype in _BYTES and self.dtype == numpy.float32 and self.codes.size > 0

    @property
    def is_plain(self) -> bool:
        return type(self.scale) is float and self.is_data and self.codes.ndim > 0

    def steps(self, dtype: Any) -> Array:
        return self.codes.astype(dtype) - (self.zero if type(self.zero) is int else self.zero.astype(dtype))

    @functools.cached_property
    def array(self) -> Array:
        if self.is_plain:
            return calls._dequantize(self.codes, scale=self.scale, zero_point=self.zero)
        return np.asarray(cast(self.steps("float32") * self.scale, self.dtype))

    def filters(self, axis: int) -> Filters | None:
        """Return it as the weights of a layer whose filters lie along `axis`, if the kernels can take it so."""
        if axis not in self._filters:
            self._filters[axis] = self._as_filters(axis)
        return self._filters[axis]

    def _as_filters(self, axis: int) -> Filters | None:
        codes = self.codes
        if not (self.is_stored and codes.dtype in _BYTES and self.dtype == numpy.float32 and codes.ndim > 1):
            return None
        if not codes.size or codes.size // codes.shape[axis] > DEEPEST_INT8:
            return None
        along = tuple(extent if each == axis else 1 for each, extent in enumerate(codes.shape))
        given = [each if isinstance(each, int | float) else each.asnumpy() for each in (self.scale, self.zero)]
        if numpy.broadcast_shapes(along, *map(numpy.shape, given)) != along:
            return None
        scales, zeros = (numpy.broadcast_to(each, along).reshape(-1, *[1] * (codes.ndim - 2)) for each in given)
        values, zeros = numpy.moveaxis(codes.asnumpy(), axis, 0).astype(numpy.int16), zeros.astype(numpy.int16)
        steps, offsets = values - zeros[..., None], None
        if steps.min() < -128 or steps.max() > 127:
            middle = 128 if codes.dtype == numpy.uint8 else 0
            steps, offsets = values - middle, np.array(middle - zeros, "int32")
        return Filters(np.array(steps, "int8", order="C"), offsets, np.array(scales, "float32"))


def weights(codes: Any, scale: Any, zero: ZeroPoint | None, axis: int) -> Coded:
    """Return a `Coded` that lasts from run to run, if its parts are constants."""
    if isinstance(codes, Stored):
        made: Coded = codes.made(Coded, scale, zero, axis)
        return made
    return Coded(codes, scale, zero, axis)


def dense(value: Any) -> Array:
    """Return the array of what may be a lazy value."""
    return getattr(value, "array", value)
