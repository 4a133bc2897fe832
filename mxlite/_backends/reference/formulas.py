"""The last rows of the dispatch table, which make every operator work on every machine."""

from mxlite._ops.movement.convert import Convert
from mxlite._runtime import Call, Decline, Operator, Plan, Storage, kernel
from mxlite._runtime.reference import reference_kernel
from mxlite._runtime.sparse import sparse_reference_kernel


@kernel(Convert, backend="numpy", storage=~Storage.SPARSE)
def copy(op: Convert, call: Call) -> Plan:
    (source,), (target,) = call.inputs, call.outputs
    return Plan(reference_kernel(op, call), "reference", reorders=source.layout != target.layout)


@kernel(Operator, backend="numpy", storage=~Storage(0))
def sparse_reference(op: Operator, call: Call) -> Plan | Decline:
    if op.infer_stype(*call.declared_inputs) is None:
        stypes = ", ".join(spec.stype for spec in call.inputs)
        return Decline(f"{op.name} has no form for the storage types ({stypes}), so it runs on dense copies")
    return Plan(sparse_reference_kernel(op, call), "sparse_reference")


@kernel(Operator, backend="numpy")
def reference(op: Operator, call: Call) -> Plan:
    return Plan(reference_kernel(op, call), "reference")
