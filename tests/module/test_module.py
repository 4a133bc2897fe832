"""Modules: binding, parameters, changing sizes, and the loops over batches."""

from collections import namedtuple

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from tests.module import dense
from tests.module.dense import BIAS, DATA, WEIGHT, assert_close, expected

Batch = namedtuple("Batch", ["data"])  # What MXNet's tutorials pass for a DataBatch.
LABELS = np.where(np.arange(7) < 2, (expected().argmax(1) + 1) % 3, expected().argmax(1))


def bound(**options):
    module = mx.mod.Module(dense.symbol(), **options)
    module.bind([("data", (2, 4))])
    return module


def ready(**options):
    module = bound(**options)
    module.set_params(dense.params(), {})
    return module


def run(module, data=DATA):
    module.forward(Batch([nd.array(data)]))
    return module.get_outputs()[0]


@pytest.mark.parametrize("label_names", [None, ["softmax_label"], ["absent"]])
def test_sizes_change(label_names):
    module = ready(label_names=label_names)
    parts = [DATA[:2], DATA[2:4], DATA, DATA[:1], DATA[5:]]
    for part, output in zip(parts, [run(module, part).copy() for part in parts], strict=True):
        assert_close(output, expected(part))
    run(module)
    assert (module.data_shapes, module.output_shapes) == ([("data", (7, 4))], [("softmax_output", (7, 3))])


def test_new_image_sizes_repack_no_weights():
    module = mx.mod.Module(mx.sym.Convolution(mx.sym.var("data"), kernel=(1, 1), num_filter=32, name="c"))
    module.bind([("data", (1, 32, 8, 8))], for_training=False)
    module.set_params({"c_weight": nd.ones((32, 32, 1, 1)), "c_bias": nd.ones(32)}, {})
    repacks = []
    for sides in [(8,), (12, 20)]:
        for side in sides:
            assert_close(run(module, np.ones((1, 32, side, side))), np.full((1, 32, side, side), 33))
        repacks.append(mx.stats()["repacks"])
    assert repacks[0] == repacks[1]


def test_names_and_shapes():
    module = ready()
    module.reshape([mx.io.DataDesc("data", (5, 4))], [("softmax_label", (5,))])
    assert (module.data_names, module.label_names) == (["data"], ["softmax_label"])
    assert module.label_shapes == [("softmax_label", (5,))]
    assert module.output_shapes == [("softmax_output", (5, 3))]
    assert module.get_outputs()[0].shape == (5, 3)


def test_inputs_come_in_the_order_of_bind_and_take_its_dtype():
    module = mx.mod.Module(mx.sym.var("a") - mx.sym.var("b"), ["a", "b"], None)
    module.bind([mx.io.DataDesc(name, (1,), np.float64) for name in "ba"])
    module.init_params()
    module.forward(Batch([nd.array([1], dtype="uint8"), nd.array([5])]))
    assert (module.get_outputs()[0].asscalar(), module.get_outputs()[0].dtype) == (4, np.float64)


def test_an_output_does_not_follow_the_users_input():
    module = mx.mod.Module(mx.sym.reshape(mx.sym.var("data"), shape=(-1,)), label_names=None)
    module.bind([("data", (1, 2))])
    module.init_params()
    data = nd.ones((1, 2))
    module.forward(Batch([data]))
    data[:] = 5
    assert_close(module.get_outputs()[0], [1, 1])


def test_parameters_are_copied_and_can_be_changed():
    module, given = bound(), dense.params()
    module.set_params(given | {"other_layer": nd.ones(1)}, None)
    given["fc_bias"][0] = 9
    assert_close(run(module), expected())
    module.set_params({"fc_weight": nd.array(2 * WEIGHT, dtype="float64")}, {}, allow_missing=True)
    assert_close(run(module), expected(weight=2 * WEIGHT))
    with pytest.warns(UserWarning, match="force_init"):
        module.init_params(arg_params=given)
    module.bind([("data", (1, 4))], force_rebind=True)
    assert_close(run(module), expected(weight=2 * WEIGHT))


def test_a_missing_weight_is_named(caplog):
    module = bound(label_names=None)
    with pytest.raises(RuntimeError, match="'fc_bias'"):
        module.set_params({"fc_weight": nd.array(WEIGHT)}, {})
    module.set_params({"fc_weight": nd.array(WEIGHT)}, {}, allow_missing=True)
    assert_close(run(module), expected(bias=0))
    assert "'fc_bias'" in caplog.text
    assert "softmax_label" not in caplog.text


def test_an_initializer_fills_what_is_not_given():
    module = bound()
    given = {"fc_weight": nd.array(WEIGHT)}
    module.init_params(lambda name, array: nd.array(BIAS).copyto(array), given, allow_missing=True)
    assert_close(run(module), expected())


def test_refused_parameters_change_nothing():
    module = ready()
    with pytest.raises(mx.MXNetError, match=r"'fc_bias' has shape \(1,\), expected \(3,\)"):
        module.set_params({"fc_weight": nd.ones((3, 4)), "fc_bias": nd.ones(1)}, {})
    with pytest.raises(ValueError, match="'fc_bais'"):
        module.set_params({"fc_weight": nd.ones((3, 4)), "fc_bais": nd.ones(3)}, {}, allow_missing=True)
    module.set_params({"fc_bais": nd.ones(3)}, {}, allow_missing=True, allow_extra=True)
    assert_close(run(module), expected())


