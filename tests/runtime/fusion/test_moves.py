"""Calls that only move elements make no copy: their readers find each element where it was."""

import pytest

import mxlite as mx
from mxlite import nd, np
from tests.runtime.fusion.support import convolution, in_both_dialects, kernels_run, normal, one_kernel, relu


def shuffle(x, groups=2):
    n, channels, h, w = x.shape
    return x.reshape((n, groups, channels // groups, h, w)).swapaxes(1, 2).reshape(x.shape)


def concat(xp, *parts, axis=1):
    return nd.concat(*parts, dim=axis) if xp is nd else np.concatenate(parts, axis)


def split(xp, x):
    return nd.split(x, 2, axis=1) if xp is nd else np.split(x, 2, 1)


# Each makes 24 channels of two images that have 12, or of one that has 24 or 48.
MOVES = {
    "concat": lambda xp, new: concat(xp, new(12), new(12, 1)),
    "uneven concat": lambda xp, new: concat(xp, new(5), new(18), new(1)),
    "split": lambda xp, new: xp.maximum(*split(xp, new(48))),
    "slice": lambda xp, new: new(48)[:, 7:31],
    "shuffle": lambda xp, new: shuffle(new(24), 3),
    "shuffled concat": lambda xp, new: shuffle(concat(xp, new(12), new(12, 1))),
    "repeat": lambda xp, new: xp.repeat(new(12), 2, axis=1),
    "tile": lambda xp, new: xp.tile(new(12), (1, 2, 1, 1)),
    "flip": lambda xp, new: xp.flip(new(24), 3),
    "transpose": lambda xp, new: new(24).transpose((0, 1, 3, 2)),
    "upsampling": lambda xp, new: nd.UpSampling(new(24), scale=2, sample_type="nearest"),
    "upsampling and concat": lambda xp, new: concat(
        xp, nd.UpSampling(new(12), scale=2, sample_type="nearest"), nd.tile(new(12), (1, 1, 2, 2))
    ),
}


# The moves that may be one kernel of their own. A view of a channels-last image makes that dense.
COPIED = {"nhwc": ["slice", "shuffle"], "np": ["shuffled concat", "tile"]}


def assert_reads_through(name, kind, program):
    *copies, event = kernels_run(program)
    assert event.fused
    assert len(copies) <= (name in COPIED.get(kind, []))
    return event


def images(xp, layout="dense"):
    made = {(c, seed): normal(2, c, 17, 18, seed=seed) for c in (1, 5, 7, 12, 18, 24, 48) for seed in range(2)}
    made = {key: x.to_layout(layout) if xp is nd else x.as_np_ndarray() for key, x in made.items()}
    return lambda channels, seed=0: made[channels, seed]


@pytest.mark.parametrize(("xp", "layout"), [(nd, "dense"), (nd, "nhwc"), (np, "dense")], ids=["nd", "nhwc", "np"])
@pytest.mark.parametrize("name", MOVES)
def test_pointwise_calls_read_through(name, xp, layout):
    new = images(xp, layout)
    assert_reads_through(name, layout if xp is nd else "np", lambda: xp.tanh(MOVES[name](xp, new)) * 2)


@pytest.mark.parametrize("layout", ["dense", "nhwc"])
@pytest.mark.parametrize("name", MOVES)
def test_a_convolution_reads_through(name, layout):
    new, convolve = images(nd, layout), convolution(1, channels=24)
    assert assert_reads_through(name, layout, lambda: relu(convolve(MOVES[name](nd, new)))).op == "Convolution"


@pytest.mark.parametrize("layout", ["dense", "nhwc"])
@pytest.mark.parametrize(
    "move",
    [
        lambda new: concat(nd, concat(nd, new(12), new(7)), new(5)),
        lambda new: concat(nd, new(24), new(24, 1), axis=2),
        lambda new: split(nd, shuffle(concat(nd, new(24), new(24, 1))))[0],
    ],
    ids=["a join of joins", "a join of rows", "a part whose fellow is dropped"],
)
def test_moves_that_are_stored_take_one_pass(move, layout):
    new, convolve = images(nd, layout), convolution(1, channels=24)
    assert len(kernels_run(lambda: relu(convolve(move(new))))) <= 2


def test_a_shuffle_of_waiting_layers_is_no_kernel():
    x = normal(2, 24, 40, 41).to_layout("nhwc")
    half, whole = convolution(1, channels=24), convolution(1, channels=48)
    events = kernels_run(lambda: whole(shuffle(concat(nd, relu(half(x)), x))))
    assert [event.op for event in events] == ["Convolution"] * 2


@in_both_dialects
def test_a_gated_unit_reads_both_halves_in_one_pass(xp):
    x = normal(100, 200, xp=xp)

    def program():
        value, gate = split(xp, x)
        return value * xp.tanh(gate)

    one_kernel(program)


@in_both_dialects
def test_a_rotary_embedding(xp):
    x, cos, sin = normal(4, 50, 64, xp=xp), normal(50, 64, xp=xp), normal(50, 64, seed=1, xp=xp)
    events = kernels_run(lambda: x * cos + concat(xp, -x[:, :, 32:], x[:, :, :32], axis=2) * sin)
    assert len(events) <= 2


def test_a_move_that_the_program_holds_keeps_the_old_values():
    def program():
        a, b = normal(70, 70), normal(70, 70, seed=1)
        joined = nd.concat(a, b.T)
        doubled = joined * 2
        doubled.wait_to_read()
        a += 1
        b[:] = 0
        return joined, doubled

    kernels_run(program)


@pytest.mark.parametrize("count", [4, 5, 16, 17, 70])
def test_many_parts(count):
    x = normal(count * 60, 80)
    kernels_run(lambda: nd.concat(*nd.split(x * 2, count, axis=0)[::-1], dim=1) + 1)


def test_moves_that_cannot_be_walked_are_stored_and_the_profile_says_why():
    x = normal(91, 97)
    events = kernels_run(lambda: x.T.reshape((91, 97)).T.reshape((91, 97)).T * 2)
    assert "could not read through it" in events[0].ended


def test_a_part_of_a_split_that_is_dropped_is_not_copied_unless_all_are():
    x = normal(200, 300)
    one_kernel(lambda: nd.tanh(nd.split(x, 2, axis=1)[1]) * 2)
    with mx.profile() as profile:
        nd.split(x, 2, axis=1)
    assert [event.op for event in profile.events] == ["SliceChannel"] * 2
