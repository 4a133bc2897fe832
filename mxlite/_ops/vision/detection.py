"""The heads of anchor-based detectors: SSD's MultiBox operators and Faster R-CNN's proposals."""

import math

import numpy as np

from mxlite._ops.arithmetic import Array, widened
from mxlite._ops.checks import check_at_least, check_rank, check_real, check_shape, checked_indices
from mxlite._ops.vision.box_geometry import best_first, convert, decode, encode, match, overlaps, suppress
from mxlite._ops.vision.interpolation import check_images
from mxlite._runtime import Operator, Shape, Spec, operator
from mxlite.errors import InvalidValueError

_VARIANCES = (0.1, 0.1, 0.2, 0.2)
_LEAST_OVERLAP = 1e-6  # A box that overlaps every free anchor by less gets none.


@operator("_contrib_MultiBoxPrior", inputs=["data"])
class MultiBoxPrior(Operator):
    """Return the corners of anchors around each pixel of `data`, as shares of the image, in shape (1, n, 4).

    A pixel has each of `sizes` at the first of `ratios`, and then the first size at each other ratio.
    Centres lie at (index + offsets) * steps, both given as (y, x). By default the steps span the image.
    """

    has_zero_gradient = True

    sizes: tuple[float, ...] = (1.0,)
    ratios: tuple[float, ...] = (1.0,)
    clip: bool = False
    steps: tuple[float, ...] = (-1.0, -1.0)
    offsets: tuple[float, ...] = (0.5, 0.5)

    def infer(self, data: Spec) -> Spec:
        check_images(data)
        _check_positive(sizes=self.sizes, ratios=self.ratios)
        _check_length(2, steps=self.steps, offsets=self.offsets)
        if self.steps[0] * self.steps[1] < 0:
            raise InvalidValueError(f"steps is {self.steps}, expected both to be positive or neither")
        if not all(0 <= offset <= 1 for offset in self.offsets):
            raise InvalidValueError(f"offsets is {self.offsets}, expected values from 0 to 1")
        return Spec((1, math.prod(data.shape[2:]) * (len(self.sizes) + len(self.ratios) - 1), 4), data.dtype)

    def reference(self, data: Array) -> Array:
        height, width = data.shape[2:]
        kinds = [(size, self.ratios[0]) for size in self.sizes] + [(self.sizes[0], ratio) for ratio in self.ratios[1:]]
        extents = np.array([(size * ratio**0.5 * height / width, size / ratio**0.5) for size, ratio in kinds])
        steps = self.steps if min(self.steps) > 0 else (1 / height, 1 / width)
        anchors = _around((_pixels(height, width) + self.offsets[::-1]) * steps[::-1], extents)[None]
        return anchors.clip(0, 1) if self.clip else anchors


