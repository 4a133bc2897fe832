"""A region can end in the sum, mean or extreme of a whole array, which is then never stored."""

import numpy
import pytest

import mxlite as mx
from mxlite import nd, np
from tests.backends.machine import ISAS, machine
from tests.runtime.fusion.support import convolution, image, in_both_dialects, kernels_run, normal, one_kernel

each_total = pytest.mark.parametrize("total", ["sum", "mean", "max", "min"])


@in_both_dialects
@each_total
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-6), ("float64", 1e-13)])
@pytest.mark.parametrize("threads", [1, 3, 64])
def test_a_total_of_an_expression_is_one_pass(threads, dtype, tolerance, total, xp):
    a, b = normal(301, 703, xp=xp, dtype=dtype), normal(703, xp=xp, dtype=dtype)
    with machine(ISAS[-1], threads):
        one_kernel(lambda: getattr((a - b) ** 2 + 1, total)(), tolerance)
        one_kernel(lambda: getattr(abs(a[1:, 2:] - a[:-1, :-2]) + 1, total)(), tolerance)


def test_several_totals_and_their_array_come_from_one_pass():
    a = normal(200, 300)
    one_kernel(lambda: (d := a * a + 1, d.sum(), d.max(), (d * 2).mean(), d + 1))


def test_what_needs_a_total_runs_after_it():
    a, convolve, x = normal(200, 300), convolution(1), image()
    assert len(kernels_run(lambda: (e := nd.exp(a)) / e.sum())) == 2
    assert [event.title for event in kernels_run(lambda: nd.square(convolve(x)).mean())] == [
        "Convolution + square",
        "mean",
    ]


@each_total
@pytest.mark.parametrize("special", [numpy.nan, numpy.inf, -numpy.inf])
@pytest.mark.parametrize("place", [0, 50_000, -1])
def test_special_values_reach_a_total(place, special, total):
    values = numpy.ones(100_001, "float32")
    values[place] = special
    with machine(ISAS[-1], 3):
        found = getattr(np.array(values) * 2 + 1, total)()
    numpy.testing.assert_equal(float(found), float(getattr(values * 2 + 1, total)()))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_total_neither_drifts_nor_overflows_on_its_way(dtype):
    ones, huge = np.ones(2**24 + 2, dtype), float(numpy.finfo(dtype).max) / 2
    with mx.profile() as profile:
        assert (ones * 1).sum() == 2**24 + 2
        assert (ones[:50_000] * huge).mean() == pytest.approx(huge, rel=1e-6)
        assert (np.array([1, -1], dtype).repeat(25_000).copy() * huge).sum() == pytest.approx(0, abs=huge * 1e-2)
    assert sum(event.fused[-1:] in (("sum",), ("mean",)) for event in profile.events) == 3
