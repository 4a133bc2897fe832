"""The arithmetic of boxes that detection operators share. A box is the last axis: left, top, right, bottom."""

from typing import Literal, TypeAlias

import numpy as np

from mxlite._ops.arithmetic import Array, widened
from mxlite._ops.headroom import with_headroom

# A "center" box is x, y, width, height.
BoxFormat: TypeAlias = Literal["corner", "center"]

_BLOCK = 64  # Candidates that suppression settles together, so its memory is linear in the number of boxes.


def convert(boxes: Array, source: BoxFormat, target: BoxFormat) -> Array:
    """Return `boxes`, which are in the format `source`, in the format `target`."""
    boxes = widened(boxes)
    if source == target:
        return boxes
    a, b = boxes[..., :2], boxes[..., 2:]
    return np.concatenate([a / 2 + b / 2, b - a] if target == "center" else [a - b / 2, a + b / 2], -1)


def convert_gradient(grad: Array, source: BoxFormat, target: BoxFormat) -> Array:
    """Return the gradient of `convert`'s boxes, given that of its result."""
    if source == target:
        return grad
    a, b = grad[..., :2], grad[..., 2:]
    return np.concatenate([a / 2 - b, a / 2 + b] if target == "center" else [a + b, (b - a) / 2], -1)


def encode(boxes: Array, anchors: Array) -> Array:
    """Return the offsets of `boxes`: shifts of the centre in anchor sizes, and logarithms of the size ratios."""
    boxes, anchors = convert(boxes, "corner", "center"), convert(anchors, "corner", "center")
    size = anchors[..., 2:]
    return np.concatenate([(boxes[..., :2] - anchors[..., :2]) / size, np.log(boxes[..., 2:] / size)], -1)


def decode(offsets: Array, anchors: Array, anchor_format: BoxFormat = "corner") -> Array:
    """Undo `encode`."""
    anchors = convert(anchors, anchor_format, "center")
    size = anchors[..., 2:]
    boxes = np.concatenate([offsets[..., :2] * size + anchors[..., :2], np.exp(offsets[..., 2:]) * size], -1)
    return convert(boxes, "center", "corner")


@with_headroom
def overlaps(lhs: Array, rhs: Array) -> Array:
    """Return intersection over union for each pair from two lists of boxes. Empty and inverted boxes meet nothing."""
    left, top, right, bottom = lhs.T[:, :, None]
    lefts, tops, rights, bottoms = np.ascontiguousarray(rhs.T)
    shared = np.maximum(np.minimum(right, rights) - np.maximum(left, lefts), 0)
    shared *= np.maximum(np.minimum(bottom, bottoms) - np.maximum(top, tops), 0)
    union = (right - left) * (bottom - top) + (rights - lefts) * (bottoms - tops) - shared
    return np.where(shared == 0, 0, shared / union)


@with_headroom
def overlaps_gradient(grad: Array, lhs: Array, rhs: Array) -> Array:
    """Return the gradient of `lhs` under `overlaps`. Edges that coincide share that of the intersection's."""
    low, high, lows, highs = lhs[:, None, :2], lhs[:, None, 2:], rhs[:, :2], rhs[:, 2:]
    sides = np.maximum(np.minimum(high, highs) - np.maximum(low, lows), 0)
    shared, areas = sides.prod(-1), (high - low).prod(-1) + (highs - lows).prod(-1)
    scale = np.where(shared == 0, 0, grad / np.square(areas - shared))[..., None]
    of_sides, of_own = scale * areas[..., None] * sides[..., ::-1], scale * shared[..., None] * (high - low)[..., ::-1]
    of_low = of_own - of_sides * np.heaviside(low - lows, 0.5)
    of_high = of_sides * np.heaviside(highs - high, 0.5) - of_own
    return np.concatenate([of_low, of_high], -1).sum(1)


def best_first(scores: Array) -> Array:
    """Return the order of descending scores. Ties keep their order, and NaN comes last."""
    return np.argsort(-scores, kind="stable")


def suppress(boxes: Array, threshold: float, classes: Array | None = None, most: int | None = None) -> Array:
    """Return the positions of the first `most` boxes that no earlier survivor overlaps by more than `threshold`.

    Given `classes`, a box suppresses only those of its own.
    """

    def clashes(earlier: Array, later: Array) -> Array:
        close = overlaps(boxes.take(earlier, 0), boxes.take(later, 0)) > threshold
        return close if classes is None else close & (classes[earlier, None] == classes[later])

    waiting = np.arange(len(boxes))
    kept = waiting[:0]
    while len(waiting) and (most is None or len(kept) < most):
        block, waiting = waiting[:_BLOCK], waiting[_BLOCK:]
        beats, survives = np.triu(clashes(block, block), 1), np.ones(len(block), bool)
        for position in np.flatnonzero(beats.any(1)):
            if survives[position]:
                survives[beats[position]] = False
        kept = np.concatenate([kept, block[survives]])
        waiting = waiting[~clashes(block[survives], waiting).any(0)]
    return kept[:most]


def match(scores: Array, threshold: float) -> tuple[Array, Array]:
    """Pair rows with columns greedily, while a free pair scores above `threshold`. Return both, best pair first."""
    free = np.where(scores > threshold, scores, -np.inf)
    partner = np.full(len(scores), -1)
    while len(rows := np.flatnonzero(free.max(1, initial=-np.inf) > -np.inf)):
        # A pair that is the best of both its row and its column is one that the greedy order would reach.
        columns = free.argmax(1)[rows]
        is_mutual = free.argmax(0)[columns] == rows
        rows, columns = rows[is_mutual], columns[is_mutual]
        partner[rows] = columns
        free[rows] = free[:, columns] = -np.inf
    rows = np.flatnonzero(partner >= 0)
    rows = rows[best_first(scores[rows, partner[rows]])]
    return rows, partner[rows]
