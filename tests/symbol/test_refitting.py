"""Graphs take new shapes without inference in Python, and give what a fresh binding gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxlite as mx
from mxlite import gluon, nd, sym
from mxlite.symbol import _refitting, _shapes
from tests.runtime.watching import counting

SHAPES = [(2 + step % 5, 3, 9 + step, 40 - step // 2) for step in range(60)]


@pytest.fixture
def inferences(monkeypatch):
    """Collects an item each time that Python infers the shapes of a graph."""
    solve, seen = _shapes._Solver.solve, []
    monkeypatch.setattr(_shapes._Solver, "solve", lambda solver: seen.append(None) or solve(solver))
    return seen


def features(pooled=True):
    y = sym.BatchNorm(sym.Convolution(sym.var("data"), kernel=(3, 3), num_filter=4, name="c"), name="n")
    y = sym.Pooling(sym.relu(y), (2, 2), stride=(2, 2), global_pool=pooled)
    return sym.FullyConnected(y, num_hidden=5, name="fc")


def sample(shape):
    return nd.array(np.random.default_rng(shape).standard_normal(shape))


def ready(module):
    module.bind([("data", (2, 3, 8, 8))], [("softmax_label", (2,))])
    module.init_params(mx.init.Xavier())
    return module


def classifier(pooled=True):
    return sym.SoftmaxOutput(features(pooled), name="softmax")


@pytest.mark.parametrize("has_buckets", [False, True])
@pytest.mark.parametrize("is_train", [False, True])
def test_a_module_infers_for_few_of_its_shapes(inferences, is_train, has_buckets):
    def generate(key):
        return classifier(), ["data"], ["softmax_label"]

    module = ready(mx.mod.BucketingModule(generate, 0) if has_buckets else mx.mod.Module(classifier()))
    inferences.clear()
    for shape in SHAPES:
        labels = [nd.ones(shape[0])] if is_train else None
        module.forward(mx.io.DataBatch([sample(shape)], labels, bucket_key=0), is_train)
        assert module.output_shapes == [("softmax_output", (shape[0], 5))]
    assert 0 < len(inferences) <= 6


def test_a_reshaped_executor_is_as_a_fresh_one():
    scores = classifier()
    graph = sym.Group([scores, scores.get_internals()["c_output"]])
    executor = graph.simple_bind(mx.cpu(), data=(2, 3, 8, 8))
    for array in executor.arg_arrays:
        array[:] = abs(sample(array.shape))
    for shape in [*SHAPES[::7], (1, 3, 3, 3), (1, 3, 20, 3), (6, 3, 5, 5)]:
        executor, fresh = executor.reshape(True, True, data=shape), graph.simple_bind(mx.cpu(), data=shape)
        assert [output.shape for output in executor.outputs] == [output.shape for output in fresh.outputs]
        fresh.copy_params_from(executor.arg_dict, executor.aux_dict)
        for each in (executor, fresh):
            each.forward(True, data=sample(shape))
            each.backward()
        for found, expected in zip(
            executor.outputs + executor.grad_arrays, fresh.outputs + fresh.grad_arrays, strict=True
        ):
            assert_allclose(found.asnumpy(), expected.asnumpy(), atol=1e-6)


@pytest.mark.parametrize("shape", [(3, 3, 2, 9), (3, 4, 8, 8), (3, 3, 12, 8), (3, 3, 8), (2**70, 3, 8, 8)])
def test_errors_do_not_depend_on_earlier_shapes(shape):
    graph, messages = classifier(pooled=False), []
    for is_recordable in (False, True):
        module = ready(mx.mod.Module(graph))
        module._executor._reshaping._is_recordable = is_recordable
        for batch in (4, 5):
            module.predict(sample((batch, 3, 8, 8)))
        with pytest.raises(mx.MXNetError) as caught:
            module.reshape([("data", shape)])
        messages.append((caught.type, str(caught.value)))
        assert module.predict(sample((6, 3, 8, 8))).shape == (6, 5)
    assert messages[0] == messages[1]


def test_open_zeros_follow_the_batch_without_inference(inferences):
    data = sym.var("data")
    block = gluon.SymbolBlock(data + sym.ones((0, 3)), [data])
    for rows in range(2, 100):
        assert block(nd.ones((rows, 3))).asnumpy().tolist() == [[2] * 3] * rows
    assert 0 < len(inferences) <= 4


def test_a_hybridized_block_plans_no_more_than_eager_calls(inferences):
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Conv2D(4, 3, activation="relu"), gluon.nn.GlobalAvgPool2D(), gluon.nn.Dense(5))
    net.initialize()
    misses = []
    for is_active in (False, True):
        net.hybridize(is_active)
        net(sample((2, 3, 8, 8)))
        inferences.clear()
        mx._core.clear_routes()
        with counting() as change:
            for shape in SHAPES:
                net(sample(shape))
        misses.append(change["plan_misses"])
        assert not inferences
    assert misses[1] <= misses[0] < len(SHAPES)


def test_a_rule_that_pins_its_extents_stays_right_and_bounded():
    rule = _refitting.ShapeRule(lambda graph, shapes: sum(range(shapes[0][0])), sym.var("data")._graph)
    assert [rule([(n,)]) for n in range(50)] == [n * (n - 1) // 2 for n in range(50)]
    assert len(rule._formulas) == _refitting._KEPT_FORMULAS
