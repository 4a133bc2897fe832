"""How each runtime saves a network and loads it again, at its best settings.

Each imports its library only when it is used, so that a process holds, and pays for, one runtime.
An export gets sample inputs, and the shapes to accept, in which -1 is any extent.
"""

import math
import os
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tests.benchmarks.networks import random_weights

# The engines would otherwise report their use over the network. OpenVINO does without a module that it cannot import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None


def save_weights(define_network, path):
    draw, weights = random_weights(), []

    def draw_and_keep(*distribution):
        weights.append(draw(*distribution))
        return weights[-1]

    define_network(draw_and_keep)
    np.concatenate([weight.ravel() for weight in weights]).tofile(path)


def saved_weights(path):
    """Return a source that reads them in turn from the mapped file, as safetensors would."""
    values, start = np.memmap(path, np.float32, "r").view(np.ndarray), 0

    def read(shape, *_):
        nonlocal start
        start += (size := math.prod(shape))
        return values[start - size : start].reshape(shape)

    return read


def export_mxlite(name, inputs, shapes, folder):
    from tests.benchmarks.nd_layers import nd_network

    save_weights(lambda weights: nd_network(name, weights), folder / "weights")


def load_mxlite(name, folder, threads, shapes_repeat):
    import mxlite
    from tests.benchmarks.nd_layers import nd_network

    mxlite.set_num_threads(threads)
    return nd_network(name, saved_weights(folder / "weights"))


def export_torch(name, inputs, shapes, folder):
    from tests.benchmarks.torch_layers import TorchNetwork

    save_weights(lambda weights: TorchNetwork(name, weights), folder / "weights")


def load_torch(name, folder, threads, shapes_repeat):
    import torch

    from tests.benchmarks.torch_layers import TorchNetwork

    torch.set_num_threads(threads)
    read = saved_weights(folder / "weights")
    return TorchNetwork(name, lambda *distribution: read(*distribution).copy()).predict


def export_onnxruntime(name, inputs, shapes, folder):
    import onnxruntime
    import torch

    from tests.benchmarks.torch_layers import OnnxRuntimeLayers, TorchNetwork

    network, example = TorchNetwork(name, random_weights(), OnnxRuntimeLayers), tuple(map(torch.from_numpy, inputs))
    axes = {f"input{i}": {axis: "size" for axis, n in enumerate(shape) if n < 0} for i, shape in enumerate(shapes)}
    torch.onnx.export(
        network, example, folder / "traced.onnx", input_names=[*axes], dynamic_axes=axes, opset_version=17, dynamo=False
    )
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.optimized_model_filepath = str(folder / "model.onnx")
    options.log_severity_level = 3  # It warns that the result suits only this CPU.
    onnxruntime.InferenceSession(folder / "traced.onnx", options, providers=["CPUExecutionProvider"])
    (folder / "traced.onnx").unlink()


def load_onnxruntime(name, folder, threads, shapes_repeat):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = shapes_repeat  # It learns one for each shape.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # Done at export.
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
    names = [value.name for value in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))[0]


def export_openvino(name, inputs, shapes, folder):
    import openvino
    import torch

    from tests.benchmarks.torch_layers import TorchNetwork

    network, example = TorchNetwork(name, random_weights()), tuple(map(torch.from_numpy, inputs))
    model = openvino.convert_model(network, example_input=example, input=shapes)
    openvino.save_model(model, folder / "model.xml", compress_to_fp16=False)


def load_openvino(name, folder, threads, shapes_repeat):
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # Or it may use fewer threads than the others do.
        "CACHE_DIR": str(folder / f"compiled-{threads}"),
    }
    request = openvino.Core().compile_model(folder / "model.xml", "CPU", settings).create_infer_request()
    return lambda *inputs: request.infer(inputs, share_inputs=True, share_outputs=True)[0]


class Runtime(NamedTuple):
    export: Callable
    load: Callable


RUNTIMES = {
    "mxlite": Runtime(export_mxlite, load_mxlite),
    "torch": Runtime(export_torch, load_torch),
    "onnxruntime": Runtime(export_onnxruntime, load_onnxruntime),
    "openvino": Runtime(export_openvino, load_openvino),
}
ENGINES = ("onnxruntime", "openvino")
