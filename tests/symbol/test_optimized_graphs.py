"""Graphs that MXNet 1.9.1 saved after its oneDNN fusion or its `amp` conversion.

`samples` has a checkpoint of each, and an input with MXNet's output. The converted ones are the residual network.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd, sym
from mxlite.gluon import SymbolBlock, nn

SAMPLES = Path(__file__).parent / "samples"
KINDS = ["residual", "attention", "bfloat16", "float16"]


def sample(kind):
    symbol, arguments, states = mx.model.load_checkpoint(SAMPLES / kind, 0)
    data, expected = nd.load(SAMPLES / f"{kind}.nd")
    return symbol, arguments | {"data": data}, states, expected


def assert_agrees(found, expected, kind):
    assert found.dtype == np.float32
    share = 0.01 if kind == "bfloat16" else 1e-5
    np.testing.assert_allclose(found.asnumpy(), expected.asnumpy(), 0, share * expected.abs().max().asscalar())


def edited(kind, change):
    document = json.loads((SAMPLES / f"{kind}-symbol.json").read_text())
    change(next(node for node in document["nodes"] if "subgraphs" in node))
    return json.dumps(document)


@pytest.mark.parametrize("kind", KINDS)
def test_it_gives_mxnets_output_before_and_after_saving(kind):
    symbol, arguments, states, expected = sample(kind)
    again = sym.load_json(symbol.tojson())
    assert again.tojson() == symbol.tojson()
    assert "subgraphs" not in again.tojson()
    executor = again.bind(mx.cpu(), arguments, aux_states=states)
    assert_agrees(executor.forward()[0], expected, kind)
    assert_agrees(pickle.loads(pickle.dumps(executor)).forward()[0], expected, kind)


@pytest.mark.parametrize("kind", KINDS)
def test_blocks_and_modules_hold_its_parameters_in_float32(kind):
    data, expected = nd.load(SAMPLES / f"{kind}.nd")
    block = SymbolBlock.imports(SAMPLES / f"{kind}-symbol.json", "data", SAMPLES / f"{kind}-0000.params")
    assert_agrees(block(data), expected, kind)
    assert {np.dtype(param.dtype).name for param in block.params.values()} == {"float32"}
    module = mx.mod.Module.load(SAMPLES / kind, 0, label_names=None)
    module.bind([("data", data.shape)], for_training=False)
    assert_agrees(module.predict(data), expected, kind)
    assert {array.dtype for array in module._executor.arg_arrays} == {np.float32}


def test_stored_float16_can_be_bound_as_it_is():
    symbol, arguments, states, expected = sample("float16")
    arguments |= mx.model.load_params(SAMPLES / "float16", 0)[0]
    assert arguments["conv_weight"].dtype == np.float16
    assert_agrees(symbol.bind(mx.cpu(), arguments, aux_states=states).forward()[0], expected, "float16")


def test_a_fused_graph_keeps_its_names():
    symbol, *_ = sample("residual")
    layers = ["conv_weight", "conv_bias", "norm_gamma", "norm_beta", "dense_weight", "dense_bias"]
    assert symbol.list_arguments() == ["data", *layers]
    assert symbol.list_auxiliary_states() == ["norm_moving_mean", "norm_moving_var"]
    assert symbol.list_outputs() == ["sg_mkldnn_fully_connected_eltwise_0_output"]
    assert "sg_mkldnn_conv_bn_add_act_0_output" in symbol.get_internals().list_outputs()


def test_a_fused_batch_norm_uses_its_stored_statistics_in_training():
    symbol, arguments, states, expected = sample("residual")
    executor = symbol.bind(mx.cpu(), arguments, aux_states=states)
    for _ in range(2):
        assert_agrees(executor.forward(is_train=True)[0], expected, "residual")


@pytest.mark.parametrize(("kind", "precision"), [("bfloat16", "bfloat16"), ("float16", None), ("residual", None)])
def test_layers_get_the_precision_of_the_conversion(kind, precision):
    attrs = sample(kind)[0].attr_dict()
    assert [attrs[name].get("__precision__") for name in ("conv", "dense")] == [precision] * 2


def test_float16_that_the_user_chose_stays():
    product = sym.FullyConnected(sym.amp_cast(sym.var("x"), "float16"), sym.var("w", dtype="float16"), None, 1, True)
    assert sym.load_json(product.tojson()).infer_type(x="float32")[:2] == ([np.float32, np.float16], [np.float16])


@pytest.mark.parametrize(("dtype", "calls"), [("float32", 0), ("float16", 1)])
def test_a_cast_runs_only_if_it_changes_something(dtype, calls):
    x, y = sym.var("x"), sym.var("y")
    for inputs in (sym.amp_cast(x, "float32"), y), sym.amp_multicast(x, y, num_outputs=2):
        executor = (inputs[0] + inputs[1]).bind(mx.cpu(), {"x": nd.ones(2, dtype=dtype), "y": nd.ones(2)})
        with mx.profile() as profile:
            assert executor.forward()[0].asnumpy().tolist() == [2, 2]
        assert sum(event.op.startswith("amp_") for event in profile.events) == calls


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda node: node.pop("subgraphs"), "it has 0 subgraphs"),
        (lambda node: node["inputs"].pop(), "it has 7 inputs, but its subgraph has 8"),
        (lambda node: node["subgraphs"][0].update(heads=[[0, 0, 0]]), "must end in one call"),
        (lambda node: node["attrs"].update(quantized="perhaps"), "quantized is 'perhaps'"),
    ],
)
def test_a_damaged_fused_node_is_named(change, message):
    with pytest.raises(mx.errors.FileError, match=f"sg_mkldnn_conv_bn_add_act_0.*{message}"):
        sym.load_json(edited("residual", change))


@pytest.mark.parametrize("array", [nd.array, mx.np.array])
def test_optimize_for_readies_a_block_for_export(array, tmp_path):
    block, x = nn.Dense(2), array(np.ones((1, 3), "float32"))
    block.initialize()
    block.optimize_for(x, backend="MKLDNN", static_alloc=True)
    block.export(tmp_path / "net")
    symbol, arguments, states = mx.model.load_checkpoint(tmp_path / "net", 0)
    (found,) = symbol.optimize_for("MKLDNN", arguments, states, mx.cpu()).eval(data=nd.ones((1, 3)), **arguments)
    np.testing.assert_allclose(found.asnumpy(), block(x).asnumpy())
