"""Pooling and padding layers."""

from typing import Any, ClassVar

from mxlite._runtime.dialect import built_in
from mxlite.gluon._hybrid import HybridBlock
from mxlite.gluon.nn._windows import Sizes, Windowed, per_axis


class _Pooling(Windowed):
    """Each size is a number, or one for each spatial axis. `strides` defaults to `pool_size`."""

    _pool_type: ClassVar[str]

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Sizes = 0,
        layout: str | None = None,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        # MXNet's layers differ in the order of these two.
        if isinstance(layout, bool):
            layout, ceil_mode = ceil_mode or None, layout
        self._kwargs: dict[str, Any] = {
            "kernel": self._per_axis("pool_size", pool_size),
            "stride": self._per_axis("strides", pool_size if strides is None else strides),
            "pad": self._per_axis("padding", padding),
            "global_pool": False,
            "pool_type": self._pool_type,
            "layout": self._checked_layout(layout),
            "pooling_convention": "full" if ceil_mode else "valid",
        }
        if self._pool_type == "avg":
            self._kwargs["count_include_pad"] = count_include_pad

    def _alias(self) -> str:
        return "pool"

    @built_in
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Pooling(x, name="fwd", **self._kwargs)

    def __repr__(self) -> str:
        text = "{}(size={kernel}, stride={stride}, padding={pad}, ceil_mode={}, "
        text += "global_pool={global_pool}, pool_type={pool_type}, layout={layout})"
        return text.format(type(self).__name__, self._kwargs["pooling_convention"] == "full", **self._kwargs)


class _GlobalPooling(_Pooling):
    def __init__(self, layout: str | None = None, **kwargs: Any) -> None:
        super().__init__(1, layout=layout, ceil_mode=True, **kwargs)
        self._kwargs["global_pool"] = True


class MaxPool1D(_Pooling):
    """The maximum of each window of sequences."""

    _pool_type, _layouts = "max", ("NCW", "NWC")


class MaxPool2D(_Pooling):
    """The maximum of each window of images."""

    _pool_type, _layouts = "max", ("NCHW", "NHWC")


class MaxPool3D(_Pooling):
    """The maximum of each window of volumes."""

    _pool_type, _layouts = "max", ("NCDHW", "NDHWC")


class AvgPool1D(_Pooling):
    """The mean of each window of sequences."""

    _pool_type, _layouts = "avg", ("NCW", "NWC")


class AvgPool2D(_Pooling):
    """The mean of each window of images."""

    _pool_type, _layouts = "avg", ("NCHW", "NHWC")


class AvgPool3D(_Pooling):
    """The mean of each window of volumes."""

    _pool_type, _layouts = "avg", ("NCDHW", "NDHWC")


class GlobalMaxPool1D(_GlobalPooling):
    """The maximum of each channel of sequences."""

    _pool_type, _layouts = "max", ("NCW", "NWC")


class GlobalMaxPool2D(_GlobalPooling):
    """The maximum of each channel of images."""

    _pool_type, _layouts = "max", ("NCHW", "NHWC")


class GlobalMaxPool3D(_GlobalPooling):
    """The maximum of each channel of volumes."""

    _pool_type, _layouts = "max", ("NCDHW", "NDHWC")


class GlobalAvgPool1D(_GlobalPooling):
    """The mean of each channel of sequences."""

    _pool_type, _layouts = "avg", ("NCW", "NWC")


class GlobalAvgPool2D(_GlobalPooling):
    """The mean of each channel of images."""

    _pool_type, _layouts = "avg", ("NCHW", "NHWC")


class GlobalAvgPool3D(_GlobalPooling):
    """The mean of each channel of volumes."""

    _pool_type, _layouts = "avg", ("NCDHW", "NDHWC")


class ReflectionPad2D(HybridBlock):
    """Pads images with their mirror images: by one width all round, or by two for each of the four axes."""

    def __init__(self, padding: Sizes = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._padding = (0,) * 4 + (padding,) * 4 if isinstance(padding, int) else per_axis("padding", padding, 8)

    @built_in
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.pad(x, mode="reflect", pad_width=self._padding)
