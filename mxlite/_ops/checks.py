"""The checks that many operators' `infer` share, so that each kind of error reads the same everywhere."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mxlite import _core
from mxlite._runtime import DType, Shape, Spec
from mxlite.errors import InvalidIndexError, InvalidTypeError, InvalidValueError

MAX_RANK = 32  # As kMaxRank in shape.h.


def stand_in(shape: Shape) -> np.ndarray[Any, Any]:
    """Return an array that takes no memory, for NumPy to work out the shapes of views. A graph may give any shape."""
    _core.check_spec(Spec(shape, np.dtype(bool)))
    return np.broadcast_to(np.False_, shape)


def check_axis(axis: int, ndim: int, name: str = "axis") -> int:
    """Return `axis` counted from the front."""
    if not -ndim <= axis < ndim:
        raise InvalidIndexError(f"{name} is {axis}, expected {-ndim} to {ndim - 1} for an array of rank {ndim}")
    return axis % ndim


def check_axes(axes: Sequence[int], ndim: int, name: str = "axis") -> tuple[int, ...]:
    """Return `axes` in their order, each counted from the front."""
    found = tuple(check_axis(axis, ndim, name) for axis in axes)
    if len(set(found)) < len(found):
        raise InvalidValueError(f"{name} is {tuple(axes)}, which names an axis twice")
    return found


def check_at_least(least: int, **values: float | Sequence[int]) -> None:
    for name, value in values.items():
        if not all(item >= least for item in (value if isinstance(value, Sequence) else [value])):
            raise InvalidValueError(f"{name} is {value}, expected no value below {least}")


def check_rank(data: Spec, least: int, most: int | None = None, name: str = "data") -> None:
    if data.ndim < least or (most is not None and data.ndim > most):
        expected = f"at least {least}" if most is None else least if least == most else f"{least} to {most}"
        raise InvalidValueError(f"{name} has shape {data.shape}, expected {expected} axes")


def check_shape(name: str, array: Spec, expected: Shape, reason: str) -> None:
    if array.shape != expected:
        raise InvalidValueError(f"{name} has shape {array.shape}, expected {expected}: {reason}")


def check_floating(data: Spec, name: str = "data") -> None:
    if data.dtype.kind != "f":
        raise InvalidTypeError(f"{name} has dtype {data.dtype}, expected float16, float32 or float64")


def check_numeric(data: Spec, name: str = "data") -> None:
    if data.dtype.kind == "b":
        raise InvalidTypeError(f"{name} has dtype bool, expected a numeric one; convert it with astype")


def check_same_dtype(arrays: Mapping[str, Spec]) -> None:
    (first_name, first), *others = arrays.items()
    for name, array in others:
        if array.dtype != first.dtype:
            raise InvalidTypeError(
                f"{name} has dtype {array.dtype}, expected {first.dtype} as {first_name} has: "
                "dtypes are never promoted, so convert one with astype"
            )


def check_alike(arrays: Mapping[str, Spec]) -> Spec:
    """Return the one shape and dtype that all of `arrays` have."""
    (first_name, first), *others = arrays.items()
    for name, array in others:
        check_shape(name, array, first.shape, f"it must match {first_name}, as this operator does not broadcast")
    check_same_dtype(arrays)
    return first


def checked_indices(indices: Any, dtype: DType) -> Any:
    """Return integer `indices` in `dtype`, unless that would round or wrap one of them."""
    held = indices.astype(dtype)
    if (lost := np.extract(held != indices, indices)).size:
        raise InvalidTypeError(
            f"the result holds the index {lost[0]}, which {dtype} cannot hold exactly; use a wider dtype"
        )
    return held


def check_fits(name: str, values: Any, dtype: DType) -> None:
    """Refuse NumPy `values` or a number that an integer `dtype` would wrap. Fractions are truncated."""
    if dtype.kind in "iu" and np.size(values) and not np.can_cast(np.asarray(values).dtype, dtype):
        limits, values = np.iinfo(dtype), np.asarray(values)
        for extreme in np.array([values.min(), values.max()]).tolist():
            if not limits.min - 1 < extreme < limits.max + 1:
                raise InvalidValueError(
                    f"{name} reaches {extreme}, but {dtype} holds only {limits.min} to {limits.max}"
                )


def check_count(name: str, count: int, arrays: Sequence[Spec]) -> None:
    if count != len(arrays):
        raise InvalidValueError(f"{name} is {count}, expected the number of inputs, {len(arrays)}")


def numbered(arrays: Sequence[Spec]) -> dict[str, Spec]:
    """Name the inputs of a variadic operator."""
    return {f"input {position}": array for position, array in enumerate(arrays)}


def broadcast_shapes(lhs: Shape, rhs: Shape) -> Shape:
    rank = max(len(lhs), len(rhs))
    pairs = list(zip((1,) * (rank - len(lhs)) + lhs, (1,) * (rank - len(rhs)) + rhs, strict=True))
    for a, b in pairs:
        if a != b and 1 not in (a, b):
            raise InvalidValueError(
                f"shapes {lhs} and {rhs} do not broadcast: aligned at the last axis, {a} meets {b}, and neither is 1"
            )
    return tuple(b if a == 1 else a for a, b in pairs)


def check_real(**inputs: Spec) -> None:
    """Check that all inputs have one floating-point dtype."""
    name, first = next(iter(inputs.items()))
    check_floating(first, name)
    check_same_dtype(inputs)


def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise InvalidValueError(f"p is {p}, expected a probability from 0 to 1")
