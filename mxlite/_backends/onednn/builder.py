"""What all oneDNN builders share: registration, declining, and packed weights."""

import functools
import os
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from mxlite import _core
from mxlite._backends.dtypes import require_float32
from mxlite._backends.geometry import ANY_LAYOUT
from mxlite._core import onednn
from mxlite._runtime import Call, Decline, Input, Operator, Packed, Plan, Spec, Storage, kernel
from mxlite._runtime.table import Builder

# A refusal can come from any depth, oneDNN's own included, so builders raise it.
UnsupportedError = onednn.UnsupportedError
RaisingBuilder: TypeAlias = Callable[[Any, Call], Plan]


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
            _core.require_plain()  # Making a primitive takes longer than planning it.
            threads = min(call.threads, len(os.sched_getaffinity(0))) if spins else call.threads
            try:
                return onednn.with_team(threads, lambda: build(op, call))
            except UnsupportedError as error:
                return Decline(str(error))

        return kernel(*families, backend="onednn", storage=storage)(build_or_decline)

    return register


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
    primitive: onednn.Primitive, call: Call, data: Spec, weights: Spec, out: Spec, keeps: bool = True
) -> Plan:
    """Plan a call on data, weight and perhaps bias. `weights` views the dense weight in oneDNN's order of axes."""
    packer, nbytes, packed_format = optimized(primitive).pack_weights(weights)
    key = "onednn", weights.shape, weights.strides, packed_format
    packed = Packed(packer, dense_inputs(call, [1]), nbytes, key, keeps)
    bias = dense_inputs(call, range(2, len(call.inputs)))
    return Plan(primitive, primitive.implementation, [Input(0, data), packed, *bias], [out])
