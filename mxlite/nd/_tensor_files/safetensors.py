"""safetensors: the length of a JSON header, that header, and the tensors' bytes with no gap between them.

F16 and BF16 tensors load in small layouts. Where a type does not tell all, the metadata `mxlite` does, in JSON:

    {"version": 1, "tensors": {"w": {"layout": "q4", "shape": [8, 40]}, "h": {"dtype": "float16"}}}

To other programs, `w` is a U8 tensor with a row for each line of blocks.

The `safetensors` package cannot do this job. It gives NumPy no BF16, and tells no offset by which to read one. It
writes only to a name or to memory, from all the arrays at once, so not to a draft and not without a second copy.
"""

import json
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from mxlite import _core
from mxlite._core import NDArray
from mxlite._ops.checks import MAX_RANK
from mxlite._runtime import small
from mxlite._runtime.encoding import Values
from mxlite._support.files import PathLike, atomic_write
from mxlite.errors import FileError, InvalidTypeError, InvalidValueError
from mxlite.nd._tensor_files.tensors import Header, Tensor, check_places, damaged, truncated

SUFFIX = ".safetensors"
START = re.compile(rb'.{4}\0{4}\s*\{\s*["}]', re.DOTALL)
MAX_HEADER_BYTES = 100_000_000  # The format's own limit.
_VERSION = 1
_METADATA, _NOTES = "__metadata__", "mxlite"
_HALVES = {"float16": "F16", "bfloat16": "BF16"}
_DTYPES = {"b1": "BOOL", "c8": "C64", "f2": "F16", "f4": "F32", "f8": "F64"} | {
    f"{kind}{size}": f"{kind.upper()}{8 * size}" for kind in "iu" for size in (1, 2, 4, 8)
}
_FORMS = {type_name: form for form, type_name in (_DTYPES | _HALVES).items()}
_BLOCKED = [name + ending for name in small.FORMATS if name not in _HALVES for ending in ("", small.TRANSPOSED)]


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(entries := dict(pairs)) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"{name!r:.100} is given twice")
    "".join(entries).encode()  # JSON can spell half of a surrogate pair, which no save would take.
    return entries


def parse_object(text: bytes | str, subject: str) -> dict[str, Any]:
    try:
        parsed = json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise damaged(f"{subject} is not valid JSON: {error}") from None
    if not isinstance(parsed, dict):
        raise damaged(f"{subject} is not a JSON object")
    return parsed


def _are_counts(values: list[Any]) -> bool:
    return len(values) <= MAX_RANK and all(type(value) is int and 0 <= value < 2**63 for value in values)


def _tensor(name: str, entry: object, start: int) -> tuple[Tensor, int]:
    """Return the tensor, and where it ends."""
    match entry:
        case {"dtype": str(type_name), "shape": list(shape), "data_offsets": [first, last]}:
            if len(type_name) < 32 and _are_counts(shape) and _are_counts([first, last]):
                tensor = Tensor(name, type_name, _FORMS.get(type_name), tuple(shape), start + first)
                if tensor.form is None or tensor.size == last - first:
                    return tensor, start + last
    raise damaged(f"the type, shape and offsets of tensor {name!r:.100} do not agree: {entry!r:.200}")


def _as_noted(tensor: Tensor, note: object) -> Tensor:
    match note:
        case None:
            return tensor
        case {"dtype": "float16"}:
            # Another program may have cast the tensor and kept the metadata.
            return tensor._replace(form="f2") if tensor.type_name == "F16" else tensor
        case {"layout": layout, "shape": list(shape)} if layout in _BLOCKED and shape and _are_counts(shape):
            noted = tensor._replace(type_name=layout, form=layout, shape=tuple(shape))
            fits = len(shape) == 2 or not layout.endswith(small.TRANSPOSED)
            if fits and tensor.type_name == "U8" and noted.size == tensor.size:
                return noted
    raise damaged(f"tensor {tensor.name!r:.100} is not as the metadata describes it: {note!r:.200}")


