"""Elements and full reductions are values, as NumPy's are, and still carry gradients."""

import copy
import gc
import json
import numbers
import operator
import pickle
import weakref

import numpy
import pytest

import mxlite as mx
from mxlite import autograd, gluon, nd, np, npx
from tests.np.agreement import DTYPES, assert_same
from tests.versions import need_numpy

KINDS = [float, int, complex, numbers.Integral, numbers.Real, numbers.Number, numpy.generic, numpy.floating]
KINDS += [numpy.integer, numpy.bool, np.float32, np.float64, np.complex64, np.int64]


def variable(dtype="float32"):
    x = np.array([1, 2, 3], dtype)
    x.attach_grad()
    return x


def assert_is_value(ours, theirs):
    assert_same(ours, theirs)
    assert [isinstance(ours, kind) for kind in KINDS] == [isinstance(theirs, kind) for kind in KINDS]
    assert np.isscalar(ours) and not np.iterable(ours) and {theirs: 1}[ours]
    for function in (repr, str, hash, bool, complex, "{:>9}".format, operator.methodcaller("item")):
        assert function(ours) == function(theirs)
    for again in (pickle.loads(pickle.dumps(ours)), copy.copy(ours), copy.deepcopy(ours), ours.detach(), ours[()]):
        assert_same(again, theirs)
    assert_same(np.array([ours, ours]), numpy.array([theirs, theirs]))
    numpy.testing.assert_array_equal(numpy.array([ours]), numpy.array([theirs]), strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_elements_and_reductions_are_values(dtype):
    ours, theirs = np.arange(3).astype(dtype), numpy.arange(3).astype(dtype)
    for take in (lambda x: x[0], lambda x: x[-1], lambda x: x.max(), lambda x: x @ x, lambda x: x[1] * x[2]):
        assert_is_value(take(ours), take(theirs))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_recorded_ones_are_values_too(dtype):
    with autograd.record():
        low = high = variable(dtype).sum()
        low -= 1
    assert_is_value(high, numpy.dtype(dtype).type(6))
    assert_is_value(low, numpy.dtype(dtype).type(5))


@pytest.mark.parametrize(
    "line",
    [
        *["x[0, ...]", "x[0][...]", "np.array(x[0])", "np.asarray(x[0])[()]", "np.array(2.0) + 1", "-np.array(2)"],
        *["x[:1].reshape(())", "x[:1].squeeze()", "np.reshape(x[:1], ())", "x[0].reshape(1)", "x[0][None]"],
        *["x[0].astype('f2')", "x[0].real", "round(x[0] / 3, 2)", "divmod(x[2], 2)", "x[0] + [1, 2]", "x[0] * x"],
        *["np.astype(x[0], 'i4')", "np.from_dlpack(x[0] if np is not numpy else x[0, ...])"],
        *["x.std()", "np.linalg.norm(x)", "np.exp(x[0])", "np.float32(x[0])", "np.float16(x)", "x[0].sum()"],
        *["x.all() & x.any()", "~x.all()", "numpy.True_ ^ x.all()", "x[0] < x[1]", "x[0] == None", "2 ** x[1]"],
    ],
)
@pytest.mark.parametrize("is_recorded", [False, True])
def test_numpy_decides_between_scalar_and_array(line, is_recorded):
    if line.startswith("np.astype"):
        need_numpy("2.1", "astype refused scalars")
    expected = eval(line, {"np": numpy, "numpy": numpy, "x": numpy.array([1, 2, 3], "float32")})
    with autograd.record() if is_recorded else autograd.pause():
        assert_same(eval(line, {"np": np, "numpy": numpy, "x": variable()}), expected)


def test_booleans_are_two_objects():
    x = np.arange(2)
    assert x.any() is np.True_ and x.all() is (x > 0)[0] is np.False_


def test_nothing_changes_a_scalar():
    total = np.arange(4.0).sum()
    total.as_nd_ndarray()[...] = 0
    np.asarray(total)[...] = 0
    with pytest.raises(TypeError):
        total[...] = 0
    with pytest.raises(TypeError):
        np.add(1, 2, out=total)
    assert json.dumps(total) == "6.0"


def test_a_list_is_repeated_in_place():
    items = same = [0]
    items *= np.arange(3).sum()
    assert same == [0, 0, 0]


def test_numpys_arrays_stay_numpys():
    mean, values = np.arange(3.0).mean(), numpy.ones(2)
    results = values * mean, mean * values, numpy.add(values, mean), numpy.append(values, mean)
    assert {type(each) for each in results} == {numpy.ndarray}


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(
    "line",
    [
        *["s + s", "sum([s, s])", "2.0 * s", "s * np.ones(2)", "numpy.ones(2) * s", "s * numpy.ones(2)"],
        *["numpy.float64(2) * s", "numpy.float32(2) * s", "numpy.int64(2) * s", "np.float64(2) * s"],
        *["numpy.add(s, s)", "numpy.stack([s, s])", "np.array([s, s])", "np.mean([s, s]) * 2", "s.astype('f8') * 2"],
        *["np.float32(2 * x)", "np.float64(2 * s)", "np.half([s, s])", "np.double(x) * 2", "type(s)(s) * 2"],
        *["nd.relu(s) * 2", "npx.relu(s) * 2", "nd.add_n(s, s)", "nd.ones(2) * s", "s.as_nd_ndarray() * 2"],
        *["2 * (x[0] + x[1] + x[2])", "s * (x > 1).sum()", "s.reshape(1) * 2", "s.copy().clip(0, 9).real * 2"],
    ],
)
def test_gradients_pass_through(line, dtype):
    x = variable(dtype)
    with autograd.record():
        s = x.sum()
        total = 0
        total += eval(line, {"np": np, "numpy": numpy, "nd": nd, "npx": npx, "x": x, "s": s}).sum() + s
    total.backward()
    assert x.grad.tolist() == [3, 3, 3]


def test_a_scalar_can_be_a_variable():
    w = np.ones(2, "float32").sum()
    w.attach_grad()
    with autograd.record():
        loss = numpy.float64(3) * w * w
    assert autograd.grad(loss, w, retain_graph=True)[0] == 12
    loss.backward()
    assert w.grad == 12


def test_a_recorded_scalar_is_not_written_or_read_as_a_number():
    with autograd.record():
        s = variable("float64").sum()
        with pytest.raises(mx.MXNetError, match="recorded"):
            np.zeros(2)[0] = s
        with pytest.raises(TypeError, match="no gradient"):
            nd.clip(nd.ones(2), 0, s)


def test_a_function_takes_scalars_and_is_collected():
    class Square(autograd.Function):
        def forward(self, s):
            self.save_for_backward(s)
            return s * s

        def backward(self, grad):
            assert type(grad) is type(self.saved_tensors[0]) is np.ndarray
            return 2 * grad * self.saved_tensors[0]

    x, square = variable(), Square()
    with autograd.record():
        square.result = square(x.sum())
    square.result.backward(retain_graph=True)
    assert x.grad.tolist() == [12, 12, 12]
    alive = weakref.ref(square)
    del square
    gc.collect()
    assert alive() is None


def test_the_rest_of_mxlite_takes_scalars():
    s = np.array([1, 2], "float32").sum()
    metric = mx.metric.Loss()
    metric.update(None, s)
    assert metric.get()[1] == 3
    assert gluon.nn.Activation("relu")(s) == s.asnumpy() == s.asscalar() == nd.array(s).asscalar() == 3
    assert next(iter(gluon.data.DataLoader(np.arange(4.0), 4))).asnumpy().tolist() == [0, 1, 2, 3]
    assert s.__array_namespace__() is np and type(nd.array(s)) is np.ndarray
    assert (np.ones(2).as_in_ctx(mx.cpu(1))[0] + 1).ctx == mx.cpu(1)


@pytest.mark.parametrize("name", ["float16", "float32", "float64", "complex64", "complex128"])
def test_the_types_stand_for_numpys(name):
    ours, theirs = getattr(np, name), getattr(numpy, name)
    assert ours == theirs == ours == np.zeros(1, ours).dtype == numpy.dtype(ours) and {theirs: 1}[ours]
    assert not operator.ne(ours, theirs) and ours != np.int32
    assert np.issubdtype(theirs, ours) and np.issubdtype(ours, np.inexact) and np.isdtype(ours, "numeric")
    assert np.isdtype(theirs, ours) and np.isdtype(theirs, ("bool", ours)) and not np.isdtype(np.int32, ours)
    assert isinstance(theirs(1), ours) and ours(1) == 1 and pickle.loads(pickle.dumps(ours)) is ours


def test_numpy_copies_a_recorded_scalar_into_an_array():
    x = np.ones(3, "float32")
    x.attach_grad()
    with autograd.record():
        loss = x.sum()
    copied = numpy.array(loss)
    assert (copied.shape, copied.dtype, copied.item()) == ((), "float32", 3)
    assert numpy.array(loss, "float64").dtype == "float64"
