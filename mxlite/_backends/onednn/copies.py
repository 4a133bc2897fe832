"""Reorders between layouts, and concatenation."""

from mxlite._backends.geometry import is_padded
from mxlite._backends.onednn.builder import UnsupportedError, onednn_kernel
from mxlite._backends.onednn.views import around, common_layout
from mxlite._core import onednn
from mxlite._ops.movement.convert import Convert
from mxlite._ops.movement.join import Concat
from mxlite._ops.movement.reshape import Reshaping
from mxlite._runtime import Call, Input, Plan, Spec, Storage

# oneDNN rounds and saturates where a cast truncates and wraps, and may take int32 through float32.
_EXACT_CASTS = {
    ("float32", "float32"),
    ("int8", "int8"),
    ("uint8", "uint8"),
    ("int8", "float32"),
    ("uint8", "float32"),
    ("int32", "float32"),
}


@onednn_kernel(Convert, storage=Storage.DENSE | Storage.STRIDED | Storage.OPAQUE, any_dtype=True)
def reorder(op: Convert, call: Call) -> Plan:
    return _reorder(call.inputs[0], call.outputs[0])


@onednn_kernel(Reshaping, any_dtype=True)
def reshape(op: Reshaping, call: Call) -> Plan:
    data = call.inputs[0]
    # In dense memory the new shape is only another reading of the old one.
    return _reorder(data, data.dense())._replace(outputs=[call.outputs[0].dense()])


def _reorder(source: Spec, destination: Spec) -> Plan:
    if (source.dtype.name, destination.dtype.name) not in _EXACT_CASTS:
        raise UnsupportedError(f"oneDNN has no exact conversion from {source.dtype} to {destination.dtype}")
    primitive = onednn.reorder(source, destination)
    is_opaque = source.layout is not None or destination.layout is not None
    moves = not source.same_memory(destination._replace(dtype=source.dtype))
    return Plan(primitive, primitive.implementation, [Input(0, source)], reorders=int(is_opaque and moves))


@onednn_kernel(Concat)
def concat(op: Concat, call: Call) -> Plan:
    layout = common_layout(call, list(call.inputs))
    if op.dim % call.outputs[0].ndim == 1 and any(is_padded(part.in_layout(layout)) for part in call.inputs[:-1]):
        layout = "nhwc"  # The padding would lie between the parts.
    parts, out = [part.in_layout(layout) for part in call.inputs], call.outputs[0].in_layout(layout)
    primitive = onednn.concat([around(part, op.dim) for part in parts], 1, around(out, op.dim))
    return Plan(primitive, primitive.implementation, list(map(Input, range(len(parts)), parts)), [out])
