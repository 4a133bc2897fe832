"""Small graphs that between them use every kind of export rule. Each has the input `data`, with the batch first."""

import numpy as np

import mxlite as mx
from mxlite import nd, sym
from mxlite.symbol._attributes import applied

IMAGE, ROWS = (2, 4, 6, 7), (2, 3, 4)


def recurrent(mode, **options):
    def build(x):
        count = 2 * (1 + options.get("bidirectional", False))
        states = [sym.zeros((count, 0, 5)) + 0.1] * (1 + (mode == "lstm"))
        return sym.RNN(x.swapaxes(0, 1), sym.var("w"), *states, state_size=5, num_layers=2, mode=mode, **options)

    return build


def pooling(x):
    return [
        sym.Pooling(x - 3, kernel=(3, 3), stride=(2, 2), pool_type=kind, **options)
        for kind in ("max", "avg")
        for options in [
            {"pad": (1, 1)},
            {"pad": (1, 1), "pooling_convention": "full"},
            {"pad": (1, 1), "count_include_pad": False},
            {"pooling_convention": "same"},
            {"global_pool": True},
        ]
    ]


def in_np(x):
    a, xp = x.as_np_ndarray(), sym.np
    results = [xp.tanh(a) * 2 - a / 3, 1 - a, xp.where(a > 0.5, a, -a), a.mean(axis=(1, 2)), a.sum(), a.argmax(-1)]
    results += [xp.matmul(a, a.transpose(0, 2, 1)), xp.concatenate([a, a], -1), xp.stack([a, a], 1), a.reshape(-1, 2)]
    results += [*xp.split(a, 2, 2), *xp.split(a, [1], 1), xp.einsum("bij,bkj->bik", a, a), xp.flip(a, 1)]
    return [result.as_nd_ndarray() for result in results]


def calibrated(x):
    def node(operator, *inputs, **options):
        entries = [each._heads[0] for each in inputs]
        return sym.Symbol([applied(operator, operator, *entries, scale=0.01, zero_point=9, **options)])

    codes = node("_quantize", x)
    return [
        node("_int8_Convolution", codes, sym.var("filters"), sym.var("bias"), kernel=(3, 3), pad=(1, 1), num_filter=4),
        node("_int8_FullyConnected", codes, sym.var("rows"), num_hidden=3, no_bias=True),
        node("_dequantize", sym.Pooling(codes, kernel=(1, 1)), x),
    ]


