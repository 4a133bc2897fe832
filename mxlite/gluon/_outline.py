"""The `-model.json` file of `Block.save`: the tree of blocks, with the key under which each holds its children."""

import itertools
import json
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from mxlite._support.files import open_to_read
from mxlite.errors import FileError

_Block: TypeAlias = Any  # The file that defines blocks imports this one.


class Match(NamedTuple):
    """A block, and what a file says about it. Each path is empty or ends in a dot."""

    block: _Block
    path: str
    saved_path: str
    was_traced: bool


def _label(block: _Block, numbers: Iterator[int]) -> str:
    """Blocks are told apart by their class and their place in a walk, as automatic names differ between runs."""
    return f"{type(block).__name__.lower()}{next(numbers)}"


def outline(root: _Block) -> bytes:
    numbers = itertools.count()

    def entry(block: _Block) -> dict[str, Any]:
        label = _label(block, numbers)
        keys = {child.name: key for key, child in block._children.items()}
        fields = {"orig_name": block.name, **block._outline_fields(), "children": keys}
        for child in block._children.values():
            fields |= entry(child)
        return {label: fields}

    return json.dumps(entry(root)).encode()


def match(root: _Block, filename: str) -> list[Match]:
    """Pair every block under `root` with its entry in a file."""
    numbers = itertools.count()

    def walk(block: _Block, parent: dict[str, Any], path: str, saved_path: str) -> Iterator[Match]:
        entry = parent.get(label := _label(block, numbers))
        if not (isinstance(entry, dict) and isinstance(entry.get("children"), dict)):
            raise FileError(f"{filename} has no block {label!r}; build the model as it was built when it was saved")
        yield Match(block, path, saved_path, entry.get("hybridized") is True)
        # Children of one name share a place in the file, so their keys are lost.
        saved_keys = entry["children"].values() if len(entry["children"]) == len(block._children) else block._children
        for (key, child), saved_key in zip(block._children.items(), saved_keys, strict=True):
            yield from walk(child, entry, f"{path}{key}.", f"{saved_path}{saved_key}.")

    with open_to_read(filename) as file:
        try:
            tree = json.load(file)
        except (ValueError, RecursionError) as error:
            raise FileError(f"{filename} is not JSON: {error}") from None
    return list(walk(root, tree if isinstance(tree, dict) else {}, "", ""))


def renamed(arrays: dict[str, Any], matches: list[Match]) -> dict[str, Any]:
    """Move saved parameters to the paths that their blocks have now. A name may have dots below its block's path."""
    paths, found = {block.saved_path: block.path for block in matches}, {}
    for name, array in arrays.items():
        end = max(end for end in range(len(name) + 1) if name[:end] in paths)
        found[paths[name[:end]] + name[end:]] = array
    return found
