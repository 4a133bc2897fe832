"""MXNet's device contexts. Every array lives in main memory, on `cpu(0)`."""

import re
from dataclasses import dataclass

from mxlite.errors import InvalidValueError

_DEVICE_TYPES = ("cpu", "gpu", "cpu_pinned", "cpu_shared")


@dataclass(frozen=True, repr=False)
class Context:
    """A device. A GPU can be named, but not used."""

    device_type: str
    device_id: int = 0

    def __post_init__(self) -> None:
        if self.device_type not in _DEVICE_TYPES:
            raise InvalidValueError(f"device_type is {self.device_type!r}, expected one of {', '.join(_DEVICE_TYPES)}")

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
            raise InvalidValueError(f"the context is {self}, but mxlite runs on CPUs only; use mx.cpu()")
        return self

    def __enter__(self) -> "Context":
        return self.usable()

    def __exit__(self, *exception: object) -> None:
        """Restore nothing: all usable contexts are the same memory."""

    def __repr__(self) -> str:
        return f"{self.device_type}({self.device_id})"


def cpu(device_id: int = 0) -> Context:
    """Return a CPU context. Every id names the same memory and threads."""
    return Context("cpu", device_id)


def gpu(device_id: int = 0) -> Context:
    """Name a GPU. Making an array on it raises an `MXNetError`."""
    return Context("gpu", device_id)


def current_context() -> Context:
    """Return the context of new arrays."""
    return cpu()
