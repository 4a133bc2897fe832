"""Operators that pool regions of interest to a fixed grid of bins.

A region is a row of `rois`: the index of an image, and coordinates that `spatial_scale` takes to pixels of `data`.
A negative index marks padding and gives zeros. A coordinate that is not finite gives NaN.
"""

import itertools
import math
from typing import ClassVar

import numpy as np

from mxlite._ops.arithmetic import Array, round_half_away, widened
from mxlite._ops.checks import check_at_least, check_rank, check_same_dtype, check_shape
from mxlite._ops.reference_gradient import with_reference_gradient
from mxlite._ops.vision.interpolation import (
    Taps,
    check_images,
    clamped_taps,
    gather,
    image_taps,
    pixel_table,
    scatter,
    slope_taps,
    sparse_taps,
    table_images,
)
from mxlite._runtime import Operator, Shape, Spec, operator
from mxlite.errors import InvalidIndexError, InvalidTypeError, InvalidValueError

# Limits on the samples of one region, whose number follows from values and so could exhaust memory.
_MOST_SAMPLES_ALONG_AXIS = 2**16
_MOST_ROTATED_SAMPLES = 2**20


class _Regions(Operator):
    """The loop over regions. By default a bin is a weighted sum of pixels, which `taps` describes."""

    coordinates: ClassVar[int] = 4

    def pooled_shape(self, data: Spec) -> Shape:
        """Validate the attributes, and return the channels, height and width of one region's output."""
        raise NotImplementedError

    def taps(self, image: int, box: Array, extents: Shape, *own: Array) -> Taps:
        """Return each bin's taps in the pixel table of `planes`. `own` is the region's part of any further input."""
        raise NotImplementedError

    def planes(self, data: Array, *extra: Array) -> Array:
        """Split the channels of `data`, so that a bin reads all channels of one image of the result."""
        return data

    def pool(self, table: Array, image: int, box: Array, extents: Shape, *own: Array) -> Array:
        return np.moveaxis(gather(table, self.taps(image, box, extents, *own)), -1, -3)

    def is_read(self, images: Array, batch: int) -> Array:
        """Tell which of these image indices are not padding."""
        for stray in images[~(images < batch)]:
            raise InvalidIndexError(f"rois names image {stray}, but data has {batch} images")
        return images > -1

    def infer(self, data: Spec, rois: Spec) -> Spec:
        check_images(data)
        check_same_dtype({"data": data, "rois": rois})
        reason = f"a region is an image's index and {self.coordinates} coordinates"
        check_shape("rois", rois, (*rois.shape[:1], 1 + self.coordinates), reason)
        return Spec((rois.shape[0], *self.pooled_shape(data)), data.dtype)

    def reference(self, data: Array, rois: Array, *further: Array | None) -> Array:
        extra = [widened(array) for array in further if array is not None]
        table, rois, shape = pixel_table(self.planes(data, *extra)), widened(rois), self.pooled_shape(data)
        result = np.zeros((len(rois), *shape), table.dtype)
        for row in np.flatnonzero(self.is_read(rois[:, 0], len(data))):
            if np.isfinite(rois[row]).all():
                image, box, own = int(rois[row, 0]), rois[row, 1:], (array[row] for array in extra)
                result[row] = self.pool(table, image, box, data.shape[2:], *own).reshape(shape)
            else:
                result[row] = np.nan
        return result

    def unpool(
        self, of_table: Array, grad: Array, table: Array, image: int, box: Array, extents: Shape, *own: Array
    ) -> None:
        """Add one region's share to the gradient of the table."""
        scatter(of_table, self.taps(image, box, extents, *own), _channels_last(grad, table))

    def differentiated(self, rois: Array, batch: int) -> Array:
        """Return the rows of the regions that pass a gradient on."""
        return np.flatnonzero(self.is_read(rois[:, 0], batch) & np.isfinite(rois).all(1))

    def reference_gradient(self, grad: Array, data: Array, rois: Array, *extra: Array) -> Array:
        places = self.planes(np.arange(data.size).reshape(data.shape), *extra)
        table = pixel_table(self.planes(data, *extra))
        of_table, result = np.zeros_like(table), np.empty(data.size, table.dtype)
        for row in self.differentiated(rois, len(data)):
            image, box, own = int(rois[row, 0]), rois[row, 1:], (array[row] for array in extra)
            self.unpool(of_table, grad[row], table, image, box, data.shape[2:], *own)
        result[places] = table_images(of_table, places.shape)
        result = result.reshape(data.shape)
        for image in rois[self.is_read(rois[:, 0], len(data)) & ~np.isfinite(rois).all(1), 0]:
            result[... if np.isnan(image) else int(image)] = np.nan  # The region may be anywhere.
        return result


