"""Operators that keep an array's values and change its dtype, layout or owner."""

from collections.abc import Sequence
from typing import Literal

from mxlite._core import NDArray
from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import check_count
from mxlite._runtime import DType, Operator, Spec, operator

_MIXED = ("float16", "float32")  # The dtypes of mixed precision.


class Convert(Operator):
    """A copy whose kernels write exactly the requested output: its dtype, and its layout or strides."""

    takes_complex = True
    takes_sparse_gradient = True

    def infer(self, data: Spec) -> Spec:
        return data

    def reference(self, data: Array) -> Array:
        return data

    sparse_reference = reference

    def gradient_data(self, grad: NDArray, specs: Sequence[Spec], out_specs: Sequence[Spec]) -> NDArray | None:
        is_stepped = specs[0].dtype.kind == "f" and out_specs[0].dtype.kind in "iub"
        return None if is_stepped else grad  # The tape gives it the dtype of the data.


@operator("_copyto", inputs=["data"])
class CopyTo(Convert):
    """Copy `data` into `out`, whose dtype and layout stay. The executor makes every reorder with it."""

    casts_to_out = True

    def infer_stype(self, data: Spec) -> str:
        return data.stype


@operator("Cast", inputs=["data"], aliases=["cast"])
class Cast(Convert):
    """Convert `data` to `dtype`. Floating-point values are truncated towards zero to make integers."""

    dtype: DType

    def infer(self, data: Spec) -> Spec:
        return Spec(data.shape, self.dtype)


@operator("amp_cast", inputs=["data"])
class AmpCast(Convert):
    """Convert float16 or float32 `data` to `dtype`, and copy any other as it is."""

    dtype: DType

    def infer(self, data: Spec) -> Spec:
        return Spec(data.shape, self.dtype) if data.dtype in _MIXED else data


@operator("amp_multicast", inputs=["*data"])
class AmpMulticast(Operator):
    """Copy each array. Where float16 and float32 meet, both become float32, or with `cast_narrow` float16."""

    num_outputs: int
    cast_narrow: bool = False

    def output_names(self) -> list[str]:
        return [f"output{index}" for index in range(self.num_outputs)]

    def infer(self, *data: Spec) -> list[Spec]:
        check_count("num_outputs", self.num_outputs, data)
        mixed = sorted((array.dtype for array in data if array.dtype in _MIXED), reverse=self.cast_narrow)
        return [Spec(array.shape, mixed[-1]) if array.dtype in _MIXED else array for array in data]

    def reference(self, *data: Array) -> list[Array]:
        return list(data)

    def gradient(self, grads: Sequence[NDArray | None]) -> Sequence[NDArray | None]:
        return grads


@operator("cast_storage", inputs=["data"])
class CastStorage(Convert):
    """Copy `data` into storage of type `stype`. With 'default' the result is dense."""

    stype: Literal["default", "csr", "row_sparse"]

    def infer_stype(self, data: Spec) -> str:
        return self.stype