@operator("_contrib_MultiBoxDetection", inputs=["cls_prob", "loc_pred", "anchor"])
class MultiBoxDetection(Operator):
    """Turn SSD's predictions into rows of class, score and corners, in shape (batch, anchors, 6).

    `cls_prob` has shape (batch, classes, anchors). Its class 0 is the background, whatever `background_id` says, as in
    MXNet, and the output counts the others from 0. Anchors that reach `threshold` come first, sorted by score. Those
    suppressed or beyond `nms_topk` get class -1. An `nms_threshold` outside (0, 1] turns off sorting and suppression.
    """

    has_zero_gradient = True

    clip: bool = True
    threshold: float = 0.01
    background_id: int = 0
    nms_threshold: float = 0.5
    force_suppress: bool = False
    variances: tuple[float, ...] = _VARIANCES
    nms_topk: int = -1

    def infer(self, cls_prob: Spec, loc_pred: Spec, anchor: Spec) -> Spec:
        check_real(cls_prob=cls_prob, loc_pred=loc_pred, anchor=anchor)
        _check_length(4, variances=self.variances)
        batch, count = _check_predictions("cls_prob", cls_prob, anchor)
        check_shape("loc_pred", loc_pred, (batch, 4 * count), f"each anchor of cls_prob {cls_prob.shape} has 4 offsets")
        return Spec((batch, count, 6), cls_prob.dtype)

    def reference(self, cls_prob: Array, loc_pred: Array, anchor: Array) -> Array:
        dtype, cls_prob = cls_prob.dtype, widened(cls_prob)
        result = np.full((len(cls_prob), anchor.shape[1], 6), -1, cls_prob.dtype)
        for classes, offsets, output in zip(cls_prob[:, 1:], loc_pred, result, strict=True):
            scores = classes.max(0, initial=-np.inf)
            found = np.flatnonzero(~(scores < max(self.threshold, -1)))  # NaN is kept, as the worst.
            if not len(found):
                continue
            rows = output[: len(found)]
            rows[:, 0], rows[:, 1] = classes[:, found].argmax(0), scores[found]
            boxes = decode(offsets.reshape(-1, 4)[found] * np.array(self.variances, rows.dtype), anchor[0, found])
            rows[:, 2:] = boxes.clip(0, 1) if self.clip else boxes
            if 0 < self.nms_threshold <= 1:
                self._suppress(rows)
        checked_indices(result[..., 0].astype(np.int64), dtype)
        return result

    def _suppress(self, rows: Array) -> None:
        best = rows[best_first(rows[:, 1])[: self.nms_topk if self.nms_topk > 0 else None]]
        just_below = np.nextafter(self.nms_threshold, 0, dtype=rows.dtype)  # Here an equal overlap suppresses too.
        kept = suppress(best[:, 2:], just_below, None if self.force_suppress else best[:, 0])
        rows[: len(best)] = best
        rows[:, 0] = -1
        rows[kept, 0] = best[kept, 0]


@operator("_contrib_MultiBoxTarget", inputs=["anchor", "label", "cls_pred"])
class MultiBoxTarget(Operator):
    """Return SSD's training targets: each anchor's offsets, their mask, and its class, with 0 for the background.

    `label` has rows of class and corners, up to the first of class -1. Each box takes its best free anchor, and other
    anchors take the box that they overlap most, if by more than `overlap_threshold`. The rest are background. With a
    positive `negative_mining_ratio`, only that many for each match are, and at least `minimum_negative_samples`: those
    that `cls_pred` gets most wrong among overlaps below `negative_mining_thresh`. Others get `ignore_label`, as do all
    anchors of an image without boxes.
    """

    has_zero_gradient = True

    overlap_threshold: float = 0.5
    ignore_label: float = -1.0
    negative_mining_ratio: float = -1.0
    negative_mining_thresh: float = 0.5
    minimum_negative_samples: int = 0
    variances: tuple[float, ...] = _VARIANCES

    def output_names(self) -> list[str]:
        return ["loc_target", "loc_mask", "cls_target"]

    def infer(self, anchor: Spec, label: Spec, cls_pred: Spec) -> list[Spec]:
        check_real(anchor=anchor, label=label, cls_pred=cls_pred)
        _check_length(4, variances=self.variances)
        check_at_least(0, minimum_negative_samples=self.minimum_negative_samples)
        batch, count = _check_predictions("cls_pred", cls_pred, anchor)
        check_rank(label, 3, 3, "label")
        expected = (batch, label.shape[1], max(label.shape[2], 5))
        check_shape("label", label, expected, "each image has rows that begin with a class and four corners")
        return [Spec((batch, width), anchor.dtype) for width in (4 * count, 4 * count, count)]

    def reference(self, anchor: Array, label: Array, cls_pred: Array) -> list[Array]:
        anchors, (batch, _, count) = anchor[0], cls_pred.shape
        offsets, mask = np.zeros((2, batch, count, 4))
        classes = np.full((batch, count), self.ignore_label)
        for image, rows in enumerate(widened(label)):
            rows = rows[np.logical_and.accumulate(rows[:, 0] != -1)]
            if not len(rows):
                continue
            overlap = overlaps(anchors, rows[:, 1:5])
            nearest, closeness = overlap.argmax(1), overlap.max(1)
            is_matched = (closeness > self.overlap_threshold) & (self.overlap_threshold > 0)
            taken, takers = match(overlap, _LEAST_OVERLAP)
            nearest[taken], is_matched[taken] = takers, True
            truth = rows[nearest[is_matched]]
            offsets[image, is_matched] = encode(truth[:, 1:5], anchors[is_matched]) / self.variances
            offsets[image, np.isnan(closeness)] = np.nan
            mask[image, is_matched] = 1
            classes[image, is_matched] = truth[:, 0] + 1
            classes[image, self._background(is_matched, closeness, widened(cls_pred[image]))] = 0
        return [offsets.reshape(batch, 4 * count), mask.reshape(batch, 4 * count), classes]

    def _background(self, is_matched: Array, closeness: Array, logits: Array) -> Array:
        if not self.negative_mining_ratio > 0:
            return ~is_matched
        candidates = np.flatnonzero(~is_matched & (closeness < self.negative_mining_thresh))
        odds = np.exp(logits[:, candidates] - logits[:, candidates].max(0))
        wanted = np.float32(is_matched.sum()) * self.negative_mining_ratio
        count = max(int(np.fmin(wanted, len(candidates))), self.minimum_negative_samples)
        return candidates[best_first(-odds[0] / odds.sum(0))[:count]]


