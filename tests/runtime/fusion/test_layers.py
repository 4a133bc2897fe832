"""Calls after a layer run in its registers or on its blocks, and calls before a convolution make its image."""

import numpy
import pytest

import mxlite as mx
from mxlite import nd
from tests.backends.machine import BEST_ISA, ISAS, machine
from tests.runtime.fusion.support import CHANNELS, batch_norm, convolution, image, kernels_run, normal, one_kernel, relu


def add_in_place(y, x):
    y += x
    return nd.relu(y, out=y)


EPILOGUES = {
    "batch norm": lambda y, x: batch_norm(y, fix_gamma=False),
    "fixed gamma": lambda y, x: relu(batch_norm(y)),
    "residual": lambda y, x: relu(batch_norm(y, fix_gamma=False) + x),
    "residual first": lambda y, x: nd.relu(nd.add_n(x, y)),
    "in place": add_in_place,
    "scalars": lambda y, x: nd.clip((y - 0.25) / 3 + 1, 0.5, 1.5),
    "relu6": lambda y, x: nd.minimum(nd.maximum(y * 4, 0), 6),
    "ceiling": lambda y, x: nd.minimum(0.5, y),
    "channel scale": lambda y, x: y * normal(1, CHANNELS, 1, 1) + normal(CHANNELS, 1, 1),
    "leaky": lambda y, x: nd.LeakyReLU(y, slope=0.1),
    "prelu": lambda y, x: nd.LeakyReLU(batch_norm(y), normal(CHANNELS), act_type="prelu"),
    "gelu": lambda y, x: nd.LeakyReLU(y, act_type="gelu"),
    "swish": lambda y, x: y * nd.sigmoid(y),
    "dropout": lambda y, x: nd.Dropout(relu(y), p=0.5),
    "batch norm on another axis": lambda y, x: batch_norm(y, axis=2),
    "a vector along the width": lambda y, x: y + normal(22),
    "a scale after the activation": lambda y, x: relu(y) * 2,
    "batch norm after the residual": lambda y, x: batch_norm(y + x),
    "two results": lambda y, x: (relu(y), nd.tanh(y) * x),
}


def deconvolution(kernel, **window):
    weight = normal(CHANNELS, CHANNELS, kernel, kernel, scale=0.1)
    return lambda x: nd.Deconvolution(x, weight, kernel=(kernel,) * 2, num_filter=CHANNELS, **window)


# Each makes a layer, and names its kernel.
LAYERS = {
    "1x1": (lambda: convolution(1), "direct"),
    "winograd": (lambda: convolution(3), "winograd"),
    "depthwise": (lambda: convolution(5, CHANNELS), "depthwise"),
    "grouped": (lambda: convolution(5, 2), "direct"),
    "padded 1x1": (lambda: convolution(1, pad=(1, 2)), "direct"),
    "strided 1x1": (lambda: convolution(1, stride=(2, 2)), "direct"),
    "grouped 1x1": (lambda: convolution(1, 4), "direct"),
    "strided": (lambda: convolution(3, stride=(2, 2)), "direct"),
    "dilated": (lambda: convolution(3, dilate=(2, 2)), "direct"),
    "deconvolution": (lambda: deconvolution(2, stride=(2, 2)), "deconvolution"),
}


@pytest.mark.parametrize("layer", list(LAYERS)[:4])
@pytest.mark.parametrize("name", EPILOGUES)
def test_a_convolution_absorbs(name, layer):
    convolve, x = LAYERS[layer][0](), image()
    for isa in ISAS:
        with machine(isa, 3):
            event = one_kernel(lambda: EPILOGUES[name](convolve(x), x))
        assert event.op == event.fused[0] == "Convolution"


PROLOGUES = {
    # It makes no zero of a zero, so padding that passed through it would show.
    "batch norm and relu": lambda x: relu(batch_norm(x, fix_gamma=False)),
    "squeeze and excite": lambda x: x * normal(2, CHANNELS, 1, 1),
    "a sum of layouts": lambda x: nd.tanh(x + image(1)) + 1,
    "a cast": lambda x: nd.array(numpy.arange(x.size).reshape(x.shape) % 251, dtype="uint8").astype("float32") / 255,
}


