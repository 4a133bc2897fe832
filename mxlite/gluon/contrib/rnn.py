"""Further recurrent cells: with variational dropout, with a projection, and convolutional."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

from mxlite._runtime.dialect import built_in
from mxlite.errors import FailedCheckError
from mxlite.gluon.rnn import _steps as steps
from mxlite.gluon.rnn import _unrolling as unrolling
from mxlite.gluon.rnn._cells import BidirectionalCell, GatedCell, ModifierCell, RecurrentCell
from mxlite.gluon.rnn._steps import Step

__all__ = [
    "Conv1DGRUCell",
    "Conv1DLSTMCell",
    "Conv1DRNNCell",
    "Conv2DGRUCell",
    "Conv2DLSTMCell",
    "Conv2DRNNCell",
    "Conv3DGRUCell",
    "Conv3DLSTMCell",
    "Conv3DRNNCell",
    "LSTMPCell",
    "VariationalDropoutCell",
]

_Extents: TypeAlias = int | Sequence[int]


class VariationalDropoutCell(ModifierCell):
    """Drops the same elements at every step: of the input, the first state and the output of `base_cell`.

    `unroll` draws new masks. When stepping by hand, call `reset` between sequences.
    """

    def __init__(
        self, base_cell: RecurrentCell, drop_inputs: float = 0.0, drop_states: float = 0.0, drop_outputs: float = 0.0
    ) -> None:
        if drop_states and isinstance(base_cell, BidirectionalCell):
            raise FailedCheckError("a BidirectionalCell has no steps for drop_states; wrap the cells within it instead")
        super().__init__(base_cell)
        self.drop_inputs, self.drop_states, self.drop_outputs = drop_inputs, drop_states, drop_outputs

    def _alias(self) -> str:
        return "vardrop"

    def _remembers(self) -> bool:
        return any([self.drop_inputs, self.drop_states, self.drop_outputs]) or super()._remembers()

    def reset(self) -> None:
        super().reset()
        self._masks: dict[str, Any] = {}

    def _drop(self, F: Any, role: str, data: Any, rate: float) -> Any:
        if not rate:
            return data
        if role not in self._masks:
            self._masks[role] = F.Dropout(F.ones_like(data), p=rate)
        return data * self._masks[role]

    @built_in
    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Step:
        states = [*(self._drop(F, "state", first, self.drop_states) for first in states[:1]), *states[1:]]
        output, states = self.base_cell(self._drop(F, "input", inputs, self.drop_inputs), states)
        return self._drop(F, "output", output, self.drop_outputs), states

    def _unroll(self, timeline: unrolling.Timeline, inputs: Any, states: Any, layout: str, merges: bool | None) -> Step:
        if self.drop_states:
            return super()._unroll(timeline, inputs, states, layout, merges)

        # The cell within then unrolls itself, and so may be one that has no steps.
        def dropped(sequence: Any, rate: float) -> Any:
            return timeline.F.Dropout(sequence, p=rate, axes=(timeline.axis,)) if rate else sequence

        inputs = dropped(timeline.shaped(inputs, True), self.drop_inputs)
        outputs, states = unrolling.delegate(self.base_cell, timeline, inputs, states, layout, True)
        return dropped(outputs, self.drop_outputs), states


class LSTMPCell(GatedCell):
    """A long short-term memory whose output, which is its first state too, is projected to `projection_size`."""

    _kind = "lstm"

    def __init__(
        self,
        hidden_size: int,
        projection_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        h2r_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self._projection_size, rows = projection_size, self._rows(hidden_size)
        self._declare(
            hidden_size,
            i2h_weight=((rows, input_size), i2h_weight_initializer),
            h2h_weight=((rows, projection_size), h2h_weight_initializer),
            h2r_weight=((projection_size, hidden_size), h2r_weight_initializer),
            i2h_bias=((rows,), i2h_bias_initializer),
            h2h_bias=((rows,), h2h_bias_initializer),
        )

    def _alias(self) -> str:
        return "lstmp"

    def _state_info(self, batch_size: int) -> list[dict[str, Any]]:
        sizes = self._projection_size, self._hidden_size
        return [{"shape": (batch_size, size), "__layout__": "NC"} for size in sizes]

    def _step(self, F: Any, name: str, weights: Mapping[str, Any], sums: list[Any], states: Any) -> Step:
        _, (hidden, cell) = steps.lstm(F, name, sums, states, output_name="hidden")
        output = F.FullyConnected(
            hidden, weights["h2r_weight"], no_bias=True, num_hidden=self._projection_size, name=f"{name}out"
        )
        return output, [output, cell]

    def __repr__(self) -> str:
        rows, features = self._reg_params["i2h_weight"].shape
        return f"{type(self).__name__}({features or None} -> {rows} -> {self._projection_size})"


class _ConvCell(GatedCell):
    """A cell that convolves. `input_shape` is one sample's, in `conv_layout`, which by default has channels first.

    The states have `hidden_channels`, and the size that the input has after its convolution.
    """

    _layout: ClassVar[str]

    def __init__(
        self,
        input_shape: Sequence[int],
        hidden_channels: int,
        i2h_kernel: _Extents,
        h2h_kernel: _Extents,
        i2h_pad: _Extents = 0,
        i2h_dilate: _Extents = 1,
        h2h_dilate: _Extents = 1,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        conv_layout: str | None = None,
        activation: Any = "tanh",
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self._activation, self._conv_layout = activation, conv_layout or self._layout
        if sorted(self._conv_layout) != sorted(self._layout) or len(input_shape) != len(self._layout) - 1:
            raise FailedCheckError(
                f"conv_layout is {self._conv_layout!r} and input_shape is {input_shape}, "
                f"expected the axes {self._layout} and an extent for each but N"
            )
        self._gate_axis, sizes = self._conv_layout.index("C"), list(input_shape)
        in_channels, rows = sizes.pop(self._gate_axis - 1), self._rows(hidden_channels)
        of_data = self._window("i2h", kernel=i2h_kernel, dilate=i2h_dilate, pad=i2h_pad)
        of_state = self._window("h2h", kernel=h2h_kernel, dilate=h2h_dilate)
        if not all(extent % 2 for extent in of_state["kernel"]):
            raise FailedCheckError(
                f"h2h_kernel is {h2h_kernel}, expected odd extents, so that the state keeps its size"
            )
        of_state["pad"] = tuple(reach // 2 for reach in _reaches(of_state))
        self._windows = {"i2h": of_data, "h2h": of_state}
        margins = (2 * pad - reach for pad, reach in zip(of_data["pad"], _reaches(of_data), strict=True))
        self._state_size = [size and size + margin for size, margin in zip(sizes, margins, strict=True)]  # 0: unknown.
        self._declare(
            hidden_channels,
            i2h_weight=(self._shape(rows, in_channels, of_data["kernel"]), i2h_weight_initializer),
            h2h_weight=(self._shape(rows, hidden_channels, of_state["kernel"]), h2h_weight_initializer),
            i2h_bias=((rows,), i2h_bias_initializer),
            h2h_bias=((rows,), h2h_bias_initializer),
        )

    def _window(self, part: str, **given: _Extents) -> dict[str, tuple[int, ...]]:
        """Return a convolution's attributes, with a value for each axis of the image."""
        rank = len(self._layout) - 2
        window = {key: tuple(value) if isinstance(value, Sequence) else (value,) * rank for key, value in given.items()}
        for key, extents in window.items():
            if len(extents) != rank:
                raise FailedCheckError(f"{part}_{key} is {extents}, expected one number or {rank}")
        return window

    def _shape(self, count: int, channels: int, size: Sequence[int]) -> tuple[int, ...]:
        return count, *size[: self._gate_axis - 1], channels, *size[self._gate_axis - 1 :]

    def _alias(self) -> str:
        return f"conv_{self._kind}"

    def _state_info(self, batch_size: int) -> list[dict[str, Any]]:
        return self._states_of(self._shape(batch_size, self._hidden_size, self._state_size), self._conv_layout)

    def _sums(self, F: Any, name: str, weights: Mapping[str, Any], inputs: Any, hidden: Any) -> list[Any]:
        options = {"num_filter": self._rows(self._hidden_size), "layout": self._conv_layout}
        return [
            F.Convolution(
                data, weights[f"{part}_weight"], weights[f"{part}_bias"], name=name + part, **window, **options
            )
            for (part, window), data in zip(self._windows.items(), (inputs, hidden), strict=True)
        ]

    def __repr__(self) -> str:
        shape = self._reg_params["i2h_weight"].shape
        mapping = f"{shape[self._gate_axis] or None} -> {shape[0]}"
        return f"{type(self).__name__}({mapping}, {self._activation}, {self._conv_layout})"


