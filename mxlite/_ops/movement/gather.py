"""Operators that choose elements by arrays of indices. Indices have any dtype, and fractions are truncated."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from mxlite._core import NDArray, copy_of
from mxlite._ops.adjoints import reshaped
from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import check_at_least, check_axis, check_fits, check_rank, check_shape
from mxlite._ops.family import Composite
from mxlite._ops.layers.layer import Layer
from mxlite._ops.movement.creation import FLOAT32
from mxlite._ops.scalars import INT64, as_dtype, as_indices
from mxlite._ops.sparse.products import find_rows
from mxlite._ops.sparse.stored import chosen_rows
from mxlite._runtime import Argument, DType, Operator, Shape, Spec, calls, operator
from mxlite._runtime.sparse import Parts
from mxlite.errors import InvalidIndexError, InvalidValueError


def positions(indices: Array, extent: int, mode: str) -> Array:
    """Return `indices` as int64 positions on an axis. `mode` says what becomes of those outside it."""
    found = as_indices(indices)
    if mode == "clip":
        return found.clip(0, extent - 1)
    if mode == "raise" and (outside := found[(found < -extent) | (found >= extent)]).size:
        raise InvalidIndexError(f"index {outside[0]} is out of range for an axis of extent {extent}")
    return found % extent


def coordinates(indices: Array, shape: Shape) -> tuple[Array, ...]:
    """Return the NumPy key for `indices` whose first axis runs over the leading axes of `shape`."""
    return tuple(positions(along, extent, "raise") for along, extent in zip(indices, shape, strict=False))


def gathered_shape(shape: Shape, indices: Spec) -> Shape:
    """Return the shape of what `coordinates` chooses."""
    check_rank(indices, 2, name="indices")
    if not 1 <= indices.shape[0] <= len(shape):
        raise InvalidValueError(
            f"indices has shape {indices.shape}, expected 1 to {len(shape)} rows: one for each leading axis of {shape}"
        )
    return indices.shape[1:] + shape[indices.shape[0] :]


def check_scattered(name: str, values: Spec, indices: Spec, shape: Shape) -> None:
    check_shape(name, values, gathered_shape(shape, indices), f"that is what indices {indices.shape} choose of {shape}")


def _check_has_positions(data: Spec, axis: int, indices: Spec) -> None:
    if data.shape[axis] == 0 and indices.size:
        raise InvalidIndexError(f"axis {axis} of shape {data.shape} is empty, so no index is within it")


def _added_to_zeros(shape: Shape, key: Array, values: Array) -> Array:
    """One place may take very many terms, so they are added in float64."""
    result = np.zeros(shape, np.float64 if values.dtype.kind == "f" else values.dtype)
    np.add.at(result, key, values.astype(result.dtype, copy=False))
    return result.astype(values.dtype, copy=False)


@operator("take", inputs=["a", "indices"])
class Take(Operator):
    """Gather the slices of `a` at `indices` along `axis`, which the axes of `indices` replace.

    An index outside the axis moves to the nearer end ('clip', so -1 is the first) or wraps round ('wrap').
    With 'raise', negative indices count from the end, and any that is still outside is an error.
    """

    takes_complex = True

    axis: int = 0
    mode: Literal["clip", "wrap", "raise"] = "clip"

    def infer(self, a: Spec, indices: Spec) -> Spec:
        axis = check_axis(self.axis, a.ndim)
        _check_has_positions(a, axis, indices)
        return Spec(a.shape[:axis] + indices.shape + a.shape[axis + 1 :], a.dtype)

    def reference(self, a: Array, indices: Array) -> Array:
        return a.take(positions(indices, a.shape[self.axis], self.mode), self.axis)

    def infer_stype(self, a: Spec, indices: Spec) -> str | None:
        takes_rows = self.axis % 2 == 0 and indices.ndim == 1 and indices.stype == "default"
        return "csr" if a.stype == "csr" and takes_rows else None

    def sparse_reference(self, a: Parts, indices: Array) -> Parts:
        return chosen_rows(a, positions(indices, a.shape[0], self.mode))

    def gradient_a(self, grad: NDArray, indices: NDArray, specs: Sequence[Spec]) -> NDArray:
        axis = self.axis % specs[0].ndim
        return calls._backward_take(grad, indices, extent=specs[0].shape[axis], axis=axis, mode=self.mode)


@operator("_backward_take", inputs=["head", "indices"])
class TakeBackward(Operator):
    """Add each slice of `head` to zeros, at the place from which `take` read it on an `axis` of length `extent`."""

    extent: int
    axis: int = 0
    mode: Literal["clip", "wrap", "raise"] = "clip"

    def infer(self, head: Spec, indices: Spec) -> Spec:
        check_at_least(0, extent=self.extent, axis=self.axis)
        outer, inner = head.shape[: self.axis], head.shape[self.axis + indices.ndim :]
        check_shape("head", head, outer + indices.shape + inner, f"it has a slice for each of indices {indices.shape}")
        result = Spec((*outer, self.extent, *inner), head.dtype)
        _check_has_positions(result, self.axis, indices)
        return result

    def reference(self, head: Array, indices: Array) -> Array:
        key = (slice(None),) * self.axis + (positions(indices, self.extent, self.mode),)
        return _added_to_zeros(self.infer(head, indices).shape, key, head)

    def gradient_head(self, grad: NDArray, indices: NDArray) -> NDArray:
        return calls.take(grad, indices, self.axis, self.mode)


@operator("_backward_SparseEmbedding", inputs=["head", "indices"])
class SparseEmbeddingBackward(Operator):
    """Return `_backward_take` along the first axis as a row_sparse array, which stores the rows at `indices`."""

    extent: int

    def infer(self, head: Spec, indices: Spec) -> Spec:
        return TakeBackward(extent=self.extent).infer(head, indices)

    def infer_stype(self, head: Spec, indices: Spec) -> str | None:
        return "row_sparse" if head.stype == indices.stype == "default" else None

    def reference(self, head: Array, indices: Array) -> Array:
        return self.sparse_reference(head, indices).dense()

    def sparse_reference(self, head: Array, indices: Array) -> Parts:
        rows, slots = np.unique(positions(indices, self.extent, "clip"), return_inverse=True)
        inner = head.shape[indices.ndim :]
        sums = _added_to_zeros((len(rows), *inner), slots.reshape(indices.shape), head)
        return Parts((self.extent, *inner), sums, rows)

    def gradient_head(self, grad: NDArray, indices: NDArray) -> NDArray:
        return calls.take(grad, indices)


@operator("Embedding", inputs=["data", "weight"])
class Embedding(Layer):
    """Look up each index in `data` among the rows of `weight`, of shape (input_dim, output_dim).

    An index outside the table takes the nearer end. The result has the dtype of `weight`, which may be row_sparse.
    With `sparse_grad` the weight's gradient is row_sparse, and stores the rows that were looked up.
    """

    input_dim: int
    output_dim: int
    dtype: DType = FLOAT32
    sparse_grad: bool = False

    def parameters(self, data: Spec) -> dict[str, Shape]:
        check_at_least(1, input_dim=self.input_dim, output_dim=self.output_dim)
        return {"weight": (self.input_dim, self.output_dim)}

    def reason(self, data: Spec) -> str:
        return f"input_dim is {self.input_dim} and output_dim is {self.output_dim}"

    def infer(self, data: Spec, weight: Spec) -> Spec:
        self.check_shapes(data, weight)
        return Spec((*data.shape, self.output_dim), weight.dtype)

    def reference(self, data: Array, weight: Array) -> Array:
        return weight.take(positions(data, self.input_dim, "clip"), 0)

    def infer_stype(self, data: Spec, weight: Spec) -> str | None:
        return "default" if (data.stype, weight.stype) == ("default", "row_sparse") else None

    def sparse_reference(self, data: Array, weight: Parts) -> Array:
        is_stored, places = find_rows(weight, positions(data, self.input_dim, "clip"))
        result = np.zeros((*data.shape, self.output_dim), weight.data.dtype)
        result[is_stored] = weight.data[places]
        return result

    def sparse_gradients(self, data: Spec, weight: Spec) -> list[str]:
        return ["weight"] if self.sparse_grad else []

    def gradient_weight(self, grad: NDArray, data: NDArray) -> NDArray:
        backward = calls._backward_SparseEmbedding if self.sparse_grad else calls._backward_take
        return backward(grad, data, extent=self.input_dim)


@operator("_contrib_SparseEmbedding", inputs=["data", "weight"])
class SparseEmbedding(Embedding):
    """`Embedding` with `sparse_grad`. Its gradient is the same on every run, whatever `deterministic` is."""

    _fixed = ("sparse_grad",)
    sparse_grad = True

    deterministic: bool = False


@operator("pick", inputs=["data", "index"], aliases=["choose_element_0index"])
class Pick(Operator):
    """Choose one element from each row of `data` along `axis`. `index` has the other axes; `mode` is as for `take`."""

    axis: int = -1
    keepdims: bool = False
    mode: Literal["clip", "wrap"] = "clip"

    def _shapes(self, data: Spec) -> tuple[Shape, Shape]:
        """Return the result's shape with its axis kept, and without."""
        axis = check_axis(self.axis, data.ndim)
        outer, inner = data.shape[:axis], data.shape[axis + 1 :]
        return (*outer, 1, *inner), outer + inner or (1,)

    def infer(self, data: Spec, index: Spec) -> Spec:
        kept, dropped = self._shapes(data)
        is_scalar_into_vector = data.ndim == 1 and not index.shape  # As in MXNet, the result still has an axis.
        if index.shape not in (kept, dropped) and not is_scalar_into_vector:
            raise InvalidValueError(
                f"index has shape {index.shape}, expected {dropped}: that is data {data.shape} without axis {self.axis}"
            )
        _check_has_positions(data, self.axis, index)
        return Spec(kept if self.keepdims else dropped, data.dtype)

    def reference(self, data: Array, index: Array) -> Array:
        kept, dropped = self._shapes(data)
        chosen = np.take_along_axis(data, positions(index, data.shape[self.axis], self.mode).reshape(kept), self.axis)
        return chosen if self.keepdims else chosen.reshape(dropped)

    def gradient_data(self, grad: NDArray, index: NDArray, specs: Sequence[Spec]) -> NDArray:
        kept, _ = self._shapes(specs[0])
        extent = specs[0].shape[self.axis]
        return calls._backward_pick(reshaped(grad, kept), index, extent=extent, axis=self.axis, mode=self.mode)


