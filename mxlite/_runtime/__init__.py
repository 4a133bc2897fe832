"""The operator registry, the dispatch table, routes and settings, and the ways to watch them at work."""

from mxlite._runtime import small
from mxlite._runtime.attributes import DTYPES, Argument
from mxlite._runtime.entry import function, invoke
from mxlite._runtime.operator import Operator, find_operator, operator, operators
from mxlite._runtime.plan import Call, Decline, Input, Packed, Plan
from mxlite._runtime.spec import DType, Shape, Spec, Storage
from mxlite._runtime.table import kernel

__all__ = [
    "DTYPES",
    "Argument",
    "Call",
    "DType",
    "Decline",
    "Input",
    "Operator",
    "Packed",
    "Plan",
    "Shape",
    "Spec",
    "Storage",
    "find_operator",
    "function",
    "invoke",
    "kernel",
    "operator",
    "operators",
    "small",
]