def _reaches(window: Mapping[str, Sequence[int]]) -> list[int]:
    """Return how far the kernel's last element lies from its first, on each axis."""
    return [(kernel - 1) * dilate for kernel, dilate in zip(window["kernel"], window["dilate"], strict=True)]


class Conv1DRNNCell(_ConvCell):
    """An Elman cell that convolves signals."""

    _kind, _layout = "rnn", "NCW"


class Conv2DRNNCell(_ConvCell):
    """An Elman cell that convolves images."""

    _kind, _layout = "rnn", "NCHW"


class Conv3DRNNCell(_ConvCell):
    """An Elman cell that convolves volumes."""

    _kind, _layout = "rnn", "NCDHW"


class Conv1DLSTMCell(_ConvCell):
    """A long short-term memory that convolves signals."""

    _kind, _layout = "lstm", "NCW"


class Conv2DLSTMCell(_ConvCell):
    """A long short-term memory that convolves images."""

    _kind, _layout = "lstm", "NCHW"


class Conv3DLSTMCell(_ConvCell):
    """A long short-term memory that convolves volumes."""

    _kind, _layout = "lstm", "NCDHW"


class Conv1DGRUCell(_ConvCell):
    """A gated recurrent unit that convolves signals."""

    _kind, _layout = "gru", "NCW"


class Conv2DGRUCell(_ConvCell):
    """A gated recurrent unit that convolves images."""

    _kind, _layout = "gru", "NCHW"


class Conv3DGRUCell(_ConvCell):
    """A gated recurrent unit that convolves volumes."""

    _kind, _layout = "gru", "NCDHW"
