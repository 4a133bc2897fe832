"""Makes `import mxnet` give mxlite, as `mxlite exec` does for a script."""

import os
import sys

import numpy as np

from mxlite import context
from mxlite.alias import _startup
from mxlite.alias._finder import Finder, is_served
from mxlite.alias._numpy_1 import Lender
from mxlite.alias._startup.sitecustomize import restore_numpy_names
from mxlite.errors import MXNetError

__all__ = ["install"]


def install(gpu_as_cpu: bool = False) -> None:
    """Resolve `mxnet` and its submodules to mxlite from now on, here and in the Python processes that this starts.

    It also restores the names that NumPy has removed, such as `np.int`. With `gpu_as_cpu`, a GPU means the CPU.
    """
    if "mxnet" in sys.modules and not is_served(sys.modules["mxnet"]):
        raise MXNetError("MXNet itself has been imported already; restart Python, and call install() before that")
    os.environ.update(_environment(gpu_as_cpu))
    context._gpu_is_cpu |= gpu_as_cpu
    restore_numpy_names(np)
    if Finder not in sys.meta_path:
        sys.meta_path[:0] = Finder, Lender


def _environment(gpu_as_cpu: bool) -> dict[str, str]:
    """Return the variables under which a new Python process has the alias."""
    folders = [*_startup.__path__, *filter(None, [os.environ.get("PYTHONPATH")])]
    variables = {"PYTHONPATH": os.pathsep.join(dict.fromkeys(os.pathsep.join(folders).split(os.pathsep)))}
    return variables | ({"MXLITE_GPU_AS_CPU": "1"} if gpu_as_cpu else {})
