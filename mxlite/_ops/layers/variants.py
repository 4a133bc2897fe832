"""Other spellings of the common layers. They are subclasses, so that they share kernels and fuse."""

import math

from mxlite._core import NDArray
from mxlite._ops.family import Composite
from mxlite._ops.layers.convolution import Convolution
from mxlite._ops.layers.normalization import BatchNorm
from mxlite._ops.layers.pooling import Pooling
from mxlite._runtime import Spec, calls, operator
from mxlite._runtime.config import Settings
from mxlite.errors import InvalidValueError


@operator("Convolution_v1", inputs=Convolution.inputs)
class ConvolutionV1(Convolution):
    """Convolve as `Convolution` does."""


class _ChannelBatchNorm(BatchNorm):
    _fixed = ("axis", "cudnn_off", "min_calib_range", "max_calib_range")

    gives_variance = True


@operator("BatchNorm_v1", inputs=BatchNorm.inputs)
class BatchNormV1(_ChannelBatchNorm):
    """Normalise as `BatchNorm` does, along axis 1. With `output_mean_var` the third output is the variance."""


@operator("_contrib_SyncBatchNorm", inputs=BatchNorm.inputs)
class SyncBatchNorm(_ChannelBatchNorm):
    """Normalise as `BatchNorm_v1` does. There are no other devices to share statistics with."""

    ndev: int = 1
    key: str = ""


@operator("_contrib_BatchNormWithReLU", inputs=BatchNorm.inputs)
class BatchNormWithReLU(Composite, BatchNorm):
    """Normalise as `BatchNorm` does, and apply a relu to the first output."""

    def expand(self, *arrays: NDArray) -> NDArray | list[NDArray]:
        outputs = calls.BatchNorm(*arrays, **vars(self))
        if self.output_mean_var:
            return [calls.Activation(outputs[0], "relu"), *outputs[1:]]
        return calls.Activation(outputs, "relu")


@operator("Pooling_v1", inputs=Pooling.inputs)
class PoolingV1(Pooling):
    """Pool as `Pooling` does, except that the maximum sees padding as zeros and the average counts the overhang."""

    _fixed = ("cudnn_off", "p_value", "count_include_pad", "layout")

    @property
    def _sees_padding(self) -> bool:
        return self.pool_type == "max" and any(self.pad)

    def infer(self, data: Spec) -> Spec:
        if self.pooling_convention == "same":
            raise InvalidValueError("pooling_convention is 'same', expected 'valid' or 'full'")
        return super().infer(data)

    def expands(self, settings: Settings) -> bool:
        counts_overhang = self.pool_type == "avg" and self.pooling_convention == "full"
        return not self.global_pool and (self._sees_padding or counts_overhang)

    def expand(self, data: NDArray) -> NDArray:
        window = {"kernel": self.kernel, "stride": self.stride, "pooling_convention": self.pooling_convention}
        if self._sees_padding:
            widths = [width for width in (0, 0, *self.pad) for _ in range(2)]
            return calls.Pooling(calls.Pad(data, mode="constant", pad_width=widths), **window)
        return calls._div_scalar(calls.Pooling(data, pool_type="sum", pad=self.pad, **window), math.prod(self.kernel))
