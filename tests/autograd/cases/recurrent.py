"""Rows for recurrent networks."""

from mxlite._ops.layers.recurrent_scan import GATES, Scan
from tests.autograd.case import Case, f32
from tests.backends.kernels.cases import sequences

DATA = f32(3, 2, 4)
NATIVE = "auto loops onednn"


def rnn(mode, data=DATA, *, accepts="", outputs=None, training=False, **attributes):
    row = sequences.rnn(mode, data, **attributes)
    return Case(row.name, row.inputs, accepts=accepts, outputs=outputs, training=training, **row.attributes)


SCAN = sequences.scan(Scan, "lstm", "", saves=True)

CASES = [
    *(rnn(mode, accepts=NATIVE, bidirectional=both) for mode in GATES for both in (False, True)),
    rnn("lstm", f32(1, 17, 4), accepts=NATIVE, state_outputs=False, num_layers=1),
    rnn("lstm", accepts=NATIVE, outputs=2),
    rnn("gru", accepts=NATIVE, p=0.3, training=True),
    rnn("lstm", projection_size=3, bidirectional=True),
    rnn("lstm", lstm_state_clip_min=-0.2, lstm_state_clip_max=0.2),
    *(rnn(mode, f32(3, 5, 2), use_sequence_length=True, bidirectional=True) for mode in ("lstm", "gru")),
    Case(SCAN.name, SCAN.inputs, accepts=NATIVE, outputs=3, **SCAN.attributes),
    Case("_rnn_param_concat", [f32(6), f32(3)], dim=0),
]
