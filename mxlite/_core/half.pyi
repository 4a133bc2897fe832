# Types of the submodule that kernels/python/bindings/half.cc defines.

from mxlite._core import Kernel

def narrowing(wide: Kernel, size: int, threads: int, /) -> Kernel: ...
