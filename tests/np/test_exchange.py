"""Memory passes to and from other libraries without a copy, and NumPy's functions and pickle take our arrays."""

import copy
import gc
import pickle
import sys

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxlite as mx
from mxlite import nd, np

DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128".split()  # noqa: SIM905
VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.T,
    "permuted": lambda x: x.transpose(1, 0, 2),
    "backwards": lambda x: x[::-1, 1:, ::-2],
    "offset": lambda x: x[1],
    "0-d": lambda x: x[1, 2, 3, ...],
    "empty": lambda x: x[:, :0],
}


def out_of_band(x):
    buffers = []
    return pickle.loads(pickle.dumps(x, 5, buffer_callback=buffers.append), buffers=buffers)


EXPORTS = {
    "dlpack": numpy.from_dlpack,
    "buffer": lambda x: numpy.asarray(memoryview(x)),
    "__array__": lambda x: x.__array__(copy=False),
    "asarray": lambda x: numpy.asarray(x, copy=False),
}
IMPORTS = {
    "dlpack": np.from_dlpack,
    "buffer": lambda values: np.asarray(memoryview(values), copy=False),
    "asarray": np.asarray,
    "like": lambda values: numpy.asarray(values, like=np.empty(0)),
}
# Our DLPack is NumPy's. Its first releases of version 2 import read-only, and 2.0 takes no options.
HAS_WHOLE_DLPACK = numpy.from_dlpack(numpy.zeros(1)).flags.writeable
needs_whole_dlpack = pytest.mark.skipif(not HAS_WHOLE_DLPACK, reason="this NumPy's DLPack is partial")
if not HAS_WHOLE_DLPACK:
    del EXPORTS["dlpack"], IMPORTS["dlpack"]
each_export = pytest.mark.parametrize("export", EXPORTS.values(), ids=EXPORTS)
each_import = pytest.mark.parametrize("adopt", IMPORTS.values(), ids=IMPORTS)
each_view = pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)


def sample(dtype="float32"):
    return numpy.arange(24).reshape(2, 3, 4).astype(dtype)


def normal(*shape):
    return numpy.random.default_rng(0).normal(size=shape).astype("float32")


def same(ours, expected):
    assert type(ours) is np.ndarray
    assert_array_equal(ours.asnumpy(), expected, strict=True)


@each_view
@each_export
def test_an_export_is_written_through(export, view):
    for dtype in DTYPES:
        expected, x = sample(dtype), np.array(sample(dtype))
        theirs = export(view(x))
        assert_array_equal(theirs, view(expected), strict=True)
        theirs[...] = view(expected)[...] = 0
        same(x, expected)
        x[...] = 1
        assert (theirs == 1).all()


@each_view
@each_import
def test_an_import_is_written_through(adopt, view):
    for dtype in DTYPES:
        expected, theirs = sample(dtype), sample(dtype)
        x = adopt(view(theirs))
        same(x, view(expected))
        x[...] = view(expected)[...] = 0
        assert_array_equal(theirs, expected)
        theirs[...] = 1
        same((x * x)[...], numpy.ones(x.shape, dtype))


@each_export
def test_an_export_outlives_its_array(export):
    theirs = export(np.array(sample()) + 1)
    gc.collect()
    for _ in range(4):
        np.array(sample()) * 0  # These would take its buffer from the pool.
    assert_array_equal(theirs, sample() + 1)


@each_export
@pytest.mark.parametrize("layout", ["nhwc", "nChw8c"])
def test_opaque_data_converts_on_demand(export, layout):
    values = normal(2, 5, 3, 4)
    x = np.array(values).to_layout(layout)
    assert_array_equal(theirs := export(x), values)
    nd.relu(np.array(-values).to_layout(layout), out=x)  # Private storage would take the kernel's layout.
    assert_array_equal(theirs, numpy.maximum(-values, 0))


def convolve(weight):
    data = nd.array(normal(1, 16, 24, 24))
    return nd.Convolution(data, weight, kernel=(3, 3), num_filter=16, no_bias=True)


def multiply(weight):
    return nd.FullyConnected(nd.array(normal(64, 144)), weight.reshape(16, 144), num_hidden=16, no_bias=True)


@pytest.mark.parametrize("backend", mx.available_backends())
@pytest.mark.parametrize("layer", [convolve, multiply])
def test_packed_weights_never_go_stale(layer, backend):
    def check(result, factor):
        assert_allclose(result.asnumpy(), factor * first, atol=1e-3)

    with mx.backend(backend):
        first = layer(np.array(normal(16, 16, 3, 3))).asnumpy()
        for export in [*EXPORTS.values(), out_of_band, lambda x: nd.from_dlpack(nd.to_dlpack_for_write(x))]:
            weight = np.array(normal(16, 16, 3, 3))
            layer(weight).wait_to_read()
            waiting = layer(weight)
            theirs = export(weight)
            theirs *= 2
            check(waiting, 1)
            waiting = layer(weight)
            theirs *= 2
            check(waiting, 2)
            del theirs
            check(layer(weight), 4)
        for adopt in IMPORTS.values():
            weight = adopt(theirs := normal(16, 16, 3, 3))
            waiting = layer(weight)
            theirs *= 2
            check(waiting, 1)
            check(layer(weight), 2)