@operator("_backward_pick", inputs=["head", "index"])
class PickBackward(Operator):
    """Lengthen `axis` of `head` from 1 to `extent`, with each element where `pick` read it and zeros elsewhere."""

    extent: int
    axis: int = -1
    mode: Literal["clip", "wrap"] = "clip"

    def infer(self, head: Spec, index: Spec) -> Spec:
        check_at_least(0, extent=self.extent)
        axis = check_axis(self.axis, head.ndim)
        result = Spec((*head.shape[:axis], self.extent, *head.shape[axis + 1 :]), head.dtype)
        picked = Pick(axis=axis, keepdims=True).infer(result, index)
        check_shape("head", head, picked.shape, "it has an element for each index")
        return result

    def reference(self, head: Array, index: Array) -> Array:
        result = np.zeros(self.infer(head, index).shape, head.dtype)
        np.put_along_axis(result, positions(index, self.extent, self.mode).reshape(head.shape), head, self.axis)
        return result

    def gradient_head(self, grad: NDArray, index: NDArray) -> NDArray:
        return calls.pick(grad, index, self.axis, keepdims=True, mode=self.mode)


@operator("batch_take", inputs=["a", "indices"])
class BatchTake(Composite):
    """Choose the element at `indices[i]` from each row i of a matrix. An index outside takes the nearer end."""

    def infer(self, a: Spec, indices: Spec) -> Spec:
        check_rank(a, 2, 2, "a")
        if indices.size != a.shape[0]:
            check_shape("indices", indices, a.shape[:1], f"it has an entry for each row of a {a.shape}")
        _check_has_positions(a, 1, indices)
        return Spec(indices.shape, a.dtype)

    def expand(self, a: NDArray, indices: NDArray) -> NDArray:
        return calls.pick(a, indices._view(a.shape[:1]))._view(indices.shape)


