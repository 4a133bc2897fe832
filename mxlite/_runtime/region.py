"""A region of waiting calls, as the builders that fuse it see it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from mxlite._core import Role
from mxlite._runtime.operator import Operator
from mxlite._runtime.plan import Call, Fusible
from mxlite._runtime.spec import Spec

_MOVES = Role.MOVE, Role.RESHAPE
_LEADERS = Role.LAYER, Role.CONVOLUTION, Role.DEPTHWISE, Role.PRODUCT


class Leaf(NamedTuple):
    """An array that has its values. It is input number `position` of the region."""

    position: int
    spec: Spec


class Member:
    """One output of a call. An operand that is a member is read whole, though perhaps in another shape."""

    def __init__(
        self, op: Operator, call: Call, fusible: Fusible, operands: Sequence["Member | Leaf"], output: Spec
    ) -> None:
        self.op, self.call, self.operands = op, call, operands  # `call` is as its own builder was shown it.
        self.role, self.form = fusible.role, fusible.form
        self.output = output  # If it is stored, it must have exactly this spec.
        self.backend = ""  # That of the row which would run it alone.
        self.part = 0  # Which of its call's outputs it is.
        self.first_argument = 0  # Where its run-time arguments start among the region's.
        self.is_stored = True
        self.sources: list[Member] = [operand for operand in operands if isinstance(operand, Member)]
        self.is_move, self.is_leader = self.role in _MOVES, self.role in _LEADERS
        # Whether it only moves leaves about, so that a kernel can read those in its place.
        self.only_moves: bool = self.is_move and all(source.only_moves for source in self.sources)

    @classmethod
    def alone(cls, op: Operator, call: Call, role: Role, form: Any) -> "Member":
        """Return a call that is not fused, so that one builder can serve both."""
        return cls(op, call, Fusible(role, form, False), list(map(Leaf._make, enumerate(call.inputs))), call.outputs[0])

    def ancestors(self) -> set["Member"]:
        found, unseen = set[Member](), list(self.sources)
        while unseen:
            if (member := unseen.pop()) not in found:
                found.add(member)
                unseen += member.sources
        return found


class Region(Operator):
    """What the rows for regions are offered. Their call's inputs are the leaves, and its outputs the stored members."""

    name, inputs = "region", ("*leaves",)

    def __init__(self, members: Sequence[Member], seed: Member) -> None:
        self.members = members  # Each comes after those that it reads.
        self.seed = seed  # It reads only leaves and moves, and the others joined it.
        self.leaders = [member for member in members if member.is_leader]
        self.stored = [member for member in members if member.is_stored]

    def readers(self, member: Member) -> list[Member]:
        """List each once for every time that it reads `member`."""
        return [reader for reader in self.members for source in reader.sources if source is member]


class MisfitError(Exception):
    """A builder would take a region, but not with `member`. The region is split there, and offered again."""

    def __init__(self, member: Member, reason: str) -> None:
        super().__init__(reason)
        self.member = member
