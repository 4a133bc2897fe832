"""Data for scripts and their tests: downloads, MNIST, and a batch without end."""

import gzip
import os
from collections.abc import Sequence

import numpy as np

from mxlite import io
from mxlite._ops.arithmetic import Array
from mxlite._support import download as _download
from mxlite._support.files import PathLike, atomic_write
from mxlite.gluon.data.vision import MNIST
from mxlite.gluon.data.vision._published import FOLDER


def download(
    url: str, fname: PathLike | None = None, dirname: PathLike | None = None, overwrite: bool = False, retries: int = 5
) -> str:
    """Save `url` as `fname`, by default its own name, in `dirname` unless it is there, and return the path."""
    return _download.download(url, os.path.join(dirname or "", fname or ""), overwrite, retries=retries)


def _mnist_folder() -> str:
    """Return the working folder if MXNet has downloaded the files to it, or else the usual one."""
    return "." if all(map(os.path.isfile, MNIST._train_files | MNIST._test_files)) else FOLDER + "mnist"


def get_mnist() -> dict[str, Array]:
    """Return "train_data" and "test_data", of shape (count, 1, 28, 28) from 0 to 1, "train_label" and "test_label"."""
    arrays = {}
    for part in ("train", "test"):
        images, labels = MNIST(_mnist_folder(), train=part == "train")[:]
        arrays[f"{part}_data"] = images.asnumpy().reshape(-1, 1, 28, 28) / np.float32(255)
        arrays[f"{part}_label"] = labels.astype(np.int8)
    return arrays


def get_mnist_ubyte() -> None:
    """Put MNIST's four files, unpacked, in the folder `data`."""
    for name, sha1 in (MNIST._train_files | MNIST._test_files).items():
        if not os.path.exists(target := os.path.join("data", name.removesuffix(".gz"))):
            (source,) = _download.fetch_files(_mnist_folder(), {name: sha1}, "gluon/dataset/mnist")
            os.makedirs("data", exist_ok=True)
            with gzip.open(source) as packed, atomic_write(target) as file:
                file.write(packed.read())


def get_mnist_iterator(
    batch_size: int, input_shape: Sequence[int], num_parts: int = 1, part_index: int = 0
) -> tuple[io.MNISTIter, io.MNISTIter]:
    """Return iterators over MNIST's training and test images, which are flat unless `input_shape` has three axes."""
    get_mnist_ubyte()
    options = {
        "batch_size": batch_size,
        "flat": len(input_shape) != 3,
        "num_parts": num_parts,
        "part_index": part_index,
    }
    train, test = (
        io.MNISTIter(image=f"data/{part}-images-idx3-ubyte", label=f"data/{part}-labels-idx1-ubyte", **options)
        for part in ("train", "t10k")
    )
    return train, test


class DummyIter(io.DataIter):
    """Give the first batch of `real_iter` without end, to time a model apart from its input."""

    def __init__(self, real_iter: io.DataIter) -> None:
        super().__init__(real_iter.batch_size)
        self.provide_data, self.provide_label = real_iter.provide_data, real_iter.provide_label
        self.the_batch = next(real_iter)

    def next(self) -> io.DataBatch:
        return self.the_batch
