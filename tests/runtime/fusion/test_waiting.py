"""When regions run, what they store, how much may wait, and what profiles say of them."""

import sys

import numpy
import pytest

import mxlite as mx
from mxlite import nd, np
from mxlite._runtime import invoke
from tests.backends.kernels.harness import assert_close
from tests.processes import output_of
from tests.runtime.fusion.support import (
    batch_norm,
    convolution,
    image,
    in_both_dialects,
    kernels_run,
    normal,
    one_kernel,
    relu,
)
from tests.runtime.fusion.test_attention import attend, heads
from tests.runtime.fusion.test_pointwise import five_points
from tests.runtime.fusion.test_rows import layer_norm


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


@pytest.mark.parametrize("use", [lambda y: y.wait_to_read(), lambda y: y.sum(axis=0), lambda y: y.__imul__(2)])
def test_a_steady_loop_runs_no_leader_twice(use):
    convolve, x = convolution(1), image()

    def turn():
        y = convolve(x)
        z = y * nd.clip(y + 3, 0, 6)
        z.wait_to_read()
        use(y)
        return y, z

    turn()
    for _ in range(2):
        assert [event.op for event in kernels_run(turn)].count("Convolution") == 1


@in_both_dialects
def test_intermediates_that_are_held_and_never_read_are_not_stored(xp):
    x, held = normal(90, 101, xp=xp), []

    def program():
        held.append(xp.cos(x))
        held.append(held[-1] * x)
        return held[-1] - 1

    assert len(one_kernel(program).outputs) == 1


