"""The networks that race, each written once against the few layers that every runtime has."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tests.benchmarks.networks import concatenating, mobile, residual, transformers


def images(batch, size):
    return [np.random.default_rng(1).standard_normal((batch, 3, size, size), np.float32)]


def tokens(batch, length):
    """Embedded tokens, and an additive mask that hides the last eighth as padding."""
    mask = np.zeros((batch, 1, 1, length), np.float32)
    mask[..., length - length // 8 :] = -10000
    return [np.random.default_rng(1).standard_normal((batch, length, 384), np.float32), mask]


def unmasked_tokens(batch, length):
    return tokens(batch, length)[:1]


class Network(NamedTuple):
    title: str
    define: Callable
    inputs: Callable = images
    batch: int = 1
    size: int = 224  # The usual image side or sequence length.
    other_sizes: Sequence[int] = range(161, 288, 2)  # Empty if it takes only the usual one.
    has_attention: bool = False


MINILM = Network("MiniLM", transformers.minilm, tokens, size=128, other_sizes=range(4, 100), has_attention=True)
CORE_NETWORKS = {
    "resnet50": Network("ResNet-50", residual.resnet50),
    "resnet50-batch16": Network("ResNet-50, batch 16", residual.resnet50, batch=16),
    "resnet18": Network("ResNet-18", residual.resnet18),
    "mobilenetv2": Network("MobileNetV2", mobile.mobilenet_v2),
    "minilm": MINILM,
    "minilm-unmasked": MINILM._replace(title="MiniLM, no mask", inputs=unmasked_tokens),
}
# One of each further family. The race gives their geometric mean.
WIDER_NETWORKS = {
    "mobilenetv3": Network("MobileNetV3", mobile.mobilenet_v3_large),
    "efficientnet-b0": Network("EfficientNet-B0", mobile.efficientnet_b0),
    "shufflenetv2": Network("ShuffleNetV2", mobile.shufflenet_v2),
    "densenet121": Network("DenseNet-121", concatenating.densenet121),
    "googlenet": Network("GoogLeNet", concatenating.googlenet),
    "unet": Network("U-Net", concatenating.unet, size=160, other_sizes=range(64, 257, 16)),
    "convnext-t": Network("ConvNeXt-T", residual.convnext_tiny),
    "cspdarknet53": Network("CSPDarknet-53", residual.cspdarknet53),
    "vit-s16": Network("ViT-S/16", transformers.vit_small, other_sizes=(), has_attention=True),
}
NETWORKS = CORE_NETWORKS | WIDER_NETWORKS


def sample_inputs(name, size=None):
    """Return a network's inputs at an image size or sequence length."""
    network = NETWORKS[name]
    return network.inputs(network.batch, size or network.size)


def open_shapes(name):
    """Return the shapes of a network's inputs, with -1 for each extent that follows the size."""
    pairs = zip(sample_inputs(name, 1), sample_inputs(name, 2), strict=True)
    return [tuple(np.where(np.equal(a.shape, b.shape), a.shape, -1).tolist()) for a, b in pairs]
