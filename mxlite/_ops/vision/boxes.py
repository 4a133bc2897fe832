"""Operators on lists of boxes: overlap, suppression, matching, and offsets from anchors."""

import numpy as np

from mxlite._ops.arithmetic import Array, widened
from mxlite._ops.checks import check_floating, check_rank, check_real, check_shape, checked_indices
from mxlite._ops.reference_gradient import with_reference_gradient
from mxlite._ops.vision.box_geometry import (
    BoxFormat,
    best_first,
    convert,
    convert_gradient,
    decode,
    encode,
    match,
    overlaps,
    overlaps_gradient,
    suppress,
)
from mxlite._runtime import Operator, Spec, operator
from mxlite.errors import InvalidIndexError, InvalidValueError


@with_reference_gradient
@operator("_contrib_box_nms", inputs=["data"], aliases=["_contrib_box_non_maximum_suppression"])
class BoxNms(Operator):
    """Sort each list of detections by score, drop those that overlap a better one, and fill up with rows of -1.

    A detection is a row of the last axis, with a box at `coord_start`, a score, and a class if `id_index` is set.
    Only the `topk` best that score above `valid_thresh` and are not of class `background_id` take part.
    Classes do not suppress each other unless `force_suppress` is set. A `topk` of 0 returns `data` unchanged.
    A score of NaN takes part, as the worst.
    """

    overlap_thresh: float = 0.5
    valid_thresh: float = 0.0
    topk: int = -1
    coord_start: int = 2
    score_index: int = 1
    id_index: int = -1
    background_id: int = -1
    force_suppress: bool = False
    in_format: BoxFormat = "corner"
    out_format: BoxFormat = "corner"

    def output_names(self) -> list[str]:
        return ["output0"]  # MXNet numbers it, as it has further, hidden outputs.

    def infer(self, data: Spec) -> Spec:
        check_floating(data)
        check_rank(data, 2)
        width, box = data.shape[-1], range(self.coord_start, self.coord_start + 4)
        columns = [*box, self.score_index, *([self.id_index] if self.id_index >= 0 else [])]
        if len(set(columns)) < len(columns) or not all(0 <= column < width for column in columns):
            raise InvalidValueError(
                f"coord_start is {self.coord_start}, score_index is {self.score_index} and id_index is "
                f"{self.id_index}, expected a box, a score and any class in separate columns of data {data.shape}"
            )
        return data.dense()

    @property
    def _box(self) -> slice:
        return slice(self.coord_start, self.coord_start + 4)

    def survivors(self, rows: Array) -> Array:
        """Return the positions of the rows of one list that are output, in their new order."""
        scores, has_classes = rows[:, self.score_index], self.id_index >= 0
        is_valid = ~(scores <= self.valid_thresh)
        if has_classes:
            is_valid &= rows[:, self.id_index] != self.background_id
        order = np.flatnonzero(is_valid)
        order = order[best_first(scores[order])][: self.topk if self.topk >= 0 else None]
        classes = np.trunc(rows[order, self.id_index]) if has_classes and not self.force_suppress else None
        return order[suppress(convert(rows[order, self._box], self.in_format, "corner"), self.overlap_thresh, classes)]

    def reference(self, data: Array) -> Array:
        if self.topk == 0 or data.size == 0:
            return data
        result = np.full(data.shape, -1, data.dtype)
        for index in np.ndindex(data.shape[:-2]):
            rows = data[index][self.survivors(data[index])]
            rows[:, self._box] = convert(rows[:, self._box], self.in_format, self.out_format)
            result[index][: len(rows)] = rows
        return result

    def reference_gradient(self, grad: Array, data: Array) -> Array:
        if self.topk == 0:
            return grad
        result = np.zeros_like(data)
        for index in np.ndindex(data.shape[:-2]):
            kept = self.survivors(data[index])
            result[index][kept] = grad[index][: len(kept)]
        result[..., self._box] = convert_gradient(result[..., self._box], self.in_format, self.out_format)
        return result


