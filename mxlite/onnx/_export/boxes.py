"""The rule for `box_nms`, in which most detectors end."""

from typing import Any

import numpy as np

from mxlite.errors import UnsupportedError
from mxlite.onnx._export.tensors import rule
from mxlite.onnx._export.writer import Site, refuse


@rule("_contrib_box_nms")
def _suppress(n: Site, op: Any) -> str:
    """ONNX gives the indices of the survivors, for any number of them. Here they become rows of a fixed shape."""
    refuse(op, in_format="corner", out_format="corner")
    if n.rank != 3 or n.dtype != np.float32:
        raise UnsupportedError(f"it is written for a batch of lists in float32, not for {n.specs[0]}")
    if op.topk == 0:
        return n[0]

    def column(rows: str, index: int) -> str:
        return n("Gather", rows, np.int64(index), axis=2)

    def best_first(rows: str, scores: str) -> tuple[str, str]:
        sorted_scores, order = n.several(2, "TopK", scores, count)
        return n("GatherND", rows, n("Unsqueeze", order, [2]), batch_dims=1), sorted_scores

    length = n("Shape", n[0], start=1, end=2)
    count = length if op.topk < 0 else n("Min", length, [op.topk])
    is_valid = n("Greater", scores := column(n[0], op.score_index), op.valid_thresh)
    if op.id_index >= 0:
        is_valid = n("And", is_valid, n("Not", n("Equal", column(n[0], op.id_index), op.background_id)))
    rows, scores = best_first(n[0], n("Where", is_valid, scores, -np.inf))
    # Ranks stand in for the scores, as they have no ties. Rows that take no part get 0.
    is_valid = n("Greater", scores, -np.inf)
    ranks = n("Where", is_valid, n("Range", n.cast(n("Squeeze", count), np.float32), 0, -1), 0)
    by_class = n("Unsqueeze", ranks, [1])
    if op.id_index >= 0 and not op.force_suppress:
        classes = n.cast(n("Where", is_valid, column(rows, op.id_index), 0), np.int64)
        lowest, highest = (n(kind, classes, keepdims=0) for kind in ("ReduceMin", "ReduceMax"))
        every = n("Unsqueeze", n("Range", lowest, n("Add", highest, np.int64(1)), np.int64(1)), [1])
        by_class = n("Where", n("Equal", n("Unsqueeze", classes, [1]), every), by_class, 0)
    low, high = (n("Slice", rows, [start], [start + 2], [2]) for start in (op.coord_start, op.coord_start + 2))
    boxes = n("Concat", low, n("Max", low, high), axis=2)  # An inverted box meets nothing, where ONNX would flip it.
    chosen = n("NonMaxSuppression", boxes, by_class, count, op.overlap_thresh, 0.5)
    places = n("Gather", chosen, [0, 2], axis=1)
    rows, ranks = best_first(rows, n("ScatterND", n("Mul", ranks, 0), places, n("GatherND", ranks, places)))
    rows = n("Where", n("Unsqueeze", n("Greater", ranks, 0), [2]), rows, -1)
    return n("Pad", rows, n("Concat", [0, 0, 0, 0], n("Sub", length, count), [0], axis=0), -1)
