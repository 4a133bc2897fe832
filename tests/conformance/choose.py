"""Choose the slice in cases/ from the whole set. Usage: python -m tests.conformance.choose FOLDER_OF_ALL_CASES"""

import json
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

Row = dict[str, Any]


def traits(row: Row) -> set[str]:
    """Return what a case exercises: its topic, the functions that it calls, their keywords, dtypes and storage."""
    code = "\n".join(row["code"])
    calls = re.findall(r"\.(\w+)\(", code)
    choices = re.findall(r"\w+='[a-z_]+'|\w+=", code)
    kinds = [spec[field] for spec in row["inputs"].values() for field in ("dtype", "stype") if field in spec]
    return {row["id"].rpartition("-")[0], *calls, *choices, *kinds}


def stored_bytes(row: Row) -> int:
    values = sum(stop - start for call in row["expected"] for _, _, _, start, stop, _, _ in call)
    return len(json.dumps(row)) + 4 * values


def cover(rows: list[Row]) -> list[Row]:
    """Return rows that have every trait among them. Each pick has the most new traits for its size."""
    sizes = list(map(stored_bytes, rows))
    missing, chosen = [traits(row) for row in rows], []
    while any(missing):
        chosen.append(max(range(len(rows)), key=lambda index: len(missing[index]) / sizes[index]))
        missing = [own - missing[chosen[-1]] for own in missing]
    return [rows[index] for index in sorted(chosen)]


def write(path: Path, rows: list[Row], pools: Mapping[str, np.ndarray]) -> None:
    """Write the rows, with only the parts of `pools` that they point to."""
    kept = {name: values[:0] for name, values in pools.items()}

    def keep(pool: str, start: int, stop: int) -> tuple[int, int]:
        offset = kept[pool].size
        kept[pool] = np.concatenate([kept[pool], pools[pool][start:stop]])
        return offset, kept[pool].size

    for output in (output for row in rows for call in row["expected"] for output in call):
        output[3:] = *keep(output[2], *output[3:5]), *keep("sums", *output[5:])
    path.write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows), "utf-8")
    np.savez_compressed(path.with_suffix(".npz"), **kept)


if __name__ == "__main__":
    for source in sorted(Path(sys.argv[1]).glob("*.jsonl")):
        with np.load(source.with_suffix(".npz")) as archive:
            rows = cover(list(map(json.loads, source.read_text("utf-8").splitlines())))
            write(Path(__file__).with_name("cases") / source.name, rows, dict(archive))
