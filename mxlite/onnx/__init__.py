"""Running ONNX models. Each kind of node is a row of a table of spellings, and `_table.py` says how to add one."""

from mxlite.onnx import (  # noqa: F401
    _blocks,
    _control,
    _images,
    _indexing,
    _layers,
    _movement,
    _pointwise,
    _quantized,
    _recurrent,
    _reductions,
    _signals,
    _transformers,
)
from mxlite.onnx._export import export_model
from mxlite.onnx._options import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
)
from mxlite.onnx._session import InferenceSession

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "RunOptions",
    "SessionOptions",
    "export_model",
    "get_available_providers",
]
