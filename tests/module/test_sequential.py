"""SequentialModule against the one symbol that its stages make up."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from tests.module import dense
from tests.module.dense import DATA, assert_close

LABELS = np.array([0, 1, 2, 0, 1, 2, 0], "f")


def hidden(name="hidden"):
    return mx.sym.tanh(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=4, name=name))


def chained(first):
    module = mx.mod.SequentialModule().add(mx.mod.Module(first, label_names=None))
    return module.add(mx.mod.Module(dense.symbol()), take_labels=True, auto_wiring=True)


def test_trains_as_the_whole_symbol_does():
    start = dense.params() | {"hidden_weight": nd.array(DATA[:4]), "hidden_bias": nd.zeros(4)}
    batches = mx.io.NDArrayIter(DATA, LABELS, 3)
    whole, stages = mx.mod.Module(dense.symbol()(data=hidden())), chained(hidden())
    for module in whole, stages:
        module.fit(batches, arg_params=start, optimizer="adam", num_epoch=2)
    assert stages.get_params()[0].keys() == start.keys()
    for name, array in whole.get_params()[0].items():
        assert_close(stages.get_params()[0][name], array.asnumpy())
    assert_close(stages.predict(batches), whole.predict(batches).asnumpy())
    assert stages.score(batches, "acc") == whole.score(batches, "acc")
    assert (stages.data_names, stages.output_shapes) == (["data"], whole.output_shapes)
    assert stages.label_shapes == whole.label_shapes


def test_gradients_follow_inputs_that_are_wired_by_name():
    x, a, b = map(mx.sym.var, ["data", "a_output", "b_output"])
    first = mx.mod.Module(mx.sym.Group([mx.sym.square(x, name="a"), mx.sym.negative(x, name="b")]), label_names=None)
    module = mx.mod.SequentialModule().add(first).add(mx.mod.Module(a + 10 * b, ["b_output", "a_output"], None))
    module.bind([("data", (1, 1))], inputs_need_grad=True)
    module.init_params()
    module.forward_backward(mx.io.DataBatch([nd.array([[3]])]))
    assert_close(module.get_outputs()[0], [[9 - 30]])
    assert_close(module.get_input_grads()[0], [[6 - 10]])


def test_refuses_no_stages_and_a_repeated_name():
    with pytest.raises(AssertionError, match="call add first"):
        mx.mod.SequentialModule().bind([("data", (1, 4))])
    module = chained(hidden("fc"))
    module.bind([("data", (1, 4))], [("softmax_label", (1,))])
    with pytest.raises(AssertionError, match="two modules have a parameter named 'fc_"):
        module.init_params()


def test_a_python_loss_trains_as_the_operator_does():
    def gradient(scores, labels):
        return nd.softmax(scores).asnumpy() - np.eye(4)[labels.asnumpy().astype(int)]

    python = mx.mod.SequentialModule().add(mx.mod.Module(hidden(), label_names=None))
    python.add(mx.mod.PythonLossModule(grad_func=gradient), take_labels=True, auto_wiring=True)
    weights, scores = [], []
    for module in (python, mx.mod.Module(mx.sym.SoftmaxOutput(hidden(), name="softmax"))):
        mx.random.seed(0)
        module.fit(mx.io.NDArrayIter(DATA, LABELS, 7), num_epoch=3, optimizer_params={"learning_rate": 0.5})
        weights.append(module.get_params()[0]["hidden_weight"].asnumpy())
        scores.append(module.score(mx.io.NDArrayIter(DATA, LABELS, 7), "acc"))
    np.testing.assert_allclose(*weights, atol=1e-6)
    assert scores[0] == scores[1]
