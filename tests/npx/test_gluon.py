"""Gluon on np arrays computes what it does on nd's."""

import numpy
import pytest
from numpy.testing import assert_allclose

import mxlite as mx
from mxlite import autograd, gluon, nd, np, npx
from mxlite._runtime import dialect
from mxlite.gluon import loss, nn, rnn
from mxlite.gluon.data.vision import transforms


def sample(*shape):
    return np.array(numpy.random.default_rng(shape).random(shape), "float32")


def leaves(nested):
    return [leaf for item in nested for leaf in leaves(item)] if isinstance(nested, list | tuple) else [nested]


def assert_same(found, expected):
    for ours, theirs in zip(leaves(found), leaves(expected), strict=True):
        assert type(ours) is np.ndarray
        assert ours.shape == theirs.shape
        assert_allclose(ours.asnumpy(), theirs.asnumpy(), rtol=1e-4, atol=1e-6)


def stacked(*blocks):
    net = nn.HybridSequential()
    net.add(*blocks)
    return net


IMAGE, PAIR = [(2, 4, 6, 6)], [(3, 4), (3, 4)]
BLOCKS = [
    (lambda: nn.Dense(3, "tanh"), IMAGE),
    (lambda: stacked(nn.Conv2D(2, 3), nn.BatchNorm(), nn.PReLU(), nn.MaxPool2D(), nn.Flatten()), IMAGE),
    (lambda: stacked(nn.GroupNorm(2), nn.InstanceNorm(), nn.LayerNorm(), nn.Swish(), nn.HybridLambda("tanh")), IMAGE),
    (lambda: gluon.contrib.nn.PixelShuffle2D(2), IMAGE),
    (lambda: gluon.model_zoo.vision.BasicBlockV2(4, 1), IMAGE),
    (lambda: nn.Embedding(5, 3), [(2, 3)]),
    (lambda: rnn.LSTM(3, bidirectional=True), [(4, 2, 3)]),
    (lambda: rnn.GRU(3, layout="NTC"), [(2, 4, 3), (1, 2, 3)]),
    *[(kind, PAIR) for kind in (loss.L2Loss, loss.HuberLoss, loss.SigmoidBCELoss, loss.KLDivLoss, loss.SDMLLoss)],
    (loss.SoftmaxCELoss, [(3, 4), (3,)]),
    (loss.TripletLoss, [*PAIR, (3, 4)]),
    (loss.CosineEmbeddingLoss, [*PAIR, (3,)]),
]


@pytest.mark.parametrize("is_hybridized", [False, True])
@pytest.mark.parametrize(("make", "shapes"), BLOCKS)
def test_built_in_blocks(make, shapes, is_hybridized):
    block = make()
    block.initialize()
    block.hybridize(is_hybridized and make is not loss.SDMLLoss)

    def run(inputs):
        inputs[0].attach_grad()
        with autograd.record():
            outputs = block(*inputs)
        leaves(outputs)[0].backward()
        return outputs, inputs[0].grad

    found = run([sample(*shape) for shape in shapes])
    assert_same(found, run([sample(*shape).as_nd_ndarray() for shape in shapes]))


@pytest.mark.parametrize("lengths", [None, [2.0, 3.0]])
def test_cells_unroll(lengths, np_mode):
    cell = rnn.SequentialRNNCell()
    cell.add(rnn.BidirectionalCell(rnn.LSTMCell(2), rnn.GRUCell(2)))
    cell.add(rnn.ResidualCell(rnn.ZoneoutCell(rnn.RNNCell(4), 0.5, 0.5)))
    cell.initialize()
    found = cell.unroll(3, sample(2, 3, 4), valid_length=lengths and np.array(lengths, "float32"))
    assert {type(state) for state in cell.begin_state(2)} == {np.ndarray}
    npx.reset_np()
    assert_same(found, cell.unroll(3, sample(2, 3, 4).as_nd_ndarray(), valid_length=lengths and nd.array(lengths)))


@pytest.mark.parametrize("is_hybridized", [False, True])
def test_promoted_inputs_take_the_dtype_of_the_weights(is_hybridized):
    net, pixels = stacked(nn.Dense(4), nn.Dense(1)), np.arange(6, dtype="uint8").reshape(2, 3)
    net.initialize()
    net.hybridize(is_hybridized)
    output = net(pixels / 255)
    assert output.dtype == "float32"
    assert_same(output, net(pixels.astype("float32") / 255))
    for labels in np.array([1, 0]), np.array([True, False]), np.array([1.0, 0.0]):
        assert_same(loss.L1Loss()(output, labels), abs(output[:, 0] - labels))


