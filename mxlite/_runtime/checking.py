"""Comparing a kernel's results with the reference's, as `check_kernels` does."""

from collections.abc import Sequence

import numpy as np

from mxlite import _core
from mxlite._runtime.decision import Decision
from mxlite._runtime.reference import Values, read_logical
from mxlite._runtime.spec import Spec
from mxlite.errors import KernelMismatchError

# As a share of a result's largest magnitude. Integers must be equal.
_TOLERANCES = {"float16": 1e-2, "float32": 2e-4, "float64": 1e-10}
# For an operator that has an `error_scale`, a tenth of that share of each output's own.
_WINDOW_SHARE = 0.1


def largest(values: Values) -> float:
    return float(np.abs(values).max(initial=0, where=np.isfinite(values)))


@np.errstate(all="ignore")
def first_beyond(bound: float | Values, actual: Values, expected: Values) -> tuple[int, ...] | None:
    """Return the index of the first value that differs by more than `bound`, if there is one."""
    agrees = actual == expected
    if actual.dtype.kind == "f":
        agrees |= np.abs(np.subtract(actual, expected, dtype=np.float64)) <= bound
        agrees |= np.isnan(actual) & np.isnan(expected)
    return None if agrees.all() else tuple(map(int, np.unravel_index(np.argmin(agrees), agrees.shape)))


def first_difference(actual: Values, expected: Values, scale: float | Values | None = None) -> tuple[int, ...] | None:
    """Return the index of the first value that differs by more than rounding at `scale`, by default the largest."""
    if not (tolerance := _TOLERANCES.get(actual.dtype.name)):
        return first_beyond(0, actual, expected)
    scale = largest(expected) if scale is None else scale
    return first_beyond(tolerance * scale + float(np.finfo(actual.dtype).tiny), actual, expected)


@np.errstate(all="ignore")
def _scale(decision: Decision, expected: Values, inputs: Sequence[Values]) -> float | Values:
    if hasattr(decision.op, "error_scale"):
        scale: Values = np.fmin(decision.op.error_scale(*inputs), np.inf)  # NaN sets no bound.
        return _WINDOW_SHARE * scale
    # A sum may cancel to far less than its terms, whose rounding errors stay.
    terms = inputs[0].size / expected.size if inputs else 0
    return max(largest(expected), largest(inputs[0]) * terms**0.5 / 100 if terms > 1 else 0)


def check_kernel(decision: Decision, specs: Sequence[Spec], count: int) -> _core.Kernel:
    """Return the step that compares a kernel's `count` outputs with the reference's.

    `specs` has both, in that order, and then the inputs: all of them for an `error_scale`, or else the first.
    """

    def compare(_: Sequence[float], arrays: Sequence[Values], __: Sequence[Values]) -> None:
        values = list(map(read_logical, arrays, specs))
        for actual, expected in zip(values[:count], values[count : 2 * count], strict=True):
            scale = _scale(decision, expected, values[2 * count :])
            if (index := first_difference(actual, expected, scale)) is not None:
                raise KernelMismatchError(
                    f"{decision.op!r} on {', '.join(map(str, decision.call.inputs))}: {decision.row.backend} kernel "
                    f"{decision.plan.kernel} gave {actual[index]} at {index}, but the reference gives {expected[index]}"
                )

    return _core.python_kernel(compare, specs, [], 0)
