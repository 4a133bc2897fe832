"""The race's layers as MXNet users write them: one eager `nd` call after another."""

from mxlite import nd
from tests.benchmarks.networks import NETWORKS, Builder, random_weights


class NdLayers:
    parameter = staticmethod(nd.array)

    def convolution(self, weight, stride, pad, groups):
        filters, kernel, strides, pads = weight.shape[0], weight.shape[2:], (stride, stride), (pad, pad)
        return lambda x: nd.Convolution(
            x, weight, kernel=kernel, stride=strides, pad=pads, num_filter=filters, num_group=groups, no_bias=True
        )

    def batch_norm(self, gamma, beta, mean, variance):
        return lambda x: nd.BatchNorm(x, gamma, beta, mean, variance, eps=1e-5, fix_gamma=False)

    def dense(self, weight, bias):
        outputs = weight.shape[0]
        return lambda x: nd.FullyConnected(x, weight, bias, num_hidden=outputs, flatten=False)

    def layer_norm(self, gamma, beta):
        return lambda x: nd.LayerNorm(x, gamma, beta, eps=1e-12)

    def add(self, x, shortcut):
        return x + shortcut

    def relu(self, x):
        return nd.Activation(x, act_type="relu")

    def relu6(self, x):
        return nd.clip(x, 0, 6)

    def gelu(self, x):
        return nd.LeakyReLU(x, act_type="gelu")

    def max_pool(self, x):
        return nd.Pooling(x, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pool_type="max")

    def global_pool(self, x):
        return nd.flatten(nd.Pooling(x, global_pool=True, pool_type="avg"))

    def attention(self, query, key, value, mask, heads):
        batch, length, width = query.shape
        depth = width // heads

        def split(x):
            return x.reshape((batch, length, heads, depth)).transpose((0, 2, 1, 3)).reshape((-1, length, depth))

        scores = nd.batch_dot(split(query), split(key), transpose_b=True) * depth**-0.5
        scores = nd.broadcast_add(scores.reshape((batch, heads, length, length)), mask)
        context = nd.batch_dot(nd.softmax(scores, axis=-1).reshape((-1, length, length)), split(value))
        return context.reshape((batch, heads, length, depth)).transpose((0, 2, 1, 3)).reshape((batch, length, width))


def nd_network(name, weights=None):
    """Return a network as a function from NumPy arrays to a NumPy array."""
    forward = NETWORKS[name].define(Builder(NdLayers(), weights or random_weights()))
    return lambda *inputs: forward(*map(nd.array, inputs)).asnumpy()
