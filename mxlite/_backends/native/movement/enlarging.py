"""Builders for the operators that enlarge an array by reading elements more than once, or by padding."""

import itertools
from collections.abc import Sequence

from mxlite._backends.dtypes import refuse_dtypes
from mxlite._backends.geometry import ANY_LAYOUT
from mxlite._backends.native.pointwise.sweep import Pass, filling, native_kernel, passes, whole_passes
from mxlite._backends.native.pointwise.views import Digits, Span, argument, array_view, scalar_view, strided_view
from mxlite._ops.movement.resize import Pad, Repeat, Tile, UpSampling
from mxlite._runtime import Call, Decline, Input, Plan, Shape, Spec, kernel


def _forms(call: Call) -> tuple[Spec, Shape, Spec]:
    """Return the input, its strides, and the output. Channels-last stays so."""
    data, out = call.inputs[0], call.outputs[0].dense()
    if data.layout_name == "nhwc" and data.ndim == out.ndim:
        return data, data.element_strides() or (), out.in_layout("nhwc")
    return data.dense(), data.dense().element_strides() or (), out


def _copy(call: Call, data: Spec, axes: Sequence[Digits], out: Spec, name: str) -> Plan | Decline:
    work = whole_passes("copy", out, [array_view(0, data)._replace(axes=tuple(axes))])
    return refuse_dtypes(data) or Plan(native_kernel(work, call.threads), name, [Input(0, data)], [out])


@kernel(Tile, backend="loops", storage=ANY_LAYOUT)
def tile(op: Tile, call: Call) -> Plan | Decline:
    data, strides, out = _forms(call)
    axes: list[Digits] = [((extent, 0), (1, stride)) for extent, stride in zip(data.shape, strides, strict=True)]
    return _copy(call, data, [*[()] * (out.ndim - data.ndim), *axes], out, "tile")


@kernel(Repeat, UpSampling, backend="loops", storage=ANY_LAYOUT)
def repeat(op: Repeat | UpSampling, call: Call) -> Plan | Decline:
    if len(call.inputs) > 1:
        return Decline(f"there are {len(call.inputs)} inputs; only one is supported")
    data, strides, out = _forms(call)
    shape, strides = (data.shape, strides) if data.ndim == out.ndim else ((data.size,), (1,))
    axes = [((new // old, stride), (1, 0)) for old, new, stride in zip(shape, out.shape, strides, strict=True)]
    return _copy(call, data, axes, out, "repeat")


@kernel(Pad, backend="loops", storage=ANY_LAYOUT)
def pad(op: Pad, call: Call) -> Plan | Decline:
    data, strides, out = _forms(call)
    if (count := sum(map(any, op.widths()))) > 4:
        return Decline(f"{count} axes are padded; at most 4 are supported")
    # Each axis has three stretches. These are their indices, and the source's first index and step in each.
    stretches = []
    for extent, (before, after) in zip(data.shape, op.widths(), strict=True):
        sides = ((before, -1), (extent - 2, -1)) if op.mode == "reflect" else ((0, 0), (extent - 1, 0))
        found = [(Span(0, before), *sides[0]), (Span(before, before + extent), 0, 1)]
        found.append((Span(before + extent, before + extent + after), *sides[1]))
        stretches.append([stretch for stretch in found if stretch[0].start < stretch[0].stop])
    work: list[Pass] = []
    for box in itertools.product(*stretches):
        steps = [step * stride for (_, _, step), stride in zip(box, strides, strict=True)]
        offset = sum((first - step * at.start) * stride for (at, first, step), stride in zip(box, strides, strict=True))
        source = strided_view(0, data.dtype, steps, offset)
        if op.mode == "constant" and any(step != 1 for _, _, step in box):
            source = scalar_view(argument(0), out.dtype, out.ndim)
        work += passes("copy", [indices for indices, _, _ in box], array_view(0, out), [source])
    if declined := refuse_dtypes(data):
        return declined
    native = native_kernel(work, call.threads)
    return Plan(filling(native, out.dtype) if op.mode == "constant" else native, "pad", [Input(0, data)], [out])
