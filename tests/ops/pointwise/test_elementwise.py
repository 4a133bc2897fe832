"""Elementwise references, against Python's own arithmetic."""

import math
import operator

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from mxlite._ops.scalars import as_dtype
from tests.ops.arrays import assert_close, call, sample

NAN, INF = math.nan, math.inf

SAME_AS_MATH = "sqrt exp expm1 log log2 log10 log1p sin cos tan sinh cosh tanh degrees radians erf"
UNARY = {name: getattr(math, name) for name in SAME_AS_MATH.split()} | {
    "arcsin": math.asin,
    "arccos": math.acos,
    "arctan": math.atan,
    "arcsinh": math.asinh,
    "arctanh": math.atanh,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: x**-0.5,
    "cbrt": lambda x: x ** (1 / 3),
    "rcbrt": lambda x: x ** (-1 / 3),
    "sigmoid": lambda x: 1 / (1 + math.exp(-x)),
    "softsign": lambda x: x / (1 + x),
    "hard_sigmoid": lambda x: x / 5 + 0.5,
}
BINARY = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "modulo": operator.mod,
    "power": operator.pow,
    "maximum": max,
    "minimum": min,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "lesser": operator.lt,
    "lesser_equal": operator.le,
    "logical_and": lambda a, b: bool(a and b),
    "logical_or": lambda a, b: bool(a or b),
    "logical_xor": lambda a, b: bool(a) != bool(b),
}


@pytest.mark.parametrize("name", UNARY)
def test_unary_function(name):
    x = np.array([0.03, 0.4, 0.97, NAN])
    assert_close(call(getattr(nd, name), x), np.array([UNARY[name](value) for value in x.tolist()]))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("round", [-3, -2, -1, 0, 1, 2, 3, 2**23 + 1]),
        ("rint", [-3, -2, -1, 0, 0, 1, 2, 2**23 + 1]),
        ("floor", [-3, -2, -1, 0, 0, 1, 2, 2**23 + 1]),
        ("ceil", [-2, -1, 0, 1, 1, 2, 3, 2**23 + 1]),
        ("trunc", [-2, -1, 0, 0, 0, 1, 2, 2**23 + 1]),
        ("fix", [-2, -1, 0, 0, 0, 1, 2, 2**23 + 1]),
        ("sign", [-1, -1, -1, 1, 1, 1, 1, 1]),
    ],
)
def test_rounding(name, expected):
    x = np.float32([-2.5, -1.5, -0.5, 0.49999997, 0.5, 1.5, 2.5, 2**23 + 1])
    assert call(getattr(nd, name), x).tolist() == expected


@pytest.mark.parametrize("name", ["round", "rint", "floor", "ceil", "trunc", "abs", "relu"])
def test_large_integers_never_pass_through_floats(name):
    assert call(getattr(nd, name), np.int64([2**62 + 1])).tolist() == [2**62 + 1]


@pytest.mark.parametrize("name", BINARY)
def test_binary_function_with_arrays_and_numbers(name):
    function, expected = getattr(nd, name), BINARY[name]
    left, right = [0.0, 2.0, -3.0, 7.0], [2.0, 3.0]
    a, b = nd.array(left, dtype="float64"), nd.array(right, dtype="float64")
    assert function(a.reshape(4, 1), b).asnumpy().tolist() == [[expected(x, y) for y in right] for x in left]
    assert function(a, 2).asnumpy().tolist() == [expected(x, 2) for x in left]
    assert function(2, b).asnumpy().tolist() == [expected(2, y) for y in right]
    assert function(a, 2).dtype == np.float64
    assert function(7, 2) == expected(7, 2)


