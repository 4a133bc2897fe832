"""Makes a network's layers from one runtime's functions, and gives them weights."""

import math

import numpy as np


class Builder:
    """Takes weights from `source(shape, mean, deviation)`, scaled so that activations stay of order 1.

    A layer should not hold the builder, as that would keep the source's file mapped.
    """

    def __init__(self, runtime, source):
        self.runtime = runtime
        self.source = source

    def parameter(self, shape, mean, deviation):
        return self.runtime.parameter(self.source(shape, mean, deviation))

    def bare_convolution(self, inputs, outputs, kernel, stride=1, groups=1, pad=None, has_bias=True, variance=1):
        shape = (outputs, inputs // groups, kernel, kernel)
        weight = self.parameter(shape, 0, math.sqrt(variance / math.prod(shape[1:])))
        bias = self.parameter((outputs,), 0, 0.1) if has_bias else None
        return self.runtime.convolution(weight, bias, stride, kernel // 2 if pad is None else pad, groups)

    def convolution(self, inputs, outputs, kernel, stride=1, groups=1, activation=None, gain=1.0):
        """A convolution, its BatchNorm and perhaps an activation."""
        variance = 2 if activation else 1
        convolve = self.bare_convolution(inputs, outputs, kernel, stride, groups, has_bias=False, variance=variance)
        normalize = self.batch_norm(outputs, gain)
        if activation:
            return lambda x: activation(normalize(convolve(x)))
        return lambda x: normalize(convolve(x))

    def up_convolution(self, inputs, outputs):
        """A transposed convolution that doubles the height and width."""
        weight = self.parameter((inputs, outputs, 2, 2), 0, 1 / math.sqrt(inputs))
        return self.runtime.up_convolution(weight, self.parameter((outputs,), 0, 0.1))

    def dense(self, inputs, outputs):
        weight = self.parameter((outputs, inputs), 0, 1 / math.sqrt(inputs))
        return self.runtime.dense(weight, self.parameter((outputs,), 0, 0.1))

    def batch_norm(self, channels, gain=1.0):
        return self.runtime.batch_norm(*(self.parameter((channels,), centre, 0.1) for centre in (gain, 0, 0, 1)))

    def scale_and_shift(self, width):
        return self.parameter((width,), 1, 0.1), self.parameter((width,), 0, 0.1)

    def layer_norm(self, width, eps):
        return self.runtime.layer_norm(*self.scale_and_shift(width), eps)

    def channel_norm(self, channels, eps):
        """LayerNorm over the channels of each pixel."""
        return self.runtime.channel_norm(*self.scale_and_shift(channels), eps)

    def instance_norm(self, channels):
        return self.runtime.instance_norm(*self.scale_and_shift(channels))


def sequence(*layers):
    def run(x):
        for layer in layers:
            x = layer(x)
        return x

    return run


def residual(runtime, body):
    return lambda x: runtime.add(body(x), x)


def random_weights():
    """Return a source of weights that is the same in every process."""
    generator = np.random.default_rng(0)
    return lambda shape, mean, deviation: mean + deviation * generator.standard_normal(shape, np.float32)
