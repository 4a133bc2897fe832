"""Making arrays, converting them, and which results share memory."""

import copy
import operator
import pickle
import struct

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd

DTYPES = ["float16", "float32", "float64", "int8", "int32", "int64", "uint8", "bool"]
LAYOUTS = ["dense", "nhwc", "nChw8c", "nChw16c"]


def listed(array):
    return array.asnumpy().tolist()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ([[1, 2]], [[1, 2]]),
        (3, [3]),
        ([], []),
        (range(2), [0, 1]),
        ([True, 2**70], [1, 2**70]),
        (np.arange(4, dtype=">i2")[::-2], [3, 1]),
        ([nd.ones(2), nd.zeros(2)], [[1, 1], [0, 0]]),
    ],
)
def test_array_is_float32_whatever_the_source(source, expected):
    array = nd.array(source)
    assert (array.dtype, listed(array)) == (np.float32, expected)


def test_array_keeps_large_integers_and_the_dtype_of_an_ndarray():
    assert listed(nd.array(nd.array([2**62 + 1], dtype="int64"))) == [2**62 + 1]


@pytest.mark.parametrize("dtype", DTYPES)
def test_creation_in_each_dtype(dtype):
    made = [nd.zeros(2, dtype=dtype), nd.ones(2, mx.cpu(), dtype), nd.full(2, [0, 1], dtype=dtype)]
    assert [listed(array) for array in made] == [[0, 0], [1, 1], [0, 1]]
    assert {array.dtype for array in [*made, nd.empty(2, dtype=dtype)]} == {np.dtype(dtype).type}


def test_an_array_stands_for_its_dtype():
    for dtype in "int32", "float16":  # The second call must not replay the first.
        like, x = nd.ones(1, dtype=dtype), nd.array([1.5, 2])
        made = x.astype(like), x.astype(like, copy=False), nd.cast(x, dtype=like), nd.zeros(2, dtype=like)
        assert {array.dtype for array in made} == {nd.array([1], dtype=like).dtype} == {like.dtype}


def test_full_takes_its_dtype_from_out():
    out = nd.zeros(2, dtype="int8")
    assert nd.full(2, 3, out=out) is out
    assert listed(out) == [3, 3]


@pytest.mark.parametrize(
    ("kind", "cause", "attempt"),
    [
        (ValueError, "not a rectangular", lambda: nd.array([[1, 2], [3]])),
        (TypeError, "expected real numbers", lambda: nd.array(["1"])),
        (TypeError, "expected real numbers", lambda: nd.array([1, None])),
        (TypeError, "expected real numbers", lambda: nd.array([1j])),
        (TypeError, "dtype is 'int16'", lambda: nd.array([1], dtype="int16")),
        (TypeError, "dtype int16", lambda: nd.from_numpy(np.ones(2, np.int16))),
        (TypeError, "expected a NumPy array", lambda: nd.from_numpy([1])),
        (ValueError, "contiguous", lambda: nd.from_numpy(np.ones(4)[::2])),
        (ValueError, "CPUs only", lambda: nd.array([1], mx.gpu())),
        (ValueError, "CPUs only", lambda: nd.ones(1).as_in_context(mx.gpu())),
        (ValueError, "stype is 'coo'", lambda: nd.zeros(1, stype="coo")),
        (ValueError, "shape is", lambda: nd.empty(-1)),
        (ValueError, "one element", lambda: nd.ones(2).asscalar()),
        (ValueError, "ambiguous", lambda: bool(nd.ones(2))),
        (TypeError, "one integer", lambda: operator.index(nd.ones(1))),
        (TypeError, "an NDArray or a context", lambda: nd.ones(1).copyto(np.ones(1))),
        (ValueError, "Reshape: shape is", lambda: nd.ones(6).reshape(4, -1)),
        (TypeError, "maximum: the operands", lambda: nd.maximum(nd.ones(1), [1])),
        (TypeError, "expected a list", lambda: nd.concatenate(nd.ones((2, 2)))),
        (IndexError, "source is 2", lambda: nd.moveaxis(nd.ones((2, 2)), 2, 0)),
        (ValueError, "layout is 'nchw'", lambda: nd.ones((1, 2, 3, 4)).to_layout("nchw")),
    ],
)
def test_bad_input(kind, cause, attempt):
    with pytest.raises(kind, match=cause) as caught:
        attempt()
    assert isinstance(caught.value, mx.MXNetError)