@pytest.mark.parametrize(
    ("function", "lhs", "rhs", "expected"),
    [
        (nd.broadcast_div, [7, -7, 7, -7, 5, 2**62 + 1], [2, 2, -2, -2, 0, 1], [3, -3, -3, 3, 0, 2**62 + 1]),
        (nd.broadcast_div, [-(2**63), -(2**63)], [-1, 3], [-(2**63), -(2**63 // 3)]),
        (nd.broadcast_mod, [7, -7, 7, -7, 5, -(2**63)], [3, 3, -3, -3, 0, -1], [1, 2, -2, -1, 0, 0]),
        (nd.broadcast_power, [3, 2, 1, -1, -1, 0, 0], [39, -1, -5, -3, -4, -1, 0], [3**39, 0, 1, -1, 1, 0, 1]),
        (nd.broadcast_hypot, [3, 1], [4, 1], [5, 1]),
    ],
)
def test_integer_arithmetic(function, lhs, rhs, expected):
    assert call(function, np.int64(lhs), np.int64(rhs)).tolist() == expected


def test_float_remainder_by_zero_is_zero():
    assert (nd.array([1.5, -1.5]) % 0).asnumpy().tolist() == [0, 0]


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (1.9, "int32", 1),
        (-1.9, "int8", -1),
        (-1, "uint8", 255),
        (300, "int8", 44),
        (NAN, "int32", 0),
        (INF, "int64", 2**63 - 1),
        (-1e30, "int64", -(2**63)),
        (2**62 + 1, "int64", 2**62 + 1),
        (0.5, "bool", True),
        (2049, "float16", 2048),
    ],
)
def test_a_scalar_takes_the_dtype(value, dtype, expected):
    scalar = as_dtype(value, np.dtype(dtype))
    assert (scalar.dtype, scalar.item()) == (dtype, expected)
    assert nd.ones(1, dtype=dtype).slice_assign_scalar(value, (0,), (1,)).asscalar() == expected


def test_nan_rule():
    x = nd.array([NAN, -1, 2])
    for result in (nd.relu(x), nd.clip(x, 0, 5), nd.maximum(x, 0), nd.maximum(nd.zeros(3), x)):
        np.testing.assert_array_equal(result.asnumpy(), [NAN, 0, 2])
    np.testing.assert_array_equal((x % 0).asnumpy(), [NAN, 0, 0])


def test_clip_bounds_saturate_rather_than_wrap():
    assert call(nd.clip, np.uint8([0, 100, 255]), a_min=-1, a_max=300).tolist() == [0, 100, 255]


def test_bool_arrays_compare_and_combine():
    a, b = np.array([True, True, False]), np.array([True, False, False])
    assert call(nd.broadcast_logical_xor, a, b).tolist() == [False, True, False]
    assert call(nd.broadcast_equal, a, b).dtype == bool
    assert call(nd.logical_not, b).tolist() == [False, True, True]
    assert (call(nd.max, b).item(), call(nd.min, b).item()) == (True, False)


def test_add_n_rounds_float16_once():
    assert call(nd.add_n, np.float16([2048]), np.float16([1]), np.float16([1])).tolist() == [2050]


def test_where_chooses_elements_or_rows():
    x, y = np.int32([[1, 2], [3, 4]]), np.int32([[5, 6], [7, 8]])
    assert call(nd.where, np.float32([[0, 0.5], [-1, 0]]), x, y).tolist() == [[5, 2], [3, 8]]
    assert call(nd.where, np.array([False, True]), x, y).tolist() == [[5, 6], [3, 4]]


def test_sgd_clips_before_it_decays():
    weight, grad = sample(6), sample(6, low=-4, high=4)
    step = np.array([max(-1, min(1, g / 2)) for g in grad]) + 0.3 * weight
    assert_close(
        call(nd.sgd_update, weight, grad, lr=0.1, wd=0.3, rescale_grad=0.5, clip_gradient=1), weight - step / 10
    )


@pytest.mark.parametrize("remainder", [lambda x: x % 3, lambda x: 7 % x, lambda x: (x + 5) % x])
def test_a_remainder_of_integers_has_no_gradient(remainder):
    x = nd.array([2, 4])
    x.attach_grad()
    with mx.autograd.record():
        result = remainder(x.astype("int32"))
    result.backward()
    assert x.grad.asnumpy().tolist() == [0, 0]
