"""What a kernel builder is asked, and what it answers."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from mxlite._core import Kernel, Role, python_kernel
from mxlite._runtime.config import Settings
from mxlite._runtime.spec import Spec


class Call(NamedTuple):
    """A valid call, without its values, so that a builder's answer can be cached. No array in it is empty."""

    inputs: tuple[Spec, ...]  # Absent optional inputs are left out.
    outputs: tuple[Spec, ...]  # Those of `out=`, or else dense.
    has_destination: bool  # Whether `out=` was given, so that writing `outputs` as they are saves work.
    settings: Settings
    threads: int
    absent: tuple[int, ...] = ()  # The positions, in the operator's declaration, of those left out.

    @property
    def declared_inputs(self) -> list[Spec | None]:
        """The inputs in their declared positions, with None for those that are absent."""
        inputs: list[Spec | None] = list(self.inputs)
        for position in self.absent:
            inputs.insert(position, None)
        return inputs

    @property
    def keeps_filters(self) -> bool:
        """Tell whether a convolution's packed filters are worth keeping. Training changes them at every step."""
        return not self.settings.training


class Decline(NamedTuple):
    """A builder's refusal. The reason gives the offending value."""

    reason: str


class Input(NamedTuple):
    """Input number `position` of the call, which the executor converts to `spec` if it must."""

    position: int
    spec: Spec


class Packed(NamedTuple):
    """Bytes that `native` derives from weights, and that are kept until one of `sources` changes."""

    native: Kernel
    sources: Sequence[Input]
    nbytes: int
    # Plans whose keys and source specs are equal share one copy, so it holds all else that affects the bytes.
    key: Hashable
    is_kept: bool = True  # Otherwise they are made on every run, and take no memory between runs.
    is_optional: bool = False  # If so, the kernel gets null for sources that seem to be used only once.


class Fusible(NamedTuple):
    """A builder's word that a call may wait, and be run as a member of a region."""

    role: Role
    form: Any  # What the builders of regions need to know of it. It holds no kernel, as it outlives refits.
    is_large: bool  # Otherwise it waits only if one of its inputs does.


class Plan(NamedTuple):
    """A kernel that is ready to run, and the forms in which it reads and writes."""

    native: Kernel
    kernel: str  # The implementation's name, for people.
    inputs: Sequence[Input | Packed] | None = None  # What `native` is passed; by default `Call.inputs`.
    outputs: Sequence[Spec] | None = None  # By default `Call.outputs`.
    reorders: int = 0  # Layout conversions that `native` itself makes.
    fuses: Fusible | None = None
    why_float32: str = ""  # For `explain`, if a lower precision was asked for and the kernel has a reason.
    expansion: Callable[..., Any] | None = None  # Set by `expansion_plan`.


def expansion_plan(expand: Callable[..., Any], kernel: str) -> Plan:
    """Return a plan that is served by other calls. `expand(op, *inputs)` takes NDArrays, and returns new ones."""
    return Plan(python_kernel(expand, [], [], 0), kernel, expansion=expand)
