"""Rows for quantized models, in the QDQ, QLinear and dynamic forms.

DequantizeLinear and the integer products give lazy values. The calls that their readers make of them fuse, so a layer,
its scales, its bias, a residual and the next QuantizeLinear are one int8 kernel.
"""

import ctypes
import functools
import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy

from mxlite._runtime import calls
from mxlite.onnx import _layers, _pointwise  # noqa: F401
from mxlite.onnx._codes import (
    Coded,
    Codes,
    Scale,
    Stored,
    Zero,
    ZeroPoint,
    dense,
    read_scale,
    read_zero_point,
    spread,
    spread_zero,
    weights,
)
from mxlite.onnx._layers import AutoPad, Axes
from mxlite.onnx._model import dtype_of
from mxlite.onnx._movement import transpose
from mxlite.onnx._table import Array, Function, Reader, cast, find_row, looks_into, np, row

_MICROSOFT = "com.microsoft"
_ONE = 1.0
_FLOAT32, _UINT8 = numpy.dtype("float32"), numpy.dtype("uint8")
OptionalDType = Annotated[Any, Reader(lambda code: dtype_of(code) if code else None)]


def _plain(name: str) -> Function:
    found = find_row("", name, 13)
    assert found is not None
    return found.function


def quantize(
    x: Array,
    scale: Scale,
    zero: Zero = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: OptionalDType = None,
    precision: OptionalDType = None,
    saturate: int = 1,  # It concerns only 8-bit floats, which are refused.
) -> Array:
    dtype = numpy.dtype(output_dtype or (zero.dtype if zero else "uint8"))
    scale, shift = spread(scale, x.shape, axis, block_size), spread_zero(zero, dtype, x.shape, axis, block_size)
    x = cast(x, precision or getattr(scale, "dtype", "float32"))
    if type(scale) is float and type(shift) is int and dtype.itemsize == 1 and x.dtype == numpy.float32 and x.ndim:
        return calls._quantize(x, scale=scale, zero_point=shift, dtype=dtype.type)
    if type(scale) is not float and not (scale := cast(scale, x.dtype)).all():
        raise ValueError("a scale is 0, expected a number that values can be divided by")
    steps, limits = cast(np.rint(x / scale), "float32" if dtype.itemsize < 4 else "float64"), numpy.iinfo(dtype)
    return np.clip(np.where(np.isnan(steps), 0, steps) + shift, limits.min, limits.max).astype(dtype)


def _dequantize(
    x: Codes, scale: Scale, zero: Zero = None, *, axis: int = 1, block_size: int = 0, output_dtype: OptionalDType = None
) -> Coded:
    return Coded(x, scale, zero, axis, block_size, output_dtype)


for _domain in "", _MICROSOFT:
    row("QuantizeLinear", domain=_domain)(quantize)
    row("DequantizeLinear", domain=_domain, is_lazy=True)(_dequantize)


def _in_own_range(x: Array) -> tuple[Array, float, int]:
    """Return uint8 codes that cover `x` and 0, their scale and their zero point. A scale of NaN hands NaN on."""
    if not (x.size and x.ndim):
        codes, scale, zero = _in_own_range(np.append(x, np.zeros(1, x.dtype)))
        return codes[: x.size].reshape(x.shape), scale, zero
    least, most = calls.min(x), calls.max(x)  # Both are called before either is read, so that one pass finds them.
    low, high = min(least.item(), 0), max(most.item(), 0)
    if not math.isfinite(low + high):
        return np.zeros(x.shape, "uint8"), math.nan, 0
    scale = _rounded(_rounded(high / 2 - low / 2) / 127.5) or 1.0
    zero = min(round(_rounded(-low / scale)), 255)
    return calls._quantize(x, scale=scale, zero_point=zero), scale, zero


def _rounded(value: float) -> float:
    return ctypes.c_float(value).value


@row("DynamicQuantizeLinear", outputs=3)
def _quantize_dynamically(x: Array) -> list[Array]:
    codes, scale, zero = _in_own_range(x)
    return [codes, np.full((), scale, _FLOAT32), np.full((), zero, _UINT8)]


def _fully_connected(codes: Array, filters: Array, **coding: Any) -> Array:
    return calls._int8_FullyConnected(codes, filters, num_hidden=len(filters), flatten=False, **coding)


