"""Writing ONNX files, and reading them with `contrib.onnx` and the command line."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import autograd, gluon, nd, sym
from mxlite.cli import main
from tests.onnx.export_cases import CASES, case, predict
from tests.processes import output_of

onnx = pytest.importorskip("onnx")


def sample(*shape):
    return np.random.default_rng(1).uniform(0, 2, shape).astype(np.float32)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture
def block(path):
    """A network that has been exported to `path`, with all that can be dynamic."""
    mx.random.seed(0)
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Conv2D(4, 3), gluon.nn.BatchNorm(), gluon.nn.GlobalAvgPool2D(), gluon.nn.Dense(2))
    net.initialize(mx.init.Xavier())
    net.hybridize()
    net(nd.ones((1, 3, 8, 8)))
    assert mx.onnx.export_model(net, None, [(1, 3, 8, 8)], onnx_file_path=path, dynamic=True) == path
    return net


@pytest.mark.parametrize("name", CASES)
def test_a_graph_gives_the_same_outputs_at_another_batch_size(name, path):
    symbol, params, shape = case(name)
    mx.onnx.export_model(symbol, params, [shape], np.float32, path, False, True, [(None, *shape[1:])])
    onnx.checker.check_model(path, full_check=True)
    feeds = {"data": sample(5, *shape[1:])}
    outputs = zip(mx.onnx.InferenceSession(path).run(None, feeds), predict(symbol, params, feeds), strict=True)
    for found, expected in outputs:
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    "build",
    [
        lambda x: x.slice((-4,), (None,), (-1,)),
        lambda x: x.slice((-2,), (0,), (-2,)),
        lambda x: x.as_np_ndarray().astype("uint8") < 300,
        lambda x: x.as_np_ndarray().sum().transpose(),
    ],
)
def test_values_and_sizes_unlike_the_sample_give_the_same_outputs(build, path):
    symbol = build(sym.var("data"))
    mx.onnx.export_model(symbol, {}, [(6,)], onnx_file_path=path, dynamic=True)
    for feeds in ({"data": np.arange(size, dtype=np.float32) * 40} for size in (2, 7)):
        found, expected = mx.onnx.InferenceSession(path).run(None, feeds), predict(symbol, {}, feeds)
        np.testing.assert_array_equal(found, expected)


def test_open_states_get_a_fixed_batch(path):
    symbol, params, shape = case("gru")
    mx.onnx.export_model(symbol, params, [shape], onnx_file_path=path)
    assert mx.onnx.InferenceSession(path).get_outputs()[0].shape == [3, 2, 5]


def test_a_block_takes_any_batch_and_image(block, path):
    session, images = mx.onnx.InferenceSession(path), sample(3, 3, 11, 5)
    assert session.get_inputs()[0].shape == ["data_0", 3, "data_2", "data_3"]
    np.testing.assert_allclose(session.run(None, {"data": images})[0], block(nd.array(images)).asnumpy(), atol=1e-5)


def test_a_checkpoint_is_read_from_its_files(block, path, tmp_path):
    block.export(tmp_path / "net")
    files = str(tmp_path / "net-symbol.json"), str(tmp_path / "net-0000.params")
    mx.contrib.onnx.export_model(*files, input_shape=[(2, 3, 8, 8)], onnx_file_path=path, run_shape_inference=True)
    metadata = mx.contrib.onnx.get_model_metadata(path)
    assert metadata["input_tensor_data"] == [("data", (2, 3, 8, 8))]
    assert [shape for _, shape in metadata["output_tensor_data"]] == [(2, 2)]


def test_inputs_share_a_dynamic_batch(path):
    joined = sym.concat(sym.var("a"), sym.var("b").astype("float32"))
    mx.onnx.export_model(joined, {}, [(1, 2), (1, 3)], ["float32", "int32"], path, False, True, [(None, 2), (None, 3)])
    assert [each.shape for each in mx.onnx.InferenceSession(path).get_inputs()] == [["a_0", 2], ["a_0", 3]]


def test_all_that_cannot_be_exported_is_listed(path):
    graph = sym.Dropout(sym.gammaln(sym.var("data"), name="first"), mode="always", name="second")
    with pytest.raises(mx.errors.UnsupportedError, match=r"gammaln 'first'.*\n.*Dropout 'second': mode is 'always'"):
        mx.onnx.export_model(graph, {}, [(2, 3)], onnx_file_path=path)
    assert not path.exists()


def test_a_wrong_result_leaves_the_old_file(path, monkeypatch):
    from mxlite.onnx._export.layers import RULES

    monkeypatch.setitem(RULES, "exp", RULES["sin"])
    path.write_bytes(b"old")
    with pytest.raises(mx.errors.UnsupportedError, match="gives another 'e_output'"):
        mx.onnx.export_model(sym.exp(sym.var("data"), name="e"), {}, [(2, 3)], onnx_file_path=path)
    assert path.read_bytes() == b"old"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"in_shapes": None}, "an item for each variable without a value: .?data"),
        ({"in_shapes": [(0, 3)]}, "positive extents"),
        ({"dynamic": True, "dynamic_input_shapes": [(None, 4)]}, "does not fit"),
        ({"dynamic": True, "dynamic_input_shapes": [(None, 3)]}, "axis 0 of 'data' cannot be dynamic"),
    ],
)
def test_bad_shapes_are_explained(options, message, path):
    with pytest.raises(mx.errors.InvalidValueError, match=message):
        mx.onnx.export_model(sym.var("data").reshape(6), {}, onnx_file_path=path, **{"in_shapes": [(2, 3)]} | options)


def test_an_imported_symbol_is_saved_and_run(block, path, tmp_path):
    mx.model.save_checkpoint(str(tmp_path / "again"), 0, *mx.contrib.onnx.import_model(path))
    symbol, arguments, states = mx.model.load_checkpoint(str(tmp_path / "again"), 0)
    assert len(states) == 2
    module, images = mx.mod.Module(symbol, label_names=None), nd.array(sample(2, 3, 6, 6))
    module.bind([("data", images.shape)], for_training=False)
    module.set_params(arguments, states)
    module.forward(mx.io.DataBatch([images]))
    np.testing.assert_allclose(module.get_outputs()[0].asnumpy(), block(images).asnumpy(), atol=1e-5)


def test_a_saved_import_loads_in_a_process_that_has_not_used_onnx(block, path, tmp_path):
    mx.contrib.onnx.import_model(path)[0].save(saved := str(tmp_path / "again.json"))
    code = f"""
        import mxlite as mx
        from mxlite._runtime import operators
        print(mx.sym.load({saved!r}).list_outputs(), [each for each in operators() if "onnx" in each.name])
    """
    assert output_of(code) == "['onnx_output'] []"


def test_an_imported_block_has_gradients(block, path):
    imported, images = mx.contrib.onnx.import_to_gluon(path, mx.cpu()), nd.array(sample(2, 3, 6, 6))
    for net in (block, imported):
        with autograd.record(train_mode=False):
            loss = net(images).square().sum()
        loss.backward(train_mode=False)
    weight = block[0].weight
    np.testing.assert_allclose(imported.params[weight.name].grad().asnumpy(), weight.grad().asnumpy(), atol=1e-4)


def test_the_commands_take_onnx_files(block, path, tmp_path, capsys):
    np.save(tmp_path / "in.npy", images := sample(2, 3, 6, 6))
    assert main(["run", str(path), str(tmp_path / "in.npy"), "--verify", "--output", str(tmp_path / "out.npy")]) == 0
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), block(nd.array(images)).asnumpy(), atol=1e-5)
    assert main(["inspect", str(path), "7x3x6x6"]) == 0
    assert "7x2" in capsys.readouterr().out
    assert main(["inspect", str(path), "7x4x6x6"]) == 1
    assert "has shape (7, 4, 6, 6)" in capsys.readouterr().out
