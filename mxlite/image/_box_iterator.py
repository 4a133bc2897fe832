"""`ImageDetIter`: batches of augmented images, with the boxes of their objects."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mxlite._ops.arithmetic import Array
from mxlite._support.files import PathLike
from mxlite.errors import InvalidValueError
from mxlite.image._box_augmenters import CreateDetAugmenter, Sample, box_areas
from mxlite.image._iterator import ImageIter
from mxlite.io import DataDesc
from mxlite.nd import NDArray

_FIELDS = 5  # A class and a box.


class ImageDetIter(ImageIter):
    """An `ImageIter` whose labels have a row for each object, and rows of -1 up to the most that any image has.

    A stored label begins with the length of its header, at least 2, and that of a row. The rows follow the header:
    a class, then left, top, right and bottom as shares of the image, then any extras. Empty boxes are dropped.
    Without `aug_list`, further keywords go to `CreateDetAugmenter`. An image that is left with no object is skipped.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        path_imgrec: PathLike | None = None,
        path_imglist: PathLike | None = None,
        path_root: PathLike | None = None,
        path_imgidx: PathLike | None = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Any = None,
        imglist: Sequence[Sequence[Any]] | None = None,
        data_name: str = "data",
        label_name: str = "label",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        if aug_list is None:
            self.check_data_shape(data_shape)
            aug_list, kwargs = CreateDetAugmenter(data_shape, **kwargs), {}
        sources = path_imgrec, path_imglist, path_root, path_imgidx, shuffle, part_index, num_parts
        names = data_name, label_name
        super().__init__(
            batch_size, data_shape, 1, *sources, aug_list, imglist, *names, "float32", last_batch_handle, **kwargs
        )
        shapes = {self._parse_label(label).shape for label, _ in self._samples()}
        if len(widths := {width for _, width in shapes}) != 1:
            raise InvalidValueError(f"the labels have rows of {sorted(widths)} values, expected one length")
        self.label_shape: tuple[int, ...] = max(shapes)
        self.reshape(label_shape=self.label_shape)
        self.reset()

    def reshape(self, data_shape: Sequence[int] | None = None, label_shape: Sequence[int] | None = None) -> None:
        """Change the shape of an image, which the augmenters must then give, or make room for more objects."""
        if data_shape is not None:
            self.check_data_shape(data_shape)
            self.data_shape = tuple(data_shape)
            self.provide_data = [DataDesc(self.provide_data[0][0], (self.batch_size, *data_shape))]
        if label_shape is not None:
            self.check_label_shape(label_shape)
            self.label_shape = tuple(label_shape)
            self.provide_label = [DataDesc(self.provide_label[0][0], (self.batch_size, *label_shape))]

    def sync_label_shape(self, it: "ImageDetIter", verbose: bool = False) -> "ImageDetIter":
        """Give both iterators the larger of their label shapes, and return the other one."""
        shape = max(self.label_shape, it.label_shape)
        it.reshape(label_shape=shape)
        self.reshape(label_shape=shape)
        return it

    def check_label_shape(self, label_shape: Sequence[int]) -> None:
        count, width = self.label_shape
        if len(label_shape) != 2 or label_shape[0] < count or label_shape[1] != width:
            raise InvalidValueError(f"label_shape is {label_shape}, expected at least {count} rows of {width} values")

    def augmentation_transform(self, data: NDArray, label: Array) -> Sample:  # type: ignore[override]
        steps: Sequence[Any] = self.auglist
        for step in steps:
            data, label = step(data, label)
        return data, label

    def _samples(self) -> Iterator[tuple[Any, bytes]]:
        return iter(self.next_sample, None)  # It ends at StopIteration.

    def _parse_label(self, label: Any) -> Array:
        values = np.asarray(label, np.float32).ravel()
        header, width = (int(value) for value in np.nan_to_num(values[:2])) if values.size > 2 else (0, 0)
        if header < 2 or width < _FIELDS or (values.size - header) % width:
            raise InvalidValueError(
                f"{self._source} has the label {values.tolist()!r:.100}, expected the lengths of its header and of a "
                f"row, the rest of the header, and whole rows of at least {_FIELDS} values"
            )
        rows = values[header:].reshape(-1, width)
        if not (has_area := box_areas(rows) > 0).any():
            raise InvalidValueError(f"{self._source} has no object whose box has an area")
        return rows[has_area]

    def _next_example(self) -> tuple[Array, Array]:
        for label, content in self._samples():
            image, rows = self.augmentation_transform(self.imdecode(content), self._parse_label(label))
            if rows.shape[1:] != self.label_shape[1:] or len(rows) > self.label_shape[0]:
                expected = f"expected at most {self.label_shape}"
                raise InvalidValueError(f"{self._source} has a label of shape {rows.shape} when augmented, {expected}")
            if (box_areas(rows[rows[:, 0] >= 0]) > 0).any():
                padded = np.full(self.label_shape, -1, np.float32)
                padded[: len(rows)] = rows
                return self._finished(image), padded
        raise StopIteration
