"""Comparing arrays, with MXNet's tolerances."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mxlite._ops.arithmetic import Array
from mxlite.errors import FailedCheckError
from mxlite.nd import NDArray

# MXNet's defaults for each floating-point dtype. Other dtypes must be equal.
_RTOLS = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-5}
_ATOLS = {"float16": 1e-1, "float32": 1e-3, "float64": 1e-20}
_EXACT = ["bool", "int8", "uint8", "int32", "uint32", "int64", "uint64"]


def by_dtype(table: Mapping[str, float]) -> dict[np.dtype[Any], float]:
    return {np.dtype(name): value for name, value in table.items()}


def default_rtols() -> dict[np.dtype[Any], float]:
    """Return the default relative tolerance of each dtype."""
    return by_dtype(_RTOLS | dict.fromkeys(_EXACT, 0))


def default_atols() -> dict[np.dtype[Any], float]:
    """Return the default absolute tolerance of each dtype."""
    return by_dtype(_ATOLS | dict.fromkeys(_EXACT, 0))


def get_rtol(rtol: float | None = None, dtype: Any = np.float64) -> float:
    """Return `rtol`, or else the default for `dtype`."""
    return tolerance(rtol, _RTOLS, dtype)


def get_atol(atol: float | None = None, dtype: Any = np.float64) -> float:
    """Return `atol`, or else the default for `dtype`."""
    return tolerance(atol, _ATOLS, dtype)


def same(a: Any, b: Any) -> bool:
    """Return whether two arrays have the same shape and values."""
    return np.array_equal(a, b)


def same_array(array1: NDArray, array2: NDArray) -> bool:
    """Return whether a write to one array shows in the other."""
    saved, was_same = array1.copy(), same(array1, array2)
    array1[:] = saved == 0
    is_same = same(array1, array2)
    array1[:] = saved
    return was_same and is_same


def _mismatches(a: Any, b: Any, rtol: float, atol: float, equal_nan: bool, use_broadcast: bool) -> Array:
    if not use_broadcast and np.shape(a) != np.shape(b):
        raise FailedCheckError(f"the shapes are {np.shape(a)} and {np.shape(b)}, expected the same")
    return np.asarray(~np.isclose(np.asarray(a), np.asarray(b), rtol, atol, equal_nan))


def almost_equal(
    a: Any,
    b: Any,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    use_broadcast: bool = True,
) -> bool:
    """Return whether `abs(a - b) <= atol + rtol * abs(b)` everywhere. The defaults are those for float64."""
    return not _mismatches(a, b, get_rtol(rtol), get_atol(atol), equal_nan, use_broadcast).any()


def tolerance(given: Any, defaults: Mapping[str, float], *dtypes: Any) -> float:
    """Return a number that is `given`, or else the largest for `dtypes` in a table that is, or in `defaults`."""
    if given is not None and not isinstance(given, Mapping):
        return float(given)
    table = {**defaults, **{np.dtype(dtype).name: value for dtype, value in (given or {}).items()}}
    return float(max(table.get(np.dtype(dtype).name, 0.0) for dtype in dtypes))


def assert_almost_equal(
    a: Any,
    b: Any,
    rtol: Any = None,
    atol: Any = None,
    names: Sequence[str] = ("a", "b"),
    equal_nan: bool = False,
    use_broadcast: bool = True,
    mismatches: Sequence[int] = (10, 10),
) -> None:
    """Raise an `AssertionError` unless `almost_equal`. The default tolerances suit the coarser of the two dtypes."""
    a, b = np.asarray(a), np.asarray(b)
    rtol, atol = tolerance(rtol, _RTOLS, a.dtype, b.dtype), tolerance(atol, _ATOLS, a.dtype, b.dtype)
    wrong = _mismatches(a, b, rtol, atol, equal_nan, use_broadcast)
    if wrong.any():
        a, b = np.broadcast_arrays(a, b)
        places = map(tuple, np.argwhere(wrong)[: mismatches[0]].tolist())
        raise FailedCheckError(
            f"{names[0]} and {names[1]} differ in {wrong.sum()} of {wrong.size} values, with rtol={rtol}, atol={atol}:"
            + "".join(f"\n  at {place}: {a[place]} and {b[place]}" for place in places)
        )


def assert_almost_equal_with_err(
    a: Any,
    b: Any,
    rtol: Any = None,
    atol: Any = None,
    etol: float | None = None,
    names: Sequence[str] = ("a", "b"),
    equal_nan: bool = False,
    mismatches: Sequence[int] = (10, 10),
) -> None:
    """Do as `assert_almost_equal`, but let a share `etol` of the values differ."""
    a, b = np.asarray(a), np.asarray(b)
    rtol, atol = tolerance(rtol, _RTOLS, a.dtype, b.dtype), tolerance(atol, _ATOLS, a.dtype, b.dtype)
    wrong = _mismatches(a, b, rtol, atol, equal_nan, use_broadcast=True)
    if wrong.sum() > (etol or 0) * wrong.size:
        assert_almost_equal(a, b, rtol, atol, names, equal_nan, mismatches=mismatches)


def assert_allclose(a: Any, b: Any, rtol: float = 1e-7, atol: float = 0, equal_nan: bool = True) -> None:
    """Do as `assert_almost_equal`, with NumPy's defaults."""
    assert_almost_equal(a, b, rtol, atol, equal_nan=equal_nan)


def assert_almost_equal_ignore_nan(
    a: Any, b: Any, rtol: Any = None, atol: Any = None, names: Sequence[str] = ("a", "b")
) -> None:
    """Do as `assert_almost_equal`, except where either array is NaN."""
    ignored = np.isnan(np.asarray(a)) | np.isnan(np.asarray(b))
    assert_almost_equal(np.where(ignored, 0, np.asarray(a)), np.where(ignored, 0, np.asarray(b)), rtol, atol, names)


def assert_exception(f: Callable[..., object], exception_type: Any, *args: Any, **kwargs: Any) -> None:
    """Raise an `AssertionError` unless `f(*args, **kwargs)` raises an `exception_type`."""
    try:
        f(*args, **kwargs)
    except exception_type:
        return
    raise FailedCheckError(f"{f!r} did not raise {exception_type!r}")