class Centred(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        self.dense, self.scale = nn.Dense(3), self.params.get("scale", shape=(3,), init="ones")

    def hybrid_forward(self, F, x, scale):
        y = F.npx.relu(self.dense(x)) * scale
        return y - F.np.mean(y[0])


def test_a_users_block_runs_eagerly():
    net = stacked(Centred(), nn.Dense(2))
    net.initialize()
    eager = net(sample(2, 4))
    net.hybridize()
    assert_same(net(sample(2, 4)), eager)


class Skip(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        self.weight = self.params.get("weight", shape=(3, -1), allow_deferred_init=True)

    def hybrid_forward(self, F, x, weight):
        return F.npx.relu(F.npx.fully_connected(x, weight, num_hidden=3, no_bias=True) + x)


@pytest.mark.parametrize("middle", [nn.BatchNorm, Skip, Centred])
def test_export(middle, tmp_path, np_mode):
    net = stacked(nn.Dense(3, "tanh"), middle(), nn.Dense(2))
    net.initialize()
    net.hybridize()
    expected = net(sample(2, 4))
    net.export(tmp_path / "net")
    loaded = gluon.SymbolBlock.imports(tmp_path / "net-symbol.json", "data", tmp_path / "net-0000.params")
    assert_same(loaded(sample(2, 4)), expected)


def test_set_np_changes_what_is_handed_out_and_no_array(tmp_path):
    class Upper(mx.init.Initializer):
        def _init_weight(self, name, data):
            data[:] = 1
            data[np.tri(2, k=-1) > 0] = 0

    layer = nn.Dense(2, in_units=2)
    with dialect.choosing(True):
        layer.initialize(Upper())
        weight = layer.weight.data()
        assert {type(weight), type(weight.grad), type(layer.weight.grad())} == {np.ndarray}
        weight[0, 1] = 5
        layer.bias.set_data(np.arange(4.0)[::2])
        layer.save_parameters(tmp_path / "layer")
    layer.load_parameters(tmp_path / "layer")
    assert (type(weight), type(layer.weight.data())) == (np.ndarray, nd.NDArray)
    assert layer(np.ones((1, 2), "float32")).tolist() == [[6, 3]]


@pytest.mark.parametrize("name", ["sgd", "adam"])
def test_training(name):
    def train(x):
        mx.random.seed(0)
        net = nn.Dense(1)
        net.initialize()
        trainer = gluon.Trainer(net.collect_params(), name)
        for _ in range(2):
            with autograd.record():
                error = loss.L2Loss()(net(x), x.sum(1))
            error.backward()
            gluon.utils.clip_global_norm([param.grad() for param in net.collect_params().values()], 0.5)
            trainer.step(4)
        return net.weight.data()

    assert_same(npx.use_np(train)(sample(4, 3)), train(sample(4, 3).as_nd_ndarray()))


@pytest.mark.parametrize("name", sorted(set(mx.optimizer.Optimizer.opt_registry) - {"sgld"}))
def test_optimizers_update_np_arrays(name):
    def updated(weight, grad):
        optimizer = mx.optimizer.create(name)
        optimizer.update(0, weight, grad, optimizer.create_state(0, weight))
        return weight

    expected = updated(sample(3, 2).as_nd_ndarray(), sample(2, 3).T.as_nd_ndarray())
    assert_same(updated(sample(3, 2), sample(2, 3).T), expected)


def test_a_parameter_made_under_use_np_stays_np():
    layer = npx.use_np(lambda: nn.Dense(2, in_units=2))()
    layer.initialize()
    assert type(layer.weight.data()) is np.ndarray


@pytest.mark.parametrize("workers", [0, 1])
def test_loaders(workers, np_mode):
    images, labels = (sample(3, 8, 8, 3) * 255).astype("uint8"), np.arange(3)
    steps = transforms.Compose([transforms.CenterCrop(6), transforms.Resize(4), transforms.ToTensor()])
    dataset = gluon.data.ArrayDataset(images, labels, [0.5] * 3).transform_first(steps)
    ((x, y, z),) = gluon.data.DataLoader(dataset, 3, num_workers=workers)
    assert_same([x[1], y, z], [steps(images[1].as_nd_ndarray()), labels, np.full(3, 0.5)])
    assert_same(gluon.utils.split_and_load(x, [mx.cpu(0), mx.cpu(1), mx.cpu(2)]), np.split(x, 3))


@pytest.mark.parametrize("name", ["acc", "f1", "mcc", "ce", "nll_loss", "loss", "mae", "rmse", "pearsonr"])
def test_metrics(name):
    labels = np.array([0, 1, 1, 0], "float32")
    predictions = sample(4) if name in ("mae", "rmse", "pearsonr") else npx.softmax(sample(4, 2))
    ours, theirs = mx.metric.create(name), mx.metric.create(name)
    ours.update([labels], [predictions])
    theirs.update([labels.as_nd_ndarray()], [predictions.as_nd_ndarray()])
    assert ours.get() == theirs.get()


def test_a_constant_may_be_a_number(np_mode):
    constant = gluon.Constant("three", 3)
    constant.initialize()
    assert constant.data().tolist() == [3]
