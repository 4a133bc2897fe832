"""Native uniform and normal samples: their generator, their distributions, and their independence of the machine."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxlite as mx
from mxlite import nd
from mxlite._ops.random import counting, generator
from tests.backends.machine import MACHINES, machine

each_dtype = pytest.mark.parametrize("dtype", ["float32", "float64"])
each_distribution = pytest.mark.parametrize("draw", [nd.random.uniform, nd.random.normal], ids=["uniform", "normal"])


def seeded(draw, *arguments, **options):
    with generator.own_stream(7):
        return draw(*arguments, **options).asnumpy()


@pytest.mark.parametrize(
    ("key", "counter", "words"),
    [
        (0, 0, (0x6B200159, 0x99BA4EFE)),
        (2**64 - 1, 2**64 - 1, (0x1CB996FC, 0xBB002BE7)),
        (0x03707344_13198A2E, 0x85A308D3_243F6A88, (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_threefry_gives_its_known_answers(key, counter, words):
    assert tuple(word.item() for word in counting.threefry(key, np.array([counter], np.uint64))) == words


@each_dtype
@each_distribution
def test_every_machine_draws_the_references_values(draw, dtype):
    with mx.backend("numpy"):
        expected = seeded(draw, -1, 3, shape=50_001, dtype=dtype)
    for isa, threads in MACHINES:
        with machine(isa, threads):
            for size in 1, 127, 128, 50_001:
                before = mx.stats()["fallbacks"]
                found = seeded(draw, -1, 3, shape=size, dtype=dtype)
                assert mx.stats()["fallbacks"] == before
                assert_allclose(found, expected[:size], rtol=0, atol=32 * np.finfo(dtype).eps)


@each_dtype
@each_distribution
def test_samples_follow_their_distribution_and_are_uncorrelated(draw, dtype):
    size = 2**16
    values = seeded(draw, shape=size, dtype=dtype).astype(np.float64)
    shares = values if draw is nd.random.uniform else (1 + np.vectorize(math.erf)(values / math.sqrt(2))) / 2
    assert np.abs(np.sort(shares) - np.arange(size) / size).max() < 2 / math.sqrt(size)
    for signal in shares - 0.5, np.abs(shares - 0.5) - 0.25:
        for lag in 1, 2, 32, 64, 128:
            assert abs(np.corrcoef(signal[lag:], signal[:-lag])[0, 1]) < 4 / math.sqrt(size)


def test_each_call_takes_a_new_key_and_its_own_parameters():
    with generator.own_stream(7):
        first, second, third = (nd.random.uniform(low, low + 1, shape=300).asnumpy() for low in (0, 0, 5))
    assert len(np.intersect1d(first, second)) < 3
    assert 5 <= third.min() < third.max() < 6


def test_like_forms_and_destinations_of_any_layout_get_the_same_values():
    expected = seeded(nd.random.normal, shape=(2, 3, 4, 5))
    blocked = nd.zeros(expected.shape).to_layout("nChw8c")
    assert_array_equal(seeded(nd.random.normal_like, blocked), expected)
    assert_array_equal(seeded(nd.random.normal, out=blocked), expected)


@each_dtype
def test_rounding_stays_below_the_upper_bound(dtype):
    step = float(np.finfo(dtype).eps)
    assert set(seeded(nd.random.uniform, 1, 1 + 2 * step, shape=500, dtype=dtype)) == {1, 1 + step}


@each_dtype
def test_samples_near_overflow_are_finite_or_refused(dtype):
    greatest = float(np.finfo(dtype).max)
    assert np.isfinite(seeded(nd.random.uniform, -greatest, greatest, shape=500, dtype=dtype)).all()
    assert np.isfinite(seeded(nd.random.normal, 0, greatest / 8, shape=500, dtype=dtype)).all()
    with pytest.raises(ValueError, match=r"_random_normal: a sample is .* cannot hold"):
        seeded(nd.random.normal, 0, greatest, shape=500, dtype=dtype)


def test_new_shapes_are_refitted():
    expected, before = seeded(nd.random.normal, shape=300), mx.stats()["plan_misses"]
    for size in range(200, 210):
        assert_array_equal(seeded(nd.random.normal, shape=size), expected[:size])
    assert mx.stats()["plan_misses"] <= before + 1
