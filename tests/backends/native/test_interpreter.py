"""Random programs for the block interpreter, on shapes that reach its edges. Small integers keep every value exact."""

import random
from operator import add, mul, sub, truediv

import numpy
import pytest

import mxlite as mx
from mxlite import nd, np
from tests.backends.machine import ISAS, machine

# Rows that are short, either side of the lengths at which they are read in place, and longer than a tile; blocks with
# edges on several axes; and enough for every thread.
SHAPES = [(2600, 2), (1400, 5), (130, 63), (129, 64), (100, 65), (19, 511), (17, 513), (9, 1025), (3, 2049), (1, 8200)]
SHAPES += [(70, 70), (7, 33, 35), (3, 20, 130), (37, 3, 67), (5, 6, 7, 41), (3, 5, 2, 11, 17), (9001,), (421, 419)]
DTYPES = ["float32"] * 6 + ["float64", "float64", "int32", "int64", "int8"]


def strewn(rng, shape):
    """Return the shape of some memory, and a function that views that as an array of `shape`."""
    order = rng.sample(range(len(shape)), len(shape)) if rng.random() < 0.3 else list(range(len(shape)))
    steps = [rng.choice([1] * 8 + [2, -1]) for _ in shape]
    margins = [rng.choice([0, 0, 0, 1, 3]) for _ in shape]
    extents = [extent * abs(step) + margin for extent, step, margin in zip(shape, steps, margins, strict=True)]

    def view(memory):
        inside = memory.transpose(numpy.argsort(order).tolist())[tuple(slice(margin, None) for margin in margins)]
        return inside[tuple(slice(None, None, step) for step in steps)]

    return [extents[axis] for axis in order], view


def run(xp, seed, shape):
    """Return the results of one program, the last of which is the memory around a destination."""
    rng, values = random.Random(seed), numpy.random.default_rng(seed)
    common = rng.choice(DTYPES)

    def operand(shape, dtype):
        extents, view = strewn(rng, shape)
        memory = xp.array(values.integers(-3, 4, extents), dtype=dtype)
        return memory, view(memory)

    def another():
        if rng.random() < 0.4:
            return rng.choice(made)
        own = shape if rng.random() < 0.5 else [rng.choice([1, extent]) for extent in shape]
        return operand(own, rng.choice([common, common, rng.choice(DTYPES)]))[1]

    steps = [
        lambda x: x + another(),
        lambda x: another() - x,
        lambda x: xp.clip(x * another(), -9, 9),
        lambda x: xp.maximum(x, another()),
        lambda x: xp.where(x > another(), x, another()),
        lambda x: abs(x) - 2,
        lambda x: x.astype(rng.choice(["float32", "float64"])),
        lambda x: xp.copysign(x * 1.0, another()),
        lambda x: x - (x.max(-1, keepdims=True) - 1),
        lambda x: xp.minimum(x, (x * 1.0).sum(-1, keepdims=True) * 2),
    ]
    memory, target = operand(shape, common)
    made = [operand(shape, common)[1] + 1, target]
    for _ in range(rng.randint(1, 7)):
        made.append(rng.choice(steps)(made[-1] if len(made) > 2 else made[0]))
    results = [rng.choice(made[2:]).min(-1, keepdims=True), -rng.choice(made[2:])][: rng.randrange(3)]
    if rng.random() < 0.5:
        target += xp.clip(made[-1], -9, 9).astype(common)
    return [made[-1], *results, memory]


def check(seed, shape):
    for found, expected in zip(run(np, seed, shape), run(numpy, seed, shape), strict=True):
        numpy.testing.assert_array_equal(found.asnumpy(), expected, f"seed {seed}, {shape}", strict=True)


@pytest.mark.parametrize("threads", [1, 3, 64])
@pytest.mark.parametrize("isa", ISAS)
def test_programs_agree_with_numpy(isa, threads):
    first = 1000 * (100 * ISAS.index(isa) + threads)
    with machine(isa, threads), mx.backend("auto"), mx.fusion(True), mx.profile() as profile:
        for seed, shape in enumerate(SHAPES * 3, first):
            check(seed, shape)
    assert sum(len(event.fused) > 2 for event in profile.events) > len(SHAPES)


@pytest.mark.parametrize("seed", range(10))
def test_a_program_that_is_refitted_to_each_shape_agrees_too(seed):
    with mx.backend("auto"), mx.fusion(True), mx.profile() as profile:
        for shape in SHAPES[:-1]:
            check(seed, shape)
    assert any(planning.is_refit for planning in profile.plannings)


EDGES = [0.0, -0.0, 1.0, -1.0, 0.3, 1e30, -1e-30, numpy.inf, -numpy.inf, numpy.nan]
# What runs as a chain in registers. `other` is an array or a number, and `t` is a number.
LINKS = [
    *(lambda x, other, t, apply=apply: apply(x, other) for apply in (add, sub, mul, truediv, nd.maximum, nd.minimum)),
    *(lambda x, other, t, apply=apply: apply(other, x) for apply in (add, sub, mul, truediv, nd.maximum, nd.minimum)),
    lambda x, other, t: nd.clip(x, t, 2),
    lambda x, other, t: nd.LeakyReLU(x, slope=0.25),
    lambda x, other, t: nd.relu(x),
    lambda x, other, t: nd.square(x),
    lambda x, other, t: -x,
    lambda x, other, t: x - x.max(-1, keepdims=True) * t,
]


def run_links(seed, width, dtype):
    rng, values, rows = random.Random(seed), numpy.random.default_rng(seed), 4200 // width + 1

    def operand(*shape):
        drawn = numpy.where(values.random(shape) < 0.02, values.choice(EDGES, shape), values.normal(size=shape))
        return np.array(drawn, dtype=dtype)

    margin = rng.choice([0, 3])
    memory = operand(rows, width + margin)
    x = first = memory[:, margin:].as_nd_ndarray()
    others = [first, 0.3, -2.0, *(operand(*shape).as_nd_ndarray() for shape in [(rows, width), (rows, 1), (width,)])]
    for _ in range(rng.choice([2, 3, 5, 8, 30])):
        x = rng.choice(LINKS)(x, rng.choice(others), rng.choice([0.0, -0.0, 0.5, -1.0]))
    if rng.random() < 0.5:
        first -= x
    return numpy.concatenate([x.asnumpy(), memory.asnumpy()], 1)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("isa", ISAS)
def test_cheap_arithmetic_gives_the_bits_of_the_calls_one_by_one(isa, dtype):
    """The widths lie around each number of vectors that goes through a chain together."""
    widths = [2, 3, 7, 15, 16, 17, 31, 32, 33, 47, 63, 64, 65, 100, 127, 128, 129, 200, 1031, 4201]
    with machine(isa, 1), mx.backend("loops"):
        for seed, width in enumerate(widths * 2, 100 * ISAS.index(isa)):
            with mx.fusion(True):
                found = run_links(seed, width, dtype)
            with mx.fusion(False):
                expected = run_links(seed, width, dtype)
            numpy.testing.assert_array_equal(found, expected, f"seed {seed}, width {width}")
            assert (numpy.signbit(found) == numpy.signbit(expected))[expected == 0].all(), (seed, width)
