"""Gradients of bound symbols, Module.fit, buckets and callbacks."""

import logging

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from tests.module import dense
from tests.module.dense import BIAS, DATA, WEIGHT, assert_close, expected

LABELS = np.array([0, 1, 2, 0, 1, 2, 0], "f")


def batches(size=7):
    return mx.io.NDArrayIter(DATA, LABELS, size, last_batch_handle="discard")


@pytest.mark.parametrize(("request_", "passes"), [("write", 1), ("add", 2), ("null", 0)])
@pytest.mark.parametrize("is_train", [True, False])
def test_executor_backward(request_, passes, is_train):
    a, b = mx.sym.var("a"), mx.sym.var("b")
    arrays, grads = {"a": nd.array([1, 2]), "b": nd.array([3, 4])}, {"a": nd.zeros(2), "b": nd.zeros(2)}
    outputs = mx.sym.Group([a * b + mx.sym.BlockGrad(a), mx.sym.ones(2), b])
    executor = outputs.bind(mx.cpu(), arrays, grads, {"a": request_, "b": "write"})
    executor.forward(is_train)
    for _ in range(2):
        executor.backward([nd.array([1, 10])])
    assert_close(grads["a"], passes * np.array([3, 40]))
    assert_close(grads["b"], [2, 21])
    assert arrays["a"].grad is None


def test_dropout_drops_only_in_training():
    executor = (mx.sym.Dropout(mx.sym.var("x"), p=0.5) * 1).bind(mx.cpu(), [nd.ones(1000)], [nd.zeros(1000)])
    assert (executor.forward()[0].asnumpy() == 1).all()
    dropped = executor.forward(is_train=True)[0].asnumpy()
    executor.backward()
    assert set(dropped) == {0, 2}
    assert_close(executor.grad_arrays[0], dropped)


@pytest.mark.parametrize("fixed", [[], ["fc_bias"]])
def test_fit_takes_a_step_of_the_mean_gradient(fixed):
    module = mx.mod.Module(dense.symbol(), fixed_param_names=fixed)
    module.fit(batches(), arg_params=dense.params(), optimizer_params={"learning_rate": 0.5}, num_epoch=1)
    error = (expected() - np.eye(3)[LABELS.astype(int)]) / 7
    found, _ = module.get_params()
    assert_close(found["fc_weight"], WEIGHT - 0.5 * error.T @ DATA)
    assert_close(found["fc_bias"], BIAS if fixed else BIAS - 0.5 * error.sum(0))


def test_a_resumed_run_equals_an_uninterrupted_one(tmp_path):
    def options():
        schedule = mx.lr_scheduler.FactorScheduler(2, 0.5)
        return {"optimizer": "adam", "optimizer_params": {"learning_rate": 0.1, "lr_scheduler": schedule}}

    whole = mx.mod.Module(dense.symbol())
    save = mx.callback.module_checkpoint(whole, tmp_path / "net", period=2, save_optimizer_states=True)
    whole.fit(batches(2), num_epoch=3, epoch_end_callback=save, **options())
    resumed = mx.mod.Module.load(tmp_path / "net", 2, load_optimizer_states=True)
    resumed.fit(batches(2), begin_epoch=2, num_epoch=3, **options())
    for name, array in whole.get_params()[0].items():
        np.testing.assert_array_equal(resumed.get_params()[0][name].asnumpy(), array.asnumpy())


def test_buckets_resume_from_a_checkpoint(tmp_path):
    def generate(_):
        return dense.symbol(), ["data"], ["softmax_label"]

    def step(module):
        module.bind(data.provide_data, data.provide_label)
        module.init_optimizer(optimizer="adam")
        shapes = {"provide_data": data.provide_data, "provide_label": data.provide_label}
        module.forward_backward(mx.io.DataBatch([nd.array(DATA)], [nd.array(LABELS)], bucket_key=2, **shapes))
        module.update()
        return module.get_params()[0]["fc_weight"].asnumpy()

    data, whole = batches(), mx.mod.BucketingModule(generate, 4)
    whole.bind(data.provide_data, data.provide_label)
    whole.set_params(dense.params(), {})
    step(whole)
    mx.callback.module_checkpoint(whole, tmp_path / "net", save_optimizer_states=True)(0)
    resumed = mx.mod.BucketingModule.load(tmp_path / "net", 1, generate, 4, load_optimizer_states=True)
    np.testing.assert_array_equal(step(resumed), step(whole))
    assert nd.load(tmp_path / "net.buckets")[0].asnumpy().tolist() == [4, 2]
    assert mx.sym.load(tmp_path / "net-2-symbol.json").list_arguments() == whole.symbol.list_arguments()


def test_another_models_states_are_refused(tmp_path):
    module = mx.mod.Module(dense.symbol())
    module.fit(batches(), optimizer="adam", num_epoch=1)
    module.save_optimizer_states(tmp_path / "net.states")
    other = mx.mod.Module(dense.symbol())
    other.bind([("data", (7, 5))], [("softmax_label", (7,))])
    other.init_params()
    other.init_optimizer(optimizer="adam")
    with pytest.raises(OSError, match=r"net.states: .* weight 0 is float32\[3, 4\], but here it is float32\[3, 5\]"):
        other.load_optimizer_states(tmp_path / "net.states")


