"""Arrays in small layouts: they stay small, read as their decoded values, and refuse writes."""

import copy
import pickle
import sys

import numpy
import pytest

import mxlite as mx
from mxlite import autograd, gluon, nd, np
from mxlite._runtime import find_operator, small
from mxlite.testing import Case, assert_close, check, f32
from mxlite.testing._values import as_list, in_layout
from tests.backends.kernels.cases import all_cases
from tests.runtime.watching import counting
from tests.versions import need_numpy

dialects = pytest.mark.parametrize("xp", [nd, np], ids=["nd", "np"])
formats = pytest.mark.parametrize("name", small.FORMATS)


def normal(*shape):
    return numpy.random.default_rng(shape).standard_normal(shape, numpy.float32)


def weights(xp, name="q8", shape=(6, 40)):
    """Return small weights, and a dense array of the same values."""
    array = xp.array(normal(*shape)).to_layout(name)
    return array, array.to_layout("dense")


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    numpy.testing.assert_array_equal(actual.asnumpy(), expected.asnumpy(), strict=True)


def shares_bytes(a, b):
    return numpy.shares_memory(small.to_bytes(a), small.to_bytes(b))


@dialects
@formats
def test_transposes_share_the_bytes(xp, name):
    w, dense = weights(xp, name)
    for turned in w.T, w.transpose(), w.transpose((1, 0)), xp.transpose(w), xp.swapaxes(w, 0, -1), w.swapaxes(1, 0):
        assert (turned.layout, turned.T.layout, turned.writable) == (f"{name}.T", name, False)
        assert shares_bytes(turned, w)
        assert_same(turned, dense.T)
    assert_same(w.transpose((0, 1)), dense)
    assert nd.transpose(w, out=nd.zeros((40, 6))).layout == "dense"


KEYS = [3, -1, numpy.int64(2), (2, 5), (1, slice(3, 9)), (slice(1, 4), 2), (slice(None), 7), (..., 1), None, ..., ()]
KEYS += [slice(None), slice(2, 5), slice(None, None, -2), slice(3, 3), [4, -1, 4], ([0, 1], [5, 6]), (2, [1, 3])]
KEYS += [numpy.array([[1], [5]]), numpy.arange(6) > 2, (slice(1, 3), None, [2, 0])]
ROW_KEYS = [([4, -1], slice(None)), ([[1], [5]], slice(2, 9, 3)), ([3], ...), numpy.array([5, 1], "uint16")]
KEYS += ROW_KEYS


@dialects
@pytest.mark.parametrize("layout", ["q4", "bfloat16.T"])
def test_indexing_gives_the_decoded_values(xp, layout):
    w, dense = weights(xp, layout)
    for key in [*KEYS, xp.array([5, 0], dtype="int32"), xp.array([5, 0], dtype="uint8")]:
        assert_same(w[key], dense[key])
    for key in 6, -7, (0, 40), [6], (0, 0, 0), (slice(None),) * 3, (..., ...), slice(None, None, 0):
        with pytest.raises(IndexError):
            w[key]
    for row, expected in zip(w, dense, strict=True):
        assert_same(row, expected)
    assert w.layout == layout


@dialects
def test_rows_and_products_reach_their_operators_as_they_are(xp):
    w, _ = weights(xp)
    ids, x = xp.array([1, 2], dtype="int64"), xp.array(normal(2, 40))
    reads = [lambda: w[3], lambda: w[2:5], lambda: w[ids], lambda: w[[1, 2]], lambda: xp.take(w, ids, axis=0)]
    for key in *ROW_KEYS, ids.astype("uint8"), (ids, slice(None)):
        with counting() as change:
            w[key].wait_to_read()
        assert change["reorders"] == 0
    for read in [*reads, lambda: xp.dot(x, w.T), lambda: x @ w.T]:
        with mx.profile() as profile:
            read()
        assert profile.events[-1].op in ("take", "dot", "_matmul")
        assert any(map(small.is_small, profile.events[-1].inputs))


READS = [
    lambda w: w.reshape(-1),
    lambda w: w.reshape(4, 60)[1],
    lambda w: w.flatten(),
    lambda w: w.detach(),
    lambda w: w.as_nd_ndarray(),
    lambda w: w.as_np_ndarray(),
    lambda w: w.astype("float64"),
    lambda w: w * 2 + w,
    lambda w: nd.array(numpy.asarray(w)),
    lambda w: nd.array(numpy.from_dlpack(w)),
    lambda w: nd.from_dlpack(nd.to_dlpack_for_read(w)),
    lambda w: np.array(w),
    lambda w: np.flip(w.as_np_ndarray()),
    lambda w: np.ravel(w),
    lambda w: np.sort(w),
    lambda w: np.diagonal(w),
    lambda w: np.linalg.pinv(w),
    lambda w: np.broadcast_to(w, (2, 6, 40)),
    lambda w: np.concatenate([w, w]),
    lambda w: np.array(w.as_np_ndarray().tolist()),
]


