"""Operators that order elements. Equal elements keep their order, and NaN counts as the greatest."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import check_alike, check_axis, check_numeric, checked_indices
from mxlite._ops.movement.creation import FLOAT32
from mxlite._runtime import DType, Operator, Spec, calls, operator
from mxlite.errors import InvalidValueError


class _Ordering(Operator):
    axis: int | None = -1

    def _rows(self, data: Spec) -> tuple[Spec, int]:
        """Return the data as it is sorted, which is flat if there is no axis, and the axis to sort."""
        if self.axis is None:
            return Spec((data.size,), data.dtype), 0
        return data, check_axis(self.axis, data.ndim)

    def _order(self, data: Array, ascending: bool) -> Array:
        if ascending:
            return data.argsort(self.axis, stable=True)
        # Flipping before and after, unlike negating, suits every dtype and keeps ties in order.
        order = np.flip(np.flip(data, self.axis).argsort(self.axis, stable=True), self.axis)
        return order.shape[self.axis or 0] - 1 - order

    def _chosen(self, data: Array, k: int, ascending: bool) -> Array:
        order = self._order(data, ascending)
        return order.take(np.arange(k), self.axis) if k > 0 else order

    def _returned(self, values: Array, order: Array, data: Array) -> Array:
        """Return zeros like `data`, with `values` at the positions in `order`."""
        result = np.zeros(self._rows(data)[0].shape, data.dtype)
        np.put_along_axis(result, order, values, self.axis or 0)
        return result.reshape(data.shape)


@operator("sort", inputs=["data"])
class Sort(_Ordering):
    """Sort `data` along `axis`, or flattened if that is None. NaN counts as the greatest."""

    is_ascend: bool = True

    def infer(self, data: Spec) -> Spec:
        return self._rows(data)[0]

    def reference(self, data: Array) -> Array:
        rising = np.sort(data, self.axis)
        return rising if self.is_ascend else np.flip(rising, self.axis)

    def gradient_data(self, grad: NDArray, data: NDArray) -> NDArray:
        return calls._backward_topk(data, grad, axis=self.axis, k=0, is_ascend=self.is_ascend)


@operator("argsort", inputs=["data"])
class Argsort(_Ordering):
    """Return, in `dtype`, the positions that would sort `data` along `axis`. Equal elements keep their order."""

    has_zero_gradient = True

    is_ascend: bool = True
    dtype: DType = FLOAT32

    def infer(self, data: Spec) -> Spec:
        indices = Spec(self._rows(data)[0].shape, self.dtype)
        check_numeric(indices, "the result")
        return indices

    def reference(self, data: Array) -> Array:
        return checked_indices(self._order(data, self.is_ascend), self.dtype)


@operator("topk", inputs=["data"])
class TopK(_Ordering):
    """Find the `k` greatest elements along `axis`, or with `is_ascend` the least, in order. A `k` below 1 means all.

    `ret_typ` asks for their 'indices' (in `dtype`), their 'value', 'both' (values first), or a 'mask' of 0 and 1.
    """

    k: int = 1
    ret_typ: Literal["indices", "value", "both", "mask"] = "indices"
    is_ascend: bool = False
    dtype: DType = FLOAT32

    def output_names(self) -> list[str]:
        return ["output0", "output1"] if self.ret_typ == "both" else ["output"]

    def infer(self, data: Spec) -> Spec | list[Spec]:
        rows, axis = self._rows(data)
        extent = rows.shape[axis]
        if self.k > extent:
            raise InvalidValueError(f"k is {self.k}, expected at most the {extent} elements to choose from")
        shape = (*rows.shape[:axis], self.k if self.k > 0 else extent, *rows.shape[axis + 1 :])
        if self.ret_typ in ("value", "mask"):
            return data if self.ret_typ == "mask" else Spec(shape, data.dtype)
        indices = Spec(shape, self.dtype)
        check_numeric(indices, "the result")
        return indices if self.ret_typ == "indices" else [Spec(shape, data.dtype), indices]

    def reference(self, data: Array) -> Array:
        indices = self._chosen(data, self.k, self.is_ascend)
        if self.ret_typ == "indices":
            return checked_indices(indices, self.dtype)
        if self.ret_typ == "mask":
            return self._returned(1, indices, data)
        values = np.take_along_axis(data, indices, self.axis)
        return values if self.ret_typ == "value" else [values, checked_indices(indices, self.dtype)]

    def gradient_data(self, grads: Sequence[NDArray | None], data: NDArray) -> NDArray:
        if (grad := grads[0]) is None or self.ret_typ in ("indices", "mask"):
            return calls.zeros_like(data)
        return calls._backward_topk(data, grad, axis=self.axis, k=self.k, is_ascend=self.is_ascend)


@operator("_backward_topk", inputs=["data", "head"])
class TopKBackward(_Ordering):
    """Return zeros like `data`, with `head` at the places from which `topk` takes its values."""

    k: int = 1
    is_ascend: bool = False

    def infer(self, data: Spec, head: Spec) -> Spec:
        values = TopK(**vars(self), ret_typ="value").infer(data)
        assert isinstance(values, Spec)
        check_alike({"head": head, "the values": values})
        return data

    def reference(self, data: Array, head: Array) -> Array:
        return self._returned(head, self._chosen(data, self.k, self.is_ascend), data)
