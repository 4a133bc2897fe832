"""Making inputs, and computing and comparing the right results."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mxlite import nd
from mxlite._runtime import Operator, Spec, config, find_operator
from mxlite._runtime.checking import first_beyond, largest
from mxlite._runtime.encoding import Values
from mxlite._runtime.spec import LAYOUT_NAMES, LAYOUT_RANKS

# Shares of the largest finite magnitude in the result. Other dtypes are exact.
_TOLERANCES = {"float16": 4e-3, "float32": 1e-5, "float64": 1e-12}


def require(holds: bool, message: str) -> None:
    """Assert, also under `python -O`."""
    if not holds:
        raise AssertionError(message)


def as_list(results: Any) -> list[Any]:
    return list(results) if isinstance(results, list | tuple) and not isinstance(results, Spec) else [results]


def in_layout(values: Values, layout: str) -> nd.NDArray:
    """Make an array in `layout`, or a dense one if that is a built-in layout which does not exist at that rank."""
    array = nd.array(values, dtype=values.dtype)
    if not values.ndim:
        return array._view(())
    stays_dense = layout == "dense" or (layout in LAYOUT_NAMES and values.ndim not in LAYOUT_RANKS)
    return array if stays_dense else array.to_layout(layout)


def assert_close(actual: Values, expected: Values, tolerance: float | None = None, scale: Values | None = None) -> None:
    """Compare values, with NaN and infinity in the same places.

    `tolerance` is a share of each element's `scale`, if that is given, and always of the largest magnitude.
    """
    require(actual.shape == expected.shape, f"the shape is {actual.shape}, expected {expected.shape}")
    if tolerance is None:
        tolerance = _TOLERANCES.get(actual.dtype.name, 0)
    if actual.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected)
        return
    peak = largest(expected)
    bound = tolerance * (peak if scale is None else np.fmin(scale, peak))
    if (index := first_beyond(bound, actual, expected)) is not None:
        allowed = np.broadcast_to(bound, actual.shape)[index]
        raise AssertionError(
            f"the value at {index} is {actual[index]}, expected {expected[index]} within {allowed:.3g}"
        )


@np.errstate(all="ignore")
def error_scale(name: str, values: Sequence[Values], /, **attributes: object) -> Values | None:
    """Return the `scale` for `assert_close`, if the operator's outputs have windows of their own."""
    op = find_operator(name)(**attributes)
    return op.error_scale(*values) if hasattr(op, "error_scale") else None


def reference(name: str, values: Sequence[Values], /, **attributes: object) -> list[Values]:
    """Return the list of an operator's outputs, computed in float64 and rounded once."""
    op = find_operator(name)(**attributes)
    absent = [] if op.is_variadic() else [None] * (len(op.inputs) - len(values))
    specs = as_list(op.infer(*(Spec(value.shape, value.dtype) for value in values), *absent))
    wide = [value.astype(np.float64) if value.dtype.kind == "f" else value for value in values]
    with np.errstate(all="ignore"):
        results = _expanded(op, *wide, *absent) if op.expands(config.settings()) else op.reference(*wide, *absent)
        results = as_list(results)
        if op.has_dynamic_shape:
            specs = [Spec(result.shape, spec.dtype) for result, spec in zip(results, specs, strict=True)]
        return [np.reshape(result, spec.shape).astype(spec.dtype) for result, spec in zip(results, specs, strict=True)]


def _expanded(op: Operator, *values: Values | None) -> list[Values]:
    with config.backend("numpy"):
        results = op.expand(*(value if value is None else nd.array(value, dtype=value.dtype) for value in values))
        return [result.asnumpy() for result in as_list(results)]
