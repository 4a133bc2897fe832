"""Operators that copy a strided view of their input: transposes, slices, flips and broadcasts."""

import itertools
import math
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mxlite._core import NDArray, check_spec, copy_of
from mxlite._ops.adjoints import placed, summed_to, zeros
from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import MAX_RANK, check_at_least, check_axes, check_axis, check_rank, check_shape
from mxlite._ops.movement.strided import Strided
from mxlite._ops.scalars import INT64
from mxlite._ops.sparse.stored import chosen_rows
from mxlite._runtime import Operator, Shape, Spec, calls, operator
from mxlite._runtime.sparse import Parts
from mxlite.errors import InvalidIndexError, InvalidValueError

_Bounds = tuple[int | None, ...]


class Rearrange(Operator):
    """A copy of one or more views of the first input. Other inputs give only their shapes.

    `reference` validates, and returns pure NumPy views without reading a value. So running it on a `Strided`
    gives `infer` the shapes, and a kernel builder the strides and offsets.
    """

    takes_complex = True

    def infer(self, *inputs: Spec) -> Spec | list[Spec]:
        if inputs[0].size > sys.maxsize:  # A graph may give any shape.
            check_spec(inputs[0])
        views = self.reference(*(Strided(spec.shape, (0,) * spec.ndim) for spec in inputs))
        if isinstance(views, list):
            return [Spec(view.shape, inputs[0].dtype) for view in views]
        return Spec(views.shape, inputs[0].dtype)


@operator("transpose", inputs=["data"])
class Transpose(Rearrange):
    """Copy `data` with its axes in the order `axes`, by default reversed."""

    is_view = True

    axes: tuple[int, ...] | None = ()

    def reference(self, data: Array) -> Array:
        if self.axes and len(self.axes) != data.ndim:
            raise InvalidValueError(f"axes is {self.axes}, expected each of the {data.ndim} axes of data {data.shape}")
        return data.transpose(check_axes(self.axes, data.ndim, "axes") if self.axes else None)

    def transposes_matrix(self) -> bool:
        return not self.axes or self.axes[0] % 2 == 1

    def gradient_data(self, grad: NDArray) -> NDArray:
        order = check_axes(self.axes or (), grad.ndim)
        return calls.transpose(grad, [order.index(axis) for axis in range(len(order))])


@operator("SwapAxis", inputs=["data"], aliases=["swapaxes"])
class SwapAxis(Rearrange):
    """Copy `data` with the axes `dim1` and `dim2` exchanged."""

    is_view = True

    dim1: int = 0
    dim2: int = 0

    def reference(self, data: Array) -> Array:
        return data.swapaxes(check_axis(self.dim1, data.ndim, "dim1"), check_axis(self.dim2, data.ndim, "dim2"))

    def transposes_matrix(self) -> bool:
        return self.dim1 % 2 != self.dim2 % 2

    def gradient_data(self, grad: NDArray) -> NDArray:
        return calls.SwapAxis(grad, self.dim1, self.dim2)


@operator("reverse", inputs=["data"], aliases=["flip"])
class Reverse(Rearrange):
    """Copy `data` with the order of its elements reversed along each `axis`."""

    axis: tuple[int, ...]

    def reference(self, data: Array) -> Array:
        axes = check_axes(self.axis, data.ndim)
        return data[tuple(slice(None, None, -1 if axis in axes else 1) for axis in range(data.ndim))]

    def gradient_data(self, grad: NDArray) -> NDArray:
        return calls.reverse(grad, self.axis)


