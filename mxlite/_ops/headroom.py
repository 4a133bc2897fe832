"""Keeping the intermediates of a formula in range, wherever its result fits."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.arithmetic import Array, widened, wider

Formula = TypeVar("Formula", bound=Callable[..., Any])


def with_headroom(formula: Formula) -> Formula:
    """Run a NumPy formula in at least float32, and again in a wider dtype if any step overflows or underflows.

    The wider dtype holds the product of any few values. Results keep the dtype in which they were computed.
    """

    def run(convert: Callable[[Array], Array], arguments: tuple[Any, ...]) -> Any:
        return formula(*(convert(each) if isinstance(each, np.ndarray) else each for each in arguments))

    @functools.wraps(formula)
    def guarded(*arguments: Any) -> Any:
        try:
            with np.errstate(over="raise", under="raise"):
                return run(widened, arguments)
        except FloatingPointError:
            return run(_wider, arguments)

    return cast(Formula, guarded)


def _wider(values: Array) -> Array:
    return values.astype(wider(values.dtype)) if values.dtype.kind == "f" else values


def precise(values: Array) -> Array:
    """Return `values` in at least float64."""
    return values.astype(np.promote_types(values.dtype, np.float64), copy=False)


def at_least_float32(array: NDArray) -> NDArray:
    """Return a float32 copy of a float16 array, and any other array itself."""
    return array.astype(np.float32) if array._spec.dtype == np.float16 else array


@contextlib.contextmanager
def updated_in_float32(*arrays: NDArray) -> Iterator[list[NDArray]]:
    """Give float32 stand-ins for those of `arrays` that are float16, so that an update of several calls rounds once."""
    wide = list(map(at_least_float32, arrays))
    yield wide
    for array, result in zip(arrays, wide, strict=True):
        if result is not array:
            result.copyto(array)
