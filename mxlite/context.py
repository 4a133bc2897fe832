"""MXNet's device contexts. Every array lives in main memory, whichever CPU it names."""

import re
from contextvars import ContextVar
from dataclasses import dataclass
from typing import ClassVar

from mxlite.errors import InvalidValueError

__all__ = ["Context", "cpu", "cpu_pinned", "current_context", "gpu", "num_gpus"]

_gpu_is_cpu = False  # MXLITE_GPU_AS_CPU and the alias set it.
_OTHER_MEMORY = ("cpu_pinned", "cpu_shared")
_entered: ContextVar[tuple["Context", ...]] = ContextVar("mxlite_entered_contexts", default=())


@dataclass(frozen=True, repr=False)
class Context:
    """A device. A GPU can be named, but not used."""

    device_type: str
    device_id: int = 0

    default_ctx: ClassVar["Context"]
    devstr2type: ClassVar = {"cpu": 1, "gpu": 2, "cpu_pinned": 3, "cpu_shared": 5}
    devtype2str: ClassVar = {number: name for name, number in devstr2type.items()}

    def __post_init__(self) -> None:
        if isinstance(self.device_type, Context):
            vars(self).update(vars(self.device_type))
        if self.device_type not in tuple(self.devstr2type):
            known = ", ".join(self.devstr2type)
            raise InvalidValueError(f"device_type is {self.device_type!r}, expected one of {known}")
        if self.device_type == "gpu" and _gpu_is_cpu:
            vars(self)["device_type"] = "cpu"

    @property
    def device_typeid(self) -> int:
        return self.devstr2type[self.device_type]

    def empty_cache(self) -> None:
        """Do nothing, as MXNet does for a CPU."""

    @classmethod
    def from_text(cls, text: str) -> "Context":
        """Read what `str` writes. Symbol files hold an empty string for the default."""
        match = re.fullmatch(r"(\w+)\((\d{1,9})\)", text or "cpu(0)")
        if match is None:
            raise InvalidValueError(f"the context is {text!r}, expected one such as 'cpu(0)'")
        return cls(match[1], int(match[2]))

    def usable(self) -> "Context":
        """Return this context, or raise if arrays cannot live on it."""
        if self.device_type == "gpu":
            raise InvalidValueError(
                f"the context is {self}, but mxlite runs on CPUs only; use mx.cpu(), "
                "or run the script with `mxlite exec --gpu-as-cpu`"
            )
        return self

    def __enter__(self) -> "Context":
        _entered.set((*_entered.get(), self.usable()))
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.set(_entered.get()[:-1])

    def __repr__(self) -> str:
        return f"{self.device_type}({self.device_id})"


Context.default_ctx = Context("cpu")


def _restored(device_type: str, device_id: int) -> Context:
    """Pickles that are made under the alias name this function, so it may not move."""
    return Context(device_type, device_id)


def cpu(device_id: int = 0) -> Context:
    """Return a CPU context. Every id names the same memory and threads."""
    return Context("cpu", device_id)


def gpu(device_id: int = 0) -> Context:
    """Name a GPU. Making an array on it raises an `MXNetError`, unless GPUs are mapped to the CPU."""
    return Context("gpu", device_id)


def cpu_pinned(device_id: int = 0) -> Context:
    """Return another name for main memory."""
    return Context("cpu_pinned", device_id)


def num_gpus() -> int:
    """Return 0: mxlite runs on CPUs only."""
    return 0


def label_of(context: Context) -> int:
    """Return the number that an array keeps. A result takes its inputs' largest, and at least 0, so it is on a cpu."""
    if context.device_type == "cpu":
        return context.device_id
    return ~(2 * context.device_id + _OTHER_MEMORY.index(context.device_type))


def labelled(label: int) -> Context:
    return cpu(label) if label >= 0 else Context(_OTHER_MEMORY[~label % 2], ~label // 2)


def entered_context() -> Context:
    """Return the context of the innermost `with` block, which picks among a parameter's copies."""
    return entered[-1] if (entered := _entered.get()) else cpu()


def current_context() -> Context:
    """Return the context of new arrays."""
    return cpu()