@operator("gather_nd", inputs=["data", "indices"])
class GatherND(Operator):
    """Return `data[indices[0], indices[1], ...]`. Negative indices count from the end; none may lie outside."""

    takes_complex = True

    def infer(self, data: Spec, indices: Spec) -> Spec:
        return Spec(gathered_shape(data.shape, indices), data.dtype)

    def reference(self, data: Array, indices: Array) -> Array:
        return data[coordinates(indices, data.shape)]

    def gradient_data(self, grad: NDArray, indices: NDArray, specs: Sequence[Spec]) -> NDArray:
        return calls._backward_gather_nd(grad, indices, specs[0].shape)


@operator("_backward_gather_nd", inputs=["data", "indices"])
class GatherNDBackward(Operator):
    """Add `data` to zeros of `shape`, at the places from which `gather_nd` would read it."""

    shape: tuple[int, ...]

    def infer(self, data: Spec, indices: Spec) -> Spec:
        check_at_least(0, shape=self.shape)
        check_scattered("data", data, indices, self.shape)
        return Spec(self.shape, data.dtype)

    def reference(self, data: Array, indices: Array) -> Array:
        return _added_to_zeros(self.shape, coordinates(indices, self.shape), data)

    def gradient_data(self, grad: NDArray, indices: NDArray) -> NDArray:
        return calls.gather_nd(grad, indices)


