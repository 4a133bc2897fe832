"""The fused recurrent network, and the layout of its flat parameter vector."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from mxlite._core import NDArray
from mxlite._ops.arithmetic import Array
from mxlite._ops.checks import (
    check_at_least,
    check_floating,
    check_probability,
    check_rank,
    check_same_dtype,
    check_shape,
)
from mxlite._ops.headroom import at_least_float32
from mxlite._ops.layers.recurrent_scan import GATES, Mode, Scan
from mxlite._ops.movement.join import Concat
from mxlite._ops.movement.sequence import Given, check_lengths, name_optional
from mxlite._runtime import Operator, Shape, Spec, calls, config, operator
from mxlite._runtime.config import Settings
from mxlite.errors import InvalidValueError

# The layout lists every layer, so an absurd count in a damaged file must be refused before it is made.
_MAX_LAYERS = 4096


class Block(NamedTuple):
    """Where one weight matrix or bias lies in the flat parameter vector."""

    offset: int
    shape: Shape

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape)

    def of(self, parameters: Array) -> Array:
        return parameters[self.offset : self.end].reshape(self.shape)


@operator("RNN", inputs=["data", "parameters", "state", "state_cell?", "sequence_length?"])
class RNN(Operator):
    """Run `num_layers` recurrent layers over `data`, which is (time, batch, features).

    `parameters` holds all weights and then all biases, with gates in the order i, f, g, o for 'lstm' and
    r, z, n for 'gru'. States are (layers * directions, batch, size), and `state_outputs` returns the last ones too.
    An 'lstm' also takes `state_cell`, which it may clip, and may project its output to `projection_size`.
    With `use_sequence_length`, a sequence's states stop at its length and its later outputs are 0.
    In training, `p` is the probability of dropout between layers.
    """

    state_size: int
    num_layers: int
    bidirectional: bool = False
    mode: Mode
    p: float = 0.0
    state_outputs: bool = False
    projection_size: int | None = None
    lstm_state_clip_min: float | None = None
    lstm_state_clip_max: float | None = None
    lstm_state_clip_nan: bool = False
    use_sequence_length: bool = False

    @property
    def directions(self) -> int:
        return 2 if self.bidirectional else 1

    @property
    def output_size(self) -> int:
        """Return the features that one direction of a layer gives."""
        return self.projection_size or self.state_size

    @property
    def state_names(self) -> list[str]:
        return ["state", "state_cell"] if self.mode == "lstm" else ["state"]

    def layout(self, features: int) -> list[dict[str, Block]]:
        """Locate the parameters of each cell, for data of that many `features`.

        Cells are in the order of the states: by layer, then by direction. Each has i2h_weight, h2h_weight,
        h2r_weight if it projects, i2h_bias and h2h_bias. Gates are stacked on the first axis.
        """
        rows = GATES[self.mode] * self.state_size
        cells: list[dict[str, Block]] = [{} for _ in range(self.num_layers * self.directions)]
        offset = 0

        def place(cell: dict[str, Block], name: str, *shape: int) -> None:
            nonlocal offset
            cell[name] = Block(offset, shape)
            offset = cell[name].end

        for index, cell in enumerate(cells):
            place(cell, "i2h_weight", rows, features if index < self.directions else self.directions * self.output_size)
            place(cell, "h2h_weight", rows, self.output_size)
            if self.projection_size is not None:
                place(cell, "h2r_weight", self.projection_size, self.state_size)
        for cell in cells:
            place(cell, "i2h_bias", rows)
            place(cell, "h2h_bias", rows)
        return cells

    def used_inputs(self) -> list[str]:
        return ["data", "parameters", *self.state_names, *["sequence_length"] * self.use_sequence_length]

    def output_names(self) -> list[str]:
        states = ["state_output", "statecell_output"][: len(self.state_names)]
        return ["output", *states] if self.state_outputs else ["output"]

    def parameters(self, data: Spec) -> dict[str, Shape]:
        self._check_attributes()
        check_rank(data, 3, 3)
        _, batch, features = data.shape
        cells = self.layout(features)
        shapes = {
            "parameters": (cells[-1]["h2h_bias"].end,),
            "state": (len(cells), batch, self.output_size),
            "state_cell": (len(cells), batch, self.state_size),
            "sequence_length": (batch,),
        }
        return {name: shapes[name] for name in self.used_inputs()[1:]}

    def _check_attributes(self) -> None:
        check_at_least(1, state_size=self.state_size, num_layers=self.num_layers)
        if self.num_layers > _MAX_LAYERS:
            raise InvalidValueError(f"num_layers is {self.num_layers}, expected at most {_MAX_LAYERS}")
        check_probability(self.p)
        for name in ("projection_size", "lstm_state_clip_min", "lstm_state_clip_max"):
            if self.mode != "lstm" and getattr(self, name) is not None:
                raise InvalidValueError(f"{name} is {getattr(self, name)}, but only mode 'lstm' has one")
        if self.projection_size is not None:
            check_at_least(1, projection_size=self.projection_size)
        low, high = self.lstm_state_clip_min, self.lstm_state_clip_max
        if (low, high) != (None, None) and (low is None or high is None or not low <= high):
            raise InvalidValueError(
                f"lstm_state_clip_min is {low} and lstm_state_clip_max is {high}, expected both, in order, or neither"
            )

    def _optional(self, given: Sequence[Given | None]) -> dict[str, Given]:
        reason = f"mode is {self.mode!r} and use_sequence_length is {self.use_sequence_length}"
        return name_optional(self.used_inputs()[3:], given, reason)

    def infer(self, data: Spec, parameters: Spec, state: Spec, *optional: Spec | None) -> list[Spec]:
        check_floating(data)
        expected = self.parameters(data)
        arrays = {"parameters": parameters, "state": state, **self._optional(optional)}
        if self.use_sequence_length:
            check_lengths("sequence_length", arrays.pop("sequence_length"), data.shape[1])
        reason = (
            f"{self.mode} has num_layers {self.num_layers}, state_size {self.state_size}, projection_size "
            f"{self.projection_size} and bidirectional {self.bidirectional}, and data is {data.shape}"
        )
        for name, array in arrays.items():
            check_shape(name, array, expected[name], reason)
        check_same_dtype({"data": data, **arrays})
        output = Spec((*data.shape[:2], self.directions * self.output_size), data.dtype)
        return [output, *(arrays[name] for name in self.state_names if self.state_outputs)]

    def scan(self, index: int) -> Scan:
        """Return the scan that runs cell number `index`."""
        return Scan(**self._scan_attributes(index))

    def _scan_attributes(self, index: int) -> dict[str, Any]:
        return {
            "mode": self.mode,
            "state_size": self.state_size,
            "projection_size": self.projection_size,
            "reverse": index % self.directions == 1,
            "clip_min": self.lstm_state_clip_min,
            "clip_max": self.lstm_state_clip_max,
            "clip_nan": self.lstm_state_clip_nan,
            "use_sequence_length": self.use_sequence_length,
        }

    def reference(self, data: Array, parameters: Array, state: Array, *optional: Array | None) -> list[Array]:
        given = {"state": state, **self._optional(optional)}
        outputs, last_states = [], []
        for index, cell in enumerate(self.layout(data.shape[2])):
            arrays = given | {name: given[name][index : index + 1] for name in self.state_names}
            arrays |= {"data": data} | {name: block.of(parameters) for name, block in cell.items()}
            output, *states = self.scan(index).reference(*map(arrays.get, Scan.input_names()))
            outputs.append(output)
            last_states.append(states)
            if len(outputs) == self.directions:
                data, outputs = np.concatenate(outputs, axis=2), []
        return [data, *map(np.concatenate, zip(*last_states, strict=True))] if self.state_outputs else [data]

    def expands(self, settings: Settings) -> bool:
        return settings.recording or (settings.training and self.p > 0 and self.num_layers > 1)

    def expand(self, data: NDArray, parameters: NDArray, state: NDArray, *optional: NDArray | None) -> list[NDArray]:
        layout = self.layout(data.shape[2])
        blocks = sorted(block for cell in layout for block in cell.values())
        parts = calls._split_v2(parameters, indices=[block.offset for block in blocks], axis=0)
        weights = {block: part._view(block.shape) for block, part in zip(blocks, parts, strict=True)}
        cells = [{name: weights[block] for name, block in cell.items()} for cell in layout]
        return self.run(data, cells, state, *optional)

    def run(
        self, data: NDArray, cells: Sequence[Mapping[str, NDArray]], state: NDArray, *optional: NDArray | None
    ) -> list[NDArray]:
        """Compute the outputs from each cell's own arrays, which are named and ordered as in `layout`.

        A caller that holds them apart so saves joining them, splitting their gradient, and packing them anew.
        """
        self._check_attributes()
        given = {"state": state, **self._optional(optional)}
        states = {name: given.pop(name) for name in self.state_names}
        for name, array in states.items():  # Each scan checks the other axes.
            check_shape(name, array._dense_spec, (len(cells), *array.shape[1:]), "it has a row for each cell")
        if all(array.dtype == np.float16 for array in (data, *states.values(), *cells[0].values())):
            # The gradient reads the gates and cells of every step, which float16 would round or overflow.
            wide = [{name: at_least_float32(array) for name, array in cell.items()} for cell in cells]
            inputs = (array if array is None else at_least_float32(array) for array in (state, *optional))
            return [each.astype(np.float16) for each in self.run(at_least_float32(data), wide, *inputs)]  # type: ignore[arg-type]
        settings = config.settings()
        if self.use_sequence_length:  # A NaN in the padding would reach the gradient of the weights.
            data = calls.SequenceMask(data, given["sequence_length"], use_sequence_length=True)
        outputs: list[NDArray] = []
        last_states = []
        for index, cell in enumerate(cells):
            if index and not outputs and settings.training and self.p > 0:
                data = calls.Dropout(data, p=self.p)
            arrays = {**cell, **given} | {name: array[index : index + 1] for name, array in states.items()}
            results = calls._rnn_scan(data, **arrays, **self._scan_attributes(index), saves=settings.recording)
            output, *rest = cast(list[NDArray], results)
            outputs.append(output)
            last_states.append(rest[: len(states)])
            if len(outputs) == self.directions:
                data, outputs = _joined(outputs, 2), []
        return [data, *(_joined(each, 0) for each in zip(*last_states, strict=True) if self.state_outputs)]


def _joined(parts: Sequence[NDArray], axis: int) -> NDArray:
    return calls.Concat(*parts, dim=axis) if len(parts) > 1 else parts[0]


@operator("_rnn_param_concat", inputs=["*data"])
class RNNParamConcat(Concat):
    """Concatenate, under the name with which Gluon's recurrent layers join their parameters."""
