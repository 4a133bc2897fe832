"""The functions of npx that are no operator of nd's."""

from collections.abc import Mapping, Sequence
from typing import Any

from mxlite import nd, np
from mxlite._runtime.dialect import as_np
from mxlite._support.files import PathLike
from mxlite.errors import InvalidValueError


def save(file: PathLike, arr: np.ndarray | Sequence[np.ndarray] | Mapping[str, np.ndarray]) -> None:
    """Write an array, or a list or dict of arrays, to a parameter file, or a dict to a .safetensors file."""
    nd.save(file, as_np(arr))


def load(file: PathLike) -> Any:
    """Read a parameter, safetensors or GGUF file as np arrays, as `nd.load` does."""
    return as_np(nd.load(file))


def nonzero(a: np.ndarray) -> Any:
    """Return a row with the indices of each element that is not zero."""
    return np.argwhere(np.atleast_1d(a))


def constraint_check(data: np.ndarray, msg: str = "Constraint violated.") -> Any:
    """Raise a `ValueError` with `msg` unless all of `data` is true, and return a true 0-d array."""
    if not (result := np.all(data)):
        raise InvalidValueError(msg)
    return result


def reshape(a: np.ndarray, newshape: int | Sequence[int], reverse: bool = False, order: str = "C") -> Any:
    """Reshape with codes that read the old axes in turn, or with `reverse` from the last.

    -1 is inferred, -2 keeps an axis, -3 drops one of size 1, -4 keeps all the rest, -5 merges two, and -6 splits one
    into the next two sizes, of which one may be -1.
    """
    codes, step = list(newshape) if isinstance(newshape, Sequence) else [newshape], -1 if reverse else 1
    try:
        shape = _decoded(list(a.shape[::step]), codes[::step])
    except IndexError:
        shape = None
    if shape is None:
        raise InvalidValueError(f"npx.reshape: newshape {tuple(codes)} does not fit shape {a.shape}")
    return a.reshape(shape[::step], order=order)


def _decoded(old: list[int], codes: list[int]) -> list[int] | None:
    new: list[int] = []
    while codes:
        match code := codes.pop(0):
            case -2:
                new.append(old.pop(0))
            case -3:
                if old.pop(0) != 1:
                    return None
            case -4:
                new, old = new + old, []
            case -5:
                new.append(old.pop(0) * old.pop(0))
            case -6:
                whole, first, second = old.pop(0), codes.pop(0), codes.pop(0)
                first = whole // second if first == -1 and second > 0 else first
                second = whole // first if second == -1 and first > 0 else second
                if min(first, second) < 0 or first * second != whole:
                    return None
                new += [first, second]
            case _:
                if code < -1:
                    return None
                new, old = [*new, code], old[1:]
    return new
