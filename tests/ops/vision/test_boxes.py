"""Boxes and detection heads."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mxlite import MXNetError
from mxlite.nd import contrib
from tests.ops.arrays import assert_close, call, sample

seeds = given(st.integers(0, 2**32))
few = settings(max_examples=15, deadline=None, derandomize=True)


def array(values):
    return np.array(values, float)


def random_boxes(rng, *shape):
    corner = rng.uniform(0, 0.6, (*shape, 2))
    return np.concatenate([corner, corner + rng.uniform(0.1, 0.4, corner.shape)], -1)


def test_iou_of_overlapping_empty_and_inverted_boxes():
    others = array([[1, 1, 3, 3], [1, 1, 1, 1], [2, 2, 0, 0], [np.nan, 0, 1, 1]])
    assert_close(call(contrib.box_iou, array([[0, 0, 2, 2]]), others), array([[1 / 7, 0, 0, np.nan]]))


@few
@seeds
def test_nms_is_the_greedy_rule(seed):
    rng = np.random.default_rng(seed)
    count, force = rng.integers(1, 200), seed % 2
    rows = np.column_stack([rng.integers(0, 3, count), rng.integers(0, 9, count), random_boxes(rng, count)])
    overlap, kept = call(contrib.box_iou, rows[:, 2:], rows[:, 2:]), []
    for i in sorted(np.flatnonzero(rows[:, 1] > 0), key=lambda i: -rows[i, 1])[:150]:
        if not any(overlap[i, j] > 0.3 and (force or rows[i, 0] == rows[j, 0]) for j in kept):
            kept.append(i)
    result = call(contrib.box_nms, rows, overlap_thresh=0.3, topk=150, id_index=0, force_suppress=force)
    assert_close(result, np.concatenate([rows[kept], np.full((count - len(kept), 6), -1)]))


def test_nms_converts_boxes_left_of_the_image_drops_background_and_puts_nan_scores_last():
    rows = array([[1, np.nan, 0, 0, 1, 1], [0, 0.9, 0, 0, 1, 1], [1, 0.5, -2, 0, 2, 2]])
    result = call(contrib.box_nms, rows, id_index=0, background_id=0, out_format="center")
    np.testing.assert_array_equal(result, [[1, 0.5, 0, 1, 4, 2], [1, np.nan, 0.5, 0.5, 1, 1], [-1] * 6])


@few
@seeds
def test_matching_is_the_greedy_rule(seed):
    scores, topk = np.random.default_rng(seed).integers(0, 6, (7, 5)).astype(float), 1 + seed % 6
    of_row, of_column = [-1] * 7, [-1] * 5
    for row, column in sorted(np.ndindex(7, 5), key=lambda pair: scores[pair]):
        if scores[row, column] < 3 and of_row[row] == of_column[column] == -1 and 7 - of_row.count(-1) < topk:
            of_row[row], of_column[column] = column, row
    result = call(contrib.bipartite_matching, scores, is_ascend=True, threshold=3, topk=topk)
    assert [found.tolist() for found in result] == [of_row, of_column]


def test_decode_undoes_encode():
    rng = np.random.default_rng(0)
    anchors, refs, stds = random_boxes(rng, 1, 3), random_boxes(rng, 1, 2), array([0.1, 0.2, 0.3, 0.4])
    offsets, mask = call(contrib.box_encode, array([[1, 1, -1]]), array([[1, 0, -9]]), anchors, refs, 0 * stds, stds)
    assert mask[0].tolist() == [[1] * 4, [1] * 4, [0] * 4]
    boxes = call(contrib.box_decode, offsets, anchors, std0=0.1, std1=0.2, std2=0.3, std3=0.4, format="corner")
    assert_close(boxes[0], np.stack([refs[0, 1], refs[0, 0], anchors[0, 2]]))
    with pytest.raises(MXNetError, match="matches holds 2"):
        call(contrib.box_encode, array([[1, 1, 1]]), array([[1, 0, 2]]), anchors, refs, stds, stds)


def test_priors():
    anchors = call(contrib.MultiBoxPrior, sample(1, 1, 1, 2), sizes=(0.5, 1), ratios=(1, 4))
    assert anchors.shape == (1, 6, 4)
    assert_close(anchors[0, :3], array([[0.125, 0.25, 0.375, 0.75], [0, 0, 0.5, 1], [0, 0.375, 0.5, 0.625]]))


def test_detection_suppresses_at_an_equal_overlap():
    anchors = array([[[0, 0, 1, 0.5], [0, 0, 1, 1], [0, 0, 1, 1], [0, 0, 1, 1]]])
    classes = array([[[0, 0, 0, 1], [0.6, 0.9, 0.3, 0], [0.4, 0.1, 0.7, 0]]])
    result = call(contrib.MultiBoxDetection, classes, np.zeros((1, 16)), anchors)
    assert result[0].tolist() == [[0, 0.9, 0, 0, 1, 1], [1, 0.7, 0, 0, 1, 1], [-1, 0.6, 0, 0, 1, 0.5], [-1] * 6]


def test_targets_mine_the_hardest_negative():
    anchors = array([[[0, 0, 1, 1], [2, 2, 3, 3], [4, 4, 5, 5]]])
    labels, logits = array([[[3, 0, 0, 4, 1], [-1] * 5], [[-1] * 5] * 2]), array([[[0, 5, 1], [0, 0, 0]]] * 2)
    offsets, mask, classes = call(contrib.MultiBoxTarget, anchors, labels, logits, negative_mining_ratio=1)
    assert classes.tolist() == [[4, -1, 0], [-1, -1, -1]]
    assert mask.tolist() == [[1] * 4 + [0] * 8, [0] * 12]
    assert_close(offsets[0, :4], array([15, 0, np.log(4) / 0.2, 0]))


@pytest.mark.parametrize("function", [contrib.Proposal, contrib.MultiProposal])
def test_proposals_repeat_and_rank_padding_last(function):
    scores, sizes = array([[[[0, 0]], [[0.2, 0.8]]]] * 2), array([[16, 32, 1], [16, 24, 1]])
    options = {"scales": 1, "ratios": 1, "rpn_post_nms_top_n": 3, "rpn_min_size": 4, "output_score": True}
    rois, best = call(function, scores, np.zeros((2, 4, 1, 2)), sizes, **options)
    left, right, cut = [0, 0, 15, 15], [16, 0, 31, 15], [16, 0, 23, 15]
    assert rois.tolist() == [[0, *right], [0, *left], [0, *right], [1, *left], [1, *cut], [1, *left]]
    assert best.ravel().tolist() == [0.8, 0.2, 0.8, 0.2, -1, 0.2]
