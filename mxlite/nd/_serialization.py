"""MXNet's parameter files: reading every version of the format, and writing what MXNet 1.9.1 loads.

A file is a signature, a counted list of arrays and a counted list of names, all little-endian. An array is:

    version 0  rank, 32-bit extents, device, dtype, values
    version 1  tag, rank, 64-bit extents, device, dtype, values
    version 2  as 1, with the storage type after the tag; a sparse array has further shapes and its indices
    version 3  as 2, but rank 0 is a scalar; before, it marked an array that was never set
"""

import contextlib
import io
import math
import os
import struct
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from mxlite import _core
from mxlite._core import NDArray, ndarray
from mxlite._ops.checks import MAX_RANK
from mxlite._runtime import Shape, Spec, canonical
from mxlite._runtime.sparse import from_parts, parts_of
from mxlite._support.files import PathLike, as_path, atomic_write, loading, open_to_read, other_kind
from mxlite.errors import FileError, InvalidTypeError, InvalidValueError, MXNetError

Arrays: TypeAlias = list[NDArray] | dict[str, NDArray]
_Values: TypeAlias = np.ndarray[Any, Any]

_LENGTH = struct.Struct("<Q")
_SIGNATURE = _LENGTH.pack(0x112)
_V1, _V2, _V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_UNSET, _DENSE, _ROW_SPARSE, _CSR = -1, 0, 1, 2
_STYPES = {_ROW_SPARSE: "row_sparse", _CSR: "csr"}
_CPU = 1
_LEAST_ARRAY_BYTES = 4
_MAX_UNSET_ROWS = 2**24  # Of a csr array whose indptr, which has to be made, is not in the file.

# By MXNet's number for each. NumPy has no bfloat16, which is the upper half of a float32.
_STORED_DTYPES = [
    np.dtype(code) for code in ["f4", "f8", "f2", "u1", "i4", "i1", "i8", "?", "i2", "u2", "u4", "u8", "u2"]
]
_INT64, _BOOL, _BFLOAT16 = 6, 7, 12


