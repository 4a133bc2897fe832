"""Residual networks: version 1 of He et al. (2015), and version 2 (2016), which activates before it convolves."""

from collections.abc import Sequence
from typing import Any

from mxlite._runtime.dialect import built_in
from mxlite._support.files import PathLike
from mxlite.context import Context
from mxlite.errors import FailedCheckError
from mxlite.gluon import HybridBlock, nn
from mxlite.gluon.model_zoo.model_store import MODELS_FOLDER
from mxlite.gluon.model_zoo.vision._parts import (
    CPU,
    Classifier,
    Layers,
    chain,
    conv,
    norm_relu,
    stem,
    with_weights,
)


class _Unit(HybridBlock):
    """A residual unit. With `downsample`, its shortcut is a convolution that matches the body's shape."""

    def __init__(
        self, channels: int, stride: int, downsample: bool = False, in_channels: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._add_body(self._convolutions(channels, stride, in_channels))
        self.downsample = self._shortcut(conv(channels, 1, stride, in_channels=in_channels)) if downsample else None

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[HybridBlock]:
        return [conv(channels, 3, stride, in_channels=in_channels), conv(channels, 3, in_channels=channels)]

    def _add_body(self, convolutions: list[HybridBlock]) -> None:
        raise NotImplementedError

    def _shortcut(self, convolution: HybridBlock) -> HybridBlock:
        return convolution


class _UnitV1(_Unit):
    def _add_body(self, convolutions: list[HybridBlock]) -> None:
        layers = [layer for convolution in convolutions[:-1] for layer in (convolution, *norm_relu())]
        self.body = chain([*layers, convolutions[-1], nn.BatchNorm()])

    def _shortcut(self, convolution: HybridBlock) -> HybridBlock:
        return chain([convolution, nn.BatchNorm()])

    @built_in
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Activation(self.body(x) + (x if self.downsample is None else self.downsample(x)), act_type="relu")


class _UnitV2(_Unit):
    def _add_body(self, convolutions: list[HybridBlock]) -> None:
        self._steps = [(f"bn{number}", f"conv{number}") for number in range(1, len(convolutions) + 1)]
        for (norm_name, conv_name), convolution in zip(self._steps, convolutions, strict=True):
            setattr(self, norm_name, nn.BatchNorm())
            setattr(self, conv_name, convolution)

    @built_in
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        shortcut = x
        for norm_name, conv_name in self._steps:
            x = F.Activation(getattr(self, norm_name)(x), act_type="relu")
            if conv_name == "conv1" and self.downsample is not None:
                shortcut = self.downsample(x)
            x = getattr(self, conv_name)(x)
        return x + shortcut


class BasicBlockV1(_UnitV1):
    """Two 3x3 convolutions and a shortcut, as in ResNet-18 and 34."""


class BasicBlockV2(_UnitV2):
    """`BasicBlockV1` with each activation before its convolution."""


class BottleneckV1(_UnitV1):
    """A 3x3 convolution on a quarter of the channels, between two of 1x1, as in ResNet-50 and deeper."""

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[HybridBlock]:
        narrow = channels // 4
        return [
            conv(narrow, 1, stride, use_bias=True),
            conv(narrow, 3, in_channels=narrow),
            conv(channels, 1, use_bias=True),
        ]


class BottleneckV2(_UnitV2):
    """`BottleneckV1` with each activation before its convolution, and the stride in the middle."""

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[HybridBlock]:
        narrow = channels // 4
        return [conv(narrow, 1), conv(narrow, 3, stride, in_channels=narrow), conv(channels, 1)]


class _ResNet(Classifier):
    def __init__(
        self,
        block: type[HybridBlock],
        layers: Sequence[int],
        channels: Sequence[int],
        classes: int = 1000,
        thumbnail: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if len(channels) != len(layers) + 1:
            raise FailedCheckError(
                f"channels is {channels}, expected one for the stem and each of {len(layers)} stages"
            )
        with self.name_scope():
            self.features = chain(self._features(_trunk(block, layers, channels, thumbnail)))
            self.output = nn.Dense(classes, in_units=channels[-1])

    def _features(self, trunk: Layers) -> Layers:
        raise NotImplementedError


def _trunk(unit: Any, depths: Sequence[int], channels: Sequence[int], thumbnail: bool) -> Layers:
    def units(depth: int, before: int, width: int, stride: int) -> Layers:
        for _ in range(depth):
            yield unit(width, stride, width != before, in_channels=before, prefix="")
            before, stride = width, 1

    yield from [conv(channels[0], 3)] if thumbnail else stem(channels[0])
    for stage, depth in enumerate(depths, 1):
        yield chain(units(depth, channels[stage - 1], channels[stage], min(stage, 2)), f"stage{stage}_")


class ResNetV1(_ResNet):
    """Stages of `layers[i]` units of class `block`, with `channels[i + 1]`. A `thumbnail` skips the shrinking."""

    def _features(self, trunk: Layers) -> Layers:
        return [*trunk, nn.GlobalAvgPool2D()]


class ResNetV2(_ResNet):
    """`ResNetV1` for units that activate first. It normalizes its input too."""

    def _features(self, trunk: Layers) -> Layers:
        return [nn.BatchNorm(scale=False, center=False), *trunk, *norm_relu(), nn.GlobalAvgPool2D(), nn.Flatten()]


_VERSIONS = {1: (ResNetV1, BasicBlockV1, BottleneckV1), 2: (ResNetV2, BasicBlockV2, BottleneckV2)}
_DEPTHS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}


def get_resnet(
    version: int,
    num_layers: int,
    pretrained: bool = False,
    ctx: Context = CPU,
    root: PathLike = MODELS_FOLDER,
    **kwargs: Any,
) -> Classifier:
    """Return the ResNet of `version` 1 or 2 with 18, 34, 50, 101 or 152 layers."""
    if version not in _VERSIONS or num_layers not in _DEPTHS:
        raise FailedCheckError(
            f"there is no ResNet of version {version!r} with {num_layers!r} layers; "
            f"expected one of {list(_VERSIONS)} and one of {list(_DEPTHS)}"
        )
    kind, basic, bottleneck = _VERSIONS[version]
    unit, width = (basic, 64) if num_layers < 50 else (bottleneck, 256)
    network = kind(unit, _DEPTHS[num_layers], [64, width, 2 * width, 4 * width, 8 * width], **kwargs)
    return with_weights(network, f"resnet{num_layers}_v{version}", pretrained, ctx, root)
