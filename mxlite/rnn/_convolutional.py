"""Cells whose input and states are images."""

from collections.abc import Sequence
from typing import Any

from mxlite import symbol
from mxlite.errors import FailedCheckError
from mxlite.gluon.rnn import _steps as steps
from mxlite.gluon.rnn._steps import Step
from mxlite.rnn._cells import _GatedCell
from mxlite.symbol import Symbol


def _leaky(data: Symbol, **options: Any) -> Any:
    return symbol.LeakyReLU(data, act_type="leaky", slope=0.2, **options)


class BaseConvRNNCell(_GatedCell):
    """A cell that convolves its input, a batch of `input_shape`, and its state, which has `num_hidden` channels."""

    def __init__(
        self,
        input_shape: Sequence[int],
        num_hidden: int,
        h2h_kernel: Sequence[int] = (3, 3),
        h2h_dilate: Sequence[int] = (1, 1),
        i2h_kernel: Sequence[int] = (3, 3),
        i2h_stride: Sequence[int] = (1, 1),
        i2h_pad: Sequence[int] = (1, 1),
        i2h_dilate: Sequence[int] = (1, 1),
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        activation: Any = None,
        prefix: str | None = None,
        params: Any = None,
        conv_layout: str = "NCHW",
    ) -> None:
        super().__init__(
            num_hidden,
            f"Conv{self._kind.upper()}_" if prefix is None else prefix,
            params,
            i2h_weight=i2h_weight_initializer,
            h2h_weight=h2h_weight_initializer,
            i2h_bias=i2h_bias_initializer,
            h2h_bias=h2h_bias_initializer,
        )
        if not all(extent % 2 for extent in h2h_kernel):
            raise FailedCheckError(f"h2h_kernel is {h2h_kernel}, expected odd extents, so that states keep their size")
        h2h_pad = tuple(extent // 2 * gap for extent, gap in zip(h2h_kernel, h2h_dilate, strict=True))
        self._windows: dict[str, dict[str, Any]] = {
            "i2h": {"kernel": i2h_kernel, "stride": i2h_stride, "pad": i2h_pad, "dilate": i2h_dilate},
            "h2h": {"kernel": h2h_kernel, "pad": h2h_pad, "dilate": h2h_dilate},
        }
        self._activation, self._conv_layout = activation or _leaky, conv_layout
        sums = self._convolve("", "i2h", symbol.var("data"))
        self._state_shape = (0, num_hidden, *sums.infer_shape(data=input_shape)[1][0][2:])

    def _convolve(self, name: str, part: str, source: Symbol) -> Any:
        weight, bias = self._weights[f"{part}_weight"], self._weights[f"{part}_bias"]
        options = {"num_filter": len(self._gate_names) * self._num_hidden, "layout": self._conv_layout}
        return symbol.Convolution(source, weight, bias, name=name + part, **options | self._windows[part])

    def _state_info(self, batch_size: int) -> list[dict[str, Any]]:
        return [{"shape": self._state_shape, "__layout__": self._conv_layout} for _ in super()._state_info(batch_size)]

    def _sums(self, name: str, inputs: Symbol, hidden: Symbol) -> list[Symbol]:
        return [self._convolve(name, "i2h", inputs), self._convolve(name, "h2h", hidden)]


class ConvRNNCell(BaseConvRNNCell):
    """A convolutional Elman cell. By default its activation is a leaky ReLU, as is that of the other two."""

    _kind = "rnn"

    def __call__(self, inputs: Symbol, states: Any) -> Step:
        return steps.plain(symbol, *self._begin_step(inputs, states), self._activation)


class ConvLSTMCell(BaseConvRNNCell):
    """A convolutional long short-term memory."""

    _kind = "lstm"

    def __call__(self, inputs: Symbol, states: Any) -> Step:
        return steps.lstm(symbol, *self._begin_step(inputs, states), states, self._activation)


class ConvGRUCell(BaseConvRNNCell):
    """A convolutional gated recurrent unit."""

    _kind = "gru"

    def __call__(self, inputs: Symbol, states: Any) -> Step:
        return steps.gru(symbol, *self._begin_step(inputs, states), states, self._activation)