def test_overlap_is_seen_through_another_library():
    x = np.arange(5000, dtype="float32")
    alias = np.from_dlpack(numpy.asarray(x))
    np.add(x[1:], alias[:-1], out=x[1:])
    same(x[1:], numpy.arange(1, 9999, 2, dtype="float32"))


WRITES = """
    x[0] = 9; x[x > 1] = 9; x[[0]] = 9; x += 1; x.T[0] = 9; x.reshape(-1)[0] = 9; x.fill(9); x[::-1].sort(0)
    np.add(x, 1, out=x); numpy.exp(x, out=x); numpy.cumsum(x, 0, out=x); numpy.copyto(x, 9); numpy.add.at(x, 0, 9)
    numpy.put(x, 0, 9); np.random.shuffle(x); x.flat[0] = 9; x.real = 9; nd.relu(x - 5, out=x); x.as_nd_ndarray()[:] = 9
    numpy.asarray(x)[0] = 9; numpy.from_dlpack(x)[0] = 9; out_of_band(x)[0] = 9; nd.to_dlpack_for_write(x)
    np.add.at(x, 0, 9); numpy.add.at(x.ravel(), [0], 9); numpy.asarray(x).setflags(write=True); nd.from_dlpack(x)[:] = 9
"""


@pytest.mark.parametrize("write", [each.strip() for line in WRITES.strip().splitlines() for each in line.split(";")])
def test_read_only_memory_is_never_written(write):
    if "from_dlpack" in write and not HAS_WHOLE_DLPACK:
        pytest.skip("this NumPy's DLPack is partial")
    values = sample()
    values.flags.writeable = False
    for adopt in IMPORTS.values():
        with pytest.raises(ValueError, match=r"read-only|WRITEABLE"):
            exec(write, globals(), {"x": adopt(values)})
        assert_array_equal(values, sample())


def test_read_only_memory_is_copied_for_a_capsule_without_flags():
    x = np.frombuffer(bytes(8), "float32")
    assert memoryview(x).readonly
    nd.from_dlpack(nd.to_dlpack_for_read(x))[:] = 1
    assert x.tolist() == [0, 0]


@needs_whole_dlpack
@pytest.mark.parametrize("make", [np.array, nd.array])
def test_copy_rule(make):
    x = make(sample())
    for copied in (numpy.array(x), x.__array__(copy=True), x.__array__("f8"), numpy.from_dlpack(x, copy=True)):
        assert_array_equal(copied, sample())
        assert not numpy.shares_memory(copied, numpy.asarray(x))
    for refused in (lambda: numpy.asarray(x, "f8", copy=False), lambda: x.__array__("f8", copy=False)):
        with pytest.raises(ValueError, match="copy"):
            refused()
    with pytest.raises(BufferError):
        x.__dlpack__(dl_device=(2, 0))


def test_irregular_memory_gives_right_values():
    misaligned = numpy.frombuffer(b"." + sample().tobytes(), "float32", offset=1).reshape(2, 3, 4)
    for values in (misaligned, sample(">f4")):
        same(np.asarray(values) + 1, sample() + 1)
        same(values + np.ones(4, "float32"), sample() + 1)
        with pytest.raises(ValueError, match="copy"):
            np.asarray(values, copy=False)


def test_mxnets_capsules():
    x = nd.array(sample())
    version = (1, 0) if HAS_WHOLE_DLPACK else None
    for capsule in (nd.to_dlpack_for_read(x), x.to_dlpack_for_write(), x.__dlpack__(max_version=version)):
        y = nd.from_dlpack(capsule)
        y += 1
        with pytest.raises(ValueError, match="consumed"):
            nd.from_dlpack(capsule)
    del x
    assert_array_equal(y.asnumpy(), sample() + 3)
    with pytest.raises(ValueError, match="contiguous"):
        nd.from_dlpack(sample().T)
    with pytest.raises(TypeError, match="int16"):
        nd.from_dlpack(sample("int16"))
    with pytest.raises(TypeError, match="is a list"):
        nd.from_dlpack([1])
    with pytest.raises(ValueError, match="tostype"):
        nd.to_dlpack_for_read(nd.ones((2, 2)).tostype("csr"))
    with pytest.raises(BufferError, match="tostype"):
        numpy.from_dlpack(nd.ones((2, 2)).tostype("csr"))


