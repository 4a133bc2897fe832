"""`mx.contrib.amp`, which spells the bfloat16 precision."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import autograd, gluon, nd, sym
from mxlite._runtime.config import set_precision, settings
from mxlite.contrib import amp
from mxlite.gluon import nn


@pytest.fixture(autouse=True)
def _restored_precision():
    before = settings().precision
    yield
    set_precision(before)


def two_layers():
    image = sym.Convolution(sym.var("data"), kernel=(1, 1), num_filter=4, name="conv")
    return sym.FullyConnected(image, num_hidden=2, name="dense")


def precisions(symbol):
    return [symbol.attr_dict()[name].get("__precision__") for name in ("conv", "dense")]


@pytest.mark.parametrize("target", ["float16", "bfloat16", np.float16])
def test_init_sets_the_precision(target):
    amp.init(target)
    assert settings().precision == "bfloat16"


def test_init_lowers_no_layer_that_is_to_stay():
    with pytest.warns(UserWarning, match="as Convolution must"):
        amp.init(fp32_ops=["Convolution"])
    assert settings().precision == "float32"


@pytest.mark.parametrize(("unscales", "gradient"), [(False, 4), (True, 2)])
def test_training_takes_the_steps_that_it_would_without(unscales, gradient):
    weight = gluon.Parameter("weight", shape=(1,), init="zeros")
    weight.initialize()
    trainer = gluon.Trainer([weight], "sgd", {"learning_rate": 1, "rescale_grad": 0.5})
    amp.init_trainer(trainer)
    for step in (1, 2):
        with autograd.record(), amp.scale_loss([weight.data() * 4], trainer) as losses:
            autograd.backward(losses)
        if unscales:
            amp.unscale(trainer)
        assert weight.grad().asscalar() == gradient
        trainer.step(1)
        assert weight.data().asscalar() == -2 * step


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["bfloat16", "bfloat16"]),
        ({"target_dtype_ops": ["Convolution"]}, ["bfloat16", "float32"]),
        ({"fp32_ops": ["Convolution"]}, ["float32", "bfloat16"]),
        ({"fp32_ops": amp.list_fp32_ops("float16")}, ["bfloat16", "bfloat16"]),
        ({"excluded_sym_names": ["dense"]}, ["bfloat16", "float32"]),
        ({"conditional_fp32_ops": [("FullyConnected", "num_hidden", ["2"])]}, ["bfloat16", "float32"]),
    ],
)
def test_the_lists_choose_the_layers_of_a_copy(options, expected):
    plain = two_layers()
    converted, _, _ = amp.convert_model(plain, {}, {}, **options)
    assert precisions(sym.load_json(converted.tojson())) == expected
    assert precisions(plain) == [None, None]


def test_a_converted_block_runs_the_kernels_of_the_precision_and_fuses_as_they_do():
    block = nn.HybridSequential()
    block.add(nn.Conv2D(32, 1), nn.BatchNorm(), nn.Activation("relu"), nn.Dense(8, "tanh"))
    block.initialize()
    block.hybridize()
    x = nd.array(np.random.default_rng(0).normal(size=(4, 32, 24, 24)))

    def run(net):
        net(x).wait_to_read()
        with mx.profile() as profile:
            values = net(x).asnumpy().tolist()
        return values, [(event.kernel, event.fused) for event in profile.events]

    with mx.precision("bfloat16"):
        expected = run(block)
    converted = amp.convert_hybrid_block(block, "bfloat16", ctx=mx.cpu())
    block[0].weight.data()[:] = 0  # The new block has its own.
    assert run(converted) == expected
    assert settings().precision == "float32"


def test_every_bucket_is_converted():
    source = mx.mod.BucketingModule(lambda key: (two_layers() * key, ["data"], None), 1)
    shapes = [("data", (1, 2, 2, 2))]
    source.bind(shapes)
    source.init_params(mx.init.One())
    module = amp.convert_bucketing_module(source)
    module.bind(shapes, for_training=False)
    module.forward(mx.io.DataBatch([nd.ones((1, 2, 2, 2))], bucket_key=3, provide_data=shapes))
    assert module.get_outputs()[0].asnumpy().tolist() == [[96, 96]]
    assert precisions(module.symbol) == ["bfloat16", "bfloat16"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: amp.init("int8"), "target_dtype is 'int8'"),
        (lambda: amp.init(conditional_fp32_ops=["relu"]), "expected a list of .operator, attribute"),
        (lambda: amp.init_trainer(mx.optimizer.SGD()), "is a SGD, expected a Trainer"),
        (lambda: amp.convert_symbol(two_layers(), excluded_sym_names="conv"), "expected a list of names"),
        (lambda: amp.convert_hybrid_block(nn.Dense(1)), "call hybridize"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call()