def _convolution(x: Coded, w: Coded, *, group: int = 1, **attributes: Any) -> Function:
    window = _layers.convolution_window(x.codes, w.codes, **attributes)
    is_even = window.before == window.after

    def layer(codes: Array, filters: Array, **coding: Any) -> Array:
        return calls._int8_Convolution(
            codes if is_even else window.padded(codes, x.zero),
            filters,
            kernel=window.kernel,
            stride=window.strides,
            dilate=window.dilations,
            pad=window.before if is_even else (),
            num_filter=len(filters),
            num_group=group,
            **coding,
        )

    return layer


def _filters(x: Any, w: Any, axis: int, ranks: Sequence[int] = (2,)) -> Any:
    """Return the `Filters` of `w`, if an int8 kernel can multiply the two."""
    fits = isinstance(x, Coded) and isinstance(w, Coded) and x.is_data and x.codes.ndim > 1 and w.codes.ndim in ranks
    return w.filters(axis) if fits else None


_IMAGES = 3, 4, 5


@looks_into("Conv")
def _convolve(x: Any, w: Any, b: Any = None, **attributes: Any) -> Array:
    if not (filters := _filters(x, w, 0, _IMAGES)):
        return _layers.convolve(dense(x), dense(w), dense(b), **attributes)
    y = filters.values(_convolution(x, w, **attributes), x, attributes.get("group", 1))
    return y if b is None else y + dense(b).reshape(filters.scales.shape)


@looks_into("MatMul")
def _multiply(a: Any, b: Any) -> Array:
    return filters.values(_fully_connected, a) if (filters := _filters(a, b, 1)) else dense(a) @ dense(b)


@looks_into("Gemm")
def _gemm(a: Any, b: Any, c: Any = None, *, alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0) -> Any:
    if transA or not (filters := _filters(a, b, 0 if transB else 1)):
        return _plain("Gemm")(dense(a), dense(b), dense(c), alpha=alpha, beta=beta, transA=transA, transB=transB)
    y = filters.values(_fully_connected, a)
    y = y if alpha == 1 else y * alpha
    return y if c is None or beta == 0 else y + (dense(c) if beta == 1 else dense(c) * beta)


@looks_into("Add")
def _add(a: Any, b: Any) -> Array:
    coded, other = (b, dense(a)) if isinstance(b, Coded) else (a, dense(b))
    if isinstance(coded, Coded) and coded.is_plain and (other.shape, other.dtype) == (coded.codes.shape, coded.dtype):
        return calls._dequantize(coded.codes, other, scale=coded.scale, zero_point=coded.zero)
    return dense(coded) + other


class Sums:
    """A lazy value: the int32 sums of an integer product. A cast has the kernel give float32, so what follows fuses."""

    def __init__(self, compute: Function) -> None:
        self.compute = compute

    @functools.cached_property
    def array(self) -> Array:
        return self.compute("int32")


@looks_into("Cast")
def _cast(x: Any, *, to: Any, **_: Any) -> Array:
    return x.compute("float32") if type(x) is Sums and to == _FLOAT32 else cast(x.array, to)


def _operand(codes: Any, scale: Any, zero: Any, is_left: bool) -> Coded:
    """Return an operand of a product. For a batch of matrices, its scales and zero points may be a batch too."""
    if max(getattr(scale, "ndim", 0), len(zero.shape) if zero else 0) < 2:
        return weights(codes, scale, zero, -2 if is_left else -1)
    result = Coded(codes, _ONE, zero and zero._replace(value=0, shape=()), dtype=getattr(scale, "dtype", None))
    result.scale = scale
    if zero:
        result.zero = zero.value if type(zero.value) is int else np.array(zero.value)
    return result


def _centred_layer(b: Stored, zero: Any) -> Function | None:
    """Return the one call that multiplies codes by `b`, if its zero points can be taken off beforehand."""
    filters = _operand(b, _ONE, zero, False).filters(1) if b.codes.ndim == 2 else None
    if not filters or filters.offsets is not None:
        return None
    codes, count, layer = filters.codes, len(filters.codes), calls._int8_FullyConnected
    return lambda a, shift, dtype: layer(
        a, codes, num_hidden=count, no_bias=True, flatten=False, zero_point=shift, dtype=dtype
    )


