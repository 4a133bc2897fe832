"""Operators that exist for sparse arrays, though they take dense ones too."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.adjoints import with_axes_kept
from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import check_axis, check_numeric, check_rank, check_same_dtype, check_shape
from mxlite._ops.reductions.reduction import reduced_shape, sorted_axes
from mxlite._ops.scalars import INT64, as_indices
from mxlite._ops.sparse.stored import dense, summed
from mxlite._runtime import Operator, Spec, calls, operator
from mxlite._runtime.sparse import Parts
from mxlite.errors import InvalidIndexError

_OWN_NAMES = """
    ElementWiseSum Embedding FullyConnected LinearRegressionOutput LogisticRegressionOutput MAERegressionOutput abs
    adam_update add_n arccos arccosh arcsin arcsinh arctan arctanh broadcast_add broadcast_div broadcast_minus
    broadcast_mul broadcast_plus broadcast_sub cast_storage cbrt ceil clip concat cos cosh degrees dot elemwise_add
    elemwise_div elemwise_mul elemwise_sub exp expm1 fix floor ftrl_update gamma gammaln log log10 log1p log2 make_loss
    mean negative norm radians relu rint round rsqrt sgd_mom_update sgd_update sigmoid sign sin sinh slice sqrt square
    stop_gradient sum tan tanh trunc where zeros_like
"""
# The operator behind each function of `nd.sparse` and `sym.sparse`.
NAMESPACE = {name: name for name in _OWN_NAMES.split()}
NAMESPACE |= {name: f"_sparse_{name}" for name in ("adagrad_update", "retain")}


@operator("_sparse_retain", inputs=["data", "indices"])
class Retain(Operator):
    """Return a row_sparse array that stores the rows of `data` at `indices`, which may repeat and come in any order."""

    takes_sparse_gradient = True

    def infer(self, data: Spec, indices: Spec) -> Spec:
        check_rank(indices, 1, 1, "indices")
        return data

    def infer_stype(self, data: Spec, indices: Spec) -> str | None:
        return "row_sparse" if data.stype != "csr" and indices.stype == "default" else None

    def sparse_gradients(self, data: Spec, indices: Spec) -> list[str]:
        return ["data"]

    def reference(self, data: Array, indices: Array) -> Array:
        return self.sparse_reference(data, indices).dense()

    def sparse_reference(self, data: Parts | Array, indices: Array) -> Parts:
        rows = np.unique(as_indices(indices))
        if (outside := rows[(rows < 0) | (rows >= data.shape[0])]).size:
            raise InvalidIndexError(f"index {outside[0]} is out of range for the rows of shape {data.shape}")
        if not isinstance(data, Parts):
            return Parts(data.shape, data[rows], rows)
        if not len(data.indices):
            return data
        # As in MXNet, a row that `data` lacks is stored too, as zeros.
        places = np.searchsorted(data.indices, rows).clip(max=len(data.indices) - 1)
        values = data.data[places]
        values[data.indices[places] != rows] = 0
        return Parts(data.shape, values, rows)

    def gradient_data(self, grad: NDArray, indices: NDArray) -> NDArray:
        return calls._sparse_retain(grad, indices)


class _SquareSum(Operator):
    axis: tuple[int, ...] | None = None
    keepdims: bool = False
    exclude: bool = False

    def axes(self, data: Spec | Parts) -> tuple[int, ...]:
        return sorted_axes(self.axis, Spec(data.shape, INT64), self.exclude)

    def reduced(self, data: Spec) -> Spec:
        check_numeric(data)
        return Spec(reduced_shape(data, self.axes(data), self.keepdims), data.dtype)


@operator("_square_sum", inputs=["data"])
class SquareSum(_SquareSum):
    """Return the sum of squares over `axis`. A row_sparse array stays so if `keepdims` and its rows are not summed."""

    def infer(self, data: Spec) -> Spec:
        return self.reduced(data)

    def infer_stype(self, data: Spec) -> str:
        return data.stype if data.stype == "row_sparse" and self.keepdims and 0 not in self.axes(data) else "default"

    def sparse_gradients(self, data: Spec) -> list[str]:
        return ["data"] if data.stype == "row_sparse" else []

    def reference(self, data: Array) -> Array:
        wide = np.float64 if data.dtype.kind == "f" else np.int64
        return np.square(data, dtype=wide).sum(self.axes(data), keepdims=self.keepdims)

    def sparse_reference(self, data: Parts) -> Parts | Array:
        spec = Spec(data.shape, data.data.dtype).in_stype(data.stype)
        shape = self.reduced(spec).shape
        if self.infer_stype(spec) == "row_sparse":
            return Parts(shape, self.reference(data.data), data.indices)
        wide = np.float64 if spec.dtype.kind == "f" else np.int64
        return summed(data.with_data(np.square(data.data, dtype=wide)), self.axes(data)).reshape(shape)

    def gradient_data(self, grad: NDArray, data: NDArray) -> NDArray:
        return calls._backward_square_sum(grad, data, **vars(self))


@operator("_backward_square_sum", inputs=["head", "data"])
class SquareSumBackward(_SquareSum):
    """Return 2 * `data` * `head`, the gradient of `_square_sum`, in the storage type of `data`."""

    def infer(self, head: Spec, data: Spec) -> Spec:
        check_shape("head", head, self.reduced(data).shape, "it is the gradient of the sum")
        check_same_dtype({"head": head, "data": data})
        return data

    def infer_stype(self, head: Spec, data: Spec) -> str | None:
        return None if data.stype == "default" else data.stype

    def _spread(self, head: Array, data: Any) -> Array:
        kept = [1 if axis in self.axes(data) else extent for axis, extent in enumerate(data.shape)]
        return np.broadcast_to(head.reshape(kept), data.shape)

    def reference(self, head: Array, data: Array) -> Array:
        return data * self._spread(head, data) * 2

    def sparse_reference(self, head: Parts | Array, data: Parts) -> Parts:
        return data.with_data(data.data * self._spread(dense(head), data)[data.places] * 2)

    def gradient_head(self, grad: NDArray, data: NDArray) -> NDArray:
        return calls.sum(2 * grad * data, **vars(self))

    def gradient_data(self, grad: NDArray, head: NDArray, specs: Sequence[Spec]) -> NDArray:
        return 2 * grad * with_axes_kept(head, grad.shape, self.axes(specs[1]))


@operator("_contrib_getnnz", inputs=["data"])
class CountStored(Operator):
    """Count the stored elements of a csr matrix, or those of a dense one that are not zero: all, or along `axis`."""

    has_zero_gradient = True

    axis: int | None = None

    def infer(self, data: Spec) -> Spec:
        check_rank(data, 2, 2)
        return Spec((1,) if self.axis is None else (data.shape[1 - check_axis(self.axis, 2)],), INT64)

    def infer_stype(self, data: Spec) -> str | None:
        return "default" if data.stype == "csr" else None

    def reference(self, data: Array) -> Array:
        return np.count_nonzero(data, self.axis)

    def sparse_reference(self, data: Parts) -> Array:
        if self.axis is None:
            return len(data.indices)
        return np.bincount(data.places[1 - self.axis % 2], minlength=data.shape[1 - self.axis % 2])
