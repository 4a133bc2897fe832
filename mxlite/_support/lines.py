"""Reading users' text files line by line, so that an error can name the line."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from typing import TypeVar

from mxlite._support.files import PathLike, open_to_read
from mxlite.errors import FileError

_Item = TypeVar("_Item")

_UNDECODED = re.compile(r"[\udc80-\udcff]")


def numbered_lines(path: PathLike) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank, without its ending, after its number."""
    # Strict decoding would fail for a whole block, and not at the line.
    with io.TextIOWrapper(open_to_read(path), encoding="utf-8-sig", errors="surrogateescape") as file:
        for number, line in enumerate(file, 1):
            if not line.isascii() and _UNDECODED.search(line):
                raise line_error(path, number, "it is not UTF-8 text; save it as UTF-8")
            if not line.isspace():
                yield number, line.rstrip("\n")


def split_line(line: str, delimiter: str = "\t") -> list[str]:
    """Return the fields of a line, less the quotes and the empty last columns that spreadsheets add."""
    try:
        fields = next(csv.reader([line.strip()], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise ValueError(f"its quotes or fields cannot be read: {error}") from None
    while fields and not fields[-1]:
        fields.pop()
    return fields


def parsed_lines(path: PathLike, parse: Callable[[str], _Item], expected: str) -> list[_Item]:
    """Return what `parse` makes of each line. It raises ValueError for one that does not hold what is `expected`."""
    items = []
    for number, line in numbered_lines(path):
        if not line.strip('\t "'):  # A spreadsheet's empty row.
            continue
        try:
            items.append(parse(line))
        except ValueError as error:
            raise line_error(path, number, f"it is {line!r:.100}, expected {expected} ({error})") from None
    if not items:
        raise FileError(f"cannot read {path}: it is empty, expected lines with {expected}")
    return items


def line_error(path: PathLike, number: int, cause: object) -> FileError:
    return FileError(f"cannot read {path}, line {number}: {cause}")
