"""Exchange with ONNX, by MXNet's older functions."""

from typing import Any

from mxlite import gluon, onnx, symbol
from mxlite._support.files import PathLike
from mxlite.onnx import export_model
from mxlite.onnx._as_symbol import import_model

__all__ = ["export_model", "get_model_metadata", "import_model", "import_to_gluon"]


def import_to_gluon(model_file: PathLike, ctx: Any = None) -> gluon.SymbolBlock:
    """Return an ONNX model as a block, whose parameters are its weights."""
    outputs, arguments, states = import_model(model_file)
    values = arguments | states
    block = gluon.SymbolBlock(outputs, [symbol.var(name) for name in outputs.list_inputs() if name not in values])
    block.collect_params().load_dict(values, ctx)
    return block


def get_model_metadata(model_file: PathLike) -> dict[str, list[tuple[str, tuple[int, ...]]]]:
    """Return the names and shapes of a model's inputs and outputs. An extent that is not fixed is 0."""
    session = onnx.InferenceSession(model_file)
    return {
        key: [(each.name, tuple(n if isinstance(n, int) else 0 for n in each.shape)) for each in tensors]
        for key, tensors in [("input_tensor_data", session.get_inputs()), ("output_tensor_data", session.get_outputs())]
    }
