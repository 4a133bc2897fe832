"""What all oneDNN builders share: registration, declining, waiting, and packed weights."""

import functools
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from mxlite import _core
from mxlite._backends.dtypes import require_float32
from mxlite._backends.geometry import ANY_LAYOUT
from mxlite._core import onednn
from mxlite._runtime import Call, Decline, Input, Operator, Packed, Plan, Spec, Storage, kernel
from mxlite._runtime.plan import Fusible
from mxlite._runtime.table import Builder, rows_behind

# A refusal can come from any depth, oneDNN's own included, so builders raise it.
UnsupportedError = onednn.UnsupportedError
RaisingBuilder: TypeAlias = Callable[[Any, Call], Plan]


class LayerViews(NamedTuple):
    """A layer's arrays in oneDNN's order of axes. `weights` views the dense weight."""

    data: Spec
    weights: Spec
    out: Spec


def onednn_kernel(
    *families: type[Operator], storage: Storage = ANY_LAYOUT, any_dtype: bool = False, spins: bool = False
) -> Callable[[RaisingBuilder], Builder]:
    """Add a builder to the table. It declines by raising `UnsupportedError`, and sees only float32 by default.

    A primitive that `spins` at barriers of its own gets no more threads than there are CPUs. Otherwise it takes
    seconds on tiny arrays with 64 threads on two.
    """

    def register(build: RaisingBuilder) -> Builder:
        @functools.wraps(build)
        def build_or_decline(op: Operator, call: Call) -> Plan | Decline:
            if not any_dtype and (declined := require_float32(call.inputs[0], call.outputs[0])):
                return declined
            threads = min(call.threads, len(os.sched_getaffinity(0))) if spins else call.threads
            try:
                plan = with_team(threads, lambda: build(op, call))
            except UnsupportedError as error:
                return Decline(str(error))
            return plan._replace(fuses=_fusible(op, call, plan))

        return kernel(*families, backend="onednn", storage=storage)(build_or_decline)

    return register


def with_team(threads: int, build: Callable[[], Plan]) -> Plan:
    """Return `build()`, whose primitives are for that many threads and for these extents alone."""
    _core.require_plain()  # Making a primitive takes longer than planning it.
    return onednn.with_team(threads, build)


def _fusible(op: Operator, call: Call, plan: Plan) -> Fusible | None:
    """Let a call wait if the next row's would, and on its terms. So the regions that oneDNN leaves still fuse."""
    for row in rows_behind(type(op), "onednn"):
        takes_storage = all(spec.storage in row.storage for spec in call.inputs + call.outputs)
        if takes_storage and isinstance(behind := row.build(op, call), Plan):
            ours, theirs = (each.outputs or call.outputs for each in (plan, behind))
            return behind.fuses if all(map(Spec.same_memory, ours, theirs)) else None
    return None


def inputs_of(plan: Plan, call: Call) -> Sequence[Input | Packed]:
    return list(map(Input, range(len(call.inputs)), call.inputs)) if plan.inputs is None else plan.inputs


def optimized(primitive: onednn.Primitive) -> onednn.Primitive:
    """Refuse oneDNN's scalar loops, which are many times slower than NumPy. "conv:any+ref:any" wraps one."""
    if any(part.startswith("ref") for part in primitive.implementation.split("+")):
        raise UnsupportedError(f"oneDNN has only its slow reference, {primitive.implementation}")
    return primitive


def first_supported(build: Callable[[Spec], Plan], forms: Iterable[Spec]) -> Plan:
    """Return the plan for the first of an input's `forms` that oneDNN has a kernel for."""
    *preferred, last = forms
    for form in preferred:
        try:
            return build(form)
        except UnsupportedError:
            continue
    return build(last)


def dense_inputs(call: Call, positions: Iterable[int]) -> list[Input]:
    return [Input(position, call.inputs[position].dense()) for position in positions]


def layer_plan(
    create: Callable[[onednn.Layer], onednn.Primitive],
    call: Call,
    views: LayerViews,
    post_ops: Sequence[onednn.PostOp],
    precision: str,
    keeps: bool = True,
) -> Plan:
    """Plan a call on data, weight and perhaps bias."""
    data, weights, out = views
    bias = dense_inputs(call, range(2, len(call.inputs)))
    primitive = optimized(create(onednn.Layer(data, weights.shape, bool(bias), out, post_ops, precision == "bfloat16")))
    packer, nbytes, packed_format = primitive.pack_weights(weights)
    key = "onednn", weights.shape, weights.strides, packed_format, precision
    packed = Packed(packer, dense_inputs(call, [1]), nbytes, key, keeps)
    source = Input(0, data if data.layout else call.inputs[0].dense())
    name = primitive.implementation if precision == "float32" else f"{primitive.implementation}:{precision}"
    return Plan(primitive, name, [source, packed, *bias], [out])
