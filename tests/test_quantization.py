"""`contrib.quantization`."""

import json

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd, sym
from mxlite.contrib import quantization
from mxlite.gluon import SymbolBlock, nn
from mxlite.gluon.model_zoo.vision import BasicBlockV1


@pytest.fixture
def images():
    return nd.array(np.random.default_rng(0).normal(size=(4, 3, 8, 8)))


@pytest.fixture
def net():
    mx.random.seed(0)
    net = nn.HybridSequential(prefix="")
    net.add(nn.Conv2D(8, 3, activation="relu", prefix="stem_"), BasicBlockV1(8, 1), nn.Dense(5, prefix="head_"))
    net.initialize(mx.init.Xavier())
    return net


def operators(block):
    return [node["op"] for node in json.loads(block(sym.var("data")).tojson())["nodes"]]


def assert_near(found, expected):
    assert 0 < (found - expected).norm() < 0.04 * expected.norm()


@pytest.mark.parametrize("mode", ["naive", "entropy", "none"])
def test_a_network_keeps_its_values_and_survives_a_file(net, images, mode, tmp_path):
    loader = mx.gluon.data.DataLoader(mx.gluon.data.ArrayDataset(images, nd.arange(4)), batch_size=2)
    quantized = quantization.quantize_net(net, calib_data=loader, calib_mode=mode)
    assert (quantized(images) - net(images)).norm() < 0.04 * net(images).norm()
    quantized.export(tmp_path / "net")
    again = SymbolBlock.imports(tmp_path / "net-symbol.json", "data", tmp_path / "net-0000.params")
    np.testing.assert_array_equal(again(images).asnumpy(), quantized(images).asnumpy())


def test_readers_share_codes_and_excluded_layers_stay(net, images):
    found = operators(
        quantization.quantize_net(net, calib_data=[images], calib_mode="naive", exclude_layers_match=["head"])
    )
    counted = ["_quantize", "_int8_Convolution", "_dequantize", "FullyConnected"]
    assert [found.count(name) for name in counted] == [3, 3, 1, 1]


@pytest.mark.parametrize("excluded", [[], ["stem_fwd"]])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_sample_that_is_not_finite_gives_nan(net, images, value, excluded):
    quantized = quantization.quantize_net(net, calib_data=[images], calib_mode="naive", exclude_layers=excluded)
    expected = quantized(images).asnumpy()
    images[1, 0, 3, 3], expected[1] = value, np.nan
    np.testing.assert_array_equal(quantized(images).asnumpy(), expected)


def test_nan_from_a_float_layer_reaches_every_sample_that_it_is_mixed_into():
    x = sym.FullyConnected(sym.sqrt(sym.var("data")), num_hidden=2, no_bias=True, name="dense").transpose()
    model = quantization.quantize_model(x, {"dense_weight": nd.ones((2, 2))}, {}, calib_data=[nd.ones((2, 2))])
    assert model[0].list_outputs() == x.list_outputs()
    (found,) = model[0].eval(data=nd.array([[1, -1], [1, 1]]), **model[1])
    assert np.isnan(found.asnumpy()[:, 0]).all()


@pytest.mark.parametrize("mode", ["naive", "entropy"])
@pytest.mark.parametrize("scales", [[], [1, np.nan], [np.inf]])
def test_bad_calibration_data_names_the_layer(net, images, mode, scales):
    with pytest.raises(mx.errors.InvalidValueError, match=r"cannot calibrate.*'stem"):
        quantization.quantize_net(net, calib_data=[images * scale for scale in scales], calib_mode=mode)


def test_a_model_is_calibrated_by_an_iterator_or_a_monitor(net, images):
    expected, graph = net(images), sym.SoftmaxOutput(net(sym.var("data")), name="softmax")
    arrays = {name: param.data() for name, param in net.collect_params().items()}
    states = {name: arrays.pop(name) for name in graph.list_auxiliary_states()}
    inputs = {"data": images, "softmax_label": nd.zeros(4)}
    batches = mx.io.NDArrayIter(images, nd.zeros(4), batch_size=4)
    direct, *_ = quantization.quantize_model(graph, arrays, states, calib_data=batches)
    assert_near(direct.bind(mx.cpu(), arrays | inputs, aux_states=states).forward()[0], expected.softmax())

    *model, collector = quantization.quantize_graph(graph, arrays, states)
    with pytest.raises(mx.errors.InvalidValueError, match=r"'stem_fwd'.*no values"):
        quantization.calib_graph(*model, collector)
    executor = graph.bind(mx.cpu(), arrays | inputs, aux_states=states)
    executor.set_monitor_callback(collector.collect, monitor_all=True)
    executor.forward()
    assert_near(
        quantization.calib_graph(*model, collector)[0].bind(mx.cpu(), arrays | inputs, aux_states=states).forward()[0],
        expected.softmax(),
    )


def test_shapes_suffice_without_calibration_and_an_idle_call_warns(net, images):
    shapes = [mx.io.DataDesc("data", images.shape)]
    with pytest.warns(UserWarning, match="nothing was quantized"):
        same = quantization.quantize_net(net, data_shapes=shapes, exclude_operators=["Convolution", "FullyConnected"])
    np.testing.assert_allclose(same(images).asnumpy(), net(images).asnumpy(), atol=1e-5)


def test_entropy_gives_up_an_outlier_for_finer_steps():
    dense = nn.Dense(1, weight_initializer="ones")
    dense.initialize()
    usual = nd.array(np.random.default_rng(0).normal(size=(9000, 1)))
    batches = [usual, nd.array([[60]])]
    naive, entropy = (quantization.quantize_net(dense, calib_data=batches, calib_mode=m) for m in ("naive", "entropy"))
    assert (entropy(usual) - usual).norm() < 0.5 * (naive(usual) - usual).norm()
    first = quantization.quantize_net(dense, calib_data=batches, calib_mode="naive", num_calib_examples=9000)
    assert first(batches[1]).asscalar() == pytest.approx(usual.max().asscalar(), rel=0.01)


def test_an_empty_batch_gives_an_empty_result(net, images):
    quantized = quantization.quantize_net(net, calib_data=[images], calib_mode="naive")
    assert quantized(images[:0]).shape == net(images[:0]).shape


def test_excluding_a_layer_that_does_not_exist_warns(net, images):
    with pytest.warns(UserWarning, match="no layer named 'sg_mkldnn_conv_0'"):
        quantization.quantize_net(net, calib_data=[images], exclude_layers=["sg_mkldnn_conv_0"])
