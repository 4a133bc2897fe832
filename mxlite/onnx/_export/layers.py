"""The rules for layers."""

from typing import Any

import numpy as np

from mxlite._ops.layers.integer import OnCodes, rounded_weights
from mxlite._ops.layers.window import Window
from mxlite._runtime import Shape, Spec
from mxlite.errors import UnsupportedError
from mxlite.onnx._export import boxes  # noqa: F401
from mxlite.onnx._export.tensors import RULES, define, gelu, rule
from mxlite.onnx._export.writer import Site, refuse

__all__ = ["RULES"]

_ACTIVATIONS = {"relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh", "softrelu": "Softplus", "softsign": "Softsign"}
# ONNX's operator, our gates in its order, and the activation if there is a choice.
_CELLS = {
    "lstm": ("LSTM", [0, 3, 1, 2], None),
    "gru": ("GRU", [1, 0, 2], None),
    "rnn_tanh": ("RNN", [0], "Tanh"),
    "rnn_relu": ("RNN", [0], "Relu"),
}


def _along(n: Site, vector: str, axis: int) -> str:
    """Shape a vector so that it broadcasts along an axis of the data."""
    later = n.rank - 1 - axis % n.rank
    return n("Reshape", vector, [-1, *[1] * later]) if later else vector


def _encoding(op: Any, dtype: Any) -> list[Any]:
    return [np.float32(op.scale), np.array(op.zero_point).astype(dtype)]


def _operands(n: Site, op: Any) -> list[str]:
    """Return a layer's inputs. Those of an int8 layer are dequantized, which engines read as an int8 kernel."""
    if not isinstance(op, OnCodes):
        return n.inputs()
    refuse(op, dtype=np.float32)
    weight = n.parameter(1)
    codes, scales = (weight, np.ones(len(weight))) if weight.dtype == np.int8 else rounded_weights(weight)
    zeros = np.zeros(len(weight), np.int8)
    return [
        n("DequantizeLinear", n[0], *_encoding(op, n.specs[0].dtype)),
        n("DequantizeLinear", codes.astype(np.int8), scales.astype(np.float32), zeros, axis=0),
        *(n[position] for position in range(2, len(n.specs))),
    ]


@rule("_dequantize")
def _dequantize(n: Site, op: Any) -> str:
    values = n("DequantizeLinear", n[0], *_encoding(op, n.specs[0].dtype))
    return n("Add", values, n[1]) if len(n.specs) > 1 else values


def _sliding(window: Window) -> dict[str, Any]:
    return {"kernel_shape": window.kernel, "strides": window.stride, "pads": window.before + window.after}


@rule("Convolution _int8_Convolution")
def _convolution(n: Site, op: Any) -> str:
    window = op.plain_window()
    return n("Conv", *_operands(n, op), **_sliding(window), dilations=window.dilation, group=op.num_group)


@rule("Deconvolution")
def _deconvolution(n: Site, op: Any) -> str:
    window = n.fixed(lambda data, *others: op.window(Spec(data, n.dtype)))
    attributes = _sliding(window._replace(after=tuple(max(side, 0) for side in window.after)))
    extra = [max(-side, 0) for side in window.after]
    return n(
        "ConvTranspose", *n.inputs(), **attributes, dilations=window.dilation, group=op.num_group, output_padding=extra
    )


@rule("FullyConnected _int8_FullyConnected")
def _fully_connected(n: Site, op: Any) -> str:
    data, weight, *bias = _operands(n, op)
    if op.flatten or n.rank == 2:
        return n("Gemm", data if n.rank == 2 else n("Flatten", data), weight, *bias, transB=1)
    product = n("MatMul", data, n("Transpose", weight, perm=[1, 0]))
    return n("Add", product, *bias) if bias else product


