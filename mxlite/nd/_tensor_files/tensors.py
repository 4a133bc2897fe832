"""What a header says of its tensors, and making arrays of them."""

import math
import mmap
from typing import Any, NamedTuple

import numpy as np

from mxlite import _core
from mxlite._core import NDArray
from mxlite._runtime import Shape, Spec, small
from mxlite._runtime.encoding import Values
from mxlite.errors import FileError

_CACHE_LINE = 64


class Tensor(NamedTuple):
    name: str
    type_name: str  # The file's own word.
    form: str | None  # The name of a small layout, or the code of a dtype. None if mxlite has neither.
    shape: Shape
    offset: int

    @property
    def is_small(self) -> bool:
        return self.form is not None and self.form.removesuffix(small.TRANSPOSED) in small.FORMATS

    @property
    def size(self) -> int:
        """In bytes, or 0 if that is unknown."""
        if self.form is None:
            return 0
        if not self.is_small:
            return math.prod(self.shape) * np.dtype(self.form).itemsize
        name = self.form.removesuffix(small.TRANSPOSED)
        return small.FORMATS[name].nbytes((self.shape if name == self.form else self.shape[::-1]) or (1,))


class Header(NamedTuple):
    format: str
    metadata: dict[str, str]
    tensors: list[Tensor]


def damaged(cause: str) -> FileError:
    return FileError(f"the file is damaged: {cause}")


def truncated(needed: int, file_size: int) -> FileError:
    return FileError(f"the file is truncated or damaged: it needs {needed:,} bytes or more, and has {file_size:,}")


def check_places(tensors: list[Tensor], file_size: int) -> None:
    """Raise unless each tensor has a name and bytes of its own. Then the arrays take no more room than the file."""
    names: set[str] = set()
    end = 0
    for tensor in sorted(tensors, key=lambda tensor: (tensor.offset, tensor.size)):
        if tensor.name in names:
            raise damaged(f"two tensors have the name {tensor.name!r:.100}")
        if tensor.offset < end:
            raise damaged(f"tensor {tensor.name!r:.100} overlaps another")
        if math.prod(extent or 1 for extent in tensor.shape) >= 2**56:
            raise damaged(f"tensor {tensor.name!r:.100} has the shape {tensor.shape!s:.200}")
        names.add(tensor.name)
        end = tensor.offset + tensor.size
    if end > file_size:
        raise truncated(end, file_size)


def array_of(tensor: Tensor, file: Any, mapping: mmap.mmap | None) -> NDArray:
    """Read straight into the array's own memory. A small one lies in the `mapping` of the file, if there is one."""

    def filled(values: Values) -> Values:
        file.seek(tensor.offset)
        if values.size and file.readinto(values) != values.nbytes:
            raise FileError("the file shrank while it was read")
        return values

    assert tensor.form is not None
    if tensor.is_small:
        data = np.frombuffer(mapping, np.uint8, tensor.size, tensor.offset) if mapping else filled(_room(tensor.size))
        array = small.from_bytes(tensor.form, tensor.shape or (1,), data)  # A layout needs an axis.
        return array if tensor.shape else _core.copy_of(array.asnumpy().reshape(()), np.dtype(np.float32))
    array = _core.empty(Spec(tensor.shape, np.dtype(tensor.form)))
    values = filled(array._export())  # The array is private again once this view is dropped.
    if values.dtype == bool:  # Kernels count on 0 and 1.
        np.not_equal(values.view(np.uint8), 0, out=values)
    return array


def _room(size: int) -> Values:
    room = np.empty(size + _CACHE_LINE, np.uint8)
    return room[-room.ctypes.data % _CACHE_LINE :][:size]
