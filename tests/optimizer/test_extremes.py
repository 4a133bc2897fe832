"""Optimizers follow float64 wherever their results fit, and pass NaN on."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from tests.ops.extremes import array, assert_rounded, drawn

pytestmark = pytest.mark.filterwarnings("ignore:small updates of float16")

SQUARING = ["adam", "nadam", "adagrad", "adadelta", "rmsprop", "centered", "ftrl", "ftml", "lamb"]
ALL = [*SQUARING, "adamax", "adamw", "sgd", "nag", "signum", "sgld"]


@pytest.fixture(autouse=True, params=["auto", "numpy"])
def backend(request):
    with mx.backend(request.param):
        yield


def updater(name, **settings):
    settings |= {"centered": {"centered": True}, "sgd": {"momentum": 0.9}, "nag": {"momentum": 0.9}}.get(name, {})
    return mx.optimizer.get_updater(mx.optimizer.create(name.replace("centered", "rmsprop"), **settings))


def trained(name, dtype, grads, **settings):
    mx.random.seed(0)
    weight, update = array(drawn(grads[0].shape, "float16", 0.25), dtype), updater(name, learning_rate=0.05, **settings)
    for grad in grads:
        update(0, array(grad, dtype), weight)
    return weight


@pytest.mark.parametrize("multi_precision", [False, True])
@pytest.mark.parametrize(("scale", "rescale"), [(1e-4, 1), (1e4, 1e-3), (1e4, 10), (1, 1e-9)])
@pytest.mark.parametrize("name", ALL)
def test_float16_follows_float64(name, scale, rescale, multi_precision):
    grads = drawn((3, 300), "float16", scale, seed=1)
    grads[:, 0] = 0
    found = trained(name, "float16", grads, rescale_grad=rescale, multi_precision=multi_precision)
    expected = trained(name, "float64", grads, rescale_grad=rescale).asnumpy()
    fits = np.flatnonzero(np.abs(expected) < 1e4)
    assert_rounded(found[fits], expected[fits])


@pytest.mark.parametrize("name", SQUARING)
def test_a_gradient_whose_square_overflows_gives_its_step(name):
    grads, huge = drawn((1, 1400), "float32", seed=1), np.arange(520, 700)
    grads[0, huge] *= 1e25
    expected = trained(name, "float64", grads).asnumpy()
    assert_rounded(trained(name, "float32", grads), expected)
    assert_rounded(trained(name, "float64", grads * 1e175)[huge].astype("float32"), expected[huge])


@pytest.mark.parametrize(("scale", "epsilon"), [(1e20, 1e-8), (1e-19, 0)])
@pytest.mark.parametrize("name", ["adam", "nadam"])
def test_an_average_of_squares_that_fits_lasts(name, scale, epsilon):
    grads = (np.abs(drawn((3, 40), "float32", seed=1)) / 4 + 1) * scale
    expected = trained(name, "float64", grads, epsilon=epsilon).asnumpy()
    assert_rounded(trained(name, "float32", grads, epsilon=epsilon), expected)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("name", ALL)
def test_nan_reaches_the_weight(name, dtype):
    grads = np.ones((2, 40))
    grads[0, 3] = np.nan
    assert np.isnan(trained(name, dtype, grads, clip_gradient=0.5).asnumpy()[3])


@pytest.mark.parametrize("stype", ["default", "row_sparse"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_updates_keep_subnormals(dtype, stype):
    tiny = np.finfo(dtype).smallest_subnormal
    weight, grad = (array(np.full((2, 40), times * tiny), dtype) for times in (8, 3))
    assert (nd.sgd_update(weight, grad.tostype(stype), lr=1).asnumpy() == 5 * tiny).all()


@pytest.mark.parametrize("name", ["adam", "lamb"])
def test_states_that_were_saved_in_float16_go_on_in_float32(name):
    saver, loader, weight = updater(name), updater(name), nd.ones(3, dtype="float16")
    saver(0, nd.ones_like(weight), weight)
    saver.states[0] = tuple(state.astype("float16") for state in saver.states[0])
    saver(0, nd.ones_like(weight), weight)
    loader.set_states(saver.get_states())
    for saved, loaded in zip(saver.states[0], loader.states[0], strict=True):
        np.testing.assert_array_equal(loaded.asnumpy(), saved.asnumpy().astype("float32"), strict=True)
