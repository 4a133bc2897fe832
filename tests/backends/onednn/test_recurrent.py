"""The oneDNN kernel of RNN: its packed parameters, what it declines, and values that are not finite."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd
from mxlite._core import onednn
from mxlite._ops.layers.recurrent_scan import GATES
from tests.ops.layers.test_recurrent import draw_inputs

pytestmark = pytest.mark.skipif(not onednn.available, reason="this build has no oneDNN")

LSTM = {"mode": "lstm", "state_size": 40, "num_layers": 2, "state_outputs": True}


def run(backend, inputs, attributes):
    with mx.backend(backend):
        return [result.asnumpy() for result in nd.RNN(*inputs, **attributes)]


def assert_matches_reference(inputs, attributes):
    for found, expected in zip(run("onednn", inputs, attributes), run("numpy", inputs, attributes), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_parameters_are_packed_once_for_each_version():
    data, parameters, *states = draw_inputs((4, 2, 30), **LSTM)
    before = mx.stats()["repacks"]
    for steps in (4, 4, 3):
        assert_matches_reference([data[:steps], parameters, *states], LSTM)
    assert mx.stats()["repacks"] == before + 1
    parameters[-100:] = 0.5
    assert_matches_reference([data, parameters, *states], LSTM)
    assert mx.stats()["repacks"] == before + 2


def test_networks_that_read_one_vector_differently_do_not_share_its_packing():
    parameters = nd.array(np.sin(np.arange(24)))
    for mode, layers, directions in [("gru", 2, 1), ("gru", 1, 2), ("rnn_tanh", 6, 1)]:
        attributes = {"mode": mode, "state_size": 1, "num_layers": layers, "bidirectional": directions == 2}
        inputs = [nd.ones((2, 1, 1)), parameters, nd.ones((layers * directions, 1, 1))]
        assert_matches_reference(inputs, attributes | {"state_outputs": True})


@pytest.mark.parametrize("value", [np.nan, np.inf, -3e38])
@pytest.mark.parametrize("mode", GATES)
def test_extreme_values_in_any_input_spread_as_in_the_reference(mode, value):
    attributes = LSTM | {"mode": mode, "bidirectional": True}
    for position in range(4 if mode == "lstm" else 3):
        inputs = draw_inputs((3, 2, 30), **attributes)
        inputs[position].reshape(-1)[-1] = value
        assert_matches_reference(inputs, attributes)


def test_a_relu_network_overflows_as_in_the_reference():
    attributes = {"mode": "rnn_relu", "state_size": 2, "num_layers": 1, "state_outputs": True}
    inputs = [nd.ones((9, 1, 1)), nd.array([1, 1, 1e9, 0, 1e9, -1e9, 0, 0, 0, 0]), nd.ones((1, 1, 2))]
    assert np.isnan(run("onednn", inputs, attributes)[0][-1]).any()
    assert_matches_reference(inputs, attributes)


def test_threads_share_a_plan_and_its_fallback():
    inputs = draw_inputs((4, 2, 30), **LSTM)
    poisoned = [inputs[0].copy(), *inputs[1:]]
    poisoned[0][2, 1, 0] = np.nan
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(assert_matches_reference, [inputs, poisoned] * 4, [LSTM] * 8))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"use_sequence_length": True}, "use_sequence_length is True"),
        ({"lstm_state_clip_min": -1, "lstm_state_clip_max": 1}, "does not clip"),
    ],
)
def test_it_declines_with_a_reason(change, reason):
    inputs = draw_inputs((2, 1, 3), **LSTM | change)
    with mx.profile() as profile:
        run("onednn", inputs, LSTM | change)
    (event,) = (event for event in profile.events if event.op == "RNN")
    assert event.backend == "numpy"
    assert reason in event.reason


def test_a_run_that_meets_nan_is_counted_as_a_fallback():
    inputs = draw_inputs((2, 1, 3), **LSTM)
    before = mx.stats()["fallbacks"]
    run("onednn", inputs, LSTM)
    inputs[0][0] = np.nan
    run("onednn", inputs, LSTM)
    assert mx.stats()["fallbacks"] == before + 1
