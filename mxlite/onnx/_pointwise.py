"""Rows for pointwise operators, casts and activations."""

import functools
import math
import operator
from typing import Any, Literal

import numpy

from mxlite import nd
from mxlite._ops.headroom import at_least_float32
from mxlite.onnx._table import Array, DType, Function, Operand, cast, namespace, np, npx, row

_LARGEST = {code: float(numpy.finfo(code).max) for code in "efd"}
_UNARY = {name: name.lower() for name in "Abs Ceil Cos Cosh Exp Expm1 Floor IsNaN Log Log1p Sign Sin Sinh".split()}  # noqa: SIM905
_UNARY |= {name: name.lower() for name in ("Reciprocal", "Sqrt", "Tan", "Tanh")}
_UNARY |= {f"A{name}": f"arc{name}" for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh")}
_UNARY |= {"Neg": "negative", "Not": "logical_not", "BitwiseNot": "invert", "Round": "rint"}
_BINARY: dict[str, Function] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Equal": operator.eq,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
}
for _name in ("And", "Or", "Xor"):
    _BINARY[_name] = _BINARY[f"Bitwise{_name}"] = getattr(operator, f"__{_name.lower()}__")


def _unary(name: str) -> Function:
    ours, numpys = getattr(np, name), getattr(numpy, name)
    return lambda x: numpys(x) if type(x) is numpy.ndarray else ours(x)


def _operands(a: Array, b: Operand) -> Array: ...


def _binary(function: Function) -> Function:
    """Give it a row's signature. A step calls a partial's function itself, with no frame of Python between."""
    return functools.update_wrapper(functools.partial(function), _operands)


for _name, _spelling in _UNARY.items():
    row(_name, host=True)(_unary(_spelling))
for _name, _function in _BINARY.items():
    row(_name, host=True)(_binary(_function))

row("Max", host=True)(lambda *xs: functools.reduce(namespace(xs[0]).maximum, xs))
row("Min", host=True)(lambda *xs: functools.reduce(namespace(xs[0]).minimum, xs))
row("Sum", host=True)(lambda *xs: functools.reduce(operator.add, xs))
row("Mean")(lambda *xs: cast(functools.reduce(operator.add, map(at_least_float32, xs)) / len(xs), xs[0].dtype))
row("Identity", host=True)(lambda x: x)
row("Where", host=True)(lambda condition, x, y: namespace(x).where(condition, x, y))
row("Relu")(lambda x: npx.relu(x) if x.dtype.kind == "f" else np.maximum(x, 0))
row("Sigmoid")(lambda x: npx.sigmoid(x))
row("Erf")(lambda x: npx.erf(x) if x.dtype.kind == "f" else npx.erf(x.astype("float64")).astype(x.dtype))
row("Softplus")(lambda x: npx.activation(x, "softrelu"))
row("Softsign")(lambda x: npx.activation(x, "softsign"))
row("LeakyRelu")(lambda x, *, alpha=0.01: npx.leaky_relu(x, slope=alpha))
row("Elu")(lambda x, *, alpha=1.0: npx.leaky_relu(x, act_type="elu", slope=alpha))
row("PRelu")(lambda x, slope: np.where(x < 0, x * slope, x))
row("HardSigmoid")(lambda x, *, alpha=0.2, beta=0.5: nd.hard_sigmoid(x, alpha, beta))
row("HardSwish")(lambda x: x * nd.hard_sigmoid(x, 1 / 6, 0.5))


# ONNX's own definitions of these two give a scalar an axis, and round the attributes of integers.
@row("Celu")
def _celu(x: Array, *, alpha: float = 1) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0) / alpha))


@row("Shrink")
def _shrink(x: Array, *, bias: float = 0, lambd: float = 0.5) -> Array:
    return cast(np.where(x < -lambd, x + float(bias), np.where(x > lambd, x - float(bias), 0)), x.dtype)


@row("Gelu")
def _gelu(x: Array, *, approximate: Literal["none", "tanh"] = "none") -> Array:
    return npx.gelu(x, approximate)


def _check_divisor(b: Array) -> None:
    if b.dtype.kind != "f" and not b.all():
        raise ZeroDivisionError("an integer is divided by zero")


@row("Div", host=True)
def _divide(a: Array, b: Operand) -> Array:
    if a.dtype.kind == "f":
        return a / b
    _check_divisor(b)
    return (a - namespace(a).fmod(a, b)) // b  # It rounds towards zero.


@row("Mod", host=True)
def _modulo(a: Array, b: Array, *, fmod: Literal[0, 1] = 0) -> Array:
    _check_divisor(b)
    return namespace(a).fmod(a, b) if fmod else a % b


@row("Pow", host=True)
def _power(x: Array, y: Operand) -> Array:
    if type(y) is float and x.dtype.kind == "f" and y in (2, 3):
        return x * x if y == 2 else x * x * x
    if x.dtype.kind == "f" or type(y) is float or y.dtype.kind == "f":
        return cast(x**y, x.dtype)
    # NumPy refuses a negative exponent. The reciprocal rounds to 0, unless the base is 1 or -1.
    powers = x.astype("int64") ** abs(y).astype("int64")
    return cast(namespace(x).where((y < 0) & (abs(x) != 1), 0, powers), x.dtype)


@row("BitShift")
def _shift(x: Array, y: Array, *, direction: Literal["LEFT", "RIGHT"]) -> Array:
    return x << y if direction == "LEFT" else x >> y


@row("IsInf")
def _is_infinite(x: Array, *, detect_negative: int = 1, detect_positive: int = 1) -> Array:
    return ((x == -math.inf) & bool(detect_negative)) | ((x == math.inf) & bool(detect_positive))


@row("Clip")
def _clip_to_attributes(x: Array, *, min: float = -_LARGEST["f"], max: float = _LARGEST["f"]) -> Array:
    return _clip(x, min, max)


@row("Clip", since=11)
def _clip(x: Array, low: Operand = None, high: Operand = None) -> Array:
    if largest := _LARGEST.get(x.dtype.char):  # A bound that is left out is finite.
        low, high = -largest if low is None else low, largest if high is None else high
    if type(low) is type(high) is float and low <= high:
        return np.clip(x, low, high)
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


# `saturate` and `round_mode` concern only 8-bit floats, which are refused.
@row("Cast", host=True)
def _cast(x: Array, *, to: DType, saturate: int = 1, round_mode: str = "up") -> Array:
    return cast(x, to)


@row("CastLike", host=True)
def _cast_like(x: Array, like: Array, *, saturate: int = 1, round_mode: str = "up") -> Array:
    return cast(x, like.dtype)


@row("BitCast")
def _reinterpret(x: Array, *, to: DType) -> Any:
    return np.array(x.asnumpy().view(to))
