"""The race's layers in eager PyTorch: channels last, and in place wherever torchvision is."""

import functools

import torch
from torch.nn import functional

from tests.benchmarks.networks import NETWORKS
from tests.benchmarks.networks.builder import Builder


def tensor(array):
    result = torch.from_numpy(array)
    return result.contiguous(memory_format=torch.channels_last) if array.ndim == 4 else result


class TorchLayers:
    parameter = staticmethod(tensor)

    def convolution(self, weight, bias, stride, pad, groups):
        return lambda x: functional.conv2d(x, weight, bias, stride, pad, 1, groups)

    def up_convolution(self, weight, bias):
        return lambda x: functional.conv_transpose2d(x, weight, bias, 2)

    def batch_norm(self, gamma, beta, mean, variance):
        return lambda x: functional.batch_norm(x, mean, variance, gamma, beta, eps=1e-5)

    def dense(self, weight, bias):
        return lambda x: functional.linear(x, weight, bias)

    def layer_norm(self, gamma, beta, eps):
        shape = tuple(gamma.shape)
        return lambda x: functional.layer_norm(x, shape, gamma, beta, eps=eps)

    def channel_norm(self, gamma, beta, eps):
        normalize = self.layer_norm(gamma, beta, eps)
        return lambda x: self.channels_first(normalize(self.channels_last(x)))

    def instance_norm(self, gamma, beta):
        return lambda x: functional.instance_norm(x, weight=gamma, bias=beta, eps=1e-5)

    def add(self, x, shortcut):
        return x.add_(shortcut)

    def relu(self, x):
        return x.relu_()

    def relu6(self, x):
        return functional.hardtanh_(x, 0.0, 6.0)

    def gelu(self, x):
        return functional.gelu(x)

    def leaky_relu(self, x):
        return functional.leaky_relu_(x, 0.01)

    def sigmoid(self, x):
        return x.sigmoid()

    def hard_sigmoid(self, x):
        return functional.hardsigmoid(x)

    def swish(self, x):
        return functional.silu(x, inplace=True)

    def hard_swish(self, x):
        return functional.hardswish(x, inplace=True)

    def mish(self, x):
        return functional.mish(x, inplace=not torch.jit.is_tracing())

    def max_pool(self, x, kernel=3, stride=2, pad=1):
        return functional.max_pool2d(x, kernel, stride, pad)

    def average_pool(self, x):
        return functional.avg_pool2d(x, 2)

    def channel_means(self, x):
        return functional.adaptive_avg_pool2d(x, 1)

    def global_pool(self, x):
        return self.channel_means(x).flatten(1)

    def concat(self, parts):
        return torch.cat(parts, 1)

    def split(self, x, count, axis):
        return x.chunk(count, axis)

    def shuffle_channels(self, x, groups):
        if not torch.jit.is_tracing():
            return functional.channel_shuffle(x, groups)  # It keeps channels last, but ONNX lacks it.
        batch, channels, height, width = x.shape
        grouped = x.reshape(batch, groups, channels // groups, height, width)
        return grouped.transpose(1, 2).reshape(batch, channels, height, width)

    def channels_last(self, x):
        return x.permute(0, 2, 3, 1)

    def channels_first(self, x):
        return x.permute(0, 3, 1, 2)

    def pixels_as_tokens(self, x):
        return x.flatten(2).transpose(1, 2)

    def attention(self, query, key, value, mask, heads):
        batch, length, width = query.shape
        split = (x.view(batch, length, heads, width // heads).transpose(1, 2) for x in (query, key, value))
        return functional.scaled_dot_product_attention(*split, mask).transpose(1, 2).reshape(batch, length, width)


class FusedAttention(torch.autograd.Function):
    """Exports as ONNX Runtime's own operator, which its optimizers do not find in the exported steps."""

    @staticmethod
    def forward(context, *arguments):
        return TorchLayers().attention(*arguments)

    @staticmethod
    def symbolic(graph, query, key, value, mask, heads):
        absent = graph.op("prim::Constant").setType(torch.OptionalType.ofTensor())
        operands = (query, key, value) if mask is None else (query, key, value, absent, absent, mask)
        return graph.op("com.microsoft::MultiHeadAttention", *operands, num_heads_i=heads).setType(query.type())


@functools.lru_cache(maxsize=1)  # So that the graph holds it once, and not in every layer.
def for_every_query(mask):
    return mask.repeat(1, 1, mask.shape[3], 1)


class OnnxRuntimeLayers(TorchLayers):
    def attention(self, query, key, value, mask, heads):
        return FusedAttention.apply(query, key, value, None if mask is None else for_every_query(mask), heads)


class TorchNetwork(torch.nn.Module):
    def __init__(self, name, weights, layers=TorchLayers):
        super().__init__()
        self.layers = NETWORKS[name].define(Builder(layers(), weights))
        self.eval()

    def forward(self, *inputs):
        return self.layers(*inputs)

    def predict(self, *inputs):
        with torch.inference_mode():
            return self.layers(*map(tensor, inputs)).numpy()
