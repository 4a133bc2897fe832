"""The race's layers as MXNet users write them: one eager `nd` call after another."""

from mxlite import nd
from tests.benchmarks.networks import NETWORKS
from tests.benchmarks.networks.builder import Builder, random_weights


class NdLayers:
    parameter = staticmethod(nd.array)

    def convolution(self, weight, bias, stride, pad, groups):
        filters, kernel, strides, pads = weight.shape[0], weight.shape[2:], (stride, stride), (pad, pad)
        no_bias = bias is None
        return lambda x: nd.Convolution(
            x,
            weight,
            bias,
            kernel=kernel,
            stride=strides,
            pad=pads,
            num_filter=filters,
            num_group=groups,
            no_bias=no_bias,
        )

    def up_convolution(self, weight, bias):
        filters = weight.shape[1]
        return lambda x: nd.Deconvolution(
            x, weight, bias, kernel=(2, 2), stride=(2, 2), num_filter=filters, no_bias=False
        )

    def batch_norm(self, gamma, beta, mean, variance):
        return lambda x: nd.BatchNorm(x, gamma, beta, mean, variance, eps=1e-5, fix_gamma=False)

    def dense(self, weight, bias):
        outputs = weight.shape[0]
        return lambda x: nd.FullyConnected(x, weight, bias, num_hidden=outputs, flatten=False)

    def layer_norm(self, gamma, beta, eps):
        return lambda x: nd.LayerNorm(x, gamma, beta, eps=eps)

    def channel_norm(self, gamma, beta, eps):
        return lambda x: nd.LayerNorm(x, gamma, beta, axis=1, eps=eps)

    def instance_norm(self, gamma, beta):
        return lambda x: nd.InstanceNorm(x, gamma, beta, eps=1e-5)

    def add(self, x, shortcut):
        return x + shortcut

    def relu(self, x):
        return nd.Activation(x, act_type="relu")

    def relu6(self, x):
        return nd.clip(x, 0, 6)

    def gelu(self, x):
        return nd.LeakyReLU(x, act_type="gelu")

    def leaky_relu(self, x):
        return nd.LeakyReLU(x, slope=0.01)

    def sigmoid(self, x):
        return nd.sigmoid(x)

    def hard_sigmoid(self, x):
        return nd.clip(x + 3, 0, 6) / 6

    def swish(self, x):
        return x * nd.sigmoid(x)

    def hard_swish(self, x):
        return x * nd.clip(x + 3, 0, 6) / 6

    def mish(self, x):
        return x * nd.tanh(nd.Activation(x, act_type="softrelu"))

    def max_pool(self, x, kernel=3, stride=2, pad=1):
        return nd.Pooling(x, kernel=(kernel, kernel), stride=(stride, stride), pad=(pad, pad), pool_type="max")

    def average_pool(self, x):
        return nd.Pooling(x, kernel=(2, 2), stride=(2, 2), pool_type="avg")

    def channel_means(self, x):
        return nd.Pooling(x, global_pool=True, pool_type="avg")

    def global_pool(self, x):
        return nd.flatten(self.channel_means(x))

    def concat(self, parts):
        return nd.concat(*parts, dim=1)

    def split(self, x, count, axis):
        return nd.split(x, num_outputs=count, axis=axis)

    def shuffle_channels(self, x, groups):
        return x.reshape((0, -4, groups, -1, -2)).swapaxes(1, 2).reshape((0, -3, -2))

    def channels_last(self, x):
        return x.transpose((0, 2, 3, 1))

    def channels_first(self, x):
        return x.transpose((0, 3, 1, 2))

    def pixels_as_tokens(self, x):
        return x.reshape((0, 0, -1)).transpose((0, 2, 1))

    def attention(self, query, key, value, mask, heads):
        batch, length, width = query.shape
        depth = width // heads

        def split(x):
            return x.reshape((batch, length, heads, depth)).transpose((0, 2, 1, 3)).reshape((-1, length, depth))

        scores = nd.batch_dot(split(query), split(key), transpose_b=True) * depth**-0.5
        if mask is not None:
            scores = nd.broadcast_add(scores.reshape((batch, heads, length, length)), mask)
        context = nd.batch_dot(nd.softmax(scores, axis=-1).reshape((-1, length, length)), split(value))
        return context.reshape((batch, heads, length, depth)).transpose((0, 2, 1, 3)).reshape((batch, length, width))


def nd_network(name, weights=None):
    """Return a network as a function from NumPy arrays to a NumPy array."""
    forward = NETWORKS[name].define(Builder(NdLayers(), weights or random_weights()))
    return lambda *inputs: forward(*map(nd.array, inputs)).asnumpy()
