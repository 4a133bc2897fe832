"""The builder for depth_to_space and space_to_depth, which in memory are transposes of six axes."""

from mxlite._backends.geometry import ANY_LAYOUT
from mxlite._backends.native.movement.copies import rearrange
from mxlite._ops.movement.rearrange import Transpose
from mxlite._ops.movement.resize import DepthToSpace, SpaceToDepth
from mxlite._runtime import Call, Decline, Input, Plan, Spec, kernel

# The axes in memory of the deep array and of the wide one. Within a block of pixels, i is the row and j the column.
_ORDERS = {"dense": ("nijchw", "nchiwj"), "nhwc": ("nhwijc", "nhiwjc")}


@kernel(DepthToSpace, SpaceToDepth, backend="loops", storage=ANY_LAYOUT)
def pixel_blocks(op: DepthToSpace | SpaceToDepth, call: Call) -> Plan | Decline:
    layout = "nhwc" if call.inputs[0].layout else "dense"
    data, out = (spec.in_layout(layout) for spec in (*call.inputs, *call.outputs))
    deep, wide = (data, out) if isinstance(op, DepthToSpace) else (out, data)
    read, written = _ORDERS[layout][:: 1 if deep is data else -1]
    extents = dict(zip("nchwij", (*wide.shape[:2], *deep.shape[2:], op.block_size, op.block_size), strict=True))
    source, target = (Spec(tuple(extents[axis] for axis in order), data.dtype) for order in (read, written))
    copy = rearrange(
        Transpose(axes=tuple(map(read.index, written))), call._replace(inputs=(source,), outputs=(target,))
    )
    return copy if isinstance(copy, Decline) else Plan(copy.native, copy.kernel, [Input(0, data)], [out])