@pytest.mark.parametrize("make", [nd.empty, nd.zeros, nd.arange, nd.eye, nd.ones(4).tile, nd.random.randn])
@pytest.mark.parametrize("extent", [2**55, 2**63 - 1])
def test_an_impossible_size_is_refused(make, extent):
    with pytest.raises(mx.MXNetError) as caught:
        make(extent)
    assert isinstance(caught.value, MemoryError | ValueError)


VIEWS = {
    "row": lambda x: x[1],
    "rows": lambda x: x[:1],
    "reshape": lambda x: x.reshape(-1),
    "reshape codes": lambda x: x.reshape(shape=(-2, -3), reverse=True),
    "detach": lambda x: x.detach(),
    "flatten": lambda x: x.flatten(inplace=True),
    "expand_dims": lambda x: x.expand_dims(0, inplace=True),
    "squeeze": lambda x: x.squeeze(inplace=True),
    "astype": lambda x: x.astype("float32", copy=False),
    "as_in_context": lambda x: x.as_in_context(mx.cpu()),
    "concatenate": lambda x: nd.concatenate([x], always_copy=False),
}
COPIES = {
    "column": lambda x: x[:, 1],
    "list": lambda x: x[[0, 1]],
    "0-d index": lambda x: x[np.array(1)],
    "reshape": lambda x: nd.reshape(x, -1),
    "T": lambda x: x.T,
    "flatten": lambda x: x.flatten(),
    "expand_dims": lambda x: x.expand_dims(0),
    "squeeze": lambda x: x.squeeze(),
    "astype": lambda x: x.astype("float32"),
    "array": nd.array,
    "copy": lambda x: x.copy(),
    "copy.copy": copy.copy,
    "copy.deepcopy": copy.deepcopy,
    "copyto": lambda x: x.copyto(mx.cpu()),
    "tostype": lambda x: x.tostype("default"),
    "to_layout": lambda x: x.to_layout(x.layout),
}


@pytest.mark.parametrize("layout", ["dense", "nChw8c"])
@pytest.mark.parametrize(("table", "name"), [(table, name) for table in (VIEWS, COPIES) for name in table])
def test_what_shares_memory(table, name, layout):
    x = nd.ones((2, 3, 1, 2)).to_layout(layout)
    derived = table[name](x)
    x += 1
    assert set(derived.asnumpy().flat) == {2 if table is VIEWS else 1}
    derived[:] = 7
    assert (7 in x.asnumpy()) == (table is VIEWS)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_keep_values(layout):
    values = np.arange(80, dtype=np.float32).reshape(2, 10, 2, 2)
    x = nd.array(values).to_layout(layout)
    assert (x.layout, x.is_opaque, x.stype) == (layout, layout != "dense", "default")
    assert listed(x) == listed(x.copyto(nd.empty(x.shape, dtype="int32"))) == values.tolist()
    assert listed(x.T) == values.T.tolist()


def test_from_numpy_shares_both_ways():
    values = np.zeros(2, np.int32)
    shared, copied = nd.from_numpy(values), nd.from_numpy(values, zero_copy=False)
    values[0] = 1
    shared[1] = 2
    assert (values.tolist(), listed(shared + 0), listed(copied), copied.dtype) == ([1, 2], [1, 2], [0, 0], np.int32)


@pytest.mark.parametrize("key", [0, [0]])
def test_read_only_memory_is_never_written(key):
    values = np.zeros(2)
    values.flags.writeable = False
    with pytest.raises(mx.MXNetError, match="read-only"):
        nd.from_numpy(values)[key] = 1
    assert not values.any()


def test_numpy_copy_rule():
    x = nd.zeros(2)
    shared, fresh, converted = np.asarray(x, copy=False), np.array(x), np.asarray(x, np.float64)
    x += 1
    assert (shared.tolist(), np.asarray(x).tolist()) == ([1, 1], [1, 1])
    assert (fresh.tolist(), converted.tolist(), converted.dtype) == ([0, 0], [0, 0], np.float64)
    with pytest.raises(ValueError, match="takes a copy"):
        np.asarray(x, np.float64, copy=False)


def test_a_numpy_scalar_on_the_left_leaves_the_operation_to_us():
    result = np.float64(3) - nd.ones(2)
    assert (result.dtype, listed(result)) == (np.float32, [2, 2])


