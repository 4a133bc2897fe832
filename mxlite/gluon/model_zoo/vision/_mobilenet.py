"""MobileNet, of Howard et al. (2017), and MobileNetV2, of Sandler et al. (2018)."""

from collections.abc import Callable, Iterator
from typing import Any

from mxlite._runtime.dialect import built_in
from mxlite._support.files import PathLike
from mxlite.context import Context
from mxlite.gluon import HybridBlock, nn
from mxlite.gluon.model_zoo.model_store import MODELS_FOLDER
from mxlite.gluon.model_zoo.vision._parts import (
    CPU,
    Classifier,
    Layers,
    chain,
    conv,
    relu,
    with_weights,
)

# The channels of each stage, its count of units, and the stride of the first.
_STAGES_V1 = [(64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2), (1024, 2, 2)]
_STAGES_V2 = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]


def _units(stages: list[tuple[int, int, int]], multiplier: float) -> Iterator[tuple[int, int, int]]:
    """Yield the channels before and after each unit, and its stride."""
    before = 32
    for channels, count, stride in stages:
        for _ in range(count):
            yield int(before * multiplier), int(channels * multiplier), stride
            before, stride = channels, 1


def _activated(
    activation: Callable[[], HybridBlock], channels: int, kernel: int, stride: int = 1, groups: int = 1
) -> Layers:
    return conv(channels, kernel, stride, groups=groups), nn.BatchNorm(), activation()


class RELU6(HybridBlock):
    """Clip to between 0 and 6."""

    @built_in
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.clip(x, 0, 6, name="relu6")


class LinearBottleneck(HybridBlock):
    """A depthwise convolution on `t` times the input's channels, with a shortcut where shapes allow one."""

    def __init__(self, in_channels: int, channels: int, t: int, stride: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.use_shortcut = (in_channels, stride) == (channels, 1)
        wide = t * in_channels
        with self.name_scope():
            self.out = nn.HybridSequential()
            self.out.add(*_activated(RELU6, wide, 1), *_activated(RELU6, wide, 3, stride, groups=wide))
            self.out.add(conv(channels, 1), nn.BatchNorm())

    @built_in
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.elemwise_add(self.out(x), x) if self.use_shortcut else self.out(x)


class MobileNet(Classifier):
    """MobileNet, with `multiplier` times the usual channels."""

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(_activated(relu, int(32 * multiplier), 3, 2))
            for before, after, stride in _units(_STAGES_V1, multiplier):
                self.features.add(*_activated(relu, before, 3, stride, groups=before), *_activated(relu, after, 1))
            self.features.add(nn.GlobalAvgPool2D(), nn.Flatten())
            self.output = nn.Dense(classes)


class MobileNetV2(Classifier):
    """MobileNetV2, with `multiplier` times the usual channels."""

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)

        def features() -> Layers:
            yield from _activated(RELU6, int(32 * multiplier), 3, 2)
            for index, (before, after, stride) in enumerate(_units(_STAGES_V2, multiplier)):
                yield LinearBottleneck(before, after, 6 if index else 1, stride)
            yield from _activated(RELU6, int(1280 * max(multiplier, 1)), 1)
            yield nn.GlobalAvgPool2D()

        def output() -> Layers:
            yield from (conv(classes, 1, prefix="pred_"), nn.Flatten())

        with self.name_scope():
            self.features = chain(features(), "features_")
            self.output = chain(output(), "output_")


def get_mobilenet(
    multiplier: float, pretrained: bool = False, ctx: Context = CPU, root: PathLike = MODELS_FOLDER, **kwargs: Any
) -> MobileNet:
    """Return a MobileNet. There are pretrained weights for a `multiplier` of 1, 0.75, 0.5 or 0.25."""
    return with_weights(MobileNet(multiplier, **kwargs), f"mobilenet{float(multiplier)}", pretrained, ctx, root)


def get_mobilenet_v2(
    multiplier: float, pretrained: bool = False, ctx: Context = CPU, root: PathLike = MODELS_FOLDER, **kwargs: Any
) -> MobileNetV2:
    """Return a MobileNetV2. There are pretrained weights for a `multiplier` of 1, 0.75, 0.5 or 0.25."""
    return with_weights(MobileNetV2(multiplier, **kwargs), f"mobilenetv2_{float(multiplier)}", pretrained, ctx, root)
