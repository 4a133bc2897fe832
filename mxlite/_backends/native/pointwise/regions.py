"""The builder of regions that have no leader, which are one sweep of the block interpreter."""

import math
from collections.abc import Sequence

from mxlite import _core
from mxlite._backends.formula import Formula
from mxlite._backends.geometry import memory_order
from mxlite._backends.native.pointwise.program import Arrays, Domain, Program
from mxlite._backends.native.pointwise.sweep import ANY_STORAGE, native_kernel, padding_passes
from mxlite._runtime import Call, Decline, Operator, Plan, Shape, Spec, kernel
from mxlite._runtime.region import Member, MisfitError, Region

# In elements. The tiles of longer rows would not even stay in the second-level cache.
_LONGEST_ROW = 32 * 1024


def has_rows_along(data: Spec, axes: Shape) -> bool:
    """Tell whether `axes` make up rows that lie together, and of which the interpreter can take one whole."""
    if data.element_strides() is None:
        return False
    order = [tile for tile in memory_order(data) if tile[1] > 1]
    width = 1
    while order and order[-1][0] in axes:
        width *= order.pop()[1]
    return 1 < width <= _LONGEST_ROW and not any(axis in axes for axis, _ in order)


def _domain(region: Region, members: Sequence[Member]) -> Domain:
    seed = region.seed
    shape = seed.call.inputs[0].shape if not seed.is_move and seed.form.runs_over_input else seed.output.shape
    first = next((member for member in members if member.role is _core.Role.ROWS), None)
    if first is None:
        return Domain(shape)
    data, axes = first.call.inputs[0], first.form.axes
    if data.size != math.prod(shape):
        raise MisfitError(first, f"it reads shape {data.shape}, where the region has {shape}")
    order = sorted((axis for axis, _ in memory_order(data)), key=axes.__contains__)
    return Domain(data.shape, order, axes, has_whole_rows=True)


def _plan(region: Region, name: str, threads: int) -> Plan:
    members = [member for member in region.members if not member.only_moves]
    # Only the last member can have a destination, and only a pass's first output may overwrite an input.
    program, arrays = Program(members, [(member, place) for place, member in enumerate(region.stored)][::-1]), Arrays()
    domain = _domain(region, members)
    passes = [one for one, _ in program.passes(domain, arrays)]
    passes += padding_passes(region.stored[0].output)
    # An input that is moved, or stretched, is read at other places than it would be written.
    in_place = len(members) == len(region.members) and region.stored[-1].output.size == math.prod(domain.shape)
    native = native_kernel(passes, threads, program.cost, in_place)
    return Plan(native, name, arrays.inputs, [member.output for member in region.stored])


def plan_alone(op: Operator, call: Call, formula: Formula, name: str) -> Plan:
    """Plan a single call, which reads and writes exactly the specs of `call`."""
    member = Member.alone(op, call, _core.Role.ROWS if formula.axes else _core.Role.POINTWISE, formula)
    return _plan(Region([member], member), name, call.threads)


@kernel(Region, backend="loops", storage=ANY_STORAGE)
def sweep(region: Region, call: Call) -> Plan | Decline:
    if region.leaders:
        return Decline(f"it has a leader, {region.leaders[0].op.name}")
    return _plan(region, "sweep", call.threads)
