"""Graphs that MXNet 1.9.1 quantized, and its operators. `samples` has checkpoints, each with an input and output."""

import json

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd, sym
from mxlite.gluon import SymbolBlock
from tests.symbol.test_optimized_graphs import SAMPLES, edited

KINDS = ["attention", "convolution", "embedding", "image", "normalized", "residual", "uncalibrated", "unfused"]
KINDS += ["recurrent"]  # Every second weight is zero, or MXNet's sums of pairs would saturate.


@pytest.mark.parametrize("kind", KINDS)
def test_it_gives_mxnets_output_before_and_after_saving(kind, tmp_path):
    prefix = SAMPLES / f"int8-{kind}"
    data, expected = nd.load(f"{prefix}.nd")
    module = mx.mod.Module.load(prefix, 0, label_names=None)
    module.bind([("data", data.shape)], for_training=False)
    module.forward(mx.io.DataBatch([data]))
    (found,) = module.get_outputs()
    # Where weights are stored as floats, each runtime rounds them in its own way.
    assert (found - expected).norm() < 0.025 * expected.norm()
    SymbolBlock.imports(f"{prefix}-symbol.json", "data", f"{prefix}-0000.params").export(tmp_path / "again")
    again = SymbolBlock.imports(tmp_path / "again-symbol.json", "data", tmp_path / "again-0000.params")
    np.testing.assert_array_equal(again(data).asnumpy(), found.asnumpy())


def imported(kind):
    prefix = SAMPLES / f"int8-{kind}"
    return SymbolBlock.imports(f"{prefix}-symbol.json", "data", f"{prefix}-0000.params"), nd.load(f"{prefix}.nd")[0]


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "embedding"])
def test_what_is_not_finite_reaches_the_output(kind, value):
    block, data = imported(kind)
    usual, spoiled = block(data).asnumpy(), data.copy()
    spoiled.reshape(-1)[0] = value
    assert np.isnan(block(spoiled).asnumpy()).all()
    np.testing.assert_array_equal(block(data).asnumpy(), usual)


def test_a_fused_layer_makes_its_own_codes():
    block, data = imported("image")
    data = nd.tile(data, (200, 1, 1, 1))
    block(data).wait_to_read()
    with mx.backend("loops"), mx.profile() as profile:
        block(data).wait_to_read()
    assert [event.fused[-1] for event in profile.events if event.op == "_int8_Convolution"] == ["_quantize"] * 4


def test_calibrated_convolutions_read_codes():
    nodes = json.loads(sym.load(SAMPLES / "int8-image-symbol.json").tojson())["nodes"]
    assert [node["op"] for node in nodes if "Convolution" in node["op"]] == ["_int8_Convolution"] * 4


def test_a_fused_node_without_its_ranges_is_named():
    with pytest.raises(mx.errors.FileError, match=r"conv_bn_act_0.*it has 7 inputs, expected 8"):
        sym.load_json(edited("int8-image", lambda node: node["inputs"].pop()))


def test_operators_give_mxnets_codes_and_ranges():
    def listed(arrays):
        return [array.asnumpy().tolist() for array in arrays]

    x, ends = nd.array([-1.5, -0.4, 0, 0.3, 1.2, 2.5]), (nd.array([-1]), nd.array([2]))
    assert listed(nd.contrib.quantize(x, *ends)) == [[0, 0, 0, 38, 153, 255], [-1], [2]]
    assert listed(nd.contrib.quantize(x, *ends, out_type="int8")) == [[-95, -25, 0, 19, 76, 127], [-2], [2]]
    sums = nd.array([-(2**30), -(2**27), 0, 2**26], dtype="int32")
    assert listed(nd.contrib.requantize(sums, *ends)) == [[-127, -16, 0, 8], [-1], [1]]
    assert nd.contrib.dequantize(nd.array([51], dtype="int8"), *ends).asscalar() == pytest.approx(0.8)


@pytest.mark.parametrize("value", [np.nan, np.inf, 0])
def test_a_range_that_is_found_hands_on_what_codes_cannot(value):
    found = nd.contrib.dequantize(*nd.contrib.quantize_v2(nd.array([value, 0])))
    np.testing.assert_array_equal(found.asnumpy(), value * 0)


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_range_that_is_given_hands_it_on_too(value):
    x, low, high = nd.array([value, 1]), nd.array([-2]), nd.array([2])
    fixed = {"min_calib_range": -2, "max_calib_range": 2}
    for codes, *ends in nd.contrib.quantize(x, low, high), nd.contrib.quantize_v2(x, **fixed):
        total = nd.contrib.quantized_elemwise_add(codes, codes, *ends, low, high, **fixed)
        assert np.isnan(nd.contrib.dequantize(*total).asnumpy()).all()


def test_shifted_codes_are_mxnets():
    found = nd.contrib.quantize_asym(nd.array([-1, -0.3, 0, 0.5, 2]), min_calib_range=0.25, max_calib_range=1)
    assert [array.asnumpy().tolist() for array in found] == [[0, 0, 0, 85, 255], [340], [-85]]


def test_a_recurrent_layer_reads_shifted_codes():
    stream = np.random.default_rng(0)
    x, weights, state = nd.array(stream.uniform(-1, 2, (3, 1, 2))), nd.array(stream.random(48)), nd.zeros((1, 1, 2))
    codes, scale, shift = nd.contrib.quantize_asym(x)
    options = {"mode": "lstm", "state_size": 2, "num_layers": 1}
    found = nd.contrib.quantized_rnn(codes, weights, state, state, scale, shift, **options)
    np.testing.assert_allclose(found.asnumpy(), nd.RNN(x, weights, state, state, **options).asnumpy(), atol=0.01)
    with pytest.raises(ValueError, match="data_scale is 0"):
        nd.contrib.quantized_rnn(codes, weights, state, state, scale * 0, shift, **options)
