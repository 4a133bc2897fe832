"""Arrays and the operators on them, with the names and semantics of MXNet 1.9.1's `mx.nd`."""

import typing as _typing

from mxlite._core import NDArray
from mxlite._runtime.fusion import waitall
from mxlite.nd import _methods, _operators, contrib, image, linalg, random, sparse
from mxlite.nd._creation import arange, array, empty, eye, from_numpy, full, linspace, ones, zeros
from mxlite.nd._custom import Custom
from mxlite.nd._dlpack import from_dlpack, to_dlpack_for_read, to_dlpack_for_write
from mxlite.nd._functions import (
    add,
    concatenate,
    divide,
    equal,
    greater,
    greater_equal,
    histogram,
    lesser,
    lesser_equal,
    logical_and,
    logical_or,
    logical_xor,
    maximum,
    minimum,
    modulo,
    moveaxis,
    multiply,
    not_equal,
    onehot_encode,
    power,
    reset_arrays,
    split_v2,
    subtract,
    true_divide,
)
from mxlite.nd._multi_updates import (
    multi_lars,
    multi_mp_sgd_mom_update,
    multi_mp_sgd_update,
    multi_sgd_mom_update,
    multi_sgd_update,
    preloaded_multi_mp_sgd_mom_update,
    preloaded_multi_mp_sgd_update,
    preloaded_multi_sgd_mom_update,
    preloaded_multi_sgd_update,
)
from mxlite.nd._serialization import load, load_frombuffer, save

__all__ = [
    "Custom",
    "NDArray",
    "add",
    "arange",
    "array",
    "concatenate",
    "contrib",
    "divide",
    "empty",
    "equal",
    "eye",
    "from_dlpack",
    "from_numpy",
    "full",
    "greater",
    "greater_equal",
    "histogram",
    "image",
    "lesser",
    "lesser_equal",
    "linalg",
    "linspace",
    "load",
    "load_frombuffer",
    "logical_and",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "modulo",
    "moveaxis",
    "multi_lars",
    "multi_mp_sgd_mom_update",
    "multi_mp_sgd_update",
    "multi_sgd_mom_update",
    "multi_sgd_update",
    "multiply",
    "not_equal",
    "onehot_encode",
    "ones",
    "power",
    "preloaded_multi_mp_sgd_mom_update",
    "preloaded_multi_mp_sgd_update",
    "preloaded_multi_sgd_mom_update",
    "preloaded_multi_sgd_update",
    "random",
    "reset_arrays",
    "save",
    "sparse",
    "split_v2",
    "subtract",
    "to_dlpack_for_read",
    "to_dlpack_for_write",
    "true_divide",
    "waitall",
    "zeros",
]

_methods.extend_ndarray()

# Operators are set here, not found by a module `__getattr__`, which would slow every `nd.name` down.
_entry_points = _operators.entry_points()
globals().update(_entry_points)
__all__ += [name for name in _entry_points if not name.startswith("_")]

if _typing.TYPE_CHECKING:
    from mxlite._core import Function
    from mxlite._stubs import nd as _declared
    from mxlite._stubs.nd import *  # noqa: F403

    __all__ += _declared.__all__

    def __getattr__(name: str) -> Function: ...  # Extensions add operators.
