"""Builders for elementwise operators, with any broadcast and on any layout."""

import numpy as np

from mxlite import _core
from mxlite._backends.formula import Formula, Reshaped, Term, argument, constant, fusible
from mxlite._backends.geometry import ANY_LAYOUT, physical_shape
from mxlite._backends.native.pointwise.nests import blocks_nest
from mxlite._backends.native.pointwise.regions import plan_alone
from mxlite._backends.native.pointwise.sweep import ANY_STORAGE
from mxlite._core.pointwise import SourceKind
from mxlite._ops.family import members
from mxlite._ops.layers.integer import Dequantize, Quantize
from mxlite._ops.layers.loss import LogisticRegressionOutput
from mxlite._ops.movement.creation import FLOAT32
from mxlite._ops.pointwise.activation import Activating, LeakyReLU
from mxlite._ops.pointwise.elementwise import AddN, Binary, Clip, OfNumPy, Select, Unary, Where, WithScalar
from mxlite._ops.pointwise.functions import FUNCTIONS, Function
from mxlite._ops.pointwise.slopes import Backward, BinaryBackward
from mxlite._runtime import Call, Decline, Input, Operator, Plan, Spec, kernel


def has_loop(function: str) -> bool:
    return _core.pointwise.has_function(function, np.dtype(np.float32))


@kernel(*members(Unary, has_loop), backend="loops", storage=ANY_STORAGE)
def unary(op: Unary, call: Call) -> Plan | Decline:
    return _apply(op, call, op.row, 0)


@kernel(*members(Binary, has_loop), backend="loops", storage=ANY_STORAGE)
def binary(op: Binary, call: Call) -> Plan | Decline:
    return _apply(op, call, op.row, 0, 1)


@kernel(*members(WithScalar, has_loop), backend="loops", storage=ANY_STORAGE)
def with_scalar(op: WithScalar, call: Call) -> Plan | Decline:
    rounding = SourceKind.HALF if op.rounds_scalar else SourceKind.HALF_IF_NORMAL
    number = argument(0, rounding if call.outputs[0].dtype == np.float16 else SourceKind.ARGUMENT)
    return _apply(op, call, op.row, *((number, 0) if op.scalar_first else (0, number)))


@kernel(OfNumPy, backend="loops", storage=ANY_STORAGE)
def ufunc(op: Unary | Binary | WithScalar, call: Call) -> Plan | Decline:
    """Of the ufuncs that only np has, a few have a loop under their row's name."""
    if isinstance(op, Unary):
        return unary(op, call)
    return binary(op, call) if isinstance(op, Binary) else with_scalar(op, call)


@kernel(Clip, backend="loops", storage=ANY_STORAGE)
def clip(op: Clip, call: Call) -> Plan | Decline:
    return _map(op, call, "clip", 0, argument(0, SourceKind.BOUND), argument(1, SourceKind.BOUND))


@kernel(Where, backend="loops", storage=ANY_STORAGE)
def where(op: Where, call: Call) -> Plan | Decline:
    condition, x, _ = call.inputs
    if not np.can_cast(condition.dtype, x.dtype) and (condition.dtype.kind == "f" or x.dtype.kind != "f"):
        return Decline(f"a condition of {condition.dtype} might become zero as {x.dtype}")
    return _map(op, call, "where", Reshaped(0, condition.shape + (1,) * (x.ndim - condition.ndim)), 1, 2)


@kernel(Select, backend="loops", storage=ANY_STORAGE)
def select(op: Select, call: Call) -> Plan | Decline:
    rounding = SourceKind.HALF if call.outputs[0].dtype == np.float16 else SourceKind.ARGUMENT
    x = argument(0, rounding) if 1 in call.absent else 1
    y = argument(1, rounding) if 2 in call.absent else len(call.inputs) - 1
    return _map(op, call, "where", 0, x, y)


@kernel(Activating, backend="loops", storage=ANY_STORAGE)
def activation(op: Activating, call: Call) -> Plan | Decline:
    if isinstance(op, LeakyReLU) and op.act_type == "prelu":
        return _map(op, call, op.row.name, 0, Reshaped(1, op.gamma_shape(*call.inputs)))
    return _apply(op, call, op.row, 0, *map(constant, op.constants))


