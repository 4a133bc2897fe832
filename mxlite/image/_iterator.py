"""`ImageIter`: batches of augmented images, from record files or from lists of image files."""

import os
import random
import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from mxlite import nd, recordio
from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import check_at_least
from mxlite._support.files import PathLike, open_to_read
from mxlite._support.lines import parsed_lines, split_line
from mxlite._support.records import RecordFile, told_apart
from mxlite.errors import FailedCheckError, FileError, InvalidValueError, check_choice, listed
from mxlite.image._augmenters import CreateAugmenter, Step
from mxlite.image._decoding import imdecode
from mxlite.io import DataBatch, DataDesc, DataIter
from mxlite.io._relabelling import check_range, check_unambiguous, record_ids
from mxlite.nd import NDArray

_Listing: TypeAlias = dict[Any, tuple[NDArray, str]]  # The labels and the file of each key.
_Example: TypeAlias = tuple[Array, Array]  # An image and its labels.


def _exact_labels(labels: Any, dtype: str) -> NDArray:
    """Return the labels in `dtype`. That must change no integer, and make none of a fraction."""
    given = np.ravel(labels)
    if dtype == "float32" and given.dtype.kind == "f":
        check_range(given.tolist())
    stored = nd.array(given, dtype=dtype)
    if "i" in (np.dtype(dtype).kind, given.dtype.kind) and stored.asnumpy().tolist() != given.tolist():
        raise InvalidValueError(f"the labels are {given.tolist()!r:.100}, which dtype {dtype} cannot hold")
    return stored


def _read_listing(path: PathLike, dtype: str) -> tuple[list[Any], _Listing]:
    """Return the key of each line, and what they stand for."""

    def parse(line: str) -> tuple[int, tuple[tuple[float, ...], str], NDArray]:
        if len(fields := split_line(line)) < 3:
            raise ValueError(f"it has {len(fields)} of at least 3 fields")
        key, *texts, name = fields
        labels = tuple(int(text) if text.isdecimal() else float(text) for text in texts)
        return int(key), (labels, name), _exact_labels(labels, dtype)

    lines = parsed_lines(path, parse, "a key, labels and a file name, with tabs between them")
    numbers, meanings, labels = zip(*lines, strict=True)
    keys = told_apart(numbers, meanings)
    return keys, {key: (label, name) for key, label, (_, name) in zip(keys, labels, meanings, strict=True)}


