"""Builders for elementwise operators, with any broadcast and on any layout."""

import numpy as np

from mxlite import _core
from mxlite._backends.geometry import ANY_LAYOUT, physical_shape
from mxlite._backends.native.pointwise.sweep import Pass, native_kernel, whole_passes
from mxlite._backends.native.pointwise.views import (
    ANY_STORAGE,
    Source,
    View,
    argument,
    array_view,
    blocks_nest,
    bound,
    broadcast_view,
    constant,
    scalar_view,
)
from mxlite._ops.family import members
from mxlite._ops.layers.loss import LogisticRegressionOutput
from mxlite._ops.pointwise.activation import Activating, LeakyReLU
from mxlite._ops.pointwise.elementwise import AddN, Binary, Clip, Unary, Where, WithScalar
from mxlite._ops.pointwise.functions import FUNCTIONS, Function
from mxlite._ops.pointwise.slopes import Backward, BinaryBackward
from mxlite._runtime import Call, Decline, Input, Plan, Shape, Spec, kernel


def has_loop(function: str) -> bool:
    return _core.pointwise.has_function(function, np.dtype(np.float32))


@kernel(*members(Unary, has_loop), backend="loops", storage=ANY_STORAGE)
def unary(op: Unary, call: Call) -> Plan | Decline:
    return _apply(call, op.row, 0)


@kernel(*members(Binary, has_loop), backend="loops", storage=ANY_STORAGE)
def binary(op: Binary, call: Call) -> Plan | Decline:
    return _apply(call, op.row, 0, 1)


@kernel(*members(WithScalar, has_loop), backend="loops", storage=ANY_STORAGE)
def with_scalar(op: WithScalar, call: Call) -> Plan | Decline:
    return _apply(call, op.row, argument(0), 0) if op.scalar_first else _apply(call, op.row, 0, argument(0))


@kernel(Clip, backend="loops", storage=ANY_STORAGE)
def clip(op: Clip, call: Call) -> Plan | Decline:
    return _map(call, "clip", 0, bound(0), bound(1))


@kernel(Where, backend="loops", storage=ANY_STORAGE)
def where(op: Where, call: Call) -> Plan | Decline:
    condition, x, _ = call.inputs
    if not np.can_cast(condition.dtype, x.dtype) and (condition.dtype.kind == "f" or x.dtype.kind != "f"):
        return Decline(f"a condition of {condition.dtype} might become zero as {x.dtype}")
    return _map(call, "where", 0, 1, 2, shapes={0: condition.shape + (1,) * (x.ndim - condition.ndim)})


@kernel(Activating, backend="loops", storage=ANY_STORAGE)
def activation(op: Activating, call: Call) -> Plan | Decline:
    if isinstance(op, LeakyReLU) and op.act_type == "prelu":
        return _map(call, op.row.name, 0, 1, shapes={1: op.gamma_shape(*call.inputs)})
    return _apply(call, op.row, 0, *map(constant, op.constants))


@kernel(Backward, backend="loops", storage=ANY_STORAGE)
def activation_backward(op: Backward, call: Call) -> Plan | Decline:
    return _map(call, op.function, 0, 1)


@kernel(BinaryBackward, backend="loops", storage=ANY_STORAGE)
def binary_backward(op: BinaryBackward, call: Call) -> Plan | Decline:
    return _map(call, op.function, 0, 1, 2, cost=op.cost)


@kernel(LogisticRegressionOutput, backend="loops", storage=ANY_STORAGE)
def logistic_head(op: LogisticRegressionOutput, call: Call) -> Plan | Decline:
    return _apply(call, FUNCTIONS["sigmoid"], 0)


@kernel(AddN, backend="loops", storage=ANY_LAYOUT)
def add_n(op: AddN, call: Call) -> Plan | Decline:
    out = _result(call)
    if not _core.pointwise.has_function("add_n", out.dtype):
        return Decline(f"no loop for add_n of {out.dtype}")
    # All share one layout, and padding sums to zero, so the buffers are added whole.
    positions = range(len(call.inputs))
    native = native_kernel(
        _over_buffers("add_n", out, len(positions)), call.threads, cost=len(positions), in_place=True
    )
    return Plan(native, "add_n", [Input(position, out) for position in positions], [out])


def _result(call: Call) -> Spec:
    """Choose the result's layout: the destination's, or else that of the first opaque input of its shape."""
    out = call.outputs[0]
    if call.has_destination:
        return out
    layouts = (spec.layout for spec in call.inputs if spec.layout and spec.shape == out.shape)
    return out._replace(layout=next(layouts, None))


def _apply(call: Call, row: Function, *operands: int | Source) -> Plan | Decline:
    # np has sums of bools, which are no sums of bytes, and real magnitudes of complex numbers.
    if (dtype := call.inputs[0].dtype).kind == "c" or (dtype.kind == "b" and row.integers != "truth"):
        return Decline(f"no loop for {row.name} of {dtype}")
    return _map(call, row.name, *operands, cost=row.cost, keeps_zero=row.keeps_zero)


def _map(
    call: Call,
    function: str,
    *operands: int | Source,
    shapes: dict[int, Shape] | None = None,
    cost: int = 1,
    keeps_zero: bool = False,
) -> Plan | Decline:
    """Apply a row loop to `operands`: scalars, and inputs by position.

    `shapes` gives the shape in which an input broadcasts, if that is not its own.
    """
    out = _result(call)
    if not _core.pointwise.has_function(function, out.dtype):
        return Decline(f"no loop for {function} of {out.dtype}")
    inputs: list[Input] = []
    views: list[View] = []
    for operand in operands:
        if isinstance(operand, Source):
            views.append(scalar_view(operand, out.dtype, out.ndim))
            continue
        spec = call.inputs[operand]
        shape = (shapes or {}).get(operand, spec.shape)
        spec = _readable(spec, shape, out, views)
        views.append(broadcast_view(len(inputs), spec._replace(shape=shape), out.ndim))
        inputs.append(Input(operand, spec))
    # A relu of 22 channels in nChw8c takes 1.4 times as long when it steps round the padding (56x56, Zen 3).
    if keeps_zero and out.layout and [spec for _, spec in inputs] == [out] * len(operands):
        work = _over_buffers(function, out, len(operands))
    else:
        work = whole_passes(function, out, views)
    native = native_kernel(work, call.threads, cost, in_place=True)
    return Plan(native, function, inputs, [out])


def _over_buffers(function: str, spec: Spec, arity: int) -> list[Pass]:
    """Return the one pass over inputs and an output that all have `spec`, padding included."""
    memory = Spec(physical_shape(spec), spec.dtype)
    return whole_passes(function, memory, [array_view(position, memory) for position in range(arity)])


def _readable(spec: Spec, shape: Shape, out: Spec, others: list[View]) -> Spec:
    """Return the form in which to read an input. One that broadcasts is read where it lies, if it can be."""
    if spec.shape == out.shape and spec.layout != out.layout:
        return Spec(out.shape, out.dtype, out.layout)
    is_walkable = blocks_nest([array_view(0, out), *others, broadcast_view(0, spec, out.ndim)])
    return spec if is_walkable and (spec.shape, spec.dtype) == (shape, out.dtype) else Spec(spec.shape, out.dtype)
