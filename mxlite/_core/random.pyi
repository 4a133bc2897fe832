# Types of the submodule that kernels/python/bindings/random.cc defines.

from mxlite._core import Kernel
from mxlite._runtime.spec import DType

def sample(distribution: str, dtype: DType, size: int, threads: int, releases_gil: bool, /) -> Kernel | None: ...