class ImageIter(DataIter):
    """Batches of images of `data_shape`, (3, height, width), each passed through `aug_list`.

    Images come from the record file `path_imgrec`, which needs its index `path_imgidx` to be shuffled or split into
    `num_parts`. Or they are files under `path_root`, named in the list file `path_imglist` or in `imglist`, whose items
    are [label, name]. A list given with a record file replaces its labels, which have the given `dtype`.

    Without `aug_list`, further keywords go to `CreateAugmenter`. `last_batch_handle` says what becomes of a short last
    batch: 'pad' fills it from the start, 'discard' drops it, and 'roll_over' begins the next pass with it.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        label_width: int = 1,
        path_imgrec: PathLike | None = None,
        path_imglist: PathLike | None = None,
        path_root: PathLike | None = None,
        path_imgidx: PathLike | None = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Sequence[Step] | None = None,
        imglist: Sequence[Sequence[Any]] | None = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: str = "float32",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        super().__init__(batch_size)
        check_at_least(1, batch_size=batch_size, label_width=label_width, num_parts=num_parts)
        check_choice("dtype", dtype, ["float32", "float64", "int32", "int64"])
        check_choice("last_batch_handle", last_batch_handle, ["pad", "discard", "roll_over"])
        if not 0 <= part_index < num_parts:
            raise FailedCheckError(f"part_index is {part_index}, expected 0 to {num_parts - 1}")
        self.check_data_shape(data_shape)
        self.data_shape, self.label_width, self._dtype = tuple(data_shape), label_width, dtype
        self.path_root, self.shuffle, self.last_batch_handle = path_root, shuffle, last_batch_handle
        self.auglist = CreateAugmenter(data_shape, **kwargs) if aug_list is None else aug_list
        self.provide_data = [DataDesc(data_name, (batch_size, *data_shape))]
        label_shape = (batch_size, label_width) if label_width > 1 else (batch_size,)
        self.provide_label = [DataDesc(label_name, label_shape, np.dtype(dtype).type)]

        overruled = {
            "aug_list is given": [] if aug_list is None else list(kwargs),
            "path_imglist is given": ["imglist"] if path_imglist and imglist is not None else [],
            "there is no path_imgrec": ["path_imgidx"] if path_imgidx and not path_imgrec else [],
        }
        for reason, names in overruled.items():
            if names:
                warnings.warn(f"ImageIter ignores {listed(names)}, as {reason}", stacklevel=2)

        self.imglist: _Listing | None = None
        if path_imglist:
            listed_keys, self.imglist = _read_listing(path_imglist, dtype)
        elif imglist is not None:
            self.imglist = dict(enumerate(((_exact_labels(item[:-1], dtype), item[-1]) for item in imglist), 1))
            listed_keys = list(self.imglist)
        self.imgrec: Any = None
        self.seq: list[Any] | None = None  # The keys in their order, or None to read a record file straight through.
        if path_imgrec and path_imgidx:
            self.imgrec = recordio.MXIndexedRecordIO(path_imgidx, path_imgrec, "r")
            self.seq = list(self.imgrec.keys)
        elif path_imgrec and (shuffle or num_parts > 1):
            raise FailedCheckError("a record file needs path_imgidx to be shuffled or split into parts")
        elif path_imgrec:
            self.imgrec = recordio.MXRecordIO(path_imgrec, "r")
        elif self.imglist is not None:
            self.seq = listed_keys
        else:
            raise FailedCheckError("there are no images: give path_imgrec, path_imglist or imglist")
        if path_imgrec and self.imglist is not None:
            records = RecordFile(path_imgrec)
            check_unambiguous(self.imglist, path_imglist)
            check_unambiguous(self.seq or record_ids(records, records.offsets()), path_imgidx or path_imgrec)
        self.num_image = None if self.seq is None else len(self.seq) // num_parts
        if self.seq is not None and self.num_image is not None:
            self.seq = self.seq[part_index * self.num_image :][: self.num_image]

        self._left_over: list[_Example] = []
        self._source = "an image"  # Names the latest sample, for errors.
        self.reset()

    def reset(self) -> None:
        if self.shuffle and self.seq is not None:
            random.shuffle(self.seq)
        self._rewind()
        self._has_ended = False

    def hard_reset(self) -> None:
        """Start another pass, without the images that 'roll_over' kept."""
        self._left_over = []
        self.reset()

    def _rewind(self) -> None:
        self.cur = 0
        if self.seq is None:
            self.imgrec.reset()

    def next_sample(self) -> tuple[Any, bytes]:
        """Return the next label and the bytes of its image, or raise `StopIteration`."""
        if self.seq is not None and self.cur >= len(self.seq):
            raise StopIteration
        key = self.cur if self.seq is None else self.seq[self.cur]
        self.cur += 1
        if self.imgrec is None and self.imglist is not None:
            label, name = self.imglist[key]
            self._source = repr(str(name))
            return label, self.read_image(name)
        record = self.imgrec.read() if self.seq is None else self.imgrec.read_idx(key)
        if record is None:
            raise StopIteration
        self._source = f"record {key} of {self.imgrec.uri}"
        header, content = recordio.unpack(record)
        if self.imglist is None:
            return header.label, content
        key = header.id if self.seq is None else key
        if key not in self.imglist:
            raise InvalidValueError(f"{self._source} has the key {key}, which the list of labels lacks")
        return self.imglist[key][0], content

    def _next_example(self) -> _Example:
        label, content = self.next_sample()
        image = self._finished(self.augmentation_transform(self.imdecode(content)))
        labels = np.ravel(np.asarray(label))
        if labels.size != self.label_width:
            raise InvalidValueError(f"{self._source} has {labels.size} labels, but label_width is {self.label_width}")
        return image, labels

    def _finished(self, augmented: NDArray) -> Array:
        image = self.postprocess_data(augmented).asnumpy()
        if image.shape != self.data_shape:
            raise InvalidValueError(
                f"{self._source} has shape {image.shape} when augmented, expected {self.data_shape}"
            )
        return image

    def _fill(self, examples: list[_Example]) -> bool:
        """Add examples until they make a batch or the pass ends, and tell whether they do."""
        try:
            while len(examples) < self.batch_size:
                examples.append(self._next_example())
        except StopIteration:
            self._rewind()
        return len(examples) == self.batch_size

    def next(self) -> DataBatch:
        if self._has_ended:
            raise StopIteration
        examples, self._left_over = self._left_over, []
        pad = self.batch_size - len(examples) if examples else 0
        if not self._fill(examples):
            if self.last_batch_handle == "roll_over":
                self._left_over = examples
            if not examples or self.last_batch_handle != "pad":
                raise StopIteration
            pad, self._has_ended = self.batch_size - len(examples), True
            self._fill(examples)
            examples = (examples * self.batch_size)[: self.batch_size]  # A batch may be many times the data set.
        images, labels = (np.stack(arrays) for arrays in zip(*examples, strict=True))
        return DataBatch(
            [nd.array(images)], [_exact_labels(labels, self._dtype).reshape(self.provide_label[0][1])], pad
        )

    # The steps from a file to an example, which subclasses call and replace.

    def check_data_shape(self, data_shape: Sequence[int]) -> None:
        if len(data_shape) != 3 or data_shape[0] != 3:
            raise InvalidValueError(f"data_shape is {data_shape}, expected (3, height, width)")

    def check_valid_image(self, data: Any) -> None:
        if not np.ndim(data[0]):
            raise InvalidValueError(f"{self._source} has no pixels")

    def read_image(self, fname: str) -> bytes:
        with open_to_read(os.path.join(self.path_root or "", fname)) as file:
            return file.read()

    def imdecode(self, s: bytes) -> NDArray:
        try:
            return imdecode(s)
        except InvalidValueError as error:
            raise FileError(f"{self._source}: {error}") from None

    def augmentation_transform(self, data: NDArray) -> NDArray:
        for step in self.auglist:
            data = step(data)
        return data

    def postprocess_data(self, datum: NDArray) -> NDArray:
        return nd.transpose(datum, axes=(2, 0, 1))
