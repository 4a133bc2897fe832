"""The race's layers in eager PyTorch: channels last, and in place wherever torchvision is."""

import functools

import torch
from torch.nn import functional

from tests.benchmarks.networks import NETWORKS, Builder


def tensor(array):
    result = torch.from_numpy(array)
    return result.contiguous(memory_format=torch.channels_last) if array.ndim == 4 else result


class TorchLayers:
    parameter = staticmethod(tensor)

    def convolution(self, weight, stride, pad, groups):
        return lambda x: functional.conv2d(x, weight, None, stride, pad, 1, groups)

    def batch_norm(self, gamma, beta, mean, variance):
        return lambda x: functional.batch_norm(x, mean, variance, gamma, beta, eps=1e-5)

    def dense(self, weight, bias):
        return lambda x: functional.linear(x, weight, bias)

    def layer_norm(self, gamma, beta):
        shape = tuple(gamma.shape)
        return lambda x: functional.layer_norm(x, shape, gamma, beta, eps=1e-12)

    def add(self, x, shortcut):
        return x.add_(shortcut)

    def relu(self, x):
        return x.relu_()

    def relu6(self, x):
        return functional.hardtanh_(x, 0.0, 6.0)

    def gelu(self, x):
        return functional.gelu(x)

    def max_pool(self, x):
        return functional.max_pool2d(x, 3, 2, 1)

    def global_pool(self, x):
        return functional.adaptive_avg_pool2d(x, 1).flatten(1)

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
        operands = (query, key, value, absent, absent, mask)
        return graph.op("com.microsoft::MultiHeadAttention", *operands, num_heads_i=heads).setType(query.type())


@functools.lru_cache(maxsize=1)  # So that the graph holds it once, and not in every layer.
def for_every_query(mask):
    return mask.repeat(1, 1, mask.shape[3], 1)


class OnnxRuntimeLayers(TorchLayers):
    def attention(self, query, key, value, mask, heads):
        return FusedAttention.apply(query, key, value, for_every_query(mask), heads)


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
