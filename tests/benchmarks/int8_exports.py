"""How each engine saves a network in int8, with its own tools.

As the engines advise, convolutional networks are calibrated, and transformers find their ranges on each run.
"""

import tempfile
from pathlib import Path

from tests.benchmarks import exports
from tests.benchmarks.networks import NETWORKS
from tests.benchmarks.networks.builder import random_weights


def quantize_for_onnxruntime(name, weights, samples, shapes, folder, method="MinMax"):
    """Save uint8 activations, and int8 weights with a scale for each filter. Each sample is a list of inputs."""
    import onnx
    import onnxruntime
    from onnxruntime import quantization

    from tests.benchmarks.torch_layers import OnnxRuntimeLayers, TorchNetwork

    class Samples(quantization.CalibrationDataReader):
        feeds = ({f"input{i}": array for i, array in enumerate(inputs)} for inputs in samples)

        def get_next(self):
            return next(self.feeds, None)

    with tempfile.TemporaryDirectory() as scratch:
        traced, folded, rounded = (Path(scratch, f"{step}.onnx") for step in ("traced", "folded", "rounded"))
        exports.trace_to_onnx(TorchNetwork(name, weights, OnnxRuntimeLayers), samples[0], shapes, traced, opset=17)
        quantization.quant_pre_process(traced, folded, skip_symbolic_shape=True)
        choices = {"per_channel": True, "weight_type": quantization.QuantType.QInt8}
        if NETWORKS[name].has_attention:
            fused_attention_gives = {"DefaultTensorType": onnx.TensorProto.FLOAT}
            quantization.quantize_dynamic(folded, rounded, extra_options=fused_attention_gives, **choices)
        else:
            choices["activation_type"] = quantization.QuantType.QUInt8
            choices["calibrate_method"] = quantization.CalibrationMethod[method]
            quantization.quantize_static(folded, rounded, Samples(), **choices)
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath = str(folder / "model.onnx")
        options.log_severity_level = 3  # It warns that the result suits only this CPU.
        onnxruntime.InferenceSession(rounded, options, providers=["CPUExecutionProvider"])
    operators = {node.op_type for node in onnx.load(folder / "model.onnx").graph.node}
    if left := operators & {"Conv", "FusedConv", "Gemm", "MatMul", "FusedMatMul"}:
        raise RuntimeError(f"ONNX Runtime has left {name} with {', '.join(sorted(left))} in float32")


def export_onnxruntime(name, inputs, shapes, folder):
    quantize_for_onnxruntime(name, random_weights(), [inputs], shapes, folder)


def quantized_by_nncf(export_float32):
    def export(name, inputs, shapes, folder):
        import nncf
        import openvino

        with tempfile.TemporaryDirectory() as scratch:
            export_float32(name, inputs, shapes, Path(scratch))
            model = openvino.Core().read_model(Path(scratch, "model.xml"))
            if NETWORKS[name].has_attention:
                model = nncf.compress_weights(model, mode=nncf.CompressWeightsMode.INT8_ASYM)
            else:
                model = nncf.quantize(model, nncf.Dataset([inputs]), subset_size=1)
            openvino.save_model(model, folder / "model.xml", compress_to_fp16=False)

    return export


export_openvino = quantized_by_nncf(exports.export_openvino)
export_openvino_from_onnx = quantized_by_nncf(exports.export_openvino_from_onnx)
