"""Batches of images from a record file."""

import contextvars
import dataclasses
import functools
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from mxlite import nd, recordio
from mxlite._ops.checks import check_at_least
from mxlite._support import codec
from mxlite._support.lines import parsed_lines, split_line
from mxlite._support.records import RecordFile, told_apart
from mxlite.errors import FileError, InvalidValueError
from mxlite.io._augmentation import Augmentation
from mxlite.io._data_set import DataSetIter, Values, parse_options
from mxlite.io._relabelling import check_range, check_unambiguous, record_ids

_FLAG_FOR_CHANNELS = {1: codec.GREY, 3: codec.COLOR, 4: codec.UNCHANGED}


@dataclasses.dataclass(frozen=True, kw_only=True)
class _ImageOptions(Augmentation):
    path_imgrec: str
    path_imgidx: str = ""
    path_imglist: str = ""
    label_width: int = 1
    preprocess_threads: int = 4
    seed_aug: int | None = None
    mean_img: str = ""
    mean_r: float = 0
    mean_g: float = 0
    mean_b: float = 0
    mean_a: float = 0
    std_r: float = 1
    std_g: float = 1
    std_b: float = 1
    std_a: float = 1
    scale: float = 1
    max_random_contrast: float = 0
    max_random_illumination: float = 0

    def overruled(self) -> dict[str, str]:
        means, stds = ([f"{statistic}_{channel}" for channel in "rgba"] for statistic in ("mean", "std"))
        gains = [*stds, "scale", "max_random_contrast", "max_random_illumination"]
        by_dtype = {"uint8": [*gains, *means, "mean_img"], "int8": gains}.get(self.dtype.name, [])
        names = super().overruled() | dict.fromkeys(means if self.mean_img else [], "mean_img is given")
        return names | dict.fromkeys(by_dtype, f"dtype is {self.dtype}")

    def per_channel(self, statistic: str) -> Values:
        values = [getattr(self, f"{statistic}_{channel}") for channel in "rgba"[: self.data_shape[0]]]
        return np.array(values, np.float32).reshape(-1, 1, 1)


def _read_labels(path: str, width: int) -> dict[int, tuple[float, ...]]:
    def parse(line: str) -> tuple[int, tuple[float, ...]]:
        # MXNet also takes spaces here, and reads no path.
        key, *fields = (word for field in split_line(line) for word in field.split() or [""])
        if len(fields) < width:
            raise ValueError("it has too few fields")
        check_range(labels := tuple(map(float, fields[:width])))
        return int(key), labels

    keys, labels = zip(*parsed_lines(path, parse, f"an id, {width} labels and a path, between tabs"), strict=True)
    check_unambiguous(told_apart(keys, labels), path)
    return dict(zip(keys, labels, strict=True))


