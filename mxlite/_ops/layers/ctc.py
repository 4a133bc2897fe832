"""The connectionist temporal classification loss."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import check_floating, check_numeric, check_rank, check_shape
from mxlite._ops.layers.softmax import log_softmax
from mxlite._ops.movement.sequence import Given, check_lengths, name_optional, whole_lengths
from mxlite._ops.reference_gradient import with_reference_gradient
from mxlite._runtime import Operator, Shape, Spec, operator
from mxlite.errors import InvalidValueError


@with_reference_gradient
@operator(
    "CTCLoss",
    inputs=["data", "label", "data_lengths?", "label_lengths?"],
    aliases=["ctc_loss", "_contrib_CTCLoss", "_contrib_ctc_loss"],
)
class CTCLoss(Operator):
    """Return the connectionist temporal classification loss of each sequence.

    `data` is (time, batch, classes) before softmax, and `label` is (batch, length). The blank is class 0 and
    0 ends a label, or with `blank_label='last'` it is the last class and -1 ends a label.
    As in MXNet, a label that is too long to be aligned with its sequence has a loss of 0.
    """

    use_data_lengths: bool = False
    use_label_lengths: bool = False
    blank_label: Literal["first", "last"] = "first"

    def used_inputs(self) -> list[str]:
        return ["data", "label", *["data_lengths"] * self.use_data_lengths, *["label_lengths"] * self.use_label_lengths]

    def output_names(self) -> list[str]:
        return ["output0"]

    def parameters(self, data: Spec) -> dict[str, Shape]:
        check_rank(data, 3, 3)
        return dict.fromkeys(self.used_inputs()[2:], (data.shape[1],))

    def _lengths(self, given: Sequence[Given | None]) -> dict[str, Given]:
        reason = f"use_data_lengths is {self.use_data_lengths} and use_label_lengths is {self.use_label_lengths}"
        return name_optional(self.used_inputs()[2:], given, reason)

    def infer(self, data: Spec, label: Spec, *optional: Spec | None) -> Spec:
        check_floating(data)
        check_rank(data, 3, 3)
        check_numeric(label, "label")
        check_rank(label, 2, 2, "label")
        _, batch, classes = data.shape
        if classes == 0:
            raise InvalidValueError(f"data has shape {data.shape}, expected at least one class, for the blank")
        check_shape("label", label, (batch, label.shape[1]), f"data {data.shape} has a batch of {batch}")
        for name, lengths in self._lengths(optional).items():
            check_lengths(name, lengths, batch)
        return Spec((batch,), data.dtype)

    def _align(self, data: Array, label: Array, optional: Sequence[Array | None]) -> "_Alignments":
        steps, batch, classes = data.shape
        blank, padding = (0, 0) if self.blank_label == "first" else (classes - 1, -1)
        given = self._lengths(optional)
        durations = whole_lengths("data_lengths", given.get("data_lengths", np.full(batch, steps)), 0, steps)
        unpadded = np.cumprod(label != padding, axis=1).sum(axis=1)
        lengths = whole_lengths("label_lengths", given.get("label_lengths", unpadded), 0, label.shape[1])
        is_used = np.arange(label.shape[1]) < lengths[:, None]
        tokens = whole_lengths("label", np.where(is_used, label, np.intp(blank)), 0, classes - 1)

        # An alignment moves along the label with a blank before, between and after its tokens.
        path = np.full((batch, 2 * label.shape[1] + 1), blank)
        path[:, 1::2] = tokens
        may_skip = (path[:, 2:] != blank) & (path[:, 2:] != path[:, :-2])
        log_probabilities = log_softmax(data, axis=2)
        emissions = np.take_along_axis(log_probabilities, path[None], 2)
        is_end = np.isin(2 * lengths[:, None] - np.arange(path.shape[1]), (0, 1))
        repeats = ((tokens[:, 1:] == tokens[:, :-1]) & is_used[:, 1:]).sum(axis=1)
        is_possible, is_running = lengths + repeats <= durations, np.arange(steps)[:, None] < durations

        reached = np.full((steps + 1, *path.shape), -np.inf)
        reached[0, :, 0] = 0
        for step, emitted in enumerate(emissions):
            arrived = _advance(reached[step], may_skip) + emitted
            reached[step + 1] = np.where(is_running[step, :, None], arrived, reached[step])
        loss = -np.logaddexp.reduce(np.where(is_end, reached[-1], -np.inf), axis=1)
        is_possible |= np.isnan(loss)
        return _Alignments(loss, log_probabilities, path, may_skip, reached[1:], is_end, is_possible, is_running)

    def reference(self, data: Array, label: Array, *optional: Array | None) -> Array:
        found = self._align(data, label, optional)
        return np.where(found.is_possible, found.loss, 0)

    def reference_gradient(self, grad: Array, data: Array, label: Array, *optional: Array | None) -> Array:
        """Return the softmax less the share of the alignments that emit each class, at each step."""
        found = self._align(data, label, optional)
        result, rows = np.exp(found.log_softmax), np.arange(len(label))[:, None]
        remaining = np.where(found.is_end, 0, -np.inf)  # The log probability of going on to an end.
        for step in reversed(range(len(data))):
            np.subtract.at(
                result[step], (rows, found.path), np.exp(found.reached[step] + remaining + found.loss[:, None])
            )
            onwards = remaining + found.log_softmax[step, rows, found.path]
            earlier = _advance(onwards[:, ::-1], found.may_skip[:, ::-1])[:, ::-1]
            remaining = np.where(found.is_running[step, :, None], earlier, remaining)
        return np.where((found.is_running & found.is_possible)[..., None], result * grad[:, None], 0)


class _Alignments(NamedTuple):
    loss: Array
    log_softmax: Array
    path: Array  # The class at each position.
    may_skip: Array  # Whether the position two further on can be reached at once.
    reached: Array  # The log probability of each position after each step.
    is_end: Array
    is_possible: Array
    is_running: Array


def _advance(reached: Array, may_skip: Array) -> Array:
    """Return the log probability of each position after staying, moving on by one, or skipping a blank."""
    arrived = reached.copy()
    arrived[:, 1:] = np.logaddexp(arrived[:, 1:], reached[:, :-1])
    arrived[:, 2:] = np.logaddexp(arrived[:, 2:], np.where(may_skip, reached[:, :-2], -np.inf))
    return arrived
