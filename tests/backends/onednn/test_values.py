"""Values on which oneDNN's own kernels are wrong, against the references in float64."""

import functools

import numpy as np
import pytest

import mxlite as mx
from mxlite import autograd, nd
from mxlite._core import onednn

pytestmark = pytest.mark.skipif(not onednn.available, reason="this build has no oneDNN")

NOISE = np.random.default_rng(0).standard_normal((2, 20, 6, 6))
WITH_NAN = np.where(np.arange(NOISE.size).reshape(NOISE.shape) % 97 == 5, np.nan, NOISE)


def evaluate(function, values, dtype, backend, has_gradients):
    with mx.backend(backend):
        inputs = [nd.array(np.float32(value), dtype=dtype) for value in values]
        if not has_gradients:
            return [function(*inputs).asnumpy()]
        for array in inputs:
            array.attach_grad()
        with autograd.record():
            result = function(*inputs)
        result.backward(nd.array(np.resize(np.float32([1, 2, 4, 3, 5, 7, 2]), result.shape), dtype=dtype))
        return [result.asnumpy(), *(array.grad.asnumpy() for array in inputs)]


def check(function, *values, has_gradients=False, each=False):
    """The error is judged against each value, or else against the largest."""
    results = evaluate(function, values, "float32", "onednn", has_gradients)
    for result, right in zip(results, evaluate(function, values, "float64", "numpy", has_gradients), strict=True):
        least = 0 if each else 2e-5 * np.nanmax(abs(right))
        np.testing.assert_allclose(result, right, rtol=2e-5, atol=max(least, 1e-44))


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        *((nd.Activation, kind) for kind in ("relu", "sigmoid", "tanh", "softrelu")),
        *((nd.LeakyReLU, kind) for kind in ("leaky", "elu", "gelu")),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_activations_keep_nan_and_small_results(function, kind):
    sizes = np.r_[np.logspace(-44, 38, 200), np.arange(0, 110, 0.37)]
    check(functools.partial(function, act_type=kind), np.r_[np.nan, sizes, -sizes], each=True)


def test_softmax_leaves_subnormal_results_to_the_native_kernel():
    logits = [-np.arange(100.0).reshape(1, -1)]
    np.testing.assert_array_equal(
        *(evaluate(nd.softmax, logits, "float32", name, False) for name in ("onednn", "loops"))
    )


@pytest.mark.parametrize("pool_type", ["max", "avg"])
def test_pooling_and_its_gradient_keep_nan(pool_type):
    check(functools.partial(nd.Pooling, kernel=(3, 3), pad=(1, 1), pool_type=pool_type), WITH_NAN, has_gradients=True)


@pytest.mark.parametrize(("data", "knorm"), [(NOISE * 1e10, 2), (NOISE * 1e-25, 1e-20), (WITH_NAN, 2)])
def test_lrn_stays_in_range(data, knorm):
    check(functools.partial(nd.LRN, nsize=5, knorm=knorm), data, each=True)


@pytest.mark.parametrize("data", [NOISE, NOISE + 1e3, NOISE + 1e5], ids=["0", "1e3", "1e5"])
def test_norms_of_data_with_a_large_mean(data):
    def batch_norm(x, gamma, beta):
        return nd.BatchNorm(x, gamma, beta, nd.zeros_like(beta), nd.ones_like(beta), fix_gamma=False)

    gamma, beta = NOISE[:, :, 0, 0]
    check(batch_norm, data, gamma, beta, has_gradients=True)
    check(nd.LayerNorm, data.reshape(-1, 20), gamma, beta, has_gradients=True)


@pytest.mark.parametrize(
    ("function", "attributes", "shapes"),
    [
        (nd.Convolution, {"kernel": (3, 3), "num_filter": 16}, [(1, 512, 5, 5), (16, 512, 3, 3)]),
        (nd.Convolution, {"kernel": (3, 3), "num_filter": 16, "num_group": 16}, [(4, 16, 90, 90), (16, 1, 3, 3)]),
        (nd.Deconvolution, {"kernel": (3, 3), "num_filter": 16}, [(1, 1024, 5, 5), (1024, 16, 3, 3)]),
        (nd.FullyConnected, {"num_hidden": 1}, [(2, 200_000), (1, 200_000)]),
    ],
    ids=["convolution", "depthwise", "deconvolution", "dense"],
)
def test_long_sums_of_equal_terms(function, attributes, shapes):
    values = [np.full(shape, 0.1) for shape in shapes]
    check(functools.partial(function, no_bias=True, **attributes), *values, has_gradients=True)


def test_a_guard_keeps_ordinary_values_on_onednn():
    data, weight = (nd.array(np.resize(NOISE, shape)) for shape in [(1, 256, 5, 5), (16, 256, 3, 3)])
    before = mx.stats()["fallbacks"]
    with mx.backend("onednn"):
        nd.LRN(nd.Convolution(data, weight, kernel=(3, 3), num_filter=16, no_bias=True), nsize=5).wait_to_read()
    assert mx.stats()["fallbacks"] == before
