"""What MXNet's code takes from `mxnet.test_utils` besides its checks. There, `import *` brings its imports too."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping

import numpy as np

from mxlite.alias._supplements.util import setenv, use_np
from mxlite.context import Context, current_context
from mxlite.nd import array
from mxlite.symbol import Symbol

__all__ = ["Context", "Symbol", "array", "current_context", "environment", "mx", "np", "os", "sys", "use_np"]

mx = sys.modules["mxnet"]


@contextlib.contextmanager
def environment(names: str | Mapping[str, str | None], value: str | None = None) -> Iterator[None]:
    """Set one environment variable, or those of a dict, within a block or a function. None removes one."""
    wanted = {names: value} if isinstance(names, str) else names
    before = {name: os.environ.get(name) for name in wanted}
    try:
        for name, text in wanted.items():
            setenv(name, text)
        yield
    finally:
        for name, text in before.items():
            setenv(name, text)
