"""Deciding whether a call joins the pending calls that make its inputs. The core caches the answer."""

import itertools
import os
from collections.abc import Iterator, Sequence

from mxlite import _core
from mxlite._runtime.chain import Hold, Leaf, Node, Repeat
from mxlite._runtime.decision import shown_to
from mxlite._runtime.plan import Decline, Plan
from mxlite._runtime.reference import argument_names
from mxlite._runtime.route import Composer, Description, Destination

# It bounds the work of deciding, and the depth of recursion here and in the core.
_MAX_CALLS = 32


def _numbered(node: Node, leaves: list[Leaf], arguments: list[str]) -> Node:
    """Number a chain's inputs and run-time arguments in the order in which the core gathers them."""
    operands: list[Node | Leaf | Repeat] = []
    for operand in node.operands:
        if isinstance(operand, Node):
            operand = _numbered(operand, leaves, arguments)
        elif isinstance(operand, Leaf):
            leaves.append(operand := Leaf(len(leaves), operand.spec))
        operands.append(operand)
    first_argument = len(arguments)
    arguments.extend(argument_names(node.op))
    return node._replace(operands=tuple(operands), first_argument=first_argument)


def _choices(pending: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """Yield the sets of inputs to absorb: all of them, and then each alone."""
    yield tuple(pending)
    if len(pending) > 1:
        yield from itertools.combinations(pending, 1)


def _join(own: Description, parts: dict[int, Description], repeats: Sequence[int]) -> _core.Route | Decline:
    operands = list(own.chain.operands)
    for index, part in parts.items():
        operands[index] = part.chain
    for index in repeats:
        operands[index] = Repeat()
    leaves: list[Leaf] = []
    chain = _numbered(own.chain._replace(operands=tuple(operands)), leaves, [])
    if len(list(chain.calls())) > _MAX_CALLS:
        return Decline(f"a chain has at most {_MAX_CALLS} calls")
    mine = own.decision.call
    if any(
        (part.decision.call.settings, part.decision.call.threads) != (mine.settings, mine.threads)
        for part in parts.values()
    ):
        return Decline("the settings changed")

    # The kernel that began the chain decides, and before there is one, this call's own.
    decision = next((part for part in parts.values() if not part.chain.is_view), own).decision
    call = mine._replace(inputs=tuple(leaf.spec for leaf in leaves), outputs=own.outputs, absent=())
    shown = shown_to(decision.row, call)
    answer: Plan | Hold | Decline
    if chain.is_view:
        answer = Hold() if own.role == _core.Role.VIEW else Decline("its result is small")
    elif decision.plan.fuses is None:
        answer = Decline("its kernel cannot read a view in place")
    else:
        answer = decision.plan.fuses(chain.with_specs(decision.row.sees), shown)
    if isinstance(answer, Decline):
        return answer

    composer = Composer(call.inputs, call.outputs, call.settings, call.threads)
    if isinstance(answer, Plan):
        decision = decision._replace(call=shown, plan=answer._replace(fuses=decision.plan.fuses))
        composer.deliver(decision, composer.inputs, composer.outputs, [Destination(chain.output, False)])
    route = composer.describe(decision, chain, _core.Role.VIEW if chain.is_view else _core.Role.PRODUCER)
    route.absorbed = sum(1 << index for index in [*parts, *repeats])
    return route


def fuse(own: Description, parts: Sequence[Description | None], repeated: int) -> _core.Route:
    """Return the route of the chain that a call would end, or one without steps that says why there is none.

    `parts` describes the pending chain behind each input, and `repeated` has a bit for each `Repeat`.
    """
    pending = {index: part for index, part in enumerate(parts) if part is not None}
    repeats = [index for index in range(len(parts)) if repeated >> index & 1]
    reasons = []
    for chosen in _choices(list(pending)):
        answer = _join(own, {index: pending[index] for index in chosen}, repeats)
        if not isinstance(answer, Decline):
            return answer
        reasons.append(answer.reason)
    refusal = _core.Route([], 0, 0, [])
    refusal.role, refusal.description = own.role, f"{own.decision.op.name} could not join it: {reasons[-1]}"
    return refusal


def waitall() -> None:
    """Return once every call so far, on any thread, has been computed."""
    _core.compute_pending("waitall was called", True)


os.register_at_fork(
    before=lambda: _core.compute_pending("the process forked", False), after_in_child=_core.forget_other_threads
)
