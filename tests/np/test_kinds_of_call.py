"""What is decided for one call also serves other extents, and the shortcuts give what NumPy gives."""

import sys

import numpy
import pytest

import mxlite as mx
from mxlite import nd, np
from tests.np.agreement import assert_same


def statements(text):
    return [each.strip() for each in text.strip().replace("\n", ";").split(";")]


def outcome(text, library, **values):
    try:
        return eval(text, {"np": library} | {name: library.array(each) for name, each in values.items()})
    except (TypeError, ValueError, IndexError, OverflowError, ZeroDivisionError) as error:
        return error


def assert_agrees(text, **values):
    result, expected = outcome(text, np, **values), outcome(text, numpy, **values)
    if isinstance(expected, Exception):
        assert isinstance(result, type(expected)), result
    else:
        assert_same(result, expected)


SHORTCUTS = """
    np.zeros(3); np.zeros(()); np.zeros((2, 0)); np.zeros((2, 3), x.dtype); np.zeros(-1); np.zeros(True)
    np.zeros(2, 'no'); np.sum(a=x); np.sum(axis=0, a=x); x.sum(0, keepdims=True); x.max(); x.astype(x.dtype)
    np.ones((5, 3), dtype=x.dtype); np.ones(3, None); np.ones(shape=3); np.ones((2, 3), order='F'); np.ones(2**15 + 1)
    np.empty((2, 3), x.dtype)[:0]; np.empty_like(x)[:0]; np.zeros_like(x); np.zeros_like(x.T); np.ones_like(x, int)
    np.ones_like(x[:0]); np.full(7, 2.5); np.full(7, 2); np.full(7, 2.5, x.dtype); np.full_like(x, -3.5, 'f')
    np.full_like(x, 3); np.full_like(x, fill_value=1); np.zeros(); np.zeros(dtype=int); np.full(3)
    np.arange(5); np.arange(0); np.arange(-3, 4); np.arange(9, -2, -4); np.arange(1, 9, 4); np.arange(3, 1)
    np.arange(1, 3, -5); np.arange(3, 2, 5); np.arange(1, 3, 0); np.arange(2**40, 2**40 + 3); np.arange(2.0)
    np.array([1.0, 2.5]); np.array((1, 2)); np.array([1, 2.5]); np.array([1.5, 2]); np.array([1, True]); np.array([])
    np.array([2**63]); np.array([1.0, [2.0]]); x.argmax(); np.argmin(x); x.T.argmax(); x[:0].argmax(); x.argmax(1)
    x[1, 1, ...].argmax(); np.transpose(x); np.flip(x); np.flip(x[::-1, ::-1]); np.flip(x[:, 1:]); np.flip(x[:1, :1])
    np.sort(x); np.sort(x.T); np.sort(x[0, 0, ...]); (x.sort(), x)[1]; np.linalg.norm(x); np.linalg.norm(x.T)
    np.flip(x[:0]); (x != 0).sum(); x.copy(); x.T.copy(); x.copy('F'); np.where(x != 0, x, 2); np.where(x != 0, 0.5, x)
"""


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float32", "float64", "complex64"])
def test_plain_calls_and_their_neighbours(dtype):
    for text in statements(SHORTCUTS):
        assert_agrees(text, x=numpy.array([[1, 0, 7], [7, 0, 2]], dtype))


def test_the_first_nan_is_the_extreme():
    x = np.array([1, numpy.nan, 3, numpy.nan])
    assert (x.argmax(), x.argmin()) == (1, 1)


def test_a_flipped_view_writes_through():
    x = np.zeros((2, 3))
    np.flip(x)[0, 1] = 5
    assert x.tolist() == [[0, 0, 0], [0, 5, 0]]


@pytest.mark.parametrize(
    "text",
    statements("""
        np.einsum('bij,bkj->kbi', x, y); np.tensordot(x, y, ([0, 2], [0, 2])); np.inner(x, y); np.stack([x, y])
        np.concatenate([x, y], 1); np.concatenate([x, y]); np.where(x > 1, x, y); np.where(y > 1, x, 0); x.std(1)
    """),
)
def test_an_answer_keeps_no_extent(text):
    random = numpy.random.default_rng(0)
    for first, second, last in [(40, 40, 33), (41, 41, 35), (41, 42, 35), (43, 40, 36), (41, 1, 35)]:
        assert_agrees(text, x=random.uniform(0, 2, (3, first, last)), y=random.uniform(0, 2, (3, second, last)))


@pytest.mark.parametrize("text", ["a.sum()", "a.std()", "np.stack([a, a])", "np.cumsum(a)", "np.flip(a)", "a.copy()"])
def test_new_extents_are_not_decided_again(text):
    values, code, decisions = np.ones(128), compile(text, "", "eval"), []
    eval(code, {"np": np, "a": values})

    def note(frame, event, argument):
        if "mxlite/np/" in frame.f_code.co_filename and frame.f_code.co_name in ("decide", "_first_attempt"):
            decisions.append(frame)

    sys.setprofile(note)
    try:
        for extent in range(65, 128):
            eval(code, {"np": np, "a": values[:extent]})
    finally:
        sys.setprofile(None)
    assert not decisions


@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_a_long_running_sum_is_rounded_once(axis):
    shape = [3, 4, 5]
    shape[axis or 0] = 1100
    values = numpy.random.default_rng(0).normal(size=shape).astype("float32")
    values[0, 0, 0] = -0.0
    for last in (1, numpy.inf, numpy.nan):
        values[-1, -1, -1] = last
        expected = values.cumsum(axis, "float64").astype("float32")
        assert np.cumsum(np.array(values), axis=axis).tobytes() == expected.tobytes()


def test_the_error_state_is_restored():
    before = numpy.geterr()
    np.array([1e300, -1e300]).std()
    with pytest.raises(mx.MXNetError), mx.backend("numpy"):
        nd.take(nd.ones((2, 2)), nd.array([5]), mode="raise").wait_to_read()
    assert numpy.geterr() == before
    with numpy.errstate(all="raise"), mx.backend("numpy"):
        assert nd.softmax(nd.array([0, -1000])).asnumpy().tolist() == [1, 0]
        assert set(numpy.geterr().values()) == {"raise"}
