"""MNIST and CIFAR, read from the folder `root`, into which they are downloaded if need be.

A sample is a uint8 image of shape (height, width, channels) and an int32 label, or `transform` of the two.
"""

import gzip
import os
from typing import Any, ClassVar

import numpy as np

from mxlite import nd
from mxlite._support.download import fetch_files
from mxlite._support.files import PathLike, open_to_read
from mxlite.base import data_dir
from mxlite.gluon.data._datasets import Dataset
from mxlite.gluon.data.vision._files import Transform, labelled

FOLDER = os.path.join(data_dir(), "datasets", "")


class DownloadedDataset(Dataset):
    """A data set in memory. Scripts subclass it, and set `_data` and `_label` in `_get_data`."""

    _data: Any
    _label: Any

    def __init__(self, root: PathLike, transform: Transform) -> None:
        self._root, self._transform = os.path.expanduser(root), transform
        self._get_data()

    def _get_data(self) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _get_data")

    def __getitem__(self, idx: Any) -> Any:
        return labelled(self._data[idx], self._label[idx], self._transform)

    def __len__(self) -> int:
        return len(self._label)


class _Published(DownloadedDataset):
    _name: ClassVar[str]
    _archive: ClassVar[str | None] = None
    # The checksums vouch for the layout of the files too.
    _train_files: ClassVar[dict[str, str]]
    _test_files: ClassVar[dict[str, str]]

    def __init__(self, root: PathLike, train: bool, transform: Transform) -> None:
        self._train = train
        super().__init__(root, transform)

    def _get_data(self) -> None:
        files = self._train_files if self._train else self._test_files
        paths = fetch_files(self._root, files, f"gluon/dataset/{self._name}", self._archive)
        images, labels = self._parse([_read(path) for path in paths])
        self._data, self._label = nd.array(images, dtype=np.uint8), labels.astype(np.int32)

    def _parse(self, contents: list[Any]) -> tuple[Any, Any]:
        raise NotImplementedError


def _read(path: str) -> Any:
    with open_to_read(path) as file:
        return np.frombuffer(gzip.decompress(file.read()) if path.endswith(".gz") else file.read(), np.uint8)


class MNIST(_Published):
    """Handwritten digits of 28x28: 60,000 to `train` on, or else 10,000."""

    _name = "mnist"
    _train_files: ClassVar = {
        "train-images-idx3-ubyte.gz": "6c95f4b05d2bf285e1bfb0e7960c31bd3b3f8a7d",
        "train-labels-idx1-ubyte.gz": "2a80914081dc54586dbdf242f9805a6b8d2a15fc",
    }
    _test_files: ClassVar = {
        "t10k-images-idx3-ubyte.gz": "c3a25af1f52dad7f726cce8cacb138654b760d48",
        "t10k-labels-idx1-ubyte.gz": "763e7fa3757d93b0cdec073cef058b2004252c17",
    }

    def __init__(self, root: PathLike = FOLDER + _name, train: bool = True, transform: Transform = None) -> None:
        super().__init__(root, train, transform)

    def _parse(self, contents: list[Any]) -> tuple[Any, Any]:
        images, labels = contents
        return images[16:].reshape(-1, 28, 28, 1), labels[8:]  # After their headers.


class FashionMNIST(MNIST):
    """Ten kinds of clothing, in the form of `MNIST`."""

    _name = "fashion-mnist"
    _train_files: ClassVar = {
        "train-images-idx3-ubyte.gz": "0cf37b0d40ed5169c6b3aba31069a9770ac9043d",
        "train-labels-idx1-ubyte.gz": "236021d52f1e40852b06a4c3008d8de8aef1e40b",
    }
    _test_files: ClassVar = {
        "t10k-images-idx3-ubyte.gz": "626ed6a7c06dd17c0eec72fa3be1740f146a2863",
        "t10k-labels-idx1-ubyte.gz": "17f9ab60e7257a1620f4ad76bbbaf857c3920701",
    }

    def __init__(self, root: PathLike = FOLDER + _name, train: bool = True, transform: Transform = None) -> None:
        super().__init__(root, train, transform)


class CIFAR10(_Published):
    """Colour photographs of 32x32 in ten classes: 50,000 to `train` on, or else 10,000."""

    _name, _archive = "cifar10", "cifar-10-binary.tar.gz"
    _train_files: ClassVar = {
        "data_batch_1.bin": "aadd24acce27caa71bf4b10992e9e7b2d74c2540",
        "data_batch_2.bin": "c0ba65cce70568cd57b4e03e9ac8d2a5367c1795",
        "data_batch_3.bin": "1dd00a74ab1d17a6e7d73e185b69dbf31242f295",
        "data_batch_4.bin": "aab85764eb3584312d3c7f65fd2fd016e36a258e",
        "data_batch_5.bin": "26e2849e66a845b7f1e4614ae70f4889ae604628",
    }
    _test_files: ClassVar = {"test_batch.bin": "67eb016db431130d61cd03c7ad570b013799c88c"}
    _label_count, _label_column = 1, 0  # A row holds its labels, then three planes of pixels.

    def __init__(self, root: PathLike = FOLDER + _name, train: bool = True, transform: Transform = None) -> None:
        super().__init__(root, train, transform)

    def _parse(self, contents: list[Any]) -> tuple[Any, Any]:
        rows = np.concatenate(contents).reshape(-1, self._label_count + 3 * 32 * 32)
        return np.moveaxis(rows[:, self._label_count :].reshape(-1, 3, 32, 32), 1, -1), rows[:, self._label_column]


class CIFAR100(CIFAR10):
    """Photographs like those of `CIFAR10`, in 20 classes or, with `fine_label`, 100."""

    _name, _archive = "cifar100", "cifar-100-binary.tar.gz"
    _train_files: ClassVar = {"train.bin": "e207cd2e05b73b1393c74c7f5e7bea451d63e08e"}
    _test_files: ClassVar = {"test.bin": "8fb6623e830365ff53cf14adec797474f5478006"}
    _label_count = 2

    def __init__(
        self, root: PathLike = FOLDER + _name, fine_label: bool = False, train: bool = True, transform: Transform = None
    ) -> None:
        self._label_column = 1 if fine_label else 0
        super().__init__(root, train, transform)
