"""Convolution layers and their transposes."""

from typing import Any

from mxlite._runtime.dialect import built_in
from mxlite.gluon.nn._activations import optional_activation
from mxlite.gluon.nn._windows import Sizes, Windowed


class Convolution(Windowed):
    """Gives `activation(x * weight + bias)`. Each size is a number, or one for each spatial axis."""

    _op_name = "Convolution"

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        layout: str | None = None,
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._channels, self._in_channels = channels, in_channels
        self._kwargs: dict[str, Any] = {
            "kernel": self._per_axis("kernel_size", kernel_size),
            "stride": self._per_axis("strides", strides),
            "dilate": self._per_axis("dilation", dilation),
            "pad": self._per_axis("padding", padding),
            "num_filter": channels,
            "num_group": groups,
            "no_bias": not use_bias,
            "layout": self._checked_layout(layout),
        }
        outer, inner = (channels, in_channels) if self._op_name == "Convolution" else (in_channels, channels)
        shape = (outer, inner // groups, *self._kwargs["kernel"])
        deferred = {"allow_deferred_init": True}
        self.weight = self.params.get("weight", shape=shape, init=weight_initializer, **deferred)
        self.bias = self.params.get("bias", shape=(channels,), init=bias_initializer, **deferred) if use_bias else None
        with self.name_scope():
            self.act = optional_activation(activation)

    def _alias(self) -> str:
        return "conv"

    @built_in
    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        y = getattr(F, self._op_name)(x, weight, bias, name="fwd", **self._kwargs)
        return y if self.act is None else self.act(y)

    def __repr__(self) -> str:
        given, (outer, inner, *_) = self._kwargs, self.weight.shape
        parts = {
            f"{inner or None} -> {outer}, kernel_size={given['kernel']}, stride={given['stride']}": True,
            f"padding={given['pad']}": any(given["pad"]),
            f"dilation={given['dilate']}": max(given["dilate"]) > 1,
            f"groups={given['num_group']}": given["num_group"] > 1,
            "bias=False": self.bias is None,
            repr(self.act): self.act is not None,
        }
        return f"{type(self).__name__}({', '.join(text for text, is_shown in parts.items() if is_shown)})"


class _Transposed(Convolution):
    """It takes a convolution's arguments, with `output_padding` after `padding`."""

    _op_name = "Deconvolution"

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(channels, kernel_size, strides, padding, *args, **kwargs)
        self._kwargs["adj"] = self._per_axis("output_padding", output_padding)


class Conv1D(Convolution):
    """A convolution over sequences."""

    _layouts = ("NCW", "NWC")


class Conv2D(Convolution):
    """A convolution over images."""

    _layouts = ("NCHW", "NHWC")


class Conv3D(Convolution):
    """A convolution over volumes."""

    _layouts = ("NCDHW", "NDHWC")


class Conv1DTranspose(_Transposed):
    """A transposed convolution over sequences."""

    _layouts = ("NCW", "NWC")


class Conv2DTranspose(_Transposed):
    """A transposed convolution over images."""

    _layouts = ("NCHW", "NHWC")


class Conv3DTranspose(_Transposed):
    """A transposed convolution over volumes."""

    _layouts = ("NCDHW", "NDHWC")
