"""Attention: a product, any calls on whole rows of its scores, and a second product, as one kernel."""

import copy

import numpy as np

from mxlite import _core
from mxlite._backends.native.pointwise.program import Arrays, Block, Program
from mxlite._backends.native.pointwise.sweep import ANY_STORAGE
from mxlite._backends.native.products.attached import attach, matrix_domain
from mxlite._backends.native.products.masks import find_mask
from mxlite._backends.native.products.matrices import Factor, dimensions, factor, is_rounded, left_factor, moved_output
from mxlite._core import Role
from mxlite._runtime import Call, Decline, Plan, kernel
from mxlite._runtime.region import Member, MisfitError, Region

# So few queries of a head do not repay packing its keys and values.
_FEW_QUERIES = 8


def _check(scores: Member, context: Member, between: list[Member]) -> None:
    if is_rounded(scores) or is_rounded(context):
        raise MisfitError(context, "attention has no int8 form")
    batch, m, _, n = dimensions(scores)
    if dimensions(context)[:3] != (batch, m, n) or getattr(context.op, "transpose_a", False):
        raise MisfitError(context, "its left operand is not the first product's rows")
    weights = context.operands[0]
    if not isinstance(weights, Member) or weights.output != weights.output.dense()._replace(dtype=scores.output.dtype):
        raise MisfitError(context, "its left operand is not float32 rows")
    if scores.output.shape[-1:] != (n,) or weights.output.size != scores.output.size:
        raise MisfitError(context, "the scores are not one row for each query")
    # Between two layers of weights, the kernel would lose their packed forms.
    if not any(not member.is_move and member.form.function in ("softmax", "exp") for member in between):
        raise MisfitError(context, "no softmax comes before it")


def _uncast(product: Member) -> Factor:
    """Return the right operand. One of float16 stays so, where the call alone would have it cast."""
    left, right = product.call.inputs
    operand = product.operands[1]
    held = operand.output if isinstance(operand, Member) else operand.spec
    if held.dtype == np.float16 and held.shape == right.shape and held.layout is None:
        product = copy.copy(product)
        product.call = product.call._replace(inputs=(left, held))
    return factor(product, 1)


@kernel(Region, backend="loops", storage=ANY_STORAGE)
def attention(region: Region, call: Call) -> Plan | Decline:
    if [leader.role for leader in region.leaders] != [Role.PRODUCT] * 2:
        return Decline("it is not led by two products")
    scores, context = region.leaders
    after = [member for member in region.members if context in member.ancestors()]
    between = [each for each in region.members if not (each.only_moves or each.is_leader or each in after)]
    _check(scores, context, between)
    factors = left_factor(scores), _uncast(scores), _uncast(context)
    streams = factors[0].stack.rows <= _FEW_QUERIES and all(each.stack.has_contiguous_lines for each in factors[1:])
    if not streams:
        factors = factors[0], factor(scores, 1), factor(context, 1)
    out, last = moved_output(region, context, after)

    arrays, made = Arrays(*(each.source for each in factors)), scores.output.dense()
    stored = [(member, place) for place, member in enumerate(region.stored) if member is not last]
    program = Program(between, [Block(context.sources[0], made), *stored], Block(scores, made))
    weigh = attach(program, matrix_domain(made, made.ndim - 1, has_whole_rows=True), arrays, context)
    queries, keys, values = (each.stack for each in factors)
    shape = queries, keys, values, out, region.stored.index(last)
    if streams:
        dtypes = [each.source.spec.dtype for each in factors]
        native = _core.products.streaming_attention(shape, dtypes[1], dtypes[2], weigh, call.threads)
    else:
        mask = None if stored else find_mask(scores, context, arrays)
        native = _core.products.attention(shape, mask, weigh, call.threads)
    return Plan(native, f"attention:{_core.active_isa()}", arrays.inputs)