@kernel(Backward, backend="loops", storage=ANY_STORAGE)
def activation_backward(op: Backward, call: Call) -> Plan | Decline:
    return _map(op, call, op.function, 0, 1)


@kernel(BinaryBackward, backend="loops", storage=ANY_STORAGE)
def binary_backward(op: BinaryBackward, call: Call) -> Plan | Decline:
    return _map(op, call, op.function, 0, 1, 2, cost=op.cost)


@kernel(LogisticRegressionOutput, backend="loops", storage=ANY_STORAGE)
def logistic_head(op: LogisticRegressionOutput, call: Call) -> Plan | Decline:
    return _apply(op, call, FUNCTIONS["sigmoid"], 0)


@kernel(AddN, backend="loops", storage=ANY_LAYOUT)
def add_n(op: AddN, call: Call) -> Plan | Decline:
    return _map(op, call, "add_n", *range(len(call.inputs)), cost=len(call.inputs), keeps_zero=True)


@kernel(Quantize, backend="loops", storage=ANY_STORAGE)
def quantize(op: Quantize, call: Call) -> Plan | Decline:
    return _map(op, call, f"quantize_{op.dtype}", 0, argument(0), argument(1), cost=4, in_float32=True)


@kernel(Dequantize, backend="loops", storage=ANY_STORAGE)
def dequantize(op: Dequantize, call: Call) -> Plan | Decline:
    addend = range(1, len(call.inputs))
    return _map(op, call, "dequantize_onto" if addend else "dequantize", 0, argument(0), argument(1), *addend)


def _result(call: Call) -> Spec:
    """Choose the result's layout: the destination's, or else that of the first opaque input of its shape."""
    out = call.outputs[0]
    if call.has_destination:
        return out
    layouts = (spec.layout for spec in call.inputs if spec.layout and spec.shape == out.shape)
    return out._replace(layout=next(layouts, None))


def _apply(op: Operator, call: Call, row: Function, *terms: Term) -> Plan | Decline:
    # np has sums of bools, which are no sums of bytes, and real magnitudes of complex numbers.
    if (dtype := call.inputs[0].dtype).kind == "c" or (dtype.kind == "b" and row.integers != "truth"):
        return Decline(f"no loop for {row.name} of {dtype}")
    return _map(op, call, row.name, *terms, cost=row.cost, keeps_zero=row.keeps_zero)


def _map(
    op: Operator,
    call: Call,
    function: str,
    *terms: Term,
    cost: int = 1,
    keeps_zero: bool = False,
    in_float32: bool = False,
) -> Plan | Decline:
    """Apply a row loop. float16 is computed in float32, and rounded."""
    out = _result(call)
    dtype = FLOAT32 if in_float32 or out.dtype == np.float16 else out.dtype
    if not _core.pointwise.has_function(function, dtype):
        return Decline(f"no loop for {function} of {call.inputs[-1].dtype}")
    formula, inputs = Formula(function, dtype, terms, cost), list[Spec]()
    for spec in call.inputs:
        inputs.append(_readable(spec, out, inputs))
    for term in terms:
        if isinstance(term, Reshaped) and term.shape != inputs[term.position].shape:
            inputs[term.position] = inputs[term.position].dense()
    # A relu of 22 channels in nChw8c takes 1.4 times as long when it steps round the padding (56x56, Zen 3).
    if keeps_zero and out.layout and inputs == [out] * len(terms):
        memory = Spec(physical_shape(out), out.dtype)
        plan = plan_alone(op, call._replace(inputs=(memory,) * len(terms), outputs=(memory,)), formula, function)
        plan = plan._replace(inputs=list(map(Input._make, enumerate(inputs))), outputs=[out])
    else:
        plan = plan_alone(op, call._replace(inputs=tuple(inputs), outputs=(out,)), formula, function)
    return plan._replace(fuses=fusible(formula, call))


def _readable(spec: Spec, out: Spec, others: list[Spec]) -> Spec:
    """Return the form in which to read an input. One that broadcasts is read where it lies, if it can be."""
    if spec.shape == out.shape and spec.layout != out.layout:
        return Spec(out.shape, spec.dtype, out.layout)
    return spec if spec.layout in (None, out.layout) or blocks_nest([out, *others, spec]) else spec.dense()
