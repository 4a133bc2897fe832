# Types of the submodule that kernels/python/bindings/pointwise.cc defines.
import enum
from collections.abc import Iterable

from mxlite._backends.native.pointwise.sweep import Pass
from mxlite._core import Kernel
from mxlite._runtime.spec import DType

TILE_BYTES: int
COPY_BLOCK_BYTES: int

class SourceKind(enum.Enum):
    ARRAY = ...
    ARGUMENT = ...
    BOUND = ...  # An argument that saturates, where others wrap.
    CONSTANT = ...

def has_function(name: str, dtype: DType, /) -> bool: ...
def sweep(passes: Iterable[Pass], threads: int, runs_in_place: bool, releases_gil: bool, /) -> Kernel: ...
def if_argument_fits(kernel: Kernel, dtype: DType, lowest: int, highest: int, /) -> Kernel: ...