@operator("_contrib_boolean_mask", inputs=["data", "index"])
class BooleanMask(Composite):
    """Keep the slices of `data` along `axis` for which the vector `index` is not zero."""

    has_dynamic_shape = True

    axis: int = 0

    def infer(self, data: Spec, index: Spec) -> Spec:
        axis = check_axis(self.axis, data.ndim)
        check_shape(
            "index", index, (data.shape[axis],), f"it has an entry for each place on axis {axis} of {data.shape}"
        )
        return data

    def expand(self, data: NDArray, index: NDArray) -> NDArray:
        return calls.take(data, copy_of(np.flatnonzero(index.asnumpy()), INT64), axis=self.axis)


@operator("_onehot_encode", inputs=["lhs", "rhs"])
class OneHotLike(Composite):
    """Return `one_hot` of the indices `lhs`, in the shape and dtype of the matrix `rhs`."""

    def infer(self, lhs: Spec, rhs: Spec) -> Spec:
        check_rank(rhs, 2, 2, "rhs")
        check_shape("lhs", lhs, rhs.shape[:1], f"it has an index for each row of {rhs.shape}")
        return rhs

    def expand(self, lhs: NDArray, rhs: NDArray) -> NDArray:
        return calls.one_hot(lhs, rhs.shape[1], dtype=rhs.dtype)


@operator("one_hot", inputs=["indices"])
class OneHot(Operator):
    """Add a last axis of extent `depth` that holds `on_value` at each index and `off_value` elsewhere.

    An index outside that axis leaves its row all off.
    """

    has_zero_gradient = True
    extent_attributes = ("depth",)

    depth: int
    on_value: Argument = 1
    off_value: Argument = 0
    dtype: DType = FLOAT32

    def infer(self, indices: Spec) -> Spec:
        check_at_least(0, depth=self.depth)
        return Spec((*indices.shape, self.depth), self.dtype)

    def reference(self, indices: Array) -> Array:
        check_fits("on_value or off_value", [self.on_value, self.off_value], self.dtype)
        is_on = as_indices(indices)[..., None] == np.arange(self.depth)
        return np.where(is_on, as_dtype(self.on_value, self.dtype), as_dtype(self.off_value, self.dtype))
