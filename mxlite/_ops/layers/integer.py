"""Arrays of 8-bit codes, in which `code` stands for (code - zero_point) * scale, and the layers that multiply them.

Every dialect's quantized graphs are spelled with these. Codes whose scale is NaN stand for NaN.
"""

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import check_shape
from mxlite._ops.layers.convolution import Convolution
from mxlite._ops.layers.fully_connected import FullyConnected
from mxlite._ops.layers.layer import Layer
from mxlite._ops.movement.creation import FLOAT32
from mxlite._runtime import Argument, DType, Operator, Spec, operator
from mxlite.errors import InvalidTypeError, InvalidValueError

# The sums of more terms might not fit in int32.
DEEPEST_INT8 = 65_536
_INT8: DType = np.dtype(np.int8)
_UINT8: DType = np.dtype(np.uint8)
_CODES = ("uint8", "int8")
_MOST_SCALE = float(np.finfo(np.float32).max)
_LEAST_PEAK = np.float32(1e-35)  # So that 127 over it is finite.


def _check_dtype(name: str, dtype: DType, *expected: str) -> None:
    if dtype not in expected:
        raise InvalidTypeError(f"{name} is {dtype}, expected {' or '.join(expected)}")


def rounded_weights(weight: Array) -> tuple[Array, Array]:
    """Return integers from -127 to 127, and a scale for each filter. That is NaN if the filter is not finite."""
    filters = weight.astype(np.float32).reshape(len(weight), -1)
    peaks = np.abs(filters).max(1, initial=_LEAST_PEAK)
    is_finite = np.isfinite(peaks)
    codes = np.where(is_finite[:, None], np.rint(filters * (127 / peaks)[:, None]), 0)
    return codes.reshape(weight.shape), np.where(is_finite, peaks / 127, np.nan)


class _Coded(Operator):
    argument_thresholds: ClassVar[Mapping[str, Sequence[float]]] = {
        "scale": (-math.inf, math.ulp(0), math.nextafter(_MOST_SCALE, math.inf)),
        "zero_point": (-128, 0, 128, 256),
    }

    scale: Argument = 1
    zero_point: Argument = 0

    def __init__(self, **given: object) -> None:
        super().__init__(**given)
        is_code = isinstance(self.zero_point, int) and -128 <= self.zero_point < 256
        if self.scale <= 0 or self.scale > _MOST_SCALE or not is_code:
            found = f"scale is {self.scale} and zero_point is {self.zero_point}"
            raise InvalidValueError(f"{found}, expected a positive float32 and an integer code")

    def check_codes(self, name: str, dtype: DType) -> None:
        _check_dtype(name, dtype, *_CODES)
        if not np.iinfo(dtype).min <= self.zero_point <= np.iinfo(dtype).max:  # Kernels write it as padding.
            raise InvalidValueError(f"zero_point is {self.zero_point}, expected a code of {dtype}")

    def usual_code_dtype(self) -> DType:
        return _INT8 if self.zero_point < 0 else _UINT8


@operator("_quantize", inputs=["data"])
class Quantize(_Coded):
    """Return the nearest codes, with ties to even. Values beyond the range saturate, and NaN gives `zero_point`."""

    dtype: DType = _UINT8

    def infer(self, data: Spec) -> Spec:
        _check_dtype("the dtype of data", data.dtype, "float32")
        self.check_codes("dtype", self.dtype)
        if math.isnan(self.scale):
            raise InvalidValueError("scale is nan, expected a number that values can be divided by")
        return Spec(data.shape, self.dtype)

    def reference(self, data: Array) -> Array:
        steps, limits = np.rint(data.astype(np.float32) / np.float32(self.scale)), np.iinfo(self.dtype)
        return np.clip(np.where(np.isnan(steps), 0, steps) + self.zero_point, limits.min, limits.max)


@operator("_dequantize", inputs=["data", "addend?"])
class Dequantize(_Coded):
    """Return the values that the codes in `data` stand for, plus `addend`."""

    def usual_dtypes(self) -> list[DType]:
        return [self.usual_code_dtype(), FLOAT32]

    def infer(self, data: Spec, addend: Spec | None = None) -> Spec:
        self.check_codes("the dtype of data", data.dtype)
        if addend is not None:
            _check_dtype("the dtype of addend", addend.dtype, "float32")
            check_shape("addend", addend, data.shape, "that is the shape of data")
        return Spec(data.shape, FLOAT32)

    def reference(self, data: Array, addend: Array | None = None) -> Array:
        values = (data.astype(np.float32) - np.float32(self.zero_point)) * np.float32(self.scale)
        return values if addend is None else values + addend


class OnCodes(_Coded, Layer):
    """A layer whose `data` is codes. Its sums are exact.

    float32 weights are first rounded to int8, with a scale for each filter. The result is float32, or with a `dtype`
    of int32 the plain sums, for which the weights must be int8 and there is no bias.
    """

    dtype: DType = FLOAT32

    def usual_dtypes(self) -> list[DType]:
        return [self.usual_code_dtype(), FLOAT32 if self.dtype == FLOAT32 else _INT8, FLOAT32]

    def check_parameters(self, data: Spec, *given: Spec | None) -> None:
        self.check_codes("the dtype of data", data.dtype)
        _check_dtype("dtype", self.dtype, "float32", "int32")
        found = self.check_shapes(data, *given)
        _check_dtype("the dtype of weight", found["weight"].dtype, "int8", *["float32"] * (self.dtype == FLOAT32))
        if "bias" in found:
            _check_dtype("the dtype of bias", found["bias"].dtype, "float32")
            _check_dtype("with a bias, dtype", self.dtype, "float32")

    def infer(self, data: Spec, weight: Spec, bias: Spec | None = None) -> Spec:
        shape = super().infer(data, weight, bias).shape
        if self.dtype != FLOAT32 and (depth := math.prod(weight.shape[1:])) > DEEPEST_INT8:
            raise InvalidValueError(f"a sum has {depth} terms, expected at most {DEEPEST_INT8}, which fit in int32")
        return Spec(shape, self.dtype)

    def reference(self, data: Array, weight: Array, bias: Array | None = None) -> Array:
        codes, scales = (weight, np.ones(len(weight))) if weight.dtype == np.int8 else rounded_weights(weight)
        sums = super().reference(data.astype(np.float64) - self.zero_point, codes.astype(np.float64))
        if self.dtype != FLOAT32:
            return sums.astype(np.int64)
        along_filters = (-1, *[1] * (weight.ndim - 2))
        values = sums * (scales.astype(np.float64) * self.scale).reshape(along_filters)
        return values if bias is None else values + bias.reshape(along_filters)

    def error_scale(self, data: Array, weight: Array, bias: Array | None = None) -> Array:
        return np.abs(self.reference(data, weight)) + (0 if bias is None else np.abs(bias).max())

    gradient = None


@operator("_int8_Convolution", inputs=["data", "weight", "bias?"])
class Int8Convolution(OnCodes, Convolution):
    """Convolve 8-bit codes with int8 weights, or with float32 ones that it rounds. Padding stands for zero."""


@operator("_int8_FullyConnected", inputs=["data", "weight", "bias?"])
class Int8FullyConnected(OnCodes, FullyConnected):
    """Multiply 8-bit codes by int8 weights, or by float32 ones that it rounds."""
