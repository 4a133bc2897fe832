"""`mxnet.util`."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from mxlite._runtime import dialect as _dialect
from mxlite._runtime.dialect import is_np_array, is_np_shape, set_np_shape
from mxlite.alias._array import ndarray
from mxlite.alias._supplements.numpy_extension import set_np, use_np
from mxlite.context import num_gpus as get_gpu_count
from mxlite.npx._switches import reset_np, within

__all__ = ["get_gpu_count", "getenv", "is_np_array", "is_np_shape", "makedirs", "np_array", "np_shape", "reset_np"]
__all__ += ["set_np", "set_np_shape", "setenv", "use_np", "use_np_array", "use_np_shape"]

getenv = os.environ.get


def setenv(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def makedirs(d: str) -> None:
    os.makedirs(d, exist_ok=True)


@contextlib.contextmanager
def np_shape(active: bool = True) -> Iterator[None]:
    """Set what `is_np_shape` tells, within a block."""
    before = set_np_shape(active)
    try:
        yield
    finally:
        set_np_shape(before)


def np_array(active: bool = True) -> contextlib.AbstractContextManager[None]:
    """Pick the type of array that Gluon's parameters and loaders hand out, within a block."""
    return _dialect.choosing(bool(active), ndarray)


def use_np_shape(func: Any) -> Any:
    return within(np_shape(), func)


use_np_array = use_np
