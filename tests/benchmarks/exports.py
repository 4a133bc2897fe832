"""How each runtime saves a network.

Each imports its library only when it is used.
It gets sample inputs, and the shapes to accept, in which -1 is any extent.
"""

import numpy as np

from tests.benchmarks.networks.builder import random_weights


def save_weights(define_network, path):
    draw, weights = random_weights(), []

    def draw_and_keep(*distribution):
        weights.append(draw(*distribution))
        return weights[-1]

    define_network(draw_and_keep)
    np.concatenate([weight.ravel() for weight in weights]).tofile(path)


def export_mxlite(name, inputs, shapes, folder):
    from tests.benchmarks.nd_layers import nd_network

    save_weights(lambda weights: nd_network(name, weights), folder / "weights")


def export_torch(name, inputs, shapes, folder):
    from tests.benchmarks.torch_layers import TorchNetwork

    save_weights(lambda weights: TorchNetwork(name, weights), folder / "weights")


def trace_to_onnx(network, inputs, shapes, path, opset):
    import torch

    example = tuple(map(torch.from_numpy, inputs))
    axes = {f"input{i}": {axis: "size" for axis, n in enumerate(shape) if n < 0} for i, shape in enumerate(shapes)}
    torch.onnx.export(network, example, path, input_names=[*axes], dynamic_axes=axes, opset_version=opset, dynamo=False)


def export_onnxruntime(name, inputs, shapes, folder):
    import onnxruntime

    from tests.benchmarks.torch_layers import OnnxRuntimeLayers, TorchNetwork

    network = TorchNetwork(name, random_weights(), OnnxRuntimeLayers)
    trace_to_onnx(network, inputs, shapes, folder / "traced.onnx", opset=17)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.optimized_model_filepath = str(folder / "model.onnx")
    options.log_severity_level = 3  # It warns that the result suits only this CPU.
    onnxruntime.InferenceSession(folder / "traced.onnx", options, providers=["CPUExecutionProvider"])
    (folder / "traced.onnx").unlink()


def export_openvino(name, inputs, shapes, folder):
    import openvino
    import torch

    from tests.benchmarks.torch_layers import TorchNetwork

    network, example = TorchNetwork(name, random_weights()), tuple(map(torch.from_numpy, inputs))
    model = openvino.convert_model(network, example_input=example, input=shapes)
    openvino.save_model(model, folder / "model.xml", compress_to_fp16=False)


def export_openvino_from_onnx(name, inputs, shapes, folder):
    import openvino

    from tests.benchmarks.torch_layers import TorchNetwork

    trace_to_onnx(TorchNetwork(name, random_weights()), inputs, shapes, folder / "traced.onnx", opset=20)
    openvino.save_model(openvino.convert_model(folder / "traced.onnx"), folder / "model.xml", compress_to_fp16=False)
    (folder / "traced.onnx").unlink()
