# Types of the submodule that kernels/python/bindings/reductions.cc defines.
# Each tuple holds a C++ struct's fields.
from collections.abc import Sequence

from mxlite._core import Kernel
from mxlite._runtime.spec import DType

def can_fold(fold: str, dtype: DType, /) -> bool: ...
def fold(fold: str, dtype: DType, stages: Sequence[tuple[int, ...]], divisor: int, /) -> Kernel: ...
def search(fold: str, dtype: DType, stage: tuple[int, ...], /) -> Kernel: ...
