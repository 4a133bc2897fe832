"""Recurrent layers that run a whole sequence as one call of the RNN operator."""

import functools
from collections.abc import Callable
from typing import Any

from mxlite import nd, symbol
from mxlite._ops.layers.recurrent import RNN as RNNOperator
from mxlite._runtime.dialect import built_in
from mxlite.errors import FailedCheckError, InvalidValueError
from mxlite.gluon._hybrid import HybridBlock
from mxlite.gluon.rnn._cells import make_states


class _Layer(HybridBlock):
    """Called with a sequence it returns the outputs, and called with states too, the outputs and the last states."""

    def __init__(
        self,
        mode: str,
        hidden_size: int,
        num_layers: int,
        layout: str,
        dropout: float,
        bidirectional: bool,
        input_size: int,
        initializers: dict[str, Any],
        dtype: Any,
        attributes: dict[str, Any],
        use_sequence_length: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if layout not in ("TNC", "NTC"):
            raise FailedCheckError(f"layout is {layout!r}, expected 'TNC' or 'NTC'")
        self._hidden_size, self._num_layers, self._layout, self._dtype = hidden_size, num_layers, layout, dtype
        self._attributes = attributes | {
            "state_size": hidden_size,
            "num_layers": num_layers,
            "mode": mode,
            "p": dropout,
        }
        self._attributes |= {"bidirectional": bidirectional, "use_sequence_length": use_sequence_length}
        operator = self._operator
        offsets = {}
        for index, cell in enumerate(operator.layout(input_size)):
            layer, direction = divmod(index, operator.directions)
            for kind in sorted(cell, key=lambda kind: kind == "h2r_weight"):  # The projection comes last.
                name, shape = f"{'lr'[direction]}{layer}_{kind}", cell[kind].shape
                options = {"shape": shape, "init": initializers[kind], "dtype": dtype, "allow_deferred_init": True}
                setattr(self, name, self.params.get(name, **options))
                offsets[name] = cell[kind].offset
        self._flat_order = sorted(offsets, key=offsets.__getitem__)

    @functools.cached_property
    def _operator(self) -> RNNOperator:
        return RNNOperator(**self._attributes)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_operator"}

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Any]:
        """Name the parameters as files do, which is as those of a stack of cells."""
        names = {}
        for name, parameter in self._reg_params.items():
            cell, _, kind = name.partition("_")
            path = [prefix, "_unfused", cell[1:], f"{cell[0]}_cell" * self._operator.bidirectional, kind]
            names[".".join(filter(None, path))] = parameter
        return names

    def cast(self, dtype: Any) -> None:
        super().cast(dtype)
        self._dtype = dtype

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        """Describe the shape, layout and dtype of each state."""
        operator = self._operator
        sizes = [operator.output_size, operator.state_size][: len(operator.state_names)]
        cells = operator.num_layers * operator.directions
        return [{"shape": (cells, batch_size, size), "__layout__": "LNC", "dtype": self._dtype} for size in sizes]

    def begin_state(self, batch_size: int = 0, func: Callable[..., Any] = nd.zeros, **kwargs: Any) -> list[Any]:
        """Return the first states, which `func` makes from a name, a shape and `kwargs`."""
        infos = self.state_info(batch_size)
        return make_states((f"{self.prefix}h0_{index}" for index in range(len(infos))), infos, func, kwargs)

    @built_in
    def __call__(self, inputs: Any, states: Any = None, sequence_length: Any = None) -> Any:
        is_array = isinstance(inputs, nd.NDArray)
        if is_array and inputs.ndim != 3:
            raise InvalidValueError(
                f"{self.name}: the input has shape {inputs.shape}, expected the axes {self._layout}"
            )
        batch_size = inputs.shape[self._layout.find("N")] if is_array else 0
        given: Any = [states] if isinstance(states, nd.NDArray | symbol.Symbol) else states
        if given is None:
            given = self.begin_state(batch_size, ctx=inputs.context) if is_array else self.begin_state(0, symbol.zeros)
        elif is_array:
            shapes, expected = [state.shape for state in given], [info["shape"] for info in self.state_info(batch_size)]
            if shapes != expected:
                raise InvalidValueError(f"{self.name}: the states have shapes {shapes}, expected {expected}")
        outputs, last = super().__call__(inputs, list(given), *[sequence_length] * self._operator.use_sequence_length)
        return outputs if states is None else (outputs, last)

    @built_in
    def hybrid_forward(self, F: Any, inputs: Any, states: Any, sequence_length: Any = None, **weights: Any) -> Any:
        def swapped(sequence: Any) -> Any:
            return sequence if self._layout == "TNC" else F.swapaxes(sequence, dim1=0, dim2=1)

        flat = F._rnn_param_concat(*(weights[name].reshape((-1,)) for name in self._flat_order), dim=0)
        outputs, *last = F.RNN(
            swapped(inputs), flat, *states, sequence_length=sequence_length, state_outputs=True, **self._attributes
        )
        return swapped(outputs), last

    def __repr__(self) -> str:
        operator, features = self._operator, self._reg_params["l0_i2h_weight"].shape[1]
        notes = [f"num_layers={operator.num_layers}"] * (operator.num_layers != 1)
        notes += [f"dropout={operator.p}"] * bool(operator.p) + ["bidirectional"] * operator.bidirectional
        return (
            f"{type(self).__name__}({', '.join([f'{features or None} -> {self._hidden_size}', self._layout, *notes])})"
        )


def _initializers(*given: Any) -> dict[str, Any]:
    return dict(zip(["i2h_weight", "h2h_weight", "i2h_bias", "h2h_bias", "h2r_weight"], given, strict=False))


class RNN(_Layer):
    """Layers of Elman cells, whose `activation` is 'relu' or 'tanh'."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        activation: str = "relu",
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        shape = hidden_size, num_layers, layout, dropout, bidirectional, input_size
        inits = _initializers(
            i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        )
        super().__init__(f"rnn_{activation}", *shape, inits, dtype, {}, **kwargs)


class LSTM(_Layer):
    """Layers of long short-term memory, whose states are the outputs and the cells."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        projection_size: int | None = None,
        h2r_weight_initializer: Any = None,
        state_clip_min: float | None = None,
        state_clip_max: float | None = None,
        state_clip_nan: bool = False,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        shape = hidden_size, num_layers, layout, dropout, bidirectional, input_size
        biases = i2h_bias_initializer, h2h_bias_initializer
        inits = _initializers(i2h_weight_initializer, h2h_weight_initializer, *biases, h2r_weight_initializer)
        attributes: dict[str, Any] = {"projection_size": projection_size or None, "lstm_state_clip_nan": state_clip_nan}
        attributes |= {"lstm_state_clip_min": state_clip_min, "lstm_state_clip_max": state_clip_max}
        super().__init__("lstm", *shape, inits, dtype, attributes, **kwargs)


class GRU(_Layer):
    """Layers of gated recurrent units."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        shape = hidden_size, num_layers, layout, dropout, bidirectional, input_size
        inits = _initializers(
            i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        )
        super().__init__("gru", *shape, inits, dtype, {}, **kwargs)
