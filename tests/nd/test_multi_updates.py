"""An update of many weights equals the updates of each."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd

LRS, WDS = [0.25, 0.5], [0.125, 0.75]


def inputs(is_mixed, states):
    """Return, for each of two weights, itself, its gradient and its states."""
    rng = np.random.default_rng(0)
    dtypes = ["float16" if is_mixed else "float32"] * 2 + ["float32"] * (states + is_mixed)
    return [[nd.array(rng.random(shape), dtype=dtype) for dtype in dtypes] for shape in [(3, 4), (5,)]]


def assert_same(found, expected):
    for one, other in zip(found[0] + found[1], expected[0] + expected[1], strict=True):
        np.testing.assert_allclose(one.asnumpy(), other.asnumpy(), rtol=1e-6)


@pytest.mark.parametrize("is_preloaded", [False, True])
@pytest.mark.parametrize("name", ["sgd", "sgd_mom", "mp_sgd", "mp_sgd_mom"])
def test_descent(name, is_preloaded):
    found, expected = (inputs("mp" in name, "mom" in name) for _ in range(2))
    shared = {"rescale_grad": 0.7, "clip_gradient": 0.4} | ({"momentum": 0.9} if "mom" in name else {})
    for arrays, lr, wd in zip(expected, LRS, WDS, strict=True):
        getattr(nd, f"{name}_update")(*arrays, lr=lr, wd=wd, out=arrays[0], **shared)
    data, shared = found[0] + found[1], shared | {"num_weights": 2, "out": [arrays[0] for arrays in found]}
    if is_preloaded:
        getattr(nd, f"preloaded_multi_{name}_update")(*data, nd.array(LRS), nd.array(WDS), **shared)
    else:
        getattr(nd, f"multi_{name}_update")(*data, lrs=LRS, wds=WDS, **shared)
    assert_same(found, expected)


@pytest.mark.parametrize("prefix", ["", "mp_"])
def test_adamw(prefix):
    found, expected = (inputs(bool(prefix), 2) for _ in range(2))
    for arrays, lr, wd, eta in zip(expected, LRS, WDS, [1, 0.5], strict=True):
        getattr(nd.contrib, f"{prefix}adamw_update")(*arrays, 0.5, lr, eta, wd=wd, beta1=0.8, out=arrays[0])
    lists = list(zip(*found, strict=True))
    getattr(nd.contrib, f"multi_{prefix}adamw_update")(*lists, 0.5, LRS, WDS, [1, 0.5], out=lists[0], beta1=0.8)
    assert_same(found, expected)


@pytest.mark.parametrize("prefix", ["", "mp_"])
def test_lamb(prefix):
    found, expected = (inputs(bool(prefix), 2) for _ in range(2))
    for (weight, grad, mean, var, *exact), lr, wd, t in zip(expected, LRS, WDS, [1, 3], strict=True):
        optimizer = mx.optimizer.LAMB(lr, wd=wd, upper_bound=1.5, begin_num_update=t - 1, multi_precision=True)
        optimizer.update_multi_precision(0, weight, grad, (*exact, (mean, var)) if exact else (mean, var))
    lists = list(zip(*found, strict=True))
    getattr(nd.contrib, f"multi_{prefix}lamb_update")(*lists, [1, 3], LRS, WDS, out=lists[0], upper_bound=1.5)
    assert_same(found, expected)


def test_lars_scales_only_where_both_norms_are_positive():
    squares = nd.array([0, 4, 9, np.nan]), nd.array([1, 2, 0, 1])
    rates = nd.multi_lars(nd.array([1, 2, 3, 4]), *squares, nd.full(4, 0.2), eta=0.1, eps=0.01, rescale_grad=0.5)
    np.testing.assert_allclose(rates.asnumpy(), [1, 0.35806784, 3, np.nan], rtol=1e-6)


def test_counts_that_disagree_change_nothing():
    weight = nd.ones(2)
    with pytest.raises(mx.MXNetError, match=r"multi_sgd_update: .* wd has 1 items"):
        nd.multi_sgd_update(*[weight] * 4, lrs=LRS, wds=[0], num_weights=2, out=[weight] * 2)
    with pytest.raises(mx.MXNetError, match="got 4 arrays, expected 2 for each of 1"):
        nd.multi_sgd_update(*[weight] * 4, lrs=LRS, wds=WDS)
    assert weight.asnumpy().tolist() == [1, 1]
