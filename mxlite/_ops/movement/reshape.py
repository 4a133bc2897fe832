"""Operators that give the same values, in C order, a new shape."""

import math
from collections.abc import Iterator, Sequence

from mxlite._core import NDArray
from mxlite._ops.adjoints import reshaped
from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import check_axes, check_axis
from mxlite._runtime import Operator, Shape, Spec, operator
from mxlite.errors import InvalidValueError

_COPY, _INFER, _COPY_REST, _MERGE, _SPLIT = 0, -1, -2, -3, -4


class Reshaping(Operator):
    """A copy of the first input in a new shape. Other inputs give only their shapes."""

    takes_complex = True
    is_view = True

    def new_shape(self, data: Shape, /, *others: Shape) -> Shape:
        raise NotImplementedError

    def infer(self, *inputs: Spec) -> Spec:
        return Spec(self.new_shape(*(spec.shape for spec in inputs)), inputs[0].dtype)

    def reference(self, *inputs: Array) -> Array:
        return inputs[0].reshape(self.new_shape(*(array.shape for array in inputs)))

    def gradient(self, grad: NDArray, specs: Sequence[Spec]) -> NDArray:
        return reshaped(grad, specs[0].shape)


@operator("Reshape", inputs=["data"], aliases=["reshape"])
class Reshape(Reshaping):
    """Copy `data` into a new `shape`, whose entries are extents or codes that read the old extents in turn.

    0 copies an extent, -1 is whatever makes the size right, -2 copies all that remain, -3 multiplies two,
    and -4 splits one into the next two entries, of which one may be -1. `reverse` reads both shapes from the right.
    Old files have `target_shape` instead, in which 0 is inferred, and `keep_highest` to keep the first extent.
    """

    shape: tuple[int, ...] = ()
    reverse: bool = False
    target_shape: tuple[int, ...] = ()
    keep_highest: bool = False

    def new_shape(self, data: Shape, /, *others: Shape) -> Shape:
        codes, order = self.shape, -1 if self.reverse else 1
        if not codes:
            codes = tuple(extent or _INFER for extent in self.target_shape)
            codes, order = (_COPY, *codes[1:]) if self.keep_highest and codes else codes, 1
        try:
            return _resolve(codes[::order], data[::order])[::order]
        except InvalidValueError as error:
            raise InvalidValueError(f"shape is {codes}, which does not fit data {data}: {error}") from None


def _resolve(codes: Shape, old: Shape) -> Shape:
    if not codes:
        raise InvalidValueError("it needs at least one entry")
    extents, size = list(_expand(codes, old)), math.prod(old)
    if extents.count(_INFER) > 1:
        raise InvalidValueError("only one extent can be inferred")
    return _complete(extents, size) or (1,)


def _expand(codes: Shape, old: Shape) -> Iterator[int]:
    """Yield the extents that `codes` stand for, leaving -1 as it is."""
    entries, extents = iter(codes), iter(old)

    def take(source: Iterator[int], lack: str) -> int:
        if (value := next(source, None)) is None:
            raise InvalidValueError(lack)
        return value

    for code in entries:
        lack = f"no axis is left for the code {code}"
        if code == _COPY:
            yield take(extents, lack)
        elif code == _COPY_REST:
            yield from extents
        elif code == _MERGE:
            yield take(extents, lack) * take(extents, lack)
        elif code == _SPLIT:
            parts = [take(entries, "-4 needs two more entries") for _ in range(2)]
            if min(parts) < _INFER or max(parts) == _INFER:
                raise InvalidValueError("-4 needs two extents, of which only one may be -1")
            yield from _complete(parts, take(extents, lack))
        elif code < _SPLIT:
            raise InvalidValueError(f"{code} is neither an extent nor a code")
        else:
            next(extents, None)
            yield code


def _complete(extents: list[int], size: int) -> Shape:
    """Return `extents` with the -1 among them, if any, replaced so that they hold `size` elements."""
    known = math.prod(extent for extent in extents if extent != _INFER)
    if _INFER not in extents:
        if known != size:
            raise InvalidValueError(f"{tuple(extents)} holds {known} elements, expected {size}")
    elif known == 0 or size % known:
        raise InvalidValueError(f"-1 cannot be inferred, as {size} elements do not divide by {known}")
    return tuple(size // known if extent == _INFER else extent for extent in extents)


@operator("Flatten", inputs=["data"], aliases=["flatten"])
class Flatten(Reshaping):
    """Copy `data` into a matrix that keeps its first axis and merges the others. A vector becomes a column."""

    def new_shape(self, data: Shape, /, *others: Shape) -> Shape:
        return data[0], math.prod(data[1:])


@operator("expand_dims", inputs=["data"])
class ExpandDims(Reshaping):
    """Copy `data` with a new axis of extent 1, which is the result's `axis`."""

    axis: int

    def new_shape(self, data: Shape, /, *others: Shape) -> Shape:
        axis = check_axis(self.axis, len(data) + 1)
        return (*data[:axis], 1, *data[axis:])


@operator("squeeze", inputs=["data"])
class Squeeze(Reshaping):
    """Copy `data` without the axes `axis`, by default all those of extent 1. At least one axis remains."""

    axis: tuple[int, ...] | None = None

    def new_shape(self, data: Shape, /, *others: Shape) -> Shape:
        if self.axis is None:
            return tuple(extent for extent in data if extent != 1) or (1,)
        dropped = check_axes(self.axis, len(data))
        for axis in dropped:
            if data[axis] != 1:
                raise InvalidValueError(f"axis {axis} of data {data} has extent {data[axis]}, expected 1")
        return tuple(extent for axis, extent in enumerate(data) if axis not in dropped) or (1,)


@operator("reshape_like", inputs=["lhs", "rhs"])
class ReshapeLike(Reshaping):
    """Copy `lhs` into the shape of `rhs`.

    Given bounds, only the extents `lhs_begin:lhs_end` are replaced, by the extents `rhs_begin:rhs_end` of `rhs`.
    """

    lhs_begin: int | None = None
    lhs_end: int | None = None
    rhs_begin: int | None = None
    rhs_end: int | None = None

    def new_shape(self, data: Shape, /, *others: Shape) -> Shape:
        (like,) = others
        replaced = _axis_range("lhs", self.lhs_begin, self.lhs_end, data)
        old, new = data[replaced], like[_axis_range("rhs", self.rhs_begin, self.rhs_end, like)]
        if math.prod(old) != math.prod(new):
            raise InvalidValueError(f"{new} of rhs holds {math.prod(new)} elements, but {old} of lhs {math.prod(old)}")
        return data[: replaced.start] + new + data[replaced.stop :] or (1,)


def _axis_range(name: str, begin: int | None, end: int | None, shape: Shape) -> slice:
    rank = len(shape)
    first, last = (bound + rank if bound < 0 else bound for bound in (begin or 0, rank if end is None else end))
    if not 0 <= first <= last <= rank:
        raise InvalidValueError(
            f"{name}_begin and {name}_end are {begin} and {end}, expected a range of axes of {shape}"
        )
    return slice(first, last)
