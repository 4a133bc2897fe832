"""Inception v3, of Szegedy et al. (2015), for images of 299x299."""

from typing import Any

from mxlite._support.files import PathLike
from mxlite.context import Context
from mxlite.gluon import HybridBlock, nn
from mxlite.gluon.model_zoo.model_store import MODELS_FOLDER
from mxlite.gluon.model_zoo.vision._parts import (
    CPU,
    Classifier,
    Layers,
    branches,
    chain,
    relu,
    with_weights,
)

_ROW_3, _COLUMN_3, _ROW_7, _COLUMN_7 = (1, 3), (3, 1), (1, 7), (7, 1)
_Kernel = int | tuple[int, int]


def _unit(channels: int, kernel: _Kernel, stride: int = 1, *, is_padded: bool = True) -> HybridBlock:
    height, width = (kernel, kernel) if isinstance(kernel, int) else kernel
    padding = (height // 2, width // 2) if is_padded and stride == 1 else 0
    return chain([nn.Conv2D(channels, kernel, stride, padding, use_bias=False), nn.BatchNorm(epsilon=0.001), relu()])


def _path(*rows: tuple[int, _Kernel] | tuple[int, _Kernel, int]) -> HybridBlock:
    """Return a branch from the (channels, kernel) of each unit, with a stride where it is not 1."""
    return chain(_unit(*row) for row in rows)


def _averaged(channels: int) -> HybridBlock:
    return chain([nn.AvgPool2D(3, 1, 1), _unit(channels, 1)])


def _module_a(pooled: int) -> Layers:
    yield _path((64, 1))
    yield _path((48, 1), (64, 5))
    yield _path((64, 1), (96, 3), (96, 3))
    yield _averaged(pooled)


def _module_b() -> Layers:
    yield _path((384, 3, 2))
    yield _path((64, 1), (96, 3), (96, 3, 2))
    yield chain([nn.MaxPool2D(3, 2)])


def _module_c(inner: int) -> Layers:
    yield _path((192, 1))
    yield _path((inner, 1), (inner, _ROW_7), (192, _COLUMN_7))
    yield _path((inner, 1), (inner, _COLUMN_7), (inner, _ROW_7), (inner, _COLUMN_7), (192, _ROW_7))
    yield _averaged(192)


def _module_d() -> Layers:
    yield _path((192, 1), (320, 3, 2))
    yield _path((192, 1), (192, _ROW_7), (192, _COLUMN_7), (192, 3, 2))
    yield chain([nn.MaxPool2D(3, 2)])


def _module_e() -> Layers:
    yield _path((320, 1))
    for rows in [(384, 1)], [(448, 1), (384, 3)]:
        yield chain([_path(*rows), branches([_path((384, _ROW_3)), _path((384, _COLUMN_3))])])
    yield _averaged(192)


def _features() -> Layers:
    yield from (_unit(32, 3, 2), _unit(32, 3, is_padded=False), _unit(64, 3), nn.MaxPool2D(3, 2))
    yield from (_unit(80, 1), _unit(192, 3, is_padded=False), nn.MaxPool2D(3, 2))
    for number, pooled in enumerate((32, 64, 64), 1):
        yield branches(_module_a(pooled), f"A{number}_")
    yield branches(_module_b(), "B_")
    for number, inner in enumerate((128, 160, 160, 192), 1):
        yield branches(_module_c(inner), f"C{number}_")
    yield branches(_module_d(), "D_")
    for number in (1, 2):
        yield branches(_module_e(), f"E{number}_")
    yield from (nn.AvgPool2D(8), nn.Dropout(0.5))


class Inception3(Classifier):
    """Inception v3, without its auxiliary classifier."""

    def __init__(self, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(_features())
            self.output = nn.Dense(classes)


def inception_v3(
    pretrained: bool = False, ctx: Context = CPU, root: PathLike = MODELS_FOLDER, **kwargs: Any
) -> Inception3:
    """Return Inception v3."""
    return with_weights(Inception3(**kwargs), "inceptionv3", pretrained, ctx, root)
