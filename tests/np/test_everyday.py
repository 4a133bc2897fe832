"""NumPy as people write it, and the corners where the Array API standard asks for more."""

import inspect
import io
import math
import operator
import pickle

import numpy
import pytest

from mxlite import MXNetError, autograd, np
from tests.np.agreement import assert_agree, assert_same
from tests.versions import need_numpy

EXPRESSIONS = """
    np.r_[v, 0, 1:3], np.c_[v, i], np.mgrid[0:2, 0:1:3j], np.ogrid[0:2, 0:3]
    np.vectorize(lambda a, b: a if a > b else -b)(v, 2), np.vectorize(otypes=[int])(round)(v)
    [(index, float(value)) for index, value in np.ndenumerate(x)], np.broadcast(x, v).shape
    np.lib.stride_tricks.sliding_window_view(v, 2).mean(-1)
    np.array(v, subok=True), np.asarray(a=v), np.require(x.T, "float32", "C"), np.asarray_chkfinite(v)
    np.triu_indices_from(x), np.iterable(v), np.iterable(v[0]), np.binary_repr(i[2])
    list(reversed(v)), sorted(v), max(v), v + range(3), i.byteswap()
    math.trunc(v[1]), math.floor(-v[1]), math.ceil(v[1]), v[0].is_integer(), v[1].is_integer()
    np.zeros(i[2]), [1, 2, 3][i[1]], x[i[1] :, i[0]], x.sum(axis=i[1]), f"{v.mean():.2f} {i[0]:3d} {v}"
    np.cumsum(v, 0, None, v), np.round(x / 4, 1, x), x.take([0, 1, 4], None, v)
    x.sum(0, None, v), np.add.reduce(x, 0, None, v), np.dot(x.T, v[:2].copy(), v)
    np.nan_to_num(np.divide(v, i, out=v), copy=False, posinf=7)
    np.median(x.copy(), overwrite_input=True), np.nanquantile(v.copy(), 0.3, overwrite_input=True)
    setattr(x, "flat", v)
    np.where(i), np.where(i, v, 0)
    np.where(i, v)
    [(np.logical_and(v, n), np.logical_or(n, i), np.logical_xor(i > 0, n)) for n in (0, 0.5, 2, 256, math.nan)]
    np.rot90(x, i[1]), np.rollaxis(x, i[1], -i[2]), x[i[1]].fill(7), x[:, i[2]].fill(8)
    np.shares_memory(i, i[1, ...]), np.shares_memory(i, i[1])
    np.modf(v / 4, v), np.bitwise_count(i + 5, i)
    x.__imatmul__(np.ones((3, 3)))
    v.__imatmul__(v)
    np.sort(-x), np.sort(-x, None), np.sort(-x.T, 0, "stable"), np.argsort(-x, None), np.argsort(v[0])
    np.testing.assert_equal(x, x), np.testing.assert_almost_equal(v, v + 1e-9)
"""


@pytest.mark.parametrize("expression", list(map(str.strip, EXPRESSIONS.strip().splitlines())))
def test_agrees_with_numpy(expression):
    values = numpy.arange(6.0).reshape(2, 3), numpy.array([1, 2.5, 3]), numpy.arange(3)
    pairs = [(np.array(each), each) for each in values]
    assert_agree(lambda np, x, v, i: eval(expression, {"np": np, "x": x, "v": v, "i": i, "math": math}), *pairs)


def test_assertions_fail():
    with pytest.raises(AssertionError, match="Mismatched"):
        np.testing.assert_equal(np.ones(2), np.zeros(2))


def test_positional_out_is_refused_on_the_tape():
    x = np.ones(3)
    x.attach_grad()
    with autograd.record(), pytest.raises(MXNetError, match="cannot be recorded"):
        np.cumsum(x, 0, None, np.empty(3))


def test_a_mask_survives_arithmetic():
    masked = numpy.ma.array([1, 2], mask=[False, True])
    assert (np.ones(2) + masked).tolist() == (masked + np.ones(2)).tolist() == [2, None]


def test_files(tmp_path):
    x, file = np.arange(3.0), io.BytesIO()
    np.savez(file, x=x, names=numpy.array(["a"]))
    file.seek(0)
    with np.load(file) as archive:
        assert_same(archive["x"], x.asnumpy())
        assert dict(archive)["names"].tolist() == ["a"]
    np.save(tmp_path / "x.npy", x)
    for mode in None, "r":
        assert_same(np.load(tmp_path / "x.npy", mode), x.asnumpy())


