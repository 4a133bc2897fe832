"""The oneDNN backend: the path that a call takes, as well as its value."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from mxlite._core import Layout, onednn
from mxlite._runtime import Spec, invoke
from mxlite._runtime.spec import LAYOUT_NAMES
from tests.backends.kernels.harness import assert_close, in_layout, reference

pytestmark = pytest.mark.skipif(not onednn.available, reason="this build has no oneDNN")

SHAPE = (2, 22, 5, 6)
OPAQUE_LAYOUTS = LAYOUT_NAMES[1:]
FILTERS = {"kernel": (3, 3), "pad": (1, 1), "num_filter": 22, "no_bias": True}


@pytest.fixture(autouse=True)
def _on_onednn():
    with mx.backend("onednn"):
        yield


@pytest.fixture
def draw():
    rng = np.random.default_rng(0)
    return lambda *shape: rng.uniform(0.5, 2, shape).astype(np.float32) * rng.choice(np.float32([-1, 1]), shape)


class Watch:
    """Records the events of a block, and how far it moved each counter."""

    def __enter__(self):
        self._before, self._profile = self._counters(), mx.profile()
        self._recording = self._profile.__enter__()
        return self

    def __exit__(self, *error):
        self._profile.__exit__(*error)
        self.events = list(self._recording.events)
        self.backends = [event.backend for event in self.events]
        vars(self).update({name: count - self._before[name] for name, count in self._counters().items()})

    @staticmethod
    def _counters():
        return {**mx.stats(), "queries": onednn.descriptor_queries()}


def explanation(function, *inputs, **attributes):
    return str(mx.explain(function, *inputs, **attributes))


@pytest.mark.parametrize("request_", ["write", "add", "null"])
@pytest.mark.parametrize("destination", [*LAYOUT_NAMES, 0, 1])
@pytest.mark.parametrize("function", [nd.add_n, nd.broadcast_add], ids=["add_n", "add"])
def test_sum_serves_every_mix_of_layouts_and_replays_without_queries(draw, function, destination, request_):
    for layouts in itertools.product(LAYOUT_NAMES, repeat=2):
        for _ in range(2):
            values = [draw(*SHAPE), draw(*SHAPE)]
            inputs = list(map(in_layout, values, layouts))
            before = values[destination] if destination in (0, 1) else draw(*SHAPE)
            out = inputs[destination] if destination in (0, 1) else in_layout(before, destination)
            with Watch() as watch:
                invoke(function, *inputs, out=out, req=request_)
            assert_close(out.asnumpy(), {"write": sum(values), "add": before + sum(values), "null": before}[request_])
        assert (watch.queries, watch.plan_misses, watch.fallbacks) == (0, 0, 0)
        assert request_ == "null" or watch.backends == ["onednn"]


@pytest.mark.parametrize("layout", LAYOUT_NAMES)
def test_sums_in_one_layout_stay_in_it(draw, layout):
    a, b = draw(*SHAPE), draw(*SHAPE)
    x, y = in_layout(a, layout), in_layout(b, layout)
    with Watch() as watch:
        total = nd.add_n(x, y, x) + y
        total += x
        total += total
    assert (watch.backends, watch.reorders, total.layout) == (["onednn"] * 4, 0, layout)
    assert_close(total.asnumpy(), 6 * a + 4 * b)


@pytest.mark.parametrize("layout", LAYOUT_NAMES)
@pytest.mark.parametrize(
    "convert",
    [
        lambda x, _: nd.cast_storage(x, stype="default"),
        lambda x, out: nd.cast_storage(x, stype="default", out=out),
        lambda x, out: x.copyto(out),
        lambda x, _: nd.Cast(x, dtype="float32"),
    ],
    ids=["cast_storage", "cast_storage-out", "copyto", "Cast"],
)
def test_a_conversion_is_one_reorder_or_a_plain_copy(draw, convert, layout):
    values = draw(*SHAPE)
    x, out = in_layout(values, layout), nd.zeros(SHAPE)
    with Watch() as watch:
        result = convert(x, out)
    assert (watch.backends, watch.reorders) == (["onednn"], int(layout != "dense"))
    assert (x.layout, result.layout) == (layout, "dense")
    np.testing.assert_array_equal(result.asnumpy(), values)


@pytest.mark.parametrize(("source", "destination"), list(itertools.permutations(OPAQUE_LAYOUTS, 2)))
def test_copyto_reorders_straight_between_opaque_layouts(draw, source, destination):
    values = draw(*SHAPE)
    x, out = in_layout(values, source), in_layout(draw(*SHAPE), destination)
    with Watch() as watch:
        x.copyto(out)
    assert (watch.backends, watch.reorders, out.layout) == (["onednn"], 1, destination)
    np.testing.assert_array_equal(out.asnumpy(), values)


@pytest.mark.parametrize("layout", OPAQUE_LAYOUTS)
@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "int32", "int64"])
def test_astype_from_opaque_data_truncates_and_keeps_the_layout(draw, layout, dtype):
    values = draw(*SHAPE) * 50
    x = in_layout(values, layout)
    with Watch() as watch:
        result = x.astype(dtype)
    assert watch.reorders == 0 and result.layout == layout
    assert f"no exact conversion from float32 to {dtype}" in explanation(nd.Cast, x, dtype=dtype)
    np.testing.assert_array_equal(result.asnumpy(), values.astype(dtype), strict=True)


@pytest.mark.parametrize("layout", OPAQUE_LAYOUTS)
@pytest.mark.parametrize(
    ("reshape", "shape"),
    [
        (lambda x: nd.reshape(x, shape=(4, -1, 3)), (4, 110, 3)),
        (nd.flatten, (2, 660)),
        (lambda x: nd.expand_dims(x, axis=2), (2, 22, 1, 5, 6)),
    ],
    ids=["reshape", "flatten", "expand_dims"],
)
def test_reshaping_opaque_data_is_right_on_the_hundredth_run(draw, reshape, shape, layout):
    for run in range(100):
        values = draw(*SHAPE)
        x = in_layout(values, layout)
        with Watch() as watch:
            result = reshape(x)
        assert (watch.backends, watch.reorders, x.layout) == (["onednn"], 1, layout)
        assert run < 2 or (watch.queries, watch.plan_misses, watch.pool_misses) == (0, 0, 0)
        assert np.array_equal(result.asnumpy(), values.reshape(shape))


@pytest.mark.parametrize(
    "tiles",
    [
        [(0, 2), (2, 30), (1, 22)],
        [(0, 2), (2, 5), (3, 6), (1, 22), (4, 1)],
        [(0, 2), (2, 6), (3, 5), (1, 22)],
        [(0, 2), (1, 2), (2, 5), (3, 6), (1, 8)],
    ],
    ids=["fewer axes", "more axes", "other extents", "too few blocks"],
)
def test_a_layout_that_disagrees_with_its_shape_is_refused(tiles):
    with pytest.raises(ValueError, match=r"\(2, 22, 5, 6\)"):
        Layout("nhwc", SHAPE, tiles)


def test_a_descriptor_is_never_made_from_another_shapes_layout():
    spec = Spec(SHAPE, np.dtype("float32"))
    with pytest.raises((ValueError, onednn.UnsupportedError), match=r"\(2, 22, 6, 5\)"):
        onednn.reorder(spec.in_layout("nhwc")._replace(shape=(2, 22, 6, 5)), spec)


# Two shapes, and whether only the second expands, which is what oneDNN's fast kernel needs.
BROADCASTS = [
    ((8, 1, 6, 1), (7, 1, 5), False),
    ((5, 4), (1,), True),
    ((5, 4), (4,), True),
    ((256, 256, 3), (3,), True),
    ((15, 3, 5), (3, 5), True),
    ((15, 3, 5), (1, 5), True),
    ((15, 3, 5), (3, 1), True),
    ((1, 24, 103, 17, 18), (1, 24, 1, 1, 1), True),
    ((1, 1, 1, 1, 2), (1, 24, 194, 50, 1), False),
]


@pytest.mark.parametrize(("lhs", "rhs", "only_rhs_expands"), BROADCASTS, ids=str)
@pytest.mark.parametrize(
    ("function", "formula"),
    [
        (nd.broadcast_add, np.add),
        (nd.broadcast_sub, np.subtract),
        (nd.broadcast_mul, np.multiply),
        (nd.broadcast_div, np.divide),
    ],
    ids=["add", "subtract", "multiply", "divide"],
)
def test_broadcasts_run_on_the_binary_primitive_or_say_why_not(draw, function, formula, lhs, rhs, only_rhs_expands):
    a, b = draw(*lhs), draw(*rhs)
    commutes = formula in (np.add, np.multiply)
    for values, is_fast in [((a, b), only_rhs_expands), ((b, a), only_rhs_expands and commutes)]:
        inputs = list(map(nd.array, values))
        with Watch() as watch:
            result = function(*inputs)
        (event,) = watch.events
        if is_fast:
            assert (event.backend, event.kernel[:3]) == ("onednn", "jit")
        else:
            assert event.backend != "onednn"
            assert "slow reference, ref:any" in event.reason
        assert_close(result.asnumpy(), formula(*values))


def test_calls_that_differ_in_one_attribute_have_their_own_plans(draw):
    values = [draw(*SHAPE), draw(22, 22, 3, 3)]
    inputs = list(map(nd.array, values))
    for change in [{}, {"pad": (1, 0)}, {"stride": (2, 1)}, {"dilate": (1, 2)}] * 2:
        (expected,) = reference("Convolution", values, **FILTERS | change)
        assert_close(nd.Convolution(*inputs, **FILTERS | change).asnumpy(), expected)
    for slope in (0.1, 0.2, 0.1):
        assert_close(nd.LeakyReLU(inputs[0], slope=slope).asnumpy(), np.maximum(values[0], slope * values[0]))


@pytest.fixture
def network(draw):
    """Return a function that takes an image through a kernel of each kind."""
    w, up, dense = (nd.array(draw(*shape) / 10) for shape in [(16, 3, 3, 3), (32, 16, 2, 2), (10, 16)])
    channels, classes = [nd.array(np.abs(draw(16))) for _ in range(4)], nd.array(draw(10))

    def run(image):
        x = nd.Convolution(image, w, kernel=(3, 3), num_filter=16, no_bias=True)
        y = nd.Activation(nd.BatchNorm(x, *channels, fix_gamma=False), act_type="relu")
        x = nd.concat(nd.add_n(x, y), nd.LRN(x * y, nsize=5))
        x = nd.Deconvolution(nd.Pooling(x, kernel=(2, 2)), up, kernel=(2, 2), num_filter=16)
        x = nd.flatten(nd.Pooling(x, pool_type="avg", global_pool=True))
        x = nd.softmax(nd.LayerNorm(nd.FullyConnected(x, dense, classes, num_hidden=10), classes, classes))
        return nd.dot(x, dense)

    return run


def test_a_warm_network_reorders_only_its_input(draw, network):
    image = nd.array(draw(2, 3, 12, 12))
    network(image)
    with Watch() as watch:
        network(image)
    assert set(watch.backends) == {"onednn"}
    assert [event.reorders for event in watch.events] == [1] + [0] * (len(watch.events) - 1)
    assert (watch.queries, watch.plan_misses, watch.repacks) == (0, 0, 0)


@pytest.mark.parametrize("other", ["loops", "numpy"])
def test_onednn_can_be_turned_off_after_its_plans_are_warm(draw, network, other):
    image = in_layout(draw(2, 3, 12, 12), "nChw8c")
    expected = network(image).asnumpy()
    with mx.backend(other), Watch() as watch:
        result = network(image).asnumpy()
    assert "onednn" not in watch.backends
    assert watch.queries == 0
    assert_close(result, expected, 1e-4)  # Errors add up over a dozen layers.


def test_threads_share_plans_and_weights(draw, network):
    images = [nd.array(draw(2, 3, 48, 48)) for _ in range(4)]
    expected = [network(image).asnumpy() for image in images]

    def run(image):
        with mx.backend("onednn"):
            return network(image).asnumpy()

    with ThreadPoolExecutor(4) as pool:
        for result, right in zip(pool.map(run, images * 5), expected * 5, strict=True):
            assert_close(result, right)


def test_weights_are_packed_once_until_they_change(draw):
    weights = draw(22, 22, 3, 3)
    w, images = nd.array(weights), [draw(1, 22, size, size) for size in (7, 14, 20, 33)]

    def repacks():
        with Watch() as watch:
            for image in images:
                (expected,) = reference("Convolution", [image, weights], **FILTERS)
                assert_close(nd.Convolution(nd.array(image), w, **FILTERS).asnumpy(), expected)
        return watch.repacks

    cold = repacks()
    assert 0 < cold < len(images)
    assert repacks() == 0
    w[3] = weights[3] = 0.5
    assert (repacks(), w.layout) == (cold, "dense")


def test_dot_packs_nothing(draw):
    a = nd.array(draw(64, 64))
    with Watch() as watch:
        nd.dot(a, a)
    assert (watch.backends, watch.repacks) == (["onednn"], 0)


def test_subnormal_weights_are_flushed_only_in_the_packed_copy():
    weights = np.float32([[1e-40, 0], [0, 2e-38]])
    w = nd.array(weights)
    result = nd.FullyConnected(nd.full((1, 2), 1e30), w, num_hidden=2, no_bias=True)
    np.testing.assert_allclose(result.asnumpy(), [[0, 2e-8]], rtol=1e-6)
    np.testing.assert_array_equal(w.asnumpy(), weights)


@pytest.mark.parametrize(
    ("function", "shapes", "attributes", "reason"),
    [
        (nd.Cast, [(2,) * 13], {"dtype": "float32"}, "not of rank 1 to 12"),
        (nd.add_n, [(3,)] * 1025, {}, "1025 inputs"),
        (nd.Pooling, [(1, 1, 2**17)], {"kernel": 2, "stride": 2**16}, str(2**16)),
        (nd.Pooling, [(1, 3, 9)], {"kernel": 2, "pad": 2}, "can hold a whole window"),
        (nd.Pooling, [(1, 3, 9)], {"kernel": 900, "pad": 800}, "seconds to generate"),
        (nd.Convolution, [(1, 3, 9), (2, 3, 3), (2,)], {"kernel": 3, "num_filter": 2, "pad": 9000}, "border of 9000"),
        (nd.Deconvolution, [(1, 3, 9), (3, 2, 3)], {"kernel": 3, "num_filter": 2, "dilate": 9000}, "border of 18001"),
        (nd.dot, [(2, 20_000), (20_000, 9)], {}, "20000 terms"),
    ],
    ids=["rank", "inputs", "stride", "empty", "pooling border", "convolution border", "deconvolution border", "sum"],
)
def test_what_is_beyond_onednn_is_declined_with_the_cause(draw, function, shapes, attributes, reason):
    values = [draw(*shape) for shape in shapes]
    with Watch() as watch:
        result = function(*map(nd.array, values), **attributes)
    assert reason in watch.events[0].reason
    with mx.backend("numpy"):
        assert_close(result.asnumpy(), function(*map(nd.array, values), **attributes).asnumpy())


def test_a_descriptor_of_over_two_billion_elements_is_refused():
    spec = Spec((2**16, 2**15), np.dtype("int8"))
    with pytest.raises(onednn.UnsupportedError, match=r"2\^31 elements"):
        onednn.reorder(spec, spec)


@pytest.mark.parametrize("layout", LAYOUT_NAMES)
@pytest.mark.parametrize("key", [np.s_[:, 3:9], np.s_[..., ::2], np.s_[:, ::-1], np.s_[:, 2:3, 1::2]], ids=str)
def test_a_reorder_into_a_slice_leaves_the_rest_alone(draw, key, layout):
    values = draw(*SHAPE)
    x, part = nd.array(values), draw(*values[key].shape)
    x[key] = in_layout(part, layout)
    values[key] = part
    np.testing.assert_array_equal(x.asnumpy(), values)
    np.testing.assert_array_equal(x[key].asnumpy(), part)


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_max_pooling_keeps_nan_and_minus_infinity(value):
    with Watch() as watch:
        result = nd.Pooling(in_layout(np.full(SHAPE, value, np.float32), "nhwc"), kernel=(2, 2))
    assert watch.backends[-1] == "onednn"
    np.testing.assert_array_equal(result.asnumpy(), value)


@pytest.mark.parametrize("shape", [SHAPE, (2, 22, 1, 1), (1, 1, 1, 6)])
def test_binary_writes_over_its_second_operand(draw, shape):
    lhs, rhs = draw(*shape), draw(*SHAPE)
    out = nd.array(rhs)
    nd.broadcast_sub(nd.array(lhs), out, out=out)
    assert_close(out.asnumpy(), lhs - rhs)
