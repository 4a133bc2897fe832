"""Recurrent networks, single scans, and a scan's gradient."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from mxlite import _core
from mxlite._backends.dtypes import require_float32
from mxlite._core import recurrent
from mxlite._ops.layers.recurrent import RNN
from mxlite._ops.layers.recurrent_scan import WEIGHTS, Scan, ScanBackward, Scanning
from mxlite._runtime import Call, Decline, Input, Packed, Plan, kernel


class ScanShape(NamedTuple):
    """This and the next are the structs of kernels/native/recurrent/kernels.h."""

    kind: recurrent.CellKind
    steps: int
    batch: int
    features: int
    size: int
    is_reversed: bool


class NetworkCell(NamedTuple):
    shape: ScanShape
    weights: Sequence[tuple[int, int]]


def _declined(op: Scanning, call: Call) -> Decline | None:
    if op.use_sequence_length:
        return Decline("use_sequence_length is True; it runs every sequence to the end")
    if op.projection_size is not None:
        return Decline(f"projection_size is {op.projection_size}; it does not project")
    if op.clip_min is not None:
        return Decline(f"lstm_state_clip_min is {op.clip_min}; it does not clip states")
    return require_float32(call.inputs[0])


def _shape(op: Scanning, call: Call, features: int) -> ScanShape:
    steps, batch, _ = call.inputs[0].shape
    return ScanShape(getattr(recurrent.CellKind, op.mode), steps, batch, features, op.state_size, op.reverse)


def _plan(call: Call, plans: "_core.products.LayerKernels", sources: int, key: Hashable | None) -> Plan:
    """Plan a call on data, that many `sources` of weights, and states. Without a `key`, no packing is kept."""
    native, pack, nbytes = plans
    data, *rest = (Input(position, spec) for position, spec in enumerate(call.inputs))
    name, weights = f"recurrent:{_core.active_isa()}", rest[:sources]
    packed = weights if key is None else [Packed(pack, weights, nbytes, (name, key))]
    return Plan(native, name, [data, *rest[sources:], *packed])


@kernel(RNN, backend="loops")
def network(op: RNN, call: Call) -> Plan | Decline:
    if declined := _declined(op.scan(0), call):
        return declined
    layout = op.layout(call.inputs[0].shape[2])
    cells = [
        NetworkCell(
            _shape(op.scan(index), call, cell["i2h_weight"].shape[1]), [(0, cell[name].offset) for name in WEIGHTS]
        )
        for index, cell in enumerate(layout)
    ]
    plans = recurrent.network(cells, op.directions, op.state_outputs, False, call.threads)
    return _plan(call, plans, 1, (op.num_layers, op.directions, *layout[0].values()))


@kernel(Scan, backend="loops")
def scan(op: Scan, call: Call) -> Plan | Decline:
    if declined := _declined(op, call):
        return declined
    sources = [(source, 0) for source in range(len(WEIGHTS))]
    cell = NetworkCell(_shape(op, call, call.inputs[0].shape[2]), sources)
    plans = recurrent.network([cell], 1, True, op.saves, call.threads)
    return _plan(call, plans, len(WEIGHTS), None if op.saves else "scan")


@kernel(ScanBackward, backend="loops")
def scan_gradient(op: ScanBackward, call: Call) -> Plan | Decline:
    if declined := _declined(op, call):
        return declined
    native = recurrent.scan_gradient(_shape(op, call, call.inputs[0].shape[2]), call.threads)
    return Plan(native, f"recurrent:{_core.active_isa()}")