def test_fit_refuses_an_epoch_without_batches():
    data = batches()
    list(data)
    with pytest.raises(ValueError, match=r"no batch in epoch 0.*reset"):
        mx.mod.Module(dense.symbol()).fit(data, num_epoch=1)


def test_fit_reports_and_saves(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    mx.mod.Module(dense.symbol()).fit(
        batches(2),
        batches(),
        batch_end_callback=mx.callback.Speedometer(2, frequent=2),
        epoch_end_callback=mx.callback.do_checkpoint(tmp_path / "net"),
        monitor=mx.monitor.Monitor(3, pattern="fc_output"),
        num_epoch=1,
    )
    for text in ("Batch [0-2]\tSpeed: ", "Epoch[0] Train-accuracy=", "Epoch[0] Validation-accuracy=", "fc_output"):
        assert text in caplog.text
    assert list(mx.model.load_params(tmp_path / "net", 1)[0]) == ["fc_weight", "fc_bias"]


def test_a_distributed_store_is_refused():
    with pytest.raises(mx.MXNetError, match="dist_sync"):
        mx.mod.Module(dense.symbol()).fit(batches(), kvstore="dist_sync", num_epoch=1)


def test_feed_forward_learns():
    labels = expected().argmax(1)
    model = mx.model.FeedForward.create(dense.symbol(), DATA, labels, num_epoch=60, learning_rate=1.0)
    assert (model.predict(DATA).argmax(1) == labels).all()


def test_buckets_share_parameters_and_optimizer():
    def generate(length):
        total = mx.sym.sum(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, flatten=False, no_bias=True))
        return mx.sym.MakeLoss(total), ["data"], None

    module = mx.mod.BucketingModule(generate, default_bucket_key=4)
    module.bind([("data", (1, 4, 1))])
    module.init_params(mx.init.Zero())
    module.init_optimizer(optimizer_params={"learning_rate": 1, "momentum": 0.5})
    for length in (2, 4, 2):
        shapes = [("data", (1, length, 1))]
        module.forward_backward(mx.io.DataBatch([nd.ones(shapes[0][1])], bucket_key=length, provide_data=shapes))
        module.update()
    (weight,) = module.get_params()[0].values()
    assert weight.asscalar() == -(2 + (1 + 4) + (2.5 + 2))


def test_buckets_take_symbols_and_parameters_from_dicts():
    def generate(length):
        return mx.sym.broadcast_mul(mx.sym.var("data"), mx.sym.var("w", shape=(1,))), ["data"], None

    module = mx.mod.BucketingModule.load_dict({2: -generate(2)[0]}, generate, 4, {"w": nd.array([3])}, {})
    module.bind([("data", (4,))], for_training=False)
    for length, value in (4, 3), (2, -3):
        module.forward(mx.io.DataBatch([nd.ones(length)], bucket_key=length, provide_data=[("data", (length,))]))
        assert module.get_outputs()[0].asnumpy().tolist() == [value] * length


@pytest.mark.parametrize("shape", [(6.5, 4), nd.array([6, 4])])
def test_a_shape_is_not_rounded(shape):
    with pytest.raises(TypeError, match="shapes of integers"):
        mx.mod.Module(dense.symbol()).bind([("data", shape)])


def test_several_contexts_give_copies_or_shares():
    module = mx.mod.Module(dense.symbol(), context=[mx.cpu(0), mx.cpu(1)])
    module.bind([("data", (6, 4))], [("softmax_label", (6,))])
    module.set_params(dense.params(), {})
    module.forward(mx.io.DataBatch([nd.array(DATA[:6])]))
    (kept,) = module.get_outputs()
    module.forward(mx.io.DataBatch([nd.array(DATA[1:])]))
    assert_close(kept, expected()[:6])
    ((first, second),) = module.get_outputs(merge_multi_context=False)
    assert_close(first, expected()[1:4])
    assert_close(second, expected()[4:])


@pytest.mark.parametrize("labels", [None, {"target": LABELS}])
def test_training_refuses_a_label_that_nothing_fills(labels):
    module = mx.mod.Module(dense.symbol())
    with pytest.raises(AssertionError, match="'softmax_label', which the last batch did not fill"):
        module.fit(mx.io.NDArrayIter(DATA, labels, 7), num_epoch=1)


def test_a_batch_too_small_to_share_goes_to_one_context():
    module = mx.mod.Module(dense.symbol(), context=[mx.cpu(0), mx.cpu(1)])
    module.bind([("data", (1, 4))], [("softmax_label", (1,))])
    module.set_params(dense.params(), {})
    for rows, shares in (1, 1), (5, 2), (1, 1):
        module.forward(mx.io.DataBatch([nd.array(DATA[:rows])]))
        assert_close(module.get_outputs()[0], expected()[:rows])
        assert len(module.get_outputs(merge_multi_context=False)[0]) == shares
