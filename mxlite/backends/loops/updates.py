"""The builder of the optimizers' updates, each one pass that runs in place."""

from mxlite import _core
from mxlite.backends.geometry import threads_for
from mxlite.backends.loops.sweep import WORK_PER_THREAD, WORK_TO_RELEASE_GIL
from mxlite.dispatch import Call, Decline, Plan, kernel
from mxlite.ops import optimizer


@kernel(
    optimizer.Sgd,
    optimizer.Momentum,
    optimizer.Nesterov,
    optimizer.Adam,
    optimizer.Adamax,
    optimizer.Nadam,
    optimizer.AdaDelta,
    optimizer.RmsProp,
    optimizer.CenteredRmsProp,
    optimizer.AdaGrad,
    optimizer.Ftrl,
    backend="loops",
)
def update(op: optimizer.Update, call: Call) -> Plan | Decline:
    weight = call.inputs[0]
    work = weight.size * weight.dtype.itemsize * len(call.outputs)
    threads = threads_for(work, WORK_PER_THREAD, call.threads)
    native = _core.loops.update(op.name, weight.dtype, weight.size, threads, work >= WORK_TO_RELEASE_GIL)
    return Decline(f"no loop for {op.name} in {weight.dtype}") if native is None else Plan(native, "update")
