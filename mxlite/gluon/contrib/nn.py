"""Layers that branch, and that move channels into space."""

import math
from typing import Any, ClassVar

from mxlite import nd
from mxlite._runtime.dialect import built_in
from mxlite.gluon._block import Block
from mxlite.gluon._hybrid import HybridBlock
from mxlite.gluon.nn import BatchNorm, HybridSequential, Sequential
from mxlite.gluon.nn._windows import Sizes, per_axis

__all__ = [
    "Concurrent",
    "HybridConcurrent",
    "Identity",
    "PixelShuffle1D",
    "PixelShuffle2D",
    "PixelShuffle3D",
    "SparseEmbedding",
    "SyncBatchNorm",
]


class Concurrent(Sequential):
    """Gives its input to each of its blocks, and joins their outputs along `axis`."""

    def __init__(self, axis: int = -1, prefix: str | None = None, params: Any = None) -> None:
        super().__init__(prefix, params)
        self.axis = axis

    @built_in
    def forward(self, x: Any) -> Any:
        return nd.concat(*(block(x) for block in self), dim=self.axis)


class HybridConcurrent(HybridSequential):
    """Gives its input to each of its hybrid blocks, and joins their outputs along `axis`."""

    def __init__(self, axis: int = -1, prefix: str | None = None, params: Any = None) -> None:
        super().__init__(prefix, params)
        self.axis = axis

    @built_in
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.concat(*(block(x) for block in self), dim=self.axis)


class Identity(HybridBlock):
    """Returns its input."""

    @built_in
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return x


class SparseEmbedding(Block):
    """An `Embedding` whose weight is saved as row_sparse, and has a row_sparse gradient."""

    def __init__(
        self, input_dim: int, output_dim: int, dtype: Any = "float32", weight_initializer: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {"input_dim": input_dim, "output_dim": output_dim, "dtype": dtype, "sparse_grad": True}
        storage = {"stype": "row_sparse", "grad_stype": "row_sparse"}
        shape = input_dim, output_dim
        self.weight = self.params.get("weight", shape=shape, init=weight_initializer, dtype=dtype, **storage)

    @built_in
    def forward(self, x: Any) -> Any:
        is_custom = self.weight._overrides("row_sparse_data")
        table = self.weight.row_sparse_data(x) if is_custom else self.weight._copy_for(x.context)
        return nd.Embedding(x, table, name="fwd", **self._kwargs)

    def __repr__(self) -> str:
        return "{}({input_dim} -> {output_dim}, {dtype})".format(type(self).__name__, **self._kwargs)


class SyncBatchNorm(BatchNorm):
    """BatchNorm, under the name that MXNet has for it across GPUs. Each call uses the statistics of its own batch."""

    def __init__(self, in_channels: int = 0, num_devices: int | None = None, *args: Any, **kwargs: Any) -> None:
        super().__init__(1, *args, in_channels=in_channels, **kwargs)  # type: ignore[misc]


class _PixelShuffle(HybridBlock):
    """Enlarges each spatial axis by its `factor`, with values from that many times as many channels."""

    _rank: ClassVar[int]

    def __init__(self, factor: Sizes) -> None:
        super().__init__()
        self._factors = per_axis("factor", factor, self._rank)

    @built_in
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        # In a shape, 0 keeps an axis, -2 keeps the rest, -3 merges two and -4 splits one.
        x = F.reshape(x, (0, -4, -1, math.prod(self._factors), -2))
        for axis, factor in enumerate(self._factors):
            x = F.reshape(x, (0, 0, -4, factor, -1, -2))
            for place in range(2, axis + 4):  # Exported graphs must not transpose more than MXNet's six axes.
                x = F.swapaxes(x, place, place + 1)
            x = F.reshape(x, (0,) * (axis + 3) + (-3, -2))
        return F.reshape(x, (0, -3, -2))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._factors if self._rank > 1 else self._factors[0]})"


class PixelShuffle1D(_PixelShuffle):
    """Turns `(N, C * f, W)` into `(N, C, W * f)`."""

    _rank = 1


class PixelShuffle2D(_PixelShuffle):
    """Turns `(N, C * f1 * f2, H, W)` into `(N, C, H * f1, W * f2)`."""

    _rank = 2


class PixelShuffle3D(_PixelShuffle):
    """Turns `(N, C * f1 * f2 * f3, D, H, W)` into `(N, C, D * f1, H * f2, W * f3)`."""

    _rank = 3
