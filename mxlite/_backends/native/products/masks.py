"""Finding the mask in attention's calls, so that its kernel can skip the hidden keys at the end of each row."""

from typing import NamedTuple

import numpy as np

from mxlite._backends.formula import Source
from mxlite._backends.native.pointwise.nests import UnwalkableError
from mxlite._backends.native.pointwise.program import Arrays
from mxlite._backends.native.products import strides
from mxlite._backends.native.products.matrices import dimensions
from mxlite._runtime.region import Leaf, Member


class Mask(NamedTuple):
    """`AttentionMask` of kernels/native/products/attention.h."""

    stack: strides.Stack
    input: int
    fill: int
    hides: bool


def _is(member: Member | Leaf, function: str) -> bool:
    if not isinstance(member, Member) or member.is_move or member.is_leader:
        return False
    return bool(member.form.function == function and member.output.dtype == np.float32)


def _spread_from(member: Member, function: str, reduction: str) -> Member | None:
    """Return `x`, if `member` is `function(x, reduction(x, -1, keepdims=True))`."""
    if not _is(member, function) or len(member.sources) != 2:
        return None
    data, reduced = member.sources
    shape = data.output.shape
    is_of_rows = _is(reduced, reduction) and reduced.sources == [data] and reduced.output.shape == (*shape[:-1], 1)
    return data if is_of_rows else None


def _before_softmax(weights: Member) -> Member | None:
    """Return what `weights` are the softmax of, whether that is one call or written out."""
    if _is(weights, "softmax"):
        return weights.sources[0] if len(weights.operands) == 1 and weights.form.parameter > 0 else None
    powers = _spread_from(weights, "divide", "sum")
    if powers is None or not _is(powers, "exp") or not powers.sources:
        return None
    return _spread_from(powers.sources[0], "subtract", "max")


def _only_scales(member: Member, scores: Member) -> bool:
    """Tell whether it is the scores, perhaps scaled or capped, and so as finite as they are."""
    while member is not scores:
        is_tame = (
            _is(member, "multiply") or _is(member, "tanh") or (_is(member, "divide") and member.form.terms[0] == 0)
        )
        if not is_tame or len(member.operands) != 1 or not member.sources:
            return False
        member = member.sources[0]
    return True


def find_mask(scores: Member, context: Member, arrays: Arrays) -> Mask | None:
    """Match `softmax(scores + mask)`, or `softmax(where(mask, scores, number))` either way round."""
    masked = _before_softmax(context.sources[0])
    if masked is None or len(masked.operands) != 2 or len(masked.sources) != 1:
        return None
    leaf = next(each for each in masked.operands if isinstance(each, Leaf))
    spec, shape = leaf.spec, scores.output.shape
    if spec.layout or masked.output.shape != shape or not _only_scales(masked.sources[0], scores):
        return None
    if _is(masked, "add") and spec.dtype == np.float32:
        fill, hides = -1, False
    elif _is(masked, "where") and spec.dtype == np.bool_ and leaf is masked.operands[0]:
        _, if_true, if_false = masked.form.terms
        hides = isinstance(if_true, Source)
        fill = masked.first_argument + (if_true if hides else if_false).position
    else:
        return None
    batch, m, _, n = dimensions(scores)
    try:
        source, pieces, _ = strides.read_through(leaf, spec.shape)
        stack = strides.as_stack(strides.broadcast(pieces, spec.shape, shape), batch, m, n)
    except UnwalkableError:
        return None
    return Mask(stack, arrays.given(source), fill, hides) if stack.column_stride == 1 else None
