"""A route that is refitted to a new shape is the one that planning that shape gives, and it takes no Python."""

import contextlib
import gc
import random

import numpy
import pytest

import mxlite as mx
from mxlite import _core, autograd, nd, np
from mxlite._runtime import Operator, Spec, function
from mxlite.testing import assert_close
from tests.backends.machine import BEST_ISA, machine


def normal(*shape):
    return nd.array(numpy.random.default_rng(shape).standard_normal(shape))


def convolve(x, filters=24, taps=3, groups=1, **window):
    weight = normal(filters, x.shape[1] // groups, taps, taps) / 8
    window |= {"kernel": (taps,) * 2, "pad": (taps // 2,) * 2}
    return nd.Convolution(x, weight, normal(filters), num_filter=filters, num_group=groups, **window)


def image(m, n, channels=24):
    return normal(1 + n % 2, channels, 1 + m % 37, 1 + n % 41)


def attention(m, n):
    def heads(x):
        return x.reshape((-1, 4, 16)).transpose((1, 0, 2))

    scores = nd.batch_dot(heads(normal(m + 1, 64)), heads(normal(n + 1, 64)), transpose_b=True) / 4
    context = nd.batch_dot(nd.softmax(scores + normal(n + 1)), heads(normal(n + 1, 64) * 2))
    return context.transpose((1, 0, 2)).reshape((m + 1, 64))


def into(m, n):
    out = normal(m + 2, n + 2)
    out[1:-1, 1:-1] += normal(m, n)
    return out


def gradient(compute, x):
    x.attach_grad()
    with autograd.record():
        y = compute(x)
    y.backward(normal(*y.shape))
    return x.grad


def batch_norm(x):
    vectors = [nd.ones(x.shape[1]) for _ in range(4)]
    return nd.BatchNorm(x, *vectors, fix_gamma=False)


LSTM = {"mode": "lstm", "state_size": 4, "num_layers": 1, "bidirectional": True}
# Each takes two sizes, which may be 0.
PROGRAMS = {
    "pointwise": lambda m, n: nd.exp(normal(m, n)) * 2 + normal(m, n),
    "broadcast": lambda m, n: nd.broadcast_mul(normal(m, 1), normal(1, n)) - normal(n),
    "inner loop": lambda m, n: nd.sin(normal(m, n).astype("float64")),
    "reference": lambda m, n: nd.sort(normal(m, n)),
    "sums": lambda m, n: normal(m, n).sum(0, keepdims=True) + normal(m, n).sum(1, keepdims=True) + normal(m, n).sum(),
    "extremes": lambda m, n: normal(m + 1, n + 1).argmax(1) + normal(n + 1, m + 1).max(0),
    "softmax": lambda m, n: nd.softmax(normal(m, n + 1)) + nd.log_softmax(normal(m, n + 1), axis=0),
    "layer norm": lambda m, n: nd.LayerNorm(normal(m, n + 1), normal(n + 1), normal(n + 1)),
    "product": lambda m, n: nd.dot(normal(m, n), normal(70, n), transpose_b=True),
    "dense layer": lambda m, n: nd.relu(nd.FullyConnected(normal(m, 96), normal(80, 96), normal(80), num_hidden=80)),
    "convolution": lambda m, n: convolve(image(m, n), stride=(2, 2)),
    "depthwise": lambda m, n: convolve(image(m, n), groups=24),
    "chain": lambda m, n: nd.relu(batch_norm(convolve(image(m, n))) + image(m, n)),
    "pooling": lambda m, n: nd.Pooling(image(m, n).to_layout("nhwc"), kernel=(3, 3), pad=(1, 1), stride=(2, 2)),
    "blocked": lambda m, n: nd.concat(image(m, n, 12).to_layout("nChw8c") * 2, image(m, n, 5)),
    "gathers": lambda m, n: nd.take(normal(m + 1, 8), nd.arange(n)) + nd.Embedding(nd.arange(n), normal(9, 8), 9, 8),
    "joins": lambda m, n: nd.stack(*[nd.concat(normal(m, 3), normal(n, 3), dim=0)] * 2),
    "slices": lambda m, n: nd.slice(normal(m + n, 9), begin=(n, None), end=(m + n, None), step=(1, -2)),
    "splits": lambda m, n: nd.flip(nd.split(normal(m + 1, 2 * n + 2), 2)[1], 0).T,
    "writes": into,
    "creation": lambda m, n: nd.full((m, n), 3) + nd.broadcast_to(nd.zeros((1, n + 1)), (m + 1, n + 1)).sum(),
    "sizes as attributes": lambda m, n: nd.eye(m + 1, n + 1) + nd.one_hot(nd.ones(1).repeat(m + 1), n + 1),
    "resizing": lambda m, n: nd.contrib.BilinearResize2D(image(n, m, 2), height=1 + m % 50, width=1 + n % 50),
    "statistics": lambda m, n: gradient(
        lambda x: nd.L2Normalization(nd.GroupNorm(convolve(x), normal(4), normal(4), 4), mode="channel"), image(m, n)
    ),
    "order": lambda m, n: nd.cumsum(nd.topk(normal(m, n + 2), k=2, ret_typ="value"), axis=0),
    "sequences": lambda m, n: nd.SequenceLast(nd.SequenceReverse(normal(m + 1, n, 3), nd.ones(n), True)),
    "pixel blocks": lambda m, n: nd.depth_to_space(nd.LRN(image(m, n), nsize=3), 2),
    "np views": lambda m, n: (
        normal(m, n).as_np_ndarray().T[::-1] * np.ones(m, "float32") @ normal(m, 40).as_np_ndarray()
    ),
    "attention": attention,
    "recurrence": lambda m, n: nd.RNN(
        normal(1 + m % 50, 1 + n % 5, 6), normal(384) / 4, *[normal(2, 1 + n % 5, 4)] * 2, **LSTM
    ),
    "gradient of norms": lambda m, n: gradient(
        lambda x: nd.softmax(nd.LayerNorm(x, normal(n + 2), normal(n + 2))).max(1), normal(m + 1, n + 2)
    ),
    "gradient of layers": lambda m, n: gradient(
        lambda x: nd.Pooling(nd.relu(batch_norm(convolve(x))), kernel=(3, 3), pad=(1, 1)), image(m, n)
    ),
    "gradient of moves": lambda m, n: gradient(
        lambda x: nd.dot(nd.concat(x[:, 1:], nd.take(x, nd.arange(m + 1)), dim=1).T, x), normal(m + 1, n + 2)
    ),
}


def outcome(program, sizes):
    """Return the values, and all that a profile says of how they were made."""
    with mx.profile() as profile:
        values = program(*sizes).asnumpy()
    fields = ["op", "kernel", "reason", "inputs", "outputs", "reorders", "fused", "ended"]
    return values, [[str(getattr(event, name)) for name in fields] for event in profile.events]


@contextlib.contextmanager
def counting():
    counts, before = {}, mx.stats()
    yield counts
    counts.update({name: count - before[name] for name, count in mx.stats().items()})


@pytest.mark.parametrize("threads", [1, 5])
@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_a_refitted_route_is_the_planned_one(program, threads):
    rng = random.Random(0)
    # Sizes come in neighbouring pairs, at every scale at which a kernel or a thread count changes.
    sizes = [(rng.randrange(top), rng.randrange(top)) for top in (2, 3, 9, 20, 40, 70, 140, 400)]
    sizes = [(m + step, n + 2 * step) for m, n in sizes for step in (0, 1)]
    with machine(BEST_ISA, threads), mx.backend("loops"):
        with counting() as counts:
            refitted = [outcome(program, each) for each in sizes]
        for each, (values, events) in zip(sizes, refitted, strict=True):
            _core.clear_routes()
            planned, planned_events = outcome(program, each)
            numpy.testing.assert_array_equal(values, planned)
            assert events == planned_events
    assert counts["plan_refits"]
    with mx.backend("numpy"):
        assert_close(refitted[9][0], program(*sizes[9]).asnumpy(), 1e-4)


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_planning_levels_off(program):
    def misses(sizes):
        with counting() as counts:
            for size in sizes:
                program(size % 31 + 5, size // 31 + 5).wait_to_read()
        return counts["plan_misses"]

    sizes = random.Random(0).sample(range(31 * 31), 200)
    with machine(BEST_ISA, 2):
        misses(sizes[:150])
        assert misses(sizes[150:]) < 20


def test_a_thread_count_or_waiting_needs_no_planning_of_its_own():
    with machine(BEST_ISA, 8), mx.backend("loops"):
        _core.clear_routes()
        arrays = [normal(2**power) for power in range(3, 22)]
        with counting() as counts:
            for x in arrays:
                assert_close(nd.tanh(x).asnumpy(), numpy.tanh(x.asnumpy()))
        assert counts["plan_misses"] == 1
        assert [mx.explain(nd.tanh, x).is_deferred for x in arrays[9:11]] == [False, True]
        with mx.profile() as profile:
            nd.exp(nd.tanh(arrays[-1][1:].copy())).wait_to_read()
        assert "tanh + exp" in str(profile)


def test_errors_are_those_of_infer():
    for size in range(2, 6):
        nd.elemwise_add(nd.ones((size, 3)), nd.ones((size, 3)))
        nd.slice_axis(nd.ones((size + 2, 3)), 0, 2, size + 1)
    with pytest.raises(ValueError, match=r"elemwise_add: .*\(8, 3\).*\(7, 3\)"):
        nd.elemwise_add(nd.ones((7, 3)), nd.ones((8, 3)))
    with pytest.raises(IndexError, match="begin and end are 2 and 9"):
        nd.slice_axis(nd.ones((8, 3)), 0, 2, 9)
    nd.zeros((2, 2))
    with pytest.raises(MemoryError, match="overflows 64 bits"):
        nd.zeros((2**40, 2**40))


def test_an_explanation_quotes_the_shape_at_hand():
    for side in 2, 3:
        x = normal(1, 64, side, 2)
        convolve(x, 64).wait_to_read()
        layer = {"kernel": (3, 3), "pad": (1, 1), "num_filter": 64, "num_group": 1}
        assert f"(1, 64, {side}, 2)" in str(mx.explain(nd.Convolution, x, normal(64, 64, 3, 3), normal(64), **layer))


def test_a_users_builder_sees_plain_integers():
    seen = []

    def declining(op, call):
        seen.extend(map(type, call.inputs[0].shape))
        return mx.extend.Decline("it only looks")

    mx.extend.kernel("exp", backend="loops", priority=9)(declining)
    for size in 3, 4, 5:
        nd.exp(nd.ones(size))
    assert seen == [int] * 3


@pytest.mark.parametrize(
    "formula",
    [
        lambda n: (n - 40) // 7 + (n - 40) % -6 + 20,
        lambda n: abs(n - 30) + max(n, 25) - min(n * n, 900) // 31,
        lambda n: 3 if n / 7 - 0.5 > n * 0.13 else sum(divmod(n, 5)),
        lambda n: n.bit_length() + (n & 3) + len(range(n)) + {n: 1}.get(9, 0),
        lambda n: n * 2**62 // 2**62,
    ],
)
def test_extents_compute_as_integers_do(formula):
    class Sized(Operator):
        name, inputs, aliases = "sized", ("data",), ()

        def infer(self, data):
            return Spec((formula(data.size),), data.dtype)

        def reference(self, data):
            return numpy.zeros(formula(data.size))

    assert [function(Sized)(nd.ones(n)).size for n in range(60)] == [formula(n) for n in range(60)]


def test_a_named_tuple_without_its_extents_has_the_hash_of_its_values():
    found = []

    class Hashed(Operator):
        name, inputs, aliases = "hashed", ("data",), ()

        def infer(self, data):
            found.append((type(data.shape[0]), _core.concrete(data)))
            return data

        def reference(self, data):
            return data

    function(Hashed)(nd.ones((5, 7)))
    assert any(kind is not int for kind, _ in found)
    assert {spec for _, spec in found} | {Spec((5, 7), numpy.dtype("float32"))} == {nd.ones((5, 7))._spec}


def test_many_shapes_hold_bounded_memory():
    def objects(sizes):
        for size in sizes:
            nd.sort(nd.zeros((size % 70 + 2, size // 70 + 2))).transpose()
        gc.collect()
        return len(gc.get_objects())

    assert abs(objects(range(1500)) - objects(range(1500, 3000))) < 500


def test_a_profile_tells_planning_from_refitting_and_names_the_line():
    _core.clear_routes()
    arrays = [nd.array(numpy.ones((rows, 5))) for rows in (9, 10, 10)]
    with mx.profile() as profile:
        for array in arrays:
            nd.softmax(array).wait_to_read()
    plannings = [planning for planning in profile.plannings if planning.op == "softmax"]
    assert [planning.is_refit for planning in plannings] == [False, True]
    assert all(planning.filename == __file__ and planning.seconds > 0 for planning in plannings)
