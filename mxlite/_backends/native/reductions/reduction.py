"""Builders for sums, products, extremes, norms and the positions of extremes."""

import contextlib

from mxlite import _core
from mxlite._backends.formula import Formula, fusible, is_large
from mxlite._backends.geometry import ANY_LAYOUT, around, memory_order, places_of, resized
from mxlite._backends.native.pointwise.regions import has_rows_along, plan_alone
from mxlite._backends.native.reductions.stages import (
    fills_its_memory,
    merge_axes,
    pairwise_stages,
    stage_for,
)
from mxlite._ops.reductions.reduction import ArgmaxChannel, ArgReduction, Norm, Reduction
from mxlite._runtime import Call, Decline, Input, Plan, Shape, Spec, Storage, kernel
from mxlite._runtime.plan import Fusible
from mxlite._runtime.region import MisfitError

# The loops count the rows of 4-byte data in int32, and do not check that float32 holds the position that they find.
LONGEST_SEARCH, LONGEST_FLOAT32_SEARCH = 2**31 - 1, 2**24 + 1


@kernel(Reduction, Norm, backend="loops", storage=ANY_LAYOUT | Storage.STRIDED)
def reduce(op: Reduction | Norm, call: Call) -> Plan | Decline:
    (data,), (out,) = call.inputs, call.outputs
    function = f"norm{op.ord}" if isinstance(op, Norm) else op.function
    fold = "sum" if function == "mean" else function
    if not _core.reductions.can_fold(fold, data.dtype) or (function == "mean" and data.dtype.kind != "f"):
        return Decline(f"there is no loop for the {function} of {data.dtype}")
    if out.dtype != data.dtype:
        return Decline(f"out_dtype is {out.dtype}; only the data's {data.dtype} is supported")

    axes, is_ordered = op.axes(data), fold in ("prod", "nanprod")
    fuses = _fusible(function, axes, call)
    if fuses and data.strides and not fills_its_memory(data):
        # The interpreter reads the rows of a view where they lie, if each is evenly spaced.
        with contextlib.suppress(MisfitError):
            plan = plan_alone(op, call._replace(outputs=(out.dense(),)), fuses.form, f"reduce:{function}")
            return plan._replace(fuses=fuses)
    data, out = _specs(data, out, axes, is_ordered)
    merged = merge_axes(data, axes)
    if not is_ordered:
        stages = pairwise_stages(merged, call.threads)
    elif len(merged.reduced) == 1:
        stages = [stage_for(around(merged.shape, merged.reduced[0]), call.threads, splits_rows=False)]
    else:
        return Decline(f"axes {axes} are not adjacent, and a product must run in order")
    divisor = data.size // out.size if function == "mean" else 1
    native = _core.reductions.fold(fold, data.dtype, stages, divisor)
    return Plan(native, f"reduce:{function}", [Input(0, data)], [out], fuses=fuses)


@kernel(ArgReduction, ArgmaxChannel, backend="loops", storage=ANY_LAYOUT)
def search(op: ArgReduction | ArgmaxChannel, call: Call) -> Plan | Decline:
    (data,), (out,) = call.inputs, call.outputs
    function, axes = (op.function, op.axes(data)) if isinstance(op, ArgReduction) else ("argmax", (1,))
    fold = function.removeprefix("arg")
    if not _core.reductions.can_fold(fold, data.dtype):
        return Decline(f"there is no loop for the {function} of {data.dtype}")
    data, out = _specs(data, out, axes, is_ordered=True)
    merged = merge_axes(data, axes)
    matrices = around(merged.shape, merged.reduced[0])
    if matrices.extent > (longest := LONGEST_FLOAT32_SEARCH if data.dtype == "float32" else LONGEST_SEARCH):
        return Decline(f"the axis has {matrices.extent} positions; at most {longest} are supported")
    native = _core.reductions.search(fold, data.dtype, stage_for(matrices, call.threads))
    return Plan(native, f"reduce:{function}", [Input(0, data)], [out])


def _fusible(function: str, axes: Shape, call: Call) -> Fusible | None:
    (data,), (out,) = call.inputs, call.outputs
    if function not in ("sum", "mean", "max", "min") or data.dtype.kind != "f":
        return None
    has_rows = has_rows_along(data, axes)
    # Axes are kept in order to meet the data again, which only a region of whole rows can do.
    if out.size == 1 and is_large(data) and not (has_rows and out.ndim == data.ndim > 1):
        return fusible(Formula(function, data.dtype, [0], is_total=True), call)
    return fusible(Formula(function, data.dtype, [0], axes=axes), call) if has_rows else None


def _specs(data: Spec, out: Spec, axes: Shape, is_ordered: bool) -> tuple[Spec, Spec]:
    """Return the forms to read and write. Data is read in place if its memory reduces to a valid result."""
    reduces_one_tile = len(axes) == 1 and len(places_of(data, axes[0])) == 1
    if fills_its_memory(data) and (reduces_one_tile or not is_ordered):
        kept = [axis for axis, extent in memory_order(data) if axis not in axes and extent > 1]
        if kept == sorted(kept):
            return data, out.dense()
        if data.layout and out.ndim == data.ndim and all(len(places_of(data, axis)) == 1 for axis in axes):
            return data, resized(data, out.shape)
    return data.dense(), out.dense()
