"""The RNN operator's values, its parameter layout, and what it tells symbols."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mxlite as mx
from mxlite import autograd, nd
from mxlite._ops.layers.recurrent import RNN
from mxlite._ops.layers.recurrent_scan import GATES
from mxlite._runtime import Spec
from mxlite.errors import MXNetError


def draw_inputs(shape, **attributes):
    rng = np.random.default_rng(0)
    shapes = RNN(**attributes).parameters(Spec(shape, np.dtype("float32")))
    return [nd.array(rng.uniform(-0.7, 0.7, each)) for each in (shape, *shapes.values())]


def ramps(shape, **attributes):
    return [
        nd.array(np.sin(np.arange(1, array.size + 1)).reshape(array.shape))
        for array in draw_inputs(shape, **attributes)
    ]


# The last outputs of MXNet 1.9.1.
@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"mode": "lstm"}, [0.011826, -0.499333, 0.489963, 0.260921]),
        ({"mode": "gru"}, [-0.892512, -0.784944, 0.613549, 0.388556]),
        ({"mode": "rnn_tanh"}, [0.863762, -0.44604, 0.844535, -0.960327]),
        ({"mode": "rnn_relu"}, [1.128626, 0.0, 0.105897, 0.0]),
        ({"mode": "lstm", "projection_size": 1}, [-0.420641, 0.100744]),
    ],
    ids=str,
)
def test_two_bidirectional_layers_match_mxnet(attributes, expected):
    attributes = {"state_size": 2, "num_layers": 2, "bidirectional": True, **attributes}
    output = nd.RNN(*ramps((3, 1, 2), **attributes), **attributes)
    np.testing.assert_allclose(output[-1, 0].asnumpy(), expected, atol=2e-6)


def test_layout_holds_all_weights_and_then_all_biases():
    cells = RNN(mode="lstm", state_size=4, num_layers=2, projection_size=3).layout(7)
    assert [{name: tuple(block) for name, block in cell.items()} for cell in cells] == [
        {
            "i2h_weight": (0, (16, 7)),
            "h2h_weight": (112, (16, 3)),
            "h2r_weight": (160, (3, 4)),
            "i2h_bias": (280, (16,)),
            "h2h_bias": (296, (16,)),
        },
        {
            "i2h_weight": (172, (16, 3)),
            "h2h_weight": (220, (16, 3)),
            "h2r_weight": (268, (3, 4)),
            "i2h_bias": (312, (16,)),
            "h2h_bias": (328, (16,)),
        },
    ]


def test_it_describes_itself_to_symbols():
    lstm = RNN(mode="lstm", state_size=4, num_layers=2, projection_size=3, bidirectional=True, state_outputs=True)
    assert lstm.output_names() == ["output", "state_output", "statecell_output"]
    shapes = lstm.parameters(Spec((5, 2, 7), np.dtype("float32")))
    assert shapes == {"parameters": (784,), "state": (4, 2, 3), "state_cell": (4, 2, 4)}
    gru = RNN(mode="gru", state_size=4, num_layers=2, use_sequence_length=True)
    assert gru.used_inputs() == ["data", "parameters", "state", "sequence_length"]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.sampled_from(list(GATES)), st.booleans(), st.lists(st.integers(0, 4), min_size=1, max_size=3))
def test_a_padded_batch_equals_its_sequences_run_alone(mode, bidirectional, lengths):
    attributes = {"mode": mode, "state_size": 3, "num_layers": 2, "bidirectional": bidirectional, "state_outputs": True}
    data, parameters, *states = draw_inputs((4, len(lengths), 2), **attributes)
    data = nd.SequenceMask(data, nd.array(lengths), True, value=np.nan)
    together = nd.RNN(data, parameters, *states, nd.array(lengths), use_sequence_length=True, **attributes)
    output, *last_states = (result.asnumpy() for result in together)
    for row, length in enumerate(lengths):
        first_states = (state[:, row : row + 1] for state in states)
        alone = nd.RNN(nd.array(data.asnumpy()[:length, row : row + 1]), parameters, *first_states, **attributes)
        for batched, single in zip([output[:length], *last_states], alone, strict=True):
            np.testing.assert_allclose(batched[:, row], single.asnumpy()[:, 0], atol=1e-5)
        assert not output[length:, row].any()


@pytest.mark.parametrize(("clips_nan", "at_nan"), [(False, np.nan), (True, -1)])
def test_the_cell_state_is_clipped_before_it_is_emitted(clips_nan, at_nan):
    limits = {"lstm_state_clip_min": -1, "lstm_state_clip_max": 2, "lstm_state_clip_nan": clips_nan}
    zeros, cell = nd.zeros((1, 4, 1)), nd.array([10, -10, 1, np.nan]).reshape(1, 4, 1)
    output, _, cell = nd.RNN(
        zeros, nd.zeros(16), zeros, cell, mode="lstm", state_size=1, num_layers=1, state_outputs=True, **limits
    )
    np.testing.assert_array_equal(cell.asnumpy().ravel(), [2, -1, 0.5, at_nan])
    np.testing.assert_allclose(output.asnumpy().ravel(), np.tanh([2, -1, 0.5, at_nan]) / 2, rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"state_size": 4}, r"parameters has shape \(63,\), expected \(96,\)"),
        ({"mode": "lstm"}, "state_cell is missing"),
        ({"use_sequence_length": True}, "sequence_length is missing"),
        ({"projection_size": 2}, "only mode 'lstm'"),
        ({"mode": "lstm", "lstm_state_clip_min": 0}, "expected both"),
        ({"num_layers": 0}, "num_layers is 0"),
        ({"num_layers": 10**12}, "expected at most"),
        ({"p": 2}, "p is 2"),
    ],
    ids=str,
)
def test_bad_calls_name_the_cause(change, message):
    attributes = {"mode": "gru", "state_size": 3, "num_layers": 1}
    with pytest.raises(MXNetError, match=message):
        nd.RNN(*draw_inputs((2, 1, 2), **attributes), **attributes | change)


def test_dropout_acts_between_layers_and_only_in_training():
    # Each layer passes its input on, so the output is the mask.
    attributes = {"mode": "rnn_relu", "state_size": 1, "num_layers": 2, "p": 0.75}
    data, parameters, state = nd.ones((20, 100, 1)), nd.array([1, 0, 1, 0, 0, 0, 0, 0]), nd.zeros((2, 100, 1))
    mx.random.seed(0)
    data.attach_grad()
    with autograd.record():
        recorded = nd.RNN(data, parameters, state, **attributes)
    recorded.backward()
    np.testing.assert_array_equal(data.grad.asnumpy(), recorded.asnumpy())
    with autograd.train_mode():
        unrecorded = nd.RNN(data, parameters, state, **attributes)
    for output in (recorded.asnumpy(), unrecorded.asnumpy()):
        assert set(output.flat) == {0, 4}
        assert output.mean() == pytest.approx(1, abs=0.15)
    with autograd.record(train_mode=False):
        assert (nd.RNN(data, parameters, state, **attributes).asnumpy() == 1).all()


def test_padding_does_not_reach_the_gradients():
    attributes = {"mode": "lstm", "state_size": 3, "num_layers": 2, "bidirectional": True}
    data, parameters, *states = draw_inputs((4, 1, 2), **attributes)
    data[2:] = np.nan
    parameters.attach_grad()
    with autograd.record():
        padded = nd.RNN(data, parameters, *states, nd.array([2]), use_sequence_length=True, **attributes)
        short = nd.RNN(data[:2], parameters, *states, **attributes)
    found, expected = (autograd.grad(output, parameters)[0].asnumpy() for output in (padded, short))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_without_steps_the_states_and_their_gradients_pass_through():
    attributes = {"mode": "gru", "state_size": 3, "num_layers": 2, "state_outputs": True}
    _, parameters, state = draw_inputs((1, 2, 4), **attributes)
    state.attach_grad()
    with autograd.record():
        _, last = nd.RNN(nd.array(np.zeros((0, 2, 4))), parameters, state, **attributes)
    last.backward(last)
    np.testing.assert_array_equal(state.grad.asnumpy(), state.asnumpy())