@rule("Pooling")
def _pooling(n: Site, op: Any) -> str:
    if op.pool_type not in ("max", "avg") or (op.layout or "").endswith("C"):
        raise UnsupportedError("only 'max' and 'avg' pooling with channels first has an ONNX form")
    kind = "MaxPool" if op.pool_type == "max" else "AveragePool"
    if op.global_pool:
        return n(f"Global{kind}", n[0])
    rounds_up = op.pooling_convention == "full"

    def window_of(data: Shape, result: Shape) -> Window:
        window: Window = op.window(Spec(data, n.dtype))
        axes = zip(data[2:], result[2:], window.kernel, window.stride, window.before, strict=True)
        if any(pad >= taps or (count - 1) * step >= extent + pad for extent, count, taps, step, pad in axes):
            raise UnsupportedError("a window lies wholly outside the image, which ONNX does not allow")
        return window._replace(after=window.before) if rounds_up else window

    window = n.fixed(window_of)
    counting = {"count_include_pad": int(op.counts_padding and any(window.before))} if op.pool_type == "avg" else {}
    return n(kind, n[0], **_sliding(window), ceil_mode=int(rounds_up), **counting)


@rule("_contrib_AdaptiveAvgPooling2D")
def _adaptive_pooling(n: Site, op: Any) -> str:
    if n.fixed(lambda data, result: result[2:] == (1, 1)):
        return n("GlobalAveragePool", n[0])
    kernel, rest = n.fixed(lambda data, result: [*zip(*map(divmod, data[2:], result[2:]), strict=True)])
    if any(rest):
        raise UnsupportedError("output_size does not divide the image")
    return n("AveragePool", n[0], kernel_shape=kernel, strides=kernel)


