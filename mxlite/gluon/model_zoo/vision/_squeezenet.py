"""SqueezeNet, of Iandola et al. (2016)."""

from typing import Any

from mxlite._support.files import PathLike
from mxlite.context import Context
from mxlite.errors import FailedCheckError
from mxlite.gluon import HybridBlock, nn
from mxlite.gluon.model_zoo.model_store import MODELS_FOLDER
from mxlite.gluon.model_zoo.vision._parts import (
    CPU,
    Classifier,
    branches,
    chain,
    conv,
    relu,
    with_weights,
)

# The first convolution's channels and kernel, then the squeezed channels of the fire modules after each pooling.
_VERSIONS = {
    "1.0": (96, 7, [(16, 16, 32), (32, 48, 48, 64), (64,)]),
    "1.1": (64, 3, [(16, 16), (32, 32), (48, 48, 64, 64)]),
}


def _fire(squeezed: int) -> HybridBlock:
    def activated(channels: int, kernel: int) -> HybridBlock:
        return chain([conv(channels, kernel, use_bias=True), relu()])

    return chain([activated(squeezed, 1), branches(activated(4 * squeezed, kernel) for kernel in (1, 3))])


class SqueezeNet(Classifier):
    """SqueezeNet of `version` "1.0" or "1.1", which pools earlier and so computes less."""

    def __init__(self, version: str, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if version not in _VERSIONS:
            raise FailedCheckError(f"version is {version!r}, expected one of {list(_VERSIONS)}")
        channels, kernel, stages = _VERSIONS[version]
        with self.name_scope():
            self.features = chain([nn.Conv2D(channels, kernel, 2), relu()])
            for stage in stages:
                self.features.add(nn.MaxPool2D(3, 2, ceil_mode=True), *map(_fire, stage))
            self.features.add(nn.Dropout(0.5))
            self.output = chain([nn.Conv2D(classes, 1), relu(), nn.AvgPool2D(13), nn.Flatten()])


def get_squeezenet(
    version: str, pretrained: bool = False, ctx: Context = CPU, root: PathLike = MODELS_FOLDER, **kwargs: Any
) -> SqueezeNet:
    """Return the SqueezeNet of `version` "1.0" or "1.1"."""
    return with_weights(SqueezeNet(version, **kwargs), f"squeezenet{version}", pretrained, ctx, root)
