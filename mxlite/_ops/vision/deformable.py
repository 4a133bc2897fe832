"""Convolutions whose taps move by learned offsets."""

import math
from typing import Literal

import numpy as np

from mxlite._ops.arithmetic import Array, widened
from mxlite._ops.checks import check_at_least
from mxlite._ops.layers.convolution import Convolution
from mxlite._ops.layers.layer import Layer
from mxlite._ops.reference_gradient import with_reference_gradient
from mxlite._ops.vision.interpolation import (
    Taps,
    check_images,
    clamped_taps,
    gather,
    image_taps,
    linear_taps,
    pixel_table,
    scatter,
    slope_taps,
    table_images,
)
from mxlite._runtime import Shape, Spec, operator
from mxlite.errors import InvalidValueError

_Layout = Literal["NCW", "NCHW", "NCDHW"]


class _Deformable(Layer):
    """What the two versions share. Each declares `layout` itself, as its position differs."""

    kernel: tuple[int, ...]
    stride: tuple[int, ...] = ()
    dilate: tuple[int, ...] = ()
    pad: tuple[int, ...] = ()
    num_filter: int
    num_group: int = 1
    num_deformable_group: int = 1
    workspace: int = 1024
    no_bias: bool = False

    def _rigid(self) -> Convolution:
        """Return the convolution that this is when nothing moves."""
        shared = self.attributes().keys() & Convolution.attributes().keys()
        return Convolution(**{name: getattr(self, name) for name in shared})

    def _positions(self, data: Spec) -> Shape:
        return self._rigid().window(data).positions(data.shape[2:])

    def axis_taps(self, position: Array, extent: int) -> Taps:
        """Interpolate along one axis. The versions differ near the image's edge."""
        raise NotImplementedError

    def used_inputs(self) -> list[str]:
        return self.input_names()[: -1 if self.no_bias else None]

    def parameters(self, data: Spec) -> dict[str, Shape]:
        check_images(data)
        filters, groups = self._rigid().parameters(data), self.num_deformable_group
        check_at_least(1, num_deformable_group=groups)
        if data.shape[1] % groups:
            raise InvalidValueError(f"num_deformable_group is {groups}, expected a divisor of {data.shape[1]} channels")
        fields = {name: depth for name, depth in {"offset": 2, "mask": 1}.items() if name in self.inputs}
        taps, positions = groups * math.prod(self.kernel), self._positions(data)
        return {name: (data.shape[0], depth * taps, *positions) for name, depth in fields.items()} | filters

    def reason(self, data: Spec) -> str:
        return f"num_deformable_group is {self.num_deformable_group}, {self._rigid().reason(data)}"

    def infer(self, data: Spec, *others: Spec | None) -> Spec:
        self.check_parameters(data, *others)
        return Spec((data.shape[0], self.num_filter, *self._positions(data)), data.dtype)

    def is_moved(self, position: Array, extent: int) -> Array:
        """Tell where the taps of one axis follow the position."""
        return True

    def taps(self, data: Spec, offset: Array, slope_axis: int | None = None) -> Taps:
        """Return the taps for one image's `offset`, with axes of output pixel, deformable group and kernel tap.

        With `slope_axis`, return their derivative by the shift along that axis.
        """
        window, groups = self._rigid().window(data), self.num_deformable_group
        places = np.indices(offset.shape[1:]).reshape(2, -1, 1, 1)
        entries = np.indices(self.kernel).reshape(2, -1)
        shifts = widened(offset).reshape(groups, entries.shape[1], 2, -1).transpose(2, 3, 0, 1)
        axes = []
        for axis, extent in enumerate(data.shape[2:]):
            rigid = places[axis] * window.stride[axis] + entries[axis] * window.dilation[axis] - window.before[axis]
            taps = self.axis_taps(position := rigid.astype(shifts.dtype) + shifts[axis], extent)
            axes.append(slope_taps(taps, self.is_moved(position, extent)) if axis == slope_axis else taps)
        return image_taps(axes[0], axes[1], data.shape[2:], np.arange(groups)[:, None])

    def _convolve(self, data: Array, offset: Array, mask: Array | None, weight: Array, bias: Array | None) -> Array:
        groups, count, depth = self.num_deformable_group, math.prod(offset.shape[2:]), math.prod(weight.shape[1:])
        filters = widened(weight).reshape(self.num_group, self.num_filter // self.num_group, depth)
        result = np.empty((len(data), self.num_filter, *offset.shape[2:]), filters.dtype)
        for index, image in enumerate(data):  # One at a time, to bound the memory of `columns`.
            pixel, share = self.taps(data, offset[index])
            if mask is not None:
                share = share * mask[index].reshape(groups, -1, count).transpose(2, 0, 1)[..., None]
            table = pixel_table(image.reshape(groups, len(image) // groups, *image.shape[1:]))
            columns = gather(table, Taps(pixel, share)).swapaxes(2, 3).reshape(count, self.num_group, depth)
            result[index] = (filters @ columns.transpose(1, 2, 0)).reshape(result.shape[1:])
        return result if bias is None else result + bias[:, None, None]

    def _gradients(self, grad: Array, data: Array, offset: Array, mask: Array | None, weight: Array) -> list[Array]:
        """Return those of data, offset, mask, weight and bias."""
        groups, count, depth = self.num_deformable_group, math.prod(offset.shape[2:]), math.prod(weight.shape[1:])
        filters, taps = weight.reshape(self.num_group, -1, depth), math.prod(self.kernel)
        of_data, of_filters = np.empty_like(data), np.zeros_like(filters)
        # These have the axes of the taps last.
        of_offset, of_mask = np.empty((len(data), 2, count, groups, taps)), np.empty((len(data), count, groups, taps))
        for index, image in enumerate(data):
            planes, own = image.reshape(groups, -1, *image.shape[1:]), grad[index].reshape(self.num_group, -1, count)
            scale = 1 if mask is None else mask[index].reshape(groups, taps, count, 1).transpose(2, 0, 1, 3)
            table = pixel_table(planes)
            samples = gather(table, reading := self.taps(data, offset[index]))
            of_filters += own @ (samples * scale).swapaxes(2, 3).reshape(count, self.num_group, depth).swapaxes(0, 1)
            of_samples = (filters.mT @ own).reshape(groups, -1, taps, count).transpose(3, 0, 2, 1)
            of_mask[index], of_samples = (of_samples * samples).sum(-1), of_samples * scale
            for axis in range(2):
                of_offset[index, axis] = (gather(table, self.taps(data, offset[index], axis)) * of_samples).sum(-1)
            scatter(of_table := np.zeros_like(table), reading, of_samples)
            of_data[index] = table_images(of_table, planes.shape).reshape(image.shape)
        return [
            of_data,
            of_offset.transpose(0, 3, 4, 1, 2).reshape(offset.shape),
            of_mask.transpose(0, 2, 3, 1).reshape(len(data), groups * taps, *offset.shape[2:]),
            of_filters.reshape(weight.shape),
            grad.sum((0, 2, 3)),
        ]


@with_reference_gradient
@operator("_contrib_DeformableConvolution", inputs=["data", "offset", "weight", "bias?"])
class DeformableConvolution(_Deformable):
    """Apply a 2-D `Convolution` whose taps are moved by `offset` and read by bilinear interpolation.

    At each output pixel, `offset` has a shift along y and then x for each tap of each of `num_deformable_group`
    groups of channels. A tap reads 0 before the first pixel, and from one pixel past the last.
    """

    layout: _Layout | None = None

    def axis_taps(self, position: Array, extent: int) -> Taps:
        return clamped_taps(position, extent, (position < 0) | (position >= extent))

    def reference(self, data: Array, offset: Array, weight: Array, bias: Array | None = None) -> Array:
        return self._convolve(data, offset, None, weight, bias)

    def is_moved(self, position: Array, extent: int) -> Array:
        return position < extent - 1

    def reference_gradient(self, grad: Array, data: Array, offset: Array, weight: Array, bias: Array) -> list[Array]:
        of_data, of_offset, _, *others = self._gradients(grad, data, offset, None, weight)
        return [of_data, of_offset, *others]


@with_reference_gradient
@operator("_contrib_ModulatedDeformableConvolution", inputs=["data", "offset", "mask", "weight", "bias?"])
class ModulatedDeformableConvolution(_Deformable):
    """Apply a `DeformableConvolution` that scales each tap by `mask`, and fades to zero beyond the image's edge."""

    im2col_step: int = 64
    layout: _Layout | None = None

    def axis_taps(self, position: Array, extent: int) -> Taps:
        return linear_taps(position, extent)

    def reference(self, data: Array, offset: Array, mask: Array, weight: Array, bias: Array | None = None) -> Array:
        return self._convolve(data, offset, mask, weight, bias)

    def reference_gradient(self, grad: Array, *inputs: Array) -> list[Array]:
        return self._gradients(grad, *inputs[:4])
