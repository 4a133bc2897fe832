"""One step of each kind of cell.

A step starts from `sums`: two linear functions, dense or convolutional, of the input and of the first state. They
stack the gates on `axis`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

Step: TypeAlias = tuple[Any, list[Any]]  # The output and the next states.

# In the order in which weights stack them.
GATE_NAMES = {"rnn": ("",), "lstm": ("_i", "_f", "_c", "_o"), "gru": ("_r", "_z", "_o")}


def activate(F: Any, data: Any, activation: Any, **options: Any) -> Any:
    """Apply an activation that is given by name, as a function or as a block."""
    if isinstance(activation, str):
        return F.Activation(data, act_type=activation, **options)
    return activation(data) if hasattr(activation, "collect_params") else activation(data, **options)


def linear(F: Any, name: str, weights: Mapping[str, Any], rows: int, data: Any, hidden: Any) -> list[Any]:
    """Return dense sums. `weights` has the parameters by their names without a prefix."""
    return [
        F.FullyConnected(source, weights[f"{part}_weight"], weights[f"{part}_bias"], num_hidden=rows, name=name + part)
        for part, source in [("i2h", data), ("h2h", hidden)]
    ]


def plain(F: Any, name: str, sums: Sequence[Any], activation: Any) -> Step:
    output = activate(F, F.elemwise_add(*sums), activation, name=f"{name}out")
    return output, [output]


def lstm(
    F: Any,
    name: str,
    sums: Sequence[Any],
    states: Sequence[Any],
    activation: Any = "tanh",
    gate_activation: Any = "sigmoid",
    axis: int = 1,
    output_name: str = "out",
) -> Step:
    parts = F.split(F.elemwise_add(*sums), num_outputs=4, axis=axis, name=f"{name}slice")
    admit, keep, candidate, emit = (
        activate(F, part, activation if gate == "c" else gate_activation, name=name + gate)
        for gate, part in zip("ifco", parts, strict=True)
    )
    cell = F.elemwise_add(F.elemwise_mul(keep, states[1]), F.elemwise_mul(admit, candidate), name=f"{name}state")
    output = F.elemwise_mul(emit, activate(F, cell, activation), name=name + output_name)
    return output, [output, cell]


def gru(F: Any, name: str, sums: Sequence[Any], states: Sequence[Any], activation: Any = "tanh", axis: int = 1) -> Step:
    of_data, of_state = (F.split(stacked, num_outputs=3, axis=axis) for stacked in sums)
    reset, keep = (F.sigmoid(F.elemwise_add(of_data[gate], of_state[gate])) for gate in range(2))
    candidate = activate(F, F.elemwise_add(of_data[2], F.elemwise_mul(reset, of_state[2])), activation)
    output = F.elemwise_add(F.elemwise_mul(1 - keep, candidate), F.elemwise_mul(keep, states[0]), name=f"{name}out")
    return output, [output]


def zoneout(F: Any, new: Any, old: Any, rate: float) -> Any:
    """In training, keep each element of `old`, by default zeros, with probability `rate`."""
    if not rate:
        return new
    return F.where(F.Dropout(F.ones_like(new), p=rate), new, F.zeros_like(new) if old is None else old)
