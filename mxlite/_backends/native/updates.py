"""The builder of the optimizers' updates, each one pass that runs in place."""

from mxlite import _core
from mxlite._backends.geometry import threads_for
from mxlite._backends.native.pointwise.sweep import WORK_PER_THREAD, WORK_TO_RELEASE_GIL
from mxlite._ops import updates
from mxlite._runtime import Call, Decline, Plan, kernel
from mxlite._runtime.refitting import reaches


@kernel(
    updates.Sgd,
    updates.Momentum,
    updates.Nesterov,
    updates.Adam,
    updates.Adamax,
    updates.Nadam,
    updates.AdaDelta,
    updates.RmsProp,
    updates.CenteredRmsProp,
    updates.AdaGrad,
    updates.Ftrl,
    backend="loops",
)
def update(op: updates.Update, call: Call) -> Plan | Decline:
    weight = call.inputs[0]
    work = weight.size * weight.dtype.itemsize * len(call.outputs)
    threads = threads_for(work, WORK_PER_THREAD, call.threads)
    native = _core.updates.update(op.name, weight.dtype, weight.size, threads, reaches(work, WORK_TO_RELEASE_GIL))
    return Decline(f"no loop for {op.name} in {weight.dtype}") if native is None else Plan(native, "update")
