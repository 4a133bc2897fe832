"""Builders for elementwise operators on sparse arrays. They run the dense row loops over the stored values."""

from mxlite import _core
from mxlite._backends.native.pointwise import elementwise as dense
from mxlite._backends.native.sparse.builder import sparse_kernel, unlocked
from mxlite._ops.family import members
from mxlite._ops.pointwise.elementwise import AddN, Binary, Clip, Unary, WithScalar
from mxlite._runtime import Call, Decline, Input, Plan, Spec
from mxlite._runtime.reference import argument_names


def _in_dense_storage(call: Call) -> Call:
    """A dense result takes as long as dense copies of the inputs do, so the route makes those for the dense kernel."""
    return call._replace(inputs=tuple(map(Spec.dense, call.inputs)))


def _lacks_loop(function: str, call: Call) -> Decline | None:
    dtype = call.outputs[0].dtype
    return None if _core.pointwise.has_function(function, dtype) else Decline(f"no loop for {function} of {dtype}")


@sparse_kernel(*members(Unary, dense.has_loop), *members(WithScalar, dense.has_loop), Clip)
def stored_values(op: Unary | WithScalar | Clip, call: Call) -> Plan | Decline:
    function = "clip" if isinstance(op, Clip) else op.function
    if call.outputs[0].stype == "default":
        assert isinstance(op, WithScalar)
        return dense.with_scalar(op, _in_dense_storage(call))
    if declined := _lacks_loop(function, call):
        return declined
    native = _core.sparse.map(function, call.inputs[0], len(argument_names(op)), (), call.threads)
    return Plan(unlocked(native, call), f"stored:{function}")


@sparse_kernel(*members(Binary, dense.has_loop))
def stored_pairs(op: Binary, call: Call) -> Plan | Decline:
    (lhs, rhs), (out,) = call.inputs, call.outputs
    if out.stype == "default":
        return dense.binary(op, _in_dense_storage(call))
    if declined := _lacks_loop(op.function, call):
        return declined
    if lhs.stype == rhs.stype:
        return Plan(unlocked(_core.sparse.merge(op.function, out, call.threads), call), f"merge:{op.function}")
    # Only a product has its sparse operand on the right.
    stored, other = (Input(1, rhs), Input(0, lhs)) if lhs.stype == "default" else (Input(0, lhs), Input(1, rhs))
    rows, columns = (1, 1, *other.spec.shape)[-2:]
    native = _core.sparse.map(op.function, out, 0, (columns * (rows > 1), int(columns > 1)), call.threads)
    return Plan(unlocked(native, call), f"stored:{op.function}", [stored, other])


@sparse_kernel(AddN)
def stored_sum(op: AddN, call: Call) -> Plan | Decline:
    (out,) = call.outputs
    if out.stype == "default":
        return dense.add_n(op, _in_dense_storage(call))
    if len(call.inputs) == 1:
        return Plan(_core.sparse.convert(out, out, call.threads), "share")
    return Plan(unlocked(_core.sparse.merge("add", out, call.threads), call), "merge:add")
