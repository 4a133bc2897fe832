"""How the functions that NumPy would compute are composed, on recorded arrays, of calls that have gradients."""

import functools
import math
import string
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from mxlite._runtime import calls
from mxlite.autograd._tape import Linear
from mxlite.np._creation import asarray
from mxlite.np._delegation import Function, recorded
from mxlite.np._kernels import reduced
from mxlite.np._namespace import FUNCTIONS

np = SimpleNamespace(**FUNCTIONS)


def _axes(a: Any, axis: Any) -> tuple[int, ...]:
    return normalize_axis_tuple(tuple(range(a.ndim)) if axis is None else axis, a.ndim)


def _are_real(*arrays: Any) -> bool:
    return all(each.dtype.kind == "f" for each in arrays)


def _reduction(name: str) -> None:
    @recorded(name)
    def form(plain: Function, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
        if not _are_real(a := asarray(a, dtype)):
            return NotImplemented
        return reduced(name, a, axes, keepdims) if (axes := _axes(a, axis)) else a.copy()


for _name in ("sum", "mean", "max", "min", "prod"):
    _reduction(_name)


def _carried(form: Function) -> Function:
    """Let a form of several steps compute float16 in float32, and round once."""

    @functools.wraps(form)
    def carrying(plain: Function, a: Any, *args: Any, **options: Any) -> Any:
        if (a := asarray(a)).dtype != numpy.float16:
            return form(plain, a, *args, **options)
        result = form(plain, asarray(a, numpy.float32), *args, **options)
        return result if result is NotImplemented else result.astype(numpy.float16)

    return carrying


def _deviations(a: Any, axis: Any, lost: float) -> tuple[Any, float]:
    """Return the deviations from the mean, and the divisor that makes the variance of their sum of squares.

    Both are scaled by a power of two, so that the sum is no greater than the variance.
    """
    freedom = max(math.prod(a.shape[each] for each in _axes(a, axis)) - lost, 0)
    scale = 0.5 ** math.ceil(math.log(max(freedom, 4), 4))
    scaled = a * scale
    return scaled - scaled.mean(axis, keepdims=True), freedom * scale**2


def _length(x: Any, axis: Any, keepdims: bool) -> Any:
    """Return the Euclidean norm by nd's operator, which does not overflow, and whose gradient at 0 is 0."""
    axes = _axes(x, axis)
    length = calls.norm(x, axis=axes, keepdims=True) if axes else np.abs(x)
    return length if keepdims else np.squeeze(length, axes)


@recorded("var")
@_carried
def _var(plain: Any, a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False, correction: Any = 0) -> Any:
    deviations, divisor = _deviations(a, axis, ddof + correction)
    return np.square(deviations).sum(axis, keepdims=keepdims) / divisor


@recorded("std")
@_carried
def _std(plain: Any, a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False, correction: Any = 0) -> Any:
    deviations, divisor = _deviations(a, axis, ddof + correction)
    return _length(deviations, axis, keepdims) / math.sqrt(divisor)


@recorded("linalg.vector_norm")
@_carried
def _vector_norm(plain: Any, x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    if not ord or not _are_real(x):
        return NotImplemented
    if ord == 2:
        return _length(x, axis, keepdims)
    sizes, extreme = np.abs(x), np.max if ord > 0 else np.min
    if ord == 1 or math.isinf(ord) or not x.size:
        return (extreme if math.isinf(ord) else np.sum)(sizes, axis, keepdims=keepdims)
    # In units of the extreme no power is out of range. Where that is 0, so are the norm and its gradient.
    peak = extreme(sizes.detach(), axis, keepdims=True)
    unit, is_zero = np.where((peak > 0) & (peak < math.inf), peak, 1), peak == 0
    norm = ((sizes / unit + is_zero) ** ord).sum(axis, keepdims=True) ** (1 / ord) * (unit * ~is_zero)
    return norm if keepdims else np.squeeze(norm, _axes(x, axis))


@recorded("linalg.norm")
def _norm(plain: Function, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    plain(numpy.ones((1,) * np.ndim(x)), ord, axis, keepdims)  # For its errors.
    if ord in (None, "fro"):
        return _vector_norm(plain, x, axis=axis, keepdims=keepdims)
    is_vector = len(_axes(asarray(x), axis)) == 1
    return _vector_norm(plain, x, axis=axis, keepdims=keepdims, ord=ord) if is_vector else NotImplemented


@recorded("linalg.inv")
def _inverse(plain: Function, a: Any) -> Any:
    return calls.linalg_inverse(asarray(a))


@recorded("linalg.det")
def _determinant(plain: Function, a: Any) -> Any:
    return calls.linalg_det(asarray(a))._view(a.shape[:-2])


@recorded("linalg.solve")
def _solve(plain: Function, a: Any, b: Any) -> Any:
    return _inverse(plain, asarray(a, np.result_type(a, b, 1.0))) @ asarray(b)


@recorded("astype")
def _cast(plain: Function, a: Any, dtype: Any, *options: Any) -> Any:
    if not _are_real(result := plain(a, dtype, *options)) or result is a:
        return result if result.dtype.kind != "c" else NotImplemented
    Linear(a, result, lambda grad: grad)
    return result


@recorded("round around fix")
def _stepped(plain: Function, a: Any, decimals: int = 0) -> Any:
    result = plain(a, decimals) if decimals else plain(a)
    Linear(a, result, calls.zeros_like)
    return result


@recorded("where")
def _where(plain: Function, condition: Any, x: Any, y: Any) -> Any:
    like = plain(condition, x, y)
    if not _are_real(like):
        return NotImplemented
    chosen = plain(condition, True, False), asarray(x, like.dtype), asarray(y, like.dtype)
    shape = like.shape or (1,)
    padded = (each._view((1,) * (len(shape) - each.ndim) + each.shape) for each in chosen)
    return calls.where(*(calls.broadcast_like(each, like._view(shape)) for each in padded))._view(like.shape)


@recorded("clip")
def _clip(plain: Function, a: Any, low: Any, high: Any) -> Any:
    a = a if low is None else np.maximum(a, low)
    return np.positive(a) if high is None else np.minimum(a, high)


@recorded("cumsum")
def _cumsum(plain: Function, a: Any, axis: int | None = None) -> Any:
    return calls.cumsum(a, axis=axis) if (a := asarray(a)).ndim else a._view((1,)).copy()


@recorded("sort")
def _sort(plain: Function, a: Any, axis: int | None = -1, **options: Any) -> Any:
    return np.take_along_axis(a, np.argsort(a, axis, **options), axis)


@recorded("diff")
def _diff(plain: Function, a: Any, n: int = 1, axis: int = -1) -> Any:
    if not _are_real(a := asarray(a)):
        return NotImplemented
    before = (slice(None),) * normalize_axis_index(axis, a.ndim)
    for _ in range(n):
        a = a[(*before, slice(1, None))] - a[(*before, slice(-1))]
    return a if n >= 0 else NotImplemented


@recorded("append")
def _append(plain: Function, a: Any, values: Any, axis: int | None = None) -> Any:
    return np.concatenate([asarray(a), asarray(values)], axis)


@recorded("trace")
def _trace(plain: Function, a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return np.diagonal(a, offset, axis1, axis2).sum(-1)


@recorded("outer linalg.outer")
def _outer(plain: Function, a: Any, b: Any) -> Any:
    return np.reshape(a, (-1, 1)) * np.reshape(b, -1)


@recorded("vdot")
def _vdot(plain: Function, a: Any, b: Any) -> Any:
    return np.reshape(a, -1) @ np.reshape(b, -1)


@recorded("vecdot linalg.vecdot")
def _vecdot(plain: Function, a: Any, b: Any, *, axis: int = -1) -> Any:
    return (np.moveaxis(a, axis, -1)[..., None, :] @ np.moveaxis(b, axis, -1)[..., None])[..., 0, 0]


@recorded("tensordot linalg.tensordot")
def _tensordot(plain: Any, a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = asarray(a), asarray(b)
    pair = (tuple(range(a.ndim - axes, a.ndim)), tuple(range(axes))) if isinstance(axes, int) else axes
    ours, theirs = _axes(a, pair[0]), _axes(b, pair[1])
    if [a.shape[axis] for axis in ours] != [b.shape[axis] for axis in theirs]:
        return NotImplemented
    a, b = np.moveaxis(a, ours, range(-len(ours), 0)), np.moveaxis(b, theirs, range(len(theirs)))
    rows, terms, columns = a.shape[: a.ndim - len(ours)], b.shape[: len(ours)], b.shape[len(ours) :]
    m, k, n = map(math.prod, (rows, terms, columns))
    return (a._view((m, k)) @ b._view((k, n)))._view(rows + columns)


@recorded("dot")
def _dot(plain: Function, a: Any, b: Any) -> Any:
    a, b = asarray(a), asarray(b)
    return _tensordot(plain, a, b, (-1, -min(b.ndim, 2))) if a.ndim and b.ndim else a * b


@recorded("inner")
def _inner(plain: Function, a: Any, b: Any) -> Any:
    a, b = asarray(a), asarray(b)
    return _tensordot(plain, a, b, (-1, -1)) if a.ndim and b.ndim else a * b


def _spelled_out(subscripts: str, operands: Sequence[Any]) -> tuple[list[str], str]:
    """Return a letter for every axis of each operand and of the result."""
    listed, arrow, result = subscripts.replace(" ", "").partition("->")
    terms = listed.split(",")
    ranks = [each.ndim - len(term.replace("...", "")) for term, each in zip(terms, operands, strict=True)]
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)[: max(ranks)]
    if not arrow:
        result = "..." + "".join(sorted(each for each in listed if each.isalpha() and listed.count(each) == 1))
    spelled = [term.replace("...", spare[len(spare) - rank :]) for term, rank in zip(terms, ranks, strict=True)]
    return spelled, result.replace("...", spare)


@recorded("einsum")
def _einsum(plain: Function, subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    if not isinstance(subscripts, str):
        return NotImplemented
    arrays = list(map(asarray, operands))
    if np.result_type(*arrays) == numpy.float16:
        result = _einsum(plain, subscripts, *(asarray(each, numpy.float32) for each in arrays))
        return result if result is NotImplemented else result.astype(numpy.float16)
    numpy.einsum(subscripts, *(numpy.zeros((1,) * each.ndim) for each in arrays))  # For its errors.
    terms, result = _spelled_out(subscripts, arrays)
    total, letters = asarray(True), ""
    for place, (term, factor) in enumerate(zip(terms, arrays, strict=True)):
        while repeated := next((each for each in term if term.count(each) > 1), None):
            first, last = term.index(repeated), term.rindex(repeated)
            if factor.shape[first] != factor.shape[last]:
                return NotImplemented
            factor = np.diagonal(factor, 0, first, last)
            term = term[:first] + term[first + 1 : last] + term[last + 1 :] + repeated
        total, letters = _contracted(total, letters, factor, term, result + "".join(terms[place + 1 :]))
    return np.transpose(total, [letters.index(each) for each in result])


def _contracted(a: Any, ours: str, b: Any, theirs: str, needed: str) -> tuple[Any, str]:
    """Multiply two labelled arrays as a batch of matrices, summing over the letters that are not `needed`."""
    extents = dict(zip(ours, a.shape, strict=True))
    for letter, extent in zip(theirs, b.shape, strict=True):
        (extents[letter],) = numpy.broadcast_shapes(extents.get(letter, 1), extent)
    batch = [each for each in extents if each in needed and each in ours and each in theirs]
    rows, columns = ([each for each in own if each in needed and each not in batch] for own in (ours, theirs))
    terms = [each for each in extents if each not in needed]

    def as_matrices(array: Any, own: str, *groups: list[str]) -> Any:
        order = [each for group in groups for each in group]
        own += "".join(each for each in order if each not in own)
        array = np.transpose(array._view(array.shape + (1,) * (len(own) - array.ndim)), list(map(own.index, order)))
        if array.shape != (shape := tuple(extents[each] for each in order)):
            array = array * np.ones(shape, array.dtype)
        return array._view(tuple(math.prod(extents[each] for each in group) for group in groups))

    product = as_matrices(a, ours, batch, rows, terms) @ as_matrices(b, theirs, batch, terms, columns)
    letters = "".join(batch + rows + columns)
    return product._view(tuple(extents[each] for each in letters)), letters
