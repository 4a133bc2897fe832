"""Indexing by arrays, with NumPy's rules. The core serves keys of integers, slices, None and `...` itself."""

import math
import operator
from types import EllipsisType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mxlite import _core
from mxlite._core import NDArray
from mxlite._ops.checks import MAX_RANK, check_fits
from mxlite._ops.movement.gather import positions
from mxlite._ops.scalars import as_dtype
from mxlite._runtime import Shape
from mxlite._runtime.sparse import densified
from mxlite.autograd._tape import holds_recorded
from mxlite.errors import InvalidIndexError, InvalidTypeError, InvalidValueError, MXNetError
from mxlite.nd._creation import real_values
from mxlite.nd._operators import entry_point

_Indices: TypeAlias = np.ndarray[Any, Any]
_Part: TypeAlias = _Indices | slice | EllipsisType | None

_take, _transpose = entry_point("take"), entry_point("transpose")


class _Selection(NamedTuple):
    """A checked key, in two steps: basic indexing, and then indices on some axes of its result."""

    basic: tuple[slice | None, ...]
    extents: Shape  # After the first step.
    indices: dict[int, _Indices]  # By axis. Within range, and of one shape.
    place: int  # Where the indices' axes stand among the others in the result.

    @property
    def order(self) -> list[int]:
        """The axes after the first step, with the indexed ones moved together to `place`."""
        others = [axis for axis in range(len(self.extents)) if axis not in self.indices]
        return [*others[: self.place], *self.indices, *others[self.place :]]

    def shape_with(self, middle: Shape) -> Shape:
        """Return the shape in which `middle` has replaced the indexed axes."""
        others = [extent for axis, extent in enumerate(self.extents) if axis not in self.indices]
        return (*others[: self.place], *middle, *others[self.place :])

    @property
    def shape(self) -> Shape:
        return self.shape_with(next((indices.shape for indices in self.indices.values()), ()))


def get_advanced(array: NDArray, key: object) -> NDArray:
    """Return a copy of `array[key]`."""
    selection = _select(key, array.shape)
    if any(part != slice(None) for part in selection.basic):
        array = array[selection.basic]
    if selection.order != sorted(selection.order):
        array = _transpose(array, selection.order)
    # With the indexed axes merged into one, a single `take` serves them all.
    extents = [selection.extents[axis] for axis in selection.indices]
    flat = np.zeros((), np.int64)
    for extent, indices in zip(extents, selection.indices.values(), strict=True):
        flat = flat * extent + indices
    if len(extents) != 1:
        array = array._view(selection.shape_with((math.prod(extents),)))
    result: NDArray = _take(array, _core.copy_of(np.atleast_1d(flat), flat.dtype), selection.place)
    return result if flat.ndim else result._view(selection.shape or (1,))


def set_advanced(array: NDArray, key: object, value: object) -> None:
    """Do `array[key] = value`. Where an index repeats, the last value stays."""
    selection, shape = _select(key, array.shape), array.shape
    if not array.writable:
        raise InvalidValueError(f"the array of shape {shape} is read-only, so it cannot be assigned to")
    values = as_value(array, value).asnumpy()
    surplus = max(values.ndim - len(selection.shape), 0)
    try:
        values = np.broadcast_to(values.reshape(values.shape[surplus:]), selection.shape)
    except ValueError:
        raise InvalidValueError(
            f"the value has shape {values.shape}, which does not broadcast to the indexed shape {selection.shape}"
        ) from None
    target: Any = array._export()[selection.basic].transpose(selection.order)
    target[(slice(None),) * selection.place + tuple(selection.indices.values())] = values


