"""An ONNX model as one node of a symbol, so that Module and Gluon can run it, train it and build on it."""

import base64
import functools
from collections.abc import Sequence
from typing import Any

from mxlite import autograd, np, symbol
from mxlite._core import NDArray
from mxlite._runtime import DType, operator
from mxlite._support.files import PathLike
from mxlite.errors import FileError, UnsupportedError
from mxlite.onnx._model import dtype_of, library, read_model, read_tensor
from mxlite.onnx._session import InferenceSession
from mxlite.symbol._graph import ControlFlow, Graph, Node, Partial
from mxlite.symbol._shapes import complete


@operator("_onnx_Model", inputs=["*data"])
class OnnxModel(ControlFlow):
    """Run `model`, which is in base64 so that a symbol's file can hold it. Its weights are among its inputs."""

    subgraphs = ()
    model: str

    def __init__(self, model: str = "") -> None:
        try:
            content = base64.b64decode(model)
        except ValueError:
            raise FileError("its ONNX model is damaged") from None
        self._graph, self._session = read_model(content)[0].graph, InferenceSession(content)
        declared = [*self._session.get_inputs(), *self._session.get_outputs()]
        kinds = {each.name: each.type for each in [*self._graph.input, *self._graph.output]}
        if strays := [name for name, kind in kinds.items() if not kind.HasField("tensor_type")]:
            raise UnsupportedError(f"{strays[0]!r} is no tensor, so only InferenceSession can run the model")
        self._dtypes = [dtype_of(kinds[each.name].tensor_type.elem_type) for each in declared]
        norms = (node for node in self._graph.node if node.op_type == "BatchNormalization")
        self.auxiliary = tuple(name for node in norms for name in node.input[3:])  # type: ignore[misc]
        self.shapes = functools.lru_cache(64)(self._shapes)

    def attach(self, subgraphs: Sequence[Graph], input_count: int) -> None:
        """Take nothing: the model stands in for a graph."""

    def used_inputs(self) -> list[str]:
        return [each.name for each in self._session.get_inputs()]

    def output_names(self) -> list[str]:
        count = len(self._graph.output)
        return ["output"] if count == 1 else [f"output{index}" for index in range(count)]

    def expand(self, *inputs: NDArray) -> list[NDArray]:
        found = self._session(*inputs)
        return [each._as(NDArray) for each in (found if isinstance(found, list) else [found])]

    def _shapes(self, inputs: tuple[Partial | None, ...]) -> list[Partial | None]:
        """Run on a sample, as files seldom declare all of their outputs' shapes."""
        shapes = list(map(complete, inputs))
        if None in shapes:
            return [*inputs, *[None] * len(self._graph.output)]
        with autograd.pause():
            return [*inputs, *(each.shape for each in self.expand(*map(np.ones, shapes, self._dtypes)))]

    def dtypes(self, inputs: tuple[DType | None, ...], default: DType | None) -> list[DType | None]:
        return [*self._dtypes]


def import_model(model_file: PathLike) -> tuple[symbol.Symbol, dict[str, NDArray], dict[str, NDArray]]:
    """Return an ONNX model as a symbol of one node, with its arguments and its auxiliary states."""
    model, path = read_model(model_file)
    onnx, graph = library(), model.graph
    tensors = {tensor.name: read_tensor(tensor, path) for tensor in graph.initializer}
    # These say how to compute, and must not be trained.
    settings = {name for node in graph.node if node.op_type in ("Resize", "Upsample") for name in node.input[1:]}
    weights = {
        name: array._as(NDArray)
        for name, array in tensors.items()
        if array.dtype.kind == "f" and array.ndim and array.size and name not in settings
    }
    inputs = [each for each in graph.input if each.name not in tensors]
    inputs += [
        onnx.helper.make_tensor_value_info(each.name, each.data_type, each.dims)
        for each in graph.initializer
        if each.name in weights
    ]
    del graph.input[:], graph.initializer[:]
    graph.input.extend(inputs)
    graph.initializer.extend(
        onnx.numpy_helper.from_array(array.asnumpy(), name) for name, array in tensors.items() if name not in weights
    )
    text = base64.b64encode(model.SerializeToString()).decode()
    shapes: dict[str, Any] = {name: array.shape for name, array in weights.items()}
    variables = [
        symbol.var(each.name, shape=shapes.get(each.name), dtype=dtype_of(each.type.tensor_type.elem_type or 1))
        for each in inputs
    ]
    node = Node("onnx", {"model": text}, OnnxModel(text), [variable._heads[0] for variable in variables])
    outputs = symbol.Symbol(node.outputs)
    states = {name: weights.pop(name) for name in outputs.list_auxiliary_states() if name in weights}
    return outputs, weights, states
