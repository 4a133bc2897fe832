"""Convolution, deconvolution and pooling, and their gradients.

Their results are channels-last. ResNet-50's convolutions take 106.5 ms so and 108.6 ms in nChw8c
(batch 1, one thread, Zen 3), and channels-last has no padding and suits every CPU and backend.
"""

import math
from collections.abc import Sequence

from mxlite._backends.onednn.builder import (
    LayerViews,
    UnsupportedError,
    first_supported,
    inputs_of,
    layer_plan,
    onednn_kernel,
    optimized,
)
from mxlite._backends.onednn.guards import MOST_TERMS, if_finite, with_fallback
from mxlite._backends.onednn.integer import plan_rounded
from mxlite._backends.onednn.post_ops import Step, post_ops
from mxlite._backends.onednn.precision import floating_precision, is_rounded
from mxlite._backends.onednn.views import around, grouped, opaque_forms, slide, swapped
from mxlite._core import onednn
from mxlite._ops.layers.convolution import Convolution, Deconvolution, FilterGradient
from mxlite._ops.layers.pooling import MaxPoolingGradient, Pool, Pooling, SumPoolingGradient
from mxlite._ops.layers.window import Window
from mxlite._ops.movement.creation import FLOAT32
from mxlite._runtime import Call, Input, Operator, Packed, Plan, Spec

# oneDNN generates code for each position at the border, times each tap when pooling. That takes 1.3 s for a
# convolution padded by 30000, and over 8 s for pooling 4000 taps padded by 3999 (16 channels, Zen 3).
_MAX_BORDER = 2**12
_MAX_BORDER_TAPS = 2**16
# With AVX-512, oneDNN 3.2.0 gets the gradient of some dilated filters wrong once rows are padded by 15 or so.
_MAX_DILATED_BORDER = 4


@onednn_kernel(Convolution, Deconvolution)
def convolution(op: Convolution | Deconvolution, call: Call) -> Plan:
    if is_rounded(op, call):
        _check_border(max(op.window(call.inputs[0]).before))
        return plan_rounded(op, call)
    return guard_long_sums(op, Input(1, call.inputs[1]), plan_convolution(op, call, []), op, call)


def plan_convolution(op: Convolution | Deconvolution, call: Call, steps: Sequence[Step]) -> Plan:
    data, weight = call.inputs[:2]
    data, out = data.in_layout("nhwc"), call.outputs[0].in_layout("nhwc")
    weights, window = grouped(weight, op.num_group), op.window(data)
    create, border = onednn.convolution, max(window.before)
    if isinstance(op, Deconvolution):
        if steps:
            raise UnsupportedError("oneDNN's deconvolution runs post-ops element by element")
        create, border = onednn.deconvolution, max(window.span)
        first = weights.ndim - weight.ndim
        weights = swapped(weights, first, first + 1)  # oneDNN puts output channels first here too.
    _check_border(border)
    sliding, views = slide(window, data, out), LayerViews(data, weights, out)
    ending, (precision, why) = post_ops(steps, out, 1), floating_precision(op, call)
    plan = layer_plan(lambda layer: create(layer, sliding), call, views, ending, precision, call.keeps_filters)
    if steps and op.num_group > 1 and ":gemm:" in plan.kernel:  # 160 times the native time, for 32 groups on AVX2.
        raise UnsupportedError("oneDNN runs the post-ops of these groups element by element")
    return plan._replace(why_float32=why)


def guard_long_sums(layer: Convolution | Deconvolution, weight: Input, plan: Plan, op: Operator, call: Call) -> Plan:
    """Leave filters whose sums could drift to a fallback. `op` is the layer, or the region that it leads."""
    if weight.spec.size // layer.num_filter <= MOST_TERMS:
        return plan
    inputs, dense = inputs_of(plan, call), weight.spec.dense()
    filters = around(dense, 1 if isinstance(layer, Deconvolution) else 0)
    search, source = onednn.find_drifting_filters(filters.shape), weight._replace(spec=dense)
    verdict = Packed(search, [source], FLOAT32.itemsize, ("drifting", filters.shape), call.keeps_filters)
    native = onednn.if_within(plan.native, len(inputs), 1, 0)
    return with_fallback(op, call, plan._replace(native=native, inputs=[*inputs, verdict]))


