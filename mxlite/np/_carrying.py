"""Running NumPy's statistics in a wider dtype where its own would drift, overflow or underflow, and rounding once."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy
from numpy.lib.array_utils import normalize_axis_tuple

from mxlite import _core

Values: TypeAlias = numpy.ndarray[Any, Any]
Function: TypeAlias = Callable[..., Any]

# The most terms that float32 adds one after another, and float64. Equal terms then drift by 1e-5 and by 1e-12.
LONGEST_RUN, _LONGEST_DOUBLE_RUN = 2**10, 2**16
_BLAS_LANES = 16  # A dot product has at least so many partial sums.
_LEAST_NORMS = {code: float(numpy.finfo(code).tiny) ** 0.4 for code in "fd"}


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
    return math.ceil(_running(a, None) / _BLAS_LANES) if axis is None else _unless_pairwise(a, axis)


def _no_run(a: Values, axis: Any) -> int:
    return 0


class _Form(NamedTuple):
    parameters: Sequence[str]  # The positional ones after the first.
    longest_run: Callable[[Values, Any], int]  # How many terms NumPy adds one after another.
    accumulates_in_dtype: bool  # Whether `dtype` widens every step, which spares a copy of the operands.

    def attempt(self, function: Function, /, *args: Any, **options: Any) -> Any:
        """Return the result, or NotImplemented if a step was out of range."""
        result = _strictly(function, *args, **options)
        if result is NotImplemented or self.longest_run is not _by_blas or result.ndim:
            return result
        # A norm is judged by its value, as BLAS does not always report that squares were out of range.
        return result if _LEAST_NORMS.get(result.dtype.char, 0) < float(result) < math.inf else NotImplemented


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
_PLAIN_OPTIONS = {"axis", "keepdims", "ddof"}
_OPERANDS = ("weights", "x", "b")
_USUAL_AXES = {"reduce": 0, "accumulate": 0, "vecdot": -1, "trapezoid": -1}
_METHODS = {name: getattr(numpy.ndarray, name) for name in ("sum", "mean", "var", "std", "prod", "cumsum", "cumprod")}

# It calls its first argument with the others, and gives NotImplemented if a step overflows or underflows.
_strictly = _core.np.new_error_scope({"over": "raise", "under": "raise"}, True)


def carrying(name: str, target: Function) -> Any:
    """Return what serves NumPy's function or method `target`, on NumPy's arrays."""
    short, usual_axis = name.removeprefix("ndarray."), _USUAL_AXES.get(name.rpartition(".")[2])
    if short == "einsum":
        return _core.np.new_spelling(
            functools.partial(_plain_einsum, target), functools.partial(_einsum, target), 0, True
        )
    if (form := _FORMS.get(short)) is None:
        return target

    def general(*args: Any, **options: Any) -> Any:
        if not args or type(args[0]) is not numpy.ndarray:
            return target(*args, **options)
        return _carried(form, usual_axis, target, *args, **options)

    decide = functools.partial(_first_attempt, short, usual_axis, _METHODS.get(short, target))
    return _core.np.new_spelling(decide, general, 0, True)


def _first_attempt(
    name: str, usual_axis: int | None, target: Function, a: Any = None, /, *args: Any, **options: Any
) -> Function | None:
    """Return what serves all calls of this kind unless it gives NotImplemented, as a row of `_operator_calls` does."""
    form = _FORMS[name]
    given = dict(zip(form.parameters, args, strict=False)) | options
    is_plain = given.keys() <= _PLAIN_OPTIONS and len(args) <= len(form.parameters)
    if type(a) is not numpy.ndarray or not options.keys() <= _PLAIN_OPTIONS or {"dtype", "out"} & given.keys():
        return None
    if is_plain and a.dtype.kind in "biu":
        return _count if name == "sum" and a.dtype.kind == "b" and not given else target
    run, axis = 0, given.get("axis", usual_axis)
    if a.size > LONGEST_RUN:
        # Calls of one kind differ in the product of several extents.
        if not is_plain or not (axis is None or (type(axis) is int and -a.ndim <= axis < a.ndim)):
            return None
        run = form.longest_run(a, axis)
    if a.dtype.kind in "fc" and _carriers(a.dtype, run)[0] != a.dtype.char:
        return None
    return functools.partial(form.attempt if form.longest_run is _by_blas else _strictly, target)


def _count(mask: Values) -> Any:
    return numpy.intp(numpy.count_nonzero(mask))


def _carried(form: _Form, usual_axis: int | None, target: Function, a: Values, /, *args: Any, **options: Any) -> Any:
    given = dict(zip(form.parameters, args, strict=False)) | options
    if (dtype := _inexact_dtype(a, given)) is None:
        return target(a, *args, **options)
    spares_copy = form.accumulates_in_dtype and dtype.kind == "f"

    def compute(carrier: str) -> Any:
        changes: dict[str, Any] = {"out": None} if "out" in given else {}
        if spares_copy or given.get("dtype") is not None:
            changes["dtype"] = carrier
        rest = [changes.pop(key, value) for key, value in zip(form.parameters, args, strict=False)]
        data = a if spares_copy else a.astype(carrier, copy=False)
        return target(data, *rest, *args[len(rest) :], **options | changes)

    run = form.longest_run(a, given.get("axis", usual_axis)) if a.size > LONGEST_RUN else 0
    result, out = _in_range(compute, _carriers(dtype, run), form), given.get("out")
    if out is None:
        return _rounded(result, dtype)
    if type(out) is not numpy.ndarray or out.shape != result.shape:
        return target(a, *args, **options)  # For its errors.
    numpy.copyto(out, result, "unsafe")
    return out


def _plain_einsum(target: Function, /, *args: Any, **options: Any) -> Function | None:
    is_narrow = any(type(each) is numpy.ndarray and each.dtype.char in "ef" for each in args)
    return None if is_narrow else target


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


def _in_range(compute: Function, carriers: str, form: _Form) -> Any:
    """Compute in the first dtype in which no step overflows or underflows."""
    for code in carriers[:-1]:
        if (result := form.attempt(compute, code)) is not NotImplemented:
            return result
    try:
        return compute(carriers[-1])
    except TypeError:  # LAPACK has no long doubles, and scales by itself.
        return compute(carriers[0])


def _rounded(result: Any, dtype: numpy.dtype[Any]) -> Any:
    if isinstance(result, tuple):
        return tuple(_rounded(each, dtype) for each in result)
    if result.dtype == dtype:
        return result
    return result.astype(dtype if result.dtype.kind == "c" else numpy.finfo(dtype).dtype)
