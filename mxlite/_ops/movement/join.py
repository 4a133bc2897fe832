"""Operators that put several arrays side by side."""

import itertools
from collections.abc import Sequence

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.adjoints import reshaped
from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import check_alike, check_axis, check_same_dtype, check_shape, numbered
from mxlite._ops.sparse.stored import common_stype
from mxlite._runtime import Operator, Spec, calls, operator
from mxlite._runtime.sparse import Parts


@operator("Concat", inputs=["*data"], aliases=["concat"])
class Concat(Operator):
    """Join arrays of one dtype along their axis `dim`, on which alone their shapes may differ."""

    takes_complex = True

    num_args: int | None = None
    dim: int = 1

    def infer(self, *data: Spec) -> Spec:
        arrays = numbered(data)
        check_same_dtype(arrays)
        first = data[0]
        axis = check_axis(self.dim, first.ndim, "dim")
        outer, inner = first.shape[:axis], first.shape[axis + 1 :]
        for name, array in arrays.items():
            extent = (array if array.ndim == first.ndim else first).shape[axis]
            check_shape(
                name, array, (*outer, extent, *inner), f"only axis {axis} may differ from input 0 {first.shape}"
            )
        return Spec((*outer, sum(array.shape[axis] for array in data), *inner), first.dtype)

    def reference(self, *data: Array) -> Array:
        return np.concatenate(data, self.dim)

    def infer_stype(self, *data: Spec) -> str | None:
        return "csr" if common_stype(data) == "csr" and self.dim % 2 == 0 else None

    def sparse_reference(self, *data: Parts) -> Parts:
        lengths = np.concatenate([[0], *(np.diff(np.asarray(part.indptr)) for part in data)])
        values, indices = np.concatenate([part.data for part in data]), np.concatenate([part.indices for part in data])
        return Parts((len(lengths) - 1, data[0].shape[1]), values, indices, lengths.cumsum())

    def gradient(self, grad: NDArray, specs: Sequence[Spec], wanted: Sequence[bool]) -> list[NDArray | None]:
        bounds = itertools.accumulate((spec.shape[self.dim] for spec in specs), initial=0)
        return [
            calls.slice_axis(grad, self.dim, begin, end) if is_wanted else None
            for (begin, end), is_wanted in zip(itertools.pairwise(bounds), wanted, strict=True)
        ]


@operator("stack", inputs=["*data"])
class Stack(Operator):
    """Join arrays of one shape and dtype along a new axis, which is the result's `axis`."""

    takes_complex = True

    axis: int = 0
    num_args: int | None = None

    def infer(self, *data: Spec) -> Spec:
        first = check_alike(numbered(data))
        axis = check_axis(self.axis, first.ndim + 1)
        return Spec((*first.shape[:axis], len(data), *first.shape[axis:]), first.dtype)

    def reference(self, *data: Array) -> Array:
        return np.stack(data, self.axis)

    def gradient(self, grad: NDArray, specs: Sequence[Spec]) -> list[NDArray]:
        parts = calls.split(grad, len(specs), self.axis)
        return [reshaped(part, specs[0].shape) for part in (parts if isinstance(parts, list) else [parts])]
