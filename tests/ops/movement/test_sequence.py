"""The operators on padded sequences, and the interleaved attention products."""

import itertools

import numpy as np
import pytest

from mxlite import nd
from mxlite.errors import MXNetError

STEPS = np.float32([[1, 2], [3, 4], [5, 6]])


@pytest.mark.parametrize("axis", [0, 1])
def test_each_sequence_has_its_own_length(axis):
    data, lengths = nd.array(STEPS.swapaxes(0, axis)), nd.array([3, 2.7])

    def time_first(result):
        return result.asnumpy().swapaxes(0, axis).tolist()

    assert time_first(nd.SequenceMask(data, lengths, True, -1, axis)) == [[1, 2], [3, 4], [5, -1]]
    assert time_first(nd.SequenceReverse(data, lengths, True, axis)) == [[5, 4], [3, 2], [1, 6]]
    assert nd.SequenceLast(data, lengths, True, axis).asnumpy().tolist() == [5, 4]
    assert time_first(nd.SequenceMask(data, axis=axis)) == STEPS.tolist()
    assert time_first(nd.SequenceReverse(data, axis=axis)) == STEPS[::-1].tolist()
    assert nd.SequenceLast(data, axis=axis).asnumpy().tolist() == [5, 6]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nd.SequenceLast(x, nd.array([0, 1]), True), "sequence_length holds 0.0, expected 1 to 3"),
        (lambda x: nd.SequenceReverse(x, nd.array([1, 4]), True), "sequence_length holds 4.0"),
        (lambda x: nd.SequenceReverse(x, nd.array([1, np.nan]), True), "sequence_length holds nan"),
        (lambda x: nd.SequenceMask(x, nd.ones(3), True), r"expected \(2,\)"),
        (lambda x: nd.SequenceMask(x, nd.ones(2)), "would be unused"),
        (lambda x: nd.SequenceMask(x, use_sequence_length=True), "sequence_length is missing"),
        (lambda x: nd.SequenceMask(x, axis=2), "axis is 2"),
        (lambda x: nd.CTCLoss(x.reshape(3, 1, 2), nd.array([[2]])), "label holds 2.0, expected 0 to 1"),
        (lambda x: nd.contrib.interleaved_matmul_selfatt_qk(x.reshape(3, 1, 2), heads=1), "multiple of 3"),
    ],
)
def test_bad_calls_name_the_cause(call, message):
    with pytest.raises(MXNetError, match=message):
        call(nd.array(STEPS)).wait_to_read()


def loss_over_all_alignments(scores, label, blank):
    chances = np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
    total = sum(
        chances[range(len(path)), path].prod()
        for path in itertools.product(range(scores.shape[1]), repeat=len(scores))
        if [token for token, _ in itertools.groupby(path) if token != blank] == label
    )
    return -np.log(total) if total else 0


@pytest.mark.parametrize("gives_lengths", [False, True])
@pytest.mark.parametrize(("blank_label", "blank", "padding"), [("first", 0, 0), ("last", 2, -1)])
def test_ctc_loss_sums_over_all_alignments(blank_label, blank, padding, gives_lengths):
    a, b = sorted({0, 1, 2} - {blank})
    labels, durations = [[], [a], [a, a], [a, b, a], [b, b, b]], [4, 2, 3, 4, 4]
    scores = np.random.default_rng(0).normal(size=(4, len(labels), 3))
    padded = nd.array([label + [a if gives_lengths else padding] * (3 - len(label)) for label in labels])
    lengths = [nd.array(durations), *[nd.array(list(map(len, labels)))] * gives_lengths]
    found = nd.CTCLoss(
        nd.array(scores),
        padded,
        *lengths,
        use_data_lengths=True,
        use_label_lengths=gives_lengths,
        blank_label=blank_label,
    )
    expected = [loss_over_all_alignments(scores[: durations[i], i], label, blank) for i, label in enumerate(labels)]
    np.testing.assert_allclose(found.asnumpy(), expected, rtol=1e-5)


@pytest.mark.parametrize(("time", "batch"), [(5, 2), (1, 1), (3, 0), (0, 2)])
def test_interleaved_products_are_those_of_attention(time, batch):
    heads, depth, rng = 3, 4, np.random.default_rng(0)
    projections = rng.normal(size=(time, batch, heads, 3, depth))
    queries, keys, values = np.moveaxis(projections, 3, 0)
    scores = np.einsum("qbhd,kbhd->bhqk", queries, keys) / np.sqrt(depth)
    summed = np.einsum("bhqk,kbhd->qbhd", scores, values)

    def flat(array):
        return nd.array(array.reshape(time, batch, np.prod(array.shape[2:])))

    ops, keys_values = nd.contrib, flat(projections[:, :, :, 1:])
    attention = ops.interleaved_matmul_selfatt_qk(flat(projections), heads=heads)
    for found, expected in [
        (attention, scores.reshape(batch * heads, time, time)),
        (ops.interleaved_matmul_encdec_qk(flat(queries), keys_values, heads=heads), attention.asnumpy()),
        (ops.interleaved_matmul_selfatt_valatt(flat(projections), attention, heads=heads), flat(summed).asnumpy()),
        (ops.interleaved_matmul_encdec_valatt(keys_values, attention, heads=heads), flat(summed).asnumpy()),
    ]:
        assert found.shape == expected.shape
        np.testing.assert_allclose(found.asnumpy(), expected, atol=1e-5)
