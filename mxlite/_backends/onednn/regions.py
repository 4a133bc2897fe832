"""The regions that oneDNN's layers and products lead. All others go on to the rows behind."""

import itertools
from typing import Any

from mxlite._backends.geometry import ANY_LAYOUT
from mxlite._backends.onednn import products, windows
from mxlite._backends.onednn.builder import UnsupportedError, inputs_of, with_team
from mxlite._backends.onednn.post_ops import Step, steps_of
from mxlite._backends.onednn.precision import is_rounded
from mxlite._core import Role
from mxlite._ops.layers.convolution import Convolution, Deconvolution
from mxlite._ops.layers.fully_connected import FullyConnected
from mxlite._ops.linalg.products import BatchDot, Dot
from mxlite._runtime import Call, Decline, Input, Packed, Plan, kernel
from mxlite._runtime.reference import Values
from mxlite._runtime.region import Leaf, Member, MisfitError, Region


class _Chain(Region):
    """A region in which each member reads the one before it."""

    def reference(self, *leaves: Values) -> Any:
        result: Any = None
        for member in self.members:
            operands = [leaves[each.position] if isinstance(each, Leaf) else result for each in member.operands]
            shapes = (spec.shape for spec in member.call.inputs)
            result = member.op.reference(*(each.reshape(shape) for each, shape in zip(operands, shapes, strict=True)))
        return result


@kernel(Region, backend="onednn", storage=ANY_LAYOUT, priority=2)
def with_post_ops(region: Region, call: Call) -> Plan | Decline:
    if not any(leader.backend == "onednn" for leader in region.leaders):
        return Decline("oneDNN does not serve its leader")
    leader, *others = region.leaders
    if others and leader.role is Role.PRODUCT:
        return Decline("oneDNN has no kernel for attention")
    if others:
        raise MisfitError(others[0], "oneDNN runs one layer at a time")
    if leader.sources:
        source = leader.sources[0]
        raise MisfitError(source if source.only_moves else leader, "oneDNN reads a whole array")
    if is_rounded(leader.op, leader.call):
        raise MisfitError(region.readers(leader)[0], "oneDNN's int8 sums are scaled after its post-ops would run")
    steps = _steps_after(region, leader)
    try:
        return with_team(call.threads, lambda: _plan(_Chain(region.members, leader), steps, call))
    except UnsupportedError as error:
        raise MisfitError(region.members[-1], str(error)) from None


def _steps_after(region: Region, leader: Member) -> list[Step]:
    made, is_image = leader.output, isinstance(leader.op, Convolution | Deconvolution)
    steps: list[Step] = []
    followers = [member for member in region.members if leader in member.ancestors()]
    for last, member in itertools.pairwise([leader, *followers]):
        if last.is_stored or member.sources != [last]:
            raise MisfitError(member, "post-ops make one chain, and store only its end")
        out, read = member.output, member.call.inputs[member.operands.index(last)]
        # A dense result may be read in any shape.
        lies_alike = out.same_memory(made if is_image else out.dense())
        is_in_step = member.role is Role.RESHAPE or (member.role is Role.POINTWISE and read.shape == out.shape)
        if not (lies_alike and is_in_step and out.dtype == read.dtype == made.dtype):
            raise MisfitError(member, f"it does not make {out} element by element from {made}")
        if member.role is Role.POINTWISE:
            steps += steps_of(member, 1 if is_image else out.ndim - 1)
    return steps


def _plan(chain: _Chain, steps: list[Step], call: Call) -> Plan:
    op, own = chain.seed.op, chain.seed.call
    if isinstance(op, Convolution | Deconvolution):
        plan = windows.plan_convolution(op, own, steps)
    elif isinstance(op, FullyConnected):
        plan = products.plan_inner_product(op, own, steps)
    else:
        plan = products.plan_dot(op, own, steps) if isinstance(op, Dot | BatchDot) else products.plan_matmul(own, steps)
    positions = [operand.position for operand in chain.seed.operands if isinstance(operand, Leaf)]

    def leaf(operand: Input) -> Input:
        return operand._replace(position=positions[operand.position])

    inputs = [
        each._replace(sources=list(map(leaf, each.sources))) if isinstance(each, Packed) else leaf(each)
        for each in inputs_of(plan, own)
    ]
    inputs += [step.operand for step in steps if step.operand]
    plan = plan._replace(inputs=inputs, outputs=[chain.members[-1].output])
    if isinstance(op, Convolution | Deconvolution):
        return windows.guard_long_sums(op, leaf(Input(1, own.inputs[1])), plan, chain, call)
    return plan