def test_python_scalars():
    x = nd.array([[2.5]])
    assert (float(x), int(x), bool(x), bool(x * 0), bool(nd.ones(0))) == (2.5, 2, True, False, False)
    assert type(x.asscalar()) is np.float32
    assert "abc"[x.astype("int32")] == "c"


def test_iteration_gives_views_of_rows():
    x = nd.zeros((2, 2))
    for value, row in enumerate(x):
        row[:] = value
    assert listed(x) == [[0, 0], [1, 1]]


def test_repr():
    assert repr(nd.array([[1, 2.5]])) == "\n[[1.  2.5]]\n<NDArray 1x2 @cpu(0)>"


def test_methods_take_attributes_by_position():
    x = nd.array([[1, 5], [4, 2]])
    assert listed(x.clip(2, 4).sum(0, True)) == [[6, 6]]
    assert (x.context, x.ctx) == (mx.cpu(), mx.cpu())


def test_moveaxis_and_concatenate():
    values = np.arange(24).reshape(2, 3, 4)
    x = nd.array(values)
    assert listed(nd.moveaxis(x, (0, 1), (-1, 0))) == np.moveaxis(values, (0, 1), (-1, 0)).tolist()
    assert listed(nd.concatenate([x, x[:1]])) == [*values.tolist(), values[0].tolist()]


def test_only_declared_names_are_public():
    assert len(set(nd.__all__)) == len(nd.__all__)
    added_by_npx = {"np", "npx"}  # For a block's `F`.
    assert {name for name in dir(nd) if not name.startswith("_")} - added_by_npx == set(nd.__all__)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickle_round_trip(dtype, protocol):
    for values in (np.arange(6).reshape(2, 3).astype(dtype), np.ones((0, 2), dtype)):
        loaded = pickle.loads(pickle.dumps(nd.array(values, dtype=dtype), protocol))
        np.testing.assert_array_equal(loaded.asnumpy(), values, strict=True)
        assert loaded.writable


def test_a_pickle_holds_no_layout():
    x = nd.arange(24).reshape(1, 3, 2, 4)
    assert len({pickle.dumps(x.to_layout(layout)) for layout in LAYOUTS}) == 1


STORED_PICKLE = (
    b"\x80\x03cmxlite.nd._pickling\nrestore\nq\x00(K\x01X\x05\x00\x00\x00int32q\x01K\x01K\x02\x86q\x02"
    b"C\x08\x07\x00\x00\x00\xfe\xff\xff\xffq\x03tq\x04Rq\x05."
)


def test_a_stored_pickle_loads():
    loaded = pickle.loads(STORED_PICKLE)
    assert (loaded.dtype, listed(loaded)) == (np.int32, [[7, -2]])


class PickledByMXNet:
    def __init__(self, record):
        self.record = record

    def __reduce__(self):
        return nd.NDArray, (None,), {"handle": bytearray(self.record)}


def test_a_pickle_in_mxnets_form_loads():
    record = struct.pack("<Iiiq3i2f", 0xF993FAC9, 0, 1, 2, 1, 0, 0, 7, -2)
    assert listed(pickle.loads(pickle.dumps(PickledByMXNet(record))) + 1) == [8, -1]
    for size in range(len(record)):
        with pytest.raises(mx.MXNetError, match="pickled array"):
            pickle.loads(pickle.dumps(PickledByMXNet(record[:size])))
    with pytest.raises(ValueError, match="only a new"):
        nd.ones(2).__setstate__({"handle": record})
    with pytest.raises(TypeError, match=r"nd\.array"):
        nd.NDArray([1])


@pytest.mark.parametrize(
    ("old", "new", "cause"), [(b"(K\x01", b"(K\x04", "version 4"), (b"K\x02", b"K\x03", "damaged")]
)
def test_a_later_or_damaged_pickle_is_refused(old, new, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        pickle.loads(STORED_PICKLE.replace(old, new))


def test_reset_arrays_zeroes_all_or_none():
    arrays = [nd.array([np.nan, 1]), nd.ones((1, 2), dtype="int8")]
    with pytest.raises(TypeError, match="array 2"):
        nd.reset_arrays(*arrays, 3)
    assert listed(arrays[1]) == [[1, 1]]
    nd.reset_arrays(*arrays, num_arrays=2)
    assert [listed(array) for array in arrays] == [[0, 0], [[0, 0]]]