class _Reader:
    """Reads one file from start to end. Nothing is allocated for bytes that the file does not have."""

    def __init__(self, file: BinaryIO) -> None:
        self._file: Any = file
        self._left = self._file.seek(0, io.SEEK_END)
        self._file.seek(0)

    def contents(self) -> Arrays:
        self._check_signature()
        count = self._count("arrays", _LEAST_ARRAY_BYTES)
        arrays: list[NDArray] = []
        try:
            while len(arrays) < count:
                self._extend_natively(arrays, count)
                if len(arrays) < count:
                    arrays.append(self._array())
        except MXNetError as error:
            raise type(error)(f"array {len(arrays) + 1} of {count}: {error}") from None
        name_count = self._count("names", 8)
        if name_count not in (0, count):
            raise FileError(f"it has {count} arrays but {name_count} names")
        return _by_name(self._names(count), arrays) if name_count else arrays

    def _extend_natively(self, arrays: list[NDArray], count: int) -> None:
        # 187 arrays in 3.6 MB, from the page cache on one thread: 0.5 ms so, 3.1 ms by `_array`, 0.24 ms as bytes.
        if not isinstance(self._file, io.BytesIO):
            start = self._file.tell()
            end = _core.read_arrays(self._file.fileno(), start, start + self._left, count, arrays)
            self._left -= self._file.seek(end) - start

    def _check_signature(self) -> None:
        start = self._file.read(64)
        if not start.startswith(_SIGNATURE[: len(start)]):
            cause = f"it is {kind}" if (kind := other_kind(start)) else f"it starts with {start[:8]!r}"
            raise FileError(f"not a parameter file: {cause}")
        if not start:
            raise FileError("it is empty")
        self._file.seek(0)
        self._numbers("<2Q")

    def _claim(self, size: int) -> None:
        if size > self._left:
            raise FileError(f"the file is truncated or damaged: {size} more bytes are needed, and it has {self._left}")
        self._left -= size

    def _bytes(self, size: int) -> bytes:
        self._claim(size)
        data: bytes = self._file.read(size)
        if len(data) != size:
            raise FileError("the file shrank while it was read")
        return data

    def _numbers(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, self._bytes(struct.calcsize(layout)))

    def _count(self, things: str, least_bytes: int) -> int:
        (count,) = self._numbers("<Q")
        if count * least_bytes > self._left:
            raise FileError(f"the file is truncated or damaged: it counts {count} {things} in {self._left} bytes")
        return count

    def _names(self, count: int) -> list[str]:
        data, names, end = self._bytes(self._left), [], 0
        try:
            for _ in range(count):
                start = end + 8
                end = start + _LENGTH.unpack_from(data, end)[0]
                names.append(data[start:end].decode())
        except UnicodeDecodeError:
            raise FileError(f"the file is damaged: name {len(names) + 1} is not UTF-8 text") from None
        except (struct.error, OverflowError):
            pass
        if len(names) < count or end > len(data):
            raise FileError("the file is truncated or damaged: it ends before its names do")
        return names

    def _extents(self, rank: int, code: str) -> Shape:
        if not 0 <= rank <= MAX_RANK:
            raise FileError(f"the file is damaged: a shape has {rank} axes")
        shape = self._numbers(f"<{rank}{code}")
        if min(shape, default=0) < 0:
            raise FileError(f"the file is damaged: a shape is {shape}")
        return shape

    def _shape(self) -> Shape:
        return self._extents(self._numbers("<i")[0], "q")

    def _array(self) -> NDArray:
        (tag,) = self._numbers("<I")
        if tag in (_V2, _V3):
            (storage,) = self._numbers("<i")
            if storage in (_ROW_SPARSE, _CSR):
                return self._sparse(storage)
            if storage not in (_DENSE, _UNSET):
                raise FileError(f"the file is damaged: the storage type is {storage}")
        rank, code = (self._numbers("<i")[0], "q") if tag in (_V1, _V2, _V3) else (tag, "I")
        if rank == (-1 if tag == _V3 else 0):
            return _core.empty(Spec((0,), np.dtype(np.float32)))
        shape = self._extents(rank, code)
        _, _, dtype_number = self._numbers("<3i")  # Whatever the device was, the array comes to the CPU.
        return self._values(shape, dtype_number)

    def _values(self, shape: Shape, dtype_number: int) -> NDArray:
        if not 0 <= dtype_number < len(_STORED_DTYPES):
            raise FileError(f"the file is damaged: the dtype is number {dtype_number}")
        dtype = _STORED_DTYPES[dtype_number]
        size = math.prod(shape) * dtype.itemsize
        self._claim(size)
        array = _core.empty(Spec(shape, dtype))
        # The array is private again once this view is dropped.
        values = array._export()
        if size and self._file.readinto(values) != size:
            raise FileError("the file shrank while it was read")
        if dtype_number == _BOOL:  # Kernels count on 0 and 1.
            np.not_equal(values.view(np.uint8), 0, out=values)
        elif dtype_number == _BFLOAT16:
            widened = values.astype(np.uint32)
            widened <<= 16
            return _core.copy_of(widened.view(np.float32), np.dtype(np.float32))
        return array

    def _sparse(self, storage: int) -> NDArray:
        stored_shape, shape = self._shape(), self._shape()
        _, _, dtype_number = self._numbers("<3i")
        index_specs = [(self._numbers("<i")[0], self._shape()) for _ in range(2 if storage == _CSR else 1)]
        values = self._values(stored_shape, dtype_number).asnumpy()
        indices = [self._values(index_shape, number).asnumpy() for number, index_shape in index_specs]
        if any(index.dtype.kind != "i" for index in indices):
            raise FileError("the file is damaged: sparse indices are not integers")
        stype = _STYPES[storage]
        try:
            # If nothing was stored, MXNet may have left the shapes of the components unset.
            is_unset = not values.size and not any(index.size for index in indices)
            if is_unset and (storage == _ROW_SPARSE or max(shape[:1], default=0) <= _MAX_UNSET_ROWS):
                return from_parts(canonical.no_entries(stype, shape, values.dtype))
            make = canonical.csr if storage == _CSR else canonical.row_sparse
            return from_parts(make(shape, values, *reversed(indices)))
        except ValueError as error:
            raise FileError(f"the {stype} array is damaged: {error}") from None


def _by_name(names: list[str], arrays: list[NDArray]) -> dict[str, NDArray]:
    named: dict[str, NDArray] = {}
    for name, array in zip(names, arrays, strict=True):
        first = named.setdefault(name, array)
        if first is not array and b"".join(record_of(first)) != b"".join(record_of(array)):
            raise FileError(f"different arrays have the name {name!r:.100}, and a dict would lose all but one")
    return named


def _read(file: BinaryIO, source: str, path: str = "") -> Arrays:
    with loading(source), contextlib.ExitStack() as stack:
        file = file if file.seekable() else io.BytesIO(file.read())
        start = file.read(9)
        file.seek(0)
        if start != _SIGNATURE + b"\0":  # The signature alone may be the length of a safetensors header.
            from mxlite.nd._tensor_files import parts  # Here, so that `import mxlite` is quicker.

            if (found := parts.parts_of(path, file, stack)) is not None:
                return parts.load(found)
        return _Reader(file).contents()


