"""Builders for InstanceNorm, GroupNorm, L2Normalization and moments. Dense and channels-last data stay as they are."""

import itertools
import math
from typing import NamedTuple

from mxlite._backends.dtypes import require_float32
from mxlite._backends.geometry import ANY_LAYOUT, AroundAxis, threads_for, tiles
from mxlite._backends.native.layers.normalization import normalizing
from mxlite._core import layers
from mxlite._ops.layers.normalization import GroupNorm, InstanceNorm, L2Normalization
from mxlite._ops.layers.normalization_training import GroupNormBackward
from mxlite._ops.reductions.reduction import sorted_axes
from mxlite._ops.reductions.summary import Moments
from mxlite._runtime import Call, Decline, Input, Packed, Plan, Shape, Spec, kernel

# In elements, as for BatchNorm, whose loops these are.
GRAIN = 32768
# With less, a scale could be too large for float32.
LEAST_EPS = 1e-50
# From this length on, a run of elements that share their moments is summed as a row, and not as so many columns.
LONG_RUN = 48


class Parts(NamedTuple):
    """The struct of that name in kernels/native/layers/normalize_parts.h."""

    samples: int
    pixels: int
    groups: int
    width: int
    parameters: int


def data_form(data: Spec) -> Spec:
    """Return the form in which these kernels read `data`."""
    return data.in_layout("nhwc") if data.layout else data.dense()


def refusal(op: InstanceNorm | GroupNorm, call: Call) -> Decline | None:
    """Say why `coefficients` cannot serve a call."""
    if len(call.outputs) > 1:
        return Decline("output_mean_var is True; the loop has one output")
    if not op.eps >= LEAST_EPS:
        return Decline(f"eps is {op.eps}; only {LEAST_EPS} or more is supported")
    return require_float32(*call.inputs)


def coefficients(op: InstanceNorm | GroupNorm, call: Call) -> Packed:
    """Plan a float32 array of shape (3, batch, channels), with which the layer is (x - mean) * scale + shift.

    The shift also holds what float32 cannot of the mean.
    """
    data, gamma, beta = data_form(call.inputs[0]), *call.inputs[1:]
    batch, channels = data.shape[:2]
    native = layers.part_coefficients(_parts(data, gamma.size), channels // gamma.size, op.eps, _threads(call))
    sources = [Input(0, data), Input(1, gamma.dense()), Input(2, beta.dense())]
    return Packed(native, sources, nbytes=3 * batch * channels * data.dtype.itemsize, key=None, is_kept=False)


@kernel(InstanceNorm, GroupNorm, backend="loops", storage=ANY_LAYOUT)
def group_norm(op: InstanceNorm | GroupNorm, call: Call) -> Plan | Decline:
    if declined := refusal(op, call):
        return declined
    data, groups = data_form(call.inputs[0]), call.inputs[1].size
    native = layers.part_norm(_parts(data, groups), data.shape[1] // groups, _threads(call))
    fuses = normalizing(coefficients, (*data.shape[:2], *(1,) * (data.ndim - 2)), call)
    return Plan(native, "group_norm", [Input(0, data), coefficients(op, call)], [data], fuses=fuses)


@kernel(GroupNormBackward, backend="loops", storage=ANY_LAYOUT)
def group_norm_backward(op: GroupNormBackward, call: Call) -> Plan | Decline:
    data, gamma = data_form(call.inputs[1]), call.inputs[2]
    if declined := require_float32(data):
        return declined
    native = layers.part_norm_backward(_parts(data, gamma.size), op.eps, _threads(call))
    return Plan(native, "group_norm_backward", [Input(0, data), Input(1, data), Input(2, gamma)], [data, gamma, gamma])


@kernel(L2Normalization, backend="loops", storage=ANY_LAYOUT)
def l2_normalization(op: L2Normalization, call: Call) -> Plan | Decline:
    data = data_form(call.inputs[0])
    if declined := require_float32(data):
        return declined
    lines = AroundAxis(*[*_runs(data, op.axes(data)), 1, 1][:3])
    return Plan(layers.l2_norm(lines, op.eps, _threads(call)), "l2_normalization", [Input(0, data)], [data])


@kernel(Moments, backend="loops", storage=ANY_LAYOUT)
def moments(op: Moments, call: Call) -> Plan | Decline:
    data = data_form(call.inputs[0])
    if declined := require_float32(data):
        return declined
    axes = sorted_axes(op.axes, data)
    kept = [axis for axis, _ in tiles(data) if axis not in axes]
    data = data if kept == sorted(kept) else data.dense()
    if len(runs := _runs(data, axes)) > 4:
        return Decline(f"axes {axes} are too far apart")
    samples, pixels, groups, width = [*runs, 1, 1, 1][:4]
    if samples == 1 and width >= LONG_RUN:
        parts = Parts(pixels * groups, width, 1, 1, groups)
    else:
        parts = Parts(samples, pixels, groups, width, samples * groups)
    native = layers.moments(parts, _threads(call))
    return Plan(native, "moments", [Input(0, data)], [out.dense() for out in call.outputs])


def _parts(data: Spec, groups: int) -> Parts:
    batch, channels, *spatial = data.shape
    if data.layout:
        return Parts(batch, math.prod(spatial), groups, channels // groups, groups)
    return Parts(batch * groups, channels // groups * math.prod(spatial), 1, 1, groups)


def _runs(data: Spec, axes: Shape) -> list[int]:
    """Merge neighbours in memory into extents that are in turn not among `axes`, and among them."""
    in_memory = itertools.groupby([(-1, 1), *tiles(data)], lambda tile: tile[0] in axes)
    return [math.prod(extent for _, extent in run) for _, run in in_memory]


def _threads(call: Call) -> int:
    return threads_for(call.inputs[0].size, GRAIN, call.threads)
