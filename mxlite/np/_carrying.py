"""Running NumPy's statistics in a wider dtype where its own would drift, overflow or underflow, and rounding once."""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy
from numpy.lib.array_utils import normalize_axis_tuple

Values: TypeAlias = numpy.ndarray[Any, Any]
Function: TypeAlias = Callable[..., Any]

# The most terms that float32 adds one after another, and float64. Equal terms then drift by 1e-5 and by 1e-12.
LONGEST_RUN, _LONGEST_DOUBLE_RUN = 2**10, 2**16
_BLAS_LANES = 16  # A dot product has at least so many partial sums.


def _terms(a: Values, axis: Any) -> int:
    return a.size if axis is None else math.prod(a.shape[each] for each in normalize_axis_tuple(axis, a.ndim))


def _unless_pairwise(a: Values, axis: Any) -> int:
    """NumPy adds pairwise only along the innermost axis in memory."""
    is_pairwise = a.flags.c_contiguous and (axis is None or axis in (-1, a.ndim - 1))
    return 0 if is_pairwise else _terms(a, axis)


def _running(a: Values, axis: Any) -> int:
    """A running sum is the same through any view, and float64 is not worth slowing for it."""
    return 0 if a.dtype.char in "dD" else _terms(a, axis)


def _by_blas(a: Values, axis: Any) -> int:
    return _running(a, None) // _BLAS_LANES if axis is None else _unless_pairwise(a, axis)


def _no_run(a: Values, axis: Any) -> int:
    return 0


class _Form(NamedTuple):
    parameters: Sequence[str]  # The positional ones after the first.
    longest_run: Callable[[Values, Any], int]  # How many terms NumPy adds one after another.
    accumulates_in_dtype: bool  # Whether `dtype` widens every step, which spares a copy of the operands.


_FORMS = {
    name: _Form(parameters.split(), longest_run, accumulates_in_dtype)
    for names, parameters, longest_run, accumulates_in_dtype in [
        ("sum nansum mean nanmean var std add.reduce", "axis dtype out", _unless_pairwise, True),
        ("nanvar nanstd", "axis dtype out", _unless_pairwise, False),
        ("cumsum nancumsum cumulative_sum add.accumulate", "axis dtype out", _running, True),
        ("prod nanprod cumprod nancumprod cumulative_prod", "axis dtype out", _no_run, True),
        ("multiply.reduce multiply.accumulate", "axis dtype out", _no_run, True),
        ("average", "axis weights", _unless_pairwise, False),
        ("trapezoid", "x dx axis", _unless_pairwise, False),
        ("median nanmedian", "axis out", _no_run, False),
        ("percentile nanpercentile quantile nanquantile", "q axis out", _no_run, False),
        ("linalg.norm", "ord axis", _by_blas, False),
        ("linalg.vector_norm linalg.matrix_norm", "", _by_blas, False),
        ("vdot vecdot linalg.vecdot", "b", _running, False),
    ]
    for name in names.split()
}
_OPERANDS = ("weights", "x", "b")
_USUAL_AXES = {"reduce": 0, "accumulate": 0, "vecdot": -1, "trapezoid": -1}


def carrying(name: str, target: Function) -> Function:
    """Return what serves NumPy's function or method `target`, on NumPy's arrays."""
    if name == "einsum":
        return functools.partial(_einsum, target)
    form = _FORMS.get(name.removeprefix("ndarray."))
    if form is None:
        return target
    usual_axis = _USUAL_AXES.get(name.rpartition(".")[2])

    def call(*args: Any, **options: Any) -> Any:
        given = dict(zip(form.parameters, args[1:], strict=False)) | options
        dtype = _inexact_dtype(args[0], given) if args and type(args[0]) is numpy.ndarray else None
        if dtype is None:
            return target(*args, **options)

        def compute(carrier: numpy.dtype[Any]) -> Any:
            changes: dict[str, Any] = {"out": None} if "out" in given else {}
            changes |= {"dtype": carrier} if form.accumulates_in_dtype or "dtype" in given else {}
            a = args[0] if form.accumulates_in_dtype else args[0].astype(carrier, copy=False)
            rest = [changes.get(key, value) for key, value in zip(form.parameters, args[1:], strict=False)]
            named = {key: value for key, value in changes.items() if key not in form.parameters[: len(rest)]}
            return target(a, *rest, *args[1 + len(rest) :], **options | named)

        run = form.longest_run(args[0], given.get("axis", usual_axis)) if args[0].size > LONGEST_RUN else 0
        result, out = _in_range(compute, _carriers(dtype, run), form.longest_run is _by_blas), given.get("out")
        if out is None:
            return _rounded(result, dtype)
        if type(out) is not numpy.ndarray or out.shape != result.shape:
            return target(*args, **options)  # For its errors.
        numpy.copyto(out, result, "unsafe")
        return out

    return call


def _einsum(target: Function, *args: Any, **options: Any) -> Any:
    """Only the sums of one operand count as long: the others are products, which BLAS may serve."""
    operands = args[1:]
    is_plain = options.get("dtype") is None and options.get("out") is None
    if not is_plain or {type(each) for each in operands} != {numpy.ndarray}:
        return target(*args, **options)
    dtype, result = numpy.result_type(*operands), target(*args, **options)
    run = operands[0].size // max(result.size, 1) if len(operands) == 1 else 0
    if dtype.char not in "ef" or numpy.may_share_memory(result, operands[0]):
        return result
    carrier = _carriers(dtype, run)[0]
    return result if carrier == dtype.char else target(*args, **options | {"dtype": carrier}).astype(dtype)


def _inexact_dtype(a: Values, given: dict[str, Any]) -> numpy.dtype[Any] | None:
    """Return the dtype in which NumPy would compute, unless that is exact."""
    if type(given.get("q", 0)) not in (int, float):  # Then the method of a quantile decides it.
        return None
    dtype = a.dtype if given.get("dtype") is None else numpy.dtype(given["dtype"])
    for key in given.keys() & _OPERANDS:
        dtype = dtype if given[key] is None else numpy.promote_types(dtype, numpy.asarray(given[key]).dtype)
    return dtype if dtype.char in "efdFD" else None


def _carriers(dtype: numpy.dtype[Any], run: int) -> str:
    """Return the codes of the dtypes to try, narrowest first."""
    codes = "FDG" if dtype.kind == "c" else "fdg"
    if dtype.char in "dD":
        return codes[2 if run > _LONGEST_DOUBLE_RUN else 1 :]
    return codes[1 if run > LONGEST_RUN else 0 :]


def _in_range(compute: Function, carriers: str, hides_flags: bool) -> Any:
    """Compute in the first dtype in which no step overflows or underflows. BLAS's threads do not report that."""
    for code in carriers[:-1]:
        with contextlib.suppress(FloatingPointError), numpy.errstate(over="raise", under="raise"):
            result = compute(numpy.dtype(code))
            if not hides_flags or result.ndim or numpy.finfo(code).tiny ** 0.4 < result < math.inf:
                return result
    try:
        return compute(numpy.dtype(carriers[-1]))
    except TypeError:  # LAPACK has no long doubles, and scales by itself.
        return compute(numpy.dtype(carriers[0]))


def _rounded(result: Any, dtype: numpy.dtype[Any]) -> Any:
    if isinstance(result, tuple):
        return tuple(_rounded(each, dtype) for each in result)
    if result.dtype == dtype:
        return result
    return result.astype(dtype if result.dtype.kind == "c" else numpy.finfo(dtype).dtype)
