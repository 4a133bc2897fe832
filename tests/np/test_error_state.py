"""`errstate` and `seterr` are obeyed, whichever kernel serves a call."""

import contextvars
import warnings

import numpy
import pytest

import mxlite as mx
from mxlite import autograd, np
from tests.versions import need_numpy

LINES = [
    *["x / 0", "1 / (x - x)", "np.log(-x)", "np.sqrt(-x)", "np.exp(x)", "np.exp(-x)", "x * x", "x**2", "x ** 3.5"],
    *["x @ x", "np.dot(x, x)", "x[:4].sum()", "x[:4:2].sum()", "x.prod()", "x.astype('f2')"],
    *["x[0] * x[0]", "i[1] // i[0]", "x.sum()", "x[::2].sum()"],
    *["i // 0", "i % (i - i)", "np.arcsin(x)", "np.exp(i * 1e3, out=np.empty(x.shape))", "x - 1", "x > 0", "i + i"],
]


def errors_of(line, np, size, is_recorded):
    x, found = np.full(size, 3e38, "float32"), []
    if is_recorded:
        x.attach_grad()
    with np.errstate(all="call", call=lambda error, flags: found.append(error)), autograd.record():
        eval(line, {"np": np, "x": x, "i": np.arange(size)})
    return found


@pytest.mark.parametrize(("size", "is_recorded"), [(4, False), (4, True), (100_000, False)])
@pytest.mark.parametrize("line", LINES)
def test_reports_what_numpy_reports(line, size, is_recorded):
    if "np.dot" in line:
        need_numpy("2.4", "older ones may report no errors from dot")
    assert errors_of(line, np, size, is_recorded) == errors_of(line, numpy, size, False)


def test_raises_warns_and_ignores():
    x = np.zeros(2)
    with numpy.errstate(divide="raise"), pytest.raises(FloatingPointError, match="divide by zero"):
        np.log(x)
    with np.errstate(divide="warn"), pytest.warns(RuntimeWarning, match="divide by zero"):
        np.log(x)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with np.errstate(divide="ignore"):
            assert np.log(x)[0] == -np.inf
        assert np.log(x)[0] == -np.inf


def test_seterr_lasts():
    def divide():
        np.seterr(all="raise")
        x = np.ones(2)
        x /= 0

    with pytest.raises(FloatingPointError):
        contextvars.copy_context().run(divide)


def test_a_finite_result_is_not_computed_twice():
    x, before = np.ones(2), mx.stats()["fallbacks"]
    with np.errstate(divide="raise"):
        assert (x / 2).tolist() == [0.5, 0.5]
    assert mx.stats()["fallbacks"] == before


@pytest.mark.parametrize(("value", "dtype"), [(1e300, "float32"), (numpy.nan, "int32")])
def test_an_assignment_reports_its_cast(value, dtype):
    x = np.zeros(2, dtype)
    with np.errstate(all="raise"), pytest.raises(FloatingPointError, match="cast"):
        x[:] = np.full(2, value)
