"""GGUF, versions 2 and 3: counted lists of metadata and of tensors, and then the tensors' bytes, aligned.

The reader in the `gguf` package cannot do this job. It believes every count, so one damaged byte has it loop until
memory runs out, and it makes two NumPy arrays for each word of a vocabulary.
"""

import re
import struct
from typing import Any, BinaryIO

from mxlite._ops.checks import MAX_RANK
from mxlite.errors import FileError
from mxlite.nd._tensor_files.tensors import Header, Tensor, check_places, damaged, truncated

SUFFIX = ".gguf"
START = re.compile(b"GGUF")
_FORMS = {"F32": "f4", "F16": "float16", "BF16": "bfloat16", "Q8_0": "q8", "Q4_0": "q4"}
_FORMS |= {"F64": "f8", "I8": "i1", "I16": "i2", "I32": "i4", "I64": "i8"}
_TYPE_NAMES = (  # noqa: SIM905
    "F32 F16 Q4_0 Q4_1 Q4_2 Q4_3 Q5_0 Q5_1 Q8_0 Q8_1 Q2_K Q3_K Q4_K Q5_K Q6_K Q8_K IQ2_XXS IQ2_XS IQ3_XXS IQ1_S IQ4_NL "
    "IQ3_S IQ2_S IQ4_XS I8 I16 I32 I64 F64 IQ1_M BF16 Q4_0_4_4 Q4_0_4_8 Q4_0_8_8 TQ1_0 TQ2_0 IQ4_NL_4_4 IQ4_NL_4_8 "
    "IQ4_NL_8_8 MXFP4 NVFP4 Q1_0"
).split()
_BLOCK = 32
_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _LIST = 8, 9
_LEAST_ENTRY_BYTES = 8  # Of a string, a list, a key with its value, or a tensor's description.
_MAX_DEPTH = 8
_MAX_NAME_BYTES = 2**16
_SHOWN_BYTES = 1024


class _Reader:
    """Nothing is allocated for bytes that the file does not have, and long values are passed over."""

    def __init__(self, file: BinaryIO, file_size: int) -> None:
        self._file, self._file_size, self.position = file, file_size, 0

    def _require(self, size: int) -> None:
        if self.position + size > self._file_size:
            raise truncated(self.position + size, self._file_size)

    def _take(self, size: int, kept: int) -> bytes:
        """Pass `size` bytes, and return the first `kept` of them."""
        self._require(size)
        if len(data := self._file.read(kept)) < kept:
            raise FileError("the file shrank while it was read")
        self.position += size
        if kept < size:
            self._file.seek(self.position)
        return data

    def number(self, code: str) -> Any:
        size = struct.calcsize(code)
        return struct.unpack("<" + code, self._take(size, size))[0]

    def count(self) -> int:
        count: int = self.number("Q")
        self._require(count * _LEAST_ENTRY_BYTES)
        return count

    def name(self) -> str:
        if not 0 < (size := self.number("Q")) < _MAX_NAME_BYTES:
            raise damaged(f"a name has {size:,} bytes")
        try:
            return self._take(size, size).decode()
        except UnicodeDecodeError:
            raise damaged("a name is not UTF-8 text") from None

    def value(self, kind: int, depth: int = 0) -> Any:
        """Return a number, the start of a string, or words for a list."""
        if kind in _NUMBERS:
            return self.number(_NUMBERS[kind])
        if kind == _STRING:
            size = self.number("Q")
            return self._take(size, min(size, _SHOWN_BYTES)).decode(errors="replace")
        if kind != _LIST or depth > _MAX_DEPTH:
            raise damaged(f"a value of its metadata has type {kind}, at depth {depth}")
        if (kind := self.number("I")) in _NUMBERS:
            self._take((count := self.number("Q")) * struct.calcsize(_NUMBERS[kind]), 0)
        else:
            for _ in range(count := self.count()):
                self.value(kind, depth + 1)
        return f"a list of {count:,}"

    def tensor(self) -> Tensor:
        name = self.name()
        if (rank := self.number("I")) > MAX_RANK:
            raise damaged(f"tensor {name!r:.100} has {rank} axes")
        shape = tuple(reversed([self.number("Q") for _ in range(rank)]))  # The innermost axis comes first.
        type_name = _TYPE_NAMES[number] if (number := self.number("I")) < len(_TYPE_NAMES) else f"number {number}"
        if type_name in ("Q8_0", "Q4_0") and (not shape or shape[-1] % _BLOCK):
            raise damaged(f"tensor {name!r:.100} is {type_name}, but its shape {shape} is not of whole blocks")
        return Tensor(name, type_name, _FORMS.get(type_name), shape, self.number("Q"))


def read_header(file: BinaryIO, file_size: int) -> Header:
    reader = _Reader(file, file_size)
    reader.number("4s")
    if (version := reader.number("I")) not in (2, 3):
        kind = "big-endian GGUF" if version in (2 << 24, 3 << 24) else f"GGUF version {version}"
        raise FileError(f"it is {kind}; mxlite reads the little-endian versions 2 and 3")
    tensor_count, key_count = reader.count(), reader.count()
    metadata = {reader.name(): reader.value(reader.number("I")) for _ in range(key_count)}
    if len(metadata) < key_count:
        raise damaged("a key of its metadata is given twice")
    tensors = [reader.tensor() for _ in range(tensor_count)]
    alignment = metadata.get("general.alignment", 32)
    if type(alignment) is not int or alignment < 1 or any(tensor.offset % alignment for tensor in tensors):
        raise damaged(f"its tensors do not have the alignment {alignment!r:.100}")
    start = reader.position + -reader.position % alignment
    tensors = [tensor._replace(offset=start + tensor.offset) for tensor in tensors]
    check_places(tensors, file_size)
    return Header(f"GGUF version {version}", {key: str(value) for key, value in metadata.items()}, tensors)