def as_value(array: NDArray, value: object) -> NDArray:
    """Return the right-hand side of an assignment as a dense array of the dtype of `array`."""
    if isinstance(value, NDArray):
        return densified(value.astype(array.dtype, copy=False))
    dtype, values = np.dtype(array.dtype), real_values(value, "the assigned value")
    if _core.is_recording() and holds_recorded(value):
        raise MXNetError("assignment: a list of recorded arrays would lose their gradients. Join them with nd.stack")
    check_fits("the assigned value", values, dtype)
    if values.ndim == 0:
        with np.errstate(over="ignore"):
            values = np.atleast_1d(as_dtype(values.item(), dtype))
    return _core.copy_of(values, dtype)


def _select(key: object, shape: Shape) -> _Selection:
    parts = [_part(item) for item in (key if isinstance(key, tuple) else [key])]
    used = sum(map(_axes_used, parts))
    if used > len(shape):
        raise InvalidIndexError(f"the key indexes {used} axes, but the array has shape {shape}")
    if (ellipses := sum(part is ... for part in parts)) > 1:
        raise InvalidIndexError(f"the key holds {ellipses} ellipses, expected at most one")

    basic: list[slice | None] = []
    indices: dict[int, _Indices] = {}
    axis = 0
    for part in parts if ellipses else [*parts, ...]:
        count = len(shape) - used if part is ... else _axes_used(part)
        if isinstance(part, np.ndarray):
            indices.update(enumerate(_positions(part, shape[axis : axis + count]), start=len(basic)))
        basic += [part] if part is None or isinstance(part, slice) else [slice(None)] * count
        axis += count

    if (rank := len(basic) + max((found.ndim - 1 for found in indices.values()), default=0)) > MAX_RANK:
        raise InvalidIndexError(f"the key makes {rank} axes, expected at most {MAX_RANK}")
    try:
        indices = dict(zip(indices, np.broadcast_arrays(*indices.values()), strict=True))
    except ValueError:
        shapes = ", ".join(str(found.shape) for found in indices.values())
        raise InvalidIndexError(f"the indices have shapes {shapes}, which do not broadcast together") from None
    # Indices that stand side by side in the key keep their place. Otherwise they come first.
    slots = [slot for slot, part in enumerate(parts) if isinstance(part, np.ndarray)]
    place = min(indices) if slots and slots[-1] - slots[0] < len(slots) else 0
    return _Selection(tuple(basic), np.broadcast_to(0, shape)[tuple(basic)].shape, indices, place)


def _part(item: object) -> _Part:
    if item is None or item is ...:
        return item
    if isinstance(item, slice):
        return _integer_slice(item)
    if not isinstance(item, NDArray | np.ndarray | list | tuple | range | int | np.integer) or isinstance(item, bool):
        raise InvalidTypeError(
            f"an index is {item!r:.100}, expected an integer, a slice, None, ..., or a list or array of indices"
        )
    indices = item.asnumpy() if isinstance(item, NDArray) else real_values(item, "an index")
    if indices.dtype == bool and indices.ndim == 0:
        raise InvalidTypeError("an index is a mask without axes, expected at least one")
    return indices


def _integer_slice(part: slice) -> slice:
    try:
        bounds = [bound if bound is None else operator.index(bound) for bound in (part.start, part.stop, part.step)]
    except TypeError:
        raise InvalidTypeError(f"an index is {part!r:.100}, expected integers or None in a slice") from None
    if bounds[2] == 0:
        raise InvalidValueError(f"an index is {part}, expected a step other than 0")
    return slice(*bounds)


def _axes_used(part: _Part) -> int:
    if isinstance(part, np.ndarray):
        return part.ndim if part.dtype == bool else 1
    return int(isinstance(part, slice))


def _positions(indices: _Indices, extents: Shape) -> tuple[_Indices, ...]:
    """Return the positions that an array of indices, or a mask, selects on each axis that it covers."""
    if indices.dtype != bool:
        if indices.dtype.kind == "f" and np.isnan(indices).any():
            raise InvalidIndexError("an index is NaN")
        return (positions(indices, extents[0], "raise"),)
    if indices.shape != extents:
        raise InvalidIndexError(f"a mask has shape {indices.shape}, expected {extents}, that of the axes it covers")
    return indices.nonzero()
