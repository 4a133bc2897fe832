"""Composing a call's route: the chosen kernel, with the conversions and packing that it needs."""

import itertools
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from mxlite import _core
from mxlite._runtime import guards, small
from mxlite._runtime.checking import check_kernel, is_checked, reads_every_input
from mxlite._runtime.config import REFERENCE, Settings
from mxlite._runtime.decision import Decision, decide
from mxlite._runtime.expansion import expander
from mxlite._runtime.operator import Operator, find_operator
from mxlite._runtime.plan import Call, Input, Packed
from mxlite._runtime.reference import reference_kernel
from mxlite._runtime.refitting import replayed
from mxlite._runtime.sparse import sparse_reference_kernel
from mxlite._runtime.spec import Spec


class Destination(NamedTuple):
    """An array given as `out=`."""

    spec: Spec
    is_replaceable: bool  # Nothing else sees its buffer, so it may take on the kernel's layout.

    def may_take(self, result: Spec) -> bool:
        return self.is_replaceable and result.stype == self.spec.stype


class Conversion(NamedTuple):
    """A copy that a route makes before or after its kernel."""

    subject: str
    source: Spec
    target: Spec
    backend: str
    kernel: str

    def __str__(self) -> str:
        if self.source.dtype != self.target.dtype:
            return f"cast {self.subject}: {self.source.dtype} -> {self.target.dtype}, by {self.backend} {self.kernel}"
        layouts = f"{self.source.layout_name} -> {self.target.layout_name}"
        return f"reorder {self.subject}: {layouts}, by {self.backend} {self.kernel}"


class Description(NamedTuple):
    """What a route does, for explanations, profiles and logs."""

    decision: Decision
    inputs: tuple[Spec, ...]
    outputs: tuple[Spec, ...]
    conversions: tuple[Conversion, ...]
    packings: tuple[Packed, ...]
    reorders: int
    fallback: Decision | None  # In a region, that of the first member which is one.
    is_deferred: bool = False
    fused: tuple[str, ...] = ()  # The operators of a region of several calls.
    ended: str = ""  # Why a region could not take more, if a builder said so.


_MAX_PACKING_KINDS = 4096
_packing_kinds: dict[Hashable, int] = {}
_next_packing_kind = itertools.count()


@replayed
def _packing_kind(key: Hashable) -> int:
    """Number the kinds of packing. Forgetting one costs a repack at most, since no number is used again."""
    if key not in _packing_kinds and len(_packing_kinds) >= _MAX_PACKING_KINDS:
        _packing_kinds.clear()
    return _packing_kinds.setdefault(key, next(_next_packing_kind))


def _relabelled(spec: Spec) -> Spec:
    return spec.dense() if spec.same_memory(spec.dense()) else spec


