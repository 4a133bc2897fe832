"""What the commands do with an `.onnx` file."""

import argparse
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import mxlite
from mxlite._ops.arithmetic import Array
from mxlite._runtime import Shape
from mxlite.cli.checkpoint import by_name, format_shape
from mxlite.errors import InvalidValueError, MXNetError, UnsupportedError, listed
from mxlite.nd import NDArray


def is_onnx(arguments: argparse.Namespace) -> bool:
    if not arguments.checkpoint.lower().endswith(".onnx"):
        return False
    if arguments.params or arguments.epoch is not None:
        raise InvalidValueError(f"{arguments.checkpoint} holds its own weights, so it takes no --params or --epoch")
    return True


class OnnxFile:
    def __init__(self, path: str) -> None:
        from mxlite.onnx._model import dtype_of, read_model  # Here, so that other commands start sooner.

        self._path, self._dtype_of = path, dtype_of
        graph = read_model(path)[0].graph
        self._sizes = {tensor.name: math.prod(tensor.dims) for tensor in graph.initializer}
        self._operators = Counter(f"{node.domain}.{node.op_type}".lstrip(".") for node in graph.node)
        self._inputs = {each.name: _copy(each.type) for each in graph.input if each.name not in self._sizes}
        self._outputs = {each.name: _copy(each.type) for each in graph.output}
        self.output_names = list(self._outputs)

    def by_name(self, words: Sequence[str]) -> dict[str, str]:
        return by_name(words, [*self._inputs], self._inputs)

    def dtype(self, name: str) -> np.dtype[Any]:
        return self._dtype_of(self._inputs[name].elem_type)

    def bind(self, inputs: Mapping[str, Array]) -> Callable[[], list[NDArray]]:
        """Return a function that runs the model on `inputs`, and returns its finished outputs."""
        if absent := [name for name in self._inputs if name not in inputs]:
            raise InvalidValueError(f"give a file or a shape for {listed(absent)}, as NAME=INPUT")
        if not all(kind.elem_type for kind in self._outputs.values()):
            raise UnsupportedError(f"{self._path} has outputs that are no tensors; run it with InferenceSession")
        session = mxlite.onnx.InferenceSession(self._path)
        feeds = [mxlite.np.array(self._converted(name, inputs[name])) for name in self._inputs]

        def forward() -> list[NDArray]:
            found = session(*feeds)
            mxlite.nd.waitall()
            return found if isinstance(found, list) else [found]

        return forward

    def _converted(self, name: str, values: Array) -> Array:
        with np.errstate(invalid="ignore"):
            converted = values.astype(self.dtype(name))
        if converted.dtype.kind != "f" or values.dtype.kind != "f":
            for changed in values[converted != values][:1]:
                raise InvalidValueError(f"{name!r} holds {changed}, which the model's {converted.dtype} cannot")
        return converted

    def sections(self, shapes: Mapping[str, Shape]) -> dict[str, list[list[str]]]:
        """Describe the model for `inspect`. With the inputs' `shapes`, it runs to find those of the outputs."""
        found, problems = dict(shapes), []
        try:
            if shapes:
                outputs = self.bind({name: np.ones(shape, self.dtype(name)) for name, shape in shapes.items()})()
                found |= {name: array.shape for name, array in zip(self._outputs, outputs, strict=True)}
            else:
                mxlite.onnx.InferenceSession(self._path)
        except MXNetError as error:
            kind = "unsupported" if isinstance(error, UnsupportedError) else "invalid"
            problems = [[kind, " ".join(str(error).split())]]

        def rows(tensors: Mapping[str, Any]) -> list[list[str]]:
            return [
                [name, format_shape(found[name]) if name in found else _declared_shape(kind), _type_name(kind)]
                for name, kind in tensors.items()
            ]

        return {
            "Inputs": rows(self._inputs),
            "Outputs": rows(self._outputs),
            "Parameters": [["arrays", str(len(self._sizes))], ["values", f"{sum(self._sizes.values()):,}"]],
            "Operators": [[name, str(count)] for name, count in self._operators.most_common()],
            "Problems": problems,
        }


def _copy(kind: Any) -> Any:
    """Return the tensor type as a message of its own, which keeps no weights alive."""
    return type(kind.tensor_type).FromString(kind.tensor_type.SerializeToString())


def _declared_shape(kind: Any) -> str:
    extents = [each.dim_param or str(each.dim_value or "?") for each in kind.shape.dim]
    return " x ".join(extents) or "scalar" if kind.HasField("shape") else "?"


def _type_name(kind: Any) -> str:
    from mxlite.onnx._model import library

    names = {code: name.lower() for name, code in library().TensorProto.DataType.items() if code}
    return str(names.get(kind.elem_type, "no tensor"))