@operator("slice", inputs=["data"], aliases=["crop"])
class Slice(Rearrange):
    """Copy `data[begin[0]:end[0]:step[0], ...]`. As in Python, entries may be None or negative, and are clipped."""

    begin: tuple[int | None, ...]
    end: tuple[int | None, ...]
    step: tuple[int | None, ...] | None = ()

    def reference(self, data: Array) -> Array:
        return data[slice_key(data.shape, self.begin, self.end, self.step)]

    def infer_stype(self, data: Spec) -> str | None:
        return "csr" if data.stype == "csr" and all(step in (None, 1) for step in self.step or ()) else None

    def sparse_reference(self, data: Parts) -> Parts:
        key = (*slice_key(data.shape, self.begin, self.end, self.step), slice(None), slice(None))
        rows, columns = (range(extent)[part] for extent, part in zip(data.shape, key, strict=False))
        band = chosen_rows(data, np.arange(rows.start, rows.stop))
        kept = np.flatnonzero((band.indices >= columns.start) & (band.indices < columns.stop))
        indptr = np.searchsorted(kept, np.asarray(band.indptr))
        return Parts((len(rows), len(columns)), band.data[kept], band.indices[kept] - columns.start, indptr)

    def gradient_data(self, grad: NDArray, specs: Sequence[Spec]) -> NDArray:
        shape, corner = specs[0].shape, []
        for axis, part in enumerate(slice_key(shape, self.begin, self.end, self.step)):
            chosen = range(shape[axis])[part]
            corner.append(chosen.start if chosen.step == 1 else 0)
            if chosen.step != 1:
                indices = copy_of(np.array(chosen, INT64), INT64)
                grad = calls._backward_take(grad, indices, extent=shape[axis], axis=axis)
        return placed(grad, shape, corner)


def slice_key(shape: Shape, begin: _Bounds, end: _Bounds, step: _Bounds | None) -> tuple[slice, ...]:
    count, step = len(begin), step or ()
    if count > len(shape):
        raise InvalidIndexError(f"begin is {begin}, expected at most {len(shape)} entries for data {shape}")
    if len(end) != count or len(step) not in (0, count):
        raise InvalidValueError(f"begin {begin}, end {end} and step {step} must be equally long")
    if 0 in step:
        raise InvalidValueError(f"step is {step}, expected no entry of 0")
    return tuple(slice(*bounds) for bounds in itertools.zip_longest(begin, end, step))


@operator("slice_axis", inputs=["data"])
class SliceAxis(Rearrange):
    """Copy the positions `begin:end` along `axis`. Negative bounds count from the end; neither may lie outside."""

    axis: int
    begin: int
    end: int | None

    def reference(self, data: Array) -> Array:
        axis = check_axis(self.axis, data.ndim)
        extent = data.shape[axis]
        first, last = (at + extent if at < 0 else at for at in (self.begin, extent if self.end is None else self.end))
        if not 0 <= first <= last <= extent:
            raise InvalidIndexError(
                f"begin and end are {self.begin} and {self.end}, expected a range within "
                f"the {extent} positions of axis {axis} of data {data.shape}"
            )
        return _along(data, axis, slice(first, last))

    def gradient_data(self, grad: NDArray, specs: Sequence[Spec]) -> NDArray:
        shape, axis = specs[0].shape, self.axis % grad.ndim
        return placed(grad, shape, [*[0] * axis, self.begin + shape[axis] if self.begin < 0 else self.begin])


@operator("slice_like", inputs=["data", "shape_like"])
class SliceLike(Rearrange):
    """Copy the leading corner of `data` that has the extents of `shape_like` on `axes`, by default on all."""

    axes: tuple[int, ...] = ()

    def reference(self, data: Array, like: Array) -> Array:
        if not self.axes and like.ndim != data.ndim:
            raise InvalidValueError(f"shape_like has shape {like.shape}, expected the rank of data {data.shape}")
        corner = data
        for axis in (check_axis(axis, data.ndim, "axes") for axis in self.axes or range(data.ndim)):
            if axis >= like.ndim or like.shape[axis] > data.shape[axis]:
                raise InvalidValueError(
                    f"shape_like has shape {like.shape}, expected an axis {axis} no longer than in data {data.shape}"
                )
            corner = _along(corner, axis, slice(like.shape[axis]))
        return corner

    def gradient_data(self, grad: NDArray, specs: Sequence[Spec]) -> NDArray:
        return placed(grad, specs[0].shape)


