"""Offering a region that the core has gathered to the dispatch table, and splitting it until a row takes a part."""

import os
from collections.abc import Iterable, Sequence

from mxlite import _core
from mxlite._runtime.decision import Decision, shown_to
from mxlite._runtime.plan import Call, Plan
from mxlite._runtime.reference import argument_names
from mxlite._runtime.region import Leaf, Member, MisfitError, Region
from mxlite._runtime.route import Composer, Description
from mxlite._runtime.spec import Spec
from mxlite._runtime.table import rows


def _as_bits(places: Iterable[int]) -> int:
    return sum(1 << place for place in places)


def _as_seen(leaf: Leaf, shown: Spec) -> Leaf:
    """An encoded leaf is dense to a member whose own row could not read it. The route decodes it."""
    return leaf._replace(spec=leaf.spec.dense()) if leaf.spec.is_encoded and not shown.is_encoded else leaf


class _Outline:
    """The calls that the core gathered, in the terms of `RegionOutline` in kernels/python/refitting/planning.h."""

    def __init__(self, descriptions: Sequence[Description], wiring: Sequence[int], wanted: int) -> None:
        self.descriptions, self.wanted = descriptions, wanted
        numbers = iter(wiring)
        wires = [(next(numbers), [next(numbers) for _ in each.inputs]) for each in descriptions]
        self.parts, self.feeds = zip(*wires, strict=True)

    def leaves(self, taken: Sequence[int]) -> dict[int, Leaf]:
        """Return the leaves that some of the calls read, by the core's numbers."""
        specs = {
            ~feed: spec
            for place in taken
            for feed, spec in zip(self.feeds[place], self.descriptions[place].inputs, strict=True)
            if feed < 0
        }
        return {number: Leaf(position, specs[number]) for position, number in enumerate(sorted(specs))}

    def members(self, taken: Sequence[int]) -> dict[int, Member]:
        leaves, members, arguments = self.leaves(taken), dict[int, Member](), 0
        read_inside = {feed for place in taken for feed in self.feeds[place]}
        read_outside = {feed for place, feeds in enumerate(self.feeds) if place not in taken for feed in feeds}
        for place in taken:
            decision, part = self.descriptions[place].decision, self.parts[place]
            assert decision.plan.fuses
            feeds = zip(self.feeds[place], decision.call.inputs, strict=True)
            operands = [_as_seen(leaves[~feed], shown) if feed < 0 else members[feed] for feed, shown in feeds]
            output = self.descriptions[place].outputs[part]
            member = members[place] = Member(decision.op, decision.call, decision.plan.fuses, operands, output)
            member.backend, member.part, member.first_argument = decision.row.backend, part, arguments
            is_needed = self.wanted >> place & 1 or (place in read_outside and not member.only_moves)
            member.is_stored = bool(is_needed) or place not in read_inside
            arguments += len(argument_names(decision.op))
        return members


def _offer(region: Region, leaves: Iterable[Leaf]) -> Decision:
    own = region.seed.call
    # Only layers heed the precision, each as it was planned. So a graph can set it for them alone, and still fuse.
    precision = (region.leaders or [region.seed])[0].call.settings.precision
    settings = own.settings._replace(precision=precision)
    for member in region.members:
        if (member.call.settings._replace(precision=precision), member.call.threads) != (settings, own.threads):
            raise MisfitError(member, "the settings changed")
    outputs = tuple(member.output for member in region.stored)
    call = Call(tuple(leaf.spec for leaf in leaves), outputs, True, settings, own.threads)
    for row in rows(Region, settings.backend):
        if row.family is Region and isinstance(plan := row.build(region, shown_to(row, call)), Plan):
            return Decision(region, call, (), row, plan)
    raise MisfitError(region.members[-1], "no kernel takes such a region")


def _split(region: Region, misfit: Member) -> tuple[set[Member], Member]:
    """Return the part to try next, and its seed. Moves that cannot be read through run first."""
    if misfit is region.seed:
        misfit = misfit.sources[-1] if misfit.sources else misfit
        return misfit.ancestors() | {misfit}, misfit
    if misfit.only_moves:
        return misfit.ancestors() | {misfit}, misfit
    dropped, kept = {misfit}, {region.seed}
    for member in region.members:
        if not dropped.isdisjoint(member.sources):
            dropped.add(member)
    for member in region.members:
        if member is region.seed or (
            member not in dropped and any(source in kept and not source.only_moves for source in member.sources)
        ):
            kept |= member.ancestors() | {member}
    return kept, region.seed


def _route(decision: Decision, own: Sequence[Decision], principal: Decision, ended: str) -> _core.Route:
    """Compose it. It is described as the `principal` call, with the region's kernel."""
    call = decision.call
    composer = Composer(call.inputs, call.outputs, call.settings, call.threads)
    composer.run(decision, composer.inputs, composer.outputs)
    fallbacks = [each for each in own if each.is_fallback]
    composer.fallbacks += len(fallbacks)
    route = composer.describe(principal._replace(call=call, plan=decision.plan, row=decision.row))
    fused = tuple(each.op.name for each in own) if len(own) > 1 else ()
    route.description = route.description._replace(fused=fused, ended=ended, fallback=next(iter(fallbacks), None))
    return route


def fuse(descriptions: Sequence[Description], wiring: Sequence[int], seed: int, wanted: int) -> _core.Route:
    """Return the route of as much of a region as one kernel takes. The core caches it."""
    outline, taken, ended = _Outline(descriptions, wiring, wanted), list(range(len(descriptions))), ""
    while len(taken) > 1 or len(descriptions[seed].outputs) > 1:
        members, leaves = outline.members(taken), outline.leaves(taken)
        places = {member: place for place, member in members.items()}
        region = Region(list(places), members[seed])
        try:
            decision = _offer(region, leaves.values())
        except MisfitError as error:
            if len(taken) == 1:
                raise
            kept, next_seed = _split(region, error.member)
            ended = f"{error.member.op.name} could not join it: {error}"
            if next_seed is not region.seed:
                ended = f"{region.readers(next_seed)[0].op.name} could not read through it: {error}"
            taken, seed = sorted(places[member] for member in kept), places[next_seed]
            continue
        own = [descriptions[place].decision for place in taken]
        route = _route(decision, own, descriptions[places[(region.leaders or [region.seed])[0]]].decision, ended)
        route.choose(_as_bits(taken), _as_bits(places[member] for member in region.stored), _as_bits(leaves))
        return route
    route = _core.Route([], 0, 0, [])
    route.description = ended
    route.choose(1 << seed, 1 << seed, 0)
    return route


def waitall() -> None:
    """Return once every call so far, on any thread, has been computed."""
    _core.compute_pending("waitall was called", True)


os.register_at_fork(
    before=lambda: _core.compute_pending("the process forked", False), after_in_child=_core.forget_other_threads
)