@pytest.mark.parametrize(
    "overwrite",
    [
        lambda x: x.__setitem__(0, 7),
        lambda x: x.__imul__(3),
        lambda x: numpy.asarray(x).fill(1),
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
    assert_close(z.asnumpy(), numpy.maximum(expected, 0))


def test_nothing_waits_on_memory_that_numpy_shares():
    convolve, values = convolution(1), image().asnumpy()
    expected = relu(convolve(image()) + image()).asnumpy()
    shared = nd.from_numpy(values, zero_copy=True)
    first, second = relu(convolve(shared) + image()), relu(convolve(image()) + shared)
    values[:] = 0
    assert_close(first.asnumpy(), expected)
    assert_close(second.asnumpy(), expected)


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
    numpy.testing.assert_array_equal(y.asnumpy(), convolve(x).asnumpy())


def test_fusion_can_be_switched_off_and_regions_keep_their_own_settings():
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


def test_long_runs_of_views_and_of_followers_stay_bounded():
    x, weight = normal(100, 90), normal(90, 100)
    view, total = x, nd.dot(x, weight)
    for _ in range(3000):
        view, total = view.T, total + 1
    numpy.testing.assert_array_equal(view.asnumpy(), x.asnumpy())
    assert_close(total.asnumpy(), x.asnumpy() @ weight.asnumpy() + 3000)


def test_small_calls_run_at_once():
    x = normal(64, 64)
    assert [(event.fused, event.ended) for event in kernels_run(lambda: x * 2 + 1)] == [((), "")] * 2


def test_few_calls_wait_at_a_time():
    x = normal(70, 70)
    with mx.profile() as profile:
        for calls in range(1, 1000):
            x = x + 1
            assert calls - sum(len(event.fused) or 1 for event in profile.events) <= 96
    assert max(len(event.fused) for event in profile.events) == 40


def test_few_held_intermediates_stay_uncomputed():
    x, held = normal(70, 70), []
    for turn in range(600):
        held.append(x * turn)
        (held[-1] + 1).wait_to_read()
    with mx.profile() as profile:
        values = [each.asnumpy() for each in held]
    assert len(profile.events) <= 257
    assert_close(numpy.array(values), x.asnumpy() * numpy.arange(600, dtype="float32")[:, None, None])


# Each runs 150 times, and makes a new array of 4 MiB.
HOARDS = {
    "a running total": "total = total + new()",
    "small results": "kept.append((new() * 2).sum(axis=1))",
    "small intermediates": "kept.append(nd.dot(new(), thin)); nd.sigmoid(kept[-1]).wait_to_read()",
    "slices": "kept.append(new()[:, :8]); (kept[-1] * 2).wait_to_read()",
    "views that die": "kept.append(new()[:8] * 2)",
}


def test_waiting_calls_hold_bounded_memory():
    code = f"""
        import resource
        import numpy
        from mxlite import nd

        values = numpy.ones((1024, 1024), "float32")
        new, thin, total = lambda: nd.array(values), nd.ones((1024, 8)), nd.zeros(values.shape)
        start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for name, line in {HOARDS}.items():
            kept = []
            for _ in range(150):
                exec(line)
            nd.waitall()
            mebibytes = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - start) >> 10
            assert mebibytes < 100, (name, mebibytes)
        print(total.max().asscalar())
    """
    assert output_of(code) == "150.0"


def under_another_backend(y):
    with mx.backend("loops"):
        return y * 2


def forty_times(y):
    for _ in range(40):
        y = nd.sin(y)
    return y


@pytest.mark.parametrize(
    ("follow", "cause"),
    [
        (lambda y, x: y.asnumpy(), "it was read"),
        (lambda y, x: y.wait_to_read(), "it was waited for"),
        (lambda y, x: nd.waitall(), "waitall was called"),
        (lambda y, x: None, "the profile ended"),
        (lambda y, x: x.__setitem__(0, 1), "about to overwrite an array"),
        (lambda y, x: numpy.asarray(x), "NumPy was given a view"),
        (lambda y, x: nd.sort(y), "sort read it"),
        (lambda y, x: convolution(3)(y), "Convolution read it"),
        (lambda y, x: y * normal(3, 1, 1, 1, 1), "broadcast_mul could not join it: it makes float32[3,2,52,23,22]"),
        (lambda y, x: under_another_backend(y), "_mul_scalar could not join it: the settings changed"),
        (lambda y, x: forty_times(y), "a region has at most 40 calls"),
    ],
)
def test_a_region_ends_with_a_reason(follow, cause):
    convolve, x = convolution(1), image()
    with mx.profile() as profile:
        follow(relu(convolve(x)), x)
    assert profile.events[0].fused[:2] == ("Convolution", "Activation")
    assert cause in profile.events[0].ended


def test_explain_names_the_region_that_a_call_would_join():
    y = convolution(1)(image())
    assert mx.explain(nd.relu, y).joins == ("Convolution", "relu")
    assert mx.explain(nd.sum, y).joins == ()
    y.wait_to_read()
    assert mx.explain(nd.relu, y).joins == ()


def test_a_profile_points_at_the_line_that_began_the_region():
    x, weight = normal(200, 96), normal(96, 96)
    with mx.profile() as profile:
        y, line = nd.dot(x, weight), sys._getframe().f_lineno
        relu(y).asnumpy()
    assert [(event.filename, event.lineno, event.ended) for event in profile.events] == [
        (__file__, line, "it was read")
    ]
    assert "dot + Activation" in str(profile)


def add_inside(n):
    b = normal(n, 90, xp=np)
    b[1:-1, 1:-1] += five_points(normal(n, 90, seed=1, xp=np))
    return b


def dense_block(n):
    parts = [normal(1, channels, n // 4, 23) for channels in (40, 12)]
    return nd.tanh(convolution(1)(relu(batch_norm(nd.concat(*parts)))))


def cached_attention(n):
    _, k, v = heads(np, 12, 400, 64)
    return attend(np, normal(12, 30, 64, xp=np), k[:, :n], v[:, :n])


@pytest.mark.parametrize(
    "program",
    [
        lambda n: nd.tanh(normal(n, 90) * normal(90)) + normal(n, 1),
        lambda n: layer_norm(np, normal(n, n + 1, xp=np) * 2),
        lambda n: nd.concat(normal(n, 40), normal(50, n).T) * 2,
        lambda n: nd.erf(nd.dot(normal(n, 96), normal(96, 96)) / 8) * normal(n, 96),
        add_inside,
        dense_block,
        cached_attention,
    ],
)
def test_a_region_is_refitted_to_new_shapes_without_python(program):
    plannings = []

    def watched(n):
        with mx.profile() as profile:
            result = program(n)
        plannings.append(profile.plannings)
        return result

    for n in range(120, 168, 4):
        one_kernel(lambda n=n: watched(n))
    fused = plannings[::2]  # The others are the references'.
    assert all(fused)
    assert sum(not all(planning.is_refit for planning in each) for each in fused) <= 4


def test_slices_do_not_hoard_the_arrays_that_numpy_made():
    with mx.profile() as profile:
        parts = [np.ones((2048, 1024))[:5] * 2 for _ in range(12)]
        assert sum("too much memory" in event.ended for event in profile.events) >= 8
    assert all((part == 2).all() for part in parts)


def test_waitall_frees_the_inputs_that_only_left_over_results_hold():
    images = [nd.ones((1024, 4096)) for _ in range(6)]
    sums = [each.sum(axis=1) for each in images]
    for each in sums:
        (each + 1).wait_to_read()
    del images
    nd.waitall()
    with mx.profile() as profile:
        assert all((each.asnumpy() == 4096).all() for each in sums)
    assert len(profile.events) <= 2
