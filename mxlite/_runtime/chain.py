"""A chain of pending calls, as the rules that fuse it see it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from mxlite._runtime.operator import Operator
from mxlite._runtime.plan import Call, Decline, Plan
from mxlite._runtime.spec import Spec


class Leaf(NamedTuple):
    """An array that has its values. It is input number `position` of the chain."""

    position: int
    spec: Spec

    def with_specs(self, change: Callable[[Spec], Spec]) -> "Leaf":
        return Leaf(self.position, change(self.spec))


class Repeat(NamedTuple):
    """The array that the call's other operand was made from, such as the first `y` of `y * sigmoid(y)`."""


class Node(NamedTuple):
    """A call, with the pending calls that it absorbed among its operands."""

    op: Operator
    operands: tuple["Node | Leaf | Repeat", ...]
    inputs: tuple[Spec, ...]  # As this call saw them. A view may have reshaped an operand's own output.
    output: Spec
    first_argument: int = 0  # Where its run-time arguments start among the chain's.

    @classmethod
    def alone(cls, op: Operator, inputs: tuple[Spec, ...], output: Spec) -> "Node":
        return cls(op, tuple(map(Leaf._make, enumerate(inputs))), inputs, output)

    def calls(self) -> Iterator["Node"]:
        """Yield every call, each after its operands."""
        for operand in self.operands:
            if isinstance(operand, Node):
                yield from operand.calls()
        yield self

    def with_specs(self, change: Callable[[Spec], Spec]) -> "Node":
        """Return the chain with a change to the spec of every array that it reads."""
        operands = tuple(each if isinstance(each, Repeat) else each.with_specs(change) for each in self.operands)
        return self._replace(operands=operands, inputs=tuple(map(change, self.inputs)))

    @property
    def only_moves(self) -> bool:
        """Whether this call is a transpose or reshape of its one input."""
        return self.op.is_view and len(self.inputs) == 1

    @property
    def is_view(self) -> bool:
        """Whether the whole chain is."""
        return all(call.only_moves for call in self.calls())


class Hold(NamedTuple):
    """A rule's answer for a chain that it cannot run yet, but that later calls may complete."""


# Gets the chain's last call, and a Call whose inputs are the chain's leaves.
Rule: TypeAlias = Callable[[Node, Call], Plan | Hold | Decline]
