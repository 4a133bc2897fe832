"""Adding operators, kernels, backends and layouts from outside. docs/extending.md walks through it."""

from mxlite._runtime import Argument, Call, Decline, DType, Operator, Spec, Storage
from mxlite._runtime.config import add_backend
from mxlite._runtime.table import remove_kernel
from mxlite.errors import ExtensionError
from mxlite.extend._kernels import CKernel, PythonKernel, kernel
from mxlite.extend._layouts import add_layout
from mxlite.extend._operators import operator

__all__ = [
    "Argument",
    "CKernel",
    "Call",
    "DType",
    "Decline",
    "ExtensionError",
    "Operator",
    "PythonKernel",
    "Spec",
    "Storage",
    "add_backend",
    "add_layout",
    "kernel",
    "operator",
    "remove_kernel",
]
