"""Finding the files of a model, which may be shards under an index, and loading them."""

import contextlib
import io
import os
import re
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
_SHARD_NAME = re.compile(r"(.*)-(\d+)-of-(\d+)(\.\w+)")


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
        found = [name for name in names if name.endswith(suffix)]
        if suffix == gguf.SUFFIX:  # The first file of a split model stands for the others.
            later = {name for name in found if (shard := _SHARD_NAME.fullmatch(name)) and int(shard[2]) > 1}
            found = [name for name in found if name not in later] or found
        if len(found) > 1:
            raise FileError(f"cannot read {folder}: it has {listed(found, 5)}; name one of them")
        if found and (shard := _SHARD_NAME.fullmatch(found[0])) and (suffix != gguf.SUFFIX or int(shard[2]) > 1):
            lack = "not the first" if suffix == gguf.SUFFIX else "no index"
            raise FileError(f"cannot read {folder}: it has the shard {found[0]!r}, but {lack}")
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


def _beside(path: str, shard: str, stack: contextlib.ExitStack) -> Part:
    file = stack.enter_context(open_to_read(shard_path := os.path.join(os.path.dirname(path), shard)))
    if (part := _part(shard_path, file)) is None:
        raise _refusal(file)
    return part


def _with_later_splits(first: Part, stack: contextlib.ExitStack) -> list[Part]:
    """Return all the files of a split GGUF model, given its first. Any other file stands for itself."""
    parts, metadata = [first], first.header.metadata
    count, total = metadata.get("split.count", "0"), metadata.get("split.tensors.count")
    if not first.header.format.startswith("GGUF") or metadata.get("split.no") != "0" or count in ("0", "1"):
        return parts
    if not (name := _SHARD_NAME.fullmatch(os.path.basename(first.path))) or str(int(name[3])) != count:
        raise FileError(f"it is the first of {count:.20} files, and its name does not tell those of the others")
    for number in range(1, int(count)):
        with _blaming(shard := f"{name[1]}-{number + 1:0{len(name[2])}}-of-{name[3]}{name[4]}"):
            parts.append(part := _beside(first.path, shard, stack))
            if [part.header.metadata.get(key) for key in ("split.no", "split.count")] != [str(number), count]:
                raise FileError(f"its metadata does not say that it is file {number + 1} of {count}")
    names = [tensor.name for part in parts for tensor in part.header.tensors]
    if len(set(names)) < len(names) or total not in (None, str(len(names))):
        raise damaged(f"its {count} files have {len(names)} tensors of {len(set(names))} names, expected {total!s:.20}")
    return parts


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
            part = _beside(path, shard, stack)
            tensors = [tensor for tensor in part.header.tensors if tensor.name in names]
            if missing := names - {tensor.name for tensor in tensors}:
                raise FileError(f"it lacks {listed(sorted(missing), 5)}, which the index puts there")
        yield part._replace(header=part.header._replace(tensors=tensors))


def parts_of(path: str, file: BinaryIO, stack: contextlib.ExitStack) -> list[Part] | None:
    """Read the headers of a model, or return None if neither `file` nor its name is one's. `stack` closes shards."""
    if part := _part(path, file):
        return _with_later_splits(part, stack)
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
        known = "; of GGUF's it reads Q8_0, Q4_0 and the plain numbers" * parts[0].header.format.startswith("GGUF")
        raise FileError(f"mxlite does not read {', nor '.join(faults[:8])}{known}")
    arrays: dict[str, NDArray] = {}
    for part in parts:
        mapping = map_if_safe(part.file)
        arrays |= {tensor.name: array_of(tensor, part.file, mapping) for tensor in part.header.tensors}
        if _stamp(part.file) != part.stamp:
            raise FileError(f"{part.path} changed while it was read")
    return arrays
