"""Python's share of refitting. The core records planning on extents, and replays it for other shapes.

An extent acts as an int, and records its arithmetic and its comparisons. Using it as an index or a key, or looping
over it, pins its value, which is right but serves only that one size. docs/architecture.md has the whole account.
"""

import functools
import math
import types
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from mxlite import _core
from mxlite._core import Extent, Layout

Function = TypeVar("Function", bound=Callable[..., Any])


def replayed(function: Function) -> Function:
    """Make a function that planning calls see plain integers. A refit calls it again, with its own."""
    return cast(Function, _core.replayed(function))


def clamped(number: int, low: int, high: int) -> int:
    """Return `max(low, min(number, high))` by arithmetic. Comparisons would have each side of a bound planned apart."""
    return -_core.least(-low, -_core.least(number, high))


def reaches(amount: int, threshold: int) -> bool:
    """Return `amount >= threshold` by arithmetic too, for a flag that planning only hands on. Neither is negative."""
    return cast(bool, _core.least(amount // threshold, 1))


class _OpenLayout:
    """A layout whose shape holds extents. It has the attributes of `Layout`."""

    is_encoded = False

    def __init__(self, name: str, shape: Sequence[int], tiles: Sequence[tuple[int, int]]) -> None:
        self.name, self.shape, self._tiles = name, tuple(shape), tuple(tiles)
        self.physical_shape = tuple(extent for _, extent in tiles)

    @property
    def tiles(self) -> list[tuple[int, int]]:
        return list(self._tiles)

    @property
    def is_padded(self) -> bool:
        return math.prod(self.physical_shape) != math.prod(self.shape)

    def __eq__(self, other: object) -> bool:
        is_layout = isinstance(other, Layout | _OpenLayout)
        return is_layout and all(getattr(self, name) == getattr(other, name) for name in ("name", "shape", "tiles"))

    def __repr__(self) -> str:
        return f"{self.name}{self.shape}"


def tiled_layout(name: str, shape: tuple[int, ...], tiles: Sequence[tuple[int, int]]) -> Layout:
    """Return `Layout(name, shape, tiles)`, or its stand-in if the shape holds extents."""
    return cast(Layout, _OpenLayout(name, shape, tiles)) if Extent in map(type, shape) else Layout(name, shape, tiles)


def _with_fields(kind: type, names: Sequence[str], *values: object) -> object:
    made: object = object.__new__(kind)
    vars(made).update(zip(names, values, strict=True))
    return made


def holds_extents(kind: type) -> None:
    """Declare that the attributes of a class's objects may, so that a refit copies those objects."""
    _core.add_container(kind, lambda given: (_with_fields, (type(given), tuple(vars(given)), *vars(given).values())))


def _with_cells(function: types.FunctionType, *values: object) -> types.FunctionType:
    cells = tuple(map(types.CellType, values))
    made = types.FunctionType(function.__code__, function.__globals__, None, function.__defaults__, cells)
    made.__kwdefaults__ = function.__kwdefaults__
    return made


def _cells_of(function: types.FunctionType) -> tuple[Callable[..., Any], list[object]]:
    return functools.partial(_with_cells, function), [cell.cell_contents for cell in function.__closure__ or ()]


def _partial(function: Callable[..., Any], args: Sequence[object], keywords: dict[str, object]) -> object:
    return functools.partial(function, *args, **keywords)


_core.add_container(_OpenLayout, lambda layout: (tiled_layout, (layout.name, layout.shape, layout.tiles)))
_core.add_container(types.FunctionType, _cells_of)
_core.add_container(types.MethodType, lambda method: (types.MethodType, (method.__func__, method.__self__)))
_core.add_container(functools.partial, lambda given: (_partial, (given.func, given.args, given.keywords)))
_core.add_container(dict, lambda given: (dict, [list(given.items())]))
_core.set_layout_hook(tiled_layout)
