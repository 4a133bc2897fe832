"""Rewriting a graph so that its layers hand 8-bit codes to one another."""

from collections.abc import Mapping

import numpy as np

from mxlite.contrib._calibration import Range
from mxlite.errors import InvalidValueError
from mxlite.symbol._attributes import applied
from mxlite.symbol._dtypes import infer_dtypes
from mxlite.symbol._graph import Entry, Graph, Node
from mxlite.symbol._mixed_precision import LAYERS, PRECISION

_LEAST_SCALE = 1e-30
# What follows from codes through these is finite, if it was so in calibration.
_POINTWISE = {"Activation", "BatchNorm", "Dropout", "LeakyReLU", "_copy", "clip", "hard_sigmoid", "relu", "sigmoid"}
_POINTWISE |= {"_div_scalar", "_mul_scalar", "_plus_scalar", "elemwise_add", "elemwise_mul"}
_KEEP_FINITE = _POINTWISE | {"Concat", "Flatten", "Pooling", "Reshape", "broadcast_add", "broadcast_mul", "transpose"}
_KEEP_SAMPLES = _POINTWISE | {*LAYERS, "Deconvolution", "Flatten", "Pooling", "SoftmaxOutput", "UpSampling"}


def marked_layers(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if node.operator.name in LAYERS and node.attrs.get(PRECISION) == "int8"]


def calibrated(graph: Graph, ranges: Mapping[str, Range]) -> Graph:
    """Return a copy in which the marked layers read codes, whose ranges are given by the tensors' names."""
    layers = dict.fromkeys(marked_layers(graph))
    encodings = {layer.inputs[0]: _encoding(layer, ranges) for layer in layers}
    copies: dict[Entry, Entry] = {}
    codes: dict[Entry, Entry] = {}
    for node in graph.nodes:
        inputs = [copies[entry] for entry in node.inputs]
        residuals = [side for side, entry in enumerate(node.inputs) if entry in codes]
        if node in layers:
            data, attrs = node.inputs[0], {key: text for key, text in node.attrs.items() if key != PRECISION}
            twin = applied(
                f"_int8_{node.operator.name}", node.name, codes[data], *inputs[1:], **attrs, **encodings[data]
            )
        elif node.operator.name == "elemwise_add" and residuals:  # So that the float values need never be stored.
            residual = node.inputs[residuals[0]]
            twin = applied("_dequantize", node.name, codes[residual], inputs[1 - residuals[0]], **encodings[residual])
        else:
            twin = Entry(Node(node.name, node.attrs, node.operator, inputs))
        copies.update(zip(node.outputs, twin.node.outputs, strict=True))
        for entry in encodings.keys() & node.outputs:
            # Rounding keeps the order, so it can come before a maximum, where the layer before absorbs it.
            pools = node.operator.name == "Pooling" and node.attrs.get("pool_type", "max") == "max"
            source = inputs[0] if pools else copies[entry]
            codes[entry] = applied("_quantize", f"{entry.name}_quantize", source, **encodings[entry])
            if pools:
                codes[entry] = applied("Pooling", f"{node.name}_codes", codes[entry], **node.attrs)
    return Graph(_with_nan(graph, layers, copies))


def _encoding(layer: Node, ranges: Mapping[str, Range]) -> dict[str, float]:
    name = layer.inputs[0].name
    if name not in ranges:
        raise InvalidValueError(f"cannot calibrate {layer}: the calibration data gave its input {name!r} no values")
    low, high = map(float, ranges[name])
    if not (np.isfinite(high - low) and low <= high):
        raise InvalidValueError(f"cannot calibrate {layer}: its input {name!r} has the range {low} to {high}")
    low, high = min(low, 0), max(high, 0)
    scale = float(np.float32(max((high - low) / 255, _LEAST_SCALE)))
    return {"scale": scale, "zero_point": round(-low / scale)}


def _keeps_samples(node: Node) -> bool:
    """Tell whether each position on the first axis of the result depends only on the same one of the inputs."""
    if node.operator.name in ("Concat", "softmax", "log_softmax"):
        return vars(node.operator).get("dim", vars(node.operator).get("axis", 1)) in (-1, 1, 2, 3)
    return node.operator.name in _KEEP_SAMPLES


def _with_nan(graph: Graph, layers: Mapping[Node, None], copies: Mapping[Entry, Entry]) -> list[Entry]:
    """Return the copies of the heads. No code stands for NaN or infinity, so those go round the layers to the heads."""
    finite: set[Node] = set()
    # For each node, the tensors before it that may lose such a value, and whether samples stay apart since then.
    suspects: dict[Node, dict[Entry, bool]] = {}
    for node in graph.nodes:
        found = suspects[node] = {}
        for entry in node.inputs:
            for suspect, apart in suspects[entry.node].items():
                found[suspect] = apart and found.get(suspect, True) and _keeps_samples(node)
        data = node.inputs[:1] if node.operator.name == "BatchNorm" else node.inputs
        if node in layers and data[0].node not in finite:
            found.setdefault(data[0], True)
        if node in layers or (node.operator.name in _KEEP_FINITE and all(entry.node in finite for entry in data)):
            finite.add(node)

    alarms: dict[tuple[Entry, bool], Entry] = {}  # Zero or NaN, as a column with a row for each sample or for all.
    dtypes, heads = infer_dtypes(graph, {}, np.dtype(np.float32)), []
    for head in graph.heads:
        name, result = head.node.name, copies[head]
        if suspects[head.node] and dtypes[head].kind == "f":
            rows = applied("Flatten", f"{name}_rows", result)
            for index, (suspect, apart) in enumerate(suspects[head.node].items()):
                if (suspect, apart) not in alarms:
                    alarms[suspect, apart] = _alarm(copies[suspect], apart)
                alarm = alarms[suspect, apart]
                if dtypes[head] != np.float32:
                    alarm = applied("Cast", f"{name}_alarm{index}", alarm, dtype=dtypes[head])
                rows = applied("broadcast_add", f"{name}_checked{index}", rows, alarm)
            result.node.name = f"{name}_unchecked"
            result = applied("reshape_like", head.name.removesuffix("_output"), rows, result)
        heads.append(result)
    return heads


def _alarm(tensor: Entry, for_each_sample: bool) -> Entry:
    name = f"{tensor.name}_{'samples' if for_each_sample else 'all'}"
    zeros = applied("_mul_scalar", f"{name}_zeros", tensor, scalar=0)
    if for_each_sample:
        rows = applied("Flatten", f"{name}_rows", zeros)
    else:
        rows = applied("Reshape", f"{name}_rows", zeros, shape=(1, -1))
    return applied("sum", f"{name}_alarm", rows, axis=1, keepdims=True)