@row("MatMulInteger", is_lazy=True)
def _multiply_integers(a: Array, b: Codes, a_zero: Array = None, b_zero: Zero = None) -> Sums:
    # Transformers have dozens of these, and on short inputs the general way would cost more than the kernel.
    is_usual = type(b) is Stored and a_zero is not None and a_zero.size == 1 and a_zero.dtype == a.dtype
    if is_usual and a.ndim > 1 and a.size and (layer := b.made(_centred_layer, b_zero)):
        return Sums(functools.partial(layer, a, a_zero.item()))
    left = _operand(a, _ONE, None if a_zero is None else read_zero_point(a_zero), True)
    if filters := _filters(left, right := _operand(b, _ONE, b_zero, False), 1):
        return Sums(functools.partial(filters.sums, _fully_connected, left))
    return Sums(lambda dtype: _wrapped(left.steps("float64") @ right.steps("float64"), dtype))


def _wrapped(sums: Array, dtype: Any) -> Array:
    return cast(np.asarray(sums).astype("int64").astype("int32"), dtype)


@row("ConvInteger", is_lazy=True)
def _convolve_integers(
    x: Array,
    w: Codes,
    x_zero: Zero = None,
    w_zero: Zero = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Axes = (),
    group: int = 1,
    kernel_shape: Axes = (),
    pads: Axes = (),
    strides: Axes = (),
) -> Sums:
    data, weight = Coded(x, _ONE, x_zero), weights(w, _ONE, w_zero, 0)
    attributes: dict[str, Any] = {"auto_pad": auto_pad, "dilations": dilations, "group": group}
    attributes |= {"kernel_shape": kernel_shape, "pads": pads, "strides": strides}
    if filters := _filters(data, weight, 0, _IMAGES):
        return Sums(functools.partial(filters.sums, _convolution(data, weight, **attributes), data, groups=group))
    sums = _layers.convolve(data.steps("float64"), weight.steps("float64"), **attributes)
    return Sums(functools.partial(_wrapped, sums))


def _bias(codes: Any, data_scale: Any, weight_scale: Any) -> Array:
    """Return the values of int32 codes whose scale is that of the sums."""
    if isinstance(codes, Stored):
        return codes.made(_stored_bias, data_scale, weight_scale)
    return None if codes is None else codes.astype("float32") * (data_scale * weight_scale)


def _stored_bias(stored: Stored, *scales: Any) -> Array:
    return _bias(stored.codes, *scales)


def _channels_first(x: Array, is_last: int) -> Array:
    return transpose(x, perm=(0, x.ndim - 1, *range(1, x.ndim - 1))) if is_last else x


def _channels_back(x: Array, is_last: int) -> Array:
    return transpose(x, perm=(0, *range(2, x.ndim), 1)) if is_last else x


