"""Layers under `precision("int8")`. See kernels/onednn/integer.h."""

import math

from mxlite._backends.onednn.builder import LayerViews, UnsupportedError, layer_plan
from mxlite._backends.onednn.guards import with_next_row
from mxlite._backends.onednn.views import grouped, matrix_views, slide
from mxlite._core import onednn
from mxlite._ops.layers.convolution import Convolution
from mxlite._runtime import Call, Input, Operator, Plan


def plan_rounded(op: Operator, call: Call) -> Plan:
    if not onednn.has_exact_int8():
        raise UnsupportedError("without VNNI or AMX, oneDNN's int8 sums saturate")
    data, weight = call.inputs[:2]
    layout = "nhwc" if isinstance(op, Convolution) else "dense"
    data, out = data.in_layout(layout), call.outputs[0].in_layout(layout)
    filters, channels, *taps = weight.shape
    if isinstance(op, Convolution) and math.prod(taps) > 1:
        window, views = slide(op.window(data), data, out), LayerViews(data, grouped(weight, op.num_group), out)
        plan = layer_plan(lambda layer: onednn.int8_convolution(layer, window), call, views, [], "int8")
    elif isinstance(op, Convolution) and (
        op.num_group > 1 or any(op.window(data).before) or data.shape[2:] != out.shape[2:]
    ):
        raise UnsupportedError("oneDNN rounds a 1x1 layer only if it has no groups, padding or stride")
    else:
        views = matrix_views(data.size // channels, channels, filters)
        plan = layer_plan(onednn.int8_matmul_layer, call, views, [], "int8")
    assert plan.inputs
    return with_next_row(op, call, plan._replace(inputs=[Input(0, data), *plan.inputs[1:]], outputs=[out]))
