"""`mxnet.np`."""

from typing import Any

from mxlite import nd, np, npx  # noqa: F401 (npx sets `nd.np`, so it must come first)
from mxlite._runtime.dialect import np_class
from mxlite.alias import _array, _numpy


class _ByClass:
    """`F.np`, which is MXNet's for a block that was given its arrays, and otherwise mxlite's."""

    def __getattr__(self, name: str) -> Any:
        is_mxnets = issubclass(np_class(), _array.ndarray) and name in _numpy.NAMES
        return _numpy.NAMES[name] if is_mxnets else getattr(np, name)


vars(nd)["np"] = _ByClass()

globals().update(_numpy.NAMES)
__all__ = list(_numpy.NAMES)