def _notes(text: str) -> dict[str, Any]:
    match parse_object(text, f"the metadata {_NOTES!r}"):
        case {"version": int(version)} if version > _VERSION:
            raise FileError(f"a later mxlite wrote it, in version {version}; this one reads version {_VERSION}")
        case {"version": int(), "tensors": dict(notes)}:
            return notes
    raise damaged(f"the metadata {_NOTES!r} is {text!r:.100}")


def read_header(file: BinaryIO, file_size: int) -> Header:
    length = int.from_bytes(file.read(8), "little")
    if (start := 8 + length) > file_size:
        raise truncated(start, file_size)
    if length > MAX_HEADER_BYTES:
        raise damaged(f"its header claims {length:,} bytes")
    entries = parse_object(file.read(length), "its header")
    metadata = entries.pop(_METADATA, None) or {}
    if not isinstance(metadata, dict) or not all(isinstance(value, str) for value in metadata.values()):
        raise damaged("its metadata is not a table of strings")
    notes = _notes(metadata.pop(_NOTES)) if _NOTES in metadata else {}
    placed = [_tensor(name, entry, start) for name, entry in entries.items()]
    tensors = [_as_noted(tensor, notes.get(tensor.name)) for tensor, _ in placed]
    check_places(tensors, file_size)
    # Bytes that were put in, as by a change of line endings, shift every value after them.
    if (claimed := start + sum(end - tensor.offset for tensor, end in placed)) != file_size:
        raise damaged(f"its header accounts for {claimed:,} bytes, but it has {file_size:,}")
    return Header("safetensors", metadata, tensors)


def _described(name: str, array: NDArray) -> tuple[Tensor, dict[str, Any] | None]:
    """Return the tensor that other programs see, and the note that makes it the array again."""
    spec = array._spec
    if name == _METADATA:
        raise InvalidValueError(f"safetensors keeps the name {name!r} for itself")
    if array.stype != "default":
        raise InvalidTypeError(f"safetensors cannot hold {name!r}, a {array.stype} array; a .params file can")
    if not small.is_small(spec):
        if (code := np.dtype(array.dtype).str[1:]) not in _DTYPES:
            raise InvalidTypeError(f"safetensors cannot hold {name!r}, an array of {spec.dtype}; np.savez can")
        return Tensor(name, _DTYPES[code], code, array.shape, 0), {"dtype": "float16"} if code == "f2" else None
    if (layout := small.format_name(spec)) in _HALVES:
        return Tensor(name, _HALVES[layout], layout, array.shape, 0), None
    *outer, length = array.shape[::-1] if small.is_transposed(spec) else array.shape
    shape = (*outer, small.FORMATS[layout].line_bytes(length))
    return Tensor(name, "U8", "u1", shape, 0), {"layout": spec.layout_name, "shape": array.shape}


def _contents(tensor: Tensor, array: NDArray) -> Values:
    if not small.is_small(array._spec):
        return array.asnumpy().reshape(-1)
    data = _core.encoded_bytes(array)[: tensor.size]
    if tensor.is_small and small.is_transposed(array._spec):
        return data.view(np.uint16).reshape(tensor.shape[::-1]).T.ravel()
    return data


def save(path: PathLike, arrays: Mapping[str, NDArray]) -> None:
    described = [_described(name, array) for name, array in arrays.items()]
    # With the widest elements first, each tensor is aligned.
    tensors = sorted((tensor for tensor, _ in described), key=lambda tensor: -tensor._replace(shape=()).size)
    entries: dict[str, Any] = dict.fromkeys(arrays)
    end = 0
    for tensor in tensors:
        offsets = [end, end := end + tensor.size]
        entries[tensor.name] = {"dtype": tensor.type_name, "shape": tensor.shape, "data_offsets": offsets}
    if notes := {tensor.name: note for tensor, note in described if note}:
        entries[_METADATA] = {_NOTES: json.dumps({"version": _VERSION, "tensors": notes})}
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-(8 + len(header)) % 64)
    if len(header) > MAX_HEADER_BYTES:
        raise InvalidValueError(f"the names need a header of {len(header):,} bytes, which safetensors does not allow")
    with atomic_write(path) as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for tensor in tensors:
            file.write(_contents(tensor, arrays[tensor.name]).data)
