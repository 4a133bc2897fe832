"""The top of the alias. Its other names are mxlite's."""

import copyreg
import importlib
import multiprocessing.pool  # noqa: F401 (MXNet imports it in passing, and Sockeye relies on that)
from typing import Any

import mxlite
from mxlite.alias._absences import AbsentAttributeError
from mxlite.alias._remedies import advise_at_exit
from mxlite.context import Context, _restored

__name__ = "mxnet"  # So that `from mxnet import x` looks for `mxnet.x`.
__version__ = "1.9.1"

_SWITCHES = ["is_np_array", "is_np_shape", "np_array", "np_shape", "set_np_shape"]
_SWITCHES += ["use_np", "use_np_array", "use_np_shape"]

# GluonTS stores a context under its class's path, for MXNet to read too. Pickles must still open without the alias.
Context.__module__ = "mxnet.context"
copyreg.pickle(Context, lambda ctx: (_restored, (ctx.device_type, ctx.device_id)))

advise_at_exit()


def __getattr__(name: str) -> Any:
    """Load np only for the scripts that use it."""
    if name in _SWITCHES:
        return getattr(importlib.import_module("mxlite.alias._supplements.util"), name)
    raise AbsentAttributeError("mxnet", name, name=name)


__all__ = [*_SWITCHES, *mxlite.__all__, *mxlite._FRONT_ENDS, "AttrScope", "context"]  # noqa: F822 (the finder serves them)
