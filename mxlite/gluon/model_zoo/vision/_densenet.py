"""DenseNet, of Huang et al. (2016), in which each layer sees the outputs of all before it in its stage."""

from collections.abc import Sequence
from typing import Any

from mxlite._support.files import PathLike
from mxlite.context import Context
from mxlite.errors import FailedCheckError
from mxlite.gluon import HybridBlock, nn
from mxlite.gluon.contrib.nn import Identity
from mxlite.gluon.model_zoo.model_store import MODELS_FOLDER
from mxlite.gluon.model_zoo.vision._parts import (
    CPU,
    Classifier,
    branches,
    chain,
    conv,
    norm_relu,
    stem,
    with_weights,
)


class DenseNet(Classifier):
    """Stages of `block_config[i]` layers. Each adds `growth_rate` channels, by way of `bn_size` times as many."""

    def __init__(
        self,
        num_init_features: int,
        growth_rate: int,
        block_config: Sequence[int],
        bn_size: int = 4,
        dropout: float = 0,
        classes: int = 1000,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)

        def grow() -> HybridBlock:
            layers = [*norm_relu(), conv(bn_size * growth_rate, 1), *norm_relu(), conv(growth_rate, 3)]
            return branches([Identity(), chain([*layers, nn.Dropout(dropout)] if dropout else layers)])

        with self.name_scope():
            channels = num_init_features
            self.features = chain(stem(channels))
            for stage, depth in enumerate(block_config, 1):
                if stage > 1:
                    channels //= 2
                    self.features.add(chain([*norm_relu(), conv(channels, 1), nn.AvgPool2D(2, 2)]))
                self.features.add(chain((grow() for _ in range(depth)), f"stage{stage}_"))
                channels += depth * growth_rate
            self.features.add(*norm_relu(), nn.AvgPool2D(7), nn.Flatten())
            self.output = nn.Dense(classes)


_GROWTH_AND_DEPTHS = {
    121: (32, (6, 12, 24, 16)),
    161: (48, (6, 12, 36, 24)),
    169: (32, (6, 12, 32, 32)),
    201: (32, (6, 12, 48, 32)),
}


def get_densenet(
    num_layers: int, pretrained: bool = False, ctx: Context = CPU, root: PathLike = MODELS_FOLDER, **kwargs: Any
) -> DenseNet:
    """Return the DenseNet with 121, 161, 169 or 201 layers."""
    if num_layers not in _GROWTH_AND_DEPTHS:
        raise FailedCheckError(f"num_layers is {num_layers!r}, expected one of {list(_GROWTH_AND_DEPTHS)}")
    growth, depths = _GROWTH_AND_DEPTHS[num_layers]
    return with_weights(DenseNet(2 * growth, growth, depths, **kwargs), f"densenet{num_layers}", pretrained, ctx, root)