class _Rectangular(_Regions):
    pooled_size: tuple[int, ...]
    spatial_scale: float

    def pooled_shape(self, data: Spec) -> Shape:
        if len(self.pooled_size) != 2:
            raise InvalidValueError(f"pooled_size is {self.pooled_size}, expected a height and a width")
        check_at_least(1, pooled_size=self.pooled_size)
        check_at_least(0, spatial_scale=self.spatial_scale)
        return (data.shape[1], *self.pooled_size)


@with_reference_gradient
@operator("ROIPooling", inputs=["data", "rois"])
class ROIPooling(_Rectangular):
    """Return the maximum of each of `pooled_size` bins in each region, a row of image index and corners in `rois`.

    Corners are scaled by `spatial_scale` and rounded. An empty bin, or an index that names no image, gives 0.
    """

    def is_read(self, images: Array, batch: int) -> Array:
        return ~((images <= -1) | (images >= batch))

    def windows(self, box: Array, extents: Shape) -> list[list[slice]]:
        """Return the rows of pixels that each row of bins covers, and likewise the columns."""
        first, last = _corners(round_half_away(box * self.spatial_scale))
        found = []
        for start, size, bins, extent in zip(first, last - first + 1, self.pooled_size, extents, strict=True):
            edges = _edges(max(size, 1), bins, box)
            spans = np.stack([np.floor(edges[:-1]), np.ceil(edges[1:])], 1) + start
            found.append([slice(*span) for span in np.fmin(np.fmax(spans, 0), extent).astype(int).tolist()])
        return found

    def pool(self, table: Array, image: int, box: Array, extents: Shape, *own: Array) -> Array:
        area, (rows, columns) = math.prod(extents), self.windows(box, extents)
        pixels = table[image * area : (image + 1) * area].reshape(*extents, table.shape[1])
        left = columns[0].start
        strips = _maxima(pixels[:, left : columns[-1].stop], rows).swapaxes(0, 1)
        return _maxima(strips, [slice(span.start - left, span.stop - left) for span in columns]).T

    def unpool(
        self, of_table: Array, grad: Array, table: Array, image: int, box: Array, extents: Shape, *own: Array
    ) -> None:
        pixels = image * math.prod(extents) + np.arange(math.prod(extents)).reshape(extents)
        bins = zip(itertools.product(*self.windows(box, extents)), grad.reshape(len(grad), -1).T, strict=True)
        for window, share in bins:
            if (covered := pixels[window].ravel()).size:
                of_table[covered[table[covered].argmax(0)], np.arange(len(grad))] += share


class _Aligned(_Rectangular):
    """Regions whose coordinates are not rounded, and so have a gradient."""

    def box_gradient(self, grad: Array, table: Array, image: int, box: Array, extents: Shape) -> Array:
        """Return the gradient of one region's coordinates, given that of its bins with the channels last."""
        raise NotImplementedError

    def reference_gradient(self, grad: Array, data: Array, rois: Array, *extra: Array) -> Array:
        table, of_rois = pixel_table(self.planes(data)), np.zeros_like(rois)
        of_rois[self.is_read(rois[:, 0], len(data)), 1:] = np.nan
        for row in self.differentiated(rois, len(data)):
            of_bins = np.moveaxis(grad[row], 0, -1)
            of_rois[row, 1:] = self.box_gradient(of_bins, table, int(rois[row, 0]), rois[row, 1:], data.shape[2:])
        return [super().reference_gradient(grad, data, rois), of_rois]


