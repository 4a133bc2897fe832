"""Models that have run are pickled as graphs and plain values, and go on where they stopped."""

import copy
import io
import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxlite as mx
from mxlite import autograd, gluon, nd, npx

DATA = nd.array(np.random.default_rng(0).normal(size=(2, 3, 8, 8)))
BATCH = mx.io.DataBatch([DATA], [nd.array([0, 1])])
# The private modules that stored pickles name, and that therefore never move.
FIXED_PATHS = re.compile(
    r"mxlite\.(nd\._pickling|np\._protocols|symbol\._symbol|module\._sequential|(gluon|gluon\.nn|optimizer)\._\w+)"
)


class Unpickler(pickle.Unpickler):
    def find_class(self, module, name):
        assert not (module.startswith("mxlite") and "._" in module) or FIXED_PATHS.fullmatch(module), (module, name)
        return super().find_class(module, name)


def sent(model):
    buffers = []
    return Unpickler(io.BytesIO(pickle.dumps(model, 5, buffer_callback=buffers.append)), buffers=buffers).load()


def classifier(depth=1):
    x = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=8, name="conv")
    x = mx.sym.BatchNorm(x, name="norm")
    for _ in range(depth):
        x = mx.sym.relu(x)
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(x, num_hidden=2, name="last"), name="softmax")


def bucket(key):
    return classifier(key), ["data"], ["softmax_label"]


MODULES = {
    "plain": lambda: mx.mod.Module(classifier()),
    "deeper than Python's stack": lambda: mx.mod.Module(classifier(400)),
    "bucketing": lambda: mx.mod.BucketingModule(bucket, 1),
    "sequential": lambda: mx.mod.SequentialModule().add(mx.mod.Module(classifier()), take_labels=True),
}


@pytest.mark.parametrize("send", [sent, copy.deepcopy])
@pytest.mark.parametrize("make", MODULES.values(), ids=MODULES)
def test_a_module_goes_on_training(make, send):
    def step(module):
        batch = copy.copy(BATCH)
        batch.bucket_key, batch.provide_data, batch.provide_label = 2, *shapes
        module.forward_backward(batch)
        module.update()
        return module.get_outputs()[0].asnumpy()

    shapes = [("data", DATA.shape)], [("softmax_label", (2,))]
    module = send(make())
    module.bind(*shapes)
    module.init_params()
    module.init_optimizer(optimizer="adam")
    first, twin = step(module), send(module)
    expected = [step(module) for _ in range(2)]
    assert_allclose([step(twin) for _ in range(2)], expected, atol=1e-6)
    assert not np.allclose(first, expected[0])


@pytest.mark.parametrize("is_hybrid", [False, True])
def test_a_block_goes_on_training(is_hybrid):
    def step(net, trainer):
        with autograd.record():
            loss = net(DATA).square().mean()
        loss.backward()
        trainer.step(1)
        return net(DATA).asnumpy()

    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Conv2D(8, 3), gluon.nn.BatchNorm(), gluon.nn.Dense(2))
    net.initialize()
    net.hybridize(is_hybrid)
    net[2].weight.lr_mult = 0.1
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"momentum": 0.9})
    step(net, trainer)
    twins = sent((net, trainer))
    assert_allclose(step(*twins), step(net, trainer), atol=1e-6)


def packs_again(x):
    layer = gluon.nn.Conv2D(16, 3)
    layer.initialize()
    layer(x)
    twin = sent(layer)
    twin(x)
    before = mx.stats()["repacks"]
    twin(x)
    return mx.stats()["repacks"] > before


def test_weights_that_arrive_out_of_band_are_packed_once():
    x = nd.ones((1, 16, 24, 24))
    assert not packs_again(x) and not npx.use_np(packs_again)(x.as_np_ndarray())


@pytest.mark.parametrize("kind", [gluon.rnn.RNN, gluon.rnn.LSTM, gluon.rnn.GRU])
def test_a_recurrent_layer_names_only_fixed_paths(kind):
    layer = kind(4, bidirectional=True)
    layer.initialize()
    expected = layer(DATA[0]).asnumpy()
    assert_allclose(sent(layer)(DATA[0]).asnumpy(), expected)


def test_a_fused_cell_names_only_fixed_paths():
    assert len(sent(mx.rnn.FusedRNNCell(4, 2)).unfuse()._cells) == 2


def test_transforms_name_only_fixed_paths():
    transforms = gluon.data.vision.transforms
    steps = [transforms.RandomResizedCrop(6), transforms.CenterCrop(4), transforms.ToTensor(), transforms.Rotate(5)]
    transform = sent(transforms.Compose([*steps, transforms.RandomRotation((-5, 5))]))
    assert transform(nd.ones((8, 8, 3), dtype="uint8")).shape == (3, 4, 4)
    assert sent(mx.image.CenterCropAug((2, 2)))(nd.ones((4, 4, 3))).shape == (2, 2, 3)


def test_profiles_and_explanations_name_only_fixed_paths():
    call = DATA, nd.ones((8, 3, 3, 3))
    options = {"kernel": (3, 3), "num_filter": 8, "no_bias": True}
    with mx.profile() as profile:
        result = nd.Convolution(*call, **options)
        result.wait_to_read()
    explanations = [mx.explain(nd.Convolution, *call, **options), mx.explain(nd.sort, result)]
    assert explanations[0].packings and explanations[1].conversions and "nhwc" in str(explanations[1])
    assert sent(explanations) == explanations and sent(profile).events == profile.events
