"""Writing graphs as ONNX models."""

from mxlite.onnx._export.model import export_model

__all__ = ["export_model"]
