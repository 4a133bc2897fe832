"""Graphs of np nodes: reading those that MXNet saved, and exporting blocks that compute with `F.np`."""

import json
from pathlib import Path

import numpy
import pytest

import mxlite as mx
from mxlite import gluon, np
from mxlite.gluon import nn

# Each line has a call of MXNet 1.9.1's `sym.np`, the nodes and heads that it saved, and the shape, dtype and digest of
# its outputs. Last come the digests of the inputs' gradients, unless either side has none or MXNet's are wrong.
RECORDED = [json.loads(line) for line in Path(__file__).with_name("np_graphs.jsonl").read_text().splitlines()]


def inputs(batch=2):
    stream = numpy.random.RandomState(0)
    shapes = {"m": (3, 3), "v": 4, "s": (), "a": (batch, 3, 4), "b": (batch, 3, 4), "z": (0, 4)}
    values = {name: stream.uniform(0.1, 0.9, shape).astype("f4") for name, shape in shapes.items()}
    return values | {"m": values["m"] @ values["m"].T + numpy.eye(3, dtype="f4"), "i": numpy.array([2, 0, 2], "i4")}


def as_nd(values):
    return np.array(values)._as(mx.nd.NDArray)


def weights(array):
    return numpy.cos(numpy.arange(array.size)).reshape(array.shape)


def digest(array):
    return (weights(array) * array.asnumpy()).sum()


def text_of(nodes, heads):
    records = [
        {"op": "null", "name": node, "inputs": []}
        if isinstance(node, str)
        else {"op": node[0], "name": f"node{number}", "attrs": node[1], "inputs": node[2]}
        for number, node in enumerate(nodes)
    ]
    attrs = {"is_np_shape": ["int", 1], "mxnet_version": ["int", 10901]}
    return json.dumps({"nodes": records, "heads": heads, "attrs": attrs})


def loaded(nodes, heads):
    return mx.sym.load_json(text_of(nodes, heads))


@pytest.mark.parametrize("case", RECORDED, ids=lambda case: case[0])
def test_a_saved_graph_gives_mxnets_results(case):
    _, nodes, heads, outputs, gradients = case
    graph = mx.sym.load_json(loaded(nodes, heads).tojson())
    values = [inputs()[name] for name in graph.list_inputs()]
    executor = graph.bind(mx.cpu(), [*map(as_nd, values)], gradients and [as_nd(each * 0) for each in values])
    inferred = [output.shape for output in executor.outputs]
    results = executor.forward(is_train=bool(gradients))
    for result, before, (shape, dtype, expected) in zip(results, inferred, outputs, strict=True):
        assert (list(result.shape), numpy.dtype(result.dtype)) == (shape, dtype)
        assert before in (result.shape, (0,))
        assert expected is None or digest(result) == pytest.approx(expected, 1e-4, 1e-4)
    if gradients:
        executor.backward([as_nd(weights(each).astype(each.dtype) * (each is results[0])) for each in results])
        assert [*map(digest, executor.grad_arrays)] == pytest.approx(gradients, 1e-3, 1e-4)


@pytest.mark.parametrize(
    ("op", "attrs"),
    [("_np_reshape", {}), ("_np_sum", {"axis": "(1,"}), ("_npi_split", {"sections": "1e9"}), ("_np_sum", {"x": "1"})],
)
def test_damaged_attributes_are_refused(op, attrs):
    with pytest.raises(mx.MXNetError, match=op):
        loaded(["a", [op, attrs, [[0, 0]]]], [[1, 0]])


def test_a_wrong_number_of_outputs_is_refused():
    graph = loaded(["a", ["_np_atleast_2d", {"num_args": "3"}, [[0, 0]]]], [[1, 0]])
    with pytest.raises(mx.MXNetError, match="1 outputs, but its attributes say 3"):
        graph.eval(a=mx.nd.ones(2))


@pytest.mark.parametrize(
    ("op", "attrs", "expected"),
    [
        ("_npi_sort", {"is_ascend": "False"}, [200, 3, 0]),
        ("_npi_argsort", {"is_ascend": "False"}, [2, 0, 1]),
        ("_npi_pad", {"pad_width": "((1, 0),)", "mode": "reflect", "reflect_type": "odd"}, [6, 3, 0, 200]),
    ],
)
def test_attributes_that_mxnets_functions_do_not_set(op, attrs, expected):
    (result,) = loaded(["a", [op, attrs, [[0, 0]]]], [[1, 0]]).eval(a=mx.nd.array([3, 0, 200], dtype="uint8"))
    assert result.asnumpy().tolist() == expected