def test_a_refused_batch_changes_nothing():
    module = ready()
    with pytest.raises(mx.MXNetError, match="weight"):
        run(module, np.ones((2, 5)))
    assert module.data_shapes == [("data", (2, 4))]
    assert_close(run(module, DATA[:2]), expected(DATA[:2]))


def test_shared_modules_share_their_parameters():
    first, second = ready(), mx.mod.Module(dense.symbol())
    second.bind([("data", (7, 4))], shared_module=first)
    first.set_params({"fc_bias": nd.zeros(3)}, {}, allow_missing=True)
    assert_close(run(second), expected(bias=0))


def test_several_contexts_take_a_list_of_batches():
    module = ready(context=[mx.cpu(0), mx.cpu(1)])
    module.forward([Batch([nd.array(DATA[:3])]), Batch([nd.array(DATA[3:6])])])
    (output,) = module.get_outputs()
    assert_close(output, expected(DATA[:6]))


def test_states_carry_over():
    module = mx.mod.Module(mx.sym.var("data") + mx.sym.var("sum"), label_names=None, state_names=["sum"])
    module.bind([("data", (2,))])
    module.init_params()
    module.set_states(value=10)
    assert_close(run(module, [1, 2]), [11, 12])
    module.set_states(module.get_outputs(merge_multi_context=False))
    assert_close(run(module, [1, 2]), [12, 14])
    assert_close(module.get_states(merge_multi_context=False)[0][0], [11, 12])


def test_predict_drops_the_padding():
    module, batches = ready(), mx.io.NDArrayIter(DATA, batch_size=3)
    assert_close(module.predict(batches), expected())
    assert_close(module.predict(batches, num_batch=2, always_output_list=True)[0], expected()[:6])
    assert_close(module.predict(batches, reset=False), expected()[6:])
    assert [len(output) for (output,) in module.predict(batches, merge_batches=False)] == [3, 3, 1]
    assert [(number, batch.pad) for _, number, batch in module.iter_predict(batches)] == [(0, 0), (1, 0), (2, 2)]
    assert_close(module.predict(DATA), expected())


def test_score_calls_back():
    seen = []
    scores = ready().score(
        mx.io.NDArrayIter(DATA[:6], LABELS[:6], batch_size=3),
        mx.metric.Accuracy(label_names=["softmax_label"], output_names=["softmax_output"]),
        batch_end_callback=[lambda step: seen.append((step.nbatch, step.eval_metric.get()[1]))],
        score_end_callback=lambda step: seen.append(step.nbatch),
    )
    assert (scores, seen) == ([("accuracy", 4 / 6)], [(0, 1 / 3), (1, 4 / 6), 2])
    assert ready(label_names=None).score(mx.io.NDArrayIter(DATA, LABELS, 7), "acc") == [("accuracy", 5 / 7)]


def test_a_subclass_inherits_the_loops():
    class Doubler(mx.mod.BaseModule):
        def forward(self, data_batch, is_train=None):
            self.outputs = [2 * data_batch.data[0]]

        def get_outputs(self, merge_multi_context=True):
            return self.outputs

    module = Doubler()
    module.binded = module.params_initialized = True
    assert_close(module.predict(mx.io.NDArrayIter(DATA, batch_size=4)), 2 * DATA)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: mx.mod.Module("net"), TypeError, "expected a Symbol"),
        (lambda: mx.mod.Module(dense.symbol(), ["data0"]), ValueError, "Did you mean 'data'"),
        (lambda: mx.mod.Module(dense.symbol()).bind([("x", (1, 4))]), ValueError, "data_names"),
        (lambda: mx.mod.Module(dense.symbol()).bind((1, 4)), TypeError, "pairs"),
        (lambda: mx.mod.Module(dense.symbol()).set_params({}, {}), AssertionError, "call bind"),
        (lambda: bound(context=mx.gpu()), mx.MXNetError, "gpu"),
        (lambda: run(bound()), AssertionError, "call set_params"),
        (lambda: ready().forward(Batch([])), ValueError, "0 arrays"),
        (lambda: ready().forward(nd.ones((2, 4))), TypeError, "DataBatch"),
        (lambda: ready().predict([1, 2]), ValueError, "DataIter"),
    ],
)
def test_misuse_is_explained(call, kind, message):
    with pytest.raises(kind, match=message) as caught:
        call()
    assert isinstance(caught.value, mx.MXNetError)


def test_a_monitor_follows_the_module_through_other_shapes():
    module = mx.mod.Module(mx.sym.sum(mx.sym.var("data"), name="total"), label_names=None)
    module.bind([("data", (1, 2))], for_training=False)
    module.init_params()
    module.install_monitor(monitor := mx.monitor.Monitor(1, nd.sum, pattern="total"))
    for width in (3, 2, 3):
        monitor.tic()
        module.forward(mx.io.DataBatch([nd.ones((1, width))]))
        assert [(name, float(text)) for _, name, text in monitor.toc()] == [("total_output", width)]
