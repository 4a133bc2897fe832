"""Builders for the operators that enlarge an array by reading elements more than once, or by padding."""

import functools
import itertools
import math
from collections.abc import Sequence

from mxlite._backends.dtypes import refuse_dtypes
from mxlite._backends.formula import argument
from mxlite._backends.geometry import ANY_LAYOUT
from mxlite._backends.native.movement.copies import copy_views
from mxlite._backends.native.movement.moves import Views, in_view
from mxlite._backends.native.pointwise.nests import Nest, box
from mxlite._backends.native.pointwise.sweep import Operand, Pass, array, copies, filling, native_kernel, scalar
from mxlite._ops.movement.resize import Pad, Repeat, Tile, UpSampling
from mxlite._ops.movement.strided import Strided
from mxlite._runtime import Call, Decline, Input, Plan, Spec, kernel


def _forms(call: Call) -> tuple[Spec, Spec]:
    """Return the input and the output. Channels-last stays so."""
    data, out = call.inputs[0], call.outputs[0].dense()
    return (
        (data, out.in_layout("nhwc")) if data.layout_name == "nhwc" and data.ndim == out.ndim else (data.dense(), out)
    )


def _view(axes: Sequence[tuple[int, int]], data: Strided) -> list[Strided]:
    return [Strided(tuple(extent for extent, _ in axes), tuple(stride for _, stride in axes), data.offset)]


def _tiled(op: Tile, data: Strided, out: Spec) -> list[Strided]:
    missing = out.ndim - data.ndim
    axes = zip((1,) * missing + data.shape, (0,) * missing + data.strides, out.shape, strict=True)
    return _view([axis for old, stride, new in axes for axis in ((new // old, 0), (old, stride))], data)


def _repeated(op: Repeat | UpSampling, data: Strided, out: Spec) -> list[Strided]:
    if data.ndim != out.ndim:
        return _view([*zip(data.shape, data.strides, strict=True), (out.size // math.prod(data.shape), 0)], data)
    axes = zip(data.shape, data.strides, out.shape, strict=True)
    return _view([axis for old, stride, new in axes for axis in ((old, stride), (new // old, 0))], data)


@kernel(Tile, backend="loops", storage=ANY_LAYOUT)
def tile(op: Tile, call: Call) -> Plan | Decline:
    data, out = _forms(call)
    return copy_views(op, call, Views(_tiled), data, [out], "tile")


@kernel(Repeat, UpSampling, backend="loops", storage=ANY_LAYOUT)
def repeat(op: Repeat | UpSampling, call: Call) -> Plan | Decline:
    if len(call.inputs) > 1:
        return Decline(f"there are {len(call.inputs)} inputs; only one is supported")
    data, out = _forms(call)
    return copy_views(op, call, Views(_repeated), data, [out], "repeat")


@kernel(Pad, backend="loops", storage=ANY_LAYOUT)
def pad(op: Pad, call: Call) -> Plan | Decline:
    data, out = _forms(call)
    if (count := sum(map(any, op.widths()))) > 4:
        return Decline(f"{count} axes are padded; at most 4 are supported")
    if declined := refuse_dtypes(data):
        return declined
    # Each axis has three stretches: their start and extent, and the source's first index and step in each.
    stretches = []
    for extent, (before, after) in zip(data.shape, op.widths(), strict=True):
        sides = ((before, -1), (extent - 2, -1)) if op.mode == "reflect" else ((0, 0), (extent - 1, 0))
        found = [(0, before, *sides[0]), (before, extent, 0, 1), (before + extent, after, *sides[1])]
        stretches.append([stretch for stretch in found if stretch[1] > 0])

    def read(part: Sequence[tuple[int, int, int, int]], nest: Nest) -> Operand:
        if op.mode == "constant" and any(step != 1 for *_, step in part):
            return scalar(argument(0), out.dtype, nest)
        axes = list(zip(part, data.element_strides() or (), strict=True))
        offset = sum((first - step * start) * stride for (start, _, first, step), stride in axes)
        view = Strided(out.shape, tuple(step * stride for (*_, step), stride in axes), offset)
        return array(0, data.dtype, in_view(nest, out.shape, view))

    work: list[Pass] = []
    for part in itertools.product(*stretches):
        starts, shape, _, _ = zip(*part, strict=True)
        work += copies(out, functools.partial(read, part), box(shape, starts))
    native = native_kernel(work, call.threads)
    return Plan(filling(native, out.dtype) if op.mode == "constant" else native, "pad", [Input(0, data)], [out])