@pytest.mark.parametrize("backend", mx.available_backends())
def test_pick_takes_a_0d_index(backend):
    graph = loaded(["x", "i", ["pick", {}, [[0, 0], [1, 0]]]], [[2, 0]])
    with mx.backend(backend):
        executor = graph.bind(mx.cpu(), [mx.nd.array([0, 5, 7]), as_nd(numpy.float32(1))], {"x": mx.nd.zeros(3)})
        assert executor.forward(is_train=True)[0].asnumpy().tolist() == [5]
        executor.backward(mx.nd.array([2]))
    assert executor.grad_dict["x"].asnumpy().tolist() == [0, 2, 0]


def test_a_mask_is_not_taken_for_indices():
    x = mx.sym.var("x").as_np_ndarray()
    with pytest.raises(mx.MXNetError, match="is a mask"):
        x[x > 1].eval(x=mx.nd.array([0, 5, 7]))


def test_each_average_has_its_sum_of_weights():
    x, w = (mx.sym.var(name).as_np_ndarray() for name in "xw")
    _, totals = mx.sym.np.average(x, 1, w, returned=True).eval(x=mx.nd.ones((2, 3)), w=mx.nd.ones(3))
    assert totals.asnumpy().tolist() == [3, 3]


def test_options_follow_out_by_position():
    x, values = mx.sym.var("x").as_np_ndarray(), mx.nd.array([[1, 3]])
    assert x.var(1, None, None, 1, True).eval(x=values)[0].asnumpy().tolist() == [[2]]
    assert mx.sym.np.max(x, 1, None, True).eval(x=values)[0].asnumpy().tolist() == [[3]]
    with pytest.raises(TypeError, match="takes no out"):
        x.sum(1, None, x)


def test_numpys_integers_count_sections():
    assert len(mx.sym.np.split(mx.sym.var("x").as_np_ndarray(), numpy.int64(2))) == 2


def test_a_bad_shape_names_its_node():
    with pytest.raises(mx.MXNetError, match=r"_np_reshape 'node1'.*reshape"):
        loaded(["a", ["_np_reshape", {"newshape": "5"}, [[0, 0]]]], [[1, 0]]).eval(a=mx.nd.ones(4))


def test_shapes_flow_through_0d_results_and_unknown_extents():
    x = mx.sym.var("x", shape=(-1, 4)).as_np_ndarray()
    assert mx.sym.np.tanh(x * 2).infer_shape_partial()[1] == [(0, 4)]
    layer = mx.sym.npx.fully_connected(x - mx.sym.npx.erf(x.mean()), num_hidden=3, no_bias=True)
    assert layer.sum().infer_shape(x=(2, 4)) == ([(2, 4), (3, 4)], [()], [])


def test_a_result_shares_no_memory_with_an_input():
    data = mx.sym.var("data")
    x = np.ones((2, 3), "f4")
    gluon.SymbolBlock(mx.sym.np.reshape(data, -1), data)(x)[:] = 5
    assert x.sum() == 6


def test_a_0d_parameter_loads_and_trains(tmp_path):
    data, scale = mx.sym.var("data"), mx.sym.var("scale", shape=())
    graph = mx.sym.np.multiply(data, scale)
    assert graph.infer_shape(data=(2,)) == ([(2,), ()], [(2,)], [])
    graph.save(tmp_path / "graph")
    mx.npx.save(tmp_path / "params", {"arg:scale": np.array(3, "f4")})
    net = gluon.SymbolBlock.imports(tmp_path / "graph", "data", tmp_path / "params")
    with mx.autograd.record():
        total = net(np.ones(2, "f4")).sum()
    total.backward()
    gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1}).step(1)
    assert net(np.ones(2, "f4")).tolist() == [1, 1]


def exported(net, folder, *args):
    net.hybridize()
    net(*args)
    net.export(folder / "net")
    names = [f"data{place}" for place in range(len(args))] if len(args) > 1 else "data"
    return gluon.SymbolBlock.imports(folder / "net-symbol.json", names, folder / "net-0000.params")