@row("QLinearConv")
@row("QLinearConv", domain=_MICROSOFT)
def _convolve_codes(
    x: Array,
    x_scale: Scale,
    x_zero: Zero,
    w: Codes,
    w_scale: Scale,
    w_zero: Zero,
    y_scale: Scale,
    y_zero: Zero,
    b: Codes = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    channels_last: int = 0,
    dilations: Axes = (),
    group: int = 1,
    kernel_shape: Axes = (),
    pads: Axes = (),
    strides: Axes = (),
) -> Array:
    y = _convolve(
        Coded(_channels_first(x, channels_last), x_scale, x_zero),
        weights(w, w_scale, w_zero, 0),
        _bias(b, x_scale, w_scale),
        auto_pad=auto_pad,
        dilations=dilations,
        group=group,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    return _channels_back(quantize(y, y_scale, y_zero), channels_last)


def _product(a: Array, a_scale: Any, a_zero: Any, b: Any, b_scale: Any, b_zero: Any) -> Array:
    a_scale, b_scale = (each if type(each) is float else cast(each, "float32") for each in (a_scale, b_scale))
    return _multiply(_operand(a, a_scale, a_zero, True), _operand(b, b_scale, b_zero, False))


@row("QLinearMatMul")
def _multiply_codes(
    a: Array, a_scale: Scale, a_zero: Zero, b: Codes, b_scale: Scale, b_zero: Zero, y_scale: Scale, y_zero: Zero
) -> Array:
    return quantize(_product(a, a_scale, a_zero, b, b_scale, b_zero), y_scale, y_zero, axis=-2, precision="float32")


@row("MatMulIntegerToFloat", domain=_MICROSOFT)
def _multiply_to_floats(
    a: Array, b: Codes, a_scale: Scale, b_scale: Scale, a_zero: Zero = None, b_zero: Zero = None, bias: Array = None
) -> Array:
    y = _product(a, a_scale, a_zero, b, b_scale, b_zero)
    return cast(y if bias is None else y + bias, getattr(a_scale, "dtype", "float32"))


@row("DynamicQuantizeMatMul", domain=_MICROSOFT)
def _multiply_dynamically(a: Array, b: Codes, b_scale: Scale, b_zero: Zero = None, bias: Array = None) -> Array:
    codes, scale, zero = _in_own_range(a)
    a_scale = scale if scale > 0 else np.array(scale, "float32")
    return _multiply_to_floats(codes, b, a_scale, b_scale, ZeroPoint(zero, codes.dtype, ()), b_zero, bias)


@row("QGemm", domain=_MICROSOFT)
def _gemm_codes(
    a: Array,
    a_scale: Scale,
    a_zero: Zero,
    b: Codes,
    b_scale: Scale,
    b_zero: Zero,
    c: Codes = None,
    y_scale: Scale = None,
    y_zero: Zero = None,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    left, right = Coded(a.T if transA else a, a_scale, a_zero), weights(b, b_scale, b_zero, 0 if transB else 1)
    y = _gemm(left, right, _bias(c, a_scale, b_scale), alpha=alpha, beta=alpha, transB=transB)
    return y if y_scale is None else quantize(y, y_scale, y_zero)


def _like(codes: Array, y: Array, scale: Any, zero: Any) -> Array:
    return quantize(y, scale, zero, output_dtype=codes.dtype)


def _of_two(function: Function) -> Function:
    def call(
        a: Array, a_scale: Scale, a_zero: Zero, b: Array, b_scale: Scale, b_zero: Zero, scale: Scale, zero: Zero = None
    ) -> Array:
        return _like(a, function(Coded(a, a_scale, a_zero), Coded(b, b_scale, b_zero)), scale, zero)

    return call


row("QLinearAdd", domain=_MICROSOFT)(_of_two(_add))
row("QLinearMul", domain=_MICROSOFT)(_of_two(lambda a, b: a.array * b.array))


@row("QLinearSigmoid", domain=_MICROSOFT)
def _sigmoid(x: Array, x_scale: Scale, x_zero: Zero, scale: Scale, zero: Zero = None) -> Array:
    return _like(x, _plain("Sigmoid")(Coded(x, x_scale, x_zero).array), scale, zero)


@row("QLinearLeakyRelu", domain=_MICROSOFT)
def _leak(x: Array, x_scale: Scale, x_zero: Zero, scale: Scale, zero: Zero = None, *, alpha: float = 0.01) -> Array:
    return _like(x, _plain("LeakyRelu")(Coded(x, x_scale, x_zero).array, alpha=alpha), scale, zero)


@row("QLinearConcat", domain=_MICROSOFT)
def _join(scale: Scale, zero: Zero, *triples: Array, axis: int) -> Array:
    parts = zip(triples[::3], map(read_scale, triples[1::3]), map(read_zero_point, triples[2::3]), strict=True)
    return quantize(np.concatenate([Coded(*part).array for part in parts], axis), scale, zero)


@row("QLinearGlobalAveragePool", domain=_MICROSOFT)
def _average_all(x: Array, x_scale: Scale, x_zero: Zero, scale: Scale, zero: Zero, *, channels_last: int = 0) -> Array:
    y = _plain("GlobalAveragePool")(Coded(_channels_first(x, channels_last), x_scale, x_zero).array)
    return _channels_back(_like(x, y, scale, zero), channels_last)


@row("QLinearAveragePool", domain=_MICROSOFT)
def _average(
    x: Array,
    x_scale: Scale,
    x_zero: Zero,
    scale: Scale,
    zero: Zero = None,
    *,
    kernel_shape: Axes,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    channels_last: int = 0,
    count_include_pad: int = 0,
    pads: Axes = (),
    strides: Axes = (),
) -> Array:
    y = _plain("AveragePool")(
        Coded(_channels_first(x, channels_last), x_scale, x_zero).array,
        kernel_shape=kernel_shape,
        auto_pad=auto_pad,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
        pads=pads,
        strides=strides,
    )
    return _channels_back(_like(x, y, scale, zero), channels_last)


@row("NhwcMaxPool", domain=_MICROSOFT)
def _max_pool(
    x: Array,
    *,
    kernel_shape: Axes,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Axes = (),
    pads: Axes = (),
    strides: Axes = (),
) -> Array:
    window = {"kernel_shape": kernel_shape, "dilations": dilations, "pads": pads, "strides": strides}
    (y,) = _plain("MaxPool")(_channels_first(x, True), auto_pad=auto_pad, ceil_mode=ceil_mode, outputs=1, **window)
    return _channels_back(y, True)