@pytest.mark.parametrize("layout", ["dense", "nhwc"])
@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("name", PROLOGUES)
def test_a_convolution_makes_its_own_image(name, layer, layout):
    (make, kernel), x = LAYERS[layer], image().to_layout(layout)
    convolve = make()
    assert one_kernel(lambda: nd.tanh(convolve(PROLOGUES[name](x)) / 4)).kernel.startswith(kernel)


@pytest.mark.parametrize(("isa", "threads"), [(BEST_ISA, 1), (BEST_ISA, 64), *((isa, 3) for isa in ISAS)])
@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_of_a_dense_block_on_any_machine(layer, isa, threads):
    parts, convolve = [image(channels=count).to_layout("nhwc") for count in (33, 19)], LAYERS[layer][0]()
    with machine(isa, threads):
        one_kernel(lambda: nd.softsign(convolve(relu(batch_norm(nd.concat(*parts))))))


@pytest.mark.parametrize("layer", LAYERS)
def test_nan_before_a_convolution_reaches_only_its_own_windows(layer):
    x, convolve = image(), LAYERS[layer][0]()
    x[0, 3, 4, 6], x[1, 51, 22, 0] = numpy.nan, numpy.nan
    one_kernel(lambda: relu(convolve(relu(batch_norm(x)))))


@pytest.mark.parametrize("layer", list(LAYERS)[:4])
def test_a_layer_overwrites_what_its_prologue_and_its_tail_read(layer):
    convolve = LAYERS[layer][0]()

    def program():
        x = image().to_layout("nhwc")
        x += nd.tanh(convolve(relu(x))) * x
        return convolve(x * 0.5).copyto(x)

    kernels_run(program)


def test_an_image_that_two_layers_read_is_made_once():
    x, first, second = image(), convolution(1), convolution(3)

    def program():
        y = relu(batch_norm(x))
        return first(y) + second(y)

    assert sum("BatchNorm" in event.title for event in kernels_run(program)) == 1


def test_layers_and_products_absorb_too():
    x, weight, bias, shortcut = normal(3, 50, 96), normal(70, 96), normal(70), normal(150, 70)

    def dense():
        y = nd.FullyConnected(x, weight, bias, num_hidden=70, flatten=False)
        return nd.LeakyReLU(y.reshape((150, 70)) + shortcut, act_type="gelu")

    assert [event.fused for event in kernels_run(dense)] == [("FullyConnected", "broadcast_add", "LeakyReLU")]
    (event,) = kernels_run(lambda: nd.relu(nd.dot(x, weight.T) * 0.5 + bias))
    assert event.fused == ("transpose", "dot", "_mul_scalar", "broadcast_add", "relu")


@pytest.mark.parametrize("value", [numpy.nan, numpy.inf, 0.0])
@pytest.mark.parametrize(
    "follow",
    [
        lambda y, v: relu(y * v),
        lambda y, v: nd.relu(y / v + 1),
        lambda y, v: nd.clip(y + 1, v, 6),
        lambda y, v: nd.minimum(nd.maximum(y, v), 6),
        lambda y, v: nd.minimum(nd.relu(y), v),
    ],
)
def test_special_values_follow_the_unfused_rules(follow, value):
    convolve, x = convolution(1), image()
    x[0, 3, 4, 5] = numpy.nan
    (event,) = kernels_run(lambda: follow(convolve(x), value))
    assert event.fused


@pytest.mark.parametrize(("size", "divisor"), [(1e35, 2e38), (1e-10, 1e-39), (0, 1e-39), (1, 3)])
def test_a_fused_division_has_the_range_of_a_true_one(size, divisor):
    a, b = normal(128, 128) * size, normal(128, 128, seed=1)
    (event,) = kernels_run(lambda: nd.dot(a, b) / divisor)
    assert event.fused == ("dot", "_div_scalar")


def test_a_bound_symbol_fuses_as_eager_code_does():
    y = mx.sym.FullyConnected(mx.sym.var("x"), mx.sym.var("weight"), num_hidden=96, no_bias=True)
    arrays = {"x": normal(100, 120), "weight": normal(96, 120, scale=0.1)}
    executor = (y * mx.sym.clip(y + 3, 0, 6) / 6).bind(mx.cpu(), arrays)
    with mx.profile() as profile:
        executor.forward()
    assert profile.events[0].fused[:5] == ("FullyConnected", "_plus_scalar", "clip", "elemwise_mul", "_div_scalar")