class ImageRecordIter(DataSetIter):
    """Batches of `batch_size` RGB images of `data_shape`, (channels, height, width), from the file `path_imgrec`.

    - Examples: `path_imgidx` lists the records to use, `path_imglist` replaces their `label_width` labels,
      `num_parts` and `part_index` pick a share, and `shuffle` orders it anew for each pass, by `seed`.
    - Geometry: `resize` sets the shorter edge and `pad` adds a border. Then comes a crop: the centre, `rand_crop`,
      `min_crop_size` to `max_crop_size`, or `random_resized_crop`. Last are `mirror` and `rand_mirror`.
    - Before the border comes any warp: `rotate`, `rotate_list` or `max_rotate_angle` in degrees, `max_shear_ratio`,
      `max_aspect_ratio`, and `min_random_scale` to `max_random_scale`, within `min_img_size` and `max_img_size`.
    - Colours: `brightness`, `contrast`, `saturation`, `random_h`, `random_s`, `random_l` and `pca_noise`.
    - Values are `(pixel - mean) * scale / std`, with `mean_r`, `std_r` and so on. `mean_img` names a file with a mean
      for each pixel, which is made if it is missing. For a `dtype` of int8 only the mean counts, and for uint8 nothing.
    """

    def __init__(self, **arguments: Any) -> None:
        options = self._options = parse_options(_ImageOptions, "ImageRecordIter", arguments)
        check_at_least(1, label_width=options.label_width, preprocess_threads=options.preprocess_threads)
        if options.dtype.kind != "f" and options.dtype.name not in ("uint8", "int8"):
            raise InvalidValueError(f"dtype is {options.dtype}, expected a floating-point type, uint8 or int8")
        self._records = RecordFile(options.path_imgrec)
        if options.path_imgidx:
            index = recordio.MXIndexedRecordIO(options.path_imgidx, options.path_imgrec, "r")
            self._offsets = sorted(index.idx[key] for key in index.keys)
        else:
            self._offsets = list(self._records.offsets())
        if not self._offsets:
            raise FileError(f"cannot read {options.path_imgrec}: it has no records")
        self._labels = _read_labels(options.path_imglist, options.label_width) if options.path_imglist else None
        if self._labels:
            check_unambiguous(record_ids(self._records, self._offsets), options.path_imgrec)
        self._random = np.random.default_rng((options.seed if options.seed_aug is None else options.seed_aug) % 2**64)
        data, label = (options.data_shape, options.dtype), ((options.label_width,), np.dtype(np.float32))
        super().__init__(options, len(self._offsets), data, label)
        self._mean = self._mean_image() if options.mean_img else options.per_channel("mean")
        self._std = options.per_channel("std")
        if not self._std.all():
            raise InvalidValueError(f"the values of std_r and the like are {self._std.ravel()}, expected no 0")

    def _mean_image(self) -> Values:
        path, shape = self._options.mean_img, self._options.data_shape
        if not os.path.exists(path):
            total = sum(self._example(offset, self._random)[0].astype(np.float64) for offset in self._offsets)
            nd.save(path, {"mean_img": nd.array(total / len(self._offsets))})
        loaded = nd.load(path)
        arrays = list(loaded.values()) if isinstance(loaded, dict) else loaded
        if (shapes := [array.shape for array in arrays]) != [shape]:
            raise FileError(f"mean_img {path} has arrays of shapes {shapes}, expected one of data_shape {shape}")
        return arrays[0].asnumpy().astype(np.float32)

    def _read(self, examples: Values) -> tuple[Values, Values]:
        options = self._options
        data = np.empty((len(examples), *options.data_shape), options.dtype)
        labels = np.empty((len(examples), options.label_width), np.float32)

        def fill(row: int, random: np.random.Generator) -> None:
            pixels, labels[row] = self._example(self._offsets[examples[row]], random)
            values = self._normalized(pixels, random)
            is_mirrored = options.mirror or (options.rand_mirror and random.random() < 0.5)
            data[row] = values[..., ::-1] if is_mirrored else values

        # The threads last for one batch, so none is lost in a fork. They take on the caller's backend.
        with ThreadPoolExecutor(options.preprocess_threads) as pool:
            jobs = [functools.partial(fill, *job) for job in enumerate(self._random.spawn(len(examples)))]
            for future in [pool.submit(contextvars.copy_context().run, job) for job in jobs]:
                future.result()
        return data, labels

    def _example(self, offset: int, random: np.random.Generator) -> tuple[Values, Values]:
        """Return an augmented image with its channels first, and its labels."""
        channels = self._options.data_shape[0]
        record, _ = self._records.read(offset)
        try:
            header, content = recordio.unpack(record or b"")
            pixels = np.atleast_3d(codec.decode(content, _FLAG_FOR_CHANNELS[channels]))
            if pixels.shape[2] != channels:
                raise InvalidValueError(f"the image has {pixels.shape[2]} channels, expected {channels}")
            return self._options.augment(pixels, random).transpose(2, 0, 1), self._label(header)
        except InvalidValueError as error:
            raise self._records.error(offset, error) from None

    def _label(self, header: recordio.IRHeader) -> Values:
        if self._labels is not None and header.id not in self._labels:
            raise InvalidValueError(f"{self._options.path_imglist} has no line for the id {header.id}")
        label = np.ravel(header.label if self._labels is None else self._labels[header.id])
        if label.size != self._options.label_width:
            raise InvalidValueError(
                f"the record has {label.size} labels, but label_width is {self._options.label_width}"
            )
        return label

    def _normalized(self, pixels: Values, random: np.random.Generator) -> Values:
        options = self._options
        if options.dtype == np.uint8:
            return pixels
        if options.dtype == np.int8:
            return np.asarray((pixels - np.floor(self._mean + 0.5)).clip(-128, 127))
        gain = options.scale * (1 + options.max_random_contrast * random.uniform(-1, 1))
        bias = options.scale * options.max_random_illumination * random.uniform(-1, 1)
        values = pixels.astype(np.float32, order="C")
        values -= self._mean
        values *= gain / self._std
        values += bias / self._std
        return values
