"""mxlite: a tensor-operator runtime for CPUs, with MXNet's imperative interface."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from mxlite._support import collector

with collector.paused():  # Its scans would take a tenth of the import's time.
    from mxlite._support import loader  # noqa: F401

    # isort: split
    from mxlite import (  # noqa: F401
        _backends,
        autograd,
        nd,
        random,
        reports,
    )
    from mxlite._runtime import config

from mxlite import nd as ndarray
from mxlite._runtime.config import (
    available_backends,
    backend,
    check_kernels,
    fusion,
    log_dispatch,
    on_fallback,
    precision,
    set_backend,
    winograd,
)
from mxlite._runtime.explain import explain
from mxlite._runtime.layer_errors import keep_float32, precision_errors
from mxlite._runtime.operator import load_on_demand
from mxlite._runtime.profile import profile, stats
from mxlite._runtime.threads import get_num_threads, set_num_threads
from mxlite._support import stored_names
from mxlite.context import Context, cpu, cpu_pinned, current_context, gpu
from mxlite.errors import FallbackError, FallbackWarning, KernelMismatchError, MXNetError, StorageFallbackWarning

if TYPE_CHECKING:
    from mxlite import np as np
    from mxlite import npx as npx

sys.modules[f"{__name__}.ndarray"] = ndarray  # MXNet's other name for it, as in `from mxlite.ndarray import NDArray`.

# The front ends above `nd` load on first use. MXNet has a short name for some.
_SHORT_NAMES = {
    "init": "initializer",
    "kv": "kvstore",
    "mod": "module",
    "mon": "monitor",
    "sym": "symbol",
    "viz": "visualization",
}
_FRONT_ENDS = {
    *_SHORT_NAMES,
    *_SHORT_NAMES.values(),
    "alias",
    "attribute",
    "base",
    "callback",
    "contrib",
    "extend",
    "gluon",
    "image",
    "io",
    "lr_scheduler",
    "metric",
    "model",
    "name",
    "np",
    "npx",
    "onnx",
    "optimizer",
    "operator",
    "profiler",
    "recordio",
    "rnn",
    "test_utils",
    "testing",
}


def __getattr__(name: str) -> Any:
    if name == "AttrScope":
        return __getattr__("attribute").AttrScope
    if name not in _FRONT_ENDS:
        raise AttributeError(f"mxlite has no {name!r}")
    module = globals()[name] = importlib.import_module(f"{__name__}.{_SHORT_NAMES.get(name, name)}")
    return module


def __dir__() -> list[str]:
    """List the public names, loaded or not, and none of the inner packages."""
    return [*__all__, *_FRONT_ENDS, "AttrScope", "context", *(name for name in globals() if name.startswith("__"))]


__version__ = "0.1.0"

__all__ = [
    "Context",
    "FallbackError",
    "FallbackWarning",
    "KernelMismatchError",
    "MXNetError",
    "StorageFallbackWarning",
    "autograd",
    "available_backends",
    "backend",
    "check_kernels",
    "cpu",
    "cpu_pinned",
    "current_context",
    "explain",
    "fusion",
    "get_num_threads",
    "gpu",
    "keep_float32",
    "log_dispatch",
    "nd",
    "ndarray",
    "on_fallback",
    "precision",
    "precision_errors",
    "profile",
    "random",
    "reports",
    "set_backend",
    "set_num_threads",
    "stats",
    "winograd",
]

load_on_demand("_onnx_", "mxlite.onnx._as_symbol")  # A saved symbol can hold an ONNX model.
stored_names.install()
config.load_selected_plugin()
