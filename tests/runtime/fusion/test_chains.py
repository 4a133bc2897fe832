"""What is fused, when chains end, and that the values are those of the calls one by one."""

import os
import resource
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from mxlite._runtime import invoke
from tests.backends.kernels.harness import assert_close
from tests.backends.machine import ISAS, machine

CHANNELS = 52


def normal(*shape, seed=0):
    return nd.array(np.random.default_rng([seed, *shape]).standard_normal(shape))


def image(seed=0):
    return normal(2, CHANNELS, 23, 22, seed=seed)


def convolution(kernel, groups=1):
    weight, bias = normal(CHANNELS, CHANNELS // groups, kernel, kernel) * 0.1, normal(CHANNELS)
    attributes = {"kernel": (kernel,) * 2, "pad": (kernel // 2,) * 2, "num_filter": CHANNELS, "num_group": groups}
    return lambda x: nd.Convolution(x, weight, bias, **attributes)


def batch_norm(y, **attributes):
    size = y.shape[attributes.get("axis", 1)]
    gamma, beta, mean, variance = (np.random.default_rng(seed).uniform(0.5, 2, size) for seed in range(4))
    return nd.BatchNorm(y, *map(nd.array, (gamma, beta, mean, variance)), **attributes)


def relu(y):
    return nd.Activation(y, act_type="relu")


def add_in_place(y, x):
    y += x
    return nd.relu(y, out=y)


def kernels_run(program):
    """Return the events of a program, once its result has been checked against the references."""
    with mx.profile() as profile:
        result = program()
    with mx.backend("numpy"):
        assert_close(result.asnumpy(), program().asnumpy(), 2e-5)
    return profile.events


WHOLE_CHAINS = {
    "batch norm": lambda y, x: batch_norm(y, fix_gamma=False),
    "fixed gamma": lambda y, x: relu(batch_norm(y)),
    "residual": lambda y, x: relu(batch_norm(y, fix_gamma=False) + x),
    "residual first": lambda y, x: nd.relu(nd.add_n(x, y)),
    "in place": add_in_place,
    "scalars": lambda y, x: nd.clip((y - 0.25) / 3 + 1, 0.5, 1.5),
    "relu6": lambda y, x: nd.minimum(nd.maximum(y * 4, 0), 6),
    "ceiling": lambda y, x: nd.minimum(0.5, y),
    "channel scale": lambda y, x: y * normal(1, CHANNELS, 1, 1) + normal(CHANNELS, 1, 1),
    "leaky": lambda y, x: nd.LeakyReLU(y, slope=0.1),
    "prelu": lambda y, x: nd.LeakyReLU(batch_norm(y), normal(CHANNELS), act_type="prelu"),
    "gelu": lambda y, x: nd.LeakyReLU(y, act_type="gelu"),
    "swish": lambda y, x: y * nd.sigmoid(y),
    "dropout": lambda y, x: nd.Dropout(relu(y), p=0.5),
}


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("layer", [(1,), (3,), (5, CHANNELS), (5, 2)], ids=str)
@pytest.mark.parametrize("name", WHOLE_CHAINS)
def test_a_convolution_absorbs(name, layer, isa):
    convolve, x = convolution(*layer), image()
    with machine(isa, 3):
        (event,) = kernels_run(lambda: WHOLE_CHAINS[name](convolve(x), x))
    assert event.op == event.fused[0] == "Convolution"


@pytest.mark.parametrize(
    ("follow", "cause"),
    [
        (lambda y: batch_norm(y, axis=2), "BatchNorm could not join it: axis is 2"),
        (lambda y: y + normal(22), "neither a residual nor one value a channel"),
        (lambda y: relu(y) * 2, "nothing can follow the activation"),
        (lambda y: batch_norm(y + image(1)), "scales once, before it adds a residual"),
        (lambda y: y + y, "broadcast_add read it"),
        (lambda y: y.sum(axis=1), "sum could not join it"),
        (lambda y: convolution(3)(y), "Convolution could not join it"),
    ],
)
def test_a_chain_ends_with_a_reason(follow, cause):
    convolve, x = convolution(1), image()
    events = [event for event in kernels_run(lambda: follow(convolve(x))) if event.op == "Convolution"]
    assert cause in events[0].ended


def test_layers_and_products_absorb_too():
    x, weight, bias, shortcut = normal(3, 50, 96), normal(70, 96), normal(70), normal(150, 70)

    def dense():
        y = nd.FullyConnected(x, weight, bias, num_hidden=70, flatten=False)
        return nd.LeakyReLU(y.reshape((150, 70)) + shortcut, act_type="gelu")

    assert [event.fused for event in kernels_run(dense)] == [("FullyConnected", "broadcast_add", "LeakyReLU")]
    (event,) = kernels_run(lambda: nd.relu(nd.dot(x, weight.T) * 0.5 + bias))
    assert event.fused == ("transpose", "dot", "_mul_scalar", "broadcast_add", "relu")


def attention(batch, heads, queries, keys, depth, mask_shape, copies):
    def reshape(x, *shape):
        return nd.reshape(x, shape=shape) if copies else x.reshape(shape)

    def split(length, seed):
        x = normal(batch, length, heads * depth, seed=seed)
        return reshape(nd.transpose(reshape(x, 0, 0, heads, -1), axes=(0, 2, 1, 3)), -3, 0, 0)

    q, k, v = split(queries, 0), split(keys, 1), split(keys, 2)
    scores = nd.batch_dot(q, k, transpose_b=True) / depth**0.5
    if mask_shape:
        mask = nd.array(np.random.default_rng(0).choice([0, 0, 0, -1e4], mask_shape))
        scores = reshape(reshape(scores, -4, batch, heads, 0, 0) + mask, -3, 0, 0)
    context = nd.batch_dot(nd.Dropout(nd.softmax(scores, axis=-1), p=0.1), v)
    return reshape(nd.swapaxes(reshape(context, -4, batch, heads, 0, 0), 1, 2), 0, 0, -1)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("copies", [False, True])
@pytest.mark.parametrize(
    "sizes",
    [(1, 12, 128, 128, 32, (1, 1, 1, 128)), (3, 4, 37, 101, 20, (3, 1, 37, 101)), (2, 2, 700, 45, 33, None)],
    ids=str,
)
def test_attention_is_one_kernel(sizes, copies, isa):
    with machine(isa, 3):
        (event,) = kernels_run(lambda: attention(*sizes, copies))
    assert event.kernel.startswith("attention")


def test_unfinished_attention_runs_call_by_call():
    q, k = normal(4, 90, 32), normal(4, 90, 32, seed=1)
    events = kernels_run(lambda: nd.softmax(nd.batch_dot(q, k, transpose_b=True) * 0.2))
    assert [event.title for event in events] == ["batch_dot + _mul_scalar", "softmax"]


def test_a_dropped_result_is_computed_once_and_a_live_intermediate_only_if_read():
    convolve, x = convolution(1), image()
    with mx.profile() as profile:
        for _ in range(3):
            y = convolve(x)
            relu(y)
            x.transpose((0, 2, 3, 1))
    assert sorted(event.title for event in profile.events) == ["Convolution + Activation"] * 3 + ["transpose"] * 3
    with mx.profile() as profile:
        y.wait_to_read()
        y.wait_to_read()
    assert [event.title for event in profile.events] == ["Convolution"]


@pytest.mark.parametrize("order", [1, -1])
def test_an_intermediate_that_is_needed_early_is_not_computed_twice(order):
    convolve, x = convolution(1), image()

    def hard_swish():
        y = convolve(x)
        return nd.multiply(*[y, nd.clip(y + 3, 0, 6)][::order])

    assert [event.op for event in kernels_run(hard_swish)].count("Convolution") == 1


@pytest.mark.parametrize(
    "overwrite",
    [
        lambda x: x.__setitem__(0, 7),
        lambda x: x.__imul__(3),
        lambda x: np.asarray(x).fill(1),
        lambda x: x.__setitem__([1], 7),
    ],
)
@pytest.mark.parametrize("layout", ["dense", "nhwc"])
def test_a_write_to_an_input_comes_after_all_that_waits_for_it(overwrite, layout):
    convolve, x = convolution(3), image().to_layout(layout)
    with mx.fusion(False):
        expected = convolve(x).asnumpy()
    y = convolve(x)
    z = relu(y)
    overwrite(x)
    assert_close(y.asnumpy(), expected)
    assert_close(z.asnumpy(), np.maximum(expected, 0))


def test_nothing_waits_on_memory_that_numpy_shares():
    convolve, values = convolution(1), image().asnumpy()
    expected = relu(convolve(image()) + image()).asnumpy()
    shared = nd.from_numpy(values, zero_copy=True)
    first, second = relu(convolve(shared) + image()), relu(convolve(image()) + shared)
    values[:] = 0
    assert_close(first.asnumpy(), expected)
    assert_close(second.asnumpy(), expected)


@pytest.mark.parametrize("value", [np.nan, np.inf, 0.0])
@pytest.mark.parametrize(
    "follow",
    [
        lambda y, v: relu(y * v),
        lambda y, v: nd.relu(y / v + 1),
        lambda y, v: nd.clip(y + 1, v, 6),
        lambda y, v: nd.minimum(nd.maximum(y, v), 6),
        lambda y, v: nd.minimum(nd.relu(y), v),
    ],
)
def test_special_values_follow_the_unfused_rules(follow, value):
    convolve, x = convolution(1), image()
    x[0, 3, 4, 5] = np.nan
    (event,) = kernels_run(lambda: follow(convolve(x), value))
    assert event.fused


def test_errors_come_at_the_call_and_leave_the_chain_whole():
    convolve, x = convolution(1), image()

    def program():
        y = convolve(x)
        with pytest.raises(mx.MXNetError, match="broadcast_add"):
            y + normal(5)
        return relu(y)

    assert len(kernels_run(program)) == 1


def test_an_impossible_result_is_refused_at_the_call():
    with pytest.raises(MemoryError, match="dot"):
        nd.dot(nd.ones((2**20, 4)), nd.ones((4, 2**20)))


def test_a_chain_that_fails_raises_on_every_read():
    convolve, x = convolution(1), image()
    huge = nd.dot(nd.ones((2**14, 8)), nd.ones((8, 2**14)))
    limits = resource.getrlimit(resource.RLIMIT_AS)
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**28, limits[1]))
    try:
        convolve(x).wait_to_read()  # It runs the chain, but the failure is not its own.
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
    for read in (huge.wait_to_read, huge.sum, huge.asnumpy):
        with pytest.raises(MemoryError):
            read()
    nd.waitall()


def test_waiting_for_the_last_result_runs_the_dropped_ones_before_it():
    convolve, x = convolution(1), image()
    with mx.profile() as profile:
        for _ in range(20):
            y = convolve(x)
        assert len(profile.events) >= 12
        y.wait_to_read()
        assert len(profile.events) == 20


def test_a_null_request_leaves_a_pending_destination_alone():
    convolve, x = convolution(1), image()
    y = convolve(x)
    invoke(nd.relu, y, out=y, req="null")
    np.testing.assert_array_equal(y.asnumpy(), convolve(x).asnumpy())


def test_an_operand_that_gives_only_its_shape_is_not_mistaken_for_data():
    a, b, c = (normal(128, 128, seed=seed) for seed in range(3))

    def program():
        scores = nd.dot(a, b) * 0.1
        return nd.dot(nd.softmax(nd.reshape_like(scores, scores * 0.01)), c)

    assert not any(event.kernel.startswith("attention") for event in kernels_run(program))


@pytest.mark.parametrize(("size", "divisor"), [(1e35, 2e38), (1e-10, 1e-39), (0, 1e-39), (1, 3)])
def test_a_fused_division_has_the_range_of_a_true_one(size, divisor):
    a, b = normal(128, 128) * size, normal(128, 128, seed=1)
    (event,) = kernels_run(lambda: nd.dot(a, b) / divisor)
    assert event.fused == ("dot", "_div_scalar")


def test_a_result_that_is_used_twice_in_a_call_is_computed_once():
    convolve, x = convolution(1), image()
    events = kernels_run(lambda: (y := convolve(x)) + y)
    assert [event.op for event in events] == ["Convolution", "broadcast_add"]


def test_kept_intermediates_do_not_hoard_their_inputs():
    samples, weight, kept = np.ones((64, 4096), np.float32), nd.ones((8, 4096)), []
    with mx.profile() as profile:
        for _ in range(100):
            kept.append(nd.FullyConnected(nd.array(samples), weight, num_hidden=8, no_bias=True))
            nd.sigmoid(kept[-1]).wait_to_read()
    assert sum("far larger input" in event.ended for event in profile.events) >= 75
    assert all((logits.asnumpy() == 4096).all() for logits in kept)


def test_a_waiting_call_stays_in_its_own_profile_whoever_runs_it():
    def read_under_another_profile(result):
        with mx.profile() as other:
            result.wait_to_read()
        return other.events

    a = normal(128, 128)
    with mx.profile() as own, ThreadPoolExecutor(1) as pool:
        assert pool.submit(read_under_another_profile, nd.dot(a, a)).result() == []
    assert [event.op for event in own.events] == ["dot"]


def test_explain_names_the_chain_that_a_call_would_join():
    y = convolution(1)(image())
    assert mx.explain(nd.relu, y).joins == ("Convolution", "relu")
    assert mx.explain(nd.sum, y).joins == ()
    y.wait_to_read()
    assert mx.explain(nd.relu, y).joins == ()


def test_fusion_can_be_switched_off_and_chains_keep_their_own_settings():
    convolve, x = convolution(1), image()
    with mx.profile() as profile:
        y = convolve(x)
        with mx.fusion(False):
            relu(y)
            relu(convolve(x))
        y = convolve(x)
        with mx.backend("numpy"):
            relu(y)
    assert [(event.title, event.backend) for event in profile.events] == [
        *[("Convolution", "loops"), ("Activation", "loops")] * 2,
        *[("Convolution", "loops"), ("Activation", "numpy")],
    ]


def test_a_profile_points_at_the_line_that_began_the_chain():
    x, weight = normal(200, 96), normal(96, 96)
    with mx.profile() as profile:
        y, line = nd.dot(x, weight), sys._getframe().f_lineno
        relu(y).asnumpy()
    assert [(event.filename, event.lineno, event.ended) for event in profile.events] == [
        (__file__, line, "it was read")
    ]
    assert "dot + Activation" in str(profile)


def test_long_runs_of_views_and_of_followers_stay_bounded():
    x, weight = normal(100, 90), normal(90, 100)
    view, total = x, nd.dot(x, weight)
    for _ in range(3000):
        view, total = view.T, total + 1
    np.testing.assert_array_equal(view.asnumpy(), x.asnumpy())
    assert_close(total.asnumpy(), x.asnumpy() @ weight.asnumpy() + 3000)


def test_threads_that_race_for_a_result_compute_it_once():
    convolve, x = convolution(3), image()
    expected = relu(convolve(x)).asnumpy()
    barrier = threading.Barrier(4)

    def read(result):
        barrier.wait()
        return result.asnumpy()

    with ThreadPoolExecutor(4) as pool, mx.profile() as profile:
        for _ in range(20):
            for values in pool.map(read, [relu(convolve(x))] * 4):
                np.testing.assert_array_equal(values, expected)
    assert [event.op for event in profile.events].count("Convolution") == 20


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_work_that_an_ended_thread_left_survives_a_fork():
    convolve, x = convolution(3), image()
    expected = convolve(x).asnumpy()
    with ThreadPoolExecutor(1) as pool:
        y, z = pool.submit(lambda: (y := convolve(x), relu(y))).result()
    if (child := os.fork()) == 0:
        os._exit(not (np.allclose(y.asnumpy(), expected, atol=1e-4) and z.asnumpy().min() == 0))
    assert os.waitpid(child, 0)[1] == 0
    assert_close(z.asnumpy(), np.maximum(expected, 0))
