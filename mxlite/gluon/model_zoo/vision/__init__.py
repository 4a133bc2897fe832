"""Networks that classify images, with MXNet's parameter names, so that its weight files load.

Each has a function, like `resnet50_v1`, `vgg16_bn`, `densenet121`, `squeezenet1_1` or `mobilenet_v2_0_75`, that takes
`classes`, and `pretrained=True` for weights from ImageNet, which are kept in the folder `root`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from mxlite._support.stored_names import publish as _publish
from mxlite.errors import InvalidValueError, suggestion
from mxlite.gluon.model_zoo.vision._densenet import DenseNet, get_densenet
from mxlite.gluon.model_zoo.vision._inception import Inception3, inception_v3
from mxlite.gluon.model_zoo.vision._mobilenet import (
    RELU6,
    LinearBottleneck,
    MobileNet,
    MobileNetV2,
    get_mobilenet,
    get_mobilenet_v2,
)
from mxlite.gluon.model_zoo.vision._parts import Classifier
from mxlite.gluon.model_zoo.vision._plain import VGG, AlexNet, alexnet, get_vgg
from mxlite.gluon.model_zoo.vision._resnet import (
    BasicBlockV1,
    BasicBlockV2,
    BottleneckV1,
    BottleneckV2,
    ResNetV1,
    ResNetV2,
    get_resnet,
)
from mxlite.gluon.model_zoo.vision._squeezenet import SqueezeNet, get_squeezenet

__all__ = [
    "RELU6",
    "VGG",
    "AlexNet",
    "BasicBlockV1",
    "BasicBlockV2",
    "BottleneckV1",
    "BottleneckV2",
    "DenseNet",
    "Inception3",
    "LinearBottleneck",
    "MobileNet",
    "MobileNetV2",
    "ResNetV1",
    "ResNetV2",
    "SqueezeNet",
    "alexnet",
    "get_densenet",
    "get_mobilenet",
    "get_mobilenet_v2",
    "get_model",
    "get_resnet",
    "get_squeezenet",
    "get_vgg",
    "inception_v3",
]

_models: dict[str, Callable[..., Classifier]] = {"alexnet": alexnet, "inceptionv3": inception_v3}


def _offer(name: str, family: Callable[..., Classifier], *variant: object, **options: object) -> None:
    """Make one member of a family known to `get_model`, and give it a function in this module."""
    function: Any = partial(family, *variant, **options)
    function.__name__ = name.replace(".", "_").replace("netv2", "net_v2")
    function.__doc__ = f'Return `get_model("{name}", **kwargs)`.'
    _models[name] = globals()[function.__name__] = function
    __all__.append(function.__name__)


for _layers in (18, 34, 50, 101, 152):
    _offer(f"resnet{_layers}_v1", get_resnet, 1, _layers)
    _offer(f"resnet{_layers}_v2", get_resnet, 2, _layers)
for _layers in (11, 13, 16, 19):
    _offer(f"vgg{_layers}", get_vgg, _layers)
    _offer(f"vgg{_layers}_bn", get_vgg, _layers, batch_norm=True)
for _layers in (121, 161, 169, 201):
    _offer(f"densenet{_layers}", get_densenet, _layers)
for _version in ("1.0", "1.1"):
    _offer(f"squeezenet{_version}", get_squeezenet, _version)
for _multiplier in (1.0, 0.75, 0.5, 0.25):
    _offer(f"mobilenet{_multiplier}", get_mobilenet, _multiplier)
    _offer(f"mobilenetv2_{_multiplier}", get_mobilenet_v2, _multiplier)


def get_model(name: str, **kwargs: Any) -> Classifier:
    """Return the network called `name`, such as "resnet18_v1", "mobilenetv2_1.0" or "inceptionv3"."""
    if name.lower() not in _models:
        raise InvalidValueError(
            f"there is no model {name!r}.{suggestion(name, _models)} There are: {', '.join(sorted(_models))}"
        )
    return _models[name.lower()](**kwargs)


_publish(__name__, __all__)
