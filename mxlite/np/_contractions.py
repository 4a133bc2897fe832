"""The products that sum over axes, in einsum's notation: one form that finds both their kernel and their gradient."""

import math
import string
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from numpy.lib.array_utils import normalize_axis_tuple

_LETTERS = string.ascii_letters


class Contraction(NamedTuple):
    """A letter for each axis of every operand, and of the result."""

    terms: Sequence[str]
    result: str


def einsum(*operands: Any, subscripts: str) -> Contraction:
    listed, arrow, result = subscripts.replace(" ", "").partition("->")
    terms = listed.split(",")
    ranks = [each.ndim - len(term.replace("...", "")) for term, each in zip(terms, operands, strict=True)]
    spare = "".join(letter for letter in _LETTERS if letter not in subscripts)[: max(ranks)]
    if not arrow:
        result = "..." + "".join(sorted(each for each in listed if each.isalpha() and listed.count(each) == 1))
    spelled = [term.replace("...", spare[len(spare) - rank :]) for term, rank in zip(terms, ranks, strict=True)]
    return Contraction(spelled, result.replace("...", spare))


def _tensordot(a: Any, b: Any, axes: Any = 2) -> Contraction:
    first, second = axes if isinstance(axes, Sequence) else (tuple(range(a.ndim - axes, a.ndim)), tuple(range(axes)))
    shared = dict(zip(normalize_axis_tuple(second, b.ndim), normalize_axis_tuple(first, a.ndim), strict=True))
    ours, theirs = _LETTERS[: a.ndim], "".join(_LETTERS[shared.get(axis, a.ndim + axis)] for axis in range(b.ndim))
    return Contraction([ours, theirs], "".join(each for each in ours + theirs if (each in ours) != (each in theirs)))


# Each takes the arguments of NumPy's function, of which the first two must be arrays.
OF_TWO: dict[str, Callable[..., Contraction]] = {
    "tensordot": _tensordot,
    "linalg.tensordot": _tensordot,
    "dot": lambda a, b: _tensordot(a, b, (-1, -min(b.ndim, 2)) if a.ndim and b.ndim else 0),
    "inner": lambda a, b: _tensordot(a, b, (-1, -1) if a.ndim and b.ndim else 0),
}


def as_matmul(contraction: Contraction, a: Any, b: Any) -> Callable[[Any, Any], Any] | None:
    """Return what computes it by `@` on views, if it is a batch of products of matrices. That takes any extents."""
    (ours, theirs), result = contraction
    extents = dict(zip(ours + theirs, a.shape + b.shape, strict=True))
    batch = [each for each in result if each in ours and each in theirs]
    rows, columns = ([each for each in result if each in own and each not in batch] for own in (ours, theirs))
    summed = [each for each in ours if each not in result]
    m, k, n = (math.prod(extents[each] for each in group) for group in (rows, summed, columns))
    if k < 2 or m * n < 2 or not set(extents) <= set(_LETTERS) or sorted(batch + rows + columns) != sorted(result):
        return None

    # Diagonals, broadcasts and sums within one operand are no products.
    for own, array, order in (ours, a, batch + rows + summed), (theirs, b, batch + summed + columns):
        if sorted(own) != sorted(set(order)) or array.shape != tuple(map(extents.get, own)):
            return None
    left, right = _as_matrices(ours, batch, rows, summed), _as_matrices(theirs, batch, summed, columns)
    made = batch + rows + columns
    places, axes = tuple(map((ours + theirs).index, made)), tuple(map(made.index, result))

    def multiply(a: Any, b: Any) -> Any:
        product = left(a) @ right(b)
        if len(rows) != 1 or len(columns) != 1:
            product = _reshaped(product, tuple(map((a.shape + b.shape).__getitem__, places)))
        return product.transpose(axes)

    return multiply


def _as_matrices(own: str, batch: list[str], rows: list[str], columns: list[str]) -> Callable[[Any], Any]:
    axes, first, middle = tuple(map(own.index, batch + rows + columns)), len(batch), len(batch + rows)
    if len(rows) == len(columns) == 1:
        return lambda array: array.transpose(axes)

    def arrange(array: Any) -> Any:
        shape = (view := array.transpose(axes)).shape
        return _reshaped(view, (*shape[:first], math.prod(shape[first:middle]), math.prod(shape[middle:])))

    return arrange


def _reshaped(array: Any, shape: tuple[Any, ...]) -> Any:
    return array if array.shape == shape else array.reshape(shape)