@dialects
def test_no_reader_makes_it_dense(xp):
    need_numpy("2.1", "DLPack could not share read-only arrays")
    w, dense = weights(xp)
    for read in READS:
        assert_same(read(w), read(dense))
    assert (repr(w), str(w)) == (repr(dense), str(dense))
    stretched = xp.zeros((2, 6, 40), dtype="float32")
    stretched[:] = w
    assert_same(stretched[1], dense)
    assert w.layout == "q8"
    assert sys.getsizeof(dense) - sys.getsizeof(w) == 6 * (160 - 68)
    assert w.as_np_ndarray().nbytes == 6 * 68


@pytest.mark.parametrize(
    "case", {case.name: case for case in reversed(all_cases())}.values(), ids=lambda case: case.name
)
def test_every_operator_reads_it_as_its_values(case):
    rng, mutated = numpy.random.default_rng(0), find_operator(case.name).mutates
    arrays = [in_layout(sample.draw(rng), "dense") for sample in case.inputs]
    names = [*find_operator(case.name).input_names(), *[""] * len(arrays)]
    for place, array in enumerate(arrays):
        if array.dtype == numpy.float32 and array.ndim and names[place] not in mutated:
            arrays[place] = array.to_layout("bfloat16")
    layouts, results = [array.layout for array in arrays], []
    for given in [in_layout(array.asnumpy(), "dense") for array in arrays], arrays:
        mx.random.seed(0)
        results.append(as_list(getattr(nd, case.name)(*given, **case.attributes)))
    for expected, actual in zip(*results, strict=True):
        assert_close(actual.asnumpy(), expected.asnumpy(), case.tolerance)
    assert [array.layout for array in arrays] == layouts


@pytest.mark.parametrize("backend", mx.available_backends())
@pytest.mark.parametrize("case", [Case("elemwise_add", [f32(3, 35)] * 2), Case("transpose", [f32(3, 35)])], ids=str)
def test_the_harness_tries_it(case, backend):
    check(case, backend, layouts=["q4", "float16.T"])


def test_np_functions_read_it_as_its_values():
    w, dense = weights(np, "q4", (8, 8))
    functions = {name: each for name, each in vars(np).items() if hasattr(numpy, name) and hasattr(each, "__wrapped__")}
    functions |= {name: each for name, each in vars(np).items() if isinstance(getattr(numpy, name, 0), numpy.ufunc)}
    compared = 0
    for name, function in functions.items():
        for count in () if "empty" in name or name.startswith(("save", "from", "load", "gen")) else (1, 2):
            given = [dense.copy() for _ in range(count)]
            for array in given:
                mx._core.frozen(array)
            with numpy.errstate(all="ignore"):
                try:
                    expected = function(*given)
                except Exception:
                    continue
            if isinstance(expected, np.ndarray):
                with numpy.errstate(all="ignore"):
                    actual = function(*[w] * count)
                numpy.testing.assert_allclose(actual.asnumpy(), expected.asnumpy(), 1e-4, 1e-4, err_msg=name)
                compared += 1
    assert compared > 150
    assert w.layout == "q4"


WRITES = [
    lambda w: w.__setitem__(slice(None), 0),
    lambda w: w.__setitem__([0], 0),
    lambda w: w.__iadd__(1),
    lambda w: nd.relu(w, out=w),
    lambda w: nd.ones(w.shape).copyto(w),
    lambda w: nd.sgd_update(w, nd.ones(w.shape), lr=1, out=w),
    lambda w: mx.optimizer.get_updater(mx.optimizer.Adam())(0, nd.ones(w.shape), w.as_nd_ndarray()),
    lambda w: np.exp(w, out=w.as_np_ndarray()),
    lambda w: np.copyto(w, 0),
    lambda w: np.add.at(w, 0, 1),
    lambda w: w.as_np_ndarray().sort(),
    lambda w: numpy.asarray(w).fill(0),
    lambda w: numpy.from_dlpack(w).fill(0),
    nd.to_dlpack_for_write,
]


@dialects
def test_writes_are_refused_and_never_lost(xp):
    need_numpy("2.1", "DLPack could not share read-only arrays")
    w, dense = weights(xp)
    for target in w, w.T, w.detach(), w.copy(), w[1], w[1:3], w.reshape(-1), w.reshape(-1)[2:]:
        for write in WRITES:
            with pytest.raises(ValueError, match="read-only"):
                write(target)
        with pytest.raises(ValueError, match=r"to_layout\('dense'\)"):
            target[0] = 1
    assert_same(w, dense)
    assert all(each.writable for each in (dense, w[[0]], w + 0, w.astype("float32"), np.array(w)))


