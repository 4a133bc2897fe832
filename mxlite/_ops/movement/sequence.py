"""Operators on a batch of sequences that are padded to one length."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import check_at_least, check_numeric, check_rank, check_shape
from mxlite._ops.scalars import as_dtype
from mxlite._runtime import Argument, Operator, Shape, Spec, calls, operator
from mxlite.errors import InvalidIndexError, InvalidTypeError, InvalidValueError

Given = TypeVar("Given")


def name_optional(names: Sequence[str], given: Sequence[Given | None], reason: str) -> dict[str, Given]:
    """Match the optional inputs that were given with the `names` that the attributes call for.

    As in MXNet, an input moves up into the place of an earlier one that is not called for.
    """
    present = [value for value in given if value is not None]
    if len(present) < len(names):
        raise InvalidTypeError(f"{names[len(present)]} is missing: {reason}")
    if len(present) > len(names):
        raise InvalidTypeError(f"an optional input was given but would be unused: {reason}")
    return dict(zip(names, present, strict=True))


def check_lengths(name: str, lengths: Spec, batch: int) -> None:
    check_numeric(lengths, name)
    check_shape(name, lengths, (batch,), "it holds a length for each sequence of the batch")


def whole_lengths(name: str, lengths: Array, least: int, most: int) -> Array:
    """Return `lengths` as integers, with fractions cut off."""
    whole = np.trunc(lengths.astype(np.float64))
    wrong = ~((least <= whole) & (whole <= most))
    if wrong.any():
        raise InvalidIndexError(f"{name} holds {lengths[wrong][0]}, expected {least} to {most}")
    return whole.astype(np.intp)


class _Sequences(Operator):
    """An operator on `data` whose first two axes are time and batch, in the order that `axis` says."""

    use_sequence_length: bool = False

    @property
    def time_axis(self) -> int:
        axis: int = self.axis  # type: ignore[attr-defined]  # Its place among the attributes varies.
        if axis not in (0, 1):
            raise InvalidIndexError(f"axis is {axis}, expected 0 or 1: the other of those is the batch")
        return axis

    def used_inputs(self) -> list[str]:
        return ["data", "sequence_length"] if self.use_sequence_length else ["data"]

    def parameters(self, data: Spec) -> dict[str, Shape]:
        check_rank(data, 2)
        return dict.fromkeys(self.used_inputs()[1:], (data.shape[1 - self.time_axis],))

    def infer(self, data: Spec, sequence_length: Spec | None) -> Spec:
        check_rank(data, 2)
        batch = data.shape[1 - self.time_axis]
        reason = f"use_sequence_length is {self.use_sequence_length}"
        for name, lengths in name_optional(self.used_inputs()[1:], [sequence_length], reason).items():
            check_lengths(name, lengths, batch)
        return data

    def time_first(self, data: Array) -> Array:
        return data.swapaxes(0, self.time_axis)


@operator("SequenceMask", inputs=["data", "sequence_length?"])
class SequenceMask(_Sequences):
    """Replace the steps beyond each sequence's length by `value`. Time is on `axis`, which is 0 or 1."""

    value: Argument = 0.0
    axis: int = 0

    def reference(self, data: Array, sequence_length: Array | None) -> Array:
        if sequence_length is None:
            return data
        masked = data.copy()
        steps = np.arange(1, data.shape[self.axis] + 1)
        self.time_first(masked)[steps[:, None] > sequence_length] = as_dtype(self.value, data.dtype)
        return masked

    def gradient_data(self, grad: NDArray, sequence_length: NDArray | None) -> NDArray:
        return calls.SequenceMask(grad, sequence_length, self.use_sequence_length, 0, self.axis)


@operator("SequenceLast", inputs=["data", "sequence_length?"])
class SequenceLast(_Sequences):
    """Take the last step of each sequence. Time is on `axis`, which is 0 or 1."""

    axis: int = 0

    def infer(self, data: Spec, sequence_length: Spec | None) -> Spec:
        super().infer(data, sequence_length)
        if data.shape[self.axis] == 0:
            raise InvalidValueError(f"data has shape {data.shape}, with no step on axis {self.axis} to be the last")
        return Spec((data.shape[1 - self.axis], *data.shape[2:]), data.dtype)

    def reference(self, data: Array, sequence_length: Array | None) -> Array:
        steps = self.time_first(data)
        if sequence_length is None:
            return steps[-1]
        lengths = whole_lengths("sequence_length", sequence_length, 1, len(steps))
        return steps[lengths - 1, np.arange(len(lengths))]

    def gradient_data(self, grad: NDArray, sequence_length: NDArray | None, specs: Sequence[Spec]) -> NDArray:
        return calls._backward_SequenceLast(grad, sequence_length, extent=specs[0].shape[self.axis], axis=self.axis)


@operator("_backward_SequenceLast", inputs=["head", "sequence_length?"])
class SequenceLastBackward(Operator):
    """Return sequences of `extent` steps, with `head` where `SequenceLast` read it and zeros elsewhere."""

    extent_attributes = ("extent",)

    extent: int
    axis: int = 0

    def infer(self, head: Spec, sequence_length: Spec | None) -> Spec:
        check_at_least(1, extent=self.extent)
        check_rank(head, 1, name="head")
        result = Spec((*head.shape[: self.axis], self.extent, *head.shape[self.axis :]), head.dtype)
        SequenceLast(use_sequence_length=sequence_length is not None, axis=self.axis).infer(result, sequence_length)
        return result

    def reference(self, head: Array, sequence_length: Array | None) -> Array:
        steps = np.zeros((self.extent, *head.shape), head.dtype)
        last = -1 if sequence_length is None else whole_lengths("sequence_length", sequence_length, 1, self.extent) - 1
        steps[last, np.arange(len(head))] = head
        return steps.swapaxes(0, self.axis)

    def gradient_head(self, grad: NDArray, sequence_length: NDArray | None) -> NDArray:
        return calls.SequenceLast(grad, sequence_length, sequence_length is not None, self.axis)


@operator("SequenceReverse", inputs=["data", "sequence_length?"])
class SequenceReverse(_Sequences):
    """Reverse each sequence, and leave the padding after it in place. Time is on `axis`, which is 0 or 1."""

    axis: int = 0

    def reference(self, data: Array, sequence_length: Array | None) -> Array:
        if sequence_length is None:
            return np.flip(data, self.axis)
        steps = self.time_first(data)
        lengths = whole_lengths("sequence_length", sequence_length, 0, len(steps))
        time = np.arange(len(steps))[:, None]
        return self.time_first(steps[np.where(time < lengths, lengths - 1 - time, time), np.arange(len(lengths))])

    def gradient_data(self, grad: NDArray, sequence_length: NDArray | None) -> NDArray:
        return calls.SequenceReverse(grad, sequence_length, **vars(self))
