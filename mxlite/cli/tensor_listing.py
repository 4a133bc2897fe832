"""`mxlite inspect` of safetensors and GGUF files. It reads their headers alone."""

import contextlib
import math
import os
from collections import Counter

from mxlite._support.files import loading, open_to_read
from mxlite.cli.checkpoint import format_shape
from mxlite.nd._tensor_files import parts

_SHOWN_LETTERS = 100


def find_parts(name: str) -> list[parts.Part] | None:
    """Return the headers of the files that `name` stands for, or None if it is for a checkpoint."""
    if os.path.isdir(name) and not os.path.exists(f"{name}-symbol.json"):
        name = parts.file_in(name)
    if not os.path.isfile(name) and not name.endswith(parts.SUFFIXES):
        return None
    with open_to_read(name) as file, loading(name), contextlib.ExitStack() as stack:
        return parts.parts_of(name, file, stack)


def _shortened(text: str, most: int = _SHOWN_LETTERS) -> str:
    return text if len(text) <= most else text[:most] + "..."


def sections_of(found: list[parts.Part]) -> dict[str, list[list[str]]]:
    tensors = [tensor for part in found for tensor in part.header.tensors]
    metadata = {key: value for part in found for key, value in part.header.metadata.items()}
    values, sizes = Counter[str](), Counter[str]()
    for tensor in tensors:
        values[tensor.type_name] += math.prod(tensor.shape)
        sizes[tensor.type_name] += tensor.size
    return {
        "Files": [[part.header.format, part.path] for part in found],
        "Metadata": [[_shortened(key), _shortened(value)] for key, value in metadata.items()],
        "Tensors": [[_shortened(each.name, 200), each.type_name, format_shape(each.shape)] for each in tensors],
        "Totals": [
            [type_name, f"{count:,} values" + f" in {sizes[type_name]:,} bytes" * bool(sizes[type_name])]
            for type_name, count in values.items()
        ],
        "Problems": [["unsupported", fault] for fault in parts.unsupported(found)],
    }