def test_it_borrows_a_mapped_file(tmp_path):
    w, dense = weights(nd, "q4")
    (tmp_path / "w").write_bytes(small.to_bytes(w))
    mapped = numpy.memmap(tmp_path / "w", mode="r")
    borrowed = small.from_bytes("q4", w.shape, mapped)
    assert numpy.shares_memory(small.to_bytes(borrowed), mapped)
    del mapped
    assert_same(borrowed, dense)


@dialects
@pytest.mark.parametrize("layout", sorted(small.NAMES))
def test_copies_and_pickles_keep_the_layout(xp, layout):
    w, dense = weights(xp, layout)
    pickled = [pickle.loads(pickle.dumps(w, protocol)) for protocol in (2, 5)]
    for copied in w.copy(), copy.copy(w), copy.deepcopy(w), w.copyto(mx.cpu(1)), w.to_layout(layout), *pickled:
        assert (copied.layout, copied.writable) == (layout, False)
        assert_same(copied, dense)
    assert w.context == mx.cpu(0)


@pytest.mark.parametrize(
    ("kind", "restore"),
    [(nd.NDArray, b"mxlite.nd._pickling\nrestore"), (np.ndarray, b"mxlite.np._protocols\nrestore_small")],
)
def test_a_stored_pickle_opens(kind, restore):
    stored = (
        b"\x80\x03c"
        + restore
        + b"\n(K\x03X\x02\x00\x00\x00q4K\x01K\x03\x86C\x12\x008\x80\x89\x8f"
        + b"\x88" * 13
        + b"tR."
    )
    w = pickle.loads(stored)
    assert (type(w), w.layout, w.asnumpy().tolist()) == (kind, "q4", [[-4, 0.5, 3.5]])
    with pytest.raises(ValueError, match="takes 36 bytes"):
        pickle.loads(stored.replace(b"K\x01", b"K\x02"))
    with pytest.raises(ValueError, match=r"its shape is \(None, 3\)"):
        pickle.loads(stored.replace(b"K\x01", b"N"))


def test_decoding_is_shown():
    w, _ = weights(nd)
    assert "q8 -> dense" in str(mx.explain(nd.relu, w))
    assert "the same bytes" in str(mx.explain(nd.transpose, w))
    for read in nd.relu, numpy.asarray, np.sort, lambda w: w.reshape(-1), lambda w: w[:, 3]:
        with counting() as change, mx.profile() as profile:
            read(w)
        assert change["reorders"] == sum(event.reorders for event in profile.events) == 1


def test_asking_for_the_shape_or_dtype_decodes_nothing():
    w, dense = weights(np, shape=(300, 400))
    makers = [np.zeros_like, lambda a: np.ones_like(a.T, "int8"), lambda a: np.full_like(a, fill_value=3)]
    with counting() as change:
        for ask in np.ndim, np.shape, np.size, np.isrealobj, lambda a: np.size(a, 1), lambda a: np.result_type("f8", a):
            assert ask(w) == ask(dense)
        for make in makers:
            assert_same(make(w), make(dense))
            assert make(w).writable
        assert np.empty_like(w).flags.c_contiguous
    assert change["reorders"] == 0


@pytest.mark.parametrize("backend", [name for name in mx.available_backends() if name != "numpy"])
def test_calls_fuse_and_are_refitted(backend):
    (w, dense), (scale, dense_scale) = weights(nd, "q8", (256, 256)), weights(nd, "bfloat16", (1, 256))

    def compute(x, w, scale):
        return (nd.FullyConnected(nd.exp(x * 0.1) * scale, w, num_hidden=256, no_bias=True) * scale).relu().asnumpy()

    for rows in 100, 102, 104:
        x = nd.array(normal(rows, 256))
        with mx.backend(backend), counting() as change, mx.profile() as profile:
            result = compute(x, w, scale)
        assert_close(result, compute(x, dense, dense_scale), 2e-2)
    assert any(event.fused and any(map(small.is_small, event.inputs)) for event in profile.events)
    assert backend == "onednn" or change["plan_misses"] == 0


@dialects
def test_gradients_pass_through_it(xp):
    gradients = []
    for w in weights(xp):
        x = xp.array(normal(3, 40))
        x.attach_grad()
        with autograd.record():
            y = xp.dot(x @ w.T, w) + nd.FullyConnected(x, w, num_hidden=6, no_bias=True) @ w
        with mx.profile() as profile:
            y.backward()
        gradients.append(x.grad.asnumpy())
        assert sum(any(map(small.is_small, event.inputs)) for event in profile.events) >= 4 * (not w.writable)
    assert_close(*gradients, 2e-2)


