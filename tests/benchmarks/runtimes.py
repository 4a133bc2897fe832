"""How each runtime loads a saved network, at its best settings.

Each imports its library only when it is used, so that a process holds, and pays for, one runtime.
"""

import math
import mmap
import os
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tests.benchmarks import exports, int8_exports
from tests.benchmarks.networks import sample_inputs
from tests.benchmarks.networks.builder import random_weights

# The engines would otherwise report their use over the network. OpenVINO does without a module that it cannot import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None


def saved_weights(path):
    """Return a source that reads them in turn from the mapped file, as safetensors would.

    Pages that have been read are unmapped. They belong to the system's cache, as do those that the engines read.
    """
    with path.open("rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    values, start = np.frombuffer(mapping, np.float32), 0

    def read(shape, *_):
        nonlocal start
        mapping.madvise(mmap.MADV_DONTNEED)
        start += (size := math.prod(shape))
        return values[start - size : start].reshape(shape)

    return read


def load_mxlite(name, folder, threads, shapes_repeat):
    import mxlite
    from tests.benchmarks.nd_layers import nd_network

    mxlite.set_num_threads(threads)
    return nd_network(name, saved_weights(folder / "weights"))


def load_mxlite_int8(name, folder, threads, shapes_repeat):
    import mxlite
    from tests.benchmarks.nd_layers import int8_network

    mxlite.set_num_threads(threads)
    return int8_network(name, saved_weights(folder / "weights"))


def load_mxlite_calibrated(name, folder, threads, shapes_repeat):
    import mxlite
    from tests.benchmarks.nd_layers import calibrated_network

    mxlite.set_num_threads(threads)
    return calibrated_network(name, saved_weights(folder / "weights"), [sample_inputs(name)])


def export_plain_onnx(name, inputs, shapes, folder):
    from tests.benchmarks.torch_layers import TorchNetwork

    exports.trace_to_onnx(TorchNetwork(name, random_weights()), inputs, shapes, folder / "model.onnx", opset=20)


def first_output(session):
    names = [value.name for value in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))[0]


def load_mxlite_onnx(name, folder, threads, shapes_repeat):
    import mxlite

    mxlite.set_num_threads(threads)
    return first_output(mxlite.onnx.InferenceSession(folder / "model.onnx"))


def load_torch(name, folder, threads, shapes_repeat):
    import torch

    from tests.benchmarks.torch_layers import TorchNetwork

    torch.set_num_threads(threads)
    read = saved_weights(folder / "weights")
    return TorchNetwork(name, lambda *distribution: read(*distribution).copy()).predict


def load_onnxruntime(name, folder, threads, shapes_repeat):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = shapes_repeat  # It learns one for each shape.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # Done at export.
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
    return first_output(session)


def load_openvino(name, folder, threads, shapes_repeat):
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # Or it may use fewer threads than the others do.
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": "128",  # For int8 weights. The default, 32, takes a tenth longer.
        "CACHE_DIR": str(folder / f"compiled-{threads}"),
    }
    request = openvino.Core().compile_model(folder / "model.xml", "CPU", settings).create_infer_request()
    return lambda *inputs: request.infer(inputs, share_inputs=True, share_outputs=True)[0]


class Runtime(NamedTuple):
    export: Callable
    load: Callable


FLOAT32_RUNTIMES = {
    "mxlite": Runtime(exports.export_mxlite, load_mxlite),
    "mxlite-onnx": Runtime(export_plain_onnx, load_mxlite_onnx),
    "torch": Runtime(exports.export_torch, load_torch),
    "onnxruntime": Runtime(exports.export_onnxruntime, load_onnxruntime),
    "openvino": Runtime(exports.export_openvino, load_openvino),
    # Given a plain ONNX graph, it compiles attention in another way, which can be faster.
    "openvino-onnx": Runtime(exports.export_openvino_from_onnx, load_openvino),
}
INT8_RUNTIMES = {
    "mxlite-int8": Runtime(exports.export_mxlite, load_mxlite_int8),
    "mxlite-calibrated": Runtime(exports.export_mxlite, load_mxlite_calibrated),
    "onnxruntime-int8": Runtime(int8_exports.export_onnxruntime, load_onnxruntime),
    "openvino-int8": Runtime(int8_exports.export_openvino, load_openvino),
    "openvino-onnx-int8": Runtime(int8_exports.export_openvino_from_onnx, load_openvino),
}
RUNTIMES = FLOAT32_RUNTIMES | INT8_RUNTIMES
ENGINES = ("onnxruntime", "openvino", "openvino-onnx")
INT8_ENGINES = tuple(f"{engine}-int8" for engine in ENGINES)


def is_ours(runtime):
    return runtime.startswith("mxlite")
