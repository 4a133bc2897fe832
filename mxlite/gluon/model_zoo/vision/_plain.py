"""AlexNet and VGG: convolutions one after another, then two wide dense layers."""

from collections.abc import Sequence
from typing import Any

from mxlite._support.files import PathLike
from mxlite.context import Context
from mxlite.errors import FailedCheckError
from mxlite.gluon import nn
from mxlite.gluon.model_zoo.model_store import MODELS_FOLDER
from mxlite.gluon.model_zoo.vision._parts import (
    CPU,
    Classifier,
    Layers,
    chain,
    conv,
    norm_relu,
    relu,
    with_weights,
)
from mxlite.initializer import Xavier


def _dense_layers(**options: Any) -> Layers:
    for _ in range(2):
        yield nn.Dense(4096, activation="relu", **options)
        yield nn.Dropout(0.5)


class AlexNet(Classifier):
    """The network of Krizhevsky (2014)."""

    # The (channels, kernel, stride, padding) of the convolutions before each pooling.
    _STAGES = ([(64, 11, 4, 2)], [(192, 5, 1, 2)], [(384, 3, 1, 1), (256, 3, 1, 1), (256, 3, 1, 1)])

    def __init__(self, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain([])
            for stage in self._STAGES:
                self.features.add(*(nn.Conv2D(*row, activation="relu") for row in stage), nn.MaxPool2D(3, 2))
            self.features.add(nn.Flatten(), *_dense_layers())
            self.output = nn.Dense(classes)


def alexnet(pretrained: bool = False, ctx: Context = CPU, root: PathLike = MODELS_FOLDER, **kwargs: Any) -> AlexNet:
    """Return AlexNet."""
    return with_weights(AlexNet(**kwargs), "alexnet", pretrained, ctx, root)


class VGG(Classifier):
    """The network of Simonyan and Zisserman (2014): stages of `layers[i]` convolutions with `filters[i]` channels."""

    def __init__(
        self,
        layers: Sequence[int],
        filters: Sequence[int],
        classes: int = 1000,
        batch_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if len(layers) != len(filters):
            raise FailedCheckError(f"layers is {layers} and filters is {filters}, expected equally many")
        initializer = Xavier("gaussian", "out", 2)
        with self.name_scope():
            self.features = chain([])
            for depth, channels in zip(layers, filters, strict=True):
                for _ in range(depth):
                    self.features.add(conv(channels, 3, use_bias=True, weight_initializer=initializer))
                    self.features.add(*norm_relu() if batch_norm else [relu()])
                self.features.add(nn.MaxPool2D(2, 2))
            self.features.add(*_dense_layers(weight_initializer="normal"))
            self.output = nn.Dense(classes, weight_initializer="normal")


_VGG_DEPTHS = {11: (1, 1, 2, 2, 2), 13: (2, 2, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}


def get_vgg(
    num_layers: int, pretrained: bool = False, ctx: Context = CPU, root: PathLike = MODELS_FOLDER, **kwargs: Any
) -> VGG:
    """Return the VGG with 11, 13, 16 or 19 layers."""
    if num_layers not in _VGG_DEPTHS:
        raise FailedCheckError(f"num_layers is {num_layers!r}, expected one of {list(_VGG_DEPTHS)}")
    network = VGG(_VGG_DEPTHS[num_layers], (64, 128, 256, 512, 512), **kwargs)
    return with_weights(network, f"vgg{num_layers}{'_bn' if kwargs.get('batch_norm') else ''}", pretrained, ctx, root)