@onednn_kernel(FilterGradient, spins=True)
def filter_gradient(op: FilterGradient, call: Call) -> Plan:
    output, data = (spec.in_layout("nhwc") for spec in call.inputs)
    weight, window = call.outputs[0].dense(), op.plain_window()
    if (terms := output.size // output.shape[1]) > MOST_TERMS:
        raise UnsupportedError(f"oneDNN's sum over {terms} pixels loses digits")
    _check_border(max(window.before))
    if window.dilation[-1] > 1 and window.before[-1] > _MAX_DILATED_BORDER:
        raise UnsupportedError(f"oneDNN can be wrong with dilation {window.dilation} and padding {window.before}")
    sliding = slide(window, data, output)
    primitive = optimized(onednn.filter_gradient(output, data, grouped(weight, op.num_group), sliding))
    return Plan(primitive, primitive.implementation, [Input(0, output), Input(1, data)], [weight])


def _check_border(border: int) -> None:
    if border > _MAX_BORDER:
        raise UnsupportedError(f"oneDNN would take seconds to generate code for a border of {border}")


@onednn_kernel(Pooling)
def pooling(op: Pooling, call: Call) -> Plan:
    (data,) = call.inputs
    window = op.window(data)
    algorithm, is_max = _pooling_algorithm(op, window), op.pool_type == "max"

    def build(source: Spec) -> Plan:
        out = call.outputs[0].in_layout(source.layout_name)
        primitive = optimized(onednn.pooling(algorithm, source, out, window.kernel, slide(window, source, out)))
        # A maximum drops NaN, and an average's sum can overflow.
        operand, checked = (0, source) if is_max else (-1, out)
        native = if_finite(primitive, operand, checked)
        return with_fallback(op, call, Plan(native, primitive.implementation, [Input(0, source)], [out]))

    return first_supported(build, opaque_forms(data))


@onednn_kernel(MaxPoolingGradient, SumPoolingGradient)
def pooling_gradient(op: MaxPoolingGradient | SumPoolingGradient, call: Call) -> Plan:
    inputs = [Input(position, spec.in_layout("nhwc")) for position, spec in enumerate(call.inputs)]
    output, data = inputs[0].spec, call.outputs[0].in_layout("nhwc")
    window = op.window(data)
    algorithm, sliding = _pooling_algorithm(op, window), slide(window, data, output)
    primitive = optimized(onednn.pooling_gradient(algorithm, output, data, window.kernel, sliding))
    plan = Plan(primitive, primitive.implementation, inputs, [data])
    if op.pool_type != "max":
        return plan
    return with_fallback(op, call, plan._replace(native=if_finite(primitive, 1, data)))


def _pooling_algorithm(op: Pool, window: Window) -> str:
    if op.pool_type not in ("max", "avg"):
        raise UnsupportedError(f"pool_type is {op.pool_type!r}; oneDNN has only 'max' and 'avg'")
    if any(pad >= extent for pad, extent in zip(window.after, window.kernel, strict=True)):
        raise UnsupportedError(f"padding {window.after} can hold a whole window of {window.kernel}")
    if max(window.after) * max(window.kernel) > _MAX_BORDER_TAPS:
        raise UnsupportedError(f"oneDNN would take seconds to generate code for {window.kernel} and {window.after}")
    if op.pool_type == "max":
        return "pooling_max"
    if math.prod(window.kernel) > MOST_TERMS:
        raise UnsupportedError(f"oneDNN's average of a window as large as {window.kernel} loses digits")
    if not (op.counts_padding and any(window.before)):
        return "pooling_avg_exclude_padding"
    if window.after != window.before:
        raise UnsupportedError(f"oneDNN's average cannot count padding {window.before} and leave out the overhang")
    return "pooling_avg_include_padding"