class _Proposal(Operator):
    """Region proposals. Boxes are in pixels and include both end pixels, so a width is right - left + 1."""

    has_zero_gradient = True

    rpn_pre_nms_top_n: int = 6000
    rpn_post_nms_top_n: int = 300
    threshold: float = 0.7
    rpn_min_size: int = 16
    scales: tuple[float, ...] = (4.0, 8.0, 16.0, 32.0)
    ratios: tuple[float, ...] = (0.5, 1.0, 2.0)
    feature_stride: int = 16
    output_score: bool = False
    iou_loss: bool = False

    def output_names(self) -> list[str]:
        return ["output", "score"] if self.output_score else ["output"]

    def parameters(self, data: Spec) -> dict[str, Shape]:
        check_images(data, "cls_prob")
        batch, channels, *extents = data.shape
        return {"bbox_pred": (batch, 2 * channels, *extents), "im_info": (batch, 3)}

    def infer(self, cls_prob: Spec, bbox_pred: Spec, im_info: Spec) -> Spec | list[Spec]:
        check_real(cls_prob=cls_prob, bbox_pred=bbox_pred, im_info=im_info)
        check_at_least(1, rpn_post_nms_top_n=self.rpn_post_nms_top_n, feature_stride=self.feature_stride)
        _check_positive(scales=self.scales, ratios=self.ratios)
        shapes, batch, kinds = self.parameters(cls_prob), cls_prob.shape[0], len(self.scales) * len(self.ratios)
        reason = f"scales and ratios make {kinds} anchors, each with 2 scores and 4 offsets"
        check_shape("cls_prob", cls_prob, (batch, 2 * kinds, *cls_prob.shape[2:]), reason)
        check_shape("bbox_pred", bbox_pred, shapes["bbox_pred"], reason)
        check_shape("im_info", im_info, shapes["im_info"], "each image has a height, a width and a scale")
        rois, scores = (Spec((batch * self.rpn_post_nms_top_n, width), cls_prob.dtype) for width in (5, 1))
        return [rois, scores] if self.output_score else rois

    def _anchors(self, pixels: Array) -> Array:
        stride, ratios = self.feature_stride, np.array(self.ratios, np.float32)
        widths = np.floor(np.sqrt(np.floor(stride**2 / ratios)) + 0.5)
        extents = np.stack([widths, np.floor(widths * ratios + 0.5)], -1)[:, None] * np.array(self.scales)[:, None]
        return _around(pixels * float(stride) + (stride - 1) / 2, extents.reshape(-1, 2) - 1)

    def reference(self, cls_prob: Array, bbox_pred: Array, im_info: Array) -> Array | list[Array]:
        checked_indices(np.arange(len(cls_prob)), cls_prob.dtype)  # Each image has regions.
        cls_prob, bbox_pred, im_info = map(widened, (cls_prob, bbox_pred, im_info))
        kinds, count, pixels = cls_prob.shape[1] // 2, self.rpn_post_nms_top_n, _pixels(*cls_prob.shape[2:])
        anchors = self._anchors(pixels).astype(cls_prob.dtype)
        outwards = np.array([-0.5, -0.5, 0.5, 0.5], cls_prob.dtype)  # From the end pixels' centres to their edges.
        result = np.empty((len(cls_prob), count, 6), cls_prob.dtype)
        for image, (height, width, scale) in enumerate(im_info):
            offsets = bbox_pred[image].transpose(1, 2, 0).reshape(-1, 4)
            boxes = anchors + offsets if self.iou_loss else decode(offsets, anchors + outwards) - outwards
            boxes = np.maximum(np.minimum(boxes, np.array([width, height] * 2) - 1), 0)
            # Boxes that are too small or lie on an image's padding still serve as a last resort.
            least = self.rpn_min_size * scale
            is_small = (boxes[:, 2:] - boxes[:, :2] + 1 < least).any(1)
            boxes[is_small] += least * outwards
            is_padding = (pixels >= np.trunc(np.array([width, height]) / self.feature_stride)).any(1).repeat(kinds)
            scores = np.where(is_small | is_padding, -1, cls_prob[image, kinds:].transpose(1, 2, 0).ravel())
            order = best_first(scores)[: self.rpn_pre_nms_top_n if self.rpn_pre_nms_top_n > 0 else None]
            kept = order[suppress(boxes[order] + outwards, self.threshold, most=count)]
            kept = kept[np.arange(count) % len(kept)]
            result[image, :, 0], result[image, :, 1:5], result[image, :, 5] = image, boxes[kept], scores[kept]
        rois, scores = np.split(result.reshape(-1, 6), [5], 1)
        return [rois, scores] if self.output_score else rois