CALLS = """
    numpy.exp(x); sample() - x; numpy.float32(2) * x; numpy.add.reduce(x, 1); numpy.multiply.outer(x[0], x[1])
    numpy.add(x, 1, where=x > 3, out=x * 0); numpy.sum(x, axis=(0, 2)); numpy.concatenate([x, sample()])
    numpy.linalg.norm(x, axis=0); numpy.fft.rfft(x); numpy.lib.stride_tricks.sliding_window_view(x, 2, 2)
    numpy.ones(3, like=x); numpy.arange(3, like=x); numpy.array([[1]], "i1", like=x); numpy.require([1], like=x)
    numpy.eye(2, like=x); numpy.full(2, 7, like=x); numpy.zeros_like(x, shape=(2,)); numpy.where(x > 3, x, 0)
"""


@pytest.mark.parametrize("call", [each.strip() for line in CALLS.strip().splitlines() for each in line.split(";")])
def test_numpys_functions_return_our_arrays(call):
    result, expected = (eval(call, globals(), {"x": x}) for x in (np.array(sample()), sample()))
    assert type(result) is np.ndarray and result.dtype == expected.dtype
    assert_allclose(result.asnumpy(), expected, rtol=1e-6)


def test_a_numpy_destination_is_returned():
    x, first, second = np.array(sample()), sample(), sample()
    assert numpy.add(x, 1, out=first) is first and numpy.cumsum(x, 0, out=second) is second
    assert_array_equal([first, second], [sample() + 1, sample().cumsum(0)])
    quotient, remainder = numpy.divmod(x, 5, out=(first, None))
    assert quotient is first
    same(remainder, sample() % 5)


def test_other_array_types_keep_their_meaning():
    class Foreign:
        def __array_ufunc__(self, *args, **options):
            return "theirs"

        __array_function__ = __array_ufunc__

    x = np.ones(2)
    assert numpy.add(x, Foreign()) == numpy.concatenate([x, Foreign()]) == "theirs"
    assert numpy.add(x, numpy.ma.array([1, 2], mask=[0, 1])).tolist() == [2, None]


@each_view
@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_pickles_are_private_copies(protocol, view):
    for dtype in DTYPES:
        x = np.array(sample(dtype))
        for loaded in (pickle.loads(pickle.dumps(view(x), protocol)), copy.deepcopy(view(x))):
            same(loaded, view(sample(dtype)))
            loaded[...] = 0
        same(x, sample(dtype))


@pytest.mark.parametrize("name", VIEWS)
def test_contiguous_memory_passes_out_of_band(name):
    x = np.array(sample())
    loaded = out_of_band(VIEWS[name](x))
    same(loaded, VIEWS[name](sample()))
    assert np.shares_memory(loaded, x) == (name in ("whole", "transposed", "offset", "0-d"))


@pytest.mark.parametrize("make", [np.array, nd.array])
def test_pickles_have_no_layout(make):
    x = make(normal(2, 5, 3, 4))
    blocked = x.to_layout("nChw8c")
    assert pickle.dumps(blocked, 5) == pickle.dumps(x, 5) and blocked.is_opaque
    assert len(pickle.dumps(x, 5, buffer_callback=[].append)) < 150
    loaded = out_of_band(blocked)
    assert type(loaded) is type(x)
    assert_array_equal(loaded.asnumpy(), x.asnumpy())


def test_a_broadcast_is_pickled():
    same(pickle.loads(pickle.dumps(np.broadcast_to(np.arange(2), (3, 2)), 5)), numpy.array([[0, 1]] * 3))


STORED_PICKLE = (
    b"\x80\x05cmxlite.np._protocols\nrestore\n(K\x01\x8c\x03>i2K\x02K\x02\x86"
    b"\x96\x08\x00\x00\x00\x00\x00\x00\x00\x00\x01\x00\x02\x00\x03\xff\xfctR."
)


def test_a_stored_pickle_loads():
    same(pickle.loads(STORED_PICKLE), numpy.array([[1, 2], [3, -4]], "int16"))
    damage = [(b"K\x01", b"K\x09", "version 9"), (b"K\x02\x86", b"K\x03\x86", "damaged")]
    damage += [(b">i2", b">i3", "damaged"), (b"K\x02\x86", b"N\x86", "damaged"), (b"K\x02K\x02\x86", b"", "damaged")]
    for old, new, cause in damage:
        with pytest.raises(ValueError, match=cause):
            pickle.loads(STORED_PICKLE.replace(old, new))


def test_size_counts_the_values():
    for x in (np.ones(1000, "float32"), nd.ones(1000), nd.ones((1, 1000)).tostype("row_sparse")):
        assert 4000 < sys.getsizeof(x) < 5000
