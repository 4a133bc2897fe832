import copy
import pickle
import threading

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd, sym
from mxlite._runtime.operator import operators_by_name

a, b = sym.var("a"), sym.var("b")


@pytest.fixture(autouse=True)
def fresh_names():
    with mx.name.NameManager():
        yield


def test_every_operator_is_a_function():
    assert all(callable(getattr(sym, name)) for name in operators_by_name())
    assert sym.contrib.box_nms(a).name == "box_nms0"
    assert sym.linalg.gemm2(a, b).name == "gemm20"


def test_automatic_names():
    made = [a + b, a + b, a + 1, 1 - a, -a, a == b, a > 1, sym.Concat(a, b), sym.concat(a, b), a.astype("int32")]
    assert " ".join(symbol.name for symbol in made) == (
        "_plus0 _plus1 _plusscalar0 _rminusscalar0 _mulscalar0 _equal0 _greater_scalar0 concat0 concat1 cast0"
    )
    with mx.name.Prefix("net_"):
        assert [a.relu().name, sym.relu(a, name="r").name] == ["net_relu0", "net_r"]


def test_missing_inputs_become_variables():
    net = sym.Convolution(a, kernel=(1, 1), num_filter=2, no_bias=True, bias=None, name="c")
    net = sym.SoftmaxOutput(sym.BatchNorm(net, beta=b, name="n"), name="s")
    assert net.list_arguments() == ["a", "c_weight", "n_gamma", "b", "s_label"]
    assert net.list_auxiliary_states() == ["n_moving_mean", "n_moving_var"]
    assert net.list_inputs() == ["a", "c_weight", "n_gamma", "b", "n_moving_mean", "n_moving_var", "s_label"]
    assert net.attr_dict()["n_moving_var"]["__init__"] == '["one", {}]'


def test_selecting_outputs():
    parts = sym.split(a + b, num_outputs=2, name="parts")
    assert [part.list_outputs() for part in parts] == [["parts_output0"], ["parts_output1"]]
    assert parts.get_internals().list_outputs() == ["a", "b", "_plus0_output", "parts_output0", "parts_output1"]
    assert parts.get_internals()["_plus0_output"].get_children().list_outputs() == ["a", "b"]
    assert a.get_children() is None
    assert repr(sym.Group([a, b])) == "<Symbol group [a, b]>"
    with pytest.raises(ValueError, match="Did you mean 'parts_output1'"):
        parts["parts_output_1"]
    with pytest.raises(IndexError):
        parts[2]


def test_calling_replaces_variables_in_a_copy():
    layer = sym.FullyConnected(num_hidden=2, no_bias=True, name="fc")
    composed = layer(fc_data=a * b, name="top")
    assert (composed.name, composed.list_arguments()) == ("top", ["a", "b", "fc_weight"])
    assert (layer.name, layer.list_arguments()) == ("fc", ["fc_data", "fc_weight"])


def test_attributes():
    with mx.AttrScope(ctx_group="one", mood="calm"), mx.AttrScope(mood="glad"):
        weight = sym.var("w", lr_mult=2, shape=(2, 0), dtype="float16")
        layer = sym.FullyConnected(a, weight, num_hidden=2, wd_mult=0, name="fc")
        elsewhere = []
        thread = threading.Thread(target=lambda: elsewhere.append(sym.var("v").list_attr()))
        thread.start()
        thread.join()
    assert elsewhere == [{}]
    assert [weight.attr(key) for key in ("lr_mult", "__shape__", "__dtype__", "mood")] == ["2", "(2, 0)", "2", "glad"]
    assert [layer.attr(key) for key in ("ctx_group", "__wd_mult__", "mood", "none")] == ["one", "0", "glad", None]
    twin = copy.copy(layer)
    twin._set_attr(num_hidden="3", mirror_stage="True")
    assert (layer.attr("num_hidden"), twin.list_attr()["mirror_stage"]) == ("2", "True")
    assert twin.infer_shape(a=(1, 4), w=(3, 4))[1] == [(1, 3)]


@pytest.mark.parametrize(
    "formula",
    [
        lambda m, x, y: (x + y) * (x - y) / y % x - x**y,
        lambda m, x, y: (2 - x) * (np.float32(3) / y) + 2**x + 5 % y + abs(-x),
        lambda m, x, y: (x > y) + (x <= 2) + (x == y) + (y != 1),
        lambda m, x, y: m.maximum(x, y) + m.minimum(2, y) + m.power(2, x),
        lambda m, x, y: x.reshape((3, 1)).transpose().sum(axis=0) + m.arange(3) + m.full((3,), 2) + y,
        lambda m, x, y: m.split_v2(m.concat(x, y, dim=0), (2,))[1],
    ],
)
def test_symbols_compute_what_arrays_do(formula):
    x, y = nd.array([1, 2, 3]), nd.array([3, 2, 1])
    (result,) = pickle.loads(pickle.dumps(formula(sym, a, b))).eval(a=x, b=y)
    np.testing.assert_allclose(result.asnumpy(), formula(nd, x, y).asnumpy(), rtol=1e-6)


def test_random_symbols_are_drawn_on_each_run():
    mx.random.seed(0)
    executor = sym.random.uniform(2, 3, shape=50).bind(mx.cpu(), {})
    first, second = (executor.forward()[0].asnumpy() for _ in range(2))
    assert first.min() >= 2
    assert first.max() < 3
    assert (first != second).any()


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: sym.FullyConnected(a, name="fc"), "FullyConnected 'fc': the attribute num_hidden is required"),
        (lambda: sym.softmax(a, axes=1), "Did you mean 'axis'"),
        (lambda: sym.relu(nd.ones(1)), "data is a NDArray, expected a Symbol"),
        (lambda: sym.relu(sym.Group([a, b])), "data has 2 outputs"),
        (lambda: sym.concat(), "at least one input"),
        (lambda: sym.var("v", colour="red"), "__colour__"),
        (lambda: bool(a), "no value"),
        (lambda: a(c=b), "no argument 'c'"),
    ],
)
def test_misuse(misuse, message):
    with pytest.raises(mx.MXNetError, match=message):
        misuse()
