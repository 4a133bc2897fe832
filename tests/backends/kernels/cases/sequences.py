"""Recurrent networks and the other operators on sequences."""

from mxlite._ops.layers.recurrent import RNN
from mxlite._ops.layers.recurrent_scan import Scan, ScanBackward
from mxlite._runtime import Spec
from tests.backends.kernels.case import SPECIAL_VALUES, Case, f32, typed


def lengths(batch, least, most, dtype="float32"):
    return typed(dtype, batch, low=least, high=most + 1, whole=True)


def rnn(mode, data, accepts="", **attributes):
    attributes = {"mode": mode, "state_size": 5, "num_layers": 2, "state_outputs": True, **attributes}
    steps, batch, _ = data.shape
    inputs = [
        lengths(batch, 0, steps) if name == "sequence_length" else typed(data.dtype, *shape, low=-0.5, high=0.5)
        for name, shape in RNN(**attributes).parameters(Spec(data.shape, data.dtype)).items()
    ]
    return Case("RNN", [data, *inputs], accepts, **attributes)


def scan(definition, mode, accepts, **attributes):
    attributes = {"mode": mode, "state_size": 5, **attributes}
    shapes = definition(**attributes).shapes(Spec((3, 2, 4), "float32"))
    names = [name.removesuffix("_grad") for name in definition.input_names()]
    return Case(definition.name, [f32(*shapes[name]) for name in names if name in shapes], accepts, **attributes)


CASES = [
    scan(Scan, "lstm", "loops", saves=True),
    scan(Scan, "gru", "onednn loops", reverse=True),
    # Kernels need the history of a real scan, so tests/backends/native/test_recurrent.py checks them.
    scan(ScanBackward, "lstm", "", clip_min=-1, clip_max=1),
    rnn("lstm", f32(3, 2, 4), "onednn loops", bidirectional=True),
    rnn("lstm", f32(2, 17, 4), "onednn", projection_size=3, num_layers=3),
    rnn("lstm", f32(3, 4, 2, planted=SPECIAL_VALUES), "onednn loops"),
    rnn("gru", f32(3, 2, 4), "onednn loops", bidirectional=True),
    rnn("rnn_relu", f32(3, 1, 4), "onednn loops", state_outputs=False),
    rnn("rnn_tanh", f32(1, 2, 4), "onednn loops"),
    rnn("rnn_tanh", f32(3, 2, 4), use_sequence_length=True),
    Case("_rnn_param_concat", [f32(6), f32(3)], dim=0),
    *(
        Case(f"Sequence{verb}", [data, lengths(data.shape[1 - axis], 1, 3, dtype)], "loops", **options, axis=axis)
        for verb in ("Mask", "Last", "Reverse")
        for options in [{"use_sequence_length": True} | ({"value": -1} if verb == "Mask" else {})]
        for data, axis, dtype in [(f32(4, 3, 2), 0, "float32"), (typed("int64", 3, 4), 1, "int32")]
    ),
    *(Case(f"Sequence{verb}", [f32(4, 3)], "loops") for verb in ("Mask", "Last", "Reverse")),
    Case(
        "SequenceMask", [f32(3, 9), f32(9, low=-2, high=5, planted=SPECIAL_VALUES)], "loops", use_sequence_length=True
    ),
    Case("SequenceReverse", [f32(2, 9), lengths(9, 0, 2)], "loops", use_sequence_length=True),
    Case("_backward_SequenceLast", [f32(3, 2), lengths(3, 1, 4)], "loops", extent=4, axis=1),
    Case("_backward_SequenceLast", [f32(3)], "loops", extent=4),
    Case("CTCLoss", [f32(6, 2, 4), f32(2, 3, low=0, high=4, whole=True)]),
    Case("_contrib_interleaved_matmul_selfatt_qk", [f32(3, 2, 12)], heads=2),
    Case("_contrib_interleaved_matmul_selfatt_valatt", [f32(3, 2, 12), f32(4, 3, 3)], heads=2),
    Case("_contrib_interleaved_matmul_encdec_qk", [f32(3, 2, 4), f32(5, 2, 8)], heads=2),
    Case("_contrib_interleaved_matmul_encdec_valatt", [f32(5, 2, 8), f32(4, 3, 5)], heads=2),
]