class Composer:
    """Collects steps over numbered slots: the inputs, then the outputs, then temporaries."""

    def __init__(self, inputs: Sequence[Spec], outputs: Sequence[Spec], settings: Settings, threads: int) -> None:
        self.slots = [*inputs, *outputs]
        self.inputs = range(len(inputs))
        self.outputs = range(len(inputs), len(self.slots))
        self.settings, self.threads = settings, threads
        self.steps: list[_core.Step] = []
        self.conversions: list[Conversion] = []
        self.packings: list[Packed] = []
        self.reorders = self.fallbacks = 0

    def temporary(self, spec: Spec) -> int:
        self.slots.append(spec)
        return len(self.slots) - 1

    def call(self, reads: Sequence[int], outputs: Sequence[Spec], has_destination: bool) -> Call:
        inputs = tuple(self.slots[read] for read in reads)
        return Call(inputs, tuple(outputs), has_destination, self.settings, self.threads)

    def run(self, decision: Decision, reads: Sequence[int], writes: Sequence[int]) -> None:
        """Add the decision's kernel, after what its inputs need. `writes` are in the kernel's own forms."""
        plan = decision.plan
        if decision.is_fallback and self.settings.fallback != "allow":
            self.steps.append(_core.Step(guards.fallback_kernel(decision), [], []))
        if decision.densified:
            self.steps += [_core.Step(guard, [], []) for guard in guards.densifying_kernels(decision)]
        expected = []
        if is_checked(decision):
            reads = [
                read if self.slots[read].dtype == spec.dtype else self._convert(read, spec, decision.input_name(place))
                for place, (read, spec) in enumerate(zip(reads, decision.call.inputs, strict=True))
            ]
            dense = [self.slots[write].dense() for write in writes]
            call = self.call(reads, dense, False)._replace(absent=decision.call.absent)
            expected = list(map(self.temporary, dense))
            reference = sparse_reference_kernel if decision.row.is_sparse else reference_kernel
            self.steps.append(_core.Step(reference(decision.op, call), reads, expected))

        wanted = itertools.starmap(Input, enumerate(decision.call.inputs)) if plan.inputs is None else plan.inputs
        operands = [
            self._pack(want, reads)
            if isinstance(want, Packed)
            else self._convert(reads[want.position], want.spec, decision.input_name(want.position))
            for want in wanted
        ]
        self.steps.append(_core.Step(plan.native, operands, writes))
        self.reorders += plan.reorders
        self.fallbacks += decision.is_fallback

        if expected:
            compared = [*writes, *expected, *(reads if reads_every_input(decision) else reads[:1])]
            check = check_kernel(decision, [self.slots[slot] for slot in compared], len(writes))
            self.steps.append(_core.Step(check, compared, []))

    def deliver(
        self, decision: Decision, reads: Sequence[int], writes: Sequence[int], destinations: Sequence[Destination]
    ) -> None:
        """Run a decision into `writes`. Without destinations, they take the forms that the kernel makes."""
        made = decision.call.outputs if decision.plan.outputs is None else decision.plan.outputs
        direct = list(writes)
        for index, spec in enumerate(made):
            if destinations and spec.same_memory(destinations[index].spec):
                self.slots[writes[index]] = destinations[index].spec
            elif not destinations or (destinations[index].may_take(spec) and not decision.op.casts_to_out):
                self.slots[writes[index]] = _relabelled(spec)
            else:
                self.slots[writes[index]] = destinations[index].spec
                direct[index] = self.temporary(spec)
        self.run(decision, reads, direct)
        for written, write in zip(direct, writes, strict=True):
            if written != write:
                self._copy(written, write, "out")

    def finish(self) -> _core.Route:
        route = _core.Route(self.slots, len(self.inputs), len(self.outputs), self.steps)
        route.reorders, route.fallbacks, route.is_logged = self.reorders, self.fallbacks, self.settings.log
        route.is_recorded = self.settings.recording
        return route

    def describe(self, decision: Decision) -> _core.Route:
        """Finish the route of a call or of a region, with its description."""
        route = self.finish()
        inputs = tuple(self.slots[: len(decision.call.inputs)])
        outputs = tuple(self.slots[slot] for slot in self.outputs)
        copies = tuple(self.conversions), tuple(self.packings), self.reorders
        route.description = Description(decision, inputs, outputs, *copies, decision if decision.is_fallback else None)
        return route

    def _convert(self, slot: int, spec: Spec, subject: str) -> int:
        if self.slots[slot].same_memory(spec):
            return slot
        converted = self.temporary(spec)
        self._copy(slot, converted, subject)
        return converted

    def _copy(self, source: int, target: int, subject: str) -> None:
        decision = decide(find_operator("_copyto")(), self.call([source], [self.slots[target]], True))
        self.run(decision, [source], [target])
        specs = self.slots[source], self.slots[target]
        self.conversions.append(Conversion(subject, *specs, decision.row.backend, decision.plan.kernel))

    def _pack(self, packed: Packed, reads: Sequence[int]) -> int:
        sources = [reads[source.position] for source in packed.sources]
        specs = tuple(self.slots[source] for source in sources)
        result = Spec((packed.nbytes,), np.dtype(np.uint8))
        if not packed.is_kept:
            operands = [self._convert(reads[source.position], source.spec, "weights") for source in packed.sources]
            self.steps.append(_core.Step(packed.native, operands, [slot := self.temporary(result)]))
            return slot
        inner = Composer(specs, [result], self.settings, self.threads)
        operands = [inner._convert(slot, source.spec, "weights") for slot, source in enumerate(packed.sources)]
        inner.steps.append(_core.Step(packed.native, operands, inner.outputs))
        slot = self.temporary(result)
        kind = _packing_kind((packed.key, specs))
        self.steps.append(_core.Step.packing(inner.finish(), kind, sources, slot, packed.is_optional))
        self.packings.append(packed)
        return slot


def compose(
    op: Operator, call: Call, destinations: Sequence[Destination], adds: bool, given: Sequence[Spec] = ()
) -> _core.Route:
    """Return the route of a valid call. If it `adds`, it takes the destinations as further inputs.

    If the inputs are `given` in other dtypes than the call's, it casts them.
    """
    held, given = [destination.spec for destination in destinations] if adds else [], tuple(given) or call.inputs
    composer = Composer([*given, *held], call.outputs, call.settings, call.threads)
    reads = range(len(call.inputs))
    fresh = call._replace(outputs=tuple(map(Spec.dense, call.outputs)), has_destination=False)
    decision = decide(op, fresh if adds else call)
    if decision.plan.expansion is not None:
        route = composer.describe(decision)
        route.expansion = expander(decision, adds)
        return route
    if adds:
        terms = list(map(composer.temporary, decision.call.outputs))
        composer.deliver(decision, reads, terms, [])
        for index, destination in enumerate(destinations):
            operands = [len(reads) + index, terms[index]]
            addition = decide(find_operator("elemwise_add")(), composer.call(operands, [destination.spec], True))
            composer.deliver(addition, operands, [composer.outputs[index]], [destination])
    else:
        composer.deliver(decision, reads, composer.outputs, destinations)
    route = composer.describe(decision)
    if (fusible := decision.plan.fuses) and not adds and _may_wait(route.description):
        route.role = fusible.role
        route.set_large(fusible.is_large)
        route.description = route.description._replace(is_deferred=fusible.is_large)
    return route


def _may_wait(description: Description) -> bool:
    """A guard rail acts at the call, so what it watches does not wait. Nor does a result that cannot fit."""
    settings, outputs = description.decision.call.settings, description.outputs
    is_watched = settings.recording or settings.check or (description.fallback and settings.fallback != "allow")
    if not settings.fusion or is_watched or settings.base_backend == REFERENCE:
        return False
    if any(spec.is_encoded for spec in (*(each for each in description.inputs if not small.is_small(each)), *outputs)):
        return False
    fits = all(spec.size * spec.dtype.itemsize <= _core.physical_memory for spec in outputs)
    return fits and not any(spec.layout and spec.layout.is_padded for spec in outputs)
