"""The race's layers as MXNet users write them: one eager `nd` call after another."""

import mxlite as mx
from mxlite import nd
from tests.benchmarks.networks import NETWORKS
from tests.benchmarks.networks.builder import Builder, random_weights


class NdLayers:
    ops = nd
    parameter = staticmethod(nd.array)

    def shape(self, parameter):
        return parameter.shape

    def convolution(self, weight, bias, stride, pad, groups):
        filters, kernel, strides, pads = self.shape(weight)[0], self.shape(weight)[2:], (stride, stride), (pad, pad)
        no_bias = bias is None
        return lambda x: self.ops.Convolution(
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
        filters = self.shape(weight)[1]
        return lambda x: self.ops.Deconvolution(
            x, weight, bias, kernel=(2, 2), stride=(2, 2), num_filter=filters, no_bias=False
        )

    def batch_norm(self, gamma, beta, mean, variance):
        return lambda x: self.ops.BatchNorm(x, gamma, beta, mean, variance, eps=1e-5, fix_gamma=False)

    def dense(self, weight, bias):
        outputs = self.shape(weight)[0]
        return lambda x: self.ops.FullyConnected(x, weight, bias, num_hidden=outputs, flatten=False)

    def layer_norm(self, gamma, beta, eps):
        return lambda x: self.ops.LayerNorm(x, gamma, beta, eps=eps)

    def channel_norm(self, gamma, beta, eps):
        return lambda x: self.ops.LayerNorm(x, gamma, beta, axis=1, eps=eps)

    def instance_norm(self, gamma, beta):
        return lambda x: self.ops.InstanceNorm(x, gamma, beta, eps=1e-5)

    def add(self, x, shortcut):
        return x + shortcut

    def relu(self, x):
        return self.ops.Activation(x, act_type="relu")

    def relu6(self, x):
        return self.ops.clip(x, 0, 6)

    def gelu(self, x):
        return self.ops.LeakyReLU(x, act_type="gelu")

    def leaky_relu(self, x):
        return self.ops.LeakyReLU(x, slope=0.01)

    def sigmoid(self, x):
        return self.ops.sigmoid(x)

    def hard_sigmoid(self, x):
        return self.ops.clip(x + 3, 0, 6) / 6

    def swish(self, x):
        return x * self.ops.sigmoid(x)

    def hard_swish(self, x):
        return x * self.ops.clip(x + 3, 0, 6) / 6

    def mish(self, x):
        return x * self.ops.tanh(self.ops.Activation(x, act_type="softrelu"))

    def max_pool(self, x, kernel=3, stride=2, pad=1):
        return self.ops.Pooling(x, kernel=(kernel, kernel), stride=(stride, stride), pad=(pad, pad), pool_type="max")

    def average_pool(self, x):
        return self.ops.Pooling(x, kernel=(2, 2), stride=(2, 2), pool_type="avg")

    def channel_means(self, x):
        return self.ops.Pooling(x, global_pool=True, pool_type="avg")

    def global_pool(self, x):
        return self.ops.flatten(self.channel_means(x))

    def concat(self, parts):
        return self.ops.concat(*parts, dim=1)

    def split(self, x, count, axis):
        return self.ops.split(x, num_outputs=count, axis=axis)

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

        scores = self.ops.batch_dot(split(query), split(key), transpose_b=True) * depth**-0.5
        if mask is not None:
            scores = self.ops.broadcast_add(scores.reshape((batch, heads, length, length)), mask)
        context = self.ops.batch_dot(self.ops.softmax(scores, axis=-1).reshape((-1, length, length)), split(value))
        return context.reshape((batch, heads, length, depth)).transpose((0, 2, 1, 3)).reshape((batch, length, width))


class SymbolLayers(NdLayers):
    """The same calls as a graph, for the networks that do not read their activations' shapes."""

    def __init__(self):
        self.ops, self.arrays = mx.sym, {}

    def parameter(self, values):
        self.arrays[name := f"parameter{len(self.arrays)}"] = nd.array(values)
        return mx.sym.var(name, shape=values.shape)

    def shape(self, parameter):
        return self.arrays[parameter.name].shape


def on_numpy(forward):
    return lambda *inputs: forward(*map(nd.array, inputs)).asnumpy()


def nd_network(name, weights=None):
    """Return a network as a function from NumPy arrays to a NumPy array."""
    return on_numpy(NETWORKS[name].define(Builder(NdLayers(), weights or random_weights())))


def int8_network(name, weights):
    predict = nd_network(name, weights)

    def predict_in_int8(*inputs):
        with mx.precision("int8"):
            return predict(*inputs)

    return predict_in_int8


def calibrated_network(name, weights, samples, mode="naive"):
    """Return it in int8, with the ranges that `quantize_net` finds. Each sample is a list of inputs."""
    layers, data = SymbolLayers(), mx.sym.var("data")
    block = mx.gluon.SymbolBlock(NETWORKS[name].define(Builder(layers, weights))(data), [data])
    block.params.load_dict(layers.arrays)
    batches = [[nd.array(values) for values in inputs] for inputs in samples]
    return on_numpy(mx.contrib.quantization.quantize_net(block, calib_data=batches, calib_mode=mode))
