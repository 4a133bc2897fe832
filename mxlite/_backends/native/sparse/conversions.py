"""The builder of conversions between storage types."""

from mxlite import _core
from mxlite._backends.native.sparse.builder import sparse_kernel, unlocked
from mxlite._ops.movement.convert import CastStorage, CopyTo
from mxlite._ops.movement.identity import BlockGrad, Copy
from mxlite._runtime import Call, Decline, Operator, Plan


@sparse_kernel(CastStorage, CopyTo, Copy, BlockGrad)
def convert_storage(op: Operator, call: Call) -> Plan | Decline:
    (source,), (target,) = call.inputs, call.outputs
    if source.dtype != target.dtype:
        return Decline(f"it does not change the dtype, here from {source.dtype} to {target.dtype}")
    if {source.stype, target.stype} == {"csr", "row_sparse"}:
        return Decline(f"there is no loop from {source.stype} to {target.stype}")
    native = _core.sparse.convert(source, target, call.threads)
    if source.stype == target.stype:
        return Plan(native, "share")
    return Plan(unlocked(native, call), "densify" if target.stype == "default" else "compress")
