"""`mx.precision_errors`, `mx.keep_float32`, and `check_kernels` in a lower precision."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import _core, nd
from mxlite._runtime import checking
from mxlite.gluon import nn

LAYER = {"num_hidden": 160, "no_bias": True}


@pytest.fixture(autouse=True, params=["bfloat16", "int8"])
def precision(request):
    if request.param == "bfloat16" and not _core.products.has_bfloat16():
        pytest.skip("this CPU has no bfloat16")
    mx.random.seed(0)
    with mx.backend("loops"), mx.precision(request.param):
        yield request.param


def normal(*shape):
    return nd.random.normal(shape=shape)


def network(form):
    """Return a function of two layers, of which `second` is given weights that cancel, and so has the larger error."""
    net = nn.HybridSequential(prefix="")
    net.add(nn.Dense(160, in_units=160, prefix="first_"), nn.Dense(160, in_units=160, prefix="second_"))
    net.initialize(mx.init.Normal(0.1))
    net[0].bias.set_data(nd.full(160, 30))
    net[1].weight.set_data(net[1].weight.data() - net[1].weight.data().mean(axis=1, keepdims=True))
    net.hybridize(form == "hybridized")
    if form != "bound":
        return net
    weights = {name: param.data() for name, param in net.collect_params().items()}
    with mx.AttrScope(__precision__=mx._runtime.config.settings().precision):  # keep_float32 wins over it.
        executor = net(mx.sym.var("data")).bind(mx.cpu(), {"data": nd.zeros((64, 160)), **weights})
    return lambda x: executor.forward(data=x)[0]


@pytest.mark.parametrize("form", ["eager", "hybridized", "bound"])
def test_the_worst_layer_is_named_and_can_be_kept(form):
    net, x = network(form), normal(64, 160)
    with mx.precision_errors() as report:
        net(x)
        lowered = net(x).asnumpy()
    ending = "" if form == "eager" else "_fwd"
    assert [(layer.name, layer.calls) for layer in report.layers] == [(f"second{ending}", 2), (f"first{ending}", 2)]
    assert str(report).splitlines()[1].startswith(f"second{ending} ")

    with mx.keep_float32(report.worst(1)):
        with mx.precision_errors() as rest:
            better = net(x).asnumpy()
        with mx.keep_float32("first"), mx.precision_errors() as nothing:
            exact = net(x).asnumpy()
    assert rest.worst(5) == [f"first{ending}"]
    assert "No layer" in str(nothing)
    assert np.linalg.norm(better - exact) < np.linalg.norm(lowered - exact) / 3
    np.testing.assert_array_equal(net(x).asnumpy(), lowered)


def test_a_plain_call_is_named_by_its_line_and_measured_against_float32(precision):
    x, w = normal(64, 160), normal(160, 160)
    x[0, 0] = np.nan
    with mx.precision_errors() as report:
        result = nd.FullyConnected(x, w, **LAYER).asnumpy()[1:]
    (layer,), exact = report.layers, x.asnumpy()[1:] @ w.asnumpy().T
    assert layer.name.startswith(f"{__file__}:")
    assert precision in layer.kernel
    assert layer.error == pytest.approx(np.linalg.norm(result - exact) / np.linalg.norm(exact), rel=1e-2)
    assert layer.largest_difference == pytest.approx(np.abs(result - exact).max(), rel=1e-2)
    with pytest.raises(mx.MXNetError, match="is a line"), mx.keep_float32(report.worst(1)):
        pass


def test_a_name_that_nothing_has_is_reported():
    with pytest.warns(UserWarning, match="secnod"), mx.keep_float32(["first", "secnod"]):
        network("eager")(normal(64, 160))


def test_checking_allows_for_the_rounding_and_no_more(precision, monkeypatch):
    x, w = normal(64, 160), normal(160, 160)
    with mx.check_kernels(), mx.precision_errors() as report:
        nd.FullyConnected(x, w, **LAYER)
        nd.Convolution(
            normal(1, 160, 9, 9), normal(128, 160, 3, 3), normal(128), kernel=(3, 3), stride=(2, 2), num_filter=128
        )
        assert len(report.layers) == 2
        for factor in (0, 1e-38, np.where(np.eye(64, 160), np.inf, 1)):
            nd.FullyConnected(nd.array(x.asnumpy() * factor), w, **LAYER)
        rounding = checking._ROUNDINGS[precision]
        monkeypatch.setitem(checking._ROUNDINGS, precision, lambda magnitudes: rounding(magnitudes) / 100)
        with pytest.raises(mx.KernelMismatchError):
            nd.FullyConnected(x, w, **LAYER)