@with_reference_gradient
@operator("_contrib_box_iou", inputs=["lhs", "rhs"])
class BoxIou(Operator):
    """Return the intersection over union of each box of `lhs` with each of `rhs`, with the leading axes of both."""

    format: BoxFormat = "corner"

    def infer(self, lhs: Spec, rhs: Spec) -> Spec:
        check_real(lhs=lhs, rhs=rhs)
        _check_boxes("lhs", lhs, 2, None)
        _check_boxes("rhs", rhs, 2, None)
        return Spec(lhs.shape[:-1] + rhs.shape[:-1], lhs.dtype)

    def reference(self, lhs: Array, rhs: Array) -> Array:
        lists = (convert(boxes.reshape(-1, 4), self.format, "corner") for boxes in (lhs, rhs))
        return overlaps(*lists).reshape(lhs.shape[:-1] + rhs.shape[:-1])

    def reference_gradient(self, grad: Array, lhs: Array, rhs: Array) -> list[Array]:
        ours, theirs = (convert(boxes.reshape(-1, 4), self.format, "corner") for boxes in (lhs, rhs))
        grad = grad.reshape(len(ours), len(theirs))
        of_lhs, of_rhs = overlaps_gradient(grad, ours, theirs), overlaps_gradient(grad.T, theirs, ours)
        return [
            convert_gradient(each, self.format, "corner")
            for each in (of_lhs.reshape(lhs.shape), of_rhs.reshape(rhs.shape))
        ]


@operator("_contrib_bipartite_matching", inputs=["data"])
class BipartiteMatching(Operator):
    """Pair the rows and columns of each matrix greedily. Return each row's column and each column's row, or -1.

    Pairs are taken from the highest score down to `threshold`, or from the lowest up if `is_ascend`.
    A positive `topk` limits their number.
    """

    has_zero_gradient = True

    is_ascend: bool = False
    threshold: float
    topk: int = -1

    def output_names(self) -> list[str]:
        return ["output0", "output1"]

    def infer(self, data: Spec) -> list[Spec]:
        check_floating(data)
        check_rank(data, 2)
        return [Spec((*data.shape[:-2], count), data.dtype) for count in data.shape[-2:]]

    def reference(self, data: Array) -> list[Array]:
        of_row, of_column = (np.full((*data.shape[:-2], count), -1) for count in data.shape[-2:])
        sign, limit = -1 if self.is_ascend else 1, self.topk if self.topk > 0 else None
        for index in np.ndindex(data.shape[:-2]) if data.size else ():
            rows, columns = (found[:limit] for found in match(sign * data[index], sign * self.threshold))
            of_row[index][rows], of_column[index][columns] = columns, rows
        return [checked_indices(found, data.dtype) for found in (of_row, of_column)]