@with_reference_gradient
@operator("_contrib_ROIAlign", inputs=["data", "rois"])
class ROIAlign(_Aligned):
    """Average bilinear samples in each of `pooled_size` bins of each region, a row of image index and corners.

    A bin has `sample_ratio` samples along each axis, by default one for each pixel, and a region at most 65,536.
    `aligned` puts pixel centres at halves, and lets a region be smaller than a pixel. With `position_sensitive`,
    each bin has channels of its own. A negative image index gives zeros.
    """

    sample_ratio: int = -1
    position_sensitive: bool = False
    aligned: bool = False

    def pooled_shape(self, data: Spec) -> Shape:
        channels, *bins = super().pooled_shape(data)
        if not self.position_sensitive:
            return (channels, *bins)
        if channels % math.prod(bins):
            raise InvalidValueError(f"data has {channels} channels, expected equally many for each of {bins} bins")
        return (channels // math.prod(bins), *bins)

    def planes(self, data: Array, *extra: Array) -> Array:
        return _by_position(data, math.prod(self.pooled_size)) if self.position_sensitive else data

    def taps(self, image: int, box: Array, extents: Shape, *own: Array, slope: int | None = None) -> Taps:
        """With `slope`, return the taps' derivative by that coordinate of `box`."""
        first, last = _corners(box * self.spatial_scale - (0.5 if self.aligned else 0))
        least, axes = 0 if self.aligned else 1, []
        for axis, (start, span, bins, extent) in enumerate(
            zip(first, last - first, self.pooled_size, extents, strict=True)
        ):
            offsets = _samples(np.maximum(span, least), bins, self.sample_ratio)
            position = start + offsets
            taps = clamped_taps(position, extent, _misses(position, extent))
            if slope is not None and slope % 2 != axis:  # x comes before y.
                share = offsets / span if span > least else 0  # Of the last corner in a position.
                taps = slope_taps(taps, _is_inside(position, extent) * (share if slope > 1 else 1 - share))
            axes.append(_mean_taps(taps, extent, position.shape[-1]))
        count = math.prod(self.pooled_size)
        plane = image * count + np.arange(count).reshape(self.pooled_size) if self.position_sensitive else image
        return image_taps(_as_rows(axes[0]), axes[1], extents, plane)

    def box_gradient(self, grad: Array, table: Array, image: int, box: Array, extents: Shape) -> Array:
        slopes = (gather(table, self.taps(image, box, extents, slope=slope)) for slope in range(4))
        return [(each * grad).sum() * self.spatial_scale for each in slopes]


@with_reference_gradient
@operator("_contrib_RROIAlign", inputs=["data", "rois"])
class RROIAlign(_Aligned):
    """Apply `ROIAlign` to rotated regions: rows of image index, centre x and y, width, height and degrees.

    A region may have at most 2**20 samples.
    """

    coordinates = 5

    sampling_ratio: int = -1

    def _grid(self, box: Array) -> tuple[Array, Array, tuple[Array, Array]]:
        """Return the samples' offsets down and across the region, and their y and x. The bins' axes come first."""
        (x, y, width, height), angle = box[:4] * self.spatial_scale, np.radians(box[4])
        sizes = np.maximum([height, width], 1)
        down, across = (
            _samples(size, bins, self.sampling_ratio) - size / 2
            for size, bins in zip(sizes, self.pooled_size, strict=True)
        )
        _check_samples(down.size * across.size, _MOST_ROTATED_SAMPLES)
        down, across, cos, sin = down[:, None, :, None], across[:, None, :], np.cos(angle), np.sin(angle)
        return down, across, (down * cos - across * sin + y, across * cos + down * sin + x)

    def _mean_over_bins(self, image: int, positions: tuple[Array, Array], extents: Shape, *moves: Array) -> Taps:
        """Given how y and x move, return the derivative of the taps."""
        rows, columns = (clamped_taps(at, n, _misses(at, n)) for at, n in zip(positions, extents, strict=True))
        pixel, weight = image_taps(rows, columns, extents, image)
        if moves:
            down, across = (_is_inside(at, n) * move for at, n, move in zip(positions, extents, moves, strict=True))
            weight = image_taps(slope_taps(rows, down), columns, extents, image).weight
            weight = weight + image_taps(rows, slope_taps(columns, across), extents, image).weight
        weight = weight / math.prod(positions[0].shape[2:])
        return Taps(pixel.reshape(*self.pooled_size, -1), weight.reshape(*self.pooled_size, -1))

    def taps(self, image: int, box: Array, extents: Shape, *own: Array) -> Taps:
        return self._mean_over_bins(image, self._grid(box)[2], extents)

    def box_gradient(self, grad: Array, table: Array, image: int, box: Array, extents: Shape) -> Array:
        (down, across, positions), scale = self._grid(box), self.spatial_scale
        cos, sin = np.cos(np.radians(box[4])), np.sin(np.radians(box[4]))
        wider, taller = (
            offsets / size if size * scale > 1 else 0 for offsets, size in ((across, box[2]), (down, box[3]))
        )
        turned = np.radians(-down * sin - across * cos), np.radians(down * cos - across * sin)
        moves = (0, scale), (scale, 0), (-wider * sin, wider * cos), (taller * cos, taller * sin), turned
        return [(gather(table, self._mean_over_bins(image, positions, extents, *move)) * grad).sum() for move in moves]


class _PositionSensitive(_Regions):
    """R-FCN's pooling. Each subclass declares `pooled_size` and `group_size` itself, as their orders differ."""

    spatial_scale: float
    output_dim: int

    def _check_groups(self, data: Spec, bins: int, groups: int) -> Shape:
        check_at_least(0, spatial_scale=self.spatial_scale)
        check_at_least(1, output_dim=self.output_dim, pooled_size=bins, group_size=groups)
        expected = (data.shape[0], self.output_dim * groups**2, *data.shape[2:])
        check_shape("data", data, expected, f"each of {groups}x{groups} positions has {self.output_dim} channels")
        return (self.output_dim, bins, bins)

    def _region(self, box: Array) -> tuple[Array, Array]:
        """Return the start and the size of a region, each as y and x."""
        first, last = _corners(round_half_away(box))
        start = first * self.spatial_scale
        return start, np.maximum((last + 1) * self.spatial_scale - start, 0.1)


@with_reference_gradient
@operator("_contrib_PSROIPooling", inputs=["data", "rois"])
class PSROIPooling(_PositionSensitive):
    """Average the pixels in each bin of each region, a row of image index and corners, from channels of its own.

    `data` has `output_dim` times `group_size` squared channels, and `group_size` defaults to `pooled_size`.
    """

    pooled_size: int
    group_size: int = 0

    @property
    def _groups(self) -> int:
        return self.group_size or self.pooled_size

    def pooled_shape(self, data: Spec) -> Shape:
        return self._check_groups(data, self.pooled_size, self._groups)

    def planes(self, data: Array, *extra: Array) -> Array:
        return _by_position(data, self._groups**2)

    def taps(self, image: int, box: Array, extents: Shape, *own: Array) -> Taps:
        axes = []
        for start, size, extent in zip(*self._region(box), extents, strict=True):
            edges, pixels = _edges(size, self.pooled_size, box)[:, None] + start, np.arange(extent)
            is_covered = (pixels >= np.floor(edges[:-1])) & (pixels < np.ceil(edges[1:]))
            axes.append(sparse_taps(is_covered / np.maximum(is_covered.sum(1, keepdims=True), 1)))
        return image_taps(_as_rows(axes[0]), axes[1], extents, _plane(image, self.pooled_size, self._groups))


@with_reference_gradient
@operator("_contrib_DeformablePSROIPooling", inputs=["data", "rois", "trans?"])
class DeformablePSROIPooling(_PositionSensitive):
    """Apply `PSROIPooling` with shifted bins, each the mean of those of its bilinear samples that meet the image.

    `trans` has shape (regions, 2 * classes, part_size, part_size), and is absent if `no_trans`. Times `trans_std`, it
    gives shifts along x and y as shares of the region's size. Each class moves its share of the output's channels.
    """

    group_size: int
    pooled_size: int
    part_size: int = 0
    sample_per_part: int = 1
    trans_std: float = 0.0
    no_trans: bool = False

    def used_inputs(self) -> list[str]:
        return ["data", "rois"] if self.no_trans else ["data", "rois", "trans"]

    def pooled_shape(self, data: Spec) -> Shape:
        check_at_least(1, sample_per_part=self.sample_per_part)
        _check_samples(self.pooled_size**2 * self.sample_per_part, _MOST_SAMPLES_ALONG_AXIS)
        return self._check_groups(data, self.pooled_size, self.group_size)

    def infer(self, data: Spec, rois: Spec, trans: Spec | None = None) -> Spec:
        output = super().infer(data, rois)
        if (trans is None) != self.no_trans:
            raise InvalidTypeError(
                f"no_trans is {self.no_trans}, but trans is {'missing' if trans is None else 'given'}"
            )
        if trans is not None:
            check_same_dtype({"data": data, "trans": trans})
            check_rank(trans, 4, 4, "trans")
            classes, parts = max(trans.shape[1] // 2, 1), self.part_size or self.pooled_size
            reason = "each region has two shifts for each class and part"
            check_shape("trans", trans, (rois.shape[0], 2 * classes, parts, parts), reason)
            if self.output_dim % classes:
                raise InvalidValueError(f"trans has {classes} classes, expected a divisor of output_dim")
        return output

    def planes(self, data: Array, *extra: Array) -> Array:
        classes = extra[0].shape[1] // 2 if extra else 1
        by_class = data.reshape(len(data) * classes, data.shape[1] // classes, *data.shape[2:])
        return _by_position(by_class, self.group_size**2)

    def taps(self, image: int, box: Array, extents: Shape, *own: Array, slope_axis: int | None = None) -> Taps:
        """With `slope_axis`, return the taps' derivative by the bins' positions along that axis."""
        bins, samples = self.pooled_size, self.sample_per_part
        trans = own[0] if own else np.zeros((2, 1, 1), box.dtype)
        shifts = trans[self._parts(trans)].reshape(-1, 2, bins, bins).swapaxes(0, 1)[::-1] * self.trans_std
        places = np.indices((bins, bins), box.dtype)
        axes = []
        for axis, (start, size, extent) in enumerate(zip(*self._region(box), extents, strict=True)):
            corner = places[axis] * (size / bins) + (start - 0.5) + shifts[axis] * size
            position = corner[..., None] + np.arange(samples, dtype=box.dtype) * (size / bins / samples)
            is_outside = (position < -0.5) | (position > extent - 0.5)
            taps = clamped_taps(position, extent, is_outside)
            if axis == slope_axis:
                taps = slope_taps(taps, _is_inside(position, extent))
            axes.append(_mean_taps(taps, extent, np.maximum((~is_outside).sum(-1, keepdims=True), 1)))
        classes = shifts.shape[1]
        plane = _plane(image * classes + np.arange(classes)[:, None, None], bins, self.group_size)
        return image_taps(axes[0], axes[1], extents, plane)

    def _parts(self, trans: Array) -> tuple[Array, ...]:
        """Return the index of the shift of each bin."""
        part = np.arange(self.pooled_size) * trans.shape[-1] // self.pooled_size
        return ..., part[:, None], part

    def reference_gradient(self, grad: Array, data: Array, rois: Array, *extra: Array) -> Array:
        (trans,) = extra
        if trans is None:
            return super().reference_gradient(grad, data, rois)
        table, of_trans = pixel_table(self.planes(data, trans)), np.zeros_like(trans)
        for row in self.differentiated(rois, len(data)):
            image, box = int(rois[row, 0]), rois[row, 1:]
            for axis, size in enumerate(self._region(box)[1]):
                slopes = gather(table, self.taps(image, box, data.shape[2:], trans[row], slope_axis=axis))
                of_shifts = (slopes * _channels_last(grad[row], table)).sum(-1) * size * self.trans_std
                np.add.at(of_trans[row, 1 - axis :: 2], self._parts(trans), of_shifts)  # x comes before y.
        return [super().reference_gradient(grad, data, rois, trans), np.zeros_like(rois), of_trans]


def _channels_last(pooled: Array, table: Array) -> Array:
    """Arrange one region's output as `gather` gives it: by class, bin, and then the channels of `table`."""
    return np.moveaxis(pooled.reshape(-1, table.shape[1], *pooled.shape[1:]), 1, -1)


def _corners(box: Array) -> Array:
    """Return the two corners of `box`, each as y and x."""
    return box.reshape(2, 2)[:, ::-1]


def _edges(size: Array, bins: int, like: Array) -> Array:
    """Return the edges of equal bins. They are rounded in the dtype of `like`, which decides the pixels at a tie."""
    return np.arange(bins + 1, dtype=like.dtype) * (like.dtype.type(size) / bins)


def _maxima(values: Array, windows: list[slice]) -> Array:
    """Return the maximum over each window of the first axis, or 0 if it is empty."""
    result = np.zeros((len(windows), *values.shape[1:]), values.dtype)
    for output, window in zip(result, windows, strict=True):
        if window.start < window.stop:
            values[window].max(0, out=output)
    return result


def _check_samples(count: float, most: int) -> None:
    if not count <= most:
        raise InvalidValueError(
            f"a region needs {count:.0f} samples, above the limit of {most}: clip the regions or sample less densely"
        )


def _samples(size: Array, bins: int, ratio: int) -> Array:
    """Return evenly spaced offsets into a region of `size`, as a row for each bin."""
    count = ratio if ratio > 0 else max(float(np.ceil(size / bins)), 1)
    _check_samples(count * bins, _MOST_SAMPLES_ALONG_AXIS)
    within = (np.arange(count, dtype=size.dtype) + 0.5) * (size / bins) / count
    return _edges(size, bins, size)[:-1, None] + within


def _misses(position: Array, extent: int) -> Array:
    return (position < -1) | (position > extent)


def _is_inside(position: Array, extent: int) -> Array:
    return (position > 0) & (position < extent - 1)


def _mean_taps(samples: Taps, extent: int, count: Array) -> Taps:
    """Sum `samples` over the last axis of their points and divide by `count`, with one tap for each pixel."""
    pixel, weight = samples
    points = pixel.shape[:-2]
    # A tap that is outside has index -1, and so falls in a first, spare slot. NaN must reach a real one.
    slot = np.where(np.isnan(weight), 1, pixel + 1) + (extent + 1) * np.arange(math.prod(points)).reshape(*points, 1, 1)
    sums = np.bincount(slot.ravel(), weight.ravel(), math.prod(points) * (extent + 1))
    return sparse_taps(sums.reshape(*points, extent + 1)[..., 1:] / count)


def _as_rows(taps: Taps) -> Taps:
    return Taps(taps.pixel[:, None], taps.weight[:, None])


def _by_position(data: Array, positions: int) -> Array:
    """Make each image into one for each position. The channels of `data` are ordered by output and then position."""
    return data.reshape(len(data), data.shape[1] // positions, positions, *data.shape[2:]).swapaxes(1, 2)


def _plane(image: Array, bins: int, groups: int) -> Array:
    """Return the image of `_by_position` that each bin reads."""
    group = np.arange(bins) * groups // bins
    return (image * groups + group[:, None]) * groups + group
