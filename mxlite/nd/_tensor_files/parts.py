"""Finding the files of a model, which may be shards under an index, and loading them."""

import contextlib
import io
import os
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from mxlite._core import NDArray
from mxlite._support.files import open_to_read, other_kind
from mxlite._support.files.mapping import map_if_safe
from mxlite.errors import FileError, MXNetError, listed
from mxlite.nd._tensor_files import gguf, safetensors
from mxlite.nd._tensor_files.tensors import Header, array_of, damaged

_INDEX_SUFFIX = safetensors.SUFFIX + ".index.json"
SUFFIXES = (_INDEX_SUFFIX, safetensors.SUFFIX, gguf.SUFFIX)  # In a folder, the first is preferred.


class Part(NamedTuple):
    path: str
    file: BinaryIO
    header: Header
    stamp: object  # From before the header was read.


def file_in(folder: str) -> str:
    """Return the file that stands for a folder's model."""
    try:
        names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except OSError as error:
        raise FileError(f"cannot read {folder}: {error.strerror}") from None
    for suffix in SUFFIXES:
        if len(found := [name for name in names if name.endswith(suffix)]) > 1:
            raise FileError(f"cannot read {folder}: it has {listed(found, 5)}; name one of them")
        if found and "-of-" in found[0]:
            raise FileError(f"cannot read {folder}: it has the shard {found[0]!r}, but no index")
        if found:
            return os.path.join(folder, found[0])
    raise FileError(f"cannot read {folder}: Is a directory, with no safetensors or GGUF file")


def _start(file: BinaryIO) -> bytes:
    start = file.read(1024)
    file.seek(0)
    return start


def _stamp(file: BinaryIO) -> object:
    if isinstance(file, io.BytesIO):
        return None
    status = os.fstat(file.fileno())
    return status.st_size, status.st_mtime_ns


def _part(path: str, file: BinaryIO) -> Part | None:
    for module in gguf, safetensors:
        if module.START.match(_start(file)):
            stamp, size = _stamp(file), file.seek(0, io.SEEK_END)
            file.seek(0)
            return Part(path, file, module.read_header(file, size), stamp)
    return None


def _refusal(file: BinaryIO) -> FileError:
    """Say what a file is, that was to be of these formats."""
    start = _start(file)
    if cause := other_kind(start):
        return FileError(f"not a safetensors or GGUF file: it is {cause}")
    if len(start) < 10:
        return FileError(f"the file is truncated: it has {len(start)} bytes" if start else "it is empty")
    return FileError(f"not a safetensors or GGUF file: it starts with {start[:10]!r}")


@contextlib.contextmanager
def _blaming(shard: str) -> Iterator[None]:
    try:
        yield
    except MXNetError as error:
        raise FileError(f"shard {shard!r}: {error}") from None


def _shards(path: str, index: BinaryIO, stack: contextlib.ExitStack) -> Iterator[Part]:
    size = index.seek(0, io.SEEK_END)
    index.seek(0)
    if size > safetensors.MAX_HEADER_BYTES:
        raise damaged(f"an index cannot have {size:,} bytes")
    if not isinstance(places := safetensors.parse_object(index.read(), "the index").get("weight_map"), dict):
        raise damaged("the index has no weight_map")
    names_by_shard: dict[str, set[str]] = {}
    for name, shard in places.items():
        # The shard itself may be a link, as in Hugging Face's cache.
        if not isinstance(shard, str) or os.sep in shard or not shard.strip(".") or not shard.isprintable():
            raise FileError(f"the index names the shard {shard!r:.100}, expected a file in its own folder")
        names_by_shard.setdefault(shard, set()).add(name)
    for shard, names in sorted(names_by_shard.items()):
        with _blaming(shard):
            file = stack.enter_context(open_to_read(shard_path := os.path.join(os.path.dirname(path), shard)))
            if (part := _part(shard_path, file)) is None:
                raise _refusal(file)
            tensors = [tensor for tensor in part.header.tensors if tensor.name in names]
            if missing := names - {tensor.name for tensor in tensors}:
                raise FileError(f"it lacks {listed(sorted(missing), 5)}, which the index puts there")
        yield part._replace(header=part.header._replace(tensors=tensors))


def parts_of(path: str, file: BinaryIO, stack: contextlib.ExitStack) -> list[Part] | None:
    """Read the headers of a model, or return None if neither `file` nor its name is one's. `stack` closes shards."""
    if part := _part(path, file):
        return [part]
    start = _start(file).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")  # JSON may be in UTF-16.
    if path and start.startswith(b"{") and (b'"weight_map"' in start or path.endswith(_INDEX_SUFFIX)):
        return list(_shards(path, file, stack))
    if path.endswith(SUFFIXES):
        raise _refusal(file)
    return None


def unsupported(parts: list[Part]) -> list[str]:
    """Describe each type that cannot be loaded."""
    names: dict[str, list[str]] = {}
    for part in parts:
        for tensor in part.header.tensors:
            if tensor.form is None:
                names.setdefault(tensor.type_name, []).append(tensor.name)
    return [f"the type {type_name!r:.40}, of {listed(each, 2):.200}" for type_name, each in names.items()]


def load(parts: list[Part]) -> dict[str, NDArray]:
    if faults := unsupported(parts):
        known = "; of GGUF's it reads F32, F16, BF16, Q8_0 and Q4_0" * parts[0].header.format.startswith("GGUF")
        raise FileError(f"mxlite does not read {', nor '.join(faults[:8])}{known}")
    arrays: dict[str, NDArray] = {}
    for part in parts:
        mapping = map_if_safe(part.file)
        arrays |= {tensor.name: array_of(tensor, part.file, mapping) for tensor in part.header.tensors}
        if _stamp(part.file) != part.stamp:
            raise FileError(f"{part.path} changed while it was read")
    return arrays
