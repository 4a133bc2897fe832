"""The symbolic cells of mx.rnn."""

import numpy as np
import pytest

import mxlite as mx
from mxlite import nd, rnn, sym

DATA = np.random.default_rng(0).normal(size=(2, 3, 4)).astype(np.float32)


def unrolled(cell):
    return cell.unroll(3, sym.var("data"), merge_outputs=True)[0]


def random_weights(graph):
    shapes, rng = graph.infer_shape(data=DATA.shape)[0], np.random.default_rng(1)
    arguments = zip(graph.list_arguments(), shapes, strict=True)
    return {name: nd.array(rng.uniform(-0.5, 0.5, shape)) for name, shape in arguments if name != "data"}


def run(graph, weights, is_train=False):
    return graph.bind(mx.cpu(), weights | {"data": nd.array(DATA)}).forward(is_train)[0].asnumpy()


@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("mode", ["lstm", "gru", "rnn_tanh", "rnn_relu"])
def test_a_fused_cells_checkpoint_runs_unfused(mode, bidirectional, tmp_path):
    fused = rnn.FusedRNNCell(5, 2, mode, bidirectional, dropout=0.5)
    graph, stack = unrolled(fused), fused.unfuse()
    weights = random_weights(graph)
    rnn.do_rnn_checkpoint(fused, tmp_path / "net")(0, graph, weights, {})
    _, by_cell, _ = rnn.load_rnn_checkpoint([stack], tmp_path / "net", 1)
    np.testing.assert_allclose(run(unrolled(stack), by_cell), run(graph, weights), atol=1e-5)
    (flat,) = fused.pack_weights(stack.unpack_weights(by_cell)).values()
    np.testing.assert_array_equal(flat, weights[f"{mode}_parameters"])


def test_names_and_states_are_mxnets():
    outputs, states = rnn.LSTMCell(4, prefix="a_").unroll(2, sym.var("data"))
    assert sym.Group([*outputs, states[1]]).list_outputs() == [
        "a_t0_out_output",
        "a_t1_out_output",
        "a_t1_state_output",
    ]
    assert sorted(outputs[1].list_arguments()) == ["a_h2h_bias", "a_h2h_weight", "a_i2h_bias", "a_i2h_weight", "data"]
    both = rnn.BidirectionalCell(rnn.LSTMCell(4), rnn.GRUCell(2))
    assert both.state_shape == [(0, 4), (0, 4), (0, 2)]
    assert list(map(len, both.unroll(2, sym.var("data"))[1])) == [2, 1]
    cell = rnn.GRUCell(2)
    assert [cell.begin_state(sym.var)[0].name for _ in range(2)] == ["gru_begin_state_0", "gru_begin_state_1"]


def test_modifiers():
    cell = rnn.GRUCell(4)
    weights = random_weights(unrolled(cell))
    plain = run(unrolled(cell), weights)
    np.testing.assert_allclose(run(unrolled(rnn.ResidualCell(cell)), weights), plain + DATA, atol=1e-6)
    zoned = unrolled(rnn.ZoneoutCell(cell, zoneout_outputs=0.5))
    np.testing.assert_allclose(run(zoned, weights), plain, atol=1e-6)
    mx.random.seed(0)
    outputs = run(zoned, weights, is_train=True)
    is_kept = outputs[:, 1:] == outputs[:, :-1]
    assert 0 < is_kept.mean() < 1
    np.testing.assert_allclose(outputs[:, 1:][~is_kept], plain[:, 1:][~is_kept], atol=1e-6)


def test_misuse_is_named():
    with pytest.raises(NotImplementedError, match="call its unroll"):
        rnn.FusedRNNCell(2)(sym.var("x"), [])
    with pytest.raises(AssertionError, match=r"has 1 steps.*length is 2"):
        rnn.GRUCell(2).unroll(2, [sym.var("x")])
    with pytest.raises(AssertionError, match="layout is 'NC'"):
        rnn.GRUCell(2).unroll(2, sym.var("x"), layout="NC")
    with pytest.raises(AssertionError, match="0 states, but the cells have 2"):
        rnn.FusedRNNCell(2).unfuse()(sym.var("x"), [])
    with pytest.raises(ValueError, match="has 7 values"):
        rnn.FusedRNNCell(2).unpack_weights({"lstm_parameters": nd.ones(7)})


@pytest.mark.parametrize("kind", ["RNN", "LSTM", "GRU"])
def test_a_convolutional_cell_on_one_pixel_is_the_dense_one(kind):
    dense = unrolled(getattr(rnn, f"{kind}Cell")(5, prefix="cell_"))
    cell = getattr(rnn, f"Conv{kind}Cell")((2, 4, 1, 1), 5, h2h_dilate=(2, 2), activation="tanh", prefix="cell_")
    graph = cell.unroll(3, sym.var("data").reshape((2, 3, 4, 1, 1)), merge_outputs=True)[0]
    weights = random_weights(graph)
    centres = {name: array[:, :, 1, 1] if array.ndim == 4 else array for name, array in weights.items()}
    np.testing.assert_allclose(run(graph, weights)[..., 0, 0], run(dense, centres), atol=1e-6)
