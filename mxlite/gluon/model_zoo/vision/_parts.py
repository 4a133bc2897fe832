"""What the networks share.

Weight files name a parameter by its layer's place in the tree, or by the count of like layers made before it in the
same scope. So both the nesting and the order in which layers are made are part of each network's format.
"""

from collections.abc import Iterable
from typing import Any, TypeVar

from mxlite._runtime.dialect import built_in
from mxlite._support.files import PathLike
from mxlite.context import Context, cpu
from mxlite.gluon import HybridBlock, nn
from mxlite.gluon.contrib.nn import HybridConcurrent
from mxlite.gluon.model_zoo import model_store

CPU = cpu()
Layers = Iterable[HybridBlock]
_Network = TypeVar("_Network", bound=HybridBlock)


class Classifier(HybridBlock):
    """A network in two parts, of which fine-tuning keeps `features` and replaces `output`."""

    features: nn.HybridSequential
    output: HybridBlock

    @built_in
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return self.output(self.features(x))


def chain(layers: Layers, prefix: str | None = "") -> nn.HybridSequential:
    """Run `layers` in turn. Those that an iterator makes on demand are named in the scope of `prefix`."""
    block = nn.HybridSequential(prefix=prefix)
    with block.name_scope():
        block.add(*layers)
    return block


def branches(layers: Layers, prefix: str = "") -> HybridBlock:
    """Run `layers` side by side and join their channels. They are named as in `chain`."""
    block = HybridConcurrent(axis=1, prefix=prefix)
    with block.name_scope():
        block.add(*layers)
    return block


def relu() -> HybridBlock:
    return nn.Activation("relu")


def norm_relu() -> list[HybridBlock]:
    return [nn.BatchNorm(), relu()]


def conv(channels: int, kernel: int, stride: int = 1, *, use_bias: bool = False, **options: Any) -> HybridBlock:
    """Return a convolution that is padded to keep the size at a stride of 1."""
    return nn.Conv2D(channels, kernel, stride, kernel // 2, use_bias=use_bias, **options)


def stem(channels: int) -> list[HybridBlock]:
    """Return the layers with which ResNet and DenseNet shrink an image to a quarter of its width."""
    return [conv(channels, 7, 2), *norm_relu(), nn.MaxPool2D(3, 2, 1)]


def with_weights(network: _Network, name: str, pretrained: bool, ctx: Context, root: PathLike) -> _Network:
    if pretrained:
        network.load_parameters(model_store.get_model_file(name, root), ctx=ctx)
    return network
