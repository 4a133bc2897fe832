"""Comparing a kernel's results with the reference's, as `check_kernels` does."""

from collections.abc import Callable, Sequence

import numpy as np

from mxlite import _core
from mxlite._runtime.config import ONLY_LOWERED
from mxlite._runtime.decision import Decision
from mxlite._runtime.layer_errors import note_error
from mxlite._runtime.reference import Values, read_logical
from mxlite._runtime.spec import Spec
from mxlite.errors import KernelMismatchError

# As a share of a result's largest magnitude. Integers must be equal.
_TOLERANCES = {"float16": 1e-2, "float32": 2e-4, "float64": 1e-10}
# For an operator that has an `error_scale`, a tenth of that share of each output's own.
_WINDOW_SHARE = 0.1
# How far each lower precision may move an operand's values. No scale of int8 is coarser than one for the whole array.
_ROUNDINGS: dict[str, Callable[[Values], float | Values]] = {
    "bfloat16": lambda magnitudes: magnitudes / 2**8 + float(np.finfo(np.float32).tiny),
    "int8": lambda magnitudes: max(largest(magnitudes), 1e-35) / 254,  # Scales go no lower.
}


def _is_lowered(decision: Decision) -> bool:
    """Tell whether the kernel rounds operands that the reference does not. Data that comes as codes is exact."""
    precision = decision.call.settings.precision
    return precision in _ROUNDINGS and precision in decision.plan.kernel and decision.call.inputs[0].dtype.kind == "f"


def is_checked(decision: Decision) -> bool:
    check, op = decision.call.settings.check, decision.op
    is_wanted = _is_lowered(decision) if check == ONLY_LOWERED else bool(check)
    return is_wanted and hasattr(op, "reference") and not op.is_random and not decision.row.is_reference


def reads_every_input(decision: Decision) -> bool:
    return hasattr(decision.op, "error_scale") or _is_lowered(decision)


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


@np.errstate(all="ignore")
def _lowered_bound(decision: Decision, inputs: Sequence[Values]) -> Values:
    """Return the most that rounding its two operands can change each output of a product, with float32's own error."""
    rounding = _ROUNDINGS[decision.call.settings.precision]

    def product(operands: Sequence[Values]) -> Values:
        values: list[Values | None] = list(operands)
        for position in decision.call.absent:
            values.insert(position, None)
        result: Values = decision.op.reference(*values)
        return np.abs(result)

    magnitudes = [np.abs(values, dtype=np.float64) for values in inputs]
    moved = product([*(values + rounding(values) for values in magnitudes[:2]), *magnitudes[2:]])
    bound: Values = np.fmin(moved * (1 + _TOLERANCES["float32"]) - product(magnitudes), np.inf)
    return bound + float(np.finfo(np.float32).tiny)


def check_kernel(decision: Decision, specs: Sequence[Spec], count: int) -> _core.Kernel:
    """Return the step that compares a kernel's `count` outputs with the reference's.

    `specs` has both, in that order, and then the inputs: all of them if it `reads_every_input`, or else the first.
    """

    def compare(_: Sequence[float], arrays: Sequence[Values], __: Sequence[Values]) -> None:
        values = list(map(read_logical, arrays, specs))
        inputs = values[2 * count :]
        for actual, expected in zip(values[:count], values[count : 2 * count], strict=True):
            if not _is_lowered(decision):
                index = first_difference(actual, expected, _scale(decision, expected, inputs))
            else:
                note_error(decision, actual, expected)
                if decision.call.settings.check == ONLY_LOWERED:
                    continue
                # An infinite operand leaves no scale, and may meet a value that was rounded to 0.
                allowed = np.where(np.isinf(expected) & np.isnan(actual), actual, expected)
                index = first_beyond(_lowered_bound(decision, inputs).reshape(expected.shape), actual, allowed)
            if index is not None:
                raise KernelMismatchError(
                    f"{decision.op!r} on {', '.join(map(str, decision.call.inputs))}: {decision.row.backend} kernel "
                    f"{decision.plan.kernel} gave {actual[index]} at {index}, but the reference gives {expected[index]}"
                )

    return _core.python_kernel(compare, specs, [], 0)