@operator("Crop", inputs=["*data"])
class Crop(Rearrange):
    """Copy a rectangle of 4-D images that starts at `offset`, or with `center_crop` lies in the middle.

    It has the height and width of a second array, if there is one, and otherwise `h_w`.
    """

    num_args: int | None = None
    offset: tuple[int, ...] = (0, 0)
    h_w: tuple[int, ...] = (0, 0)
    center_crop: bool = False

    def reference(self, data: Array, *like: Array) -> Array:
        if len(like) > 1:
            raise InvalidValueError(f"there are {1 + len(like)} inputs, expected the data and at most one to crop like")
        for position, array in enumerate([data, *like]):
            check_rank(array, 4, 4, f"input {position}")
        if len(self.offset) != 2 or len(self.h_w) != 2:
            raise InvalidValueError(f"offset is {self.offset} and h_w is {self.h_w}, expected two entries in each")
        if not like:
            check_at_least(1, h_w=self.h_w)
        height, width = like[0].shape[2:] if like else self.h_w
        top, left = self._corner(data.shape, height, width)
        if not (0 <= top <= data.shape[2] - height and 0 <= left <= data.shape[3] - width):
            raise InvalidValueError(f"a {height}x{width} crop at {(top, left)} does not lie within data {data.shape}")
        return data[:, :, top : top + height, left : left + width]

    def gradient(self, grad: NDArray, specs: Sequence[Spec]) -> NDArray:
        return placed(grad, specs[0].shape, (0, 0, *self._corner(specs[0].shape, *grad.shape[2:])))

    def _corner(self, shape: Shape, height: int, width: int) -> tuple[int, ...]:
        return ((shape[2] - height) // 2, (shape[3] - width) // 2) if self.center_crop else self.offset


class _Splitting(Rearrange):
    if TYPE_CHECKING:  # Each subclass has it in another place among its attributes.
        axis: int

    def gradient_data(
        self, grads: Sequence[NDArray | None], specs: Sequence[Spec], out_specs: Sequence[Spec]
    ) -> NDArray:
        parts = [zeros(spec) if grad is None else grad for grad, spec in zip(grads, out_specs, strict=True)]
        axis = self.axis % specs[0].ndim
        return calls.stack(*parts, axis=axis) if parts[0].ndim < specs[0].ndim else calls.Concat(*parts, dim=axis)


@operator("SliceChannel", inputs=["data"], aliases=["split"])
class Split(_Splitting):
    """Copy `data` into `num_outputs` equal parts along `axis`. `squeeze_axis` drops that axis, if they are 1 long."""

    num_outputs: int
    axis: int = 1
    squeeze_axis: bool = False

    def output_names(self) -> list[str]:
        return [f"output{index}" for index in range(self.num_outputs)]

    def reference(self, data: Array) -> Array:
        axis = check_axis(self.axis, data.ndim)
        check_at_least(1, num_outputs=self.num_outputs)
        extent = data.shape[axis]
        length, rest = divmod(extent, self.num_outputs)
        if rest or (self.squeeze_axis and length != 1):
            expected = "equal, with squeeze_axis," if self.squeeze_axis else "divide"
            raise InvalidValueError(
                f"num_outputs is {self.num_outputs}, but must {expected} the extent {extent} "
                f"of axis {axis} of data {data.shape}"
            )
        return _parts(data, axis, [length * index for index in range(self.num_outputs + 1)], self.squeeze_axis)


@operator("_split_v2", inputs=["data"])
class SplitV2(_Splitting):
    """Copy `data` into parts along `axis`: `sections` of about one length, or one that starts at each of `indices`.

    `squeeze_axis` drops that axis, on which each part must then be 1 long.
    """

    indices: tuple[int, ...]
    axis: int = 1
    squeeze_axis: bool = False
    sections: int = 0

    def output_names(self) -> list[str]:
        return [f"output{index}" for index in range(self.sections or len(self.indices))]

    def reference(self, data: Array) -> Array:
        axis = check_axis(self.axis, data.ndim)
        bounds = [*self.indices, data.shape[axis]]
        if not 0 <= self.sections <= max(bounds[-1], 1):
            raise InvalidValueError(f"sections is {self.sections}, expected 0 to {bounds[-1]}, the extent")
        if self.sections:
            length, longer = divmod(bounds[-1], self.sections)
            bounds = [length * index + min(index, longer) for index in range(self.sections + 1)]
        elif self.indices[:1] != (0,) or bounds != sorted(bounds):
            raise InvalidIndexError(
                f"indices is {self.indices}, expected them to rise from 0 to at most {bounds[-1]}, "
                f"the extent of axis {axis} of data {data.shape}"
            )
        if self.squeeze_axis and (lengths := {end - start for start, end in itertools.pairwise(bounds)}) != {1}:
            raise InvalidValueError(f"squeeze_axis is True, but the parts' lengths are {sorted(lengths)}, not 1")
        return _parts(data, axis, bounds, self.squeeze_axis)


def _parts(data: Array, axis: int, bounds: Sequence[int], squeezes: bool) -> Array:
    parts = [_along(data, axis, slice(*pair)) for pair in itertools.pairwise(bounds)]
    if squeezes and data.ndim > 1:
        parts = [part.squeeze(axis) for part in parts]
    return parts if len(parts) > 1 else parts[0]


@operator("_identity_with_attr_like_rhs", inputs=["lhs", "rhs"])
class IdentityLike(Rearrange):
    """Return a copy of `lhs`, which must have the shape of `rhs`."""

    def reference(self, lhs: Array, rhs: Array) -> Array:
        check_shape("lhs", lhs, rhs.shape, "it must match rhs")
        return lhs

    def gradient_lhs(self, grad: NDArray) -> NDArray:
        return grad


class _Broadcasting(Rearrange):
    def gradient(self, grad: NDArray, specs: Sequence[Spec]) -> NDArray:
        return summed_to(grad, specs[0].shape)


@operator("broadcast_to", inputs=["data"])
class BroadcastTo(_Broadcasting):
    """Copy `data`, repeating its axes of extent 1 to fill `shape`. A 0 there keeps the extent."""

    shape: tuple[int, ...] = ()

    def reference(self, data: Array) -> Array:
        check_at_least(0, shape=self.shape)
        if not data.ndim <= len(self.shape) <= MAX_RANK:
            raise InvalidValueError(f"shape is {self.shape}, expected {data.ndim} to {MAX_RANK} axes for {data.shape}")
        data = data[(None,) * (len(self.shape) - data.ndim)]
        return _broadcast(data, {axis: extent for axis, extent in enumerate(self.shape) if extent})


@operator("broadcast_axis", inputs=["data"], aliases=["broadcast_axes"])
class BroadcastAxis(_Broadcasting):
    """Copy `data`, repeating each `axis`, of extent 1, to the matching `size`."""

    extent_attributes = ("size",)

    axis: tuple[int, ...] = ()
    size: tuple[int, ...] = ()

    def reference(self, data: Array) -> Array:
        check_at_least(0, size=self.size)
        if len(self.axis) != len(self.size):
            raise InvalidValueError(f"size is {self.size}, expected an entry for each of axis {self.axis}")
        return _broadcast(data, dict(zip(check_axes(self.axis, data.ndim), self.size, strict=True)))


@operator("broadcast_like", inputs=["lhs", "rhs"])
class BroadcastLike(_Broadcasting):
    """Copy `lhs`, repeating its axes of extent 1 to the shape of `rhs`; or only `lhs_axes`, to match `rhs_axes`."""

    lhs_axes: tuple[int, ...] | None = None
    rhs_axes: tuple[int, ...] | None = None

    def reference(self, lhs: Array, rhs: Array) -> Array:
        if self.lhs_axes is None and self.rhs_axes is None:
            if lhs.ndim > rhs.ndim:
                raise InvalidValueError(f"rhs has shape {rhs.shape}, expected at least the rank of lhs {lhs.shape}")
            return _broadcast(lhs[(None,) * (rhs.ndim - lhs.ndim)], dict(enumerate(rhs.shape)))
        if not self.lhs_axes or not self.rhs_axes or len(self.lhs_axes) != len(self.rhs_axes):
            raise InvalidValueError(f"lhs_axes {self.lhs_axes} and rhs_axes {self.rhs_axes} must pair up axes")
        extents = [rhs.shape[check_axis(axis, rhs.ndim, "rhs_axes")] for axis in self.rhs_axes]
        return _broadcast(lhs, dict(zip(check_axes(self.lhs_axes, lhs.ndim, "lhs_axes"), extents, strict=True)))


def _along(data: Array, axis: int, part: slice) -> Array:
    return data[(slice(None),) * axis + (part,)]


def _broadcast(data: Array, extents: dict[int, int]) -> Array:
    shape: Shape = tuple(extents.get(axis, extent) for axis, extent in enumerate(data.shape))
    for axis, extent in extents.items():
        if data.shape[axis] not in (1, extent):
            raise InvalidValueError(f"shape {data.shape} does not broadcast to {shape}: axis {axis} is not 1 long")
    if math.prod(max(extent, 1) for extent in shape) > sys.maxsize:
        raise InvalidValueError(f"shape {shape} is too large for an array")
    return data.broadcast_to(shape) if isinstance(data, Strided) else np.broadcast_to(data, shape)
