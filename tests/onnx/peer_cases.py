"""Nodes that the onnx package has few tests for. `python -m tests.onnx.peer_cases` records ONNX Runtime's results."""

import zlib
from pathlib import Path

import numpy as np
from onnx import helper

RECORDED = Path(__file__).with_name("peer_results.npz")
_STANDARD = {"RNN", "GRU", "LSTM", "DFT", "STFT", "SimplifiedLayerNormalization"}


def ints(values, dtype="int32"):
    return np.array(values, dtype)


def case(operator, *inputs, outputs="y", **attributes):
    """A tuple stands for random floats of that shape. `outputs` has a letter for each."""
    return operator, inputs, outputs, attributes


def recurrent(operator, *, lengths=None, extra=(), **attributes):
    gates, states = {"RNN": (1, 1), "GRU": (3, 1), "LSTM": (4, 2)}[operator]
    count, rows = 2 if attributes.get("direction") == "bidirectional" else 1, 3 * gates
    arrays = (4, 2, 5), (count, rows, 5), (count, rows, 3), (count, 2 * rows), lengths, *[(count, 2, 3)] * states
    return case(operator, *arrays, *extra, outputs="yhc"[: 1 + states], hidden_size=3, **attributes)


def grouped(length, held, last, total, *extra, packed=False, **attributes):
    batch = len(last)
    new = [(batch, length, 64), None, None] if packed else [(batch, length, 32), *[(batch, length, 16)] * 2]
    arrays = *new, *[(batch, 1, held, 16)] * 2, ints(last), ints(total), *extra
    return case("GroupQueryAttention", *arrays, outputs="ykv", num_heads=2, kv_num_heads=1, **attributes)