def test_type_takes_parameters():
    assert np.ndarray[float].__origin__ is np.ndarray


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("levels", [3, 10**9])
@pytest.mark.parametrize("dtype", ["uint32", "float64"])
def test_sorting_is_stable_both_ways(dtype, levels, descending):
    values = numpy.random.default_rng(0).integers(levels, size=(2, 300)).astype(dtype)
    expected = numpy.array([sorted(range(300), key=row.__getitem__, reverse=descending) for row in values])
    assert_same(np.argsort(np.array(values), descending=descending), expected)
    assert_same(np.argsort(np.array(values).T, axis=0, descending=descending), expected.T)
    assert_same(np.sort(np.array(values), descending=descending), numpy.take_along_axis(values, expected, 1))


def test_descending_sort_has_a_gradient():
    x = np.array([2.0, 3.0, 1.0])
    x.attach_grad()
    with autograd.record():
        y = np.sort(x, descending=True) * np.arange(3)
    y.backward()
    assert x.grad.tolist() == [1, 0, 2]


def test_unique_values_are_sorted():
    assert np.unique_values(np.arange(40) % 5).tolist() == [0, 1, 2, 3, 4]
    assert np.unique_values(np.array([np.nan, np.nan])).shape == (2,)


def test_limits_of_an_array():
    assert np.finfo(np.ones(1, "complex64")).eps == 2**-23
    assert np.iinfo(np.ones(1, "int8")).max == 127


def test_frequencies_take_a_dtype():
    assert_same(np.fft.rfftfreq(4, d=0.5, dtype=np.float32), numpy.array([0, 0.5, 1], "float32"))
    with pytest.raises(TypeError, match="floating"):
        np.fft.fftfreq(4, dtype=np.int32)


@pytest.mark.parametrize(
    ("function", "name"),
    [(np.matmul, "dtype"), (np.exp, "out"), (np.vecdot, "axis"), (np.where, "y"), (np.ndarray.__dlpack__, "stream")],
)
def test_signatures_name_their_arguments(function, name):
    if function is np.where:
        need_numpy("2.4", "older ones give functions in C no signatures")
    assert name in inspect.signature(function).parameters


@pytest.mark.parametrize("name", ["add", "add.reduce", "sum", "sort", "asarray", "linalg.inv", "ndarray.cumsum"])
def test_functions_are_pickled_by_name(name):
    function = operator.attrgetter(name)(np)
    assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize(
    "line",
    [
        *["np.diag(x[:1]).ravel().as_nd_ndarray()[0].as_np_ndarray()", "np.flip(np.diag(x)).detach()"],
        *["np.diag(x)", "np.diagonal(x)", "x.diagonal()[:1]", "np.linalg.diagonal(x)", "np.broadcast_to(x, (2, 2))"],
        *["np.broadcast_to(x, (3, 2, 2))[0]", "np.lib.stride_tricks.sliding_window_view(x[0], 2)[0]"],
    ],
)
def test_views_that_numpy_marks_are_read_only(line):
    x = np.ones((2, 2))
    view = eval(line)
    for write in (lambda: operator.imul(view, 2), lambda: view.fill(0), lambda: operator.setitem(view.T, 0, 0)):
        with pytest.raises(ValueError, match="read-only"):
            write()
    x += 1
    assert not view.flags.writeable and (view == 2).all()


def test_a_write_reads_a_read_only_view_of_its_destination_first():
    def subtract(np, x):
        x -= np.diag(x)
        x += np.broadcast_to(x[0], x.shape)

    values = numpy.arange(1600.0).reshape(40, 40)
    assert_agree(subtract, (np.array(values), values))


def test_shape_can_be_set():
    x = np.arange(6)
    before, x.shape = x[:], (2, -1)
    x[1, 0] = 9
    assert (x.shape, before.tolist()) == ((2, 3), [0, 1, 2, 9, 4, 5])
    with pytest.raises(AttributeError, match="copy"):
        x.T.shape = 6
    with pytest.raises(ValueError, match="reshape"):
        x.shape = 4


def test_the_class_makes_arrays():
    made = np.ndarray((2, 3), np.float32)
    assert (type(made), made.shape, made.dtype) == (np.ndarray, (2, 3), "float32")
    assert np.ndarray(2, "uint8", buffer=b"abc", offset=1).tolist() == [98, 99]


@pytest.mark.parametrize("source", [np.random, np.random.default_rng(0), np.random.RandomState(0)])
def test_uniform_excludes_its_upper_bound(source):
    low, high = 2.0**52, 2.0**52 + 2
    assert set(source.uniform(low, high, 200).tolist()) == {low, low + 1}
    assert max(source.uniform(low, high) for _ in range(50)) < high
