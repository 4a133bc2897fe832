"""Attention: a product, any calls on whole rows of its scores, and a second product, as one kernel."""

from mxlite import _core
from mxlite._backends.native.pointwise.program import Arrays, Block, Program
from mxlite._backends.native.pointwise.sweep import ANY_STORAGE
from mxlite._backends.native.products.attached import attach, matrix_domain
from mxlite._backends.native.products.matrices import dimensions, factor, is_rounded, left_factor, moved_output
from mxlite._core import Role
from mxlite._runtime import Call, Decline, Plan, kernel
from mxlite._runtime.region import Member, MisfitError, Region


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


@kernel(Region, backend="loops", storage=ANY_STORAGE)
def attention(region: Region, call: Call) -> Plan | Decline:
    if [leader.role for leader in region.leaders] != [Role.PRODUCT] * 2:
        return Decline("it is not led by two products")
    scores, context = region.leaders
    after = [member for member in region.members if context in member.ancestors()]
    between = [each for each in region.members if not (each.only_moves or each.is_leader or each in after)]
    _check(scores, context, between)
    factors = left_factor(scores), factor(scores, 1), factor(context, 1)
    out, last = moved_output(region, context, after)

    arrays, made = Arrays(*(each.source for each in factors)), scores.output.dense()
    stored = [(member, place) for place, member in enumerate(region.stored) if member is not last]
    program = Program(between, [Block(context.sources[0], made), *stored], Block(scores, made))
    weigh = attach(program, matrix_domain(made, made.ndim - 1, has_whole_rows=True), arrays, context)
    queries, keys, values = (each.stack for each in factors)
    native = _core.products.attention(queries, keys, values, out, region.stored.index(last), weigh, call.threads)
    return Plan(native, f"attention:{_core.active_isa()}", arrays.inputs)
