"""Arrays with the names and semantics of NumPy 2 and the Array API standard, on the same dispatcher as `nd`."""

import importlib as _importlib
import typing as _typing

from mxlite._core import ndarray
from mxlite.np import _gradients, _methods, _namespace, _scalars, _table, fft, linalg, random  # noqa: F401

_names = _namespace.FUNCTIONS | _table.SHARED | _scalars.NAMES
globals().update(_names)
_methods.extend_ndarray()
_scalars.extend_scalars()

__all__ = ["fft", "linalg", "ndarray", "random"]
__all__ += [name for name in _names if not name.startswith("_")]


if _typing.TYPE_CHECKING:
    from mxlite._stubs import np as _declared
    from mxlite._stubs.np import *  # noqa: F403
    from mxlite.np import lib as lib
    from mxlite.np import testing as testing

    __all__ += _declared.__all__
else:

    def __getattr__(name: str) -> _typing.Any:
        if name in ("lib", "testing"):  # On first use, as NumPy's testing is slow to import.
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