@dialects
def test_it_may_have_a_gradient_of_its_own(xp):
    gradients = []
    for w in weights(xp):
        w.attach_grad()
        with autograd.record():
            y = w.T[3].sum() + w[1:3].sum() + w[[0, 0]].sum() + (w.copy() * w.reshape(-1)[:40]).sum()
        y.backward()
        gradients.append(w.grad.asnumpy())
    assert_close(*gradients)


def tied_network():
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Embedding(10, 40), gluon.nn.Dense(40, flatten=False, in_units=40))
    net.add(gluon.nn.Dense(10, flatten=False, use_bias=False, params=net[0].params))
    return net


def layouts_of(net):
    return [param.data().layout for param in net.collect_params().values()]


@pytest.mark.parametrize("is_hybridized", [False, True])
def test_a_block_is_frozen_and_trains_what_stays_dense(is_hybridized):
    net, ids = tied_network(), nd.array([[1, 2, 3]])
    net.initialize(mx.init.Normal(1))
    net.hybridize(is_hybridized)
    before, trainer = net(ids).asnumpy(), gluon.Trainer(net.collect_params(), "sgd")
    net.to_layout("q8")
    with autograd.record():
        y = net(ids)
    y.backward()
    trainer.step(1)
    assert_close(y.asnumpy(), before, 3e-2)
    assert not numpy.array_equal(y.asnumpy(), before)
    assert net[1].bias.data().asnumpy().any()
    assert layouts_of(net) == layouts_of(copy.deepcopy(net)) == ["q8", "q8", "dense"]
    assert net[2].weight.data() is net[0].weight.data()
    net.to_layout("dense")
    assert layouts_of(net) == ["dense"] * 3


def test_a_parameter_keeps_its_layout_for_new_values(tmp_path):
    net, other, ids = tied_network(), tied_network(), nd.array([[1, 2, 3]])
    net.initialize()
    net.to_layout("q4")
    net[1].weight.set_data(normal(40, 40))
    assert_same(net[1].weight.data(), weights(nd, "q4", (40, 40))[1])
    net.save_parameters(tmp_path / "net.params")
    other.to_layout("q4")
    other.load_parameters(tmp_path / "net.params")
    assert layouts_of(net) == layouts_of(other) == ["q4", "q4", "dense"]
    assert_same(other(ids), net(ids))


def test_a_block_changes_whole_or_not_at_all():
    net = tied_network()
    net.initialize()
    net[1].weight.data()[0, 0] = numpy.nan
    with pytest.raises(ValueError, match=f"{net[1].weight.name}.*NaN"):
        net.to_layout("q8")
    assert layouts_of(net) == ["dense"] * 3
    assert net[0].weight.grad_req == "write"


def test_a_bound_symbol_keeps_it():
    (w, dense), x = weights(nd), nd.array(normal(2, 40))
    graph = mx.sym.dot(mx.sym.var("x"), mx.sym.transpose(mx.sym.var("w")))
    executor = graph.bind(mx.cpu(), {"x": x, "w": w})
    assert_close(executor.forward()[0].asnumpy(), nd.dot(x, dense.T).asnumpy(), 2e-2)
    assert executor.arg_dict["w"].layout == "q8"


FUSED = {
    "residual": lambda x, w, v: (nd.dot(x, x) + w).relu() * v,
    "bias": lambda x, w, v: nd.FullyConnected(x * 2, w, v, num_hidden=128).tanh(),
    "both ways": lambda x, w, v: nd.dot(x, w.T) + w,
    "moves": lambda x, w, v: nd.concat(nd.slice_axis(w, 1, 0, 64), nd.flip(w, 0)[:, :64]) * x,
    "moved factor": lambda x, w, v: nd.dot(x, nd.flip(w, 1)) + 1,
    "rows": lambda x, w, v: nd.LayerNorm(x + w, v, v).softmax().sum(1) * v,
    "attention": lambda x, w, v: nd.dot((nd.dot(x, w.T) * 0.1).softmax(), w),
    "gather": lambda x, w, v: nd.take(w, nd.arange(128)) * v + x,
    "filters": lambda x, w, v: nd.BatchNorm(
        nd.Convolution(x.reshape(1, 128, 8, 16), nd.reshape(w, (0, 0, 1, 1)), v, (1, 1), num_filter=128), v, v, v, v * v
    ).relu(),
}


@pytest.mark.parametrize("backend", mx.available_backends())
@pytest.mark.parametrize("layout", ["q8", "float16.T"])
@pytest.mark.parametrize("program", FUSED)
def test_regions_read_it_in_any_place(program, layout, backend):
    x, matrices, vectors = nd.array(normal(128, 128)), weights(nd, layout, (128, 128)), weights(nd, "bfloat16", (128,))
    with mx.backend(backend):
        assert_close(*(FUSED[program](x, w, v).asnumpy() for w, v in zip(matrices, vectors, strict=True)), 1e-4)
