"""Operators that copy an array, or make one, with chosen elements replaced. Of repeated indices the last wins."""

from collections.abc import Sequence

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.adjoints import reshaped, zeros
from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import check_at_least, check_floating, check_rank, check_same_dtype, check_shape, stand_in
from mxlite._ops.movement.gather import check_scattered, coordinates, positions
from mxlite._ops.movement.rearrange import slice_key
from mxlite._ops.scalars import INT64, as_dtype
from mxlite._runtime import Argument, Operator, Shape, Spec, calls, operator


def _replaced(data: Array, key: object, values: Array) -> Array:
    result = data.copy()
    result[key] = values
    return result


def _of_written(grad: NDArray, indices: NDArray) -> NDArray:
    """Return the gradient of the values that were written at `indices`. One that a later one replaced has none."""
    shares = calls.gather_nd(grad, indices)
    writes = reshaped(calls._arange(start=0, stop=indices.size // len(indices), dtype=INT64), indices.shape[1:])
    winners = calls.gather_nd(calls.scatter_nd(writes, indices, grad.shape[: len(indices)]), indices)
    is_last = reshaped(calls._equal(winners, writes), writes.shape + (1,) * (shares.ndim - writes.ndim))
    return calls.where(calls.broadcast_like(is_last, shares), shares, calls.zeros_like(shares))


@operator("scatter_nd", inputs=["data", "indices"])
class ScatterND(Operator):
    """Return zeros of `shape`, with `data` at the places from which `gather_nd` would read it."""

    shape: tuple[int, ...]

    def infer(self, data: Spec, indices: Spec) -> Spec:
        check_at_least(0, shape=self.shape)
        check_scattered("data", data, indices, self.shape)
        return Spec(self.shape, data.dtype)

    def reference(self, data: Array, indices: Array) -> Array:
        return _replaced(np.broadcast_to(data.dtype.type(), self.shape), coordinates(indices, self.shape), data)

    def gradient_data(self, grad: NDArray, indices: NDArray) -> NDArray:
        return _of_written(grad, indices)


@operator("_scatter_set_nd", inputs=["lhs", "rhs", "indices"])
class ScatterSetND(Operator):
    """Copy `lhs`, which has `shape`, with `rhs` at the places from which `gather_nd` would read it."""

    takes_complex = True

    shape: tuple[int, ...]

    def infer(self, lhs: Spec, rhs: Spec, indices: Spec) -> Spec:
        check_shape("lhs", lhs, self.shape, "that is the attribute shape")
        check_same_dtype({"lhs": lhs, "rhs": rhs})
        check_scattered("rhs", rhs, indices, lhs.shape)
        return lhs

    def reference(self, lhs: Array, rhs: Array, indices: Array) -> Array:
        return _replaced(lhs, coordinates(indices, lhs.shape), rhs)

    def gradient_lhs(self, grad: NDArray, indices: NDArray, specs: Sequence[Spec]) -> NDArray:
        return calls._scatter_set_nd(grad, zeros(specs[1]), indices, self.shape)

    def gradient_rhs(self, grad: NDArray, indices: NDArray) -> NDArray:
        return _of_written(grad, indices)


@operator("_contrib_index_copy", inputs=["old_tensor", "index_vector", "new_tensor"])
class IndexCopy(Operator):
    """Copy `old_tensor`, with its rows at `index_vector` replaced by those of `new_tensor`."""

    def infer(self, old: Spec, index: Spec, new: Spec) -> Spec:
        check_rank(index, 1, 1, "index_vector")
        check_shape("new_tensor", new, index.shape + old.shape[1:], f"it holds a row of {old.shape} for each index")
        check_same_dtype({"old_tensor": old, "new_tensor": new})
        return old

    def reference(self, old: Array, index: Array, new: Array) -> Array:
        return _replaced(old, positions(index, len(old), "raise"), new)

    def gradient_old_tensor(self, grad: NDArray, index_vector: NDArray, specs: Sequence[Spec]) -> NDArray:
        return calls._contrib_index_copy(grad, index_vector, zeros(specs[2]))

    def gradient_new_tensor(self, grad: NDArray, index_vector: NDArray) -> NDArray:
        return _of_written(grad, reshaped(index_vector, (1, index_vector.size)))


@operator("fill_element_0index", inputs=["lhs", "mhs", "rhs"])
class FillElement(Operator):
    """Copy the matrix `lhs`, with the element in column `rhs[i]` of each row i replaced by `mhs[i]`."""

    def infer(self, lhs: Spec, mhs: Spec, rhs: Spec) -> Spec:
        check_rank(lhs, 2, 2, "lhs")
        for name, vector in {"mhs": mhs, "rhs": rhs}.items():
            check_shape(name, vector, lhs.shape[:1], f"it has an entry for each row of lhs {lhs.shape}")
        check_same_dtype({"lhs": lhs, "mhs": mhs})
        return lhs

    def reference(self, lhs: Array, mhs: Array, rhs: Array) -> Array:
        return _replaced(lhs, (np.arange(len(lhs)), positions(rhs, lhs.shape[1], "raise")), mhs)

    def gradient_lhs(self, grad: NDArray, rhs: NDArray, specs: Sequence[Spec]) -> NDArray:
        return calls.fill_element_0index(grad, zeros(specs[1]), rhs)

    def gradient_mhs(self, grad: NDArray, rhs: NDArray) -> NDArray:
        return calls.pick(grad, rhs, mode="wrap")


@operator("_slice_assign", inputs=["lhs", "rhs"], aliases=["_crop_assign"])
class SliceAssign(Operator):
    """Copy `lhs`, with `rhs` in the place that `slice` would read."""

    takes_complex = True

    begin: tuple[int | None, ...]
    end: tuple[int | None, ...]
    step: tuple[int | None, ...] | None = ()

    def infer(self, lhs: Spec, rhs: Spec) -> Spec:
        place = stand_in(lhs.shape)[slice_key(lhs.shape, self.begin, self.end, self.step)]
        check_shape("rhs", rhs, place.shape, f"that is the slice of lhs {lhs.shape}")
        check_same_dtype({"lhs": lhs, "rhs": rhs})
        return lhs

    def reference(self, lhs: Array, rhs: Array) -> Array:
        return _replaced(lhs, slice_key(lhs.shape, self.begin, self.end, self.step), rhs)

    def gradient_lhs(self, grad: NDArray) -> NDArray:
        return calls._slice_assign_scalar(grad, 0, self.begin, self.end, self.step)

    def gradient_rhs(self, grad: NDArray) -> NDArray:
        return calls.slice(grad, self.begin, self.end, self.step)


@operator("_slice_assign_scalar", inputs=["data"], aliases=["_crop_assign_scalar"])
class SliceAssignScalar(Operator):
    """Copy `data`, with `scalar` throughout the place that `slice` would read."""

    takes_complex = True

    scalar: Argument = 0
    begin: tuple[int | None, ...]
    end: tuple[int | None, ...]
    step: tuple[int | None, ...] | None = ()

    def infer(self, data: Spec) -> Spec:
        slice_key(data.shape, self.begin, self.end, self.step)
        return data

    def reference(self, data: Array) -> Array:
        key = slice_key(data.shape, self.begin, self.end, self.step)
        return _replaced(data, key, as_dtype(self.scalar, data.dtype))

    def gradient_data(self, grad: NDArray) -> NDArray:
        return calls._slice_assign_scalar(grad, 0, self.begin, self.end, self.step)


@operator("_contrib_count_sketch", inputs=["data", "h", "s"])
class CountSketch(Operator):
    """Shrink the last axis of `data` to `out_dim`: element i, times the sign `s[i]`, is added at position `h[i]`."""

    out_dim: int
    processing_batch_size: int = 32

    def parameters(self, data: Spec) -> dict[str, Shape]:
        return dict.fromkeys(["h", "s"], (1, data.shape[-1]))

    def infer(self, data: Spec, h: Spec, s: Spec) -> Spec:
        check_floating(data)
        check_at_least(1, out_dim=self.out_dim)
        for name, array in {"h": h, "s": s}.items():
            check_shape(name, array, self.parameters(data)[name], f"it has an entry for each feature of {data.shape}")
        return Spec((*data.shape[:-1], self.out_dim), data.dtype)

    def reference(self, data: Array, h: Array, s: Array) -> Array:
        result = np.zeros((*data.shape[:-1], self.out_dim))
        np.add.at(result.T, positions(h[0], self.out_dim, "raise"), (data * s[0]).T)
        return result

    def gradient_data(self, grad: NDArray, h: NDArray, s: NDArray) -> NDArray:
        shares = calls.take(grad, reshaped(h, (h.size,)), axis=-1, mode="wrap")
        return calls.broadcast_mul(shares, reshaped(s, (s.size,)).astype(grad.dtype, copy=False))
