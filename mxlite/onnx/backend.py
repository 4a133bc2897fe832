"""The onnx package's backend interface, as its test runner and other tools call it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy

from mxlite.errors import InvalidValueError, UnsupportedError
from mxlite.onnx._model import library
from mxlite.onnx._schemas import type_of
from mxlite.onnx._session import InferenceSession

__all__ = ["Representation", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class Representation:
    """A model that is ready to run."""

    def __init__(self, model: Any) -> None:
        self.session = InferenceSession(model)

    def run(self, inputs: Any, **options: Any) -> list[Any]:
        """Return the outputs for one array, a list of them in the model's order, or a dict."""
        if not isinstance(inputs, Mapping):
            names = [each.name for each in self.session.get_inputs()]
            inputs = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(inputs) != len(names):
                raise InvalidValueError(f"the model is given {len(inputs)} inputs, expected {len(names)}: {names}")
            inputs = dict(zip(names, inputs, strict=True))
        return self.session.run(None, inputs)


def supports_device(device: str) -> bool:
    return device.partition(":")[0] == "CPU"


def prepare(model: Any, device: str = "CPU", **options: Any) -> Representation:
    if not supports_device(device):
        raise UnsupportedError(f"device is {device!r}, expected 'CPU'")
    return Representation(model)


def is_compatible(model: Any, device: str = "CPU", **options: Any) -> bool:
    try:
        prepare(model, device)
    except UnsupportedError:
        return False
    return True


def run_model(model: Any, inputs: Any, device: str = "CPU", **options: Any) -> list[Any]:
    return prepare(model, device).run(inputs)


def run_node(
    node: Any, inputs: Sequence[Any], device: str = "CPU", outputs_info: Any = None, **options: Any
) -> list[Any]:
    """Run one `NodeProto`, in the newest opset or in `opset_version`."""
    onnx, feeds = library(), dict(zip(filter(None, node.input), map(numpy.asarray, inputs), strict=True))
    declared = [onnx.helper.make_value_info(name, type_of(array)) for name, array in feeds.items()]
    graph = onnx.helper.make_graph(
        [node], "node", declared, [onnx.ValueInfoProto(name=name) for name in node.output if name]
    )
    opset = onnx.helper.make_opsetid(node.domain, options.get("opset_version", onnx.defs.onnx_opset_version()))
    return run_model(onnx.helper.make_model(graph, opset_imports=[opset]), feeds, device)
