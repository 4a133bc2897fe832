"""The guard rails that run as steps of a route: they refuse fallbacks, or warn of them."""

import warnings
from collections.abc import Sequence

from mxlite import _core
from mxlite._runtime import config
from mxlite._runtime.caller import find_caller
from mxlite._runtime.decision import Decision
from mxlite._runtime.spec import Spec
from mxlite.errors import FallbackError, FallbackWarning, OutOfMemoryError, StorageFallbackWarning

_warned: set[str] = set()


def fallback_kernel(decision: Decision) -> _core.Kernel:
    """Return the step that warns or raises ahead of a fallback."""
    call = decision.op.name, decision.call.inputs, decision.reason, decision.call.settings
    return _core.python_kernel(lambda *_: object_to_fallback(*call), [], [], 0)


def object_to_fallback(name: str, inputs: Sequence[Spec], reason: str, settings: config.Settings) -> None:
    if settings.fallback != "raise" and name in _warned:
        return
    message = f"{name} on {', '.join(map(str, inputs)) or 'no input'} falls back to NumPy: {reason}"
    if settings.fallback == "raise":
        raise FallbackError(message)
    _warn_once(name, message, FallbackWarning)


def densifying_kernels(decision: Decision) -> list[_core.Kernel]:
    """Refuse to make sparse arrays dense if they would not fit, and return the step, if any, that warns or raises."""
    op, specs = decision.op, decision.densified
    if (nbytes := sum(spec.size * spec.dtype.itemsize for spec in specs)) > _core.physical_memory:
        raise OutOfMemoryError(
            f"it has no kernel for {', '.join(map(str, specs))}, and dense copies would take {nbytes:,} bytes; "
            f"this process may use {_core.physical_memory:,}"
        )
    subject = f"{op.name} has no kernel for {' and '.join(sorted({spec.stype for spec in specs}))} storage"
    message = f"{subject}, so it falls back to dense copies"
    raises = decision.call.settings.fallback == "raise"

    def object_to_it(*_: object) -> None:
        if raises:
            raise FallbackError(message)
        _warn_once(subject, message, StorageFallbackWarning)

    return [_core.python_kernel(object_to_it, [], [], 0)] if raises or config.warns_of_dense_copies else []


def _warn_once(key: str, message: str, category: type[Warning]) -> None:
    if key not in _warned:
        _warned.add(key)
        warnings.warn_explicit(message, category, *find_caller())
