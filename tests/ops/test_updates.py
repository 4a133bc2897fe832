"""What the update operators promise beyond the rows of the kernel suite."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd


def adam_step(size):
    rng = np.random.default_rng(0)
    weight, grad, mean, var = (nd.array(rng.random(size)) for _ in range(4))
    nd.adam_update(weight, grad, mean, var, out=weight, lr=0.1, wd=0.1)
    return np.stack([array.asnumpy() for array in (weight, mean, var)])


def test_the_result_does_not_depend_on_the_thread_count():
    threads, results = mx.get_num_threads(), []
    try:
        for count in (1, 3):
            mx.set_num_threads(count)
            results.append(adam_step(100_003))
    finally:
        mx.set_num_threads(threads)
    with mx.backend("numpy"):
        np.testing.assert_allclose(results[0], adam_step(100_003), atol=1e-6)
    assert results[0].tobytes() == results[1].tobytes()


def test_overlapping_arrays_are_read_before_they_are_written():
    values, mom = nd.arange(200), nd.zeros(199)
    nd.sgd_mom_update(values[1:], values[:-1], mom, out=values[1:], lr=1)
    assert values.asnumpy().tolist() == [0] + [1] * 199
    nd.sgd_mom_update(values[1:], mom, mom, out=values[1:], lr=1, momentum=3)
    assert mom.asnumpy().tolist() == (-2 * np.arange(199)).tolist()


def test_a_layer_sees_its_updated_weights():
    data, weight = nd.ones((64, 64)), nd.ones((64, 64))
    for expected in (64, 0, -64):
        assert nd.FullyConnected(data, weight, no_bias=True, num_hidden=64)[0, 0].asscalar() == expected
        nd.sgd_mom_update(weight, data, nd.zeros((64, 64)), out=weight, lr=1)


@pytest.mark.parametrize("rescale_grad", [0, np.inf, np.nan])
def test_adamw_skips_an_overflowed_step(rescale_grad):
    weight, grad, mean, var = (nd.full(1, 2) for _ in range(4))
    nd.contrib.adamw_update(weight, grad, mean, var, rescale_grad, lr=1, eta=1, wd=1, out=weight)
    assert [array.asscalar() for array in (weight, mean, var)] == [2, 2, 2]


def test_adamw_decays_the_weight_apart_from_the_gradient():
    weight, grad = nd.full(1, 8, dtype="float16"), nd.full(1, 3, dtype="float16")
    mean, var, weight32 = nd.zeros(1), nd.zeros(1), nd.full(1, 8)
    options = {"lr": 1, "eta": 0.5, "wd": 0.25, "beta1": 0.5, "beta2": 0.75}
    nd.contrib.mp_adamw_update(weight, grad, mean, var, weight32, 2, out=weight, **options)
    assert [array.asscalar() for array in (weight, grad, mean, var, weight32)] == [6.5, 3, 3, 9, 6.5]


def test_mixed_precision_needs_float32_states():
    half = nd.ones(2, dtype="float16")
    with pytest.raises(TypeError, match="mom has dtype float16, expected float32"):
        nd.mp_sgd_mom_update(half, half, half, nd.ones(2), lr=1)


@pytest.mark.parametrize(("beta", "t"), [(1e30, 20), (2, 2**62), (0, -1)])
def test_a_bias_correction_that_overflows_is_infinite(beta, t):
    weight, grad, mean, var = (nd.ones(2) for _ in range(4))
    direction = nd.lamb_update_phase1(weight, grad, mean, var, beta1=beta, t=t, wd=0.5, beta2=1 if t < 0 else 0)
    assert direction.asnumpy().tolist() == [0.5, 0.5]
