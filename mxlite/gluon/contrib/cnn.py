"""Convolutions that learn where to sample."""

import math
from typing import Any, ClassVar

from mxlite._runtime.dialect import built_in
from mxlite.gluon.nn._activations import optional_activation
from mxlite.gluon.nn._windows import Sizes, Windowed

__all__ = ["DeformableConvolution", "ModulatedDeformableConvolution"]


class DeformableConvolution(Windowed):
    """A convolution over images whose taps are moved by offsets that a second convolution predicts."""

    _layouts = ("NCHW",)
    _values_per_tap: ClassVar[int] = 2

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes = 1,
        strides: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        num_deformable_group: int = 1,
        layout: str = "NCHW",
        use_bias: bool = True,
        in_channels: int = 0,
        activation: str | None = None,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        offset_weight_initializer: Any = "zeros",
        offset_bias_initializer: Any = "zeros",
        offset_use_bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        kernel = self._per_axis("kernel_size", kernel_size)
        self._window = {
            "kernel": kernel,
            "stride": self._per_axis("strides", strides),
            "dilate": self._per_axis("dilation", dilation),
            "pad": self._per_axis("padding", padding),
            "num_group": groups,
            "layout": self._checked_layout(layout),
        }
        self._own = {"num_filter": channels, "num_deformable_group": num_deformable_group, "no_bias": not use_bias}
        self._taps = math.prod(kernel) * num_deformable_group
        for stem, filters, weight, has_bias, bias in [
            (
                "offset",
                self._taps * self._values_per_tap,
                offset_weight_initializer,
                offset_use_bias,
                offset_bias_initializer,
            ),
            ("deformable_conv", channels, weight_initializer, use_bias, bias_initializer),
        ]:
            parts = [("weight", (filters, in_channels // groups, *kernel), weight), ("bias", (filters,), bias)]
            for kind, shape, init in parts[: 1 + has_bias]:
                name = f"{stem}_{kind}"
                setattr(self, name, self.params.get(name, shape=shape, init=init, allow_deferred_init=True))
        with self.name_scope():
            self.act = optional_activation(activation)

    def _alias(self) -> str:
        return "deformable_conv"

    @built_in
    def hybrid_forward(self, F: Any, x: Any, offset_weight: Any, offset_bias: Any = None, **own: Any) -> Any:
        filters = {"num_filter": self._taps * self._values_per_tap, "no_bias": offset_bias is None}
        predicted = F.Convolution(x, offset_weight, offset_bias, **filters, **self._window)
        y = self._convolve(F, x, predicted, own["deformable_conv_weight"], own.get("deformable_conv_bias"))
        return y if self.act is None else self.act(y)

    def _convolve(self, F: Any, x: Any, predicted: Any, weight: Any, bias: Any) -> Any:
        return F.contrib.DeformableConvolution(x, predicted, weight, bias, name="fwd", **self._own, **self._window)


class ModulatedDeformableConvolution(DeformableConvolution):
    """A deformable convolution that also scales each tap, by a predicted factor between 0 and 2."""

    _values_per_tap = 3

    def _alias(self) -> str:
        return "modulated_deformable_conv"

    def _convolve(self, F: Any, x: Any, predicted: Any, weight: Any, bias: Any) -> Any:
        offsets = F.slice_axis(predicted, 1, 0, 2 * self._taps)
        mask = F.sigmoid(F.slice_axis(predicted, 1, 2 * self._taps, None)) * 2
        options = self._own | self._window
        return F.contrib.ModulatedDeformableConvolution(x, offsets, mask, weight, bias, name="fwd", **options)
