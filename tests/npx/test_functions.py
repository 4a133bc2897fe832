"""npx's operators, files, samplers and switches."""

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxlite as mx
from mxlite import autograd, nd, np, npx
from mxlite.alias._array import ndarray as MXNetArray


def sample(*shape):
    return np.array(numpy.random.default_rng(shape).standard_normal(shape), "float32")


def test_a_residual_chain_fuses():
    x, weight, residual = sample(1, 32, 28, 28), sample(32, 32, 3, 3) / 16, sample(1, 32, 28, 28) + 1
    statistics = [abs(sample(32)) + shift for shift in range(4)]

    def run():
        y = npx.convolution(x, weight, kernel=(3, 3), pad=(1, 1), num_filter=32, no_bias=True)
        return npx.relu(npx.batch_norm(y, *statistics, fix_gamma=False) + residual)

    with mx.backend("auto"), mx.profile() as profile:
        fused = run()
    assert len([event for event in profile.events if "copy" not in event.op]) == 1
    assert type(fused) is np.ndarray
    assert fused.is_opaque
    with mx.backend("numpy"):
        assert_allclose(fused.asnumpy(), run().asnumpy(), atol=1e-4)


def test_operators_are_nds_and_read_views():
    x = sample(4, 3).T
    assert npx.softmax is nd.softmax
    assert_allclose(npx.softmax(x).sum(-1).asnumpy(), 1, rtol=1e-6)
    assert npx.one_hot(np.array(1), 3).tolist() == [0, 1, 0]
    assert npx.relu(np.array(-1.0)).shape == ()


def test_float64_meets_float32_weights():
    weight, data = sample(2, 3), np.arange(6).reshape(2, 3) / 5
    weight.attach_grad()
    with autograd.record():
        y = npx.fully_connected(data, weight=weight, num_hidden=2, no_bias=True)
    y.backward()
    assert y.dtype == "float32"
    assert_allclose(weight.grad.asnumpy(), [[0.6, 1, 1.4]] * 2, rtol=1e-6)
    with pytest.raises(mx.MXNetError, match="shape"):
        npx.fully_connected(data, weight, num_hidden=5, no_bias=True)


@pytest.mark.parametrize(
    ("codes", "reverse", "shape"),
    [
        ((-2, -3, -1), False, (2, 24)),
        ((-5, -4), False, (2, 6, 4)),
        ((-2, -2, -6, -1, 2, -2), False, (2, 1, 3, 2, 4)),
        ((-1, -2), True, (12, 4)),
        (-1, False, (48,)),
    ],
)
def test_reshape_codes(codes, reverse, shape):
    assert npx.reshape(np.ones((2, 1, 6, 4)), codes, reverse).shape == shape


@pytest.mark.parametrize("codes", [(-3, -4), (-2, -2, -2), (-6, 4, -1, -4), (-7,), (-6, 0, -1)])
def test_reshape_refuses_codes_that_do_not_fit(codes):
    with pytest.raises(ValueError, match="does not fit"):
        npx.reshape(np.ones((2, 3)), codes)


def test_files_keep_views_scalars_and_masks(tmp_path):
    arrays = {"view": sample(3, 4)[::-1, 1], "scalar": np.array(2.5), "mask": sample(3) > 0}
    npx.save(tmp_path / "arrays", arrays)
    for name, loaded in npx.load(tmp_path / "arrays").items():
        assert type(loaded) is np.ndarray
        assert_array_equal(loaded.asnumpy(), arrays[name].asnumpy(), strict=True)


def test_one_seed_serves_every_sampler():
    def draw():
        npx.seed(3)
        return [np.random.rand(2).tolist(), npx.random.normal_n(np.zeros(2), 1, 3).tolist()]

    assert draw() == draw()
    assert npx.random.uniform_n(np.zeros(2), 1, (3,)).shape == (3, 2)
    assert npx.random.bernoulli(logit=np.array([-99.0, 99.0])).tolist() == [0, 1]
    with pytest.raises(ValueError, match="between 0 and 1"):
        npx.random.bernoulli(1.5)


def test_nonzero_and_constraints():
    assert npx.nonzero(np.eye(2)).tolist() == [[0, 0], [1, 1]]
    assert npx.constraint_check(np.ones(2) > 0)
    with pytest.raises(ValueError, match="too small"):
        npx.constraint_check(np.ones(2) > 1, "too small")


def test_use_np_lasts_for_the_call():
    @npx.use_np
    class Probe:
        def ask(self):
            return npx.is_np_array()

    assert Probe().ask()
    assert not npx.is_np_array()


@pytest.mark.parametrize("kind", [np.ndarray, MXNetArray])
def test_a_function_sees_np_arrays(kind):
    class Cube(autograd.Function):
        def forward(self, x):
            self.save_for_backward(x)
            return x**3

        def backward(self, grad):
            (x,) = self.saved_tensors
            assert type(x) is type(grad) is kind
            return (3 * x.T**2).T * grad

    x = np.array([[1.0, 2.0]])._as(kind)
    x.attach_grad()
    with autograd.record():
        y = Cube()(x).sum()
    assert type(autograd.grad(y, [x], retain_graph=True)[0]) is kind
    y.backward()
    assert x.grad.tolist() == [[3, 12]]
