"""The networks that race, each written once against the few layers that every runtime has."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np


class Builder:
    """Makes layers from a runtime's functions, and weights from `source(shape, mean, deviation)`."""

    def __init__(self, runtime, source):
        self.runtime = runtime
        self.source = source

    def parameter(self, shape, mean, deviation):
        return self.runtime.parameter(self.source(shape, mean, deviation))

    def convolution(self, inputs, outputs, kernel, stride=1, groups=1, activation=None, gain=1.0):
        """A convolution and its BatchNorm. The weights are scaled so that activations stay of order 1."""
        shape = (outputs, inputs // groups, kernel, kernel)
        weight = self.parameter(shape, 0, math.sqrt((2 if activation else 1) / math.prod(shape[1:])))
        convolve = self.runtime.convolution(weight, stride, kernel // 2, groups)
        gamma, beta, mean, variance = (self.parameter((outputs,), centre, 0.1) for centre in (gain, 0, 0, 1))
        normalize = self.runtime.batch_norm(gamma, beta, mean, variance)
        if activation:
            return lambda x: activation(normalize(convolve(x)))
        return lambda x: normalize(convolve(x))

    def dense(self, inputs, outputs):
        weight = self.parameter((outputs, inputs), 0, 1 / math.sqrt(inputs))
        return self.runtime.dense(weight, self.parameter((outputs,), 0, 0.1))

    def layer_norm(self, width):
        return self.runtime.layer_norm(self.parameter((width,), 1, 0.1), self.parameter((width,), 0, 0.1))


def sequence(*layers):
    def run(x):
        for layer in layers:
            x = layer(x)
        return x

    return run


def residual_block(build, inputs, width, stride, expansion):
    relu, add, outputs = build.runtime.relu, build.runtime.add, width * expansion
    if expansion == 1:
        first = [build.convolution(inputs, width, 3, stride, activation=relu)]
    else:
        first = [
            build.convolution(inputs, width, 1, activation=relu),
            build.convolution(width, width, 3, stride, activation=relu),
        ]
    body = sequence(*first, build.convolution(width, outputs, 3 if expansion == 1 else 1, gain=0.4))
    shortcut = sequence() if inputs == outputs else build.convolution(inputs, outputs, 1, stride)
    return lambda x: relu(add(body(x), shortcut(x)))


def resnet(build, depths, expansion):
    layers = [build.convolution(3, 64, 7, 2, activation=build.runtime.relu), build.runtime.max_pool]
    channels = 64
    for stage, depth in enumerate(depths):
        for block in range(depth):
            width = 64 << stage
            layers.append(residual_block(build, channels, width, 2 if stage and not block else 1, expansion))
            channels = width * expansion
    return sequence(*layers, build.runtime.global_pool, build.dense(channels, 1000))


def inverted_block(build, inputs, outputs, stride, expansion):
    relu6, add, width = build.runtime.relu6, build.runtime.add, inputs * expansion
    residual = inputs == outputs and stride == 1
    body = sequence(
        *([build.convolution(inputs, width, 1, activation=relu6)] if expansion > 1 else []),
        build.convolution(width, width, 3, stride, groups=width, activation=relu6),
        build.convolution(width, outputs, 1, gain=0.4 if residual else 1),
    )
    return (lambda x: add(body(x), x)) if residual else body


def mobilenet_v2(build):
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]
    layers = [build.convolution(3, 32, 3, 2, activation=build.runtime.relu6)]
    channels = 32
    for expansion, outputs, depth, stride in stages:
        for block in range(depth):
            layers.append(inverted_block(build, channels, outputs, 1 if block else stride, expansion))
            channels = outputs
    layers.append(build.convolution(channels, 1280, 1, activation=build.runtime.relu6))
    return sequence(*layers, build.runtime.global_pool, build.dense(1280, 1000))


def encoder_layer(build, width, heads, hidden):
    attention, gelu, add = build.runtime.attention, build.runtime.gelu, build.runtime.add
    query, key, value, merge = (build.dense(width, width) for _ in range(4))
    expand, contract = build.dense(width, hidden), build.dense(hidden, width)
    first_norm, second_norm = build.layer_norm(width), build.layer_norm(width)

    def run(x, mask):
        x = first_norm(add(merge(attention(query(x), key(x), value(x), mask, heads)), x))
        return second_norm(add(contract(gelu(expand(x))), x))

    return run


def minilm(build):
    layers = [encoder_layer(build, width=384, heads=12, hidden=1536) for _ in range(6)]

    def run(x, mask):
        for layer in layers:
            x = layer(x, mask)
        return x

    return run


def images(batch, size):
    return [np.random.default_rng(1).standard_normal((batch, 3, size, size), np.float32)]


def tokens(batch, length):
    """Embedded tokens, and an additive mask that hides the last eighth as padding."""
    mask = np.zeros((batch, 1, 1, length), np.float32)
    mask[..., length - length // 8 :] = -10000
    return [np.random.default_rng(1).standard_normal((batch, length, 384), np.float32), mask]


class Network(NamedTuple):
    define: Callable
    inputs: Callable
    batch: int = 1


NETWORKS = {
    "resnet50": Network(partial(resnet, depths=(3, 4, 6, 3), expansion=4), images),
    "resnet50-batch16": Network(partial(resnet, depths=(3, 4, 6, 3), expansion=4), images, batch=16),
    "resnet18": Network(partial(resnet, depths=(2, 2, 2, 2), expansion=1), images),
    "mobilenetv2": Network(mobilenet_v2, images),
    "minilm": Network(minilm, tokens),
}
USUAL_SIZES = {images: 224, tokens: 128}
OTHER_SIZES = {images: range(161, 288, 2), tokens: range(4, 100)}


def sample_inputs(name, size=None):
    """Return a network's inputs at an image size or sequence length."""
    network = NETWORKS[name]
    return network.inputs(network.batch, size or USUAL_SIZES[network.inputs])


def open_shapes(name):
    """Return the shapes of a network's inputs, with -1 for each extent that follows the size."""
    pairs = zip(sample_inputs(name, 1), sample_inputs(name, 2), strict=True)
    return [tuple(np.where(np.equal(a.shape, b.shape), a.shape, -1).tolist()) for a, b in pairs]


def random_weights():
    """Return a source of weights that is the same in every process."""
    generator = np.random.default_rng(0)
    return lambda shape, mean, deviation: mean + deviation * generator.standard_normal(shape, np.float32)
