"""The top of the alias. Its other names are mxlite's."""

import importlib
from typing import Any

import mxlite
from mxlite.errors import suggestion

__name__ = "mxnet"  # So that `from mxnet import x` looks for `mxnet.x`.
__version__ = "1.9.1"

_SWITCHES = ["is_np_array", "is_np_shape", "np_array", "np_shape", "set_np_shape"]
_SWITCHES += ["use_np", "use_np_array", "use_np_shape"]


def __getattr__(name: str) -> Any:
    """Load np only for the scripts that use it."""
    if name in _SWITCHES:
        return getattr(importlib.import_module("mxlite.alias._supplements.util"), name)
    raise AttributeError(f"mxlite lacks mxnet.{name}.{suggestion(name, [*globals(), *__all__])}", name=name)


__all__ = [*_SWITCHES, *mxlite.__all__, *mxlite._FRONT_ENDS, "AttrScope", "context"]  # noqa: F822 (the finder serves them)
