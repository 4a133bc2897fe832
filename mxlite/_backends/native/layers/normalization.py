"""Builders for softmax, LayerNorm and BatchNorm. Each result keeps the layout that was read."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from mxlite import _core
from mxlite._backends.dtypes import require_float32
from mxlite._backends.formula import Derived, Formula, PerRow, Reshaped, fusible
from mxlite._backends.geometry import (
    ANY_LAYOUT,
    AroundAxis,
    around,
    is_padded,
    physical_shape,
    places_of,
    threads_for,
)
from mxlite._backends.native.pointwise.regions import has_rows_along, plan_alone
from mxlite._ops.layers.normalization import BatchNorm, LayerNorm
from mxlite._ops.layers.softmax import Softmax
from mxlite._ops.movement.creation import FLOAT32
from mxlite._runtime import Call, Decline, Input, Packed, Plan, Shape, Spec, kernel
from mxlite._runtime.plan import Fusible

# In elements, at 0.52, 0.2 and 0.12 ns each.
SOFTMAX_GRAIN = 8192
LAYER_NORM_GRAIN = 16384
BATCH_NORM_GRAIN = 32768

# In floats. A channel that fills a vector needs one value of each coefficient; shorter ones need a pattern.
WIDEST_VECTOR = 16
SHORTEST_PERIOD = 4 * WIDEST_VECTOR


class ChannelRuns(NamedTuple):
    """The struct of that name in kernels/native/layers/normalize.h."""

    outer: int
    groups: int
    length: int
    period: int
    channels: int
    width: int
    spread: int


@kernel(Softmax, backend="loops", storage=ANY_LAYOUT)
def softmax(op: Softmax, call: Call) -> Plan | Decline:
    if decline := _unless_one_float32_output(call):
        return decline
    if not 1e-30 < abs(op.scale) < 1e30:
        return Decline(f"temperature is {op.temperature}; only magnitudes from 1e-30 to 1e30 are supported")
    data, lines = lines_along(call.inputs[0], op.axis)
    function = "log_softmax" if op.function == "log_softmax" else "softmax"
    formula = Formula(function, FLOAT32, [0], cost=8, axes=(op.axis % data.ndim,), parameter=op.scale)
    if op.use_length:
        length, formula = call.inputs[1].dense(), formula._replace(terms=[0, PerRow(1)])
        if length.dtype.kind != "i" or not has_rows_along(data, formula.axes):
            return Decline(
                f"with a length, only integers and the innermost axis are supported, not {length} and {op.axis}"
            )
        plan = plan_alone(op, call._replace(inputs=(data, length), outputs=(data,)), formula, "softmax")
        return plan._replace(fuses=_if_along_rows(formula, call))
    threads = threads_for(data.size, SOFTMAX_GRAIN, call.threads)
    native = _core.layers.softmax(lines, op.scale, op.function == "log_softmax", threads)
    return Plan(native, op.function, [Input(0, data)], [data], fuses=_if_along_rows(formula, call))


@kernel(LayerNorm, backend="loops", storage=ANY_LAYOUT)
def layer_norm(op: LayerNorm, call: Call) -> Plan | Decline:
    if decline := _unless_one_float32_output(call):
        return decline
    data, lines = lines_along(call.inputs[0], op.axis)
    native = _core.layers.layer_norm(lines, op.eps, threads_for(data.size, LAYER_NORM_GRAIN, call.threads))
    axis = op.axis % data.ndim
    terms = 0, Reshaped(1, _along(data, axis)), Reshaped(2, _along(data, axis))
    fuses = _if_along_rows(Formula("layer_norm", FLOAT32, terms, cost=3, axes=(axis,), parameter=op.eps), call)
    return Plan(native, "layer_norm", [Input(0, data), *_parameters(call)], [data], fuses=fuses)


def _if_along_rows(formula: Formula, call: Call) -> Fusible | None:
    return fusible(formula, call) if has_rows_along(call.inputs[0], formula.axes) else None


def _along(data: Spec, axis: int) -> Shape:
    """Return the shape in which a vector broadcasts along `axis`."""
    return data.shape[axis], *(1,) * (data.ndim - axis - 1)


@kernel(BatchNorm, backend="loops", storage=ANY_LAYOUT)
def batch_norm(op: BatchNorm, call: Call) -> Plan | Decline:
    if decline := _unless_one_float32_output(call):
        return decline
    data = call.inputs[0]
    axis = op.parameter_axis(data)
    # Padding stays zero only where it has coefficients of its own.
    if is_padded(data) and math.prod(physical_shape(data)) != _padded_size(data, axis):
        data = data.dense()
    runs = _channel_runs(data, axis)
    native = _core.layers.batch_norm(runs, threads_for(data.size, BATCH_NORM_GRAIN, call.threads))
    fuses = normalizing(_batch_coefficients, _along(data, axis), call)
    return Plan(native, "batch_norm", [Input(0, data), _batch_coefficients(op, call, runs)], [data], fuses=fuses)


def _batch_coefficients(op: BatchNorm, call: Call, runs: ChannelRuns | None = None) -> Packed:
    """Return the means, scales and betas in the pattern of `runs`, by default one of each for each channel."""
    channels = call.inputs[1].size
    runs = runs or ChannelRuns(1, 1, channels, channels, channels, channels, 1)
    return Packed(
        _core.layers.batch_norm_packer(runs, op.eps, op.fix_gamma),
        _parameters(call),
        nbytes=runs.groups * 3 * runs.period * FLOAT32.itemsize,
        key=("batch_norm", runs.groups, runs.period, runs.width, runs.spread, op.eps, op.fix_gamma),
    )


def normalizing(coefficients: Callable[[Any, Call], Packed], shape: Shape, call: Call) -> Fusible:
    """Let `(x - mean) * scale + shift` join regions. The three coefficients broadcast from `shape`."""
    mean, scale, shift = (Derived(coefficients, shape, part) for part in range(3))
    return fusible(Formula("normalize", FLOAT32, [0, mean, scale, shift], cost=2), call)


def _unless_one_float32_output(call: Call) -> Decline | None:
    if len(call.outputs) > 1:
        return Decline("output_mean_var is True; the loop has one output")
    return require_float32(call.inputs[0], call.outputs[0])


def _parameters(call: Call) -> list[Input]:
    return [Input(position, spec.dense()) for position, spec in enumerate(call.inputs) if position > 0]


def lines_along(data: Spec, axis: int) -> tuple[Spec, AroundAxis]:
    """Return the form in which to read `data`, and how the lines along `axis` lie in it."""
    axis %= data.ndim
    if is_padded(data) or len(places_of(data, axis)) > 1:
        data = data.dense()
    return data, around(physical_shape(data), places_of(data, axis)[0])


def _padded_size(data: Spec, axis: int) -> int:
    """Return the size of `data` with the padding of `axis` alone."""
    return data.size // data.shape[axis] * math.prod(physical_shape(data)[place] for place in places_of(data, axis))


def _channel_runs(data: Spec, axis: int) -> ChannelRuns:
    shape, places, channels = physical_shape(data), places_of(data, axis), data.shape[axis]
    outer, groups, length = around(shape, places[0])
    if len(places) > 1:
        _, width, spread = around(shape, places[1])
    elif length >= WIDEST_VECTOR:
        return ChannelRuns(outer, groups, length, 1, channels, 1, 1)
    else:
        outer, groups, length, width, spread = 1, 1, math.prod(shape), groups, length
    # A short pattern is repeated until it fills several whole vectors.
    period = width * spread
    if period < SHORTEST_PERIOD:
        period = math.lcm(period, SHORTEST_PERIOD)
    return ChannelRuns(outer, groups, length, min(period, length), channels, width, spread)
