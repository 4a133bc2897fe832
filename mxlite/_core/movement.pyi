# Types of the submodule that kernels/python/bindings/movement.cc defines.
# Each tuple holds a C++ struct's fields.

from mxlite._core import Kernel
from mxlite._runtime.spec import DType

def gather(gather: tuple[int, ...], is_backward: bool, bounds: str, index_dtype: DType, threads: int, /) -> Kernel: ...
def pick(shape: tuple[int, ...], is_backward: bool, bounds: str, index_dtype: DType, threads: int, /) -> Kernel: ...
def gather_nd(
    gather: tuple[int, ...], axes: tuple[int, ...], is_backward: bool, index_dtype: DType, threads: int, /
) -> Kernel: ...
def counting(size: int, repeat: int, first: float | None, step: float, dtype: DType, /) -> Kernel: ...
def one_hot(count: int, depth: int, dtype: DType, index_dtype: DType, threads: int, /) -> Kernel: ...
def sequence(
    move: str,
    steps: int,
    batch: int,
    width: int,
    is_batch_first: bool,
    dtype: DType,
    length_dtype: DType | None,
    threads: int,
    /,
) -> Kernel: ...
