"""Elementwise references, against Python's own arithmetic."""

import math

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from mxlite._ops.pointwise.elementwise import FORMS
from mxlite._ops.pointwise.functions import FUNCTIONS
from mxlite._ops.scalars import as_dtype
from mxlite._runtime import function
from tests.ops.arrays import assert_close, call, sample
from tests.ops.pointwise.cases import CASES

NAN, INF = math.nan, math.inf

BINARY = "add subtract multiply divide mod power maximum minimum equal not_equal greater greater_equal lesser"
BINARY += " lesser_equal logical_and logical_or logical_xor"


def test_every_function_of_nd_has_a_case():
    assert CASES.keys() == {name for name, row in FUNCTIONS.items() if row.is_operator and "." not in name}


@pytest.mark.parametrize("name", CASES)
def test_function_against_python(name):
    case, row = CASES[name], FUNCTIONS[name]
    x = np.linspace(*case.domain, 6)
    operands = [x, np.roll(x, 2)][: row.operands]
    expected = np.array(list(map(case.exact, *(each.tolist() for each in operands))), float)
    apply = function(FORMS[name]["arrays"])
    assert_close(call(apply, *operands), expected)
    if row.integers != "truth":
        assert np.isnan(call(apply, *(each * NAN for each in operands))).all()
    if row.keeps_zero:
        assert not call(apply, *(each * 0 for each in operands)).any()


def test_hard_sigmoid():
    assert_close(call(nd.hard_sigmoid, np.array([-3, 0.4, 3, NAN])), np.array([0, 0.58, 1, NAN]))


def test_erfinv_keeps_its_digits_near_zero_and_one():
    small, gaps = np.geomspace(1e-300, 0.5, 200), 2.0 ** -np.arange(1, 54)
    np.testing.assert_allclose([math.erf(y) for y in call(nd.erfinv, small)], small, rtol=1e-15)
    np.testing.assert_allclose([math.erfc(y) for y in call(nd.erfinv, 1 - gaps)], gaps, rtol=2e-14)
    np.testing.assert_array_equal(call(nd.erfinv, np.array([0, -1, 1, 1.5, -INF])), [0, -INF, INF, NAN, NAN])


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


@pytest.mark.parametrize("name", BINARY.split())
def test_binary_function_with_arrays_and_numbers(name):
    function, expected = getattr(nd, "modulo" if name == "mod" else name), CASES[name].exact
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