@pytest.mark.parametrize(
    "code",
    [
        lambda F, a, v: a[-1] + a[:, 1:, ::-2].sum() + a[0, 1, 2],
        lambda F, a, v: a[None, :, None, 0] * a[..., 1:2, None].mean(),
        lambda F, a, v: v[(a * 4).astype("int32") - 4],
        lambda F, a, v: (2 - a) / v**2 % 0.7 * ((a > 0.3) & ~(a >= 0.7)),
        lambda F, a, v: F.np.concatenate(F.np.split(a, [1], axis=1)[::-1], 1) @ v,
        lambda F, a, v: F.np.where(a > v, 1, a.clip(v, 0.8)).std((1, 2), keepdims=True),
        lambda F, a, v: F.np.einsum("bij,bkj->bik", a, F.npx.softmax(a)).reshape(-1, 9).T,
        lambda F, a, v: F.npx.reshape(a, (-5, -2)) / F.np.linalg.norm(v) + F.np.arange(4),
        lambda F, a, v: F.np.pad(F.np.flip(F.np.sort(a)), ((0, 0), (1, 0), (0, 2)), "edge"),
    ],
)
def test_an_exported_block_serves_another_batch_size(code, tmp_path):
    net = nn.HybridLambda(code)
    first, other = ([np.array(inputs(batch)[name]) for name in "av"] for batch in (1, 5))
    numpy.testing.assert_allclose(exported(net, tmp_path, *first)(*other).asnumpy(), net(*other).asnumpy(), 1e-5)


def test_a_block_that_draws_samples_is_exported(tmp_path):
    net = exported(nn.HybridLambda(lambda F, x: F.np.random.normal(x, 0.01)), tmp_path, np.zeros(2, "f4"))
    assert 0.005 < (net(np.ones(500, "f4")) - 1).std() < 0.02


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (lambda F, x: x / len(x), "no length"),
        (lambda F, x: x / x.shape[0], "shape"),
        (lambda F, x: sum(row for row in x), "no length"),
        (lambda F, x: x + np.ones(3), "expected a Symbol"),
        (lambda F, x: x[x > 0.5], "is a mask"),
        (lambda F, x: x + isinstance(x, np.ndarray), "other results"),
        (lambda F, x: x[:, [0, 1]], "an index holds"),
        (lambda F, x: F.np.median(x), "median"),
    ],
)
def test_what_no_graph_can_hold_is_refused(code, cause, tmp_path):
    with pytest.raises(mx.MXNetError, match=f"cannot export.*{cause}"):
        exported(nn.HybridLambda(code), tmp_path, np.ones((1, 3), "f4"))
    assert not list(tmp_path.iterdir())


class Recurrent(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        self.layer = gluon.rnn.GRU(3, layout="NTC")
        self.weight = self.params.get("weight", shape=(2, -1), allow_deferred_init=True)

    def hybrid_forward(self, F, x, weight):
        return F.npx.fully_connected(self.layer(x - x.mean())[:, -1], weight, num_hidden=2, no_bias=True)


def test_the_files_have_the_forms_that_mxnet_needs_under_set_np(tmp_path):
    net, x = Recurrent(), np.array(inputs(3)["a"])
    net.initialize()
    numpy.testing.assert_allclose(exported(net, tmp_path, x[:2])(x).asnumpy(), net(x).asnumpy(), 1e-5, 1e-8)
    nodes = json.loads((tmp_path / "net-symbol.json").read_text())["nodes"]
    assert [node["attrs"]["shape"] for node in nodes if node["op"] == "_zeros"] == ["(1, -1, 3)"]
    assert (tmp_path / "net-0000.params").read_bytes()[24:28] == (0xF993FACA).to_bytes(4, "little")


def test_a_samplers_shape_must_be_integers():
    net = loaded([["_random_randint", {"low": "0", "high": "5", "shape": "int"}, []]], [[0, 0]])
    with pytest.raises(mx.MXNetError, match="expected integers"):
        net.infer_shape_partial()


def test_inference_does_not_warn_of_its_own_samples():
    net, values = loaded(["a", ["_npi_var", {"axis": "None", "ddof": "6"}, [[0, 0]]]], [[1, 0]]), inputs()["a"]
    (result,) = net.bind(mx.cpu(), {"a": as_nd(values)}).forward()
    numpy.testing.assert_allclose(result.asnumpy(), values.var(ddof=6), rtol=1e-5)
