"""Data sets of users' own images. A sample is (image, label), or `transform` of the two.

Images are uint8 of shape (height, width, channels): RGB if `flag` is 1, and grey if it is 0.
"""

import os
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

from mxlite import image, recordio
from mxlite._runtime.dialect import handed_out
from mxlite._support.files import PathLike
from mxlite.errors import FileError, InvalidValueError, MissingFileError
from mxlite.gluon.data._datasets import Dataset, RecordFileDataset

Transform: TypeAlias = Callable[[Any, Any], Any] | None


def labelled(pixels: Any, label: Any, transform: Transform) -> Any:
    pixels = handed_out(pixels)
    return (pixels, label) if transform is None else transform(pixels, label)


class ImageRecordDataset(RecordFileDataset):
    """The images and labels of a `.rec` file, as `recordio.pack_img` writes them."""

    def __init__(self, filename: PathLike, flag: int = 1, transform: Transform = None) -> None:
        super().__init__(filename)
        self._flag, self._transform = flag, transform

    def __getitem__(self, idx: Any) -> Any:
        record = super().__getitem__(idx)
        try:
            header, content = recordio.unpack(record)
            pixels = image.imdecode(content, self._flag)
        except InvalidValueError as error:
            raise FileError(f"{self.filename}, record {idx}: {error}") from None
        return labelled(pixels, header.label, self._transform)


def _paths_in(folder: str) -> list[str]:
    try:
        return [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    except OSError as error:
        kind = MissingFileError if isinstance(error, FileNotFoundError) else FileError
        raise kind(f"cannot read the folder {folder}: {error.strerror}") from None


class ImageFolderDataset(Dataset):
    """The JPEG and PNG files in `root`, which has a folder for each class.

    `synsets` lists the folders' names in the order of their labels, and `items` holds each (path, label).
    """

    def __init__(self, root: PathLike, flag: int = 1, transform: Transform = None) -> None:
        self._root, self._flag, self._transform = os.path.expanduser(root), flag, transform
        self._exts = [".jpg", ".jpeg", ".png"]
        self._list_images(self._root)

    def _list_images(self, root: str) -> None:
        # Hidden folders count as classes, as in MXNet: leaving one out would shift the labels of a trained model.
        entries = _paths_in(root)
        folders = list(filter(os.path.isdir, entries))
        files = [(path, label) for label, folder in enumerate(folders) for path in _paths_in(folder)]
        self.synsets = list(map(os.path.basename, folders))
        self.items = [item for item in files if self._is_image(item[0])]
        used = {*folders, *(path for path, _ in self.items)}
        if ignored := [path for path in (*entries, *(path for path, _ in files)) if path not in used]:
            expected = f"{', '.join(self._exts)} files in a folder for each class"
            warnings.warn(f"ignoring {len(ignored)} files, such as {ignored[0]}; expected {expected}", stacklevel=3)

    def _is_image(self, path: str) -> bool:
        name = os.path.basename(path).lower()
        return name.endswith(tuple(self._exts)) and not name.startswith("._")  # macOS keeps metadata in such files.

    def __getitem__(self, idx: Any) -> Any:
        path, label = self.items[idx]
        return labelled(image.imread(path, self._flag), label, self._transform)

    def __len__(self) -> int:
        return len(self.items)
