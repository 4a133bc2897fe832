# Types of the submodule that kernels/python/bindings/movement.cc defines.
# Each tuple holds a C++ struct's fields.

from mxlite._core import Kernel
from mxlite._runtime.spec import DType

def gather(gather: tuple[int, ...], is_backward: bool, bounds: str, index_dtype: DType, threads: int, /) -> Kernel: ...
def pick(shape: tuple[int, ...], is_backward: bool, bounds: str, index_dtype: DType, threads: int, /) -> Kernel: ...
