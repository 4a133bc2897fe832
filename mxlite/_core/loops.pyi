# Types of the submodule that kernels/python/loops_module.cc defines.
from collections.abc import Iterable

from mxlite._core import NativePlan
from mxlite.backends.loops.sweep import Pass
from mxlite.dispatch.spec import DType

TILE_BYTES: int
COPY_BLOCK_BYTES: int

def active_isa() -> str: ...
def limit_isa(name: str) -> None: ...
def has_function(name: str, dtype: DType, /) -> bool: ...
def sweep(passes: Iterable[Pass], threads: int, runs_in_place: bool, releases_gil: bool) -> NativePlan: ...
