"""Indexing small weights, in nd and np. A key that begins by choosing rows decodes only those."""

from typing import Any

import numpy as np

from mxlite import _core
from mxlite._core import NDArray
from mxlite._runtime import calls


def get(array: Any, key: Any) -> Any:
    """Return `array[key]`. What would be a view is read-only, as a write to it would be lost."""
    parts = key if isinstance(key, tuple) else (key,)
    if _is_whole(parts, array.ndim):
        return array._view(array.shape)
    if (rows := _rows(parts[0], len(array))) and len(rows) < len(array):
        indices = _core.copy_of(np.arange(rows.start, rows.stop, rows.step), np.dtype(np.int64))
        first = slice(None) if isinstance(parts[0], slice) else 0
        return _core.frozen(calls.take(array, indices))[(first, *parts[1:])]
    if not isinstance(parts[0], NDArray | np.ndarray | list):
        return _core.frozen(calls._copy(array))[key]
    only_slices_follow = all(isinstance(part, slice) or part is ... for part in parts[1:])
    if only_slices_follow and (positions := _integers(parts[0])) is not None:
        chosen = calls.take(array, positions, 0, "raise")
        return chosen[(slice(None),) * positions.ndim + parts[1:]] if parts[1:] else chosen
    return (array._get_by_numpy if isinstance(array, _core.ndarray) else array._get_advanced)(key)


def _is_whole(parts: tuple[Any, ...], rank: int) -> bool:
    colons = sum(isinstance(part, slice) and part.start is part.stop is part.step is None for part in parts)
    return colons <= rank and len(parts) - colons == any(part is ... for part in parts)


def _rows(part: Any, count: int) -> range | None:
    """Return what an integer or a slice chooses. Dense indexing words the error for one that is wrong."""
    if isinstance(part, int | np.integer) and not isinstance(part, bool):
        return range(row := int(part) % count, row + 1) if -count <= part < count else None
    try:
        return range(count)[part] if isinstance(part, slice) else None
    except (TypeError, ValueError):
        return None


def _integers(part: Any) -> NDArray | None:
    """Return an array for indices that `take` reads as NumPy would."""
    if isinstance(part, NDArray):
        if not (part.ndim and part.size and np.dtype(part.dtype).kind in "iu"):
            return None
        return part if part.dtype in (np.int32, np.int64) else part.astype("int64")
    if isinstance(part, list | np.ndarray) and (values := np.asarray(part)).dtype.kind in "iu":
        return _core.copy_of(values, np.dtype(np.int64)) if values.ndim and values.size else None
    return None
