"""The optimizers' rules, multipliers and subclasses."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from tests.optimizer.training import make_updater, make_weights, train

# From MXNet 1.9.1.
AFTER_FIVE_STEPS = {
    "sgd": [0.9146599, -0.4724482, 0.3491144],
    "momentum": [0.6408291, -0.3300782, 0.5709941],
    "nag": [0.706913, -0.375837, 0.638009],
    "signum": [0.6468747, -0.3126758, 0.4860512],
    "signsgd": [0.7966247, -0.4119271, 0.4],
    "rmsprop": [0.5523634, -0.2870443, 0.4708472],
    "centered": [-1.0834892, 0.8036715, 0.5170952],
    "lamb": [0.7694976, -0.4030047, 0.30492],
    "adam": [0.7345961, -0.3147509, 0.341606],
    "adamax": [0.7450591, -0.3342396, 0.2662958],
    "nadam": [0.8443553, -0.4204527, 0.3618277],
    "adagrad": [0.8343574, -0.4212103, 0.3181883],
    "adadelta": [0.5943385, -0.3092175, 0.2617531],
    "ftrl": [0.0715348, -0.0428149, 0.0246942],
    "ftml": [0.8590665, -0.4219081, 0.2856973],
    "dcasgd": [0.9162616, -0.4725505, 0.3471792],
    "lars": [0.6945084, -0.3734785, 0.5709941],
    "lbsgd": [0.8507973, -0.4221773, 0.4041307],
    "lbsgd_lars": [0.9095673, -0.5020192, 0.2639474],
    "test": [1.0880808, -0.0899383, -0.3485178],
}


@pytest.mark.parametrize("backend", ["auto", "numpy"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("label", AFTER_FIVE_STEPS)
def test_follows_mxnet(label, dtype, backend):
    with mx.backend(backend):
        values = train(make_updater(label), make_weights(dtype), range(5))
    np.testing.assert_allclose(values, AFTER_FIVE_STEPS[label], atol=5e-6)


def test_lars_corrects_the_momentum_of_every_weight():
    optimizer = mx.optimizer.LARS(0.5, learning_rate=1, param_idx2name={0: "a_bias", 1: "b_bias"})
    updater, weights = mx.optimizer.get_updater(optimizer), [nd.zeros(1), nd.zeros(1)]
    for rate in (1, 0.5):
        optimizer.set_learning_rate(rate)
        updater([0, 1], [nd.ones(1)] * 2, weights)
    assert [weight.asscalar() for weight in weights] == [-1.75, -1.75]


def test_lbsgd_sums_gradients_that_arrive_in_one_array():
    updater = mx.optimizer.get_updater(mx.optimizer.LBSGD(learning_rate=1, batch_scale=2, warmup_epochs=0))
    weight, grad = nd.zeros(1), nd.zeros(1)
    for value, expected in [(1, 0), (3, -4)]:
        grad[:] = value
        updater(0, grad, weight)
        assert weight.asscalar() == expected


@pytest.mark.parametrize("stypes", [("default", "default"), ("default", "row_sparse"), ("row_sparse", "row_sparse")])
def test_group_adagrad_follows_mxnet(stypes):
    updater = mx.optimizer.get_updater(mx.optimizer.create("groupadagrad", learning_rate=0.1, clip_gradient=2.5))
    weight = nd.ones((3, 2)).tostype(stypes[0])
    for step in range(2):
        updater(0, nd.array([[1, 2], [0, 0], [3, step]]).tostype(stypes[1]), weight)
        updater(0, nd.zeros((3, 2), stype=stypes[1]), weight)
        updater.set_states(updater.get_states())
    np.testing.assert_allclose(weight.asnumpy().ravel(), [0.8920333, 0.7840666, 1, 1, 0.7623539, 0.96151], atol=1e-6)


def test_langevin_noise_has_the_rate_as_its_variance():
    mx.random.seed(0)
    weight = nd.zeros(20_000)
    mx.optimizer.SGLD(learning_rate=0.25).update(0, weight, nd.ones(20_000), None)
    assert (weight.asnumpy().mean(), weight.asnumpy().var()) == pytest.approx((-0.125, 0.25), abs=0.01)


def test_multi_precision_keeps_steps_that_float16_would_lose():
    weight, grad = nd.ones(1, dtype="float16"), nd.ones(1, dtype="float16")
    updater = mx.optimizer.get_updater(mx.optimizer.SGD(learning_rate=1e-4, multi_precision=True))
    for _ in range(100):
        updater(0, grad, weight)
    assert weight.asscalar() == np.float16(0.99)
    with pytest.warns(UserWarning, match="set multi_precision"):
        mx.optimizer.get_updater(mx.optimizer.SGD())(0, grad, weight)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_adamw_keeps_the_decay_out_of_its_averages(dtype):
    expected, *grads = np.random.default_rng(0).standard_normal((6, 20))
    optimizer = mx.optimizer.create("adamw", learning_rate=0.1, wd=0.5, epsilon=0.01, rescale_grad=0.5)
    updater, weight, mean, var = mx.optimizer.get_updater(optimizer), nd.array(expected, dtype=dtype), 0, 0
    for t, grad in enumerate(grads, 1):
        updater(0, nd.array(2 * grad, dtype=dtype), weight)
        mean, var = 0.9 * mean + 0.1 * grad, 0.999 * var + 0.001 * grad**2
        expected = 0.95 * expected - 0.1 * mean / (1 - 0.9**t) / (np.sqrt(var / (1 - 0.999**t)) + 0.01)
    np.testing.assert_allclose(weight.asnumpy(), expected, atol=5e-6)


def test_adamax_leaves_an_element_with_no_gradient_alone():
    weight = nd.ones(2)
    mx.optimizer.get_updater(mx.optimizer.Adamax(learning_rate=0.5))(0, nd.array([0, 3]), weight)
    assert weight.asnumpy() == pytest.approx([1, 0.5])


def test_multipliers_come_from_names_symbols_and_indices():
    weight = mx.sym.Variable("fc_weight", lr_mult=3, wd_mult=5)
    net = mx.sym.FullyConnected(mx.sym.Variable("data"), weight, num_hidden=1, name="fc")
    names = dict(enumerate(["fc_weight", "fc_bias", "bn_gamma"]))
    optimizer = mx.optimizer.SGD(learning_rate=1, wd=1, sym=net, param_idx2name=names)
    optimizer.set_lr_mult({"fc_bias": 7, 1: 2, "bn_gamma": 4})
    assert optimizer._get_lrs(range(4)) == [3, 2, 4, 1]
    assert optimizer._get_wds(range(4)) == [5, 0, 1, 1]


def test_a_schedule_builds_no_new_plans():
    updater, weights = make_updater("adam"), make_weights()
    train(updater, weights, range(2))
    misses = mx.stats()["plan_misses"]
    train(updater, weights, range(2, 9))
    assert mx.stats()["plan_misses"] == misses


def test_a_subclass_is_made_by_name():
    @mx.optimizer.register
    class Halving(mx.optimizer.Optimizer):
        def update(self, index, weight, grad, state):
            self._update_count(index)
            weight[:] -= self._get_lr(index) * grad / 2

    optimizer, weight = mx.optimizer.create("HALVING", learning_rate=1, begin_num_update=4), nd.ones(1)
    mx.optimizer.get_updater(optimizer)("w", nd.ones(1), weight)
    assert (weight.asscalar(), optimizer.num_update) == (0.5, 5)


def test_misuse_is_named():
    with pytest.raises(ValueError, match="Did you mean 'adam'"):
        mx.optimizer.create("adan")
    with pytest.raises(UserWarning, match="an lr_scheduler decides it"):
        make_updater("sgd").optimizer.set_learning_rate(1)
    with pytest.raises(mx.MXNetError, match=r"grad has shape \(3,\), expected \(2,\)"):
        make_updater("adam")(0, nd.ones(3), nd.ones(2))


def test_group_adagrad_equals_its_operator_on_sparse_arrays():
    grad = nd.array([[1, 2], [0, 0], [3, 1]]).tostype("row_sparse")
    weight, history = nd.ones((3, 2)), nd.ones((3, 1))
    expected = nd.contrib.group_adagrad_update(weight, grad, history.tostype("row_sparse"), lr=0.5)
    mx.optimizer.contrib.GroupAdaGrad(learning_rate=0.5).update(0, weight, grad, history)
    np.testing.assert_allclose(weight.asnumpy(), expected.asnumpy(), rtol=1e-6)
    assert history.asnumpy().ravel().tolist() == [3.5, 1, 6]
