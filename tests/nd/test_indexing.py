"""Indexing, assignment and broadcasting, against NumPy."""

import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import mxlite as mx
from mxlite import nd

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def counting(shape):
    return np.arange(math.prod(shape), dtype=np.float32).reshape(shape)


def assert_same(array, expected):
    np.testing.assert_array_equal(array.asnumpy(), np.atleast_1d(expected), strict=True)


def check_key(shape, key):
    values = counting(shape)
    array = nd.array(values)
    assert_same(array[key], values[key])
    new = -1 - values[key]  # Equal wherever an index repeats.
    array[key] = new
    values[key] = new
    assert_same(array, values)


@st.composite
def shapes_and_keys(draw):
    shape = draw(npst.array_shapes(max_dims=4, max_side=4))
    key = []
    for extent in shape:
        position = st.integers(-extent, extent - 1)
        indices = npst.arrays(np.int64, st.sampled_from([(1,), (2,), (3, 1)]), elements=position)
        part = draw(position | st.slices(extent) | indices | indices.map(np.ndarray.tolist))
        if isinstance(part, slice):  # As in MXNet, x[3:1] is an error.
            start, stop, step = part.indices(extent)
            assume(step < 0 or start <= stop)
        key += [None, part] if draw(st.integers(0, 4)) == 4 else [part]
    if draw(st.booleans()):
        first = draw(st.integers(0, len(key)))
        key[first : draw(st.integers(first, len(key)))] = [...]
    return shape, tuple(key)


@seeded
@given(shapes_and_keys())
def test_any_key(shape_and_key):
    check_key(*shape_and_key)


@pytest.mark.parametrize(
    "key",
    [
        [],
        range(2),
        np.array(1),
        (np.array(1), 2, 3),
        ((0, 1), (2, 1)),
        (0, slice(None), [1, 2]),
        (slice(None), [0], ..., [1]),
        [True, False],
        (slice(None), counting((3, 4)) % 5 == 0),
        ([False, True], slice(1, None), np.uint8([3, 0])),
    ],
    ids=str,
)
def test_unusual_key(key):
    check_key((2, 3, 4), key)


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
def test_an_ndarray_is_a_list_of_indices_even_with_one_element(dtype):
    assert_same(nd.array(counting((3, 2)))[nd.array([-1], dtype=dtype)], np.float32([[4, 5]]))


def test_a_bool_ndarray_is_a_mask():
    x = nd.array([1, 5, 2, 7])
    x[(x > 4).astype("bool")] = 0
    assert_same(x, np.float32([1, 0, 2, 0]))


@pytest.mark.parametrize("key", [slice(None), [0, 1]])
@pytest.mark.parametrize("value", [44.9, [44, 44], np.full((1, 1, 1), 44.5), nd.full(2, 44.5)], ids=repr)
def test_an_assigned_value_is_cast_and_broadcast(key, value):
    x = nd.zeros((2, 2), dtype="int8")
    x[key] = value
    assert_same(x, np.full((2, 2), 44, np.int8))


@pytest.mark.parametrize("key", [slice(None), [0, 1]])
@pytest.mark.parametrize("value", [300, -129.0, [1, 300], float("nan")], ids=repr)
def test_an_assigned_value_that_does_not_fit_is_refused(key, value):
    x = nd.zeros(2, dtype="int8")
    x[key] = 1
    with pytest.raises(ValueError, match="int8 holds only -128 to 127"):
        x[key] = value
    assert_same(x, np.ones(2, np.int8))


def test_assignment_reads_its_value_and_indices_before_it_writes():
    x = nd.array([2, 0, 1], dtype="int64")
    x[x] = x
    assert_same(x, np.int64([0, 1, 2]))


def test_opaque_arrays():
    values = counting((2, 3, 2, 2))
    x = nd.array(values).to_layout("nChw8c")
    assert_same(x[:, [2, 0]], values[:, [2, 0]])
    x[[1], [2]] = values[[1], [2]] = -1
    assert_same(x, values)


def test_gathering_shows_in_a_profile():
    x = nd.ones((3, 2))
    with mx.profile() as profile:
        x[[2, 0]]
    assert [event.op for event in profile.events] == ["take"]


@pytest.mark.parametrize(
    ("kind", "cause", "key"),
    [
        (IndexError, "index 2 is out of range", [0, 2]),
        (IndexError, "index -4 is out of range", ([0], -4)),
        (IndexError, "out of range", np.uint64([2**64 - 1])),
        (IndexError, "out of range", [2**70]),
        (IndexError, "NaN", [math.nan]),
        (IndexError, "indexes 3 axes", ([0], 0, 0)),
        (IndexError, "makes 72 axes", (*[None] * 70, [0])),
        (IndexError, "2 ellipses", (..., [0], ...)),
        (IndexError, "do not broadcast", ([0, 1], [0, 1, 2])),
        (IndexError, "a mask has shape", [True]),
        (ValueError, "step other than 0", ([0], slice(None, None, 0))),
        (ValueError, "not a rectangular", [[0], [0, 1]]),
        (TypeError, "an index is 'row'", "row"),
        (TypeError, "an index is 1.0", 1.0),
        (TypeError, "an index is True", True),
        (TypeError, "integers or None in a slice", slice(0.5, None)),
    ],
)
def test_bad_key(kind, cause, key):
    x = nd.zeros((2, 3))
    for attempt in (lambda: x[key], lambda: x.__setitem__(key, 1)):
        with pytest.raises(kind, match=cause) as caught:
            attempt()
        assert isinstance(caught.value, mx.MXNetError)
    assert not x.asnumpy().any()


@pytest.mark.parametrize("key", [0, [0]])
@pytest.mark.parametrize(
    ("value", "cause"), [([1, 2], "does not broadcast"), (np.ones((2, 1, 3)), "does not broadcast"), ("1", "real")]
)
def test_bad_value(key, value, cause):
    x = nd.zeros((2, 3))
    with pytest.raises(mx.MXNetError, match=cause):
        x[key] = value
    assert not x.asnumpy().any()


@seeded
@given(npst.mutually_broadcastable_shapes(num_shapes=2, min_dims=1, max_dims=5, min_side=0, max_side=3))
def test_broadcasting(shapes):
    a, b = map(counting, shapes.input_shapes)
    assert_same(nd.array(a) - 3 * nd.array(b), a - 3 * b)
    assert_same(nd.array(a) >= nd.array(b), (a >= b).astype(np.float32))


def test_an_error_that_passes_through_the_core_keeps_its_context():
    class Faulty:
        def __index__(self):
            try:
                raise KeyError
            except KeyError:
                raise OSError  # noqa: B904

    try:
        raise ZeroDivisionError
    except ZeroDivisionError:
        with pytest.raises(OSError) as caught:
            nd.ones(3)[Faulty() :]
    assert type(caught.value.__context__) is KeyError
    assert caught.traceback[-1].name == "__index__"
