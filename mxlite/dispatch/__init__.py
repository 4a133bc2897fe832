"""The operator registry, the dispatch table, and the ways to watch them at work."""

from mxlite.dispatch.attributes import DTYPES, Argument
from mxlite.dispatch.entry import function, invoke
from mxlite.dispatch.operator import Operator, find_operator, operator, operators
from mxlite.dispatch.plan import Call, Decline, Input, Packed, Plan
from mxlite.dispatch.spec import DType, Shape, Spec, Storage
from mxlite.dispatch.table import kernel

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
]
