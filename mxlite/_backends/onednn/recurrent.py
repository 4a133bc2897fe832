"""Recurrent networks, single scans, and a scan's gradient."""

from collections.abc import Sequence

from mxlite._backends.onednn.builder import UnsupportedError, dense_inputs, onednn_kernel
from mxlite._backends.onednn.guards import with_fallback
from mxlite._core import onednn
from mxlite._ops.layers.recurrent import RNN, Block
from mxlite._ops.layers.recurrent_scan import GATES, Scan, ScanBackward, Scanning
from mxlite._runtime import Call, Packed, Plan, Shape, Storage


def _require_plain(op: Scanning) -> None:
    if op.use_sequence_length:
        raise UnsupportedError("use_sequence_length is True; oneDNN runs every sequence to the end")
    if op.clip_min is not None:
        raise UnsupportedError(f"lstm_state_clip_min is {op.clip_min}; oneDNN does not clip states")


@onednn_kernel(RNN, storage=Storage.DENSE)
def rnn(op: RNN, call: Call) -> Plan:
    _require_plain(op.scan(0))
    return _network(op, op, call, sources=[1], first_state=2)


@onednn_kernel(Scan, storage=Storage.DENSE)
def scan(op: Scan, call: Call) -> Plan:
    _require_plain(op)
    if op.saves:
        raise UnsupportedError("saves is True; oneDNN does not show its gates")
    attributes = {name: getattr(op, name) for name in ("mode", "state_size", "projection_size")}
    network = RNN(num_layers=1, state_outputs=True, **attributes)
    position = [name for place, name in enumerate(op.input_names()) if place not in call.absent].index
    (cell,) = network.layout(call.inputs[0].shape[2])
    return _network(op, network, call, sources=list(map(position, cell)), first_state=position("state"))


def _network(op: RNN | Scan, network: RNN, call: Call, sources: Sequence[int], first_state: int) -> Plan:
    """Plan a call whose inputs at `sources`, laid end to end, are the parameters of `network`."""
    data, directions = call.inputs[0], network.directions
    cells = network.layout(data.shape[2])
    native, implementation, packer, nbytes, packed_format = onednn.recurrent(
        op.mode,
        data.shape,
        directions,
        op.state_size,
        network.output_size,
        [_layer(network, cells[first : first + directions]) for first in range(0, len(cells), directions)],
        network.state_outputs,
        isinstance(op, Scan) and op.reverse,
        tuple(call.inputs[source].size for source in sources),
        first_state,
    )
    key = "onednn rnn", GATES[op.mode], network.num_layers, tuple(cells[0].values()), directions, packed_format
    packed = Packed(packer, dense_inputs(call, sources), nbytes, key)
    # Even the implementation that oneDNN calls "ref" is built on its matrix products, so none is refused.
    # Two LSTM layers of 200 units over 35 steps take 2 ms at batch 1, and 9 ms in NumPy (one thread, AVX2).
    return with_fallback(op, call, Plan(native, implementation, [packed, *dense_inputs(call, range(len(call.inputs)))]))


@onednn_kernel(ScanBackward, storage=Storage.DENSE)
def scan_gradient(op: ScanBackward, call: Call) -> Plan:
    _require_plain(op)
    if op.projection_size:
        raise UnsupportedError(f"projection_size is {op.projection_size}; only plain cells have a gradient here")
    steps, batch, features = call.inputs[0].shape
    shape = onednn.RecurrentScan(op.mode, steps, batch, features, GATES[op.mode], op.state_size, op.reverse)
    return with_fallback(op, call, Plan(*onednn.recurrent_gradient(shape, tuple(spec.size for spec in call.inputs))))


def _layer(op: RNN, cells: Sequence[dict[str, Block]]) -> onednn.RecurrentLayer:
    """Locate the gates of a layer's cells, in oneDNN's order."""

    def offsets(*parts: tuple[str, int] | None) -> Shape:
        return tuple(-1 if part is None else start(cell[part[0]], part[1]) for cell in cells for part in parts)

    def start(block: Block, gate: int) -> int:
        return block.offset + gate * (block.end - block.offset) // GATES[op.mode]

    def gates(name: str) -> list[tuple[str, int]]:
        # In oneDNN's GRU the update gate comes before the reset gate.
        return [(name, gate) for gate in ((1, 0, 2) if op.mode == "gru" else range(GATES[op.mode]))]

    if op.mode == "gru":  # The reset gate scales the candidate's second bias, so that one stays apart.
        *summed, apart = gates("h2h_bias")
        biases = offsets(*gates("i2h_bias"), apart), offsets(*summed, None, None)
    else:
        biases = offsets(*gates("i2h_bias")), offsets(*gates("h2h_bias"))
    projections = offsets(("h2r_weight", 0)) if op.projection_size else ()
    return onednn.RecurrentLayer(offsets(*gates("i2h_weight")), offsets(*gates("h2h_weight")), projections, *biases)
