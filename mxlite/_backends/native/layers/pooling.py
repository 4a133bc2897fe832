"""Builders for Pooling, whose result keeps the layout that was read, and for its gradient."""

import math
from typing import NamedTuple

from mxlite import _core
from mxlite._backends.dtypes import require_float32
from mxlite._backends.geometry import ANY_LAYOUT, physical_shape, places_of, resized, threads_for
from mxlite._backends.native.reductions.stages import merge_axes, pairwise_stages
from mxlite._ops.layers.pooling import MaxPoolingGradient, Pool, Pooling, SumPoolingGradient
from mxlite._runtime import Call, Decline, Input, Plan, Spec, kernel

# In elements of all windows together, at 0.04 ns each for nhwc and 0.1 ns for dense data.
GRAIN = 65536


class PoolAxis(NamedTuple):
    """The struct of that name in kernels/native/layers/pool_loops.h. The defaults are those of an absent axis."""

    extent: int = 1
    outputs: int = 1
    kernel: int = 1
    stride: int = 1
    padding: int = 0

    @property
    def always_meets_data(self) -> bool:
        return self.padding < self.kernel and (self.outputs - 1) * self.stride < self.padding + self.extent


@kernel(Pooling, backend="loops", storage=ANY_LAYOUT)
def pooling(op: Pooling, call: Call) -> Plan | Decline:
    data = call.inputs[0]
    is_codes = data.dtype.kind != "f"
    if not is_codes and (declined := require_float32(data)):
        return declined
    if op.pool_type == "lp":
        return Decline("pool_type is 'lp'; only 'max', 'avg' and 'sum' are supported")
    spatial, window = range(2, data.ndim), op.window(data)
    places = [place for axis in spatial for place in places_of(data, axis)]
    if places != list(range(places[0], places[0] + len(spatial))):
        return Decline(f"layout {data.layout_name} does not keep the spatial axes together")
    out = resized(data, call.outputs[0].shape)

    if is_global(op, data) and not is_codes:
        fold = "max" if op.pool_type == "max" else "sum"
        stages = pairwise_stages(merge_axes(data, spatial), call.threads)
        divisor = math.prod(window.kernel) if op.pool_type == "avg" else 1
        native = _core.reductions.fold(fold, data.dtype, stages, divisor)
        return Plan(native, f"pooling:global_{op.pool_type}", [Input(0, data)], [out])

    axes = _axes(op, data, out)
    if not all(axis.always_meets_data for axis in axes):
        return Decline(
            f"with kernel {window.kernel}, stride {window.stride} and pad {window.before}, a window is empty"
        )
    shape = physical_shape(data)
    outer, channels = math.prod(shape[: places[0]]), math.prod(shape[places[-1] + 1 :])
    threads = threads_for(out.size * math.prod(window.kernel), GRAIN, call.threads)
    if is_codes:
        native = _core.layers.code_pooling(data.dtype.kind == "i", outer, channels, axes, threads)
    else:
        native = _core.layers.pooling(_pool(op), outer, channels, axes, threads)
    return Plan(native, f"pooling:{op.pool_type}", [Input(0, data)], [out])


@kernel(MaxPoolingGradient, SumPoolingGradient, backend="loops", storage=ANY_LAYOUT)
def pooling_gradient(op: MaxPoolingGradient | SumPoolingGradient, call: Call) -> Plan | Decline:
    """Work channels-last, as the convolution that this gradient goes to will."""
    inputs = [Input(position, spec.in_layout("nhwc")) for position, spec in enumerate(call.inputs)]
    output, data = call.inputs[0], call.outputs[0].in_layout("nhwc")
    if declined := require_float32(data):
        return declined
    threads = threads_for(data.size + output.size * math.prod(op.window(data).kernel), GRAIN, call.threads)
    batch, channels = data.shape[:2]
    native = _core.layers.pooling_gradient(_pool(op), batch, channels, _axes(op, data, output), threads)
    return Plan(native, f"pooling_gradient:{op.pool_type}", inputs, [data])


def _pool(op: Pool) -> str:
    return "padded_avg" if op.pool_type == "avg" and op.counts_padding else op.pool_type


def _axes(op: Pool, data: Spec, out: Spec) -> list[PoolAxis]:
    window = op.window(data)
    axes = map(PoolAxis, data.shape[2:], out.shape[2:], window.kernel, window.stride, window.before)
    return [*[PoolAxis()] * (5 - data.ndim), *axes]


def is_global(op: Pooling, data: Spec) -> bool:
    window = op.window(data)
    return window.kernel == data.shape[2:] and not any(window.before + window.after)
