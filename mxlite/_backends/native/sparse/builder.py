"""What the builders of sparse kernels share."""

import functools
from collections.abc import Callable
from typing import Any

from mxlite import _core
from mxlite._backends.native.pointwise.sweep import WORK_TO_RELEASE_GIL
from mxlite._runtime import Call, Decline, Operator, Storage, kernel
from mxlite._runtime.table import Builder


def sparse_kernel(*families: type[Operator]) -> Callable[[Builder], Builder]:
    """Register a builder that is asked only about an operator's sparse forms, with float32 or float64 results."""

    def register(build: Builder) -> Builder:
        @functools.wraps(build)
        def checked(op: Any, call: Call) -> Any:
            if op.infer_stype(*call.declared_inputs) is None:
                return Decline(f"it does not take the storage types ({', '.join(s.stype for s in call.inputs)})")
            if (dtype := call.outputs[0].dtype).name not in ("float32", "float64"):
                return Decline(f"there is no sparse loop for {dtype}")
            return build(op, call)

        return kernel(*families, backend="loops", storage=Storage.DENSE | Storage.SPARSE)(checked)

    return register


def unlocked(native: _core.Kernel, call: Call) -> _core.Kernel:
    """Have a plan release the GIL if it may run long. A builder cannot know how much is stored, so shapes decide."""
    if max(spec.size * spec.dtype.itemsize for spec in call.inputs + call.outputs) >= WORK_TO_RELEASE_GIL:
        _core.sparse.release_gil(native)
    return native