@rule("UpSampling")
def _up_sampling(n: Site, op: Any) -> str:
    if op.sample_type == "bilinear":
        sliding = {"strides": [op.scale] * 2, "pads": [op.scale // 2] * 4}
        return n("ConvTranspose", *n.inputs(), **sliding, group=n.specs[0].shape[1])
    factors = n.fixed(lambda *shapes: [shapes[-1][2] // shape[2] for shape in shapes[:-1]])
    nearest = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    parts = [n("Resize", n[at], None, np.array([1, 1, by, by], np.float32), **nearest) for at, by in enumerate(factors)]
    if len(parts) == 1:
        return parts[0]
    return n("Sum", *parts) if op.multi_input_mode == "sum" else n("Concat", *parts, axis=1)


@rule("_contrib_BilinearResize2D")
def _bilinear_resize(n: Site, op: Any) -> str:
    corners = "align_corners" if op.align_corners else "half_pixel"
    return n("Resize", n[0], None, None, n.extents(), mode="linear", coordinate_transformation_mode=corners)


@rule("BatchNorm")
def _batch_norm(n: Site, op: Any) -> str:
    gamma = np.ones(n.specs[1].shape, n.dtype) if op.fix_gamma else n.input(1)
    beta, mean, variance = map(n.input, (2, 3, 4))
    if op.axis % n.rank == 1:
        return n("BatchNormalization", n[0], gamma, beta, mean, variance, epsilon=float(op.eps))
    scale = _along(n, n("Div", gamma, n("Sqrt", n("Add", variance, op.eps))), op.axis)
    return n("Add", n("Mul", n("Sub", n[0], _along(n, mean, op.axis)), scale), _along(n, beta, op.axis))


@rule("LayerNorm")
def _layer_norm(n: Site, op: Any) -> str:
    if op.axis % n.rank == n.rank - 1:
        return n("LayerNormalization", *n.inputs(), epsilon=float(op.eps))
    order = list(range(n.rank))
    order[op.axis], order[-1] = order[-1], order[op.axis]
    rows = n("Transpose", n[0], perm=order)
    return n("Transpose", n("LayerNormalization", rows, n.input(1), n.input(2), epsilon=float(op.eps)), perm=order)


@rule("GroupNorm")
def _group_norm(n: Site, op: Any) -> str:
    groups = n("Reshape", n[0], [0, op.num_groups, -1])
    return n.reshaped(n("InstanceNormalization", groups, n.input(1), n.input(2), epsilon=float(op.eps)))


@rule("L2Normalization")
def _l2_normalization(n: Site, op: Any) -> str:
    axes = {"instance": range(1, n.rank), "channel": [1], "spatial": range(2, n.rank)}[op.mode]
    return n("Div", n[0], n("Sqrt", n("Add", n("ReduceSumSquare", n[0], [*axes]), op.eps)))


@rule("LeakyReLU")
def _leaky_relu(n: Site, op: Any) -> str:
    match op.act_type:
        case "prelu":
            return n("PRelu", n[0], _along(n, n.input(1), 1) if n.specs[1].ndim == 1 < n.rank else n.input(1))
        case "gelu":
            return gelu(n, n[0])
        case "selu":
            return n("Selu", n[0])
        case "rrelu":
            return n("LeakyRelu", n[0], alpha=(op.lower_bound + op.upper_bound) / 2)
    return n("Elu" if op.act_type == "elu" else "LeakyRelu", n[0], alpha=float(op.slope))


@rule("softmax log_softmax")
def _softmax(n: Site, op: Any) -> str:
    refuse(op, use_length=False)
    data = n.input(0) if op.temperature is None else n("Div", n.input(0), op.temperature)
    return n("Softmax" if n.operator_name == "softmax" else "LogSoftmax", data, axis=op.axis)


@rule("SoftmaxActivation")
def _softmax_activation(n: Site, op: Any) -> str:
    if op.mode == "channel" or n.rank == 2:
        return n("Softmax", n[0], axis=1)
    return n.reshaped(n("Softmax", n("Flatten", n[0]), axis=1))


@rule("Dropout")
def _dropout(n: Site, op: Any) -> str:
    refuse(op, mode="training")
    return n[0]


@rule("RNN")
def _recurrent(n: Site, op: Any) -> list[str]:
    refuse(op, projection_size=None, lstm_state_clip_min=None)
    kind, gates, activation = _CELLS[op.mode]
    flat, cells = n.parameter(1), op.layout(n.specs[0].shape[2])
    attributes = {"hidden_size": op.state_size, "direction": "bidirectional" if op.bidirectional else "forward"}
    attributes |= {"linear_before_reset": 1} if kind == "GRU" else {}
    attributes |= {"activations": [activation] * op.directions} if activation else {}
    lengths = n.input(-1, np.int32) if op.use_sequence_length else None

    def stacked(name: str, first: int) -> Any:
        blocks = [cell[name] for cell in cells[first : first + op.directions]]
        by_gate = [flat[block.end - np.prod(block.shape) : block.end].reshape(len(gates), -1) for block in blocks]
        return np.stack([rows[gates].reshape(blocks[0].shape) for rows in by_gate])

    data, last_states = n[0], []
    for first in range(0, len(cells), op.directions):
        weights = stacked("i2h_weight", first), stacked("h2h_weight", first)
        biases = np.concatenate([stacked("i2h_bias", first), stacked("h2h_bias", first)], 1)
        states = [n("Slice", n[2 + at], [first], [first + op.directions], [0]) for at in range(len(op.state_names))]
        steps, *last = n.several(1 + len(states), kind, data, *weights, biases, lengths, *states, **attributes)
        data = n("Reshape", n("Transpose", steps, perm=[0, 2, 1, 3]), [0, 0, -1])
        last_states.append(last)
    return [data, *(n("Concat", *parts, axis=0) for parts in zip(*last_states, strict=True) if op.state_outputs)]


define(
    {
        "Activation": lambda n, op: n(_ACTIVATIONS[op.act_type], n[0]),
        "InstanceNorm": lambda n, op: n("InstanceNormalization", *n.inputs(), epsilon=float(op.eps)),
        "LRN": lambda n, op: n("LRN", n[0], size=op.nsize, alpha=op.alpha, beta=op.beta, bias=op.knorm),
        "_quantize": lambda n, op: n("QuantizeLinear", n[0], *_encoding(op, n.dtype)),
    }
)
