"""Gives a kernel that is right only on some values a fallback for the others. See kernels/onednn/guards.h."""

import math

from mxlite._backends.geometry import ANY_LAYOUT, physical_shape
from mxlite._backends.onednn.builder import UnsupportedError, inputs_of
from mxlite._core import Kernel, onednn
from mxlite._runtime import Call, Input, Operator, Plan, Spec, Storage
from mxlite._runtime.reference import reference_kernel
from mxlite._runtime.region import Region
from mxlite._runtime.table import rows_behind

# oneDNN adds term by term in float32. If the terms are alike, a sum of so many can be off by 2e-5.
MOST_TERMS = 2**10


def if_finite(kernel: Kernel, operand: int, spec: Spec) -> Kernel:
    """The lowest float fails the check too, since oneDNN's maximum takes it for an empty window."""
    return onednn.if_within(kernel, operand, math.prod(physical_shape(spec)), 3.4e38)


def with_fallback(op: Operator, call: Call, plan: Plan) -> Plan:
    """Return `plan`, with the next row's kernel or else the reference to redo a run that fails its checks.

    The inputs that the kernel does not read as they are come after its own, dense and in the order of the call.
    """
    operands = list(inputs_of(plan, call))
    forms = {operand.position: operand.spec for operand in operands if isinstance(operand, Input)}
    shown = [Input(position, forms.get(position, spec.dense())) for position, spec in enumerate(call.inputs)]
    operands += [operand for operand in shown if operand.position not in forms]
    call = call._replace(inputs=tuple(spec for _, spec in shown), outputs=tuple(plan.outputs or call.outputs))
    behind = None if isinstance(op, Region) else _next_kernel(op, call, shown)
    fallback = behind or Plan(reference_kernel(op, call), "reference")
    reads = [operands.index(operand) for operand in inputs_of(fallback, call)]
    guarded = onednn.with_fallback(plan.native, fallback.native, reads, behind is None)
    return plan._replace(native=guarded, inputs=operands)


def with_next_row(op: Operator, call: Call, plan: Plan) -> Plan:
    """Return `plan`, with the next row's to redo a run that fails its checks, even if that packs weights."""
    answers = (row.build(op, call) for row in rows_behind(type(op), "onednn"))
    behind = next((answer for answer in answers if isinstance(answer, Plan)), None)
    if behind is None or list(behind.outputs or call.outputs) != list(plan.outputs or call.outputs):
        raise UnsupportedError("no other kernel could redo a run on values that oneDNN gets wrong")
    operands = list(inputs_of(plan, call))
    operands += [operand for operand in inputs_of(behind, call) if operand not in operands]
    reads = list(map(operands.index, inputs_of(behind, call)))
    return plan._replace(native=onednn.with_fallback(plan.native, behind.native, reads, False), inputs=operands)


def _next_kernel(op: Operator, call: Call, shown: list[Input]) -> Plan | None:
    """Find one that needs no conversion or packing, which every run would pay for."""
    specs = call.inputs + call.outputs
    storage = ANY_LAYOUT if any(spec.layout for spec in specs) else Storage.DENSE
    for row in rows_behind(type(op), "onednn"):
        if storage in row.storage:
            plan = row.build(op, call)
            if (
                isinstance(plan, Plan)
                and all(operand in shown for operand in inputs_of(plan, call))
                and tuple(plan.outputs or call.outputs) == call.outputs
            ):
                return plan
    return None
