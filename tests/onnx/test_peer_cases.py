"""Recurrent layers, Fourier transforms and the transformer operators give what ONNX Runtime gave."""

import numpy as np
import pytest

import mxlite as mx
from mxlite.errors import UnsupportedError
from tests.onnx.peer_cases import CASES, RECORDED, X, case, grouped, model_and_feeds, recurrent


@pytest.mark.parametrize("name", CASES)
def test_it_gives_the_recorded_outputs(name):
    model, feeds = model_and_feeds(name)
    outputs = mx.onnx.InferenceSession(model).run(None, feeds)
    assert len(outputs) == len(CASES[name][2])
    with np.load(RECORDED) as recorded:
        for place, output in enumerate(outputs):
            np.testing.assert_allclose(output, recorded[f"{name} {place}"], 2e-5, 2e-5, strict=True)


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        (recurrent("RNN", activations=["Softsign"]), "activation 'Softsign'"),
        (grouped(1, 1, [1], 2, softcap=30.0), "softcap=30"),
        (case("Attention", X, (8, 24), num_heads=2, do_rotary=1), "do_rotary=1"),
    ],
)
def test_what_is_not_honoured_is_refused(monkeypatch, node, reason):
    monkeypatch.setitem(CASES, "refused", node)
    with pytest.raises(UnsupportedError, match=reason):
        mx.onnx.InferenceSession(model_and_feeds("refused")[0])