def load(fname: PathLike) -> Arrays:
    """Read a parameter, safetensors or GGUF file: a dict of arrays if they have names, else a list.

    Shards are read by their index or their folder. 16-bit and quantized tensors stay small, as layouts of float32.
    From a parameter file all arrays come to the CPU, bfloat16 becomes float32, and an unset array an empty one.
    """
    if os.path.isdir(path := as_path(fname)):
        from mxlite.nd._tensor_files.parts import file_in

        path = file_in(path)
    with open_to_read(path) as file:
        return _read(file, path, path)


def load_frombuffer(buf: bytes | bytearray | memoryview) -> Arrays:
    """Read the bytes of a parameter file, as `load` does."""
    if not isinstance(buf, bytes | bytearray | memoryview):
        raise InvalidTypeError(f"buf is a {type(buf).__name__}, expected bytes")
    return _read(io.BytesIO(buf), "the buffer")


def load_record(record: bytes | bytearray) -> NDArray:
    """Read one array without a file around it, as MXNet's pickles hold it."""
    file = b"".join([_SIGNATURE, struct.pack("<2Q", 0, 1), record, _LENGTH.pack(0)])
    arrays = _read(io.BytesIO(file), "the pickled array")
    if not isinstance(arrays, list):
        raise FileError("the pickled array is damaged: names follow its values")
    return arrays[0]


def record_of(array: NDArray, tag: int = _V2) -> list[Any]:
    """Return the pieces of bytes that stand for an array in a file."""

    def extents(shape: Shape) -> bytes:
        return struct.pack(f"<i{len(shape)}q", len(shape), *shape)

    if (dtype := np.dtype(array.dtype)) not in _STORED_DTYPES:
        raise InvalidTypeError(f"MXNet's format cannot hold an array of {dtype}; np.save and np.savez can")
    description = extents(array.shape) + struct.pack("<3i", _CPU, 0, _STORED_DTYPES.index(dtype))
    if array.stype == "default":
        return [struct.pack("<Ii", tag, _DENSE) + description, array.asnumpy().reshape(-1).data]
    parts = parts_of(array)
    storage, indices = (_ROW_SPARSE, [parts.indices]) if parts.indptr is None else (_CSR, [parts.indptr, parts.indices])
    return [
        struct.pack("<Ii", tag, storage) + extents(parts.data.shape) + description,
        *(struct.pack("<i", _INT64) + extents(index.shape) for index in indices),
        *(component.reshape(-1).data for component in (parts.data, *indices)),
    ]


def _names_and_arrays(data: object) -> tuple[list[bytes], list[NDArray]]:
    if isinstance(data, NDArray):
        return [], [data]
    if not isinstance(data, Mapping | list | tuple):
        raise InvalidTypeError(f"data is a {type(data).__name__}, expected an NDArray, or a list or dict of them")
    names = list(data) if isinstance(data, Mapping) else []
    for name in names:
        if not isinstance(name, str):
            raise InvalidTypeError(f"data has the key {name!r:.100}, expected a string")
    keys = names or range(len(data))
    for key in keys:
        if not isinstance(data[key], NDArray):
            raise InvalidTypeError(f"data[{key!r}] is a {type(data[key]).__name__}, expected an NDArray")
    try:
        return [name.encode() for name in names], [data[key] for key in keys]
    except UnicodeEncodeError as error:
        raise InvalidValueError(f"data has the key {error.object!a:.100}, which is not valid Unicode") from None


def save(fname: PathLike, data: NDArray | Sequence[NDArray] | Mapping[str, NDArray]) -> None:
    """Write an array, or a list or dict of arrays, to a parameter file. A failure leaves the old file whole.

    If the name ends in .safetensors, a dict is written in that format, which keeps small layouts.
    """
    names, arrays = _names_and_arrays(data)
    if (path := as_path(fname)).endswith(".gguf"):
        raise InvalidValueError(f"cannot write {path}: mxlite only reads GGUF; a .safetensors file keeps small layouts")
    if path.endswith(".safetensors"):
        from mxlite.nd._tensor_files import safetensors

        if not isinstance(data, Mapping):
            raise InvalidTypeError(f"cannot write {path}: safetensors needs names, so data must be a dict")
        return safetensors.save(path, data)
    # Only version 3 has scalars. MXNet reads it under `np_shape` alone, and then reads no other.
    tag = _V3 if any(array.ndim == 0 or isinstance(array, ndarray) for array in arrays) else _V2
    with atomic_write(fname) as file:
        file.write(_SIGNATURE + struct.pack("<2Q", 0, len(arrays)))
        for array in arrays:
            file.writelines(record_of(array, tag))
        file.write(_LENGTH.pack(len(names)))
        file.writelines(_LENGTH.pack(len(name)) + name for name in names)