@with_reference_gradient
@operator("_contrib_box_encode", inputs=["samples", "matches", "anchors", "refs", "means", "stds"])
class BoxEncode(Operator):
    """Return the normalised offsets from each anchor to the box of `refs` that `matches` names, and a mask.

    Boxes are corners. Both outputs are zero for an anchor whose entry in `samples` is not above 0.5.
    """

    def output_names(self) -> list[str]:
        return ["output0", "output1"]

    def infer(self, samples: Spec, matches: Spec, anchors: Spec, refs: Spec, means: Spec, stds: Spec) -> list[Spec]:
        check_real(samples=samples, matches=matches, anchors=anchors, refs=refs, means=means, stds=stds)
        _check_boxes("anchors", anchors, 3, 3)
        check_rank(refs, 3, 3, "refs")
        check_shape("refs", refs, (anchors.shape[0], refs.shape[1], 4), "each image has a list of boxes")
        for name, array in {"samples": samples, "matches": matches}.items():
            check_shape(name, array, anchors.shape[:2], f"it has an entry for each box of anchors {anchors.shape}")
        for name, array in {"means": means, "stds": stds}.items():
            check_shape(name, array, (4,), "it has an entry for each offset of a box")
        return [anchors.dense()] * 2

    def reference(
        self, samples: Array, matches: Array, anchors: Array, refs: Array, means: Array, stds: Array
    ) -> list[Array]:
        used = np.nonzero(samples > 0.5)
        chosen = matches[used]
        for stray in chosen[~((chosen >= 0) & (chosen < refs.shape[1]))]:
            raise InvalidIndexError(f"matches holds {stray} for a positive sample, but refs has {refs.shape[1]} boxes")
        targets, mask = np.zeros((2, *anchors.shape), anchors.dtype)
        targets[used] = (encode(refs[used[0], chosen.astype(np.intp)], anchors[used]) - means) / stds
        mask[used] = 1
        return [targets, mask]

    def reference_gradient(self, grad: Array, _: Array, samples: Array, matches: Array, *inputs: Array) -> list[Array]:
        anchors, refs, means, stds = inputs
        used = np.nonzero(samples > 0.5)
        chosen = used[0], matches[used].astype(np.intp)
        offsets, of_offsets = encode(refs[chosen], anchors[used]), grad[used] / stds
        size, ref_size = (convert(boxes, "corner", "center")[:, 2:] for boxes in (anchors[used], refs[chosen]))
        of_centre, of_log = of_offsets[:, :2] / size, of_offsets[:, 2:]
        of_anchors, of_refs = np.zeros_like(anchors), np.zeros_like(refs)
        of_anchors[used] = -np.concatenate([of_centre, of_centre * offsets[:, :2] + of_log / size], 1)
        np.add.at(of_refs, chosen, np.concatenate([of_centre, of_log / ref_size], 1))
        return [
            np.zeros_like(samples),
            np.zeros_like(matches),
            *(convert_gradient(each, "corner", "center") for each in (of_anchors, of_refs)),
            -of_offsets.sum(0, np.float64),
            -(of_offsets * (offsets - means) / stds).sum(0, np.float64),
        ]


@with_reference_gradient
@operator("_contrib_box_decode", inputs=["data", "anchors"])
class BoxDecode(Operator):
    """Apply offsets of shape (batch, n, 4) to `anchors` of shape (1, n, 4) in `format`, and return corners.

    Offsets are first scaled by `std0` to `std3`. A positive `clip` caps the logarithms of the size ratios.
    """

    std0: float = 1.0
    std1: float = 1.0
    std2: float = 1.0
    std3: float = 1.0
    clip: float = -1.0
    format: BoxFormat = "center"

    def infer(self, data: Spec, anchors: Spec) -> Spec:
        check_real(data=data, anchors=anchors)
        _check_boxes("data", data, 3, 3)
        check_shape("anchors", anchors, (1, *data.shape[1:]), f"the images of data {data.shape} share them")
        return data.dense()

    def _offsets(self, data: Array) -> tuple[Array, Array]:
        """Return the scaled and capped offsets, and their derivative by `data`."""
        stds = np.array([self.std0, self.std1, self.std2, self.std3], data.dtype)
        caps = np.array([np.inf] * 2 + [self.clip if self.clip > 0 else np.inf] * 2, data.dtype)
        offsets = data * stds
        return np.minimum(offsets, caps), stds * (offsets <= caps)

    def reference(self, data: Array, anchors: Array) -> Array:
        return decode(self._offsets(widened(data))[0], anchors, self.format)

    def reference_gradient(self, grad: Array, data: Array, anchors: Array) -> list[Array]:
        (offsets, slopes), size = self._offsets(data), convert(anchors, self.format, "center")[..., 2:]
        of_centre, of_size = np.split(convert_gradient(grad, "center", "corner"), 2, -1)
        of_size = of_size * np.exp(offsets[..., 2:])
        of_anchors = np.concatenate([of_centre, of_centre * offsets[..., :2] + of_size], -1).sum(0, keepdims=True)
        of_data = np.concatenate([of_centre * size, of_size * size], -1) * slopes
        return [of_data, convert_gradient(of_anchors, self.format, "center")]


def _check_boxes(name: str, boxes: Spec, least: int, most: int | None) -> None:
    check_rank(boxes, least, most, name)
    check_shape(name, boxes, (*boxes.shape[:-1], 4), "a box has four coordinates")