@operator("_contrib_Proposal", inputs=["cls_prob", "bbox_pred", "im_info"])
class Proposal(_Proposal):
    """Return `rpn_post_nms_top_n` regions for each image, as rows of image index and corners, best first.

    Each pixel has an anchor for each of `ratios` and `scales`. `cls_prob` holds their background and then their
    object scores, `bbox_pred` their offsets, and `im_info` each image's height, width and scale. The best
    `rpn_pre_nms_top_n` are suppressed at `threshold`, and the survivors repeat if there are too few.
    """


@operator("_contrib_MultiProposal", inputs=["cls_prob", "bbox_pred", "im_info"])
class MultiProposal(_Proposal):
    """Return the same as `Proposal`, which in MXNet took only one image."""


def _pixels(height: int, width: int) -> Array:
    """Return x and y of each pixel, in C order."""
    return np.indices((height, width))[::-1].reshape(2, -1).T


def _around(centers: Array, extents: Array) -> Array:
    """Return the corners of a box of each width and height around each centre."""
    boxes = np.concatenate(np.broadcast_arrays(centers[:, None], extents), -1)
    return convert(boxes.reshape(-1, 4), "center", "corner")


def _check_predictions(name: str, classes: Spec, anchor: Spec) -> tuple[int, int]:
    """Return the numbers of images and of anchors."""
    if classes.ndim != 3 or classes.shape[1] == 0:
        raise InvalidValueError(f"{name} has shape {classes.shape}, expected (batch, classes, anchors), with a class")
    batch, _, count = classes.shape
    check_shape("anchor", anchor, (1, count, 4), f"{name} {classes.shape} scores {count} anchors")
    return batch, count


def _check_length(length: int, **attributes: tuple[float, ...]) -> None:
    for name, values in attributes.items():
        if len(values) != length:
            raise InvalidValueError(f"{name} is {values}, expected {length} values")


def _check_positive(**attributes: tuple[float, ...]) -> None:
    for name, values in attributes.items():
        if not values or not all(value > 0 for value in values):
            raise InvalidValueError(f"{name} is {values}, expected one or more positive values")
