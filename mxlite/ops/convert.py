"""Operators that keep an array's values and change its dtype, layout or owner."""

from typing import Any, Literal

from numpy.typing import NDArray

from mxlite.dispatch import DType, Operator, Spec, operator
from mxlite.errors import InvalidValueError


class Convert(Operator):
    """A copy whose kernels write exactly the requested output: its dtype, and its layout or strides."""

    def infer(self, data: Spec) -> Spec:
        return data

    def reference(self, data: NDArray[Any]) -> NDArray[Any]:
        return data


@operator("_copyto", inputs=["data"])
class CopyTo(Convert):
    """Copy `data` into `out`, whose dtype and layout stay. The executor makes every reorder with it."""

    casts_to_out = True


@operator("Cast", inputs=["data"], aliases=["cast"])
class Cast(Convert):
    """Convert `data` to `dtype`. Floating-point values are truncated towards zero to make integers."""

    dtype: DType

    def infer(self, data: Spec) -> Spec:
        return Spec(data.shape, self.dtype)


@operator("cast_storage", inputs=["data"])
class CastStorage(Convert):
    """Copy `data` into storage of type `stype`. With 'default' the result is dense."""

    stype: Literal["default", "csr", "row_sparse"]

    def infer(self, data: Spec) -> Spec:
        if self.stype != "default":
            raise InvalidValueError(f"stype is {self.stype!r}, but mxlite has no sparse storage; expected 'default'")
        return data