X, ROW, ANGLES, PAST = (2, 3, 8), (8,), [(9, 8)] * 2, (2, 2, 2, 4)
MASK, IDS = ints([[1, 1, 1], [1, 1, 0]]), ints([[0, 4, 2], [3, 3, 1]])
BOTH, SHORT = {"direction": "bidirectional"}, {"lengths": ints([4, 2])}
CASES = {
    **{
        f"{operator} {name}": recurrent(operator, **options)
        for operator in ("RNN", "GRU", "LSTM")
        for name, options in {
            "both ways": BOTH,
            "reversed and short": {"direction": "reverse", **SHORT},
            "clipped": {"clip": 0.7, **BOTH, **SHORT},
        }.items()
    },
    "RNN relu": recurrent("RNN", activations=["Relu", "Sigmoid"], **BOTH),
    "GRU linear": recurrent("GRU", linear_before_reset=1, **BOTH),
    "GRU linear and short": recurrent("GRU", linear_before_reset=1, **BOTH, **SHORT),
    "LSTM peepholes": recurrent("LSTM", extra=[(2, 9)], **BOTH),
    "LSTM coupled": recurrent("LSTM", input_forget=1),
    "LSTM activations": recurrent("LSTM", activations=["Sigmoid", "Relu", "Sigmoid"]),
    "DFT padded": case("DFT", (2, 5, 1), ints(8, "int64"), onesided=1),
    "DFT inverse": case("DFT", (2, 4, 3, 2), None, ints(1, "int64"), inverse=1),
    "STFT": case("STFT", (2, 21, 1), ints(5, "int64"), (6,)),
    "STFT complex": case("STFT", (1, 9, 2), ints(2, "int64"), None, ints(4, "int64"), onesided=0),
    "Gelu": case("Gelu", X),
    "BiasGelu": case("BiasGelu", X, ROW),
    "FastGelu": case("FastGelu", X, ROW),
    "QuickGelu": case("QuickGelu", X, alpha=1.3),
    "FusedMatMul": case("FusedMatMul", (2, 8, 3), (4, 8), alpha=0.3, transA=1, transB=1),
    "FusedMatMul batches": case("FusedMatMul", (3, 2, 8), (4, 2, 8), transBatchA=1, transBatchB=1, transB=1),
    "rms": case("SimplifiedLayerNormalization", X, ROW, epsilon=0.1),
    "rms of two axes": case("SimplifiedLayerNormalization", X, (3, 8), axis=1),
    "skip": case("SkipLayerNormalization", X, (3, 8), ROW),
    "skip with sum": case("SkipLayerNormalization", X, X, ROW, ROW, ROW, outputs="ymvs", epsilon=0.1),
    "skip rms": case("SkipSimplifiedLayerNormalization", X, X, ROW, ROW, outputs="ymvs", epsilon=0.1),
    "embed": case("EmbedLayerNormalization", IDS, MASK, (5, 8), (4, 8), (2, 8), ROW, ROW, MASK, outputs="yms"),
    "embed at": case("EmbedLayerNormalization", IDS, None, (5, 8), (5, 8), None, ROW, ROW, None, IDS, outputs="ym"),
    "rotary": case("RotaryEmbedding", X, IDS.astype("int64"), (5, 2), (5, 2)),
    "rotary run": case("RotaryEmbedding", (2, 2, 3, 4), ints([1], "int64"), (5, 2), (5, 2), interleaved=1),
    "rotary part": case("RotaryEmbedding", X, IDS.astype("int64"), (5, 1), (5, 1), num_heads=2, rotary_embedding_dim=2),
    "heads": case("MultiHeadAttention", X, X, X, (24,), MASK, (1, 2, 3, 3), num_heads=2, scale=0.3),
    "heads across": case("MultiHeadAttention", X, PAST, PAST, (24,), num_heads=2),
    "heads with past": case(
        "MultiHeadAttention", X, X, X, None, None, None, PAST, PAST, outputs="ykv", num_heads=2, unidirectional=1
    ),
    "attention ends": case("Attention", X, (8, 24), (24,), ints([3, 1]), num_heads=2, mask_filter_value=-2.0),
    "attention bounds": case(
        "Attention", X, (8, 20), (20,), ints([3, 2, 1, 0]), num_heads=2, qkv_hidden_sizes=[8, 8, 4]
    ),
    "attention square": case("Attention", X, (8, 24), (24,), ints([np.tri(3)] * 2), None, (2, 2, 3, 3), num_heads=2),
    "attention with past": case(
        "Attention",
        X,
        (8, 24),
        (24,),
        ints([[0, 1, 1, 1, 1]] * 2),
        (2, *PAST),
        outputs="yp",
        num_heads=2,
        unidirectional=1,
    ),
    "grouped prompt": grouped(3, 0, [2, 2], 3, *ANGLES, do_rotary=1),
    "grouped padded prompt": grouped(3, 0, [2, 0], 3),
    "grouped step": grouped(1, 3, [3, 1], 4, *ANGLES, do_rotary=1, rotary_interleaved=1, packed=True),
    "grouped window": grouped(2, 3, [4], 5, local_window_size=2, scale=0.1),
    "grouped spare room": grouped(1, 5, [2], 3),
    "grouped at": grouped(2, 2, [3], 4, *ANGLES, ints([[5, 1]], "int64"), (1, 1, 2, 4), do_rotary=1),
}


def model_and_feeds(name):
    operator, inputs, outputs, attributes = CASES[name]
    random = np.random.RandomState(zlib.crc32(name.encode()))  # Its stream never changes.
    names = ["" if each is None else f"x{place}" for place, each in enumerate(inputs)]
    feeds = {
        key: random.randn(*each).astype("float32") if isinstance(each, tuple) else each
        for key, each in zip(names, inputs, strict=True)
        if key
    }
    domain = "" if operator in _STANDARD else "com.microsoft"
    graph = helper.make_graph(
        [helper.make_node(operator, names, list(outputs), domain=domain, **attributes)],
        "case",
        [
            helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for key, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(each) for each in outputs],
    )
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString(), feeds


def record():
    import onnxruntime

    results = {}
    for name in CASES:
        model, feeds = model_and_feeds(name)
        outputs = onnxruntime.InferenceSession(model).run(None, feeds)
        results |= {f"{name} {place}": each for place, each in enumerate(outputs)}
    np.savez_compressed(RECORDED, **results)


if __name__ == "__main__":
    record()
