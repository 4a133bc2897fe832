"""Data sets of images, and transforms for them."""

from mxlite._support.stored_names import publish as _publish
from mxlite.gluon.data.vision import transforms
from mxlite.gluon.data.vision._files import ImageFolderDataset, ImageRecordDataset
from mxlite.gluon.data.vision._published import CIFAR10, CIFAR100, MNIST, FashionMNIST

__all__ = ["CIFAR10", "CIFAR100", "MNIST", "FashionMNIST", "ImageFolderDataset", "ImageRecordDataset", "transforms"]

_publish(__name__, __all__)
