"""Sparse variables in symbols, modules, Gluon, stores and custom operators. A dense fallback here is an error."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import autograd, gluon, nd, sym
from mxlite._runtime import guards

FEATURES = np.float32(
    [[1, 0, 0, 0, 0], [0, 2, 0, 0, 0], [0, 0, 0, 3, 0], [1, 0, 0, 1, 0]]
)  # Columns 2 and 4 are empty.
DATA, TABLE = sym.var("data", stype="csr"), sym.var("weight", shape=(5, 2), stype="row_sparse")
LAZY = [("sgd", {}), ("sgd", {"momentum": 0.9}), ("adam", {}), ("adagrad", {}), ("ftrl", {})]


@pytest.fixture(autouse=True)
def no_earlier_warnings(monkeypatch):
    monkeypatch.setattr(guards, "_warned", set())


def csr(values=FEATURES):
    return nd.array(values).tostype("csr")


def stored_rows(array):
    assert array.stype == "row_sparse"
    return array.indices.asnumpy().tolist()


def test_an_executor_binds_what_a_saved_graph_declares():
    net = sym.load_json(sym.sparse.dot(DATA, TABLE).tojson())
    executor = net.simple_bind(mx.cpu(), {"weight": "write"}, data=(4, 5))
    assert [array.stype for array in executor.arg_arrays + executor.outputs] == ["csr", "row_sparse", "default"]
    executor.forward(True, data=csr(), weight=nd.ones((5, 2)))
    executor.backward(nd.ones((4, 2)))
    assert executor.outputs[0].asnumpy()[:, 0].tolist() == [1, 2, 3, 2]
    assert stored_rows(executor.grad_dict["weight"]) == [0, 1, 3]
    assert executor.grad_dict["weight"].asnumpy()[:, 0].tolist() == [2, 2, 0, 4, 0]


@pytest.mark.parametrize(
    ("net", "output", "gradient"),
    [
        (sym.dot(DATA, TABLE, transpose_a=True), "row_sparse", "default"),
        (sym.Embedding(sym.var("data"), TABLE, 5, 2, sparse_grad=True), "default", "row_sparse"),
        (sym.Embedding(sym.var("data"), TABLE, 5, 2), "default", "default"),
        (sym.dot(DATA, TABLE * 2), "default", "row_sparse"),
        (sym.dot(DATA, TABLE) + sym.exp(TABLE), "default", "default"),
    ],
)
def test_storage_types_are_inferred(net, output, gradient):
    executor = net.simple_bind(mx.cpu(), data=(5, 5))
    assert (executor.outputs[0].stype, executor.grad_dict["weight"].stype) == (output, gradient)


def test_stype_dict_overrides_a_variable():
    executor = sym.abs(sym.var("x")).simple_bind(mx.cpu(), "null", stype_dict={"x": "csr"}, x=(2, 2))
    assert executor.outputs[0].stype == "csr"


def test_a_module_trains_on_csr_batches_and_saves_its_table_sparse(tmp_path):
    def fit(data, table, features):
        module = mx.mod.Module(sym.SoftmaxOutput(sym.dot(data, table), name="softmax"))
        batches = mx.io.NDArrayIter(features, nd.array([0, 1, 1, 0]), batch_size=2)
        module.fit(batches, initializer=mx.init.One(), optimizer_params={"learning_rate": 1}, num_epoch=3)
        return module, batches

    module, batches = fit(DATA, TABLE, csr())
    dense, dense_batches = fit(sym.var("data"), sym.var("weight", shape=(5, 2)), FEATURES)
    module.save_checkpoint(prefix := str(tmp_path / "linear"), 1)
    assert stored_rows(nd.load(f"{prefix}-0001.params")["arg:weight"]) == [0, 1, 2, 3, 4]
    loaded = mx.mod.Module.load(prefix, 1)
    loaded.bind([("data", (1, 5))], [("softmax_label", (1,))], for_training=False)
    np.testing.assert_allclose(loaded.predict(batches).asnumpy(), dense.predict(dense_batches).asnumpy(), rtol=1e-5)


def embedding_after(tokens, optimizer, options, make=lambda: gluon.nn.Embedding(5, 2, sparse_grad=True), hybrid=False):
    layer = make()
    layer.initialize(mx.init.One())
    layer.hybridize(hybrid)
    trainer = gluon.Trainer(layer.collect_params(), optimizer, {"learning_rate": 0.1, "wd": 0.1, **options})
    for batch in tokens:
        with autograd.record():
            loss = layer(nd.array(batch)) ** 2
        loss.backward()
        trainer.step(1)
    return layer.weight


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize(("optimizer", "options"), LAZY)
def test_a_lazy_update_touches_only_the_rows_looked_up(optimizer, options, hybrid):
    weight = embedding_after([[1, 3], [3, 3]], optimizer, options, hybrid=hybrid)
    once, twice = (
        embedding_after(tokens, optimizer, options, lambda: gluon.nn.Embedding(5, 2)).data().asnumpy()
        for tokens in ([[1, 3]], [[1, 3], [3, 3]])
    )
    assert stored_rows(weight.grad()) == [3]
    np.testing.assert_allclose(weight.data().asnumpy(), [[1, 1], once[1], [1, 1], twice[3], [1, 1]], rtol=1e-5)


@pytest.mark.filterwarnings("ignore::mxlite.StorageFallbackWarning")
@pytest.mark.parametrize(
    ("optimizer", "options"),
    [
        ("sgd", {"lazy_update": False}),
        ("sgd", {"lazy_update": False, "momentum": 0.9}),
        ("adam", {"lazy_update": False}),
        ("rmsprop", {}),
        ("adadelta", {}),
    ],
)
def test_other_updates_are_those_of_a_dense_gradient(optimizer, options):
    found = embedding_after([[1, 3], [3]], optimizer, options)
    expected = embedding_after([[1, 3], [3]], optimizer, options, lambda: gluon.nn.Embedding(5, 2))
    np.testing.assert_allclose(found.data().asnumpy(), expected.data().asnumpy(), rtol=1e-5)


def test_a_sparse_embedding_saves_and_loads_row_sparse(tmp_path):
    layer = gluon.contrib.nn.SparseEmbedding(5, 2)
    weight = embedding_after([[3]], "sgd", {}, lambda: layer)
    layer.save_parameters(path := tmp_path / "embedding.params")
    assert nd.load(path)["weight"].stype == "row_sparse"
    weight.set_data(nd.sparse.zeros("row_sparse", (5, 2)))
    layer.load_parameters(path)
    np.testing.assert_allclose(weight.row_sparse_data(nd.array([3, 0])).asnumpy()[:, 0], [1, 0, 0, 0.79, 0], rtol=1e-6)


def test_the_rows_of_a_parameter_carry_its_gradient():
    weight = gluon.Parameter("weight", "add", (5, 2), stype="row_sparse", grad_stype="row_sparse")
    weight.initialize(mx.init.One())
    for batch in gluon.utils.split_data(csr(), 2):
        rows = weight.row_sparse_data(batch.indices)
        with autograd.record():
            scores = nd.dot(batch, rows)
        scores.backward()
    assert weight.grad().asnumpy()[:, 0].tolist() == [2, 2, 0, 4, 0]
    weight.zero_grad()
    assert stored_rows(weight.grad()) == []


def test_a_dense_parameter_has_no_row_sparse_data():
    with pytest.raises(mx.MXNetError, match="call data"):
        gluon.Parameter("weight", shape=(5, 2)).row_sparse_data(nd.array([0]))


def test_row_sparse_states_are_restored_so():
    def updater():
        return mx.optimizer.get_updater(mx.optimizer.SGD(momentum=0.9, learning_rate=1))

    first, second, weight = updater(), updater(), nd.zeros((2, 1), stype="row_sparse")
    first(0, nd.sparse.row_sparse_array(([[1]], [0]), (2, 1)), weight)
    second.set_states(first.get_states())
    second(0, nd.sparse.row_sparse_array(([[2]], [1]), (2, 1)), weight)
    assert weight.asnumpy().tolist() == [[-1], [-2]]


@pytest.mark.parametrize("stype", ["row_sparse", "default"])
def test_a_store_updates_and_pulls_rows(stype):
    store, out = mx.kv.create("local"), [nd.zeros((4, 1), stype="row_sparse") for _ in range(2)]
    store.init("table", nd.ones((4, 1)).tostype(stype))
    store.set_optimizer(mx.optimizer.SGD(learning_rate=1, wd=0.5))
    store.push("table", [nd.sparse.row_sparse_array(([[2]], [row]), (4, 1)) for row in (3, 1, 3)])
    store.row_sparse_pull("table", out, row_ids=[nd.array([3, 0, 3]), nd.array([1])])
    assert [array.asnumpy().ravel().tolist() for array in out] == [[1, 0, 0, -3.5], [0, -1.5, 0, 0]]


def test_a_store_refuses_wrong_pulls():
    store, out = mx.kv.create("local"), nd.zeros((4, 1), stype="row_sparse")
    store.init(0, nd.ones((4, 1)).tostype("row_sparse"))
    with pytest.raises(IndexError, match="index 4"):
        store.row_sparse_pull(0, out, row_ids=nd.array([4]))
    with pytest.raises(mx.MXNetError, match="expected row_sparse"):
        store.row_sparse_pull(0, nd.zeros((4, 1)), row_ids=nd.array([0]))
    with pytest.raises(mx.MXNetError, match="row_ids"):
        store.row_sparse_pull(0, out)
    with pytest.warns(UserWarning, match="row_sparse_pull"):
        store.pull(0, out)
    assert stored_rows(out) == []


def test_an_iterator_shuffles_and_pads_csr_rows():
    batches = list(mx.io.NDArrayIter(csr(), np.arange(4), batch_size=3, shuffle=True))
    assert [(batch.data[0].stype, batch.pad) for batch in batches] == [("csr", 0), ("csr", 2)]
    for batch in batches:
        assert batch.data[0].asnumpy().tolist() == FEATURES[batch.label[0].asnumpy().astype(int)].tolist()


def test_a_custom_operator_chooses_its_storage_types():
    class Double(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            self.assign(out_data[0], req[0], in_data[0] * 2)

        def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
            self.assign(in_grad[0], req[0], out_grad[0] * 2)

    @mx.operator.register("sparse_double")
    class DoubleProp(mx.operator.CustomOpProp):
        def infer_storage_type(self, in_stype):
            return in_stype, in_stype, []

        def infer_storage_type_backward(self, ograd_stype, in_stype, out_stype, igrad_stype, aux_stype):
            return ograd_stype, in_stype, out_stype, in_stype, aux_stype

        def create_operator(self, ctx, shapes, dtypes):
            return Double()

    data = csr()
    data.attach_grad()
    with autograd.record():
        result = nd.Custom(data, op_type="sparse_double")
    (grad,) = autograd.grad(result, data, nd.array(FEATURES))
    for array in result, grad:
        assert (array.stype, array.asnumpy().tolist()) == ("csr", (2 * FEATURES).tolist())
