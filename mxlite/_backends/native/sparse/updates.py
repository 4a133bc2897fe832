"""The builder of the optimizers' updates with a row_sparse gradient."""

from mxlite import _core
from mxlite._backends.native.sparse.builder import sparse_kernel, unlocked
from mxlite._ops.updates import AdaGrad, Adam, Ftrl, LazyUpdate, Momentum, Sgd
from mxlite._runtime import Call, Decline, Plan


@sparse_kernel(Sgd, Momentum, Adam, AdaGrad, Ftrl)
def sparse_update(op: LazyUpdate, call: Call) -> Plan | Decline:
    weight, grad, *states = call.inputs
    is_lazy = op.is_lazy(weight.stype, [state.stype for state in states])
    native = _core.sparse.update(op.name, grad, (weight, *states), is_lazy, call.threads)
    if native is None:
        return Decline(f"no loop for {op.name} in {weight.dtype}")
    # The executor lets a plan write into a row_sparse array only if it keeps the GIL.
    if all(spec.stype == "default" for spec in call.outputs):
        native = unlocked(native, call)
    return Plan(native, "lazy_update" if is_lazy else "update")
