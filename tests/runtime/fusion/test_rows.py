"""Reductions along rows join a region, so that normalisations which are written out are one pass."""

import numpy
import pytest

from mxlite import nd, np
from tests.runtime.fusion.support import in_both_dialects, kernels_run, normal, one_kernel


def softmax(xp, x, axis=-1):
    e = xp.exp(x - x.max(axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)


def log_softmax(xp, x, axis=-1):
    shifted = x - x.max(axis=axis, keepdims=True)
    return shifted - xp.log(xp.exp(shifted).sum(axis=axis, keepdims=True))


def layer_norm(xp, x, axis=-1):
    gamma, beta = (normal(x.shape[-1], seed=seed, xp=xp, dtype=x.dtype) for seed in range(2))
    mean = x.mean(axis=axis, keepdims=True)
    variance = ((x - mean) ** 2).mean(axis=axis, keepdims=True)
    return (x - mean) / xp.sqrt(variance + 1e-5) * gamma + beta


def rms_norm(xp, x, axis=-1):
    gamma = normal(x.shape[-1], xp=xp, dtype=x.dtype)
    return x * (1 / xp.sqrt((x * x).mean(axis=axis, keepdims=True) + 1e-6)) * gamma


written_out = pytest.mark.parametrize("function", [softmax, log_softmax, layer_norm, rms_norm])


@in_both_dialects
@written_out
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-5), ("float64", 1e-12)])
@pytest.mark.parametrize("shape", [(3, 37, 100), (1500, 5), (2, 5001), (1, 5001)], ids=str)
def test_a_normalisation_with_calls_before_and_after(shape, dtype, tolerance, function, xp):
    x, residual = (normal(*shape, seed=seed, xp=xp, dtype=dtype) for seed in range(2))
    one_kernel(lambda: function(xp, x + residual) * 2, tolerance)


@in_both_dialects
@written_out
def test_a_normalisation_over_two_axes(function, xp):
    x = normal(7, 30, 33, xp=xp)
    # A gamma along only one of them cuts the rows.
    (one_kernel if function in (softmax, log_softmax) else kernels_run)(lambda: function(xp, x, (1, 2)))


@written_out
def test_a_normalisation_over_the_channels_of_a_channels_last_image(function):
    x = normal(2, 24, 15, 17).to_layout("nhwc")
    one_kernel(lambda: function(nd, x, 1))


@in_both_dialects
@written_out
@pytest.mark.parametrize(("shape", "axis"), [((90, 90), 0), ((20, 20, 20), 1), ((2, 40_000), 1)], ids=str)
def test_lines_that_are_no_short_rows_are_normalised_too(shape, axis, function, xp):
    x = normal(*shape, xp=xp)
    kernels_run(lambda: function(xp, x * 2, axis))


@in_both_dialects
@written_out
def test_special_values_stay_in_their_own_rows(function, xp):
    x = normal(200, 33, xp=xp)
    x[3, 5], x[70, 32], x[199, 0] = numpy.nan, numpy.inf, -numpy.inf
    with numpy.errstate(all="ignore"):
        one_kernel(lambda: xp.tanh(function(xp, x + 0)))


@in_both_dialects
def test_the_sums_of_a_square_array_meet_it_along_either_axis(xp):
    x = normal(90, 90, xp=xp)
    one_kernel(lambda: x - (x * 2).sum(axis=1).reshape((90, 1)))
    kernels_run(lambda: x - (x * 2).sum(axis=1))
    kernels_run(lambda: x - x.max(axis=1, keepdims=True) - x.max(axis=0, keepdims=True))


@in_both_dialects
def test_results_for_each_row_are_stored_beside_whole_ones(xp):
    x, target = normal(150, 70, xp=xp), normal(150, xp=xp)

    def program():
        e = xp.exp(x)
        return e * 2, xp.log(e.sum(axis=1)) - target, e.min(axis=1, keepdims=True)

    assert len(one_kernel(program).outputs) == 3


@pytest.mark.parametrize(
    "operator",
    [
        nd.softmax,
        nd.log_softmax,
        lambda x: nd.softmax(x, temperature=2.0),
        lambda x: nd.softmax(x, nd.array(numpy.arange(150) % 71, dtype="int32"), use_length=True),
        lambda x: nd.LayerNorm(x, normal(70), normal(70, seed=1)),
    ],
)
def test_the_operators_on_rows_join_too(operator):
    x = normal(150, 70)
    one_kernel(lambda: operator(x * 2 + x) * x)


@pytest.mark.parametrize(
    "spread", [lambda x: np.sqrt(x.var(-1, keepdims=True) + 1e-5), lambda x: x.std(-1, keepdims=True)]
)
def test_a_layer_norm_whose_moments_are_found_apart(spread):
    x = normal(60, 200, xp=np)
    one_kernel(lambda: (x - x.mean(-1, keepdims=True)) / spread(x))