UNARY = ["abs", "arctan", "cos", "erf", "exp", "floor", "log2", "negative", "relu", "rsqrt", "sigmoid", "square"]
CASES = {
    "pointwise": (ROWS, lambda x: [getattr(sym, name)(x) for name in [*UNARY, "hard_sigmoid", "ones_like"]]),
    "arithmetic": (ROWS, lambda x: [2 - x, 3 / x, x**2, x * x + x, x > 1, x != x, sym.maximum(x, 1), x.clip(0.5, 1)]),
    "choices": (ROWS, lambda x: [sym.where(x > 1, x, -x), sym.where(x.sum((1, 2)) > 12, x, -x), x.astype("int32")]),
    "reductions": (ROWS, lambda x: [x.sum(), x.mean(1, exclude=True), x.max(-1, True), x.argmax(1), x.prod((0, 2))]),
    "products": (ROWS, lambda x: [sym.batch_dot(x, x, transpose_b=True), sym.dot(x, sym.var("w", shape=(4, 2)))]),
    "reshapes": (ROWS, lambda x: [x.reshape((-3, 0)), x.reshape((0, 0, -4, 2, -1)), x.flatten(), x.expand_dims(-1)]),
    "slices": (ROWS, lambda x: [x.slice((None, 2), (None, None), (1, -1)), x.slice_axis(2, 1, -1), x.flip(2)]),
    "joins": (ROWS, lambda x: [*x.split(3, 1, True), sym.concat(x, x, dim=0), sym.stack(x, x, axis=-1)]),
    "copies": (ROWS, lambda x: [x.tile((2, 1, 1, 2)), x.repeat(2, 0), x.repeat(2), x.transpose()]),
    "likes": (ROWS, lambda x: [sym.ones((9, 9, 9)).slice_like(x), x.sum(1, True).broadcast_like(x)]),
    "lookups": (ROWS, lambda x: [sym.Embedding(x * 4 - 1, input_dim=5, output_dim=2), x.take(x * 4, 2, "wrap")]),
    "detections": (
        (2, 40, 7),
        lambda x: [
            sym.contrib.box_nms(x, 0.05, 0.3, **options)
            for options in [{}, {"id_index": 0, "topk": 30}, {"id_index": 6, "topk": 99, "force_suppress": True}]
        ],
    ),
    "convolutions": (
        IMAGE,
        lambda x: [
            sym.Convolution(x, kernel=(3, 2), stride=(2, 1), pad=(1, 0), dilate=(1, 2), num_filter=6, num_group=2),
            sym.Deconvolution(x, kernel=(3, 3), stride=(2, 2), pad=(1, 0), adj=(1, 1), num_filter=2, no_bias=False),
            sym.FullyConnected(x, num_hidden=3),
            sym.FullyConnected(x, num_hidden=3, flatten=False),
        ],
    ),
    "pooling": (IMAGE, pooling),
    "resizing": (
        IMAGE,
        lambda x: [
            sym.UpSampling(x, scale=2, sample_type="nearest"),
            sym.UpSampling(x, scale=3, sample_type="bilinear", num_filter=4),
            sym.contrib.BilinearResize2D(x, height=9, width=4),
            sym.contrib.BilinearResize2D(x, height=9, width=4, align_corners=False),
            sym.contrib.AdaptiveAvgPooling2D(x, output_size=(3, 1)),
            sym.Crop(x, h_w=(3, 4), center_crop=True),
            sym.pad(x, "reflect", (0, 0, 0, 0, 1, 2, 0, 3)),
            x.depth_to_space(2),
        ],
    ),
    "norms": (
        IMAGE,
        lambda x: [
            *(sym.BatchNorm(x, axis=axis, fix_gamma=axis == 1) for axis in (1, 2)),
            *(sym.LayerNorm(x, axis=axis) for axis in (1, -1)),
            *(sym.L2Normalization(x, mode=mode) for mode in ("instance", "channel", "spatial")),
            sym.InstanceNorm(x),
            sym.GroupNorm(x, num_groups=2),
            sym.LRN(x, nsize=3, alpha=0.5),
        ],
    ),
    "rectifiers": (ROWS, lambda x: [sym.LeakyReLU(x - 1, act_type=kind) for kind in ("prelu", "rrelu", "elu", "gelu")]),
    "heads": (
        ROWS,
        lambda x: [
            sym.SoftmaxOutput(x),
            sym.SoftmaxOutput(x, multi_output=True),
            sym.LogisticRegressionOutput(sym.Dropout(x)),
            sym.log_softmax(x, axis=1, temperature=2),
        ],
    ),
    "lstm": (ROWS, recurrent("lstm", bidirectional=True, state_outputs=True)),
    "gru": (ROWS, recurrent("gru")),
    "rnn": (ROWS, recurrent("rnn_relu", bidirectional=True)),
    "np": (ROWS, in_np),
    "int8": (IMAGE, calibrated),
}


def seeded_parameters(symbol, shapes):
    random = np.random.default_rng(0)
    arguments, _, states = symbol.infer_shape_partial(**shapes)
    names = symbol.list_arguments() + symbol.list_auxiliary_states()

    def values(name, shape):
        if name.endswith(("gamma", "var")):
            return random.uniform(0.7, 1, shape)
        return random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]) if shape[1:] else 50)

    pairs = zip(names, arguments + states, strict=True)
    return {name: nd.array(values(name, s)) for name, s in pairs if name not in shapes and not name.endswith("label")}


def case(name):
    """Return the symbol, its parameters and the shape of its input."""
    shape, build = CASES[name]
    symbol = sym.Group(list(build(sym.var("data"))))
    return symbol, seeded_parameters(symbol, {"data": shape}), shape


def predict(symbol, params, feeds):
    arrays = params | {name: nd.array(values) for name, values in feeds.items()}
    return [output.asnumpy() for output in symbol.bind(mx.cpu(), arrays, aux_states=arrays).forward()]
