"""RNN's kernels in prediction and in training, against the reference."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import autograd, nd
from mxlite._ops.layers.recurrent import RNN
from mxlite._ops.layers.recurrent_scan import GATES
from mxlite._runtime.config import available_backends
from tests.backends.machine import MACHINES, machine
from tests.ops.layers.test_recurrent import draw_inputs

BACKENDS = [name for name in available_backends() if name in ("loops", "onednn")]
LSTM = {"mode": "lstm", "state_size": 21, "num_layers": 3, "bidirectional": True, "state_outputs": True}


def train(backend, inputs, attributes):
    """Return the outputs and the gradients."""
    with mx.backend(backend):
        for array in inputs:
            array.attach_grad()
        with autograd.record():
            outputs = nd.RNN(*inputs, **attributes)
        autograd.backward(outputs, [nd.arange(out.size).sin().reshape(out.shape) for out in outputs])
        return [*outputs, *(array.grad for array in inputs)]


def predict(backend, inputs, attributes):
    with mx.backend(backend):
        return nd.RNN(*inputs, **attributes)


def assert_close(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        values = theirs.asnumpy()
        scale = np.abs(values).max(initial=1, where=np.isfinite(values))
        np.testing.assert_allclose(ours.asnumpy(), values, rtol=0, atol=1e-4 * scale)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("mode", GATES)
@pytest.mark.parametrize(("shape", "size"), [((1, 1, 1), 1), ((4, 7, 5), 21), ((2, 32, 40), 150)], ids=str)
def test_values_and_gradients_match_the_reference(backend, mode, shape, size):
    attributes = LSTM | {"mode": mode, "state_size": size}
    inputs = draw_inputs(shape, **attributes)
    inputs[1] /= size**0.5
    with mx.profile() as profile:
        found = [*predict(backend, inputs, attributes), *train(backend, inputs, attributes)]
    assert {event.backend for event in profile.events if event.op == "_backward_rnn_scan"} == {backend}
    assert_close(found, [*predict("numpy", inputs, attributes), *train("numpy", inputs, attributes)])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("mode", GATES)
def test_each_backend_serves_the_backward_pass(backend, mode):
    attributes = LSTM | {"mode": mode, "num_layers": 1}
    with mx.profile() as profile:
        train(backend, draw_inputs((3, 2, 4), **attributes), attributes)
    assert [event.backend for event in profile.events if event.op == "_backward_rnn_scan"] == [backend] * 2


@pytest.mark.parametrize(("isa", "threads"), MACHINES)
@pytest.mark.parametrize("mode", ["lstm", "gru"])
def test_every_machine_gives_the_same(isa, threads, mode):
    attributes = LSTM | {"mode": mode, "state_size": 131, "num_layers": 1}
    inputs = draw_inputs((3, 29, 70), **attributes)
    inputs[1] /= 10
    with machine(isa, threads):
        found = train("loops", inputs, attributes)
    assert_close(found, train("numpy", inputs, attributes))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("mode", GATES)
def test_nan_in_any_input_spreads_as_in_the_reference(backend, mode):
    attributes = LSTM | {"mode": mode, "state_size": 3, "num_layers": 1}
    for position in range(4 if mode == "lstm" else 3):
        inputs = draw_inputs((3, 2, 2), **attributes)
        inputs[position].reshape(-1)[-1] = np.nan
        assert_close(train(backend, inputs, attributes), train("numpy", inputs, attributes))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("change", [{}, {"mode": "gru"}, {"projection_size": 4}], ids=str)
def test_weights_that_are_held_apart_are_packed_once_for_each_version(backend, change):
    attributes = LSTM | change
    op = RNN(**attributes)
    data, parameters, *states = draw_inputs((3, 2, 5), **attributes)
    cells = [{name: nd.array(block.of(parameters.asnumpy())) for name, block in cell.items()} for cell in op.layout(5)]
    with mx.backend(backend):
        op.run(data, cells, *states)
        before = mx.stats()["repacks"]
        found = op.run(data, cells, *states)
        assert mx.stats()["repacks"] == before
        assert_close(found, predict("numpy", [data, parameters, *states], attributes))
        cells[-1]["h2h_bias"][-1] = parameters[-1] = 3
        assert_close(op.run(data, cells, *states), predict("numpy", [data, parameters, *states], attributes))
