"""The programs that a product runs on blocks of its own: a prologue that makes its image, and a tail."""

import math
from collections.abc import Sequence
from typing import TypeAlias

from mxlite._backends.native.pointwise.program import Arrays, Block, Domain, Program, blame_moves
from mxlite._backends.native.pointwise.sweep import Pass
from mxlite._runtime import Spec
from mxlite._runtime.region import Member, MisfitError, Region

# Each pass, and how many of its axes count through the product's rows.
Attached: TypeAlias = Sequence[tuple[Pass, int]]


def lies_as(spec: Spec, made: Spec) -> bool:
    """Tell whether an array has each element where a kernel that makes `made` puts it."""
    if spec.shape == made.shape:
        return spec.same_memory(made)
    return (spec.size, spec.dtype) == (made.size, made.dtype) and all(
        each.same_memory(each.dense()) for each in (spec, made)
    )


def matrix_domain(spec: Spec, column_axis: int, has_whole_rows: bool) -> Domain:
    rows = [axis for axis in range(spec.ndim) if axis != column_axis]
    return Domain(spec.shape, [*rows, column_axis], [column_axis], has_whole_rows and spec.shape[column_axis] > 1, True)


def attach(program: Program, domain: Domain, arrays: Arrays, misfit: Member, may_cut_columns: bool = False) -> Attached:
    """Return passes that each run through all the rows, so that a kernel can run them on any of those."""
    passes = program.passes(domain, arrays)
    rows = math.prod(domain.shape) // domain.shape[domain.columns[0]]
    is_whole = all(math.prod(one.shape[:count]) == rows for one, count in passes)
    if not is_whole or not (may_cut_columns or (len(passes) == 1 and len(passes[0][0].shape) == passes[0][1] + 1)):
        raise MisfitError(blame_moves(program.members, misfit), "its operands do not lie evenly")
    return passes


def prologue(region: Region, layer: Member, image: Spec, arrays: Arrays) -> Attached:
    """Return the passes that make a convolution's channels-last image from the members before it."""
    data, before = layer.sources[0], layer.ancestors()
    members = [member for member in region.members if member in before and not member.only_moves]
    if any(member.is_stored or not {layer, *before}.issuperset(region.readers(member)) for member in members):
        raise MisfitError(layer, "another call needs what comes before it")
    misfit = data if data.only_moves else layer
    if data.output.dtype != image.dtype or data.output.size != image.size or region.seed.output.size > image.size:
        raise MisfitError(misfit, f"it reads {image.dense()}")
    program, domain = Program(members, [Block(data, image)]), matrix_domain(image, 1, has_whole_rows=True)
    try:
        return attach(program, domain, arrays, misfit, may_cut_columns=True)
    except MisfitError as error:
        # What comes before it can run without it, and perhaps as one sweep.
        raise error if error.member.only_moves else MisfitError(layer, str(error)) from None


def tail(
    region: Region, last: Member, members: Sequence[Member], made: Spec, column_axis: int | None, arrays: Arrays
) -> tuple[Attached, int]:
    """Return the passes of `members`, which follow `last`, and the output in which the kernel is to make that."""
    homes = [member for member in (last, *members[::-1]) if member.is_stored and lies_as(member.output, made)]
    if members and column_axis is None:
        raise MisfitError(members[0], "the product's columns are not an axis of its result")
    if not homes:
        misfit = next(member for member in (last, *members) if not lies_as(member.output, made))
        raise MisfitError(misfit, f"it makes {misfit.output}, and the kernel {made}")
    if not members or column_axis is None:
        return [], region.stored.index(homes[0])
    if last.is_stored and homes[0] is not last:
        raise MisfitError(members[0], f"the result before it is wanted as {last.output}")
    # Only a pass's first output may overwrite its input.
    stored = sorted((member for member in members if member.is_stored), key=lambda member: member is not homes[0])
    program = Program(members, [(member, region.stored.index(member)) for member in stored], Block(last, made))
    domain = matrix_domain(made, column_axis % made.ndim, has_whole_rows=False)
    return attach(program, domain, arrays, members[-1]), region.stored.index(homes[0])


def tail_in_place(last: Member, members: Sequence[Member], image: Spec, arrays: Arrays) -> Attached:
    """Return the passes that turn `last` into the last of `members`, in a channels-last image that is not stored."""
    program = Program(members, [Block(members[-1], image)], Block(last, image))
    return attach(program, matrix_domain(image, 1, has_whole_rows=False), arrays, members[-1])
